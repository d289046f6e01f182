"""Two ways to share out rows among the children of a sum, before anything is fitted."""

import numpy as np

from treesketch.ragged import Array, Floats, Ints

_SWEEPS = 15
_MOST_BINS = 16


def k_means(cells: Floats, sizes: Ints, count: int, generator: np.random.Generator) -> Ints:
    """Each row's cluster, by k-means++ on standardised numbers and one-hot labels.

    `cells` has one line for each variable, with NaN where missing.
    """
    points = np.concatenate(
        [
            _standardised(line)[None] if size == 0 else _indicators(line, size)
            for line, size in zip(cells, sizes, strict=True)
        ]
    ).T
    centres = points[generator.integers(len(points), size=count)]
    distances = np.full(len(points), np.inf)
    for index in range(1, count):
        distances = np.minimum(distances, np.square(points - centres[index - 1]).sum(axis=1))
        if distances.any():
            centres[index] = points[generator.choice(len(points), p=distances / distances.sum())]
    for _ in range(_SWEEPS):
        clusters: Ints = (points @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)
        members = clusters == np.arange(count)[:, None]
        totals = members.sum(axis=1, keepdims=True)
        centres = np.where(totals > 0, members @ points / np.maximum(totals, 1), centres)
    return clusters


def histogram_classes(
    cells: Floats, sizes: Ints, count: int, generator: np.random.Generator
) -> Ints:
    """Each row's class in a mixture of products of histograms.

    Where the children are mixtures themselves, their means say little and k-means cuts across
    them. This finds the classes within which the variables are most nearly independent.
    """
    if len(cells) == 1:
        return k_means(cells, sizes, count, generator)
    bins = int(np.clip(cells.shape[1] // (20 * count), 2, _MOST_BINS))
    features = np.concatenate(
        [
            _indicators(_binned(line, bins), bins) if size == 0 else _indicators(line, size)
            for line, size in zip(cells, sizes, strict=True)
        ]
    )
    shares = generator.dirichlet(np.ones(count), cells.shape[1]).T.astype(np.float32)
    for _ in range(2 * _SWEEPS):
        masses = shares.sum(axis=1, keepdims=True) + 1
        scores = np.log((shares @ features.T + 0.5) / masses) @ features + np.log(masses)
        shares = np.exp(np.maximum(scores - scores.max(axis=0), -30))
        shares /= shares.sum(axis=0)
    classes: Ints = shares.argmax(axis=0)
    return classes


def _standardised(line: Floats) -> Floats:
    seen = line[~np.isnan(line)]
    if len(seen) == 0:
        return np.zeros(len(line))
    scores: Floats = (line - seen.mean()) / (seen.std() or 1)
    return np.nan_to_num(scores)


def _binned(line: Floats, bins: int) -> Floats:
    """Each cell's quantile, as a whole number below `bins`."""
    seen = np.sort(line[~np.isnan(line)])
    edges = seen[len(seen) * np.arange(1, bins) // bins] if len(seen) else seen
    return np.where(np.isnan(line), np.nan, np.searchsorted(edges, line))


def _indicators(line: Floats, size: int) -> Array:
    """One line of zeros and ones for each of the commonest categories."""
    counts = np.bincount(line[~np.isnan(line)].astype(np.int64), minlength=size)
    commonest = np.argsort(-counts, kind="stable")[: 2 * _MOST_BINS]
    indicators: Array = (line == commonest[:, None]).astype(np.float32)
    return indicators
