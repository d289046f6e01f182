"""The mutual information that independent columns show by chance.

It grows with their numbers of labels. Left in, it makes a column of many labels the neighbour of
all others, at the cost of their true links.
"""

import numpy as np

from treesketch._util.ragged import Array, Floats, Ragged

# Where chance differs between pairs by fewer nats than this, it is left in.
_NEGLIGIBLE = 1e-3
# Labels are pooled by the logarithm of their frequency, at this step and down to this many rows.
_STEP, _FEWEST_ROWS = 0.25, 0.01
# From this mean on, a Poisson count is treated by its variance alone.
_LARGE_MEAN = 30
_BLOCK_CELLS = 2**22


def remove_chance(information: Array, labels: Ragged, mass: float) -> None:
    """Subtract in place each pair's mean over random shuffles, right to a few per cent.

    `labels` has each column's counts, and `mass` is the number of rows.
    """
    sizes = labels.lengths
    freedom = np.prod(np.sort(sizes)[-2:] - 1.0)
    if len(sizes) < 3 or mass < 2 or (freedom - 1) / (2 * mass) < _NEGLIGIBLE:
        return
    shares = np.exp(-_STEP * np.arange(np.log(mass / _FEWEST_ROWS) / _STEP + 1))
    profiles = _frequency_profiles(labels, len(shares))
    weighted = profiles @ _pointwise_information(shares[:, None], shares, mass)
    step = max(1, _BLOCK_CELLS // len(sizes))
    for start in range(0, len(sizes), step):
        information[start : start + step] -= weighted[start : start + step] @ profiles.T


def _frequency_profiles(counts: Ragged, levels: int) -> Floats:
    """For each column, the share of its cells whose label has each level of frequency."""
    width, seen = len(counts.lengths), counts.values > 0
    columns, values = np.repeat(np.arange(width), counts.lengths)[seen], counts.values[seen]
    shares = values / np.bincount(columns, values)[columns]
    places = np.clip(-np.log(shares) / _STEP, 0, levels - 1)
    below = np.minimum(places.astype(np.int64), levels - 2)
    profiles = np.zeros((width, levels))
    np.add.at(profiles, (columns, below), shares * (below + 1 - places))
    np.add.at(profiles, (columns, below + 1), shares * (places - below))
    return profiles


def _pointwise_information(first: Floats, second: Floats, mass: float) -> Floats:
    """The mean that a shuffled row shows, if its two labels have these shares of all rows."""
    # The number of other rows with both labels is hypergeometric. The spread of its logarithm is
    # that of a Poisson count, scaled by the ratio of their variances.
    others = np.maximum(mass * first - 1, 0) * np.maximum(mass * second - 1, 0) / (mass - 1)
    spread = (1 - first) * (1 - second) * _poisson_gap(others)
    information: Floats = np.log1p(others) - spread - np.log(mass * first * second)
    return information


def _poisson_gap(means: Floats) -> Floats:
    """log(1 + E X) - E log(1 + X), for a Poisson count X with each of these means."""
    small, values = np.minimum(means, _LARGE_MEAN), np.arange(1.0, 3 * _LARGE_MEAN)
    chances = np.exp(-small)[..., None] * np.cumprod(small[..., None] / values, axis=-1)
    summed = np.log1p(small) - chances @ np.log1p(values)
    return np.where(means < _LARGE_MEAN, summed, means / (2 * (1 + means) ** 2))
