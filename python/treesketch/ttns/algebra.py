"""Inner products and distances between networks."""

import math
from dataclasses import replace
from typing import Any, Literal, overload

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats
from treesketch.latent.model import LatentTree
from treesketch.structure.node_tensors import tensor_entries
from treesketch.structure.tree import Tree
from treesketch.table.labels import listed
from treesketch.ttns.latent_network import LatentNetwork
from treesketch.ttns.model import TTNS, as_network

_MOST_DENSE = 2**24


@overload
def inner(a: Any, b: Any, *, log: Literal[False] = False) -> float: ...
@overload
def inner(a: Any, b: Any, *, log: Literal[True]) -> tuple[float, float]: ...
def inner(a: Any, b: Any, *, log: bool = False) -> float | tuple[float, float]:
    """Sum a(x) b(x) over all rows x.

    Parameters
    ----------
    a, b : TTNS or LatentTree
        On the same columns and categories.
    log : bool, default False
        Whether to return the sign and the logarithm, which hold at any number of columns.

    Returns
    -------
    float or tuple of two floats
        The inner product, or its sign and logarithm.

    Raises
    ------
    ValueError
        If the two lie on different trees and have over 2^24 entries.
    """
    sign, logarithm = _log_inner(*_networks(a, b, ("a", "b")))
    return (sign, logarithm) if log else sign * _exp(logarithm)


def relative_error(model: Any, truth: Any) -> float:
    """Measure ‖p − p*‖ / ‖p*‖ in the ℓ2 norm, on the tensors' raw values.

    Parameters
    ----------
    model, truth : TTNS or LatentTree
        The tensors p and p*, on the same columns and categories.

    Returns
    -------
    float
        Accurate down to rounding, or to about 1e-7 where the cores are very large.

    Raises
    ------
    ValueError
        If the two lie on different trees and have over 2^24 entries.
    """
    first, second = _networks(model, truth, ("model", "truth"))
    if not _have_alike_tables(first, second) or _are_small(first, second):
        if (cores := _on_one_tree(first, second)) is None:
            values, true_values = _dense(first, second)
            return float(np.linalg.norm(values - true_values) / np.linalg.norm(true_values))
        joint_ranks = (cores[0].below + cores[1].below)[first._tree.bonds.values]
        if tensor_entries(first._tree, first._node_schema.sizes, joint_ranks).max() <= _MOST_DENSE:
            return _exp(_core.log_relative_distance(*cores))
    # A large node has no room for both networks' bonds, but has for their products.
    pairs = (first, first), (first, second), (second, second)
    (_, own), (sign, shared), (_, true) = (_log_inner(*pair) for pair in pairs)
    return math.sqrt(max(0.0, _exp(own - true) - 2 * sign * _exp(min(shared - true, 700.0)) + 1))


def _log_inner(a: TTNS, b: TTNS) -> tuple[float, float]:
    if isinstance(a, LatentNetwork) and isinstance(b, LatentNetwork) and _have_alike_tables(a, b):
        return _log_inner_of_tables(a._latent, b._latent)
    if cores := _on_one_tree(a, b):
        sign, factors = _core.inner(*cores)
        return sign, float(factors.sum())
    product = float(np.vdot(*_dense(a, b)))
    return float(np.sign(product)), math.log(abs(product)) if product else -math.inf


def _have_alike_tables(a: TTNS, b: TTNS) -> bool:
    """Whether both are latent trees on one rooted tree."""
    if not (isinstance(a, LatentNetwork) and isinstance(b, LatentNetwork)):
        return False
    return np.array_equal(a._latent._layout.tree.parents, b._latent._layout.tree.parents)


def _are_small(a: TTNS, b: TTNS) -> bool:
    """Whether two latent trees' cores lie on one tree, and cost little to build."""
    assert isinstance(a, LatentNetwork) and isinstance(b, LatentNetwork)
    entries = a._core_layout.entries + b._core_layout.entries
    return _have_same_edges(a._tree, b._tree) and entries <= _MOST_DENSE


