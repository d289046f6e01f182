"""Discrete Markov random fields as exact tensor networks."""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from treesketch import _core
from treesketch._util.arguments import real_number, whole_number
from treesketch._util.ragged import Floats, Ints, Ragged
from treesketch.structure.counting import group_sizes
from treesketch.structure.hidden import node_schema
from treesketch.structure.node_tensors import require_room, signed_total, tensor_entries
from treesketch.structure.tree import Tree, edge_list
from treesketch.table import Labels, Schema
from treesketch.table.labels import MAX_CATEGORIES, in_order
from treesketch.ttns import TTNS

_SMALL_CORE = 2**11

Factors = list[tuple[tuple[int, ...], Floats]]


def ising(graph: Any, beta: float, tree: Any = None) -> TTNS:
    """Make the Ising model exp(β Σ x_i x_j), on the labels −1 and 1.

    Parameters
    ----------
    graph : networkx graph or list of pairs
        The coupled pairs. The columns are its sorted nodes. Edge weights are not read: `pairwise`
        takes unequal couplings.
    beta : float
        The coupling β.
    tree : networkx graph or list of pairs, optional
        The network's tree. By default a depth-first spanning tree, or a path if that is smaller.

    Returns
    -------
    TTNS
        The exact network, whose samples are int8. Ranks grow with the couplings that cross an edge.

    Raises
    ------
    ValueError
        If a core would not fit in memory.

    Examples
    --------
    >>> ising([(0, 1)], beta=0.5).to_dense().round(3)
    array([[0.366, 0.134],
           [0.134, 0.366]])
    """
    return _uniform(graph, beta, np.array([[1.0, -1.0], [-1.0, 1.0]]), (-1, 1), tree)


def clock(graph: Any, states: int, beta: float, tree: Any = None) -> TTNS:
    """Make the clock model exp(β Σ cos(θ_i − θ_j)), with θ = 2πx / states.

    Parameters
    ----------
    graph : networkx graph or list of pairs
        The coupled pairs. The columns are its sorted nodes.
    states : int
        The labels are 0..states-1.
    beta : float
        The coupling β.
    tree : networkx graph or list of pairs, optional
        The network's tree, as for `ising`.

    Returns
    -------
    TTNS
        The exact network.

    Raises
    ------
    ValueError
        If a core would not fit in memory.
    """
    if whole_number("states", states, 1) > MAX_CATEGORIES:
        raise ValueError(f"states is {states}; the limit is {MAX_CATEGORIES}.")
    angles = 2 * np.pi * np.arange(states) / states
    return _uniform(graph, beta, np.cos(angles[:, None] - angles), tuple(range(states)), tree)


def pairwise(potentials: Mapping[Any, Any], tree: Any = None) -> TTNS:
    """Make the normalised product of non-negative factors.

    Parameters
    ----------
    potentials : mapping
        From a pair (i, j) to its (n_i, n_j) matrix of factors, or from a lone (i,) to a vector. The
        columns are the sorted nodes.
    tree : networkx graph or list of pairs, optional
        The network's tree, as for `ising`.

    Returns
    -------
    TTNS
        The exact network.

    Raises
    ------
    ValueError
        If the factors disagree in size or leave no row possible, or a core would not fit in memory.
    """
    if not isinstance(potentials, Mapping) or not potentials:
        raise TypeError("potentials must be a non-empty mapping from pairs of nodes to matrices.")
    sizes: dict[Hashable, int] = {}
    factors = []
    for key, given in potentials.items():
        nodes = key if isinstance(key, tuple) else (key,)
        factor = np.asarray(given, dtype=np.float64)
        fits = factor.ndim == len(nodes) == len(set(nodes)) in (1, 2) and all(
            sizes.setdefault(node, size) == size <= MAX_CATEGORIES
            for node, size in zip(nodes, factor.shape, strict=True)
        )
        if not fits or not (np.isfinite(factor).all() and factor.any() and factor.min() >= 0):
            raise ValueError(
                f"potentials[{key!r}] has the shape {factor.shape}. It must be finite, "
                "non-negative and not all zero, with an axis per node as long as in other factors."
            )
        factors.append((nodes, factor / factor.max()))
    columns = in_order(sizes)
    return _network(columns, [tuple(range(sizes[node])) for node in columns], factors, tree)


def _uniform(graph: Any, beta: float, coupling: Floats, labels: Labels, tree: Any) -> TTNS:
    energies = real_number("beta", beta) * coupling
    factor = np.exp(energies - energies.max())
    edges = [(a, b) for a, b in edge_list(graph, "graph") if a != b]
    columns = in_order(set(getattr(graph, "nodes", ())).union(*edges))
    if not columns:
        raise ValueError("graph has no nodes; give it at least one.")
    return _network(columns, [labels] * len(columns), [(edge, factor) for edge in edges], tree)


