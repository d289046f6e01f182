"""Polars frames."""

import datetime as dt
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from treesketch._util.ragged import Array
from treesketch.table.dtypes import time_unit
from treesketch.table.frames.library import typed_labels, without_missing_labels
from treesketch.table.labels import Column
from treesketch.table.parts import Part, from_array, from_masked, from_objects
from treesketch.table.units import HOLE, Unit

_OLDEST_VERSION = (1, 20)
# Polars cuts these to microseconds.
_TIME_TYPES = frozenset([dt.datetime, dt.timedelta, dt.time])


class Polars:
    def names(self, frame: Any) -> list[Column]:
        return list(frame.columns)

    def read(self, frame: Any, places: Sequence[int]) -> tuple[list[Part], list[str]]:
        import polars as pl

        if tuple(map(int, pl.__version__.split(".")[:2])) < _OLDEST_VERSION:
            raise ImportError(
                f"Polars is at version {pl.__version__}; upgrade it to 1.20 or later."
            )
        series = list(map(frame.get_columns().__getitem__, places))
        return [self._read(one) for one in series], [_name(one.dtype) for one in series]

    def _read(self, series: Any) -> Part:
        import polars as pl

        dtype = series.dtype
        if dtype == pl.Enum:
            return Part(_indices(series), tuple(dtype.categories.to_list()), True)
        if dtype.is_temporal():
            ticks = series.to_physical().cast(pl.Int64).fill_null(HOLE)
            return Part(ticks.to_numpy(), unit=time_unit(_name(dtype)))
        if dtype.is_float():
            return from_array(series.to_numpy())[0]
        if dtype == pl.Boolean or (dtype.is_integer() and "128" not in _name(dtype)):
            if not series.has_nulls():
                return from_array(series.to_numpy())[0]
            values = series.fill_null(strategy="zero").to_numpy()
            return from_masked(values, series.is_null().to_numpy())[0]
        if dtype.is_decimal():
            ticks = series.to_physical().cast(pl.Int64, strict=False)
            if ticks.null_count() == series.null_count():
                unit = Unit("decimal", digits=dtype.scale)
                return Part(ticks.fill_null(HOLE).to_numpy(), unit=unit)
        if dtype not in (pl.String, pl.Categorical):
            return from_objects(series.to_list())
        found = series.unique().drop_nulls()
        if not len(found):
            return Part(np.full(len(series), -1, np.int8), ())
        if dtype == pl.String:
            return self._read(series.cast(pl.Enum(found.sort())))._replace(declared=False)
        # A Categorical's numbering is shared by the whole process, so it may have vast gaps.
        numbers = found.to_physical().to_numpy()
        places = np.zeros(numbers.max() + 2, np.int32)
        places[numbers], places[-1] = np.arange(len(found)), -1
        return Part(places[_indices(series)], tuple(found.to_list()))

    def first_row(self, frame: Any) -> Sequence[Any]:
        row: tuple[Any, ...] = frame.row(0)
        if _TIME_TYPES.isdisjoint(map(type, row)):
            return row
        return [
            self._read(frame.to_series(k)).as_labels().labels[0]
            if type(cell) in _TIME_TYPES
            else cell
            for k, cell in enumerate(row)
        ]

    def column(self, part: Part, dtype: str) -> Any:
        import polars as pl

        if (stored := part.in_dtype(dtype)) is not None:
            series, holes = pl.Series(stored.values), np.flatnonzero(stored.holes())
            return (series.scatter(holes, None) if len(holes) else series).cast(_dtype(dtype))
        part = without_missing_labels(part)
        typed = typed_labels(
            (*part.labels, None),
            lambda labels, kind: pl.Series(labels, dtype=kind, strict=False),
            lambda: pl.Enum(part.labels) if dtype == "Enum" else _dtype(dtype),
        )
        return typed.gather(part.values)

    def frame(self, columns: Mapping[Column, Any], like: Any = None) -> Any:
        import polars as pl

        return pl.DataFrame({str(name): values for name, values in columns.items()})

    def replace(self, frame: Any, columns: Mapping[Column, Any]) -> Any:
        return frame.with_columns(self.frame(columns).get_columns())


def _indices(series: Any) -> Array:
    indices = series.to_physical()
    return np.asarray(indices.cast(int).fill_null(-1) if indices.has_nulls() else indices)


def _name(dtype: Any) -> str:
    name = type(dtype).__name__
    if name == "Decimal":
        return f"{name}({dtype.precision or 38}, {dtype.scale})"
    if name == "Datetime" and dtype.time_zone:
        return f"{name}[{dtype.time_unit}, {dtype.time_zone}]"
    return f"{name}[{dtype.time_unit}]" if name in ("Datetime", "Duration") else name


def _dtype(name: str) -> Any:
    """The inverse of `_name`."""
    import polars as pl

    base, *arguments = re.split(r"[(\[]|, ", name.rstrip(")]"))
    kind = getattr(pl.datatypes.classes, base)
    return kind(*(map(int, arguments) if base == "Decimal" else arguments))
