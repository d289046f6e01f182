"""Random factored trees, and their distributions by brute force."""

import numpy as np

from treesketch.latent.factored import FactoredTree
from treesketch.latent.factored.shape import FactoredShape, Factors
from treesketch.structure.tree import Tree
from treesketch.table import Schema


def random_factored_tree(rng, sizes, states, hidden=0):
    """A random tree. Each node draws its own states from `states`, where 0 shares its parent's."""
    count = len(sizes) + hidden
    order = rng.permutation(count)
    parents = np.full(count, -1)
    parents[order[1:]] = [order[rng.integers(i)] for i in range(1, count)]
    tree = Tree(parents, [f"hidden {i}" for i in range(hidden)])
    own_states = rng.choice(states, count)
    own_states[tree.root] = max(states)
    is_linked = (rng.random(count) < 0.7) & (parents >= 0)
    shape = FactoredShape(tree, tree.node_sizes(np.array(sizes)), own_states, is_linked)
    factors = [rng.lognormal(0, 1.5, each.sum()).astype(np.float32) for each in shape.entries]
    return FactoredTree._of_factors(Schema.of_sizes(sizes), shape, Factors(*factors))


def joint_of(model):
    """The distribution of the columns, contracted by einsum straight from the factors."""
    shape, tree = model._shape, model._shape.tree
    pieces = [
        np.split(values.astype(float), np.cumsum(counts)[:-1])
        for values, counts in zip(model._factors, shape.entries, strict=True)
    ]
    state_axis, operands = {}, []
    for k in tree.order.tolist():
        moves, emission, link = (kind[k] for kind in pieces)
        parent, size = int(tree.parents[k]), shape.sizes[k]
        state_axis[k] = tree.size + k if moves.size else state_axis[parent]
        if moves.size:
            moves = moves.reshape(-1, shape.own_states[k])
            moves = moves / moves.sum(axis=1, keepdims=True)
            axes = [state_axis[k]] if parent < 0 else [state_axis[parent], state_axis[k]]
            operands += [moves[0] if parent < 0 else moves, axes]
        table = emission.reshape(size, -1) * (link.reshape(-1, size, 1) if link.size else 1)
        table = table / table.sum(axis=-2, keepdims=True)
        operands += [table, [parent] * (link.size > 0) + [k, state_axis[k]]]
    return np.einsum(*operands, list(range(tree.width)), optimize=("greedy", 1e8))
