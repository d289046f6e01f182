"""The total variation between any two models."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from treesketch._util.arguments import Seed, fit_generator, real_number, whole_number
from treesketch.model import Model
from treesketch.model.aligned import AlignedModels

_MOST_ENUMERATED = 2**20
_BLOCK_CELLS = 2**24


@dataclass(frozen=True)
class Distance:
    """A distance and an interval around it, as `total_variation` returns them.

    Parameters
    ----------
    value : float
        The distance or its estimate, which `float()` also gives.
    low, high : float
        The ends of the interval.
    exact : bool
        Whether every row was added up, so that the interval has no width.
    """

    value: float
    low: float
    high: float
    exact: bool

    def __float__(self) -> float:
        return self.value


def total_variation(
    a: Model, b: Model, *, samples: int = 100_000, delta: float = 0.05, seed: Seed = None
) -> Distance:
    """Compute half the L1 distance between two models of the same columns.

    It is exact if there are at most 2^20 possible rows. A number column counts by its cells if the
    models were fitted to the same rows, or one was decoded from the other. Otherwise the result is
    an unbiased estimate, with an interval.

    Parameters
    ----------
    a, b : Model
        Models of any families. Their labels and cells may differ.
    samples : int, default 100000
        The number of draws behind an estimate.
    delta : float, default 0.05
        The greatest chance that the distance lies outside the interval.
    seed : int or numpy.random.Generator, optional
        The source of the draws. Without one, the estimate still repeats.

    Returns
    -------
    Distance
        The `value`, and the interval from `low` to `high`.

    Raises
    ------
    TypeError
        If `a` or `b` is not a model.
    ValueError
        If their columns differ, or one is real-valued in one model only.

    Examples
    --------
    >>> from treesketch.spn import SPN, Categorical
    >>> total_variation(SPN(Categorical(0, [0.5, 0.5])), SPN(Categorical(0, [0.25, 0.75]))).value
    0.25
    """
    samples, delta = whole_number("samples", samples, 2), real_number("delta", delta, 0, 1)
    generator = fit_generator(seed)
    space = AlignedModels({"a": a, "b": b})
    block = max(512, _BLOCK_CELLS // max(64, len(a.columns)))
    if space.size <= _MOST_ENUMERATED:
        value = _enumerated(space, block)
        return Distance(value, value, value, exact=True)
    value, variance = _sampled(space, samples, block, generator)
    # The empirical Bernstein bound of Maurer and Pontil, on both sides.
    confidence = math.log(4 / delta)
    margin = math.sqrt(2 * variance * confidence / samples) + 7 * confidence / (3 * (samples - 1))
    return Distance(value, max(0.0, value - margin), min(1.0, value + margin), exact=False)


def _enumerated(space: AlignedModels, block: int) -> float:
    total, size = 0.0, int(space.size)
    for start in range(0, size, block):
        rows = space.rows_numbered(start, min(start + block, size))
        total += np.abs(np.exp(space.log_prob(0, rows)) - np.exp(space.log_prob(1, rows))).sum()
    return min(1.0, float(total) / 2)


def _sampled(
    space: AlignedModels, samples: int, block: int, generator: np.random.Generator
) -> tuple[float, float]:
    """The mean and variance of |a - b| / (a + b) over draws from (a + b) / 2."""
    total = squares = 0.0
    from_a = int(generator.binomial(samples, 0.5))
    for index, count in enumerate([from_a, samples - from_a]):
        for start in range(0, count, block):
            rows = space.sample(index, min(block, count - start), generator)
            terms = np.abs(np.tanh((space.log_prob(0, rows) - space.log_prob(1, rows)) / 2))
            total, squares = total + float(terms.sum()), squares + float(terms @ terms)
    return total / samples, max(0.0, squares - total**2 / samples) / (samples - 1)
