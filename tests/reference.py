"""Slow, obvious versions of what the library computes, on dense tensors."""

import itertools

import networkx as nx
import numpy as np

import treesketch as ts


def random_tree(size, rng):
    """With its nodes numbered, and held, in a random order."""
    names = rng.permutation(size).tolist()
    tree = nx.Graph()
    tree.add_nodes_from(names)
    tree.add_edges_from((names[k], names[rng.integers(k)]) for k in range(1, size))
    return tree


def random_cores(tree, sizes, rng, ranks=(1, 4), signed=False):
    rank = {frozenset(edge): int(rng.integers(*ranks)) for edge in tree.edges}
    draw = rng.standard_normal if signed else rng.random
    return [
        draw((sizes[k], *(rank[frozenset((k, j))] for j in sorted(tree[k]))))
        for k in range(len(tree))
    ]


def random_network(rng, size=None, **options):
    tree = random_tree(size or int(rng.integers(1, 7)), rng)
    return ts.TTNS(tree, random_cores(tree, rng.integers(2, 4, len(tree)), rng, **options))


def contract(tree, cores, nodes=None, opened=()):
    """The subgraph function of `nodes` (Definition 10): their values, then the `opened` bonds."""
    nodes = sorted(tree if nodes is None else nodes)
    bond = {frozenset(edge): len(tree) + i for i, edge in enumerate(tree.edges)}
    operands = []
    for k in nodes:
        operands += [cores[k], [k, *(bond[frozenset((k, j))] for j in sorted(tree[k]))]]
    return np.einsum(*operands, [*nodes, *(bond[frozenset(e)] for e in opened)], optimize=True)


def all_rows(shape):
    return np.array(list(itertools.product(*map(range, shape))))


def empirical(rows, shape, weights=None):
    distribution = np.zeros(shape)
    np.add.at(distribution, tuple(rows.T), 1 if weights is None else weights)
    return distribution / distribution.sum()


def given(distribution, row):
    """The distribution with the cells that disagree with a row, NaN where missing, set to zero."""
    kept = np.zeros_like(distribution)
    index = tuple(slice(None) if np.isnan(value) else int(value) for value in row)
    kept[index] = distribution[index]
    return kept


def margin(distribution, columns):
    return np.einsum(distribution, range(distribution.ndim), list(columns))


def side(tree, node, away_from):
    """The nodes on `node`'s side of its edge with `away_from`."""
    cut = nx.restricted_view(tree, [], [(node, away_from)])
    return sorted(nx.node_connected_component(cut, node))


def marginal_features(tree, neighborhoods):
    """features(rows, sizes, v, k): what node k sees of the side of its neighbour v."""

    def features(rows, sizes, v, k, _):
        columns = [c for c in side(tree, v, k) if c in neighborhoods[k]]
        shape = [sizes[c] for c in columns]
        joint = np.ravel_multi_index(rows[:, columns].T, shape) if columns else [0] * len(rows)
        return np.eye(int(np.prod(shape)))[joint]

    return features


def recursive_features(tree, left, right):
    def features(rows, sizes, v, k, is_child):
        nodes = side(tree, v, k)
        return contract(tree, left if is_child else right, nodes, [(v, k)])[tuple(rows[:, nodes].T)]

    return features


def ttns_sketch(distribution, tree, root, features, rank=None, threshold=0.0):
    """Algorithms 1-3 with every Kronecker product formed. Returns the dense fit and the spectra."""
    rows, sizes, mass = all_rows(distribution.shape), distribution.shape, distribution.ravel()
    parent = dict(nx.bfs_predecessors(tree, root))
    children = {k: sorted(w for w in parent if parent[w] == k) for k in tree}
    left = {w: features(rows, sizes, w, k, True) for w, k in parent.items()}
    right = {w: features(rows, sizes, k, w, False) for w, k in parent.items()}
    right[root] = np.ones((len(rows), 1))

    b, a, spectra = {}, {}, {}
    for k in tree:
        below = mass[:, None]
        for factor in [*(left[w] for w in children[k]), np.eye(sizes[k])[rows[:, k]]]:
            below = (below[:, :, None] * factor[:, None, :]).reshape(len(rows), -1)
        b[k] = below.T @ right[k]
        if k != root:
            u, s, vt = np.linalg.svd(b[k], full_matrices=False)
            r = max(
                1, min(rank or len(s), left[k].shape[1], (s > max(threshold, 1e-13 * s[0])).sum())
            )
            b[k], spectra[k] = u[:, :r], s
            a[k] = (left[k].T * mass) @ right[k] @ vt[:r].T / s[:r]

    cores = [None] * len(tree)
    for k in tree:
        system = np.ones((1, 1))
        for w in children[k]:
            system = np.kron(system, a[w])
        solved = np.linalg.lstsq(system, b[k].reshape(len(system), -1), rcond=None)[0]
        core = solved.reshape(*(a[w].shape[1] for w in children[k]), sizes[k], -1)
        axes = [*children[k], k, parent.get(k, len(tree))]
        cores[k] = np.einsum(core, axes, [k, *sorted(tree[k])])
    return contract(tree, cores), spectra
