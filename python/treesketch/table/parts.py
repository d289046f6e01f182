"""Columns as numeric buffers: the form that the encoder reads and the decoder writes."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from treesketch._util.ragged import Array
from treesketch.table.dtypes import limits, number_type, numpy_name, time_unit
from treesketch.table.labels import Labels, is_missing, plain
from treesketch.table.units import HOLE, LARGEST_TICK, PLAIN, Unit, WrongKindError

_LARGEST_EXACT_FLOAT = 2**53


class Part(NamedTuple):
    """One column, or a matrix of plain numbers. NaN is a missing cell."""

    values: Array
    #: If there is one, the values index it, and -1 is missing.
    dictionary: Labels | None = None
    #: Whether the dictionary is a categorical dtype's own list of categories.
    declared: bool = False
    #: If there is one, the values are its ticks, and HOLE is missing.
    unit: Unit | None = None

    @classmethod
    def joined(cls, parts: Sequence["Part"]) -> "Part":
        """One column from its consecutive pieces."""
        first = parts[0]
        if len(parts) == 1:
            return first
        if all(
            p.dictionary is None and (p.unit, p.values.dtype) == (first.unit, first.values.dtype)
            for p in parts
        ):
            return first._replace(values=np.concatenate([part.values for part in parts]))
        numbering: dict[Any, int] = {}
        pieces = []
        for part in map(Part.as_labels, parts):
            places = [numbering.setdefault(label, len(numbering)) for label in part.labels]
            pieces.append(np.array([*places, -1], np.int32)[part.values])
        return Part(np.concatenate(pieces), tuple(numbering), first.declared)

    @property
    def labels(self) -> Labels:
        return self.dictionary or ()

    def take(self, rows: Any) -> "Part":
        return self._replace(values=self.values[rows])

    def holes(self) -> Array:
        """Which cells are missing."""
        if self.dictionary is not None:
            holes: Array = np.array([*map(is_missing, self.dictionary), True])[self.values]
        elif self.values.dtype.kind == "f":
            holes = np.isnan(self.values)
        else:
            holes = self.values == HOLE if self.unit else np.zeros(self.values.shape, bool)
        return holes

    def as_labels(self) -> "Part":
        """The column as a dictionary of Python values."""
        if self.dictionary is not None:
            return self
        known = ~self.holes()
        distinct, places = np.unique(self.values[known], return_inverse=True)
        values = np.full(len(known), -1, np.int32)
        values[known] = places
        labels = distinct.tolist()
        if self.unit not in (None, PLAIN):
            labels = [self.unit.value(round(tick)) for tick in labels]
        return Part(values, tuple(labels))

    def as_numbers(self, unit: Unit | None = None) -> "Part":
        """The column in ticks of `unit`, or of one that suits it. Ticks not all whole are floats.

        Raises WrongKindError for a cell that is no number, or one of another kind.
        """
        if self.dictionary is None:
            own = self.unit or PLAIN
            if unit is None or unit == own:
                return self
            if own.family == unit.family and (own.zone is None) == (unit.zone is None):
                return Part(unit.converted(self.values, own), unit=unit)
            return self.as_labels().as_numbers(unit)
        used = np.zeros(len(self.dictionary) + 1, bool)
        used[self.values] = True
        places = [i for i, label in enumerate(self.dictionary) if used[i] and not is_missing(label)]
        labels = [self.dictionary[i] for i in places]
        unit = unit or Unit.of(labels)
        if unit == PLAIN and {float} <= set(map(type, labels)) <= {int, float}:
            table = np.full(len(used), np.nan)
            table[places] = labels
        else:
            ticks = [unit.exact(label) for label in labels]
            is_exact = all(tick.denominator == 1 and HOLE < tick <= LARGEST_TICK for tick in ticks)
            table = np.full(len(used), HOLE if is_exact else np.nan)
            table[places] = list(map(int if is_exact else float, ticks))
        return Part(table[self.values], unit=unit)

    def filled(self, holes: Array, fills: "Part") -> "Part":
        """A copy with one of `fills` in each of `holes`, and every other cell as it was."""
        if holes.all() and not self.declared:
            return fills
        if self.dictionary is None:
            with contextlib.suppress(WrongKindError):
                new = fills.as_numbers(self.unit or PLAIN)
                values = self.values.copy()
                if values.dtype.kind == "f":
                    values[holes] = new.as_floats()
                else:  # A coarser unit than the model's, such as seconds, takes the nearest tick.
                    is_whole = new.values.dtype.kind != "f"
                    values[holes] = (
                        new.values if is_whole else np.nan_to_num(np.rint(new.values), nan=HOLE)
                    )
                return self._replace(values=values)
        order = np.arange(len(holes))
        order[holes] = len(holes) + np.arange(len(fills.values))
        return Part.joined([self, fills]).take(order)

    def in_dtype(self, dtype: str) -> "Part | None":
        """The column as a dtype of plain numbers or times stores it, if that can hold it."""
        unit, kind = time_unit(dtype), number_type(dtype)
        if unit is None and (kind not in (int, float) or self.dictionary is not None):
            return None
        try:
            part = self.as_numbers(unit or PLAIN)
        except WrongKindError:
            return None
        if kind is float:
            return part if part.values.dtype.kind == "f" else Part(part.as_floats())
        holes = part.holes()
        known = part.values[~holes] if holes.any() else part.values
        least, greatest = (HOLE + 1, LARGEST_TICK) if unit else limits(dtype)
        if len(known) and not least <= known.min().item() <= known.max().item() <= min(
            greatest, LARGEST_TICK
        ):
            return None
        if known.dtype.kind != "f":
            return part
        if (known != np.floor(known)).any():
            return None
        ticks = np.full(len(holes), HOLE)
        ticks[~holes] = known
        return Part(ticks, unit=unit or PLAIN)

    def as_floats(self) -> Array:
        """Plain numbers as float64, with NaN in the holes."""
        values = self.values.astype(np.float64)
        if self.unit:
            values[self.holes()] = np.nan
        return values


def from_objects(cells: Iterable[Any]) -> Part:
    numbering: dict[Any, int] = {}
    try:
        values = np.array([numbering.setdefault(cell, len(numbering)) for cell in cells], np.int32)
    except TypeError as error:
        raise TypeError(
            f"a cell cannot serve as a label ({error}). Use numbers, strings or tuples."
        ) from None
    return Part(values, tuple(map(plain, numbering)))


def from_array(values: Array) -> list[Part]:
    """The parts of a column, or of a matrix of columns."""
    if isinstance(values, np.ma.MaskedArray):
        return from_masked(values.data, np.ma.getmaskarray(values))
    dtype = values.dtype
    if dtype.kind == "c":
        raise TypeError(f"the table has the dtype {dtype}; pass real numbers or labels.")
    if dtype.kind == "f" and dtype.itemsize not in (4, 8):
        return [Part(values.astype(np.float32 if dtype.itemsize < 4 else np.float64))]
    if dtype.kind in "biuf":
        values = values.astype(dtype.newbyteorder("="), copy=False)
        if values.dtype != np.uint64:
            return [Part(values)]
        if values.max(initial=0) <= LARGEST_TICK:
            return [Part(values.view(np.int64))]
    if dtype.kind in "mM" and (unit := time_unit(numpy_name(dtype))):
        ticks = values.astype(f"{dtype.char}8[{unit.resolution}]", copy=False).view(np.int64)
        return [Part(column, unit=unit) for column in _columns(ticks)]
    return [from_objects(column.tolist()) for column in _columns(values)]


def from_masked(values: Array, holes: Array) -> list[Part]:
    """The parts of values with a mask. Integers stay exact."""
    if not holes.any():
        return from_array(values)
    kind = values.dtype.kind
    if kind == "f":
        return from_array(np.where(holes, values.dtype.type(np.nan), values))
    if kind in "mM":
        return from_array(np.where(holes, np.array("NaT", values.dtype), values))
    if kind in "biu":
        largest = max(int(values.max(initial=0)), -int(values.min(initial=0)))
        if largest <= _LARGEST_EXACT_FLOAT:  # The encoder is fastest on these.
            exact = np.promote_types(values.dtype, np.float32)
            return from_array(np.where(holes, exact.type(np.nan), values))
        if largest <= LARGEST_TICK:
            ticks = np.where(holes, HOLE, values.astype(np.int64))
            return [Part(column, unit=PLAIN) for column in _columns(ticks)]
    return from_array(np.where(holes, np.array(None), values.astype(object)))


def _columns(values: Array) -> Iterable[Array]:
    return [values] if values.ndim == 1 else values.T
