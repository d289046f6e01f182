"""Inner products and distances between networks."""

import math
from typing import Any, Literal, overload

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats
from treesketch.structure.node_tensors import tensor_entries
from treesketch.table.labels import listed
from treesketch.ttns.model import TTNS, as_network

_MOST_DENSE = 2**24


@overload
def inner(a: Any, b: Any, *, log: Literal[False] = False) -> float: ...
@overload
def inner(a: Any, b: Any, *, log: Literal[True]) -> tuple[float, float]: ...
def inner(a: Any, b: Any, *, log: bool = False) -> float | tuple[float, float]:
    """Σ_x a(x) b(x) for two networks or latent trees; with `log`, its sign and logarithm."""
    first, second = _networks(a, b, ("a", "b"))
    if cores := _on_one_tree(first, second):
        sign, factors = _core.inner(*cores)
        logarithm = float(factors.sum())
    else:
        product = float(np.vdot(*_dense(first, second)))
        sign, logarithm = float(np.sign(product)), math.log(abs(product)) if product else -math.inf
    return (sign, logarithm) if log else sign * _exp(logarithm)


def relative_error(model: Any, truth: Any) -> float:
    """‖p − p*‖ / ‖p*‖ in the ℓ2 norm, on the raw values of two networks or latent trees."""
    first, second = _networks(model, truth, ("model", "truth"))
    cores = _on_one_tree(first, second)
    if cores is None:
        values, true_values = _dense(first, second)
        return float(np.linalg.norm(values - true_values) / np.linalg.norm(true_values))
    tree = first._tree
    joint_ranks = (cores[0].below + cores[1].below)[tree.bonds.values]
    if tensor_entries(tree, first._schema.sizes, joint_ranks).max() <= _MOST_DENSE:
        return _exp(_core.log_relative_distance(*cores))
    # A node of high degree has no room for both networks' bonds, but has for their products.
    (_, own), (sign, shared), (_, true) = (
        inner(x, y, log=True) for x, y in ((first, first), (first, second), (second, second))
    )
    return math.sqrt(max(0.0, _exp(own - true) - 2 * sign * _exp(min(shared - true, 700.0)) + 1))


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
    return first, second


def _on_one_tree(a: TTNS, b: TTNS) -> tuple[_core.Tensors, _core.Tensors] | None:
    """Both networks' cores under a's root, if their trees have the same edges."""
    ours, theirs = a._tree, b._tree
    if not all(map(np.array_equal, ours.neighbours, theirs.neighbours)):
        return None
    if ours.root == theirs.root:
        return a._cores, b._cores
    ranks = np.ones(ours.size, dtype=np.int32)
    ranks[ours.bonds.values] = b._cores.below[theirs.bonds.values]
    return a._cores, _core.Tensors(ours.parents, b._schema.sizes, ranks, ranks, b._cores.entries[1])


def _dense(a: TTNS, b: TTNS) -> tuple[Floats, Floats]:
    if np.log2(a._schema.sizes).sum() > math.log2(_MOST_DENSE) + 1e-9:
        raise ValueError(
            "the two networks lie on different trees and have over 2^24 entries, too many to "
            "compare densely. Fit both on one tree, or estimate total_variation."
        )
    return a.to_dense(), b.to_dense()
