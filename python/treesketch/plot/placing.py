"""Where a tree's nodes go on the page."""

from collections.abc import Mapping
from typing import Any

import networkx as nx
import numpy as np

from treesketch._util.ragged import Floats
from treesketch.structure.tree import hidden_nodes

_MOST_RELAXED = 1000  # Relaxing holds a number for every pair of nodes.
_SWEEPS = 120
# Far nodes want to be nearer than their path is long, so a chain winds and fills the page.
_DISTANCE_POWER = 0.7
_BEND = 0.15


def place(graph: "nx.Graph[Any]") -> Floats:
    """A point for each node, in the graph's order, with the long side level."""
    numbered = nx.convert_node_labels_to_integers(graph)
    points = _fanned(numbered)
    if 2 < len(points) <= _MOST_RELAXED:
        points = _relaxed(numbered, points)
    points -= points.mean(axis=0)
    axes: Floats = np.linalg.eigh(points.T @ points)[1][:, ::-1]
    return points @ axes


def place_given(graph: "nx.Graph[Any]", positions: Mapping[Any, Any]) -> Floats:
    """The user's points. A hidden node without one goes between its neighbours nearer to those."""
    free = {node for node in hidden_nodes(graph) if node not in positions}
    at = {node: positions.get(node, ()) for node in graph if node not in free}
    for node, point in at.items():
        if np.shape(point) != (2,):
            raise ValueError(f"positions has no (x, y) for column {node!r}; give each column one.")
    for layer in list(nx.bfs_layers(graph, list(at)))[1:]:
        at |= {node: np.mean([at[n] for n in graph[node] if n in at], axis=0) for node in layer}
    return np.array([at[node] for node in graph], dtype=np.float64)


def _fanned(graph: "nx.Graph[int]") -> Floats:
    """Each branch from the centre gets an angle in proportion to its size, so none cross."""
    far = list(nx.single_source_shortest_path_length(graph, 0))[-1]
    other = list(nx.single_source_shortest_path_length(graph, far))[-1]
    longest = nx.shortest_path(graph, far, other)
    root = longest[len(longest) // 2]
    edges = list(nx.bfs_edges(graph, root))
    sizes = np.ones(len(graph))
    for parent, child in reversed(edges):
        sizes[parent] += sizes[child]
    points, start, span = np.zeros((len(graph), 2)), np.zeros(len(graph)), np.zeros(len(graph))
    span[root] = 2 * np.pi
    for parent, child in edges:
        span[child] = span[parent] * sizes[child] / (sizes[parent] - 1)
        start[child] = start[parent]
        start[parent] += span[child]
        angle = start[child] + span[child] / 2
        points[child] = points[parent] + (np.cos(angle), np.sin(angle))
    return points


def _relaxed(graph: "nx.Graph[int]", points: Floats) -> Floats:
    """Stress majorisation, from a start that is shaken so that a straight chain can bend."""
    hops = np.zeros((len(graph), len(graph)))
    seen = [0]
    for parent, child in nx.bfs_edges(graph, 0):
        hops[child, seen] = hops[seen, child] = hops[parent, seen] + 1
        seen.append(child)
    wanted = hops**_DISTANCE_POWER
    stiffness = np.divide(1, wanted**2, out=np.zeros_like(wanted), where=hops > 0)
    inverse = np.linalg.inv(np.diag(stiffness.sum(axis=1)) - stiffness + 1)
    at = (points + _BEND * np.random.default_rng(0).normal(size=points.shape)) @ [1, 1j]
    for _ in range(_SWEEPS):
        pull = stiffness * wanted / np.maximum(np.abs(at[:, None] - at), 1e-9)
        force = pull.sum(axis=1) * at - pull @ at.real - 1j * (pull @ at.imag)
        at = inverse @ force.real + 1j * (inverse @ force.imag)
    return np.column_stack([at.real, at.imag])
