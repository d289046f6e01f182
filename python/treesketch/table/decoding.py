"""Codes back to a table of the user's kind, labels and dtypes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from treesketch._util.ragged import Array, Floats
from treesketch.table.conditions import Condition
from treesketch.table.dtypes import number_type, numpy_name, time_unit
from treesketch.table.frames import LIBRARIES, recognise
from treesketch.table.frames.library import typed_labels
from treesketch.table.labels import Labels, whole_key
from treesketch.table.parts import Part
from treesketch.table.positions import moved
from treesketch.table.rows import Rows
from treesketch.table.source import OneRow, Source, as_matrix, named_row
from treesketch.table.units import HOLE, PLAIN

if TYPE_CHECKING:
    from treesketch.table.schema import Schema


class Decoder:
    """The values of some rows.

    A number is the position given in `fills`, or else a draw within its cell and its column's
    condition, or else, without a generator, its cell's likeliest value or mean.
    """

    def __init__(
        self,
        schema: Schema,
        rows: Rows,
        generator: np.random.Generator | None,
        conditions: Mapping[int, Condition],
        fills: Mapping[int, Array] | None = None,
    ) -> None:
        self._schema, self._generator = schema, generator
        self._conditions, self._fills = conditions, fills
        self._codes, self._has_missing = rows.codes.unpack(), rows.codes.has_missing
        reals = () if rows.reals is None else rows.reals
        self._reals = dict(zip(schema.encoder.real_columns, reals, strict=True))

    def table(self) -> Any:
        """In the kind of table that was fitted."""
        schema = self._schema
        if schema.kind == "numpy":
            return self._array(np.dtype(schema.dtypes[0]))
        library = LIBRARIES[schema.kind]
        pairs = enumerate(zip(schema.columns, schema.dtypes, strict=True))
        return library.frame(
            {name: library.column(self._part(k), dtype) for k, (name, dtype) in pairs}
        )

    def into(self, data: Any, source: Source, changed: Iterable[int]) -> Any:
        """A copy of `data`, which was read as `source`, with the holes of some columns filled."""
        if source.kind != "numpy" and (frame := recognise(data)):
            library, columns = LIBRARIES[source.kind], {}
            for k in changed:
                if k not in source.absent and (holes := source.part(k).holes()).any():
                    part = source.part(k).filled(holes, self._part(k, holes))
                    dtype = source.dtypes[k]
                    if holes.all() and not source.part(k).declared and not part.in_dtype(dtype):
                        dtype = self._fitted_dtype(k, source)
                    columns[source.columns[k]] = library.column(_with_bools(part, dtype), dtype)
            return library.replace(frame[1], columns)
        holes = self._schema.holes(source)
        if any(self._has_missing):  # An unseen label has no code, and needs none.
            self._codes[~holes] = 0
            self._has_missing = (self._codes == self._schema.sizes[:, None]).any(axis=1).tolist()
        if isinstance(source, OneRow):
            row = zip(source.cells, self._array(np.dtype(object))[0], holes[:, 0], strict=True)
            cells = (fill if is_hole else cell for cell, fill, is_hole in row)
            return _like_row(data, dict(zip(self._schema.columns, cells, strict=True)))
        original = np.ma.getdata(as_matrix(data, "rows"))
        array = self._array(original.dtype)
        np.copyto(array, original, casting="unsafe", where=~holes.T)
        return array[0] if np.ndim(data) == 1 else array

    def _fitted_dtype(self, k: int, source: Source) -> str:
        """For a column with no known cell, whose own dtype is often a placeholder."""
        return (self._schema if self._schema.kind == source.kind else source).dtypes[k]

    def _is_plain_labels(self, k: int) -> bool:
        numbers = self._schema.numbers[k]
        if numbers is None or k in self._reals:
            return k not in self._reals
        return (
            numbers.kind == "labels" and k not in self._conditions and k not in (self._fills or ())
        )

    def _labels(self, k: int) -> Labels:
        labels = self._schema.labels[k] or ()
        return (*labels, None) if self._has_missing[k] else labels

    def _part(self, k: int, rows: Any = slice(None)) -> Part:
        numbers, codes = self._schema.numbers[k], self._codes[k][rows]
        if k in self._reals:
            values = self._reals[k][rows]
            if numbers is None:
                return Part(values)
            given = self._conditions[k].range if k in self._conditions else None
            values = values.clip(0) if numbers.never_negative else values
            return Part(numbers.grid.snapped(values, *given or ()))
        if numbers is None or self._is_plain_labels(k):
            return Part(codes, self._labels(k))
        condition = self._conditions.get(k)
        if condition and condition.off_step is not None:
            return Part(np.zeros(len(codes), np.int8), (condition.off_step,))
        within = (condition and condition.within) or numbers.within
        known = codes < numbers.size
        cells = codes if known.all() else codes[known]
        if self._fills and k in self._fills:
            positions = self._fills[k][rows][known]
        elif self._generator is not None:
            positions = within.draw(cells, self._generator)
        elif self._fills is not None and numbers.kind == "quantity":
            positions = moved(within.centre, within.moments[0])[cells]
        else:
            positions = within.peaks[0][cells]
        part = numbers.grid.part(positions)
        if len(cells) == len(codes):
            return part
        is_real = part.values.dtype.kind == "f"
        values = np.full(len(codes), np.nan if is_real else HOLE)
        values[known] = part.values
        return Part(values, unit=part.unit or (None if is_real else PLAIN))

    def _array(self, dtype: np.dtype[Any]) -> Array:
        """In `dtype`, or in a wider one if that would alter a value."""
        codes, schema = self._codes, self._schema
        described = [k for k, numbers in enumerate(schema.numbers) if numbers] + list(self._reals)
        others = [k for k in dict.fromkeys(described) if not self._is_plain_labels(k)]
        labels = list(schema.labels)
        for k in np.flatnonzero(self._has_missing).tolist():
            labels[k] = self._labels(k)
        for k in others:
            labels[k] = None
        typed = {entry: _label_array(entry, dtype) for entry in set(labels) if entry is not None}
        columns = {k: _number_array(self._part(k), dtype) for k in others}
        dtypes = {dtype} | {array.dtype for array in (*typed.values(), *columns.values())}
        kinds = {"f" if each.kind in "biu" else each.kind for each in dtypes}
        dtype = np.result_type(*dtypes) if len(kinds) == 1 else np.dtype(object)
        is_uniform = len(typed) == 1 and not others
        if is_uniform and (plain := _without_look_up(codes, next(iter(typed)), dtype)) is not None:
            return plain.T
        array = np.empty(codes.shape, dtype)
        for k, entry in enumerate(labels):
            array[k] = columns[k] if entry is None else typed[entry].take(codes[k])
        return array.T


def table_like(schema: Schema, data: Any, source: Source, values: Floats) -> Any:
    """Floats of the shape (columns, rows), as the kind of table that `data` is."""
    if source.kind != "numpy" and (frame := recognise(data)):
        columns = dict(zip(source.columns, values, strict=True))
        return LIBRARIES[source.kind].frame(columns, like=frame[1])
    if named_row(data) is not None:
        return _like_row(data, dict(zip(schema.columns, values[:, 0].tolist(), strict=True)))
    return values[:, 0] if np.ndim(data) == 1 else values.T


def _without_look_up(codes: Array, labels: Labels, dtype: np.dtype[Any]) -> Array | None:
    """The values of codes, where the labels are 0..n-1 or spins. It may overwrite the codes."""
    keys = list(map(whole_key, labels))
    are_spins = keys == [-1, 1] and dtype.kind == "i"
    if not are_spins and (keys != list(range(len(keys))) or dtype.kind not in "biuf"):
        return None
    array = codes.view(dtype) if dtype.itemsize == codes.itemsize == 1 else codes.astype(dtype)
    if are_spins:
        array += array
        array -= 1
    return array


def _like_row(data: Any, row: dict[Any, Any]) -> Any:
    return row if isinstance(data, Mapping) else type(data)(row, name=data.name)


def _with_bools(part: Part, dtype: str) -> Part:
    """A column of bools with holes is read as floats, and this undoes it."""
    if number_type(dtype) is not bool:
        return part
    part = part.as_labels()
    return part._replace(dictionary=tuple({0: False, 1: True}.get(x, x) for x in part.labels))


def _label_array(labels: Labels, dtype: np.dtype[Any]) -> Array:
    def build(items: list[Any], kind: np.dtype[Any] | None) -> Array:
        if kind is not None and kind.kind != "O":
            return np.array(items, kind).reshape(len(items))
        if kind is None and all(isinstance(item, int | float | None) for item in items):
            return np.array([np.nan if item is None else item for item in items])
        return np.fromiter(items, object, len(items))

    if dtype.kind in "mM":
        return _number_array(Part(np.arange(len(labels)), labels), dtype)
    typed: Array = typed_labels(labels, build, lambda: dtype)
    return typed


def _number_array(part: Part, dtype: np.dtype[Any]) -> Array:
    name = numpy_name(dtype)
    stored = part.in_dtype(name)
    if stored is None:
        part = part.as_labels()
        labels = (*part.labels, None) if part.values.min(initial=0) < 0 else part.labels
        return _label_array(labels, np.dtype(object) if dtype.kind in "mM" else dtype)[part.values]
    if unit := time_unit(name):
        return stored.values.view(f"{dtype.char}8[{unit.resolution}]").astype(dtype, copy=False)
    if dtype.kind != "f" and stored.holes().any():
        return stored.as_floats()
    return stored.values.astype(dtype, copy=False)
