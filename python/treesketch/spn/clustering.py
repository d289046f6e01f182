"""Ways to divide rows among the children of a sum, before anything is fitted."""

from __future__ import annotations

from itertools import combinations
from typing import NamedTuple

import numpy as np

from treesketch._util.ragged import Array, Floats, Ints

_SWEEPS = 12
_MOST_BINS = 16
_MOST_FEATURES = 320
_ROWS_PER_FEATURE = 12


class RowsAtSum(NamedTuple):
    """The rows that reach a sum."""

    cells: Floats
    """(variables, rows), with NaN where missing."""
    sizes: Ints
    factors: Ints
    """For each child and variable, which factor of that child holds the variable."""


def by_distance(group: RowsAtSum, generator: np.random.Generator) -> Ints:
    """Each row's child, by k-means on standardised numbers and one-hot labels."""
    points = np.concatenate(_coordinates(group.cells, group.sizes))
    return _matched(group, _k_means(points, len(group.factors), generator))


def by_dependence(group: RowsAtSum, generator: np.random.Generator) -> Ints:
    """Each row's child, from what the children's factors have in common.

    Children that are mixtures themselves have no one centre, and k-means cuts across them. But
    their factors are independent once the child is known, so the leading canonical correlations
    between the factors belong to this sum and to none below it.
    """
    views = np.unique(group.factors, axis=1, return_inverse=True)[1].ravel()
    return _by_canonical_directions(group, views, generator)


def by_one_child(group: RowsAtSum, generator: np.random.Generator) -> Ints:
    """Like `by_dependence`, but between one child's factors, and in a less expected direction."""
    views = np.unique(generator.choice(group.factors), return_inverse=True)[1]
    return _by_canonical_directions(group, views, generator, spare=generator.choice([0, 2]))


def by_chance(group: RowsAtSum, generator: np.random.Generator) -> Ints:
    """Small clusters dealt out at random, for when both better guesses lead EM astray."""
    count = len(group.factors)
    points = np.concatenate(_coordinates(group.cells, group.sizes))
    deal = generator.permutation(4 * count) % count
    return _matched(group, deal[_k_means(points, 4 * count, generator)])


RESTART_ORDER = (by_dependence, by_distance, by_one_child, by_chance, by_one_child, by_chance)


def _by_canonical_directions(
    group: RowsAtSum, views: Ints, generator: np.random.Generator, spare: int = 0
) -> Ints:
    """k-means along what the views share, with `spare` weaker directions mixed in."""
    count, view_count = len(group.factors), views.max() + 1
    budget = min(_MOST_FEATURES, group.cells.shape[1] // _ROWS_PER_FEATURE)
    bins = min(_MOST_BINS, budget // view_count)
    if view_count == 1 or bins < 2:
        return by_distance(group, generator)
    parts = [(group.cells[views == view], group.sizes[views == view]) for view in range(view_count)]
    features = np.concatenate([_whitened(_features(*part, bins, generator)) for part in parts])
    directions = np.linalg.eigh(features @ features.T)[1][:, 1 - count - spare :].T
    if spare:
        directions = generator.normal(size=(count - 1, len(directions))) @ directions
    return _matched(group, _k_means(directions @ features, count, generator))


def _matched(group: RowsAtSum, clusters: Ints) -> Ints:
    """Give each cluster to the child whose factors cut the least correlation within it."""
    count = len(group.factors)
    if (group.factors == group.factors[0]).all():
        return clusters
    apart = group.factors[:, :, None] != group.factors[:, None, :]
    costs = np.zeros((count, count))
    for cluster in np.unique(clusters):
        points = np.array([_standardised(values) for values in group.cells[:, clusters == cluster]])
        costs[cluster] = (apart * np.square(points @ points.T)).sum(axis=(1, 2)) / points.shape[1]
    child_of = np.arange(count)
    for a, b in 2 * list(combinations(range(count), 2)):
        if costs[[a, b], child_of[[b, a]]].sum() < costs[[a, b], child_of[[a, b]]].sum():
            child_of[[a, b]] = child_of[[b, a]]
    return child_of[clusters]


def _k_means(points: Array, count: int, generator: np.random.Generator) -> Ints:
    """Lloyd's algorithm from a k-means++ start, on a (dimensions, rows) array of points."""
    rows = points.shape[1]
    centres = points[:, generator.integers(rows, size=count)].T
    distances = np.full(rows, np.inf)
    for index in range(1, count):
        distances = np.minimum(
            distances, np.square(points - centres[index - 1, :, None]).sum(axis=0)
        )
        if distances.any():
            centres[index] = points[:, generator.choice(rows, p=distances / distances.sum())]
    clusters: Ints = np.full(rows, -1)
    for _ in range(_SWEEPS):
        previous = clusters
        clusters = (points.T @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)
        if np.count_nonzero(clusters != previous) <= rows // 100:
            break
        members = (clusters == np.arange(count)[:, None]).astype(points.dtype)
        totals = members.sum(axis=1, keepdims=True)
        centres = np.where(totals > 0, members @ points.T / np.maximum(totals, 1), centres)
    return clusters


def _features(cells: Floats, sizes: Ints, bins: int, generator: np.random.Generator) -> Array:
    """Indicators of each variable's bins and, if there are several, of clusters of them all."""
    parts = [
        _indicators(
            values if size else _k_means(_standardised(values)[None], bins, generator), bins
        )
        for values, size in zip(cells, sizes, strict=True)
    ]
    if len(cells) > 1:
        clusters = _k_means(np.concatenate(_coordinates(cells, sizes)), 2 * bins, generator)
        parts.append(_indicators(clusters, 2 * bins))
    return np.concatenate(parts)


def _whitened(features: Array) -> Array:
    """A ridge of a few rows keeps rare features from standing out by chance."""
    centred = features - features.mean(axis=1, keepdims=True)
    root = np.linalg.cholesky(centred @ centred.T + 5 * np.eye(len(centred)))
    whitened: Array = np.linalg.inv(root).astype(np.float32) @ centred
    return whitened


def _coordinates(cells: Floats, sizes: Ints) -> list[Array]:
    return [
        _indicators(values, 2 * _MOST_BINS) if size else _standardised(values)[None]
        for values, size in zip(cells, sizes, strict=True)
    ]


def _standardised(values: Floats) -> Array:
    """With missing cells at zero."""
    seen = ~np.isnan(values)
    centred = np.where(seen, values - values.sum(where=seen) / max(1, np.count_nonzero(seen)), 0)
    scores: Array = centred / (np.sqrt(centred @ centred / len(values)) or 1)
    return scores.astype(np.float32)


def _indicators(values: Array, most: int) -> Array:
    """For each of the commonest categories, 1 in the rows that have it and 0 elsewhere."""
    counts = np.bincount(values[~np.isnan(values)].astype(np.int64), minlength=1)
    commonest = np.argsort(-counts, kind="stable")[:most]
    indicators: Array = (values == commonest[:, None]).astype(np.float32)
    return indicators
