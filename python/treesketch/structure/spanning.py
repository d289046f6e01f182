"""Kruskal's maximum spanning tree, with a cap on each node's degree."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from treesketch._util.ragged import Array, Ints

_SCAN_CELLS = 2**22
_FILTERED_PAIRS = 512


class _Forest:
    """The edges so far. Lists are quick one pair at a time, and `snapshot` serves whole arrays."""

    def __init__(self, caps: Ints) -> None:
        self.edges: list[tuple[int, int]] = []
        self.room: list[int] = caps.tolist()
        self._component = list(range(len(caps)))
        self._members = [[node] for node in self._component]

    @property
    def is_tree(self) -> bool:
        return len(self.edges) == len(self.room) - 1

    def snapshot(self) -> tuple[Ints, Array]:
        """Each node's component, and whether it has room for an edge."""
        return np.array(self._component), np.array(self.room) > 0

    def join_heaviest(self, first: Ints, second: Ints, weights: Array) -> None:
        """Offer the pairs in order of falling weight, filtering each batch as whole arrays."""
        order = np.argsort(-weights, kind="stable")
        step = max(_FILTERED_PAIRS, 2 * len(self.room))
        for start in range(0, len(order), step):
            a, b = first[order[start : start + step]], second[order[start : start + step]]
            if start:
                component, has_room = self.snapshot()
                joinable = (component[a] != component[b]) & has_room[a] & has_room[b]
                a, b = a[joinable], b[joinable]
            self._join(zip(a.tolist(), b.tolist(), strict=True))

    def _join(self, pairs: Iterable[tuple[int, int]]) -> None:
        """Add each pair in turn, unless it closes a cycle or exceeds a cap."""
        component, members, room = self._component, self._members, self.room
        for a, b in pairs:
            kept, merged = component[a], component[b]
            if kept == merged or not (room[a] and room[b]):
                continue
            if len(members[kept]) < len(members[merged]):
                kept, merged = merged, kept
            for node in members[merged]:
                component[node] = kept
            members[kept] += members[merged]
            members[merged] = []
            room[a] -= 1
            room[b] -= 1
            self.edges.append((a, b))

    def join_end_to_end(self) -> None:
        ends = [[node for node in nodes if self.room[node]] for nodes in self._members if nodes]
        self._join((first[-1], second[0]) for first, second in pairwise(ends))


def maximum_spanning_tree(weights: Array, caps: Ints) -> list[tuple[int, int]]:
    """Join the heaviest pairs first, skipping those that close a cycle or exceed a cap (>= 2).

    Sorting all d² pairs would cost more than counting them, so they are taken in bands of falling
    weight, and only those that can still be joined are sorted.
    """
    forest = _Forest(caps)
    for least in _band_floors(weights):
        if forest.is_tree:
            return forest.edges
        first, second = _joinable_pairs(weights, least, *forest.snapshot())
        forest.join_heaviest(first, second, weights[first, second])
    forest.join_end_to_end()  # What is left has no weight.
    return forest.edges


def spanning_tree_among(
    size: int, first: Ints, second: Ints, weights: Array
) -> list[tuple[int, int]]:
    """The maximum spanning tree of a connected graph, given as weighted pairs."""
    forest = _Forest(np.full(size, size))
    forest.join_heaviest(first, second, weights)
    return forest.edges


def _band_floors(weights: Array) -> Iterator[float]:
    """Falling positive thresholds, each passed by about four times as many pairs as the last."""
    size = len(weights)
    sample = np.sort(weights.ravel()[:: size // 32 * 2 + 1])[::-1]
    passed = 4 * len(sample) // size
    while passed < len(sample) and sample[passed] > 0:
        yield float(sample[passed])
        passed = 4 * passed + 1
    yield float(np.finfo(weights.dtype).tiny)


def _joinable_pairs(
    weights: Array, least: float, component: Ints, has_room: Array
) -> tuple[Ints, Ints]:
    # Every such pair has an end outside the largest component.
    in_largest = component == np.bincount(component).argmax()
    nodes = np.flatnonzero(~in_largest & has_room)
    step = max(1, _SCAN_CELLS // len(weights))
    pairs = []
    for start in range(0, len(nodes), step):
        block = nodes[start : start + step]
        row, b = np.divmod(np.flatnonzero(weights[block] >= least), len(weights))
        a = block[row]
        kept = (component[a] != component[b]) & has_room[b] & ((a < b) | in_largest[b])
        pairs.append(np.stack([a[kept], b[kept]]))
    first, second = np.concatenate(pairs, axis=1)
    return first, second


def strongest_pairs(
    weights: Array, count: int, extra: tuple[Ints, Ints] | None = None
) -> tuple[Ints, Ints]:
    """Each node's `count` heaviest pairs and any `extra` ones, once each, smaller node first."""
    width = len(weights)
    count, step = min(count, width), max(1, _SCAN_CELLS // width)
    partners = [
        np.argpartition(weights[start : start + step], -count)[:, -count:].flatten()
        for start in range(0, width, step)
    ]
    first, second = np.repeat(np.arange(width), count), np.concatenate(partners)
    if extra is not None:
        first, second = np.append(first, extra[0]), np.append(second, extra[1])
    return np.divmod(
        np.unique(np.minimum(first, second) * width + np.maximum(first, second)), width
    )
