"""Kruskal's maximum spanning tree on a dense matrix, with a cap on each node's degree."""

from collections.abc import Iterator

import numpy as np

from treesketch.ragged import Array, Ints

_SCAN_CELLS = 2**22
_FILTERED_PAIRS = 512


def maximum_spanning_tree(weights: Array, caps: Ints) -> list[tuple[int, int]]:
    """Join the heaviest pairs first, skipping those that close a cycle or exceed a cap (>= 2).

    Sorting all d² pairs would cost more than counting them, so they are taken in bands of falling
    weight, and only those that can still be joined are sorted.
    """
    size = len(weights)
    component = np.arange(size)
    room = caps.copy()
    edges: list[tuple[int, int]] = []
    for least in _band_floors(weights):
        if len(edges) == size - 1:
            break
        first, second = _joinable_pairs(weights, least, component, room)
        order = np.argsort(-weights[first, second], kind="stable")
        for start in range(0, len(order), _FILTERED_PAIRS):
            a, b = (ends[order[start : start + _FILTERED_PAIRS]] for ends in (first, second))
            open_pairs = (component[a] != component[b]) & (room[a] > 0) & (room[b] > 0)
            for i, j in zip(a[open_pairs].tolist(), b[open_pairs].tolist(), strict=True):
                if component[i] != component[j] and room[i] and room[j]:
                    component[component == component[i]] = component[j]
                    room[i] -= 1
                    room[j] -= 1
                    edges.append((i, j))
    # What is left has no weight, and is joined end to end.
    roots = np.unique(component).tolist()
    for root in roots[1:]:
        i, j = (int(np.argmax((component == part) & (room > 0))) for part in (roots[0], root))
        component[component == root] = roots[0]
        room[[i, j]] -= 1
        edges.append((i, j))
    return edges


def _band_floors(weights: Array) -> Iterator[float]:
    """Falling positive thresholds, each passed by about four times as many pairs as the last."""
    size = len(weights)
    sample = np.sort(weights.ravel()[:: size // 32 * 2 + 1])[::-1]
    passed = 4 * len(sample) // size
    while passed < len(sample) and sample[passed] > 0:
        yield float(sample[passed])
        passed = 4 * passed + 1
    yield float(np.finfo(weights.dtype).tiny)


def _joinable_pairs(weights: Array, least: float, component: Ints, room: Ints) -> tuple[Ints, Ints]:
    # Every such pair has an end outside the largest component.
    in_largest = component == np.bincount(component).argmax()
    nodes = np.flatnonzero(~in_largest & (room > 0))
    step = max(1, _SCAN_CELLS // len(weights))
    pairs = []
    for start in range(0, len(nodes), step):
        block = nodes[start : start + step]
        line, b = np.divmod(np.flatnonzero(weights[block] >= least), len(weights))
        a = block[line]
        kept = (component[a] != component[b]) & (room[b] > 0) & ((a < b) | in_largest[b])
        pairs.append(np.stack([a[kept], b[kept]]))
    first, second = np.concatenate(pairs, axis=1)
    return first, second
