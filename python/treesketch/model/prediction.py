"""One column's distribution, given the other cells of each row."""

from abc import ABC, abstractmethod
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from treesketch._util.ragged import Array, Floats
from treesketch.model.conditions import as_condition, conditional
from treesketch.model.display import MOST_ROWS, Table, shown
from treesketch.model.distribution import (
    Distribution,
    Statistic,
    checked_posteriors,
    require_possible,
)
from treesketch.model.gaussian_cells import equal_mass_edges, masses_between
from treesketch.table import Column, Labels, Rows, Schema, Unknown, between, is_condition
from treesketch.table.source import named_row

_MOST_LABELS_SHOWN = 6


class Prediction:
    """A column's distribution in each of some rows, as `Model.predict` returns it.

    Every array has one entry for each row, in the column's own units; dates with a time zone are
    given in UTC. If holes are outcomes, the last label is None, and a number's `mode`, `mean`,
    `std` and `quantile` are those of a cell that holds a value.

    Parameters
    ----------
    source : object
        Supplied by `Model.predict`, which is the way to make a prediction.
    """

    def __init__(self, source: "_Source") -> None:
        self._source = source

    @property
    def column(self) -> Column:
        """The column that is predicted."""
        return self._source.name

    @cached_property
    def labels(self) -> Array:
        """The column's labels, or the cells of a number column, one for each probability."""
        return _label_array(self._source.labels)

    @property
    def probabilities(self) -> Floats:
        """The chance of each label, as a (rows, labels) array."""
        return self._source.probabilities

    @cached_property
    def mode(self) -> Array:
        """The most probable label or number."""
        if self._source.is_quantity:
            return self._source.statistic("mode")
        modes: Array = self.labels[self.probabilities.argmax(axis=1)]
        return modes

    @cached_property
    def mean(self) -> Array:
        """The mean, of a column of numbers."""
        return self._source.statistic("mean")

    @cached_property
    def std(self) -> Array:
        """The standard deviation, of a column of numbers."""
        return self._source.statistic("std")

    def quantile(self, q: ArrayLike) -> Array:
        """Find the value that a share `q` of each row's distribution does not exceed.

        Parameters
        ----------
        q : float or list of floats
            From 0 to 1. `[0.05, 0.95]` gives a 90% interval.

        Returns
        -------
        numpy.ndarray
            One entry for each row, with a second axis for a list.

        Raises
        ------
        AttributeError
            If the column does not hold numbers.
        ValueError
            If `q` is not from 0 to 1.
        """
        shares = np.ravel(q).tolist()
        if not shares or not all(isinstance(s, int | float) and 0 <= s <= 1 for s in shares):
            raise ValueError(f"q is {q!r}; pass a number from 0 to 1, or a list of such.")
        values = [self._source.statistic("quantile", share) for share in shares]
        return np.stack(values, axis=1) if np.ndim(q) else values[0]

    def __len__(self) -> int:
        return self._source.size

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()

    def _table(self) -> Table:
        first = Prediction(self._source.head(MOST_ROWS))
        columns: dict[str, Any] = {"row": range(len(first)), "mode": first.mode}
        if self._source.is_quantity:
            columns |= {"mean": first.mean, "std": first.std}
            columns |= {"5%": first.quantile(0.05), "95%": first.quantile(0.95)}
        else:
            likeliest = np.argsort(-first.probabilities.sum(axis=0))[:_MOST_LABELS_SHOWN]
            for i in np.sort(likeliest).tolist():
                columns[f"P({shown(first.labels[i])})"] = first.probabilities[:, i].round(4)
        rows = [[shown(cell) for cell in row] for row in zip(*columns.values(), strict=True)]
        title = f"Prediction of {self.column!r}"
        return Table(title, list(columns), rows, len(self) - len(first))


class _Source(ABC):
    """What a prediction reads its answers from."""

    name: Column
    size: int
    is_quantity: bool
    labels: Labels
    probabilities: Floats

    @abstractmethod
    def statistic(self, name: Statistic, q: float = 0.5) -> Array:
        """A statistic for each row. `q` is that of a quantile."""

    @abstractmethod
    def head(self, count: int) -> "_Source":
        """For the first rows only."""


class _Cells(_Source):
    """A column of labels, or of numbers in cells."""

    def __init__(self, schema: Schema, column: int, probabilities: Floats) -> None:
        self._schema, self._column, self.probabilities = schema, column, probabilities
        self.name, self.size = schema.columns[column], len(probabilities)
        self.labels = schema.labels[column] or ()
        self.is_quantity = column in schema.quantities

    def statistic(self, name: Statistic, q: float = 0.5) -> Array:
        numbers = self._schema.numbers_at(self._column)
        if numbers is None:
            raise AttributeError(
                f"column {self.name!r} holds labels, which have no {name}; use mode or "
                "probabilities."
            )
        if name == "quantile":
            return numbers.quantile(self.probabilities, q)
        values: Array = getattr(numbers, name)(self.probabilities)
        return values

    def head(self, count: int) -> "_Cells":
        return _Cells(self._schema, self._column, self.probabilities[:count])


class _Gaussian(_Source):
    """A Gaussian column. Its statistics are exact, and its cells are made only on request."""

    is_quantity = True

    def __init__(self, whole: Distribution, given: Distribution, column: int, rows: Rows) -> None:
        self._whole, self._given, self._column, self._rows = whole, given, column, rows
        self.name, self.size = whole._schema.columns[column], rows.size

    @cached_property
    def _edges(self) -> Floats:
        return equal_mass_edges(self._whole, self._column)

    @cached_property
    def labels(self) -> Labels:  # type: ignore[override]
        ends = [None, *self._edges[1:-1].tolist(), None]
        return tuple(between(low, high) for low, high in pairwise(ends))

    @cached_property
    def probabilities(self) -> Floats:  # type: ignore[override]
        return masses_between(self._given, self._rows, self._column, self._edges)

    def statistic(self, name: Statistic, q: float = 0.5) -> Array:
        return self._given._real_summary(self._rows, np.array([self._column]), name, q)[:, 0]

    def head(self, count: int) -> "_Gaussian":
        first = self._rows.take(np.arange(min(count, self.size)))
        return _Gaussian(self._whole, self._given, self._column, first)


def predict(model: Distribution, column: Column, data: Any, unknown: Unknown) -> Prediction:
    """The prediction for a user's table, or for one mapping of conditions."""
    schema, given = model._schema, model
    k = schema.position(column, "column")
    named = {} if data is None else named_row(data)
    if named is not None:
        data = {name: as_condition(value) for name, value in named.items() if name != column}
    if named is not None and any(map(is_condition, data.values())):
        given, rows, *_ = conditional(model, data, "rows", unknown)
    else:
        rows = schema.encode(schema.read(data, ignore=[k]), unknown)
    if schema.labels[k] is not None:
        return Prediction(_Cells(schema, k, checked_posteriors(given, rows, np.array([k]))))
    require_possible(given._log_prob(rows) > -np.inf)
    return Prediction(_Gaussian(model, given, k, rows))


def _label_array(labels: Labels) -> Array:
    """Numbers of one type in a numeric array, and any other labels as objects."""
    is_numeric = {type(label) for label in labels} in ({int}, {float}, {bool})
    return np.array(labels) if is_numeric else np.fromiter(labels, object, len(labels))
