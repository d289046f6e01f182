"""A block of encoded rows."""

from typing import Any, NamedTuple

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Array, Floats, Ints


def pick_rows(available: int, most: int, generator: np.random.Generator) -> Ints:
    """The numbers of all rows, or of `most` at random, ascending."""
    if available <= most:
        return np.arange(available)
    return np.sort(generator.choice(available, most, replace=False))


class Rows(NamedTuple):
    """Rows in memory, as the core reads them.

    `weights` holds each row's whole weight, scaled to sum to the effective sample size, or None
    if all are 1. `counts` is the part of it that means repetition. `reals` has one line for each
    real-valued column, NaN where missing; in `codes` such a column has a single category.
    """

    codes: _core.Codes
    weights: Floats | None = None
    counts: Ints | None = None
    reals: Floats | None = None

    @classmethod
    def joined(cls, blocks: list["Rows"]) -> "Rows":
        """One block after another."""

        def join(arrays: list[Any]) -> Any:
            return None if arrays[0] is None else np.concatenate(arrays, axis=-1)

        return cls(
            _core.Codes(blocks[0].codes.sizes, join([rows.codes.unpack() for rows in blocks])),
            join([rows.weights for rows in blocks]),
            join([rows.counts for rows in blocks]),
            join([rows.reals for rows in blocks]),
        )

    @property
    def size(self) -> int:
        return self.codes.rows

    @property
    def mass(self) -> float:
        """The effective number of rows."""
        return float(self.size if self.weights is None else self.weights.sum())

    def mean(self, values: Array) -> float:
        """The weighted mean of one value per row."""
        if self.weights is None:
            return float(values.mean())
        return float(np.average(np.where(self.weights > 0, values, 0.0), weights=self.weights))

    def missing_shares(self, most: int) -> Floats:
        """The share of each column's cells that are missing, in at most `most` spread-out rows."""
        glance = self.codes.take(np.arange(0, self.size, 1 + self.size // most))
        shares: Floats = (glance.unpack() == glance.sizes[:, None]).mean(axis=1)
        return shares

    def take(self, picked: Ints) -> "Rows":
        return Rows(
            self.codes.take(picked),
            None if self.weights is None else self.weights[picked],
            None if self.counts is None else self.counts[picked],
            None if self.reals is None else np.ascontiguousarray(self.reals[:, picked]),
        )

    def split(self, share: float, generator: np.random.Generator) -> tuple["Rows", "Rows"]:
        """The rest, and a random `share` of the rows. A row's repetitions may fall on both sides.

        Either part may be empty when rows are few.
        """
        if self.counts is None or self.weights is None:
            held = np.zeros(self.size, dtype=bool)
            held[generator.choice(self.size, round(share * self.size), replace=False)] = True
            return self.take(np.flatnonzero(~held)), self.take(np.flatnonzero(held))
        held_counts = generator.binomial(self.counts, share)
        each = self.weights / self.counts
        rest, held_out = (
            self._replace(weights=each * counts, counts=counts).take(np.flatnonzero(counts))
            for counts in (self.counts - held_counts, held_counts)
        )
        return rest, held_out
