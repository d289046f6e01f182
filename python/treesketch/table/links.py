"""How much one column's codes tell of another's, on rows that are left out one at a time."""

from typing import NamedTuple

import numpy as np

from treesketch._util.ragged import Array, Floats, Ints
from treesketch.table.binning import coarser_groups
from treesketch.table.schema import Schema

# The rows' worth of prior to try. Each pair of columns gets the best.
_PRIOR_ROWS = np.array([0.5, 4, 32, 256, 2048])[:, None]
_LARGEST_TABLE = 2**19


class Coded(NamedTuple):
    """One column. A code of `size` or more is missing."""

    codes: Array
    size: int


class Gain(NamedTuple):
    """In nats a row, with its standard error."""

    mean: float
    error: float


def coarse_codes(schema: Schema, k: int, codes: Array, most: int) -> Coded:
    """A column's codes, with at most so many cells if it is a quantity."""
    size, numbers = int(schema.sizes[k]), schema.quantities.get(k)
    if numbers is None:
        return Coded(codes, size)
    groups = coarser_groups(numbers, most)
    # Past the cells come the hole as an outcome, if it is one, and the missing cell.
    groups = np.append(groups, groups[-1] + 1 + np.arange(size + 1 - numbers.size))
    return Coded(groups.astype(np.uint16)[codes], int(groups[-1]))


def link_gain(given: Coded, target: Coded, counts: Ints | None, groups: Ints | None = None) -> Gain:
    """What predicting `target` gains from `given`, over nothing or over the group of its code."""
    keys = given.codes.astype(np.intp) * target.size + target.codes
    known = (given.codes < given.size) & (target.codes < target.size)
    if not known.all():
        keys, counts = keys[known], None if counts is None else counts[known]
    if len(keys) < 2:
        return Gain(0.0, 0.0)
    pairs, rows = _tally(keys, counts, given.size * target.size)
    firsts, seconds = np.divmod(pairs, target.size)
    total = rows.sum()
    before = (np.bincount(seconds, rows)[seconds] - 0.5) / (total - 1 + target.size / 2)
    if groups is not None:
        places = np.unique(groups[firsts] * target.size + seconds, return_inverse=True)[1]
        before = _predicted(groups[firsts], np.bincount(places, rows)[places], rows, before)
    gains = np.log(_predicted(firsts, rows, rows, before) / before)
    mean = rows @ gains / total
    error = np.sqrt(rows @ (gains - mean) ** 2) / total
    return Gain(float(mean * known.mean()), float(error * known.mean()))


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
