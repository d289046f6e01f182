"""The mutual information along every edge of a model's tree, in time linear in its size.

A hidden node has no column, so its hidden state stands for it.
"""

from collections.abc import Callable

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats, Ragged, starts_of
from treesketch.latent import LatentTree
from treesketch.latent.factored import FactoredTree
from treesketch.structure.tree import Tree
from treesketch.ttns import TTNS
from treesketch.ttns.latent_network import LatentNetwork

#: From a node and its parent's P(x, h): the joint table of the edge's ends, and the node's P(x, h).
Step = Callable[[int, Floats], tuple[Floats, Floats]]

# From a network's cores, an exact answer costs a sweep for each edge. Past this many, draws serve.
_MOST_EXACT_EDGES = 200
_DRAWS = 20_000


def edge_information(model: LatentTree | TTNS) -> Floats:
    """In the order of the tree's `children`. NaN at a hidden node that has no states to read."""
    if isinstance(model, LatentNetwork) and not model._core_layout.is_chained:
        model = model._latent
    if isinstance(model, TTNS):
        return _of_network(model)
    step = _factored_step(model) if isinstance(model, FactoredTree) else _dense_step(model)
    tree = model._layout.tree
    information, parents = np.zeros(tree.size), tree.parents.tolist()
    path = [(-1, np.ones((1, 1)))]  # The order is depth first, so only ancestors are needed.
    for node in tree.order.tolist():
        while path[-1][0] != parents[node]:
            path.pop()
        pair, own = step(node, path[-1][1])
        information[node] = _information(pair)
        path.append((node, own))
    return information[tree.children]


def _hidden_ends(tree: Tree, node: int) -> tuple[bool, bool]:
    return bool(tree.parents[node] >= tree.width), node >= tree.width


def _dense_step(model: LatentTree) -> Step:
    tables = model.tables

    def step(node: int, above: Floats) -> tuple[Floats, Floats]:
        joint = above[:, :, None, None] * tables[node]
        is_below_hidden, is_hidden = _hidden_ends(model._layout.tree, node)
        unseen = 0 if is_below_hidden else 1, 2 if is_hidden else 3
        return joint.sum(axis=unseen), joint.sum(axis=(0, 1))

    return step


def _factored_step(model: FactoredTree) -> Step:
    shape = model._shape
    factors = list(map(Ragged, map(starts_of, shape.entries), model._factors))

    def step(node: int, above: Floats) -> tuple[Floats, Floats]:
        moves, emission, link = (
            values.at(node).reshape(shapes[node]).astype(np.float64)
            for values, shapes in zip(factors, shape.matrices, strict=True)
        )
        moves /= moves.sum(axis=1, keepdims=True)
        link = link if link.size else np.ones((len(above), len(emission)))
        totals = link @ emission
        with_state = above @ moves if moves.size else above
        own = emission * (link.T @ (with_state / totals))
        is_below_hidden, is_hidden = _hidden_ends(shape.tree, node)
        if not is_below_hidden:
            return with_state if is_hidden else link * (with_state / totals @ emission.T), own
        given_state = np.eye(totals.size) if is_hidden else emission.T * link / totals.T
        return above.T * (moves @ given_state if moves.size else given_state), own

    return step


def _of_network(model: TTNS) -> Floats:
    tree, columns, sizes = model._tree, model.columns, model._schema.sizes
    information = np.full(len(tree.children), np.nan)
    ends = np.column_stack([tree.children, tree.parents[tree.children]])
    between_columns = ends.max(axis=1) < tree.width
    pairs = ends[between_columns].tolist()
    if len(pairs) <= _MOST_EXACT_EDGES:
        values = [model.mutual_information(columns[a], columns[b]) for a, b in pairs]
    else:
        codes = model._complete(model._schema.blank(_DRAWS), 0).codes.unpack()
        counts = (
            np.bincount(codes[a] * np.int64(sizes[b]) + codes[b], minlength=sizes[a] * sizes[b])
            for a, b in pairs
        )
        values = [
            _information(table.reshape(sizes[a], -1) / _DRAWS)
            for table, (a, _) in zip(counts, pairs, strict=True)
        ]
    information[between_columns] = values
    return information


def _information(pair: Floats) -> float:
    return float(_core.table_information(Ragged.of_arrays([pair]), np.array([len(pair)]))[0])
