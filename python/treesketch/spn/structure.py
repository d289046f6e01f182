"""Learning the structure: LearnSPN in the core, and an equal mixture of its trees."""

from __future__ import annotations

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats, Ints
from treesketch.spn.em import Smoothing, maximise
from treesketch.spn.network import Kind, Network, real_lines
from treesketch.table import Rows


def learn_network(
    rows: Rows, sizes: Ints, min_rows: int, weight: float, floors: Floats, seed: int
) -> tuple[Network, Smoothing]:
    """A tree for unweighted rows, each node smoothed towards the slice of data above it."""
    kinds, (link_offsets, links), (parameter_offsets, estimates), masses, priors = _core.learn_spn(
        rows.codes, real_lines(rows), sizes, min_rows, floors, seed
    )
    tree = Network(kinds, np.diff(link_offsets), links, np.diff(parameter_offsets), estimates)
    moments = estimates * np.repeat(masses, tree.parameter_counts)
    for leaves, positions in tree.groups(Kind.GAUSSIAN):
        moments[positions[:, : tree.link_counts[leaves[0]]]] = 0  # They are about the mean.
    smoothing = Smoothing(weight, priors, floors)
    return maximise(tree, moments, masses, smoothing), smoothing


def equal_mixture(trees: list[Network]) -> Network:
    count = len(trees)
    if count == 1:
        return trees[0]
    roots = np.cumsum([1, *map(len, trees[:-1])])
    links = [
        tree.links + root * np.repeat(tree.kinds >= Kind.SUM, tree.link_counts)
        for tree, root in zip(trees, roots, strict=True)
    ]
    return Network(
        np.concatenate([[Kind.SUM], *(tree.kinds for tree in trees)]),
        np.concatenate([[count], *(tree.link_counts for tree in trees)]),
        np.concatenate([roots, *links]),
        np.concatenate([[count], *(tree.parameter_counts for tree in trees)]),
        np.concatenate([np.full(count, 1 / count), *(tree.parameters for tree in trees)]),
    )