def _network(
    columns: Labels,
    labels: list[Labels],
    named: Sequence[tuple[tuple[Any, ...], Floats]],
    graph: Any,
) -> TTNS:
    dtypes = Schema.of_sizes([max(map(len, labels))]).dtypes * len(columns)
    schema = Schema(columns, tuple(labels), "numpy", dtypes)
    factors = [
        (tuple(schema.position(k, "graph") for k in nodes), factor) for nodes, factor in named
    ]
    tree = _narrow_tree(schema.sizes, factors) if graph is None else Tree.of_graph(graph, schema)
    nodes_schema = node_schema(schema, tree)
    sizes, size_of = nodes_schema.sizes, nodes_schema.sizes.tolist()
    carried, applied = _route(tree, factors)
    ranks = group_sizes(Ragged.of_lists(carried), sizes)
    require_room(tree, nodes_schema, ranks[tree.bonds.values], "the exact core")

    # A regular graph has few distinct cores, so each is built once, on local column numbers.
    built: dict[Any, Floats] = {}
    cores = []
    for k, edges in enumerate(tree.bonds.split()):
        local = {k: 0}
        bonds = tuple(
            tuple(local.setdefault(c, len(local)) for c in carried[e]) for e in edges.tolist()
        )
        terms = [(tuple(local[c] for c in nodes), factor) for nodes, factor in applied[k]]
        shape = tuple(size_of[column] for column in local)
        key = shape, bonds, tuple((nodes, id(factor)) for nodes, factor in terms)
        if key not in built:
            built[key] = _core_of(shape, bonds, terms)
        cores.append(built[key])

    starts, values = Ragged.of_arrays(cores)
    lengths = ranks.astype(np.int32)
    unscaled = _core.Tensors(tree.parents, sizes, lengths, lengths, values)
    sign, logs = signed_total(unscaled, tree, sizes)
    if sign <= 0:
        raise ValueError("the factors give every configuration the weight zero; relax one.")
    values *= np.repeat(np.exp(-logs), np.diff(starts))
    return TTNS._of(schema, tree, _core.Tensors(tree.parents, sizes, lengths, lengths, values))


def _narrow_tree(sizes: Ints, factors: Factors) -> Tree:
    """Depth first and in column order, which lays a ring or a banded graph on its path.

    That folds a ladder or a strip in two, so a path in order of least bandwidth is tried as well.
    """
    import networkx as nx

    def entries(tree: Tree) -> float:
        ranks = group_sizes(Ragged.of_lists(_route(tree, factors)[0]), sizes)
        return float(tensor_entries(tree, sizes, ranks[tree.bonds.values]).sum())

    size = len(sizes)
    graph: nx.Graph[int] = nx.empty_graph(size)
    graph.add_edges_from(
        sorted((min(nodes), max(nodes)) for nodes, _ in factors if len(nodes) == 2)
    )
    forest = list(nx.dfs_edges(graph))
    roots = sorted(set(range(size)) - {child for _, child in forest})
    tree = Tree.of_edges(size, [*forest, *itertools.pairwise(roots)])
    if len(forest) + 1 >= graph.number_of_edges() or entries(tree) <= _SMALL_CORE * size:
        return tree
    banded = Tree.of_edges(size, itertools.pairwise(nx.utils.cuthill_mckee_ordering(graph)))
    return min(tree, banded, key=entries)


def _route(tree: Tree, factors: Factors) -> tuple[list[list[int]], list[Factors]]:
    """The columns that each bond carries, and the factors that each core applies.

    One end of a factor travels along the tree to the other: the end that has more factors, which
    then share its bonds, or else the earlier.
    """
    parents, place = tree.parents.tolist(), np.argsort(tree.order).tolist()
    degrees = np.bincount([k for nodes, _ in factors for k in nodes], minlength=tree.size).tolist()
    carried: list[set[int]] = [set() for _ in parents]
    applied: list[Factors] = [[] for _ in parents]
    for nodes, factor in factors:
        a, b = nodes[0], nodes[-1]
        source, target = sorted((a, b), key=lambda k: (-degrees[k], place[k]))
        applied[target].append((nodes, factor))
        while a != b:  # The later of two nodes is never their common ancestor.
            a, b = (a, b) if place[a] > place[b] else (b, a)
            carried[a].add(source)
            a = parents[a]
    return [sorted(columns) for columns in carried], applied


def _core_of(shape: tuple[int, ...], bonds: tuple[tuple[int, ...], ...], terms: Factors) -> Floats:
    """The factors' product wherever the bonds agree on the columns that they share, else zero."""
    values = np.indices(shape).reshape(len(shape), -1)
    axes = [(0,), *bonds]
    core = np.zeros([math.prod(shape[c] for c in axis) for axis in axes])
    index = [
        np.ravel_multi_index(tuple(values[list(axis)]), [shape[c] for c in axis]) if axis else 0
        for axis in axes
    ]
    core[tuple(index)] = math.prod(factor[tuple(values[list(nodes)])] for nodes, factor in terms)
    return core
