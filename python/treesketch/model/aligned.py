"""Several models scored on the same rows, though their columns, labels and cells may differ."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from treesketch import _core
from treesketch._util.arguments import native_seed
from treesketch._util.ragged import Array, Floats, Ints
from treesketch.model.base import Model
from treesketch.model.matching import ByCodes, ByValues, match
from treesketch.table import Rows, Schema
from treesketch.table.labels import listed
from treesketch.table.parts import Part


class CommonRows(NamedTuple):
    """Complete rows in the common schema, and the columns that are matched by value."""

    rows: Rows
    values: Mapping[int, Part]


class AlignedModels:
    """Models on one common schema, which has the first model's columns.

    Columns are matched by name or, with a model of an array, by position. Scores leave out terms
    that all models share, so only their differences have a meaning where there are number columns.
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
        labels, numbers = list(first.labels), list(first.numbers)
        self._matched = {k: found for k in range(len(labels)) if (found := self._match(k))}
        for k, matched in self._matched.items():
            if isinstance(matched, ByCodes):
                labels[k], numbers[k] = matched.labels, matched.numbers
            else:  # One code holds its place.
                labels[k], numbers[k] = (0,), None
        self.schema = replace(first, labels=tuple(labels), numbers=tuple(numbers))
        self._by_values = [k for k, found in self._matched.items() if isinstance(found, ByValues)]

    @property
    def size(self) -> float:
        """The number of rows of common codes, or infinity if codes do not tell all."""
        if self.schema.encoder.real_columns or self._by_values:
            return math.inf
        return math.prod(map(float, self.schema.sizes))

    def rows_numbered(self, start: int, stop: int) -> CommonRows:
        """A run of the possible rows, in which the first column varies fastest."""
        sizes = self.schema.sizes
        codes, numbers = np.empty((len(sizes), stop - start), np.uint16), np.arange(start, stop)
        for column, size in zip(codes, sizes.tolist(), strict=True):
            numbers, column[:] = np.divmod(numbers, size)
        return CommonRows(Rows(_core.Codes(sizes, codes)), {})

    def numbers_of(self, rows: Rows) -> Ints:
        """The inverse of `rows_numbered`."""
        numbers = np.zeros(rows.size, np.int64)
        for column, size in zip(rows.codes.unpack()[::-1], self.schema.sizes[::-1], strict=True):
            numbers = numbers * size + column
        return numbers

    def read(self, data: Any) -> CommonRows:
        """A user's table. A hole stays missing unless it is an outcome of some model."""
        source = self.schema.read(data, "data")
        values = {k: source.part(k) for k in self._by_values}
        if not values:
            return CommonRows(self.schema.encode(source), values)
        rows = self.schema.encode(source.without(self._by_values))
        codes = rows.codes.unpack()
        for k, matched in self._matched.items():
            if isinstance(matched, ByValues):
                codes[k] = values[k].holes() & (not any(matched.has_holes))
        return CommonRows(rows._replace(codes=_core.Codes(self.schema.sizes, codes)), values)

    def log_prob(self, index: int, common: CommonRows) -> Floats:
        """One model's scores."""
        model, rows = self.models[index], common.rows
        if self._is_common(index):
            return model._log_prob(rows)
        codes, reals = _cells(self.schema, rows)
        terms = np.zeros(rows.size)
        for k, matched in self._matched.items():
            if isinstance(matched, ByCodes):
                codes[k], term = matched.encode(index, codes[k])
            elif matched.numbers[index]:
                codes[k], term = matched.encode(index, common.values[k])
            else:
                reals[k], term = matched.encode(index, common.values[k])
            terms += term
        origins = np.argsort(self._positions[index])
        return model._log_prob(_rows(model._schema, codes, reals, origins)) + terms

    def sample(self, index: int, count: int, generator: np.random.Generator) -> CommonRows:
        """Draws from one model."""
        model, positions = self.models[index], self._positions[index]
        drawn = model._complete(model._schema.blank(count), native_seed(generator))
        if self._is_common(index):
            return CommonRows(drawn, {})
        codes, reals = _cells(model._schema, drawn)
        values = {}
        for k, matched in self._matched.items():
            own = positions[k]
            if isinstance(matched, ByCodes):
                codes[own] = matched.draw(index, codes[own], generator)
            elif own in reals:
                values[k] = Part(reals[own])
            else:
                values[k], codes[own] = matched.draw(index, codes[own], generator), 0
        return CommonRows(_rows(self.schema, codes, reals, np.array(positions)), values)

    def _is_common(self, index: int) -> bool:
        return not self._matched and self._positions[index] == self._positions[0]

    def _match(self, k: int) -> ByCodes | ByValues | None:
        """None if the models agree on this column."""
        pairs = zip(self.models, self._positions, strict=True)
        own = [(m._schema.labels[at[k]], m._schema.numbers[at[k]]) for m, at in pairs]
        if all(each == own[0] for each in own) or all(labels is None for labels, _ in own):
            return None
        alone = [Schema((0,), (labels,), "numpy", ("O",), (numbers,)) for labels, numbers in own]
        return match(self.models[0].columns[k], alone)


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


def _cells(schema: Schema, rows: Rows) -> tuple[Array, dict[int, Floats]]:
    """The codes as a (columns, rows) array, and the values of each Gaussian column."""
    reals = () if rows.reals is None else rows.reals
    codes = rows.codes.unpack().astype(np.uint16)
    return codes, dict(zip(schema.encoder.real_columns, reals, strict=True))


def _rows(schema: Schema, codes: Array, reals: Mapping[int, Floats], origins: Ints) -> Rows:
    """The inverse of `_cells`, for a schema whose column k is the column `origins[k]` of those."""
    values = [reals[k] for k in origins[schema.encoder.real_columns].tolist()]
    return Rows(
        _core.Codes(schema.sizes, codes[origins]), reals=np.array(values) if values else None
    )
