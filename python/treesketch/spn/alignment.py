"""Two networks of one structure, node against node (Definitions 10 and 11, Lemma 21)."""

from __future__ import annotations

import numpy as np

from treesketch.spn.network import STRUCTURE_FIELDS, Kind, Network
from treesketch.spn.overlap import Gap, gaussian_gap, mixture_gap, product_gap

Pair = tuple[int, int]


def align(first: Network, second: Network) -> tuple[Network, Network] | None:
    """Both networks under one numbering of their nodes, or None if their structures differ.

    Sharing is not structure: a node that only one network shares is repeated in the result.
    """
    if all(
        np.array_equal(getattr(first, name), getattr(second, name)) for name in STRUCTURE_FIELDS
    ):
        return first, second
    children = _pair_nodes(first, second)
    if children is None:
        return None
    pairs = sorted(children)  # By the first network's order, which has parents first.
    position = {pair: index for index, pair in enumerate(pairs)}
    links = np.concatenate(
        [[position[child] for child in children[pair]] or first.links_of(pair[0]) for pair in pairs]
    )
    left, right = np.transpose(pairs)
    aligned = Network(
        first.kinds[left],
        first.link_counts[left],
        links,
        first.parameter_counts[left],
        np.concatenate([first.parameters_of(node) for node in left]),
    )
    return aligned, aligned.with_parameters(
        np.concatenate([second.parameters_of(n) for n in right])
    )


def leaf_gaps(first: Network, second: Network) -> Gap:
    """Bounds for each node of two aligned networks, filled in for the leaves only."""
    gaps = Gap(np.zeros(len(first)), np.zeros(len(first)))
    for kind, gap_between in (Kind.CATEGORICAL, mixture_gap), (Kind.GAUSSIAN, gaussian_gap):
        for leaves, positions in first.groups(kind):
            gap = gap_between(first.parameters[positions], second.parameters[positions])
            gaps.variation[leaves], gaps.hellinger[leaves] = gap
    return gaps


def certify(first: Network, second: Network) -> float:
    """An upper bound on the total variation between two aligned networks."""
    variation, hellinger = leaf_gaps(first, second)
    for node in reversed(first.inner_nodes):
        children = first.links_of(node)
        below = Gap(variation[children], hellinger[children])
        if first.kinds[node] == Kind.SUM:
            gap = mixture_gap(first.parameters_of(node), second.parameters_of(node), below)
        else:
            gap = product_gap(below)
        variation[node], hellinger[node] = gap
    return abs(float(variation[0]))


def _pair_nodes(first: Network, second: Network) -> dict[Pair, list[Pair]] | None:
    """Walk both networks in step, and list the children of each pair of nodes that meet."""
    children: dict[Pair, list[Pair]] = {}
    pending = [(0, 0)]
    while pending:
        left, right = pair = pending.pop()
        if pair in children:
            continue
        left_links, right_links = first.links_of(left).tolist(), second.links_of(right).tolist()
        is_leaf = first.kinds[left] < Kind.SUM
        if (
            first.kinds[left] != second.kinds[right]
            or first.parameter_counts[left] != second.parameter_counts[right]
            or len(left_links) != len(right_links)
            or (is_leaf and left_links != right_links)
        ):
            return None
        children[pair] = [] if is_leaf else list(zip(left_links, right_links, strict=True))
        pending += children[pair]
    return children
