"""A number column: its cells, and the distribution of its values within them.

Values lie on a grid, `origin + step * position` ticks of the column's unit, and all the work is on
positions, which are exact integers. A column with no step has float positions: its values.

From the least to the greatest value seen, the column's own distribution is uniform on each of some
consecutive *pieces*. A frequent value is a piece by itself. Beyond the extremes lie two *tails*.
A *cell* is a group of pieces, and is all that a model's family sees.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Array, Floats, Ints
from treesketch.table.intervals import between
from treesketch.table.labels import Labels, whole_key
from treesketch.table.parts import Part
from treesketch.table.units import HOLE, LARGEST_TICK, NANOSECONDS, Unit
from treesketch.table.within import Within, distance, moved, row_batches, widths

Kind = Literal["quantity", "codes", "labels"]

#: The mass, in rows, of values that the data rule out: they score finitely, and are never drawn.
TINY = 1e-10
# To draw from a tail, it is cut into pieces that each end 9% farther out, this many at most.
_TAIL_RATIOS = 2 ** (np.arange(129) / 8)


class Tail(NamedTuple):
    """Of its `weight` in rows, (1 + d / scale)^-2 lies over d positions beyond the extreme.

    Past `reach`, which is a bound such as zero, the weight is TINY instead.
    """

    weight: float
    scale: float
    reach: float

    def beyond(self, distances: Any) -> Any:
        """The mass farther out than each distance."""

        def share(d: Any) -> Any:
            return (self.scale / (self.scale + d)) ** 2

        near = share(np.minimum(distances, self.reach)) - share(self.reach)
        return self.weight * near + TINY * share(np.maximum(distances, self.reach))


@dataclass(frozen=True, eq=False)
class Numbers:
    """See the module's docstring.

    `kind` is "quantity" where neighbouring cells are alike, "codes" where each value has a cell and
    order means nothing, and "labels" for a column that is fitted exactly as labels would be.
    """

    kind: Kind
    unit: Unit
    origin: int
    step: int
    #: Each piece's first position, and the last position of the last.
    starts: Array
    top: Any
    #: For each piece: its mass in rows, whether any row lay in it, and its cell.
    masses: Floats
    seen: Array
    piece_cells: Ints
    tails: tuple[Tail, Tail]
    #: Frequent floats that are a rounding error off their step, by position, to be drawn exactly.
    inexact: tuple[tuple[int, float], ...] = ()

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Numbers)
            and self.has_pieces_of(other)
            and np.array_equal(self.piece_cells, other.piece_cells)
        )

    def __hash__(self) -> int:
        return hash((self.kind, self.top, len(self.starts)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Numbers, tuple(getattr(self, field.name) for field in fields(self))

    def has_pieces_of(self, other: "Numbers") -> bool:
        """Whether the two differ at most in how their pieces are grouped into cells."""
        return (
            (self.kind, self.unit, self.origin, self.step, self.top, self.tails)
            == (other.kind, other.unit, other.origin, other.step, other.top, other.tails)
            and np.array_equal(self.starts, other.starts)
            and np.array_equal(self.masses, other.masses)
        )

    def regrouped(self, groups: Ints) -> "Numbers":
        """The same distribution, with cell c as part of the new cell `groups[c]`."""
        return replace(self, piece_cells=groups[self.piece_cells])

    # What the column is like

    @cached_property
    def size(self) -> int:
        """The number of cells."""
        return int(self.piece_cells.max()) + 1

    @cached_property
    def ends(self) -> Array:
        """Each piece's last position."""
        later = self.starts[1:]
        return np.append(later - 1 if self.step else np.nextafter(later, -np.inf), self.top)

    @cached_property
    def _cell_totals(self) -> Floats:
        totals = np.bincount(self.piece_cells, self.masses).astype(np.float64)
        for cell, tail in zip(self.piece_cells[[0, -1]], self.tails, strict=True):
            totals[cell] += tail.beyond(0.0)
        return totals

    @property
    def cell_masses(self) -> Floats:
        """The column's own smoothed distribution over its cells."""
        masses: Floats = self._cell_totals / self._cell_totals.sum()
        return masses

    @cached_property
    def is_whole(self) -> bool:
        """Whether it scores probabilities, as whole numbers and times do, and not densities."""
        if self.unit.resolution or not self.step:
            return bool(self.step)
        ticks = (self.origin + self.unit.offset, self.step)
        return all((tick * self.unit.tick).denominator == 1 for tick in ticks)

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and greatest value seen, wild ones aside; in nanoseconds for times."""
        low, high = (
            self.ticks(end) + self.unit.offset for end in (self.starts[0].item(), self.top)
        )
        return float(low * self.unit.tick), float(high * self.unit.tick)

    @property
    def never_negative(self) -> bool:
        return self.bounds[0] >= 0

    @property
    def is_smooth(self) -> bool:
        """Whether it has fractions, and no frequent value, repeated extreme or wild cell."""
        single = self.masses[self.starts == self.ends]
        return (
            self.unit.kind == "number"
            and not self.is_whole
            and single.max(initial=0) < 0.01 * self.masses.sum()
            and all(tail.weight == 1 for tail in self.tails)
        )

    @cached_property
    def single_values(self) -> Ints:
        """For each cell, the piece that is the one value seen in it, or -1."""
        pieces = np.flatnonzero(self.seen & (self.starts == self.ends))
        values = np.full(self.size, -1)
        values[self.piece_cells[pieces]] = pieces
        return np.where(
            np.bincount(self.piece_cells[self.seen], minlength=self.size) == 1, values, -1
        )

    @property
    def has_cell_for_each_value(self) -> bool:
        """Whether nearly all rows lie in cells of one value."""
        return bool(self.cell_masses[self.single_values < 0].sum() < 0.05)

    @cached_property
    def labels(self) -> Labels:
        """For each cell its one value, or else its range."""
        first = np.searchsorted(self.piece_cells, np.arange(self.size))
        is_single = self.single_values >= 0
        lows = self._values(self.starts[np.where(is_single, self.single_values, first)])
        if is_single.all():
            return tuple(lows)
        highs = [*self._values(self.ends[first[1:] - 1]), None]
        return tuple(
            low if single else between(low if cell else None, high)
            for cell, (single, low, high) in enumerate(
                zip(is_single.tolist(), lows, highs, strict=True)
            )
        )

    def __str__(self) -> str:
        if self.kind != "quantity":
            return f"{self.kind} ({self.size})"
        name = "numbers" if self.unit.family == "number" else f"{self.unit.kind}s"
        length = (
            self.unit._replace(kind="duration", is_local=False)
            if self.unit.resolution
            else self.unit._replace(offset=0)
        )
        step = f"step {length.value(self.step)}" if self.step else "no step"
        return f"{name} ({self.size} cells, {step})"

    # Values to cells

    @property
    def input_unit(self) -> Unit:
        """The unit of the buffers that `bins` reads. It scales plain numbers itself."""
        return self.unit._replace(digits=0) if self.unit.kind == "number" else self.unit

    @cached_property
    def _log_unit(self) -> float:
        """What turns a position's probability into the column's score."""
        return 0.0 if self.is_whole or not self.step else -math.log(self.step * self.unit.tick)

    @cached_property
    def bins(self) -> _core.Bins:
        shares = self.masses / self._cell_totals[self.piece_cells]
        offsets = self._log_unit - np.log(self._cell_totals[self.piece_cells[[0, -1]]])
        tails = [
            (
                tail.scale,
                tail.reach,
                math.log(tail.weight or TINY) + offset,
                math.log(TINY) + offset,
            )
            for tail, offset in zip(self.tails, offsets.tolist(), strict=True)
        ]
        scale = 10.0**self.unit.digits if self.unit.kind == "number" else 1.0
        off_step = math.log(TINY / self.step) if self.is_whole else 0.0
        return _core.Bins(
            (scale, self.origin, self.step, off_step),
            self.starts.view(np.int64),
            int(np.array(self.top).view(np.int64)),
            self.piece_cells,
            np.log(shares) - np.log(widths(self.starts, self.ends)) + self._log_unit,
            tails,
        )

    def encode(self, part: Part) -> tuple[Ints, Floats]:
        """Each value's cell, which is `size` for a hole, and its score within that cell."""
        pieces, log_within = self.bins.locate(part.as_numbers(self.input_unit).values)
        return np.where(
            pieces < -1, self.size, self.piece_cells.take(pieces, mode="clip")
        ), log_within

    def cells(self, positions: Array) -> Ints:
        return self.piece_cells.take(
            np.searchsorted(self.starts, positions, "right") - 1, mode="clip"
        )

    def position(self, value: Any) -> Fraction | float:
        """Where a Python value lies. With a step, that may be between two positions."""
        ticks = self.unit.exact(value)
        return (ticks - self.origin) / self.step if self.step else float(ticks)

    # Positions to values

    def ticks(self, positions: Any) -> Any:
        return self.origin + self.step * positions if self.step else positions

    def part(self, positions: Array) -> Part:
        """Positions as a column."""
        ticks = self.ticks(positions)
        if self.unit.kind == "number":
            values = ticks / 10.0**self.unit.digits if self.unit.digits else ticks
            if self.inexact:
                places, floats = map(np.array, zip(*self.inexact, strict=True))
                nearest = np.searchsorted(places, positions).clip(max=len(places) - 1)
                values = np.where(places[nearest] == positions, floats[nearest], values)
            return Part(values)
        return Part(ticks, unit=self.unit).as_numbers(self.unit._replace(is_local=False))

    def snapped(self, values: Floats) -> Floats:
        """Plain numbers on the step, and not negative if the column never is."""
        values = np.maximum(values, 0) if self.never_negative else values
        if not self.step:
            return values
        scale = 10.0**self.unit.digits
        return np.asarray(self.ticks(np.rint((values * scale - self.origin) / self.step)) / scale)

    def _values(self, positions: Array) -> list[Any]:
        if self.unit.kind == "number":
            return list(self.part(positions).values.tolist())
        return list(map(self.unit.value, self.ticks(positions).tolist()))

    def _in_own_units(self, positions: Array) -> Array:
        part = self.part(positions)
        if self.unit.resolution:
            return part.values.view(self._time_dtype(self.unit.resolution))
        if self.unit.kind == "number":
            return part.values
        return np.asarray((part.values + float(self.unit.offset)) / 10.0**self.unit.digits)

    def _time_dtype(self, resolution: str) -> str:
        return f"{'M' if self.unit.family == 'date' else 'm'}8[{resolution}]"

    def _length(self, distances: Floats) -> Array:
        """Distances between positions in the column's own units; to the second or finer."""
        lengths = distances * float((self.step or 1) * self.unit.tick)
        if not self.unit.resolution:
            return lengths
        resolution = min(self.unit.resolution, "s", key=NANOSECONDS.__getitem__)
        return np.rint(lengths / NANOSECONDS[resolution]).astype(f"m8[{resolution}]")

    # The distribution within cells

    @cached_property
    def within(self) -> Within:
        return self.restricted([(-math.inf, math.inf)])

    def restricted(self, ranges: Iterable[tuple[Any, Any]]) -> Within:
        """What lies in disjoint, ascending ranges of positions. A single real gives its density."""
        least, greatest = self._position_limits
        found = []
        for start, end in ranges:
            low, high = max(start, least), min(end, greatest)
            if low <= high:
                found += [self._tail_pieces(0, low, high), self._inner_pieces(low, high)]
                found.append(self._tail_pieces(1, low, high))
        empty = self.starts[:0], self.starts[:0], self.masses[:0], self.piece_cells[:0]
        lows, highs, masses, cells = map(
            np.concatenate, zip(empty, *filter(None, found), strict=True)
        )
        shares = masses / self._cell_totals[cells]
        kept = shares > 0
        return Within(lows[kept], highs[kept], shares[kept], cells[kept], self.size)

    @property
    def _position_limits(self) -> tuple[Any, Any]:
        if not self.step:
            return -np.finfo(np.float64).max.item(), np.finfo(np.float64).max.item()
        return -((self.origin - HOLE - 1) // self.step), (LARGEST_TICK - self.origin) // self.step

    def _inner_pieces(self, low: Any, high: Any) -> tuple[Array, ...]:
        met = slice(np.searchsorted(self.ends, low), np.searchsorted(self.starts, high, "right"))
        starts, ends = self.starts[met], self.ends[met]
        lows, highs = np.maximum(starts, low), np.minimum(ends, high)
        shares = widths(lows, highs) / widths(starts, ends)
        if not self.step and low < high:  # A range that only touches a piece takes none of it.
            shares[(lows == highs) & (starts < ends)] = 0
        return lows, highs, self.masses[met] * shares, self.piece_cells[met]

    def _tail_pieces(self, side: int, low: Any, high: Any) -> tuple[Array, ...] | None:
        tail, sign = self.tails[side], 2 * side - 1
        extreme = self.top if side else self.starts[0].item()
        inner, outer = sorted(sign * (end - extreme) for end in (low, high))
        if outer <= 0:
            return None
        cell = self.piece_cells[-side]
        if not self.step and low == high:
            weight = tail.weight if outer <= tail.reach else TINY
            density = 2 * weight / tail.scale * (tail.scale / (tail.scale + outer)) ** 3
            return (
                np.array([low]),
                np.array([low]),
                np.array([max(density, 1e-290)]),
                np.array([cell]),
            )
        # A piece holds the distances above one cut, up to the next.
        near, far = max(inner - bool(self.step), 0), min(outer, 1e300)
        offsets = np.append((tail.scale + near) * (_TAIL_RATIOS - 1), max(tail.reach - near, 0))
        offsets = np.minimum(offsets, float(far - near))
        offsets = np.unique(np.floor(np.minimum(offsets, 9e18)) if self.step else offsets)
        beyond = tail.beyond(np.append(near + offsets[:-1], float(far)))
        masses = np.maximum(-np.diff(beyond), 1e-290)
        cuts = np.clip(
            moved(np.array(extreme + sign * near), sign * offsets),
            low - (side and bool(self.step)),
            high + (not side and bool(self.step)),
        )
        inners = cuts[:-1] + sign if self.step else cuts[:-1]
        cells = np.full(len(masses), cell)
        return (
            (inners, cuts[1:], masses, cells)
            if side
            else (cuts[:0:-1], inners[::-1], masses[::-1], cells)
        )

    # Summaries of a distribution over the cells, given as one row of probabilities for each row

    def _over_cells(self, probabilities: Floats) -> Floats:
        """Without the last entry, where a hole is an outcome."""
        known = probabilities[:, : self.size]
        return np.asarray(known / known.sum(axis=1, keepdims=True))

    def mean(self, probabilities: Floats, within: Within | None = None) -> Array:
        within = within or self.within
        distances = self._over_cells(probabilities) @ within.moments[0]
        return np.asarray(self._in_own_units(np.array([within.centre])) + self._length(distances))

    def std(self, probabilities: Floats, within: Within | None = None) -> Array:
        means, variances = (within or self.within).moments
        known = self._over_cells(probabilities)
        spread = (known * (means - (known @ means)[:, None]) ** 2).sum(axis=1)
        return self._length(np.sqrt(spread + known @ variances))

    def quantile(self, probabilities: Floats, q: float, within: Within | None = None) -> Array:
        known = self._over_cells(probabilities)
        return self._in_own_units((within or self.within).quantile(known, q))

    def mode(self, probabilities: Floats, within: Within | None = None) -> Array:
        return self._in_own_units(self._mode(probabilities, within or self.within))

    def peaks(self, within: Within | None = None) -> Floats:
        """For each cell, the density of its likeliest value that `within` allows."""
        within = within or self.within
        return np.asarray(within.peaks[1] * within.weights * math.exp(self._log_unit))

    def _mode(self, probabilities: Floats, within: Within) -> Array:
        positions, densities = within.peaks
        return np.asarray(positions[(probabilities[:, : self.size] * densities).argmax(axis=1)])

    def fill(self, probabilities: Floats) -> Array:
        """The positions to impute: a quantity's mean on its step, or else the mode."""
        if self.kind != "quantity":
            return self._mode(probabilities, self.within)
        return moved(self.within.centre, self._over_cells(probabilities) @ self.within.moments[0])

    def chance_no_likelier(self, part: Part, probabilities: Floats) -> Floats:
        """For each row, the chance of a value whose density is at most its own. NaN for a hole."""
        pieces, log_within = self.bins.locate(part.as_numbers(self.input_unit).values)
        known, shares = (
            self._over_cells(probabilities),
            self.masses / self._cell_totals[self.piece_cells],
        )
        lengths = widths(self.starts, self.ends)
        scales = np.where(self.starts == self.ends, self.within.typical_width, 1.0)
        is_inner = (pieces >= 0) & (pieces < len(shares))
        own = np.exp(log_within - self._log_unit) / np.where(
            is_inner, scales.take(pieces, mode="clip"), 1.0
        )
        own *= known[np.arange(len(known)), self.piece_cells.take(pieces, mode="clip")] * (1 + 1e-9)
        chances = np.empty(len(known))
        for rows in row_batches(len(known), len(shares)):
            masses = known[rows][:, self.piece_cells] * shares
            chances[rows] = (masses * (masses <= own[rows, None] * (lengths * scales))).sum(axis=1)
        for cell, tail in zip(self.piece_cells[[0, -1]], self.tails, strict=True):
            factor = known[:, cell] / self._cell_totals[cell]
            # Where the tail's density, before and after its reach, falls to the row's own.
            levels = np.cbrt(2 * factor / tail.scale) / np.cbrt(np.maximum(own, 1e-300))
            near, far = (tail.scale * (levels * np.cbrt(w) - 1) for w in (tail.weight, TINY))
            start = np.maximum(np.where(near <= tail.reach, near, np.maximum(far, tail.reach)), 0)
            if self.step:  # The position that this falls in is wholly in or out.
                start = np.floor(start)
                start += factor * (tail.beyond(start) - tail.beyond(start + 1)) > own
            chances += factor * tail.beyond(start)
        return np.where(pieces < -1, np.nan, np.clip(chances, 1e-300, 1))


@lru_cache(maxsize=256)
def numbers_of_labels(labels: Labels) -> Numbers:
    """Labels that are all numbers or times, as cells in their own order.

    Raises WrongKindError for any other labels.
    """
    keys = tuple(map(whole_key, labels))
    part = Part(np.arange(len(labels)), labels if None in keys else keys).as_numbers()
    return exact_values(
        "labels", part.unit or Unit(), 0, int(part.values.dtype.kind != "f"), part.values
    )


def exact_values(kind: Kind, unit: Unit, origin: int, step: int, positions: Array) -> Numbers:
    """A cell for each of some distinct positions, in their order, and TINY for all else."""
    order = np.argsort(positions)
    values = positions[order]
    gaps = [after(values[:-1]), midpoints(values[:-1], values[1:])]
    starts = np.unique(np.concatenate([values, *gaps]))
    seen = np.isin(starts, values)
    cells = order[np.searchsorted(gaps[1], starts, "right")]
    tail = Tail(0.0, max(float(distance(values[-1], values[0])) / len(values), 1.0), 0.0)
    masses = np.where(seen, 1.0, TINY)
    return Numbers(
        kind, unit, origin, step, starts, values[-1].item(), masses, seen, cells, (tail, tail)
    )


def after(positions: Array) -> Array:
    """The next position after each."""
    return np.nextafter(positions, np.inf) if positions.dtype.kind == "f" else positions + 1


def midpoints(lows: Array, highs: Array) -> Array:
    """The first position that is nearer to each high than to its low."""
    if lows.dtype.kind == "f":
        return np.asarray(np.maximum(lows / 2 + highs / 2, after(lows)))
    return np.asarray((lows >> 1) + (highs >> 1) + (lows & highs & 1) + 1)
