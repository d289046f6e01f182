"""The primitives that a family supplies, on encoded rows. Every query is written on these."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from treesketch import _core
from treesketch._util.ragged import Floats, Ints, starts_of
from treesketch._util.runtime import require_memory
from treesketch.model.mode_search import search_mode
from treesketch.table import Numbers, Rows, Schema
from treesketch.table.within import Within

Statistic = Literal["mean", "std", "mode", "quantile", "surprise", "cdf"]

# Queries that build large intermediates work in pieces of about this many numbers.
_PIECE = 2**22
# Fewer rows at once would leave threads idle, so on a wide table a piece may grow to this size.
_FEWEST_ROWS = 512
_LARGEST_PIECE = 2**25


class Distribution(ABC):
    """A distribution over the codes of a schema, and over the values of its Gaussian columns."""

    _schema: Schema

    @abstractmethod
    def _log_prob(self, rows: Rows) -> Floats:
        """For each row, with missing cells summed out."""

    @abstractmethod
    def _posteriors(self, rows: Rows, columns: Ints) -> Floats:
        """The columns' distributions given each row, side by side.

        An impossible row gives zeros or NaN.
        """

    @abstractmethod
    def _complete(self, rows: Rows, seed: int) -> Rows:
        """The rows with their missing cells drawn. An impossible row may get any codes."""

    @abstractmethod
    def _restricted(
        self, weights: Mapping[int, Floats], ranges: Mapping[int, tuple[float, float]]
    ) -> tuple["Distribution", float]:
        """The distribution given an event, and the log of that event's probability.

        The event multiplies each row's probability by `weights[k][code]`, for some columns k, and
        confines the Gaussian columns of `ranges` to (low, high). If the logarithm is -inf, the
        result may be any distribution.
        """

    def _leave_one_out(self, rows: Rows, columns: Ints) -> Floats:
        """As `_posteriors`, but each column is given only the row's other cells.

        This version makes one query for each column.
        """
        sizes, codes = self._schema.sizes, rows.codes.unpack()
        parts = [np.empty((rows.size, 0))]
        for k in columns.tolist():
            others = codes.copy()
            others[k] = sizes[k]
            parts.append(self._posteriors(with_codes(rows, others), np.array([k])))
        return np.concatenate(parts, axis=1)

    def _fill(self, rows: Rows, columns: Ints) -> Rows:
        """The rows with each hole of `columns` at its mode, given the fills before it.

        An impossible row may get any codes. This version makes one query for each column.
        """
        sizes, codes = self._schema.sizes, rows.codes.unpack()
        for k in np.intersect1d(columns, np.flatnonzero(rows.codes.has_missing)):
            holes = np.flatnonzero(codes[k] == sizes[k])
            codes[k, holes] = self._posteriors(rows.take(holes), np.array([k])).argmax(axis=1)
            rows = with_codes(rows, codes)
        return rows

    def _mode(self, row: Rows) -> Rows:
        """The most probable completion of one possible row. This version searches for it."""
        return search_mode(self, row, [self._fill(row, self._discrete_positions())])

    def _real_summary(
        self, rows: Rows, columns: Ints, statistic: Statistic, q: float = 0.5
    ) -> Floats:
        """For each row and Gaussian column, a statistic of it given the row's other cells.

        "cdf" and "surprise" are taken at the row's own value. Only a family with Gaussian columns
        needs this.
        """
        raise NotImplementedError

    def _real_means(self, rows: Rows) -> Floats:
        """`rows.reals`, with each hole at its mean given the row's known cells."""
        reals = np.array(rows.reals)
        places = np.flatnonzero(np.isnan(reals).any(axis=1))
        means = self._real_summary(rows, np.take(self._schema.encoder.real_columns, places), "mean")
        reals[places] = np.where(np.isnan(reals[places]), means.T, reals[places])
        return reals

    @property
    def _may_be_zero(self) -> bool:
        """False if every row is known to be possible, which spares queries a check."""
        return True

    def _discrete_positions(self) -> Ints:
        return np.delete(np.arange(len(self._schema.columns)), self._schema.encoder.real_columns)


def with_codes(rows: Rows, codes: Ints) -> Rows:
    """The rows with other codes, which are given as (columns, rows)."""
    return rows._replace(codes=_core.Codes(rows.codes.sizes, codes))


def with_values(schema: Schema, rows: Rows, column: int, values: Floats | float) -> Rows:
    """The rows with other values in one Gaussian column."""
    reals = np.array(rows.reals)
    reals[schema.encoder.real_columns.index(column)] = values
    return rows._replace(reals=reals)


def peak_weights(numbers: Numbers, within: Within) -> Floats:
    """For each cell, the density of its likeliest value, given the cell and a condition."""
    return numbers.peaks(within) / np.where(within.weights > 0, within.weights, 1.0)


def repeated(row: Rows, count: int) -> Rows:
    """`count` copies of one row."""
    return row.take(np.zeros(count, dtype=np.int64))


def pieces(rows: Rows, numbers_per_row: int) -> Iterator[tuple[slice, Rows]]:
    """Runs of the rows, short enough for intermediates of this size, and where each one lies."""
    width = max(numbers_per_row, 1)
    step = max(_PIECE // width, min(_FEWEST_ROWS, _LARGEST_PIECE // width), 1)
    for start in range(0, rows.size, step):
        stop = min(start + step, rows.size)
        yield slice(start, stop), rows if step >= rows.size else rows.take(np.arange(start, stop))


def by_column(distributions: Floats, sizes: Ints) -> list[Floats]:
    """Views of each column's part of distributions that lie side by side."""
    return [distributions[:, start:end] for start, end in pairwise(starts_of(sizes).tolist())]


def draw(weights: Floats, generator: np.random.Generator) -> Ints:
    """For each row of `weights`, an index drawn in proportion to them."""
    passed = weights.cumsum(axis=1)
    targets = generator.random((len(weights), 1)) * passed[:, -1:]
    indices: Ints = (passed[:, :-1] <= targets).sum(axis=1)
    return indices


def require_possible(possible: NDArray[np.bool_], numbers: Ints | None = None) -> None:
    """Refuse rows that have probability zero. `numbers` are their positions in the user's table."""
    if not possible.all():
        first = possible.argmin()
        raise ValueError(
            f"row {first if numbers is None else numbers[first]} is impossible: the model gives it "
            "probability zero, so nothing follows from it. Leave it out."
        )


def checked_posteriors(model: Distribution, rows: Rows, columns: Ints) -> Floats:
    """`_posteriors`, with an error for an impossible row, or for more than fits in memory."""
    sizes = model._schema.sizes[columns]
    require_memory(8.0 * rows.size * sizes.sum(), "the distributions", "Pass fewer rows at once.")
    distributions = model._posteriors(rows, columns)
    if len(columns):
        require_possible(distributions[:, : sizes[0]].sum(axis=1) > 0.5)
    return distributions
