"""The distribution of a number column's values within each of its cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from treesketch import _core
from treesketch._util.arguments import native_seed
from treesketch._util.ragged import Array, Floats, Ints, starts_of
from treesketch.table.positions import distance, moved, widths

# Work on (rows, pieces) goes this many numbers at a time.
_BATCH = 2**18


def row_batches(rows: int, pieces: int) -> Iterator[slice]:
    step = 1 + _BATCH // pieces
    return (slice(start, start + step) for start in range(0, rows, step))


@dataclass(frozen=True, eq=False)
class Within:
    """Ascending pieces, each uniform from its low to its high position, both included.

    `shares` is each piece's probability given its cell. Under a condition, only the pieces that
    meet it are left, and a cell's shares add up to less than 1.
    """

    lows: Array
    highs: Array
    shares: Floats
    cells: Ints
    size: int

    @cached_property
    def weights(self) -> Floats:
        """Each cell's total share."""
        return np.bincount(self.cells, self.shares, self.size).astype(np.float64)

    @cached_property
    def _normalised(self) -> Floats:
        return self.shares / self.weights[self.cells]

    @cached_property
    def centre(self) -> Any:
        """The position that means are measured from, so that they fit a float."""
        return self.lows[np.searchsorted(np.cumsum(self.shares), self.shares.sum() / 2)]

    @cached_property
    def _spans(self) -> Floats:
        return distance(self.highs, self.lows)

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """Each cell's mean distance from `centre`, and its variance."""
        middles = distance(self.lows, self.centre) + self._spans / 2
        means = np.bincount(self.cells, self._normalised * middles, self.size)
        with np.errstate(over="ignore"):
            own = self._spans * (self._spans + (0 if self.lows.dtype.kind == "f" else 2)) / 12
            squares = np.minimum(own + (middles - means[self.cells]) ** 2, 1e300)
        variances = np.bincount(self.cells, self._normalised * squares, self.size)
        return means.astype(np.float64), variances.astype(np.float64)

    @cached_property
    def atom_width(self) -> float:
        """The width that a single real value is given, to compare its mass with a density.

        It is the narrowest piece's, so that a value never loses to a piece that has less mass.
        """
        lengths = self._spans[(self._spans > 0) & (self.shares > 1e-3)]
        return float(lengths.min()) if self.lows.dtype.kind == "f" and len(lengths) else 1.0

    @cached_property
    def peaks(self) -> tuple[Array, Floats]:
        """Each cell's likeliest position, and its density given the cell."""
        lengths = np.where(self._spans > 0, widths(self.lows, self.highs), self.atom_width)
        densities = self._normalised / lengths
        order = np.lexsort((densities, self.cells))
        positions, best = np.full(self.size, self.centre), np.zeros(self.size)
        # Of the entries for one cell, the last is kept.
        positions[self.cells[order]] = moved(self.lows, self._spans / 2)[order]
        best[self.cells[order]] = densities[order]
        return positions, best

    @cached_property
    def _by_cell(self) -> tuple[tuple[Ints, Floats], Array, Array]:
        order = np.argsort(self.cells, kind="stable")
        starts = starts_of(np.bincount(self.cells, minlength=self.size))
        totals = np.cumsum(self._normalised[order])
        cumulative = totals - np.append(0.0, totals)[starts[self.cells[order]]]
        return (starts, cumulative), self.lows[order], self.highs[order]

    def draw(self, cells: Ints, generator: np.random.Generator) -> Array:
        """A position in each of `cells`."""
        return _core.draw_within(cells, *self._by_cell, native_seed(generator))

    def mode(self, probabilities: Floats) -> Array:
        """For each row of cell probabilities, the likeliest position."""
        positions, densities = self.peaks
        return np.asarray(positions[(probabilities * densities).argmax(axis=1)])

    def std(self, probabilities: Floats) -> Floats:
        means, variances = self.moments
        deviations = np.clip(means - (probabilities @ means)[:, None], -1e150, 1e150)
        return np.asarray(np.sqrt((probabilities * (deviations**2 + variances)).sum(axis=1)))

    def quantile(self, probabilities: Floats, q: float) -> Array:
        """For each row of cell probabilities, the least position with a share q at or below it."""
        positions = np.empty(len(probabilities), self.lows.dtype)
        for rows in row_batches(len(probabilities), len(self.cells)):
            masses = probabilities[rows][:, self.cells] * self._normalised
            totals = masses.cumsum(axis=1)
            # The margin keeps 0 and 1 off values that are merely not impossible.
            wanted = np.clip(q, 1e-8, 1 - 1e-8) * totals[:, -1]
            piece = (totals < wanted[:, None] * (1 - 1e-12)).sum(axis=1)
            at = np.arange(len(piece)), piece
            share = np.clip(1 - (totals[at] - wanted) / masses[at], 0, 1)
            spans = self._spans[piece]
            if self.lows.dtype.kind == "f":
                positions[rows] = self.lows[piece] + share * spans
            else:
                steps = np.clip(np.ceil(share * (spans + 1) - 1e-9) - 1, 0, spans)
                positions[rows] = moved(self.lows[piece], steps)
        return positions
