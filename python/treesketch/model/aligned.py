"""Several models scored on the same rows, though their columns and labels may be listed apart."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from treesketch import _core
from treesketch._util.arguments import native_seed
from treesketch._util.ragged import Floats, Ints
from treesketch.model.base import Model
from treesketch.table import Labels, Rows, Schema
from treesketch.table.labels import listed


class AlignedModels:
    """The first model's columns, each with every label that any model gives it.

    Columns are matched by name or, with a model of an array, by position. A model gives
    probability zero to a label that it lacks.
    """

    def __init__(self, models: Mapping[str, object]) -> None:
        self.models: list[Model] = []
        self._positions: list[list[int]] = []
        for name, model in models.items():
            if not isinstance(model, Model):
                raise TypeError(f"{name} is a {type(model).__name__}; pass a treesketch model.")
            self.models.append(model)
            self._positions.append(_positions(self.models[0]._schema, model._schema, name))
        first = self.models[0]._schema
        labels = tuple(self._all_labels(column) for column in range(len(first.columns)))
        self.schema = Schema(first.columns, labels, first.kind, first.dtypes)

    @property
    def size(self) -> float:
        """The number of possible rows, which is infinite with a real column."""
        if self.schema.encoder.real_columns:
            return math.inf
        return math.prod(map(float, self.schema.sizes))

    def rows_numbered(self, start: int, stop: int) -> Rows:
        """A run of the possible rows, in which the first column varies fastest."""
        sizes = self.schema.sizes
        codes, numbers = np.empty((len(sizes), stop - start), np.uint16), np.arange(start, stop)
        for line, size in zip(codes, sizes.tolist(), strict=True):
            numbers, line[:] = np.divmod(numbers, size)
        return Rows(_core.Codes(sizes, codes))

    def numbers_of(self, rows: Rows) -> Ints:
        """The inverse of `rows_numbered`."""
        numbers = np.zeros(rows.size, np.int64)
        for line, size in zip(rows.codes.unpack()[::-1], self.schema.sizes[::-1], strict=True):
            numbers = numbers * size + line
        return numbers

    def log_prob(self, index: int, rows: Rows) -> Floats:
        """One model's score of complete rows."""
        model = self.models[index]
        own, known = _translate(
            rows, self.schema, model._schema, np.argsort(self._positions[index])
        )
        return np.where(known, model._log_prob(own), -np.inf)

    def sample(self, index: int, count: int, generator: np.random.Generator) -> Rows:
        """Draws from one model."""
        schema = self.models[index]._schema
        real_count = len(schema.encoder.real_columns)
        reals = np.full((real_count, count), np.nan) if real_count else None
        blank = Rows(_core.Codes.all_missing(schema.sizes, count), reals=reals)
        drawn = self.models[index]._complete(blank, native_seed(generator))
        return _translate(drawn, schema, self.schema, np.array(self._positions[index]))[0]

    def _all_labels(self, column: int) -> Labels | None:
        pairs = zip(self.models, self._positions, strict=True)
        distinct = dict.fromkeys(model._schema.labels[at[column]] for model, at in pairs)
        if None not in distinct:
            return tuple(dict.fromkeys(label for labels in distinct for label in labels or ()))
        if len(distinct) > 1:
            raise ValueError(
                f"column {self.models[0].columns[column]!r} is real-valued in one model and "
                "discrete in another. Fit them with the same continuous= and categories=."
            )
        return None


def _positions(first: Schema, other: Schema, name: str) -> list[int]:
    """Where `other` keeps each of the first's columns."""
    if set(first.columns) == set(other.columns):
        return [other.position(column, name) for column in first.columns]
    if "numpy" in (first.kind, other.kind) and len(first.columns) == len(other.columns):
        return list(range(len(first.columns)))
    raise ValueError(
        f"{name} has the columns {listed(other.columns)}, and the first model has "
        f"{listed(first.columns)}. Compare models of the same columns."
    )


def _translate(
    rows: Rows, source: Schema, target: Schema, origins: Ints
) -> tuple[Rows, np.typing.NDArray[np.bool_]]:
    """The rows in the target's codes, and which of them have only labels that it knows."""
    known = np.ones(rows.size, bool)
    if source.labels == target.labels and (np.diff(origins) == 1).all():
        return rows, known
    old, codes = rows.codes.unpack(), np.zeros((len(origins), rows.size), np.uint16)
    for line, labels, origin in zip(codes, target.labels, origins.tolist(), strict=True):
        if labels is not None:
            code_of = {label: code for code, label in enumerate(labels)}
            new = np.array([code_of.get(label, -1) for label in source.labels[origin] or ()])[
                old[origin]
            ]
            known &= new >= 0
            line[:] = np.maximum(new, 0)
    lines = np.searchsorted(source.encoder.real_columns, origins[target.encoder.real_columns])
    reals = None if rows.reals is None else rows.reals[lines]
    return Rows(_core.Codes(target.sizes, codes), reals=reals), known
