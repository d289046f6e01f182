"""Theorem 30 against the same constants taken from the dense tensor."""

import functools
import math

import networkx as nx
import numpy as np
import pytest

import reference
import treesketch as ts
from treesketch.sketches import Auto, Markov, Neighborhoods, Perturbative, Recursive


def dense_bound(distribution, tree, root, features, ranks, epsilon, delta, summed=False):
    """N, ζ and the product of the cores' norms, with every Kronecker product formed."""
    rows, sizes, mass = (
        reference.all_rows(distribution.shape),
        distribution.shape,
        distribution.ravel(),
    )
    parent = dict(nx.bfs_predecessors(tree, root))
    children = {k: sorted(w for w in parent if parent[w] == k) for k in tree}
    left = {w: features(rows, sizes, w, k, True) for w, k in parent.items()}
    right = {w: features(rows, sizes, k, w, False) for w, k in parent.items()}
    right[root] = np.ones((len(rows), 1))

    b, s, c_z = {}, {}, {root: 1.0}
    for k in tree:
        below = np.ones((len(rows), 1))
        for factor in [*(left[w] for w in children[k]), np.eye(sizes[k])[rows[:, k]]]:
            below = (below[:, :, None] * factor[:, None, :]).reshape(len(rows), -1)
        assert (np.linalg.norm(below, axis=1) * np.linalg.norm(right[k], axis=1)).max() < 1 + 1e-9
        b[k] = (below.T * mass) @ right[k]
        if k != root:
            u, values, _ = np.linalg.svd(b[k], full_matrices=False)
            rank = ranks[k, parent[k]]
            b[k], c_z[k] = u[:, :rank], values[rank - 1]
            s[k] = np.linalg.lstsq(below, left[k], rcond=None)[0].T

    xi, scale = 1.0, 1.0
    for k in tree:
        system = functools.reduce(np.kron, [s[w] @ b[w] for w in children[k]], np.eye(1))
        c_s = math.prod(np.linalg.norm(s[w], 2) for w in children[k])
        inverse = np.linalg.pinv(system)
        core = (inverse @ b[k].reshape(len(system), -1)).reshape(len(inverse), sizes[k], -1)
        norm = (sum if summed else max)(np.linalg.norm(core[:, x], 2) for x in range(sizes[k]))
        c_g = (sizes[k] if summed else 1) / norm
        xi, scale = min(xi, 1 / (2 * np.linalg.norm(inverse, 2) * (c_s + c_g))), scale * norm

    zeta = min(c_z.values()) * xi / (6 * max(map(len, children.values())))
    widest = max(math.prod(left[w].shape[1] for w in children[k]) for k in tree)
    size = widest * max(sizes) + max(side.shape[1] for side in right.values())
    d, epsilon = len(tree), 2 * epsilon / scale if summed else epsilon
    needed = (18 * d**2 + 4 * epsilon * zeta * d) / (zeta * epsilon) ** 2
    return needed * math.log(size * d / delta), zeta, scale


def within(tree, radius):
    return reference.marginal_features(tree, {k: nx.ego_graph(tree, k, radius) for k in tree})


@pytest.mark.parametrize("norm", ["scaled", "total_variation"])
@pytest.mark.parametrize("seed", range(8))
def test_markov_bound_matches_the_dense_one(seed, norm):
    rng = np.random.default_rng(seed)
    model = reference.random_network(rng, int(rng.integers(2, 7)), ranks=(1, 3))
    tree, root, radius = model.tree, int(rng.integers(len(model.columns))), 1 + seed % 2
    distribution = model.to_dense() / model.to_dense().sum()
    bound = ts.sample_size(model, Markov(radius), 0.1, 0.05, norm=norm, root=root)
    expected = dense_bound(
        distribution, tree, root, within(tree, radius), bound.ranks, 0.1, 0.05, norm != "scaled"
    )
    np.testing.assert_allclose((bound.rows, bound.zeta, 10**bound.log10_scale), expected, rtol=1e-5)


def test_ring_bound_matches_the_dense_one():
    model, path = ts.spins.ising(nx.cycle_graph(7), 0.8), nx.path_graph(7)
    near = {k: {*path[k], 0, 6} for k in path}
    bound = ts.sample_size(model, Neighborhoods(near), 0.2, 0.1)
    assert [bound.ranks[edge] for edge in path.edges] == [2, 4, 4, 4, 4, 2]
    features = reference.marginal_features(path, near)
    rows, zeta, _ = dense_bound(model.to_dense(), path, 0, features, bound.ranks, 0.2, 0.1)
    assert (bound.rows, bound.zeta) == pytest.approx((rows, zeta), rel=1e-6)
    assert bound.corollary_rows is None


