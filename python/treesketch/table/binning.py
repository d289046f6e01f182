"""From a column's values to its `Numbers`: the cells, the pieces and the tails."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from treesketch._util.ragged import Array, Floats, Ints
from treesketch.table.dtypes import limits
from treesketch.table.grid import find_grid
from treesketch.table.labels import MAX_CATEGORIES
from treesketch.table.numbers import Numbers
from treesketch.table.positions import after, distance, midpoints, moved, widths
from treesketch.table.tails import TINY, Tail
from treesketch.table.units import Unit

MOST_CELLS = 256
# Fewer rows than this say too little about a cell's density, and would lie too near their draws.
_FEWEST_CELL_ROWS = 8
# Values recur if they average this many rows, and at most this share of rows holds one seen once.
_RECURRING_ROWS, _RECURRING_SINGLES = 3, 0.2
# Where they do not, a value is kept as it is only if it has this many rows, and this share.
_FREQUENT_ROWS, _FREQUENT_SHARE = 5, 1 / 2048
# On a grid, values also repeat by chance. A count this large is precise whatever its cause. Lesser
# ones must stand out from this many neighbours on each side, with this false discovery rate.
_PRECISE_ROWS, _NEIGHBOURS, _FALSE_SPIKES = 48, 12, 0.25
_LOG_FACTORIALS = np.append(0, np.cumsum(np.log(np.arange(1, _PRECISE_ROWS))))
# A rare extreme is wild if it lies this many times the range of the other values beyond them.
_WILD_DISTANCE = 10
# A spacing this many times its neighbours' is a gap in the distribution, and not chance.
_GAP_RATIO = 50
# Draws go at most this many of a tail's scales beyond the extreme.
_FARTHEST_DRAW = 100
# Smoothing averages over up to this many pieces on each side, within this many standard errors.
_SMOOTHING_RADII, _SMOOTHING_ERRORS = np.array([0, 1, 2, 4, 8, 16])[:, None], 2.0
# A coarse cell has at most this many times the typical mass, or this many times less.
_MOST_STRETCH = 4
# The same for a valley, which is this many times sparser than the peaks around it. Valleys are not
# sought where over this share of the rows holds frequent values, as each of those is a peak.
_MOST_VALLEY_STRETCH, _VALLEY_DEPTH, _FEW_KEPT = 30, 2, 0.05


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

    def reversed(self) -> "Tally":
        return self.take(slice(None, None, -1))

    @property
    def recurs(self) -> bool:
        total = self.rows.sum()
        singles = np.count_nonzero(self.rows == 1)
        return bool(
            total >= _RECURRING_ROWS * len(self.rows) and singles <= _RECURRING_SINGLES * total
        )


def describe(tally: Tally, unit: Unit, dtype: str) -> Numbers:
    """A quantity with the finest cells that its rows support."""
    bounds = _bounds(tally, unit, dtype)
    wild = _wild_count(tally), _wild_count(tally.reversed())
    tally = tally.take(slice(wild[0], len(tally.values) - wild[1]))
    grid, positions = find_grid(tally.values, unit)
    inexact = grid.inexact(tally.values, positions, tally.rows >= _FREQUENT_ROWS)
    tally = tally._replace(values=positions)
    if not (positions[1:] > positions[:-1]).all():  # Floats a rounding error apart.
        tally = tally.merged()

    is_kept = _frequent(tally)
    starts, cells = _cut(tally, is_kept)
    first, last = tally.values[[0, -1]].tolist()
    lengths = widths(starts, np.append(starts[1:] - bool(grid.step), last))
    masses, seen = _masses(tally, is_kept, starts, lengths)
    low, high = (grid.position_of_ticks(bound / grid.unit.tick - unit.offset) for bound in bounds)
    tails = (
        _tail(tally, wild[0], lengths[0] / masses[0], first - low),
        _tail(tally.reversed(), wild[1], lengths[-1] / masses[-1], high - last),
    )
    return Numbers(
        "quantity", grid._replace(spellings=inexact), starts, last, masses, seen, cells, tails
    )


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
    masses = numbers.cell_masses
    spans = distance(numbers.ends, numbers.starts) + bool(numbers.step)
    lengths = np.bincount(numbers.piece_cells, np.where(numbers.masses > 2 * TINY, spans, 0))
    # The cube root gives the least squared error. The limit keeps outliers from taking the cells.
    sparseness = np.cbrt(lengths) / np.cbrt(masses)
    stretch = np.clip(sparseness / (np.median(sparseness) or 1), 1 / _MOST_STRETCH, _MOST_STRETCH)
    if numbers.masses[spans <= bool(numbers.step)].sum() < _FEW_KEPT * numbers.masses.sum():
        stretch = np.maximum(stretch, _valley_stretch(masses, lengths))
    cuts = equal_mass_cuts(masses * stretch, most, alone=masses > 2 / (most - 1 or 1))
    return np.searchsorted(cuts, np.arange(numbers.size), "right")


def _valley_stretch(masses: Floats, lengths: Array) -> Floats:
    """For consecutive runs of values: 1, or more in a valley between two denser places."""
    reach = max(len(masses) // 32, 1)
    mass, length = (
        np.convolve(each, np.ones(2 * reach + 1))[reach:-reach] for each in (masses, lengths)
    )
    typical = np.maximum(length / mass, 1e-300)
    # The lower of the highest peaks on its two sides. On a slope, one of them is the place itself.
    rim = np.maximum(np.minimum.accumulate(typical), np.minimum.accumulate(typical[::-1])[::-1])
    stretch = np.clip(np.sqrt(lengths / masses) / np.sqrt(rim), 1, _MOST_VALLEY_STRETCH)
    return np.where(typical > _VALLEY_DEPTH * rim, stretch, 1.0)


def _bounds(tally: Tally, unit: Unit, dtype: str) -> tuple[Fraction | float, Fraction | float]:
    """What the dtype holds, and not past zero if the values are all on one side of it."""
    low, high = limits(dtype)
    least, greatest = (tick + unit.offset for tick in tally.values[[0, -1]].tolist())
    if unit.family == "date":
        return low, high
    return 0 if least >= 0 else low, 0 if least < 0 and greatest <= 0 else high


def _wild_count(tally: Tally) -> int:
    """How many of the first values lie so far out that they belong to the tail."""
    values, _, rows = tally
    # As many as would fill a cell are a cluster of their own.
    most = min(max(2, len(values) // 200), _FEWEST_CELL_ROWS - 1, (len(values) - 3) // 4)
    if most < 1:
        return 0
    ranks = np.arange(1, most + 1)
    gaps = np.abs(distance(values[ranks], values[ranks - 1]))
    ranges = np.abs(distance(values[-1 - most], values[ranks]))
    is_rare = np.maximum.accumulate(rows[:most]) < _FREQUENT_ROWS
    return int(ranks[is_rare & (gaps / _WILD_DISTANCE > ranges)].max(initial=0))


def _is_short(tally: Tally) -> bool:
    """Whether values recur on a grid so short that each can have a cell, as shades of grey do."""
    values = tally.values
    return bool(
        values.dtype.kind != "f" and tally.recurs and distance(values[-1], values[0]) < MOST_CELLS
    )


def _frequent(tally: Tally) -> Array:
    """Which values keep a mass of their own. The others are spread over their surroundings."""
    values, _, rows = tally
    if len(values) == 1:
        return np.ones(1, bool)
    mostly_repeats = tally.recurs and len(values) <= MAX_CATEGORIES and (rows > 1).mean() > 0.5
    is_common = rows >= (2 if mostly_repeats else max(_FREQUENT_ROWS, _FREQUENT_SHARE * rows.sum()))
    if values.dtype.kind == "f" or not is_common.any():
        return np.asarray(is_common)
    is_kept = rows >= _PRECISE_ROWS
    # Chance leaves no position empty between two values this common.
    around_gap = (values[1:] - 1 > values[:-1]) & (
        np.minimum(rows[1:], rows[:-1]) >= _FEWEST_CELL_ROWS
    )
    is_kept[1:] |= around_gap
    is_kept[:-1] |= around_gap
    for _ in range(4):  # With the spikes out of the background, lesser ones show.
        tested = np.flatnonzero(is_common & ~is_kept)
        chances = _chance_of_repeats(tally, is_kept, tested)
        ranked = np.sort(chances)
        # Benjamini and Hochberg's rule.
        passes = ranked <= _FALSE_SPIKES * np.arange(1, len(ranked) + 1) / max((~is_kept).sum(), 1)
        if not passes.any():
            break
        is_kept[tested[chances <= ranked[passes][-1]]] = True
    return np.asarray(is_kept & is_common)


def _chance_of_repeats(tally: Tally, is_kept: Array, tested: Ints) -> Floats:
    """The chance of so many rows, were each value as likely as the spread ones around it."""
    values, _, rows = tally
    first, last = (
        np.maximum(tested - _NEIGHBOURS, 0),
        np.minimum(tested + _NEIGHBOURS, len(values) - 1),
    )
    spread, kept = (np.append(0, np.cumsum(each)) for each in (rows * ~is_kept, is_kept))
    own = rows[tested]
    others = spread[last + 1] - spread[first] - own
    positions = distance(values[last], values[first]) - (kept[last + 1] - kept[first])
    # One standard error is added, as the rate is itself an estimate.
    rate = np.minimum((others + np.sqrt(others + 1)) / np.maximum(positions, 1), own)
    # Poisson's upper tail, bounded by a geometric series, given that the value was seen at all.
    exactly = np.exp(own * np.log(rate) - rate - _LOG_FACTORIALS[own.astype(int)])
    return np.asarray(exactly / (1 - rate / (own + 1)) / -np.expm1(-rate))


def _cell_cuts(tally: Tally, is_kept: Array) -> Ints:
    """The ranks of the values that begin a cell, but for the first."""
    values, masses, count = tally.values, tally.masses, len(tally.values)
    if _is_short(tally):
        return np.arange(1, count)
    if count >= MOST_CELLS and masses[is_kept].sum() < _FEW_KEPT * masses.sum():
        firsts = np.arange(0, count - 1, max(_FEWEST_CELL_ROWS, count // 1024))
        lengths = distance(values[np.append(firsts[1:], -1)], values[firsts])
        stretch = _valley_stretch(np.add.reduceat(masses, firsts), lengths)
        # No cell may end up with too few rows.
        stretch = np.minimum(stretch, max(masses.sum() / MOST_CELLS / _FEWEST_CELL_ROWS, 1))
        masses = masses * np.repeat(stretch, np.diff(firsts, append=count))
    # Each kept value is a cell, if that leaves some for the other values.
    room = MOST_CELLS if is_kept.all() else MOST_CELLS * 0.9
    alone = is_kept if np.count_nonzero(is_kept[1:] | is_kept[:-1]) < room else None
    return equal_mass_cuts(masses, MOST_CELLS, _FEWEST_CELL_ROWS, alone)


def _cut(tally: Tally, is_kept: Array) -> tuple[Array, Ints]:
    """The first position of each piece, and its cell."""
    values, count = tally.values, len(tally.values)

    def boundaries(ranks: Ints) -> Array:
        """Between the values at `ranks` and those before. A kept value's cell is kept narrow."""
        left, right = values[ranks - 1], values[ranks]
        keeps_left, keeps_right = is_kept[ranks - 1], is_kept[ranks]
        tight = np.where(keeps_left, after(left), right)
        return np.where(keeps_left == keeps_right, midpoints(left, right), tight)

    cuts = _cell_cuts(tally, is_kept)
    cell_starts = boundaries(cuts)
    # The density changes fastest in the two end cells, so their pieces halve towards the extremes.
    ranks = 3 * 2 ** np.arange(12)
    first, last = (cuts[0], count - cuts[-1]) if len(cuts) else (count // 2, count // 2)
    end_cuts = np.append(ranks[1.5 * ranks <= first], count - ranks[1.5 * ranks <= last])
    kept = [values[is_kept], after(values[:-1][is_kept[:-1]])]
    edges = [values[:1], cell_starts, boundaries(end_cuts), *kept, _gap_edges(values, is_kept)]
    starts = np.unique(np.concatenate(edges))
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
    # A value that is not kept as it is has room around it, as far as its neighbours lie.
    below, above = (
        np.where(is_kept[gaps + side], 0, np.minimum(4 * near[gaps], spacings[gaps] / 2.5))
        for side, near in enumerate((left, right))
    )
    return np.append(after(moved(values[gaps], below)), moved(values[gaps + 1], -above))


def _masses(tally: Tally, is_kept: Array, starts: Array, lengths: Floats) -> tuple[Floats, Array]:
    """Each piece's mass, and whether a row lies in it."""
    pieces = np.searchsorted(starts, tally.values, "right") - 1
    masses = np.bincount(pieces, tally.masses, len(starts)).astype(np.float64)
    seen = masses > 0
    is_spread = seen.copy()
    is_spread[pieces[is_kept]] = False
    if np.count_nonzero(is_spread) > 2:
        masses[is_spread] = _smoothed(masses[is_spread], lengths[is_spread])
    # Good and Turing: unseen values are about as likely as those seen once.
    singles, gaps = int((tally.rows == 1).sum()), int((~seen).sum())
    masses[~seen] = min(singles / max(gaps, 1), 1.0) / 2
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


def _tail(tally: Tally, wild: int, spacing: float, room: Fraction | float) -> Tail:
    """Beyond the first of the values. The piece there has one row in each `spacing` positions."""
    values = tally.values
    is_real = values.dtype.kind == "f"
    weight = 0.0 if tally.rows[0] > 1 and not wild else 1.0 + wild  # A repeated extreme is a bound.
    if inner := min(4, len(values) - 1):
        # As wide as the last spacings, and so wide that the density does not rise where it begins.
        scale = max(abs(float(distance(values[inner], values[0]))) / inner, 2 * weight * spacing)
    else:
        scale = (is_real and abs(float(values[0]))) or 2.0
    scale = float(np.clip(scale, 1e-290 if is_real else 1, 1e300))
    reach = float(max(min(room, _FARTHEST_DRAW * scale), 0)) if weight else 0.0
    return Tail(weight, scale, reach if is_real else float(math.floor(reach)))
