"""Contingency tables, as statistics that add over blocks of rows."""

from dataclasses import dataclass

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats, Ints, Ragged, starts_of
from treesketch.table import Dataset, Rows


@dataclass(frozen=True)
class CountRequest:
    """A request for tables. See cpp/counting/counts.hpp.

    A group is a list of columns, with one indicator feature for each of their joint values. Each
    row (a, b, c, d) of `ranges` crosses the features of groups a..b-1 with those of c..d-1. A row
    of the table counts wherever it has the cells that a pair of features needs.
    """

    groups: Ragged
    ranges: Ints

    @classmethod
    def of_pairs(cls, groups: Ragged, left: Ints, right: Ints) -> "CountRequest":
        return cls(groups, np.stack([left, left + 1, right, right + 1], axis=1))

    def __call__(self, rows: Rows) -> Floats:
        return _core.cross_counts(rows.codes, rows.weights, self.groups, self.ranges)[1]

    def starts(self, sizes: Ints) -> Ints:
        """Where each table starts among the values that a call returns."""
        ends = starts_of(group_sizes(self.groups, sizes))[self.ranges]
        return starts_of((ends[:, 1] - ends[:, 0]) * (ends[:, 3] - ends[:, 2]))

    def count(self, dataset: Dataset) -> Ragged:
        return Ragged(self.starts(dataset.schema.sizes), dataset.total(self))


def group_sizes(groups: Ragged, sizes: Ints | Floats) -> Floats:
    """The product of `sizes` over each group, as floats, which cannot wrap around."""
    factors = np.append(sizes[groups.values], 1).astype(np.float64)
    with np.errstate(over="ignore"):
        products = np.multiply.reduceat(factors, groups.starts[:-1])
    return np.where(groups.lengths > 0, products, 1.0)


def single_columns(width: int) -> Ragged:
    """Group k is column k, and group `width` is empty."""
    return Ragged(np.append(np.arange(width + 1), width), np.arange(width, dtype=np.int32))


def pair_request(width: int, first: Ints, second: Ints) -> CountRequest:
    """The table of each pair of columns. For a `first` of -1, the counts of the second alone."""
    return CountRequest.of_pairs(single_columns(width), np.where(first < 0, width, first), second)


def pair_tables(dataset: Dataset, first: Ints, second: Ints) -> Ragged:
    return pair_request(len(dataset.schema.columns), first, second).count(dataset)
