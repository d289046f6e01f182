"""`counts=` and `weights=`."""

from typing import Any

import numpy as np

from treesketch.ragged import Floats, Ints


def _per_row(name: str, given: Any, rows: int) -> Floats:
    try:
        values = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError):
        raise TypeError(f"{name} is not numeric; pass one number for each row.") from None
    if values.shape != (rows,):
        raise ValueError(
            f"{name} has the shape {values.shape}; pass one number for each of {rows} rows."
        )
    bad = ~(np.isfinite(values) & (values >= 0))
    if name == "counts":
        bad |= (values != np.floor(values)) | (values > 2**53)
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


def to_effective_size(counts: Ints | None, weights: Floats | None) -> Floats | None:
    """Scale the weights of rows with positive counts to sum to (Σw)² / Σw² over all repetitions."""
    if weights is None:
        return None
    if not weights.any():
        raise ValueError("every row has a count or weight of 0; give at least one a positive one.")
    each = weights if counts is None else weights / counts
    largest = each.max()
    if each.min() == largest:
        return None if counts is None else counts.astype(np.float64)
    weights = weights / largest
    scaled: Floats = weights * (weights.sum() / (weights * (each / largest)).sum())
    return scaled
