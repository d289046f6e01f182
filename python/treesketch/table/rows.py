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
    if all are 1. `counts` is the part of it that means repetition. `reals` is (Gaussian columns,
    rows), with NaN where missing; in `codes` such a column has a single category.
    """

    codes: _core.Codes
    weights: Floats | None = None
    counts: Ints | None = None
    reals: Floats | None = None
    #: Each row's score within the cells of its number columns, or None if there are none.
    log_within: Floats | None = None
    #: Under unknown="rare", which of (columns, rows) held a label that the model has not seen.
    unseen: Array | None = None

    @classmethod
    def joined(cls, blocks: list["Rows"]) -> "Rows":
        """One block after another."""

        def join(*arrays: Any) -> Any:
            return None if arrays[0] is None else np.concatenate(arrays, axis=-1)

        return cls(
            _core.Codes(blocks[0].codes.sizes, join(*(rows.codes.unpack() for rows in blocks))),
            *(join(*(rows[field] for rows in blocks)) for field in range(1, len(cls._fields))),
        )

    @property
    def size(self) -> int:
        return self.codes.rows

    @property
    def mass(self) -> float:
        """The effective number of rows."""
        return float(self.size if self.weights is None else self.weights.sum())

    def scored(self, log_probs: Floats) -> Floats:
        """A family's scores of the rows' cells, as scores of their values."""
        return log_probs if self.log_within is None else log_probs + self.log_within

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
        arrays: list[Any] = [None if a is None else a.take(picked, axis=-1) for a in self[1:]]
        return Rows(self.codes.take(picked), *arrays)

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