def _log_inner_of_tables(a: LatentTree, b: LatentTree) -> tuple[float, float]:
    """By messages over (x, a's state, b's state), whose cost does not grow with the degree."""
    tree, tables = a._layout.tree, list(zip(a.tables, b.tables, strict=True))
    beliefs = [np.ones((*ours.shape[2:], theirs.shape[3])) for ours, theirs in tables]
    beliefs.append(np.ones((1, 1, 1)))  # At the index -1, for the root's parent.
    logarithm, parents = 0.0, tree.parents.tolist()
    for node in tree.order[::-1].tolist():
        ours, theirs = (table.swapaxes(1, 2) for table in tables[node])
        above = beliefs[parents[node]]
        above *= (ours @ beliefs[node] @ theirs.swapaxes(2, 3)).sum(axis=1)
        if not (largest := above.max()):
            return 0.0, -math.inf
        above /= largest
        logarithm += math.log(largest)
    return 1.0, logarithm


def _exp(logarithm: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.exp(logarithm))


def _networks(a: Any, b: Any, names: tuple[str, str]) -> tuple[TTNS, TTNS]:
    first, second = as_network(names[0], a), as_network(names[1], b)
    ours, theirs = first._schema, second._schema
    if len(ours.columns) != len(theirs.columns) or (
        ours.columns != theirs.columns and "numpy" not in (ours.kind, theirs.kind)
    ):
        raise ValueError(
            f"{names[0]} has the columns {listed(ours.columns)} and {names[1]} has "
            f"{listed(theirs.columns)}; fit both on the same columns, in the same order."
        )
    for (column, x), y in zip(first.categories.items(), second.categories.values(), strict=True):
        # A network built from bare cores numbers its categories, and matches any labels.
        if x != y and (len(x) != len(y) or tuple(range(len(x))) not in (x, y) or set(x) == set(y)):
            raise ValueError(
                f"column {column!r} has the categories {listed(x)} in {names[0]} and {listed(y)} "
                f"in {names[1]}; fit with categories= to make them agree."
            )
    return _towards(first, second), _towards(second, first)


def _towards(network: TTNS, other: TTNS) -> TTNS:
    """A latent tree's network, on its own edges or chained if that is the `other` one's tree."""
    if not isinstance(network, LatentNetwork) or isinstance(other, LatentNetwork):
        return network
    layout = network._core_layout
    swapped = replace(layout, is_chained=not layout.is_chained)
    if _have_same_edges(layout.tree, other._tree) or not _have_same_edges(
        swapped.tree, other._tree
    ):
        return network
    return LatentNetwork(network._latent, swapped)


def _have_same_edges(a: Tree, b: Tree) -> bool:
    return all(map(np.array_equal, a.neighbours, b.neighbours))


def _on_one_tree(a: TTNS, b: TTNS) -> tuple[_core.Tensors, _core.Tensors] | None:
    """Both networks' cores under a's root, if their trees have the same edges."""
    ours, theirs = a._tree, b._tree
    if not _have_same_edges(ours, theirs):
        return None
    if ours.root == theirs.root:
        return a._cores, b._cores
    ranks = np.ones(ours.size, dtype=np.int32)
    ranks[ours.bonds.values] = b._cores.below[theirs.bonds.values]
    sizes = b._node_schema.sizes
    return a._cores, _core.Tensors(ours.parents, sizes, ranks, ranks, b._cores.entries[1])


def _dense(a: TTNS, b: TTNS) -> tuple[Floats, Floats]:
    if np.log2(a._schema.sizes).sum() > math.log2(_MOST_DENSE) + 1e-9:
        raise ValueError(
            "the two networks lie on different trees and have over 2^24 entries, too many to "
            "compare densely. Fit both on one tree, or estimate total_variation."
        )
    return a.to_dense(), b.to_dense()
