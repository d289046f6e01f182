"""The values that a number column can take: whole numbers, cents, days, or any real."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from treesketch._util.ragged import Array, Floats
from treesketch.table.parts import Part
from treesketch.table.units import HOLE, LARGEST_TICK, NANOSECONDS, PLAIN, Unit

_POWERS_OF_TEN = 10.0 ** np.arange(23)  # Those that a float holds exactly.
_LARGEST_STEP = 2**62
_ROUNDING = 1e-6  # Of a step: an end of a range that is this near a position includes it.


class Grid(NamedTuple):
    """Position p stands for `origin + step * p` ticks. With a step of 0, it is itself the value."""

    unit: Unit = PLAIN
    origin: int = 0
    step: int = 1
    #: Frequent floats that are a rounding error off the grid, by position, to be drawn exactly.
    spellings: tuple[tuple[int, float], ...] = ()

    def __str__(self) -> str:
        if not self.step:
            return "no step"
        kind = "duration" if self.unit.resolution else self.unit.kind
        length = Unit(kind, self.unit.resolution, self.unit.digits).value(self.step)
        return f"step {length}".removesuffix(", 0:00:00")

    @property
    def is_whole(self) -> bool:
        """Whether it scores probabilities, as whole numbers and times do, and not densities."""
        if self.unit.resolution or not self.step or self.unit.digits <= 0:
            return bool(self.step)
        return math.gcd(self.origin + self.unit.offset, self.step) % int(10**self.unit.digits) == 0

    @property
    def log_unit(self) -> float:
        """What turns a position's probability into the column's score."""
        return 0.0 if self.is_whole or not self.step else -math.log(self.step * self.unit.tick)

    @property
    def input_unit(self) -> Unit:
        """The unit of the buffers that the core reads. It multiplies those by `scale`."""
        return PLAIN if self.unit.kind == "number" else self.unit

    @property
    def scale(self) -> float:
        return 10.0**self.unit.digits if self.unit.kind == "number" else 1.0

    @property
    def limits(self) -> tuple[Any, Any]:
        """The least and greatest position that can be held."""
        if not self.step:
            return np.finfo(np.float64).min.item(), np.finfo(np.float64).max.item()
        return -((self.origin - HOLE - 1) // self.step), (LARGEST_TICK - self.origin) // self.step

    def position(self, value: Any) -> Fraction | float:
        """Where a Python value lies, which may be between two positions."""
        return self.position_of_ticks(self.unit.exact(value))

    def position_of_ticks(self, ticks: Fraction | float) -> Fraction | float:
        return (ticks - self.origin) / self.step if self.step else float(ticks)

    def ticks(self, positions: Any) -> Any:
        return self.origin + self.step * positions if self.step else positions

    def part(self, positions: Array) -> Part:
        """Positions as a column."""
        ticks = self.ticks(positions)
        if self.unit.kind != "number":
            return Part(ticks, unit=self.unit).as_numbers(self.unit._replace(is_local=False))
        values = ticks / self.scale if self.unit.digits else ticks
        if self.spellings:
            places, floats = map(np.array, zip(*self.spellings, strict=True))
            nearest = np.searchsorted(places, positions).clip(max=len(places) - 1)
            values = np.where(places[nearest] == positions, floats[nearest], values)
        return Part(values)

    def values(self, positions: Array) -> list[Any]:
        """Positions as Python values."""
        if self.unit.kind == "number":
            return list(self.part(positions).values.tolist())
        return list(map(self.unit.value, self.ticks(positions).tolist()))

    def array(self, positions: Array) -> Array:
        """Positions as NumPy numbers, dates in UTC, or durations."""
        values = self.part(positions).values
        if self.unit.resolution:
            return values.view(
                f"{'M' if self.unit.family == 'date' else 'm'}8[{self.unit.resolution}]"
            )
        if self.unit.kind == "number":
            return values
        return np.asarray((values + float(self.unit.offset)) / 10.0**self.unit.digits)

    def lengths(self, distances: Floats) -> Array:
        """Distances between positions as NumPy numbers, or durations to the second or finer."""
        lengths = distances * float((self.step or 1) * self.unit.tick)
        if not self.unit.resolution:
            return lengths
        resolution = min(self.unit.resolution, "s", key=NANOSECONDS.__getitem__)
        return np.rint(lengths / NANOSECONDS[resolution]).astype(f"m8[{resolution}]")

    def snapped(self, values: Floats, low: float = -math.inf, high: float = math.inf) -> Floats:
        """Plain numbers, each moved to the nearest position in the range, if that holds any."""
        if not self.step:
            return values.clip(low, high)
        exact = (np.append(values, [low, high]) * self.scale - self.origin) / self.step
        first, last = np.ceil(exact[-2] - _ROUNDING), np.floor(exact[-1] + _ROUNDING)
        positions = np.rint(exact[:-2]).clip(first, last)
        return np.asarray(self.ticks(positions) / self.scale).clip(low, high)

    def inexact(
        self, values: Array, positions: Array, wanted: Array
    ) -> tuple[tuple[int, float], ...]:
        """The `spellings` among the `wanted` values, where no other value shares the position."""
        if self.scale == 1:
            return ()
        is_new = np.concatenate([[True], positions[1:] != positions[:-1], [True]])
        differs = self.part(positions).values.astype(values.dtype) != values
        found = wanted & differs & is_new[1:] & is_new[:-1]
        return tuple(zip(positions[found].tolist(), values[found].tolist(), strict=True))


def find_grid(ticks: Array, unit: Unit) -> tuple[Grid, Array]:
    """The coarsest grid that holds some ascending values, and their positions on it."""
    if ticks.dtype.kind == "f":
        digits = _decimal_digits(ticks) if unit == PLAIN else 0
        if digits is None:
            return Grid(unit, 0, 0), ticks.astype(np.float64) + 0.0  # -0 becomes 0.
        unit = unit._replace(digits=unit.digits + digits)
        ticks = np.rint(ticks.astype(np.float64) * _POWERS_OF_TEN[digits])
    ticks = ticks.astype(np.int64)
    step = _common_step(ticks)
    if unit.zone and step * unit.tick % (NANOSECONDS["h"] // 2) == 0:
        # A change of clocks puts local midnights an hour off each other's grid.
        local = unit._replace(is_local=True)
        local_ticks = local.converted(ticks, unit)
        if (local_step := _common_step(local_ticks)) > step:
            unit, ticks, step = local, local_ticks, local_step
    return Grid(unit, int(ticks[0]) % step, step), ticks // step


def _common_step(ticks: Array) -> int:
    step = int(np.gcd.reduce(np.diff(ticks).view(np.uint64)))
    return step if 0 < step < _LARGEST_STEP else 1


def _decimal_digits(floats: Array) -> int | None:
    """The fewest digits after the point that spell every float, if there are so few."""
    values, precision = floats.astype(np.float64), float(np.finfo(floats.dtype).eps)
    largest = float(max(-values[0], values[-1]))
    if largest < LARGEST_TICK and (values == np.rint(values)).all():
        return 0
    # Sums of prices are a few roundings off, and a difference carries the errors of larger terms.
    # A float32 has no digits to spare for that.
    tolerance, most_ticks = (precision, 2**22) if precision > 1e-10 else (8 * precision, 1e13)
    floor = 0.0 if precision > 1e-10 else largest

    def spelled(some: Floats, scales: Array) -> Array:
        errors = np.abs(some * scales - np.rint(some * scales))
        allowed = tolerance * scales * np.maximum(np.abs(some), floor)
        return np.asarray((errors <= allowed).all(axis=-1))

    scales = _POWERS_OF_TEN[most_ticks / largest > _POWERS_OF_TEN]
    for digits in np.flatnonzero(spelled(values[:: 1 + len(values) // 32], scales[:, None])):
        if spelled(values, scales[digits]):
            return int(digits)
    return None
