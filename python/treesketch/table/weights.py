"""`counts=` and `weights=`."""

from typing import Any, NamedTuple

import numpy as np

from treesketch._util.ragged import Floats, Ints
from treesketch.table.source import Source

# Beyond this, sums of counts are not exact.
_MOST_ROWS = 2**53


def _per_row(name: str, given: Any, rows: int) -> Floats:
    try:
        values = np.asarray(np.ma.filled(np.ma.asarray(given, dtype=np.float64), np.nan))
    except (TypeError, ValueError):
        raise TypeError(f"{name} is not numeric; pass one number for each row.") from None
    if values.shape != (rows,):
        raise ValueError(
            f"{name} has the shape {values.shape}; pass one number for each of {rows} rows."
        )
    bad = ~(np.isfinite(values) & (values >= 0))
    if name == "counts":
        if not bad.any() and values.sum() > _MOST_ROWS:
            raise ValueError(
                f"counts add up to {values.sum():.3g}, with {values.max():.3g} in row "
                f"{values.argmax()}; the limit is {_MOST_ROWS:.3g}. Pass them as weights= instead."
            )
        bad |= values != np.floor(values)
    if bad.any():
        row = int(bad.argmax())
        wanted = (
            "whole numbers (fractions go in weights=)" if name == "counts" else "finite numbers"
        )
        raise ValueError(f"{name} is {values[row]} in row {row}; pass non-negative {wanted}.")
    return values


def read_weights(counts: Any, weights: Any, rows: int) -> tuple[Ints | None, Floats | None]:
    """The counts, and each row's count times its weight, still unscaled."""
    repeats = None if counts is None else _per_row("counts", counts, rows)
    whole = repeats
    if weights is not None:
        whole = _per_row("weights", weights, rows) * (1.0 if repeats is None else repeats)
    return None if repeats is None else repeats.astype(np.int64), whole


def weigh(source: Source, counts: Any, weights: Any) -> tuple[Source, Ints | None, Floats | None]:
    """The rows that occurred at all, with what `read_weights` gives for them."""
    repeats, whole = read_weights(counts, weights, source.size)
    if repeats is None or whole is None or repeats.all():
        return source, repeats, whole
    kept = np.flatnonzero(repeats)
    return source.take(kept), repeats[kept], whole[kept]


class WeightSums(NamedTuple):
    """Σw and Σw² over all repetitions of rows, in units of the largest w to keep them finite."""

    smallest: float = 0.0
    largest: float = 0.0
    total: float = 0.0
    squares: float = 0.0

    @classmethod
    def equal(cls, rows: int) -> "WeightSums":
        return cls(1.0, 1.0, rows, rows) if rows else cls()

    @classmethod
    def of(cls, counts: Ints | None, weights: Floats) -> "WeightSums":
        """From rows with positive counts, and each one's count times its weight."""
        each = weights if counts is None else weights / counts
        largest = float(each.max(initial=0))
        if largest == 0:
            return cls()
        relative = weights / largest
        squares = (relative * (each / largest)).sum()
        return cls(float(each.min()), largest, float(relative.sum()), float(squares))

    def merge(self, other: "WeightSums") -> "WeightSums":
        small, large = sorted((self, other), key=lambda sums: sums.largest)
        ratio = small.largest / large.largest if small.largest else 0.0
        return WeightSums(
            min(self.smallest, other.smallest),
            large.largest,
            large.total + ratio * small.total,
            large.squares + ratio**2 * small.squares,
        )

    def checked(self) -> "WeightSums":
        if self.largest == 0:
            raise ValueError(
                "every row has a count or weight of 0; give at least one a non-zero weight."
            )
        return self

    @property
    def effective_size(self) -> float:
        """(Σw)² / Σw²."""
        return self.total * (self.total / self.squares) if self.total else 0.0

    def scaled(self, values: Floats) -> Floats:
        """Weights, or weighted sums, on the scale where all weights sum to the effective size."""
        return values / self.largest * (self.total / self.squares)

    def to_effective_size(self, counts: Ints | None, weights: Floats) -> Floats | None:
        """Some of the rows' weights, as `Rows` holds them."""
        if self.smallest == self.largest:
            return None if counts is None else counts.astype(np.float64)
        return self.scaled(weights)
