"""From a column's values to its `Numbers`: the step, the cells, the pieces and the tails."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from treesketch._util.ragged import Array, Floats, Ints
from treesketch.table.dtypes import limits
from treesketch.table.numbers import TINY, Numbers, Tail, after, exact_values, midpoints
from treesketch.table.parts import Part
from treesketch.table.units import NANOSECONDS, PLAIN, Unit
from treesketch.table.within import distance, widths

MOST_CELLS = 256
# Fewer rows than this say too little about a cell's density, and would lie too near their draws.
_FEWEST_CELL_ROWS = 8
# Values recur if they average this many rows, and at most this share of rows holds one seen once.
_RECURRING_ROWS, _RECURRING_SINGLES = 3, 0.2
# Where they do not, a value is kept as it is only if it has this many rows, and this share.
_FREQUENT_ROWS, _FREQUENT_SHARE = 5, 1 / 2048
# A rare extreme is wild if it lies this many times the range of the other values beyond them.
_WILD_DISTANCE = 10
# A spacing this many times its neighbours' is a gap in the distribution, and not chance.
_GAP_RATIO = 50
# Draws go at most this many of a tail's scales beyond the extreme.
_FARTHEST_DRAW = 100
# Smoothing averages over up to this many pieces on each side, within this many standard errors.
_SMOOTHING_RADII, _SMOOTHING_ERRORS = np.array([0, 1, 2, 4, 8, 16])[:, None], 2.0
_MOST_STRETCH = 4
_POWERS_OF_TEN = 10.0 ** np.arange(23)


class Tally(NamedTuple):
    """A column's distinct values, ascending, with the weight and the number of their rows."""

    values: Array
    masses: Floats
    rows: Floats

    @classmethod
    def of(cls, values: Array, weights: Floats | None, counts: Ints | None) -> "Tally":
        """`weights` are as `Rows` holds them, so that they include the counts."""
        if weights is not None:
            return cls(
                values, weights, np.ones(len(values)) if counts is None else counts.astype(float)
            ).merged()
        if values.dtype == np.uint8:
            rows = np.bincount(values)
            distinct, rows = np.flatnonzero(rows), rows[rows > 0]
        else:
            distinct, rows = np.unique(values, return_counts=True)
        return cls(distinct, rows.astype(float), rows.astype(float))

    def merged(self) -> "Tally":
        """Sorted, with equal values as one, and masses that add up to the number of rows."""
        distinct, places = np.unique(self.values, return_inverse=True)
        masses, rows = (np.bincount(places, each).astype(float) for each in self[1:])
        return Tally(distinct, masses * (rows.sum() / masses.sum()), rows)

    def take(self, picked: slice) -> "Tally":
        return Tally(*(each[picked] for each in self))

    @property
    def recurs(self) -> bool:
        total = self.rows.sum()
        singles = np.count_nonzero(self.rows == 1)
        return bool(
            total >= _RECURRING_ROWS * len(self.rows) and singles <= _RECURRING_SINGLES * total
        )


def describe(tally: Tally, unit: Unit, dtype: str) -> Numbers:
    """A quantity with the finest cells that its rows support."""
    wild = _wild_count(tally.values, tally.rows), _wild_count(tally.values[::-1], tally.rows[::-1])
    least, greatest = tally.values[[0, -1]].tolist()
    tally = tally.take(slice(wild[0], len(tally.values) - wild[1]))
    raw_unit = unit
    unit, origin, step, positions = _on_grid(tally, unit)
    inexact = _inexact(tally, positions, unit, origin, step)
    if step and not (positions[1:] > positions[:-1]).all():  # Values a rounding error apart.
        tally = tally._replace(values=positions).merged()
    else:
        tally = tally._replace(values=positions)
    is_kept = _frequent(tally)
    starts, cells = _cut(tally, is_kept)
    masses, seen = _masses(tally, is_kept, starts)

    def position_of(limit: Fraction | float) -> float:
        ticks = limit / unit.tick - unit.offset
        return (ticks - origin) / step if step else ticks  # type: ignore[return-value]

    low, high = limits(dtype)
    if unit.family != "date":
        low = 0 if least + raw_unit.offset >= 0 else low
        high = 0 if greatest + raw_unit.offset <= 0 and least != 0 else high
    first, last = tally.values[[0, -1]].tolist()
    lengths = widths(starts, np.append(starts[1:] - 1 if step else starts[1:], last))
    tails = (
        _tail(tally, wild[0], lengths[0] / masses[0], first - position_of(low)),
        _tail(
            tally.take(slice(None, None, -1)),
            wild[1],
            lengths[-1] / masses[-1],
            position_of(high) - last,
        ),
    )
    return Numbers(
        "quantity", unit, origin, step, starts, last, masses, seen, cells, tails, inexact
    )


