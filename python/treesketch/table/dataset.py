"""The rows that a fit passes over."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from treesketch._util.ragged import Array
from treesketch.table.rows import Rows, pick_rows
from treesketch.table.schema import Schema
from treesketch.table.schema_builder import Categories, Continuous, SchemaBuilder
from treesketch.table.source import read_source
from treesketch.table.streamed import in_blocks, packs_whole, read_streamed
from treesketch.table.weights import WeightSums, weigh

Total = TypeVar("Total", bound=Array | tuple[Array, ...])


class Dataset(Protocol):
    """Blocks of rows, wherever they are kept."""

    @property
    def schema(self) -> Schema: ...

    @property
    def size(self) -> int:
        """The number of rows."""

    @property
    def mass(self) -> float:
        """The effective number of rows, which is the sum of their weights."""

    def total(self, statistic: Callable[[Rows], Total]) -> Total:
        """The sum over blocks of a picklable function that gives an array, or a tuple of them."""

    def sample(self, size: int, generator: np.random.Generator) -> Rows:
        """All rows if there are at most `size`, else that many at random, in their own order."""


@dataclass(frozen=True)
class InMemory:
    """A dataset of one block."""

    schema: Schema
    rows: Rows

    @property
    def size(self) -> int:
        return self.rows.size

    @property
    def mass(self) -> float:
        return self.rows.mass

    def total(self, statistic: Callable[[Rows], Total]) -> Total:
        return statistic(self.rows)

    def sample(self, size: int, generator: np.random.Generator) -> Rows:
        if self.size <= size:
            return self.rows
        return self.rows.take(pick_rows(self.size, size, generator))


def read_dataset(
    data: Any,
    categories: Categories = None,
    counts: Any = None,
    weights: Any = None,
    *,
    valid: Any = None,
    continuous: Continuous = None,
    progress: bool | None = None,
) -> Dataset:
    """Encode a fit's input. Labels in `valid` count as categories; see `SchemaBuilder` for the rest."""
    blocks = in_blocks(data, "data", progress)
    dataset: Dataset | None
    # Leaving out the rows with a count of 0 would copy a memory map.
    if blocks is None or (counts is None and packs_whole(blocks, categories, continuous)):
        dataset = _read_whole(data, categories, counts, weights, valid, continuous)
    else:
        dataset = read_streamed(blocks, categories, counts, weights, valid, continuous)
    if dataset is None:
        raise ValueError("data has no rows, or none with a count above 0; pass at least one.")
    return dataset


def _read_whole(
    data: Any, categories: Categories, counts: Any, weights: Any, valid: Any, continuous: Continuous
) -> InMemory | None:
    source = read_source(data)
    if source.size == 0:
        return None
    source, repeats, whole = weigh(source, counts, weights)
    if whole is not None:
        whole = WeightSums.of(repeats, whole).checked().to_effective_size(repeats, whole)
    builder = SchemaBuilder(source, categories, continuous)
    occurrences = builder.absorb_held_out(valid)
    occurrences += source.size if repeats is None else int(repeats.sum())
    rows = builder.absorb(source, last=True)
    return InMemory(builder.schema(occurrences), rows._replace(weights=whole, counts=repeats))
