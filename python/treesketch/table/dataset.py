"""The rows that a fit passes over."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

import numpy as np

from treesketch._util.ragged import Array
from treesketch.table.rows import Rows, pick_rows
from treesketch.table.schema import Schema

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


def transformed(dataset: Dataset, schema: Schema, change: Callable[[Rows], Rows]) -> Dataset:
    """The dataset with a picklable `change` to its rows: made once in memory, else on each pass."""
    if isinstance(dataset, InMemory):
        return InMemory(schema, change(dataset.rows))
    return _Transformed(schema, dataset, change)


@dataclass(frozen=True)
class _Transformed:
    schema: Schema
    dataset: Dataset
    change: Callable[[Rows], Rows]

    @property
    def size(self) -> int:
        return self.dataset.size

    @property
    def mass(self) -> float:
        return self.dataset.mass

    def total(self, statistic: Callable[[Rows], Total]) -> Total:
        return self.dataset.total(partial(_after, self.change, statistic))

    def sample(self, size: int, generator: np.random.Generator) -> Rows:
        return self.change(self.dataset.sample(size, generator))


def _after(change: Callable[[Rows], Rows], statistic: Callable[[Rows], Total], rows: Rows) -> Total:
    return statistic(change(rows))
