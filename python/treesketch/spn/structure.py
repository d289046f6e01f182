"""Learning the structure: LearnSPN in the core, once per tree, under one sum."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from treesketch import _core
from treesketch.ragged import Floats, Ints
from treesketch.spn.em import Smoothing, maximise
from treesketch.spn.network import Kind, Network, real_lines
from treesketch.table import Rows


class Draft(NamedTuple):
    """A network with the raw estimates of the rows that each node got, and how to smooth them."""

    network: Network
    masses: Floats
    priors: Floats


def learn_network(
    rows: Rows, sizes: Ints, seeds: Iterable[int], min_rows: int, weight: float, floors: Floats
) -> tuple[Network, Smoothing]:
    """An equal mixture of one tree for each seed, fitted to unweighted rows."""
    drafts: dict[bytes, Draft] = {}
    for seed in seeds:
        draft = _learn_tree(rows, sizes, min_rows, floors, seed)
        drafts.setdefault(draft.network.parameters.tobytes(), draft)  # Simple data gives one tree.
    network, masses, priors = _mixture(list(drafts.values()))
    moments = network.parameters * np.repeat(masses, network.parameter_counts)
    for leaves, positions in network.groups(Kind.GAUSSIAN):
        moments[positions[:, : network.link_counts[leaves[0]]]] = 0  # They are about the mean.
    smoothing = Smoothing(weight, priors, floors)
    return maximise(network, moments, masses, smoothing), smoothing


def _learn_tree(rows: Rows, sizes: Ints, min_rows: int, floors: Floats, seed: int) -> Draft:
    kinds, (link_offsets, links), (parameter_offsets, parameters), masses, priors = _core.learn_spn(
        rows.codes, real_lines(rows), sizes, min_rows, floors, seed
    )
    network = Network(kinds, np.diff(link_offsets), links, np.diff(parameter_offsets), parameters)
    return Draft(network, masses, priors)


def _mixture(drafts: list[Draft]) -> Draft:
    count = len(drafts)
    if count == 1:
        return drafts[0]
    trees = [draft.network for draft in drafts]
    roots = np.cumsum([1, *map(len, trees[:-1])])
    weights = np.full(count, 1 / count)
    links = [
        tree.links + root * np.repeat(tree.kinds >= Kind.SUM, tree.link_counts)
        for tree, root in zip(trees, roots, strict=True)
    ]
    network = Network(
        np.concatenate([[Kind.SUM], *(tree.kinds for tree in trees)]),
        np.concatenate([[count], *(tree.link_counts for tree in trees)]),
        np.concatenate([roots, *links]),
        np.concatenate([[count], *(tree.parameter_counts for tree in trees)]),
        np.concatenate([weights, *(tree.parameters for tree in trees)]),
    )
    masses = np.concatenate([[1], *(draft.masses for draft in drafts)])
    return Draft(network, masses, np.concatenate([weights, *(draft.priors for draft in drafts)]))