@pytest.mark.parametrize("seed", range(4))
def test_recursive_bound_matches_the_dense_one(seed):
    rng = np.random.default_rng(seed)
    model = reference.random_network(rng, 5, ranks=(2, 3))
    tree, distribution = model.tree, model.to_dense() / model.to_dense().sum()
    left, right = (
        reference.random_cores(tree, distribution.shape, rng, (2, 3), True) for _ in range(2)
    )
    unscaled = reference.recursive_features(tree, left, right)

    def features(rows, sizes, v, k, is_child):
        scale = 1.0
        for node in reference.side(tree, v, k):
            onward = sorted(tree[node]).index(nx.shortest_path(tree, node, k)[1])
            slices = np.moveaxis((left if is_child else right)[node], 1 + onward, 1)
            scale *= max(np.linalg.norm(part.reshape(2, -1), 2) for part in slices)
        return unscaled(rows, sizes, v, k, is_child) / scale

    bound = ts.sample_size(model, Recursive(left, right), 0.1, 0.05)
    rows, zeta, _ = dense_bound(distribution, tree, 0, features, bound.ranks, 0.1, 0.05)
    assert (bound.rows, bound.zeta) == pytest.approx((rows, zeta), rel=1e-5)


def test_the_guarantee_holds_at_its_own_sample_size():
    model = ts.spins.ising(nx.path_graph(3), 1.0)
    distribution, rng = model.to_dense(), np.random.default_rng(0)
    bound = ts.sample_size(model, Markov(), 0.1, 0.05, norm="max")
    counts = rng.multinomial(int(bound.rows), distribution.ravel())
    rows = reference.all_rows(distribution.shape)
    fit = ts.fit_ttns(rows, model.tree, sketch=Markov(), rank=bound.ranks, counts=counts)
    assert np.abs(fit.to_dense() - distribution).max() < 0.1
    scaled = ts.sample_size(model, Markov(), 0.1 / 10**bound.log10_scale, 0.05)
    assert scaled.rows == pytest.approx(bound.rows)


def test_corollary_and_the_square_law_on_long_paths():
    short, long = (
        ts.sample_size(ts.spins.ising(nx.path_graph(d), 0.5), Markov(), 0.1, 0.05)
        for d in (100, 1000)
    )
    assert long.zeta == pytest.approx(short.zeta)
    accuracy = 0.1 * short.zeta
    corollary = (18 * 100**2 + 4 * accuracy * 100) / accuracy**2 * math.log(2 * 2**2 * 100 / 0.05)
    assert short.rows < short.corollary_rows == pytest.approx(corollary)
    assert long.rows / short.rows == pytest.approx(100 * math.log(120_000) / math.log(12_000), 1e-4)


def test_a_bound_past_the_float_range_keeps_its_logarithm():
    model = ts.spins.ising(nx.path_graph(1500), 0.5)
    bound = ts.sample_size(model, Markov(), 0.1, 0.05, norm="total_variation")
    assert bound.rows == math.inf
    assert 308 < bound.log10_rows < math.inf


def test_perturbative_follows_the_seed():
    model, sketch = ts.spins.ising(nx.path_graph(6), 0.5), Perturbative(4, 2.0)
    first, again, other = (ts.sample_size(model, sketch, 0.1, 0.1, seed=s).rows for s in (1, 1, 2))
    assert first == again != other


def test_a_latent_tree_is_converted():
    model = ts.fit_graphical(ts.spins.ising(nx.path_graph(6), 0.5).sample(500, seed=0))
    bound = ts.sample_size(model, Markov(), 0.1, 0.05)
    distribution, tree = model.marginal(range(6)), model.tree
    rows, _, _ = dense_bound(distribution, tree, 0, within(tree, 1), bound.ranks, 0.1, 0.05)
    assert bound.rows == pytest.approx(rows, rel=1e-6)


def test_one_column():
    bound = ts.sample_size(ts.TTNS(nx.empty_graph(1), [[1.0, 3.0]]), Markov(), 0.1, 0.05)
    assert bound.constants[0].core_norm == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"model": np.ones(2)}, TypeError, "model is a ndarray"),
        ({"sketch": "markov"}, TypeError, "sketch is 'markov'"),
        ({"sketch": Auto()}, ValueError, "fixed before the data"),
        ({"sketch": Markov()}, ValueError, "rank 4 on the edge .* keeps only 2"),
        ({"sketch": Neighborhoods({0: [1, 5]})}, ValueError, "not recursive"),
        ({"epsilon": 1.5}, ValueError, "epsilon is 1.5"),
        ({"delta": 0}, ValueError, "delta is 0"),
        ({"norm": "l2"}, ValueError, "norm is 'l2'"),
    ],
)
def test_bad_arguments(changes, error, message):
    ring = ts.spins.ising(nx.cycle_graph(6), 0.5)
    with pytest.raises(error, match=message):
        ts.sample_size(
            **{"model": ring, "sketch": Markov(4), "epsilon": 0.1, "delta": 0.1} | changes
        )