def describe_codes(distinct: Array, unit: Unit) -> Numbers:
    """Whole numbers that only name things: a cell for each."""
    return exact_values("codes", unit, 0, 1, distinct.astype(np.int64))


def equal_mass_cuts(
    masses: Floats, most: int, least: float = 0.0, alone: Array | None = None
) -> Ints:
    """Where to cut consecutive items into at most `most` groups, each of `least` mass or more.

    An item that is heavy enough for a group, or is marked in `alone`, is a group by itself.
    """
    is_heavy = np.zeros(len(masses), bool) if alone is None else alone
    level = 0.0
    for _ in range(8):  # The mass of a group, once the heavy items have taken theirs.
        light = masses[~is_heavy].sum()
        groups = min(most - np.count_nonzero(is_heavy), light // least if least else most)
        level = light / max(groups, 1) or masses.min()
        heavier = is_heavy | (masses >= level)
        if (heavier == is_heavy).all():
            break
        is_heavy = heavier
    while True:
        is_heavy = masses >= level if alone is None else alone | (masses >= level)
        light = np.where(is_heavy, 0.0, masses)
        group = np.floor((np.cumsum(light) - light / 2) / level)
        cuts = np.flatnonzero((group[1:] != group[:-1]) | is_heavy[1:] | is_heavy[:-1]) + 1
        if len(cuts) < most:
            return cuts
        level *= max(1.02, (len(cuts) + 1) / most)


def coarser_groups(numbers: Numbers, most: int) -> Ints:
    """For each cell, its place among at most `most` coarser ones.

    Cells are lighter where values are sparse. With equal masses, a valley or a tail would lie in
    one wide cell, and whatever depends on it would be lost.
    """
    if numbers.size <= most:
        return np.arange(numbers.size)
    masses, lengths = (
        numbers.cell_masses,
        distance(numbers.ends, numbers.starts) + bool(numbers.step),
    )
    lengths = np.bincount(numbers.piece_cells, np.where(numbers.masses > 2 * TINY, lengths, 0))
    # The cube root gives the least squared error. The limit keeps outliers from taking the cells.
    sparseness = np.cbrt(lengths) / np.cbrt(masses)
    stretch = np.clip(sparseness / (np.median(sparseness) or 1), 1 / _MOST_STRETCH, _MOST_STRETCH)
    cuts = equal_mass_cuts(masses * stretch, most, alone=masses > 2 / (most - 1 or 1))
    return np.searchsorted(cuts, np.arange(numbers.size), "right")


def _wild_count(values: Array, rows: Floats) -> int:
    """How many of the first values lie so far out that they belong to the tail."""
    most = min(max(2, len(values) // 200), (len(values) - 3) // 4)
    if most < 1:
        return 0
    ranks = np.arange(1, most + 1)
    gaps = np.abs(distance(values[ranks], values[ranks - 1]))
    ranges = np.abs(distance(values[-1 - most], values[ranks]))
    is_rare = np.maximum.accumulate(rows[:most]) < _FREQUENT_ROWS
    return int(ranks[is_rare & (gaps / _WILD_DISTANCE > ranges)].max(initial=0))


def _on_grid(tally: Tally, unit: Unit) -> tuple[Unit, int, int, Array]:
    """The unit, origin and step of the coarsest grid that holds every value, and the positions."""
    ticks = tally.values
    if ticks.dtype.kind == "f":
        digits = _decimal_digits(ticks) if unit == PLAIN else 0
        if digits is None:
            return unit, 0, 0, ticks.astype(np.float64) + 0.0
        unit = unit._replace(digits=unit.digits + digits)
        ticks = np.rint(ticks.astype(np.float64) * _POWERS_OF_TEN[digits])
    ticks = ticks.astype(np.int64)
    step = _common_step(ticks)
    if unit.zone and step * unit.tick % (NANOSECONDS["h"] // 2) == 0:
        # A change of clocks puts local midnights an hour off each other's grid.
        local = unit._replace(is_local=True)
        local_ticks = Part(ticks, unit=unit).as_numbers(local).values
        if (local_step := _common_step(local_ticks)) > step:
            unit, ticks, step = local, local_ticks, local_step
    return unit, int(ticks[0]) % step, step, ticks // step


def _inexact(
    tally: Tally, positions: Array, unit: Unit, origin: int, step: int
) -> tuple[tuple[int, float], ...]:
    """Positions whose one spelling is a frequent float other than the nearest to their decimal."""
    if unit.kind != "number" or not unit.digits:
        return ()
    nearest = ((origin + step * positions) / 10.0**unit.digits).astype(tally.values.dtype)
    is_new = np.concatenate([[True], positions[1:] != positions[:-1], [True]])
    found = is_new[1:] & is_new[:-1] & (nearest != tally.values) & (tally.rows >= _FREQUENT_ROWS)
    return tuple(zip(positions[found].tolist(), tally.values[found].tolist(), strict=True))


def _common_step(ticks: Array) -> int:
    step = int(np.gcd.reduce(np.diff(ticks).view(np.uint64)))
    return step if 0 < step < 2**62 else 1


def _decimal_digits(floats: Array) -> int | None:
    """The fewest digits after the point that spell every float, if there are so few."""
    values, precision = floats.astype(np.float64), float(np.finfo(floats.dtype).eps)
    largest = max(-values[0], values[-1])
    if largest < 2**63 and (values == np.rint(values)).all():
        return 0
    # Sums of prices are a few roundings off. A float32 has no digits to spare for that.
    tolerance, most_ticks = (precision, 2**22) if precision > 1e-10 else (8 * precision, 1e13)

    def spelled(some: Floats, scales: Floats) -> Array:
        ticks = some * scales
        return np.asarray(
            (np.abs(ticks - np.rint(ticks)) <= tolerance * np.abs(ticks)).all(axis=-1)
        )

    scales = _POWERS_OF_TEN[most_ticks / largest > _POWERS_OF_TEN]
    for digits in np.flatnonzero(spelled(values[:: 1 + len(values) // 32], scales[:, None])):
        if spelled(values, scales[digits]):
            return int(digits)
    return None


def _frequent(tally: Tally) -> Array:
    """Which values keep a mass of their own. The others are spread over their surroundings."""
    values, _, rows = tally
    if len(values) == 1:
        return np.ones(1, bool)
    if not tally.recurs or len(values) > 4096:
        return np.asarray(rows >= max(_FREQUENT_ROWS, _FREQUENT_SHARE * rows.sum()))
    # On a short grid, such as shades of grey, no value is so rare as to single out its row.
    is_short = values.dtype.kind != "f" and distance(values[-1], values[0]) < MOST_CELLS
    return np.asarray(rows >= (1 if is_short else 2))


def _cut(tally: Tally, is_kept: Array) -> tuple[Array, Ints]:
    """The first position of each piece, and its cell."""
    values, count = tally.values, len(tally.values)

    def boundaries(ranks: Ints) -> Array:
        """Between the values at `ranks` and those before. A kept value's cell is kept narrow."""
        left, right = values[ranks - 1], values[ranks]
        keeps_left, keeps_right = is_kept[ranks - 1], is_kept[ranks]
        tight = np.where(keeps_left, after(left), right)
        return np.where(keeps_left == keeps_right, midpoints(left, right), tight)

    has_room = np.count_nonzero(is_kept[1:] | is_kept[:-1]) < MOST_CELLS * (
        1 if is_kept.all() else 0.9
    )
    cuts = equal_mass_cuts(
        tally.masses, MOST_CELLS, _FEWEST_CELL_ROWS, is_kept if has_room else None
    )
    cell_starts = boundaries(cuts)
    # The density changes fastest in the two end cells, so their pieces halve towards the extremes.
    ranks = 3 * 2 ** np.arange(12)
    first, last = (cuts[0], count - cuts[-1]) if len(cuts) else (count // 2, count // 2)
    end_cuts = np.append(ranks[1.5 * ranks <= first], count - ranks[1.5 * ranks <= last])
    kept = [values[is_kept], after(values[:-1][is_kept[:-1]])]
    starts = np.unique(
        np.concatenate(
            [values[:1], cell_starts, boundaries(end_cuts), *kept, _gap_edges(values, is_kept)]
        )
    )
    return starts, np.searchsorted(cell_starts, starts, "right")


def _gap_edges(values: Array, is_kept: Array) -> Array:
    """The two ends of each wide stretch with no value, such as lies between -999 and the rest."""
    if len(values) < 10 or is_kept.all():
        return values[:0]
    offsets = distance(values, values[len(values) // 2])
    spacings, typical = np.diff(offsets), (offsets[4:] - offsets[:-4]) / 4
    unknown = np.full(4, np.inf)
    left, right = np.append(unknown, typical[:-1]), np.append(typical[1:], unknown)
    gaps = np.flatnonzero(spacings / _GAP_RATIO > np.minimum(left, right))
    margins = [
        np.where(is_kept[gaps + side], 0, np.minimum(4 * near[gaps], spacings[gaps] / 2)).astype(
            values.dtype
        )
        for side, near in enumerate((left, right))
    ]
    return np.append(after(values[gaps] + margins[0]), values[gaps + 1] - margins[1])


def _masses(tally: Tally, is_kept: Array, starts: Array) -> tuple[Floats, Array]:
    """Each piece's mass, and whether a row lies in it."""
    pieces = np.searchsorted(starts, tally.values, "right") - 1
    masses = np.bincount(pieces, tally.masses, len(starts)).astype(np.float64)
    seen = masses > 0
    is_spread = seen.copy()
    is_spread[pieces[is_kept]] = False
    if np.count_nonzero(is_spread) > 2:
        lengths = widths(
            starts, np.append(starts[1:] - (starts.dtype.kind != "f"), tally.values[-1])
        )
        masses[is_spread] = _smoothed(masses[is_spread], lengths[is_spread])
    # Good and Turing: unseen values are about as likely as those seen once.
    singles = np.count_nonzero(tally.rows == 1)
    masses[~seen] = max(min(singles / max(np.count_nonzero(~seen), 1), 1.0) / 2, TINY)
    # Rounded, so that a saved model needs half of the bytes.
    return np.maximum(masses, TINY).astype(np.float32).astype(np.float64), seen


def _smoothed(masses: Floats, lengths: Floats) -> Floats:
    """Each piece's log density, averaged over the widest window that narrower ones agree with.

    This is the rule of intersecting confidence intervals, which leaves jumps and peaks alone.
    """
    logs, places = np.log(masses) - np.log(lengths), np.arange(len(masses))
    radii = np.minimum(_SMOOTHING_RADII, np.minimum(places, places[::-1]))

    def windows(terms: Floats) -> Floats:
        totals = np.append(0.0, np.cumsum(terms))
        return np.asarray(totals[places + radii + 1] - totals[places - radii])

    floored = np.maximum(masses, 1e-3)
    sizes = windows(floored)
    means, errors = windows(floored * logs) / sizes, _SMOOTHING_ERRORS / np.sqrt(sizes)
    agree = np.maximum.accumulate(means - errors) <= np.minimum.accumulate(means + errors)
    smooth = masses * np.exp(means[agree.sum(axis=0) - 1, places] - logs)
    return np.asarray(smooth * (masses.sum() / smooth.sum()))


def _tail(tally: Tally, wild: int, spacing: float, room: float) -> Tail:
    """Beyond the first of the values. The piece there has one row in each `spacing` positions."""
    values = tally.values
    is_real = values.dtype.kind == "f"
    inner = min(4, len(values) - 1)
    nearby = (
        abs(float(distance(values[inner], values[0]))) / inner
        if inner
        else abs(float(values[0])) * is_real
    )
    is_bound = tally.rows[0] > 1 and not wild
    weight = 0.0 if is_bound else 1.0 + wild
    # The density must not rise where the tail begins.
    scale = max(nearby, 0.0 if is_real and inner == 0 else 2 * weight * spacing) or 1.0
    scale = min(scale if is_real else max(scale, 1.0), 1e300)
    reach = 0.0 if is_bound else float(max(min(room, _FARTHEST_DRAW * scale), 0))
    return Tail(weight, float(scale), reach if is_real else float(math.floor(reach)))
