"""An ε-net on the probability simplex, and a numbering of its points (Definition 18, Lemma 22).

The net holds every distribution whose probabilities are multiples of 1/Q, for a resolution Q.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from treesketch._util.ragged import Floats, Ints

MAX_RESOLUTION = 2**46
"""Beyond this, a float64 probability times the resolution is not accurate to a unit."""


def resolution_for(size: int, epsilon: Fraction) -> int:
    """A resolution at which rounding `size` probabilities costs at most ε in total variation."""
    return max(1, math.ceil((size // 2) * ((size + 1) // 2) / (size * epsilon)))


def net_size(size: int, resolution: int) -> int:
    """How many distributions the net holds."""
    return math.comb(resolution + size - 1, size - 1)


def quantise(distributions: Floats, resolution: int) -> Ints:
    """Round each distribution along the last axis to counts that sum to `resolution`.

    The units left after rounding down go to the largest remainders, lowest index first.
    """
    if resolution > MAX_RESOLUTION:
        raise ValueError("epsilon is too small for float64 probabilities; choose a larger one.")
    scaled = distributions / distributions.sum(axis=-1, keepdims=True) * resolution
    counts: Ints = scaled.astype(np.int64)
    spare = resolution - counts.sum(axis=-1, keepdims=True)
    order = np.argsort(counts - scaled, axis=-1, kind="stable")
    extra = np.empty_like(counts)
    np.put_along_axis(extra, order, np.arange(distributions.shape[-1]) < spare, axis=-1)
    return counts + extra


def rank(counts: Sequence[int]) -> int:
    """The position of `counts` in the net, in the combinatorial number system."""
    return sum(_rank_term(j, total) for j, total in enumerate(accumulate(counts[:-1]), start=1))


def unrank(position: int, size: int, resolution: int) -> list[int]:
    """The counts whose `rank` is `position`."""
    totals = [resolution]
    for j in range(size - 1, 1, -1):
        total = _largest_total(j, position)
        position -= _rank_term(j, total)
        totals.append(total)
    if size > 1:
        totals.append(position)
    return [high - low for low, high in pairwise([0, *reversed(totals)])]


def _largest_total(j: int, position: int) -> int:
    """The largest running total whose term is at most `position`."""
    if not position:
        return 0
    # comb(t + j - 1, j) <= (t + (j - 1) / 2)^j / j!, which gives a start that is a little too low.
    root = math.exp((math.log(position) + math.lgamma(j + 1)) / j)
    low, step = max(1, int(root * (1 - 1e-12) - (j - 1) / 2)), 1
    while _rank_term(j, low + step) <= position:
        low, step = low + step, 2 * step
    return low + bisect_right(range(low + 1, low + step), position, key=partial(_rank_term, j))


def _rank_term(j: int, running_total: int) -> int:
    return math.comb(running_total + j - 1, j)
