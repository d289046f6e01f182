"""Arithmetic on a number column's positions: int64 where it has a step, and float64 where not."""

from typing import Any

import numpy as np

from treesketch._util.ragged import Array, Floats

_LARGEST_FLOAT, _LARGEST_SPAN = 1e308, 1.8e19


def distance(high: Any, low: Any) -> Floats:
    """`high - low` as floats. Integers are subtracted first, and do not wrap around."""
    high, low = np.asarray(high), np.asarray(low)
    if "f" in (high.dtype.kind, low.dtype.kind):
        with np.errstate(over="ignore"):
            return np.asarray(np.clip(high - low, -_LARGEST_FLOAT, _LARGEST_FLOAT))
    greater, lesser = np.maximum(high, low), np.minimum(high, low)
    size = np.subtract(greater, lesser, dtype=np.uint64, casting="unsafe")
    return np.asarray(np.where(high < low, -1.0, 1.0) * size)


def moved(positions: Any, by: Floats) -> Array:
    """The inverse of `distance`, to the nearest position."""
    if np.asarray(positions).dtype.kind == "f":
        return np.asarray(positions + by)
    whole = np.rint(np.clip(by, -_LARGEST_SPAN, _LARGEST_SPAN))
    half = np.rint(whole / 2)  # The whole distance may not fit an int64.
    return np.asarray(np.add(positions, half.astype(np.int64)) + (whole - half).astype(np.int64))


def widths(lows: Array, highs: Array) -> Floats:
    """The number of whole positions in each range, or its length; 1 for a single real value."""
    lengths = distance(highs, lows)
    return np.where(lengths > 0, lengths, 1.0) if lows.dtype.kind == "f" else lengths + 1


def after(positions: Array) -> Array:
    """The next position after each."""
    return np.nextafter(positions, np.inf) if positions.dtype.kind == "f" else positions + 1


def midpoints(lows: Array, highs: Array) -> Array:
    """The first position that is nearer to each high than to its low."""
    if lows.dtype.kind == "f":
        return np.asarray(np.maximum(lows / 2 + highs / 2, after(lows)))
    return np.asarray((lows >> 1) + (highs >> 1) + (lows & highs & 1) + 1)
