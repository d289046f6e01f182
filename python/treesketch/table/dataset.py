"""The rows that a fit passes over."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from treesketch.ragged import Array
from treesketch.table.rows import Rows
from treesketch.table.schema import Schema
from treesketch.table.source import read_source
from treesketch.table.survey import Categories, Continuous, Survey
from treesketch.table.weights import read_weights, to_effective_size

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
        return self.rows.take(np.sort(generator.choice(self.size, size, replace=False)))


def read_dataset(
    data: Any,
    categories: Categories = None,
    counts: Any = None,
    weights: Any = None,
    *,
    valid: Any = None,
    continuous: Continuous = None,
) -> Dataset:
    """Encode a fit's input. Labels in `valid` count as categories; see `Survey` for the rest."""
    source = read_source(data)
    if source.size == 0:
        raise ValueError("data has no rows; pass at least one.")
    repeats, whole = read_weights(counts, weights, source.size)
    if repeats is not None and whole is not None and not repeats.all():
        kept = np.flatnonzero(repeats)
        source, repeats, whole = source.take(kept), repeats[kept], whole[kept]
    whole = to_effective_size(repeats, whole)

    survey = Survey(source, categories, continuous)
    occurrences = source.size if repeats is None else int(repeats.sum())
    if valid is not None:
        held_out = survey.layout.read(valid, "valid")
        survey.absorb(held_out)
        occurrences += held_out.size
    rows = survey.absorb(source, last=True)
    return InMemory(survey.schema(occurrences), rows._replace(weights=whole, counts=repeats))
