"""How much one column's codes tell of another's, on rows that are left out one at a time."""

from typing import NamedTuple

import numpy as np

from treesketch._util.ragged import Array, Floats, Ints

# The rows' worth of prior to try. Each pair of columns gets the best.
_PRIOR_ROWS = np.array([0.5, 4, 32, 256, 2048])[:, None]
_LARGEST_TABLE = 2**19


class Gain(NamedTuple):
    """In nats a row, with its standard error."""

    mean: float
    error: float


def link_gain(
    given: Array,
    target: Array,
    sizes: tuple[int, int],
    counts: Ints | None,
    groups: Ints | None = None,
) -> Gain:
    """What predicting `target` gains from `given`, over nothing or over `groups[given]` alone.

    A code at or past its column's size is missing.
    """
    keys = given.astype(np.intp) * sizes[1] + target
    known = (given < sizes[0]) & (target < sizes[1])
    if not known.all():
        keys, counts = keys[known], None if counts is None else counts[known]
    if len(keys) < 2:
        return Gain(0.0, 0.0)
    pairs, rows = _tally(keys, counts, sizes[0] * sizes[1])
    firsts, seconds = np.divmod(pairs, sizes[1])
    total = rows.sum()
    before = (np.bincount(seconds, rows)[seconds] - 0.5) / (total - 1 + sizes[1] / 2)
    if groups is not None:
        places = np.unique(groups[firsts] * sizes[1] + seconds, return_inverse=True)[1]
        before = _predicted(groups[firsts], np.bincount(places, rows)[places], rows, before)
    gains = np.log(_predicted(firsts, rows, rows, before) / before)
    mean = float(rows @ gains / total)
    return Gain(
        mean * known.mean(), float(np.sqrt(rows @ (gains - mean) ** 2) / total) * known.mean()
    )


def _tally(keys: Ints, counts: Ints | None, size: int) -> tuple[Ints, Floats]:
    if size <= min(_LARGEST_TABLE, 16 * len(keys)):
        rows = np.bincount(keys, counts)
        found = np.flatnonzero(rows > 0)
        return found, rows[found].astype(np.float64)
    if counts is None:
        found, rows = np.unique(keys, return_counts=True)
        return found, rows.astype(np.float64)
    found, places = np.unique(keys, return_inverse=True)
    return found, np.bincount(places, counts).astype(np.float64)


def _predicted(firsts: Ints, joint: Array, rows: Floats, prior: Floats) -> Floats:
    """Each pair's probability given its first code, with one of its own rows left out."""
    options = (joint - 1 + _PRIOR_ROWS * prior) / (
        np.bincount(firsts, rows)[firsts] - 1 + _PRIOR_ROWS
    )
    return np.asarray(options[(np.log(options) @ rows).argmax()])
