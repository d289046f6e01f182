"""A number column: its cells, and the distribution of its values within them.

All the work is on *positions* on the column's grid, which are exact integers if it has a step.
From the least to the greatest value seen, the column's own distribution is uniform on each of some
consecutive *pieces*. A frequent value is a piece by itself. Beyond the extremes lie two *tails*.
A *cell* is a group of pieces, and is all that a model's family sees.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Array, Floats, Ints
from treesketch.table.grid import Grid
from treesketch.table.intervals import between
from treesketch.table.labels import Labels, whole_key
from treesketch.table.parts import Part
from treesketch.table.positions import after, distance, midpoints, moved, widths
from treesketch.table.tails import TINY, Tail
from treesketch.table.units import PLAIN, Unit
from treesketch.table.within import Within, row_batches

Kind = Literal["quantity", "codes", "labels"]

# What the core gives in place of a piece for a hole.
_NO_PIECE = -2


@dataclass(frozen=True, eq=False)
class Numbers:
    """One column's pieces, tails and cells.

    `kind` is "quantity" where neighbouring cells are alike, "codes" where each value has a cell and
    order means nothing, and "labels" for a column that is fitted exactly as labels would be.
    """

    kind: Kind
    grid: Grid
    #: Each piece's first position, and the last position of the last.
    starts: Array
    top: Any
    #: For each piece: its mass in rows, whether any row lay in it, and its cell.
    masses: Floats
    seen: Array
    piece_cells: Ints
    tails: tuple[Tail, Tail]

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

    def __str__(self) -> str:
        if self.kind != "quantity":
            return f"{self.kind} ({self.size})"
        unit, cells = self.unit, "1 cell" if self.size == 1 else f"{self.size} cells"
        return f"{unit.kind if unit.resolution else 'number'}s ({cells}, {self.grid})"

    def has_pieces_of(self, other: "Numbers") -> bool:
        """Whether the two differ at most in how their pieces are grouped into cells."""
        return (
            (self.kind, self.grid, self.top, self.tails)
            == (other.kind, other.grid, other.top, other.tails)
            and np.array_equal(self.starts, other.starts)
            and np.array_equal(self.masses, other.masses)
        )

    def regrouped(self, groups: Ints) -> "Numbers":
        """The same distribution, with cell c as part of the new cell `groups[c]`."""
        return replace(self, piece_cells=groups[self.piece_cells])

    # What the column is like

    @property
    def unit(self) -> Unit:
        return self.grid.unit

    @property
    def step(self) -> int:
        return self.grid.step

    @property
    def is_whole(self) -> bool:
        return self.grid.is_whole

    def part(self, positions: Array) -> Part:
        return self.grid.part(positions)

    @cached_property
    def size(self) -> int:
        """The number of cells."""
        return int(self.piece_cells.max()) + 1

    @cached_property
    def ends(self) -> Array:
        """Each piece's last position."""
        later = self.starts[1:]
        return np.append(later - 1 if self.step else np.nextafter(later, -np.inf), self.top)

    @property
    def _tail_cells(self) -> Iterator[tuple[Tail, int]]:
        return zip(self.tails, self.piece_cells[[0, -1]].tolist(), strict=True)

    @cached_property
    def _cell_totals(self) -> Floats:
        totals = np.bincount(self.piece_cells, self.masses).astype(np.float64)
        for tail, cell in self._tail_cells:
            totals[cell] += tail.beyond(0.0)
        return totals

    @property
    def _shares(self) -> Floats:
        """Each piece's probability given its cell."""
        return self.masses / self._cell_totals[self.piece_cells]

    @property
    def cell_masses(self) -> Floats:
        """The column's own smoothed distribution over its cells."""
        return np.asarray(self._cell_totals / self._cell_totals.sum())

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and greatest value seen, wild ones aside; in nanoseconds for times."""
        unit, ends = self.unit, (self.starts[0].item(), self.top)
        low, high = (float((self.grid.ticks(end) + unit.offset) * unit.tick) for end in ends)
        return low, high

    @property
    def never_negative(self) -> bool:
        return self.bounds[0] >= 0

    @cached_property
    def _single_values(self) -> Ints:
        """For each cell, the piece that is the one value seen in it, or -1."""
        pieces = np.flatnonzero(self.seen & (self.starts == self.ends))
        values = np.full(self.size, -1)
        values[self.piece_cells[pieces]] = pieces
        counts = np.bincount(self.piece_cells[self.seen], minlength=self.size)
        return np.where(counts == 1, values, -1)

    @property
    def has_cell_for_each_value(self) -> bool:
        """Whether nearly all rows lie in cells of one value."""
        return bool(self.cell_masses[self._single_values < 0].sum() < 0.05)

    @cached_property
    def labels(self) -> Labels:
        """For each cell its one value, or else its range."""
        first = np.searchsorted(self.piece_cells, np.arange(self.size))
        is_single = self._single_values >= 0
        labels = self.grid.values(self.starts[np.where(is_single, self._single_values, first)])
        if not is_single.all():
            highs = [*self.grid.values(self.ends[first[1:] - 1]), None]
            for cell in np.flatnonzero(~is_single).tolist():
                labels[cell] = between(labels[cell] if cell else None, highs[cell])
        return tuple(labels)

    # Values to cells

    @cached_property
    def bins(self) -> _core.Bins:
        grid, log_unit = self.grid, self.grid.log_unit
        tails = []
        for tail, cell in self._tail_cells:
            logs = np.log([tail.weight or TINY, TINY]) - np.log(self._cell_totals[cell]) + log_unit
            tails.append((tail.scale, tail.reach, *logs))
        off_step = math.log(TINY / grid.step) if grid.is_whole else 0.0
        return _core.Bins(
            (grid.scale, grid.origin, grid.step, off_step),
            self.starts.view(np.int64),
            int(np.array(self.top).view(np.int64)),
            self.piece_cells,
            np.log(self._shares) - np.log(widths(self.starts, self.ends)) + log_unit,
            tails,
        )

    def encode(self, part: Part) -> tuple[Ints, Floats]:
        """Each value's cell, which is `size` for a hole, and its score within that cell."""
        pieces, log_within = self.bins.locate(part.as_numbers(self.grid.input_unit).values)
        cells = self.piece_cells.take(pieces, mode="clip")
        return np.where(pieces == _NO_PIECE, self.size, cells), log_within

    def cells(self, positions: Array) -> Ints:
        pieces = np.searchsorted(self.starts, positions, "right") - 1
        return self.piece_cells.take(pieces, mode="clip")

    # The distribution within cells

    @cached_property
    def within(self) -> Within:
        return self.restricted([(-math.inf, math.inf)])

    def restricted(self, ranges: Iterable[tuple[Any, Any]]) -> Within:
        """What lies in disjoint, ascending ranges of positions. A single real gives its density."""
        least, greatest = self.grid.limits
        found = [(self.starts[:0], self.starts[:0], self.masses[:0], self.piece_cells[:0])]
        for start, end in ranges:
            if (low := max(start, least)) <= (high := min(end, greatest)):
                found += self._pieces(low, high)
        lows, highs, masses, cells = map(np.concatenate, zip(*found, strict=True))
        shares = masses / self._cell_totals[cells]
        kept = shares > 0
        return Within(lows[kept], highs[kept], shares[kept], cells[kept], self.size)

    def _pieces(self, low: Any, high: Any) -> Iterator[tuple[Array, Array, Floats, Ints]]:
        """The lows, highs, masses and cells of what lies in one range."""
        bottom, step = self.starts[0].item(), int(bool(self.step))
        if low < bottom:
            yield self._tail_pieces(0, bottom, min(high, bottom - step), low)
        met = slice(np.searchsorted(self.ends, low), np.searchsorted(self.starts, high, "right"))
        starts, ends = self.starts[met], self.ends[met]
        lows, highs = np.maximum(starts, low), np.minimum(ends, high)
        masses = self.masses[met] * widths(lows, highs) / widths(starts, ends)
        if not step and low < high:  # A range that only touches a piece takes none of it.
            masses[(lows == highs) & (starts < ends)] = 0
        yield lows, highs, masses, self.piece_cells[met]
        if high > self.top:
            yield self._tail_pieces(-1, self.top, max(low, self.top + step), high)

    def _tail_pieces(
        self, side: int, extreme: Any, first: Any, last: Any
    ) -> tuple[Array, Array, Floats, Ints]:
        tail = self.tails[side]
        if first == last and not self.step:
            lows = highs = np.array([first])
            masses = np.array([tail.density(abs(first - extreme))])
        else:
            lows, highs, masses = tail.pieces(extreme, first, last)
        return lows, highs, masses, np.full(len(masses), self.piece_cells[side])

    # Summaries of distributions over the cells, which come as (rows, codes) probabilities

    def _over_cells(self, probabilities: Floats) -> Floats:
        """Without the last entry, where a hole is an outcome."""
        known = probabilities[:, : self.size]
        return np.asarray(known / known.sum(axis=1, keepdims=True))

    def mean(self, probabilities: Floats, within: Within | None = None) -> Array:
        within = within or self.within
        distances = self._over_cells(probabilities) @ within.moments[0]
        return np.asarray(self.grid.array(np.array([within.centre])) + self.grid.lengths(distances))

    def std(self, probabilities: Floats, within: Within | None = None) -> Array:
        return self.grid.lengths((within or self.within).std(self._over_cells(probabilities)))

    def quantile(self, probabilities: Floats, q: float, within: Within | None = None) -> Array:
        return self.grid.array((within or self.within).quantile(self._over_cells(probabilities), q))

    def mode(self, probabilities: Floats, within: Within | None = None) -> Array:
        return self.grid.array((within or self.within).mode(probabilities[:, : self.size]))

    def peaks(self, within: Within | None = None) -> Floats:
        """For each cell, the density of its likeliest value that `within` allows."""
        within = within or self.within
        return np.asarray(within.peaks[1] * within.weights * math.exp(self.grid.log_unit))

    def fill(self, probabilities: Floats) -> Array:
        """The positions to impute: a quantity's mean on its step, or else the mode."""
        if self.kind != "quantity":
            return self.within.mode(probabilities[:, : self.size])
        return moved(self.within.centre, self._over_cells(probabilities) @ self.within.moments[0])

    def chance_no_likelier(self, part: Part, probabilities: Floats) -> Floats:
        """For each row, the chance of a value whose density is at most its own. NaN for a hole."""
        pieces, log_within = self.bins.locate(part.as_numbers(self.grid.input_unit).values)
        known, shares = self._over_cells(probabilities), self._shares
        # A frequent real value has a mass, which is compared as if spread over a typical width.
        spread = np.where(self.starts == self.ends, self.within.atom_width, 1.0)
        own = np.exp(log_within - self.grid.log_unit) / np.append(spread, [1, 1])[pieces]
        own *= known[np.arange(len(known)), self.piece_cells.take(pieces, mode="clip")] * (1 + 1e-9)
        chances, lengths = np.empty(len(known)), widths(self.starts, self.ends) * spread
        for rows in row_batches(len(known), len(shares)):
            masses = known[rows][:, self.piece_cells] * shares
            chances[rows] = (masses * (masses <= own[rows, None] * lengths)).sum(axis=1)
        for tail, cell in self._tail_cells:
            scale = np.maximum(known[:, cell] / self._cell_totals[cell], 1e-150)
            chances += scale * tail.mass_no_denser(own / scale, is_whole=bool(self.step))
        return np.where(pieces == _NO_PIECE, np.nan, np.clip(chances, 1e-300, 1))


@lru_cache(maxsize=256)
def numbers_of_labels(labels: Labels) -> Numbers:
    """Labels that are all numbers or times, as cells in their own order.

    Raises WrongKindError for any other labels.
    """
    keys = tuple(map(whole_key, labels))
    part = Part(np.arange(len(labels)), labels if None in keys else keys).as_numbers()
    grid = Grid(part.unit or PLAIN, step=int(part.values.dtype.kind != "f"))
    return exact_values("labels", grid, part.values)


def exact_values(kind: Kind, grid: Grid, positions: Array) -> Numbers:
    """A cell for each of some distinct positions, in their order, and TINY for all else."""
    order = np.argsort(positions)
    values = positions[order]
    middles = midpoints(values[:-1], values[1:])
    starts = np.unique(np.concatenate([values, after(values[:-1]), middles]))
    seen = np.isin(starts, values)
    cells = order[np.searchsorted(middles, starts, "right")]
    tail = Tail(0.0, max(float(distance(values[-1], values[0])) / len(values), 1.0), 0.0)
    masses = np.where(seen, 1.0, TINY)
    return Numbers(kind, grid, starts, values[-1].item(), masses, seen, cells, (tail, tail))
