"""Random latent trees, and their distributions by brute force."""

import numpy as np

import treesketch as ts


def random_latent_tree(rng, sizes, states, zeros=0.0):
    """A random tree and root. About a share `zeros` of the table entries are exactly 0."""
    order = rng.permutation(len(sizes)).tolist()
    parents = {node: order[rng.integers(i)] for i, node in enumerate(order) if i}
    tables = []
    for k, own in enumerate(zip(sizes, states, strict=True)):
        above = (sizes[parents[k]], states[parents[k]]) if k in parents else (1, 1)
        table = rng.gamma(0.7, size=(*above, *own))
        table[(rng.random(table.shape) < zeros) & (table < table.max((2, 3), keepdims=True))] = 0
        tables.append(table / table.sum((2, 3), keepdims=True))
    return ts.LatentTree(list(parents.items()), tables, root=order[0])


def dense_distribution(model):
    """The joint distribution, an axis for each column, by einsum from the public tables."""
    import networkx as nx

    if isinstance(model, ts.Mixture):
        return sum(
            w * dense_distribution(m) for w, m in zip(model.weights, model.members, strict=True)
        )
    width = len(model.columns)
    position = {column: k for k, column in enumerate(model.columns)}
    parents = dict(nx.bfs_predecessors(model.tree, model.root))
    operands = []
    for k, (column, table) in enumerate(zip(model.columns, model.tables, strict=True)):
        if column in parents:
            above = position[parents[column]]
            operands += [table, [above, width + above, k, width + k]]
        else:
            operands += [table[0, 0], [k, width + k]]
    return np.einsum(*operands, list(range(width)), optimize=("greedy", 1e8))


def restricted(distribution, row):
    """The distribution with zeros wherever it contradicts a row, whose NaN cells are unknown."""
    kept = np.zeros_like(distribution)
    index = tuple(slice(None) if np.isnan(cell) else int(cell) for cell in row)
    kept[index] = distribution[index]
    return kept


def random_rows(rng, sizes, count, missing):
    rows = rng.integers(sizes, size=(count, len(sizes))).astype(float)
    rows[rng.random(rows.shape) < missing] = np.nan
    return rows
