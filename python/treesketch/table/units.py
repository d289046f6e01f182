"""Decimals, dates, times and durations as whole numbers of ticks, and back."""

import datetime as dt
import math
import numbers
import sys
import zoneinfo
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from treesketch._util.ragged import Array

#: Among int64 ticks, a missing cell. It is NumPy's NaT.
HOLE = -(2**63)
LARGEST_TICK = 2**63 - 1
NANOSECONDS = {
    "D": 86_400 * 10**9,
    "h": 3_600 * 10**9,
    "m": 60 * 10**9,
    "s": 10**9,
    "ms": 10**6,
    "us": 10**3,
    "ns": 1,
}
_LARGEST_FLOAT = Fraction(sys.float_info.max)
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_MICROSECOND = dt.timedelta(microseconds=1)
# Kinds of one family convert to each other.
_FAMILIES = {
    "number": "number",
    "decimal": "number",
    "datetime": "date",
    "date": "date",
    "time": "time of day",
    "duration": "duration",
}


class WrongKindError(TypeError):
    """A value that is not of a column's kind, such as text among numbers."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self.value = value


class Unit(NamedTuple):
    """What one tick stands for."""

    kind: str = "number"
    #: For dates, times and durations, a key of NANOSECONDS.
    resolution: str = ""
    #: For numbers and decimals, a value is (tick + offset) / 10**digits.
    digits: int = 0
    offset: int = 0
    zone: str | None = None
    #: Whether ticks count the zone's local time rather than UTC, as dates at local midnight need.
    is_local: bool = False

    @classmethod
    def of(cls, values: Iterable[Any]) -> "Unit":
        """A unit that holds these Python values exactly, if one does. None may be missing."""
        values = list(values)
        kinds = {_kind(value): value for value in values}
        first = next(iter(kinds), "number")
        for kind, value in kinds.items():
            if _FAMILIES[kind] != _FAMILIES[first]:
                raise WrongKindError(value)
        if _FAMILIES[first] == "number":
            return _unit_of_numbers(values)
        if set(kinds) == {"date"}:
            return cls("date", "D")
        resolution = "ns" if any(_nanoseconds(value) % 1000 for value in values) else "us"
        if _FAMILIES[first] != "date":
            return cls(first, resolution)
        zone = getattr(kinds["datetime"], "tzinfo", None)
        return cls("datetime", resolution, zone=zone and getattr(zone, "key", "UTC"))

    @property
    def family(self) -> str:
        return _FAMILIES[self.kind]

    @property
    def tick(self) -> Fraction:
        """Its length, in nanoseconds if it is a time."""
        if self.resolution:
            return Fraction(NANOSECONDS[self.resolution])
        return Fraction(10) ** -self.digits

    @property
    def rules(self) -> dt.tzinfo:
        """The zone, or UTC where it is a fixed offset or none."""
        try:
            return zoneinfo.ZoneInfo((self.zone or "").removeprefix("dateutil/"))
        except (zoneinfo.ZoneInfoNotFoundError, ValueError):
            fixed = (self.zone or "").removeprefix("UTC")
            is_offset = fixed.startswith(("+", "-"))
            return (is_offset and dt.datetime.strptime(fixed, "%z").tzinfo) or dt.UTC

    def exact(self, value: Any) -> Fraction:
        """One Python value in ticks. A date or time may be ISO 8601 text."""
        given = value
        if isinstance(value, str) and self.kind in ("date", "datetime", "time"):
            try:
                value = (dt.time if self.kind == "time" else dt.datetime).fromisoformat(value)
            except ValueError:
                raise WrongKindError(given) from None
        if _FAMILIES[_kind(value)] != self.family:
            raise WrongKindError(given)
        if self.family == "number":
            if not isinstance(value, numbers.Rational) and math.isinf(value):
                raise WrongKindError(given)
            # By its text, so that the float 0.1 is a tenth.
            number = value if isinstance(value, int | Decimal) else str(value)
            ticks = Fraction(number) / self.tick - self.offset
            return max(-_LARGEST_FLOAT, min(ticks, _LARGEST_FLOAT))
        is_aware = getattr(value, "tzinfo", None) is not None
        if is_aware and self.zone is None:
            raise WrongKindError(given)
        time = _nanoseconds(value)
        is_local = self.zone is not None and not is_aware and not isinstance(value, np.datetime64)
        if is_local != self.is_local:
            time += self._shift(time, from_local=is_local)
        return time / self.tick

    def value(self, tick: int) -> Any:
        """One tick as a Python value; as a NumPy one where Python's would lose something."""
        if self.kind == "number":
            return tick / 10**self.digits if self.digits else tick
        if self.kind == "decimal":
            return Decimal(f"{tick + self.offset}E{-self.digits}")
        time = tick * NANOSECONDS[self.resolution]
        if self.is_local:
            time += self._shift(time, from_local=True)
        try:
            span = _MICROSECOND * (time // 1000)
            if self.kind == "date":
                return (_EPOCH + span).date()
            if time % 1000 == 0:
                return span if self.kind == "duration" else self._at(_EPOCH + span)
        except OverflowError:
            pass
        scalar: Any = np.datetime64 if self.family == "date" else np.timedelta64
        return scalar(time // NANOSECONDS[self.resolution], self.resolution)

    def converted(self, ticks: Array, source: "Unit") -> Array:
        """Ticks of another unit of the family: int64 if all are whole here, else floats."""
        if source.is_local != self.is_local:
            ticks = (source if source.is_local else self)._shifted(ticks, source)
        factor = source.tick / self.tick
        shift = source.offset * factor - self.offset
        if factor == 1 and shift == 0:
            return ticks
        if ticks.dtype.kind != "f":
            holes = ticks == HOLE
            whole = np.where(holes, 0, ticks).astype(np.int64)
            largest = max(int(np.abs(whole).max(initial=0)), 1) * factor.numerator
            fits = largest + abs(shift) + factor.denominator <= LARGEST_TICK
            if fits and shift.denominator == 1 and not (whole % factor.denominator).any():
                exact = whole // factor.denominator * factor.numerator + int(shift)
                return np.where(holes, HOLE, exact)
            ticks = np.where(holes, np.nan, whole)
        return ticks.astype(np.float64) * factor.numerator / factor.denominator + float(shift)

    def _at(self, instant: dt.datetime) -> Any:
        if self.kind == "time":
            return instant.time()
        if self.zone is None:
            return instant.replace(tzinfo=None)
        # With a fixed offset, because Python equates the two passes through a repeated hour.
        return instant.astimezone(
            dt.timezone(instant.astimezone(self.rules).utcoffset() or dt.timedelta())
        )

    def _shift(self, time: int, *, from_local: bool) -> int:
        """The nanoseconds that turn local time into UTC, or UTC into local time."""
        instant = _EPOCH + _MICROSECOND * (time // 1000)
        zoned = instant.replace(tzinfo=self.rules) if from_local else instant.astimezone(self.rules)
        return _nanoseconds(zoned.utcoffset()) * (-1 if from_local else 1)

    def _shifted(self, ticks: Array, source: "Unit") -> Array:
        """`source` ticks moved between UTC and this zone's local time."""
        length = NANOSECONDS[source.resolution]
        distinct, places = np.unique(ticks, return_inverse=True)
        shifts = [
            0 if tick == HOLE else self._shift(tick * length, from_local=source.is_local) // length
            for tick in distinct.tolist()
        ]
        moved: Array = ticks + np.array(shifts, np.int64)[places]
        return moved


PLAIN = Unit()


def _kind(value: Any) -> str:
    if isinstance(value, dt.timedelta | np.timedelta64):  # NumPy's is also an integer.
        return "duration"
    if isinstance(value, int | float | numbers.Real):
        return "number"
    if isinstance(value, dt.datetime | np.datetime64):
        return "datetime"
    for kind, of_type in (("decimal", Decimal), ("date", dt.date), ("time", dt.time)):
        if isinstance(value, of_type):
            return kind
    raise WrongKindError(value)


def _unit_of_numbers(values: list[Any]) -> Unit:
    if not all(isinstance(value, int | Decimal) for value in values):
        return PLAIN
    exponents = [value.as_tuple().exponent for value in values if isinstance(value, Decimal)]
    if not exponents and all(HOLE < value <= LARGEST_TICK for value in values):
        return PLAIN
    if not all(isinstance(exponent, int) for exponent in exponents):
        return PLAIN  # An infinity, which is refused later.
    low, high = Fraction(min(values)), Fraction(max(values))
    digits = max(0, -min(map(int, exponents), default=0))
    while (high - low) * Fraction(10) ** digits >= 2 * LARGEST_TICK:
        digits -= 1
    low, high = low * Fraction(10) ** digits, high * Fraction(10) ** digits
    offset = 0 if max(-low, high) < LARGEST_TICK else round((low + high) / 2)
    return Unit("decimal", digits=digits, offset=offset)


def _nanoseconds(value: Any) -> int:
    """Since 1970 in UTC for a date, and since midnight for a time. A naive one is taken as UTC."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        resolution = np.datetime_data(value.dtype)[0]
        if resolution not in NANOSECONDS:
            resolution = "D" if resolution in "YMW" else "ns"
        ticks = value.astype(f"{value.dtype.char}8[{resolution}]").astype(np.int64)
        return int(ticks) * NANOSECONDS[resolution]
    if hasattr(value, "asm8"):  # pandas' own scalars
        return _nanoseconds(value.asm8)
    if isinstance(value, dt.time):
        value = dt.datetime.combine(_EPOCH, value)
    elif isinstance(value, dt.date) and not isinstance(value, dt.datetime):
        value = dt.datetime.combine(value, dt.time())
    if isinstance(value, dt.datetime):
        value = (value if value.tzinfo else value.replace(tzinfo=dt.UTC)) - _EPOCH
    return int(value // _MICROSECOND) * 1000
