"""The paper's sketches against Algorithms 1-3 in NumPy, and against its theorems."""

import itertools

import networkx as nx
import numpy as np
import pytest

import reference as ref
import treesketch as ts
from treesketch import _core
from treesketch.sketches import Markov, Neighborhoods, Perturbative, Recursive
from treesketch.structure.tree import Tree
from treesketch.table import read_dataset

pytestmark = pytest.mark.filterwarnings("ignore::treesketch.RankWarning")


def perturbative_cores(sketch, tree, sizes, seed=0):
    rng = np.random.default_rng(seed)
    shapes = [(sizes[k], *[sketch.size] * tree.degree[k]) for k in range(len(tree))]
    return [1 + sketch.epsilon * rng.random(shape) for shape in shapes]


def make_sketch(kind, tree, sizes, rng):
    if kind in ("markov", "2-markov"):
        radius = 1 if kind == "markov" else 2
        near = {k: set(nx.ego_graph(tree, k, radius)) for k in tree}
        return Markov(radius), ref.marginal_features(tree, near)
    if kind == "neighborhoods":
        near = {k: {*tree[k], *rng.choice(len(tree), 2).tolist()} for k in tree}
        return Neighborhoods(near), ref.marginal_features(tree, near)
    if kind == "recursive":
        left, right = (ref.random_cores(tree, sizes, rng, (2, 11), True) for _ in range(2))
        return Recursive(left, right), ref.recursive_features(tree, left, right)
    sketch = Perturbative(4, 0.7)
    cores = perturbative_cores(sketch, tree, sizes)
    return sketch, ref.recursive_features(tree, cores, cores)


KINDS = ["markov", "2-markov", "neighborhoods", "recursive", "perturbative"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KINDS)
def test_agrees_with_numpy(kind, seed, level):
    rng = np.random.default_rng(seed)
    truth = ref.random_network(rng, 6)
    tree, sizes = truth.tree, truth.to_dense().shape
    rows = truth.sample(1500, seed=seed)
    weights = rng.random(len(rows)) if seed % 2 else None
    sketch, features = make_sketch(kind, tree, sizes, rng)
    root, rank = int(rng.integers(6)), 2 + seed // 2
    model = ts.fit_ttns(rows, tree, root=root, sketch=sketch, rank=rank, weights=weights)
    expected, _ = ref.ttns_sketch(ref.empirical(rows, sizes, weights), tree, root, features, rank)
    np.testing.assert_allclose(model.to_dense(), expected, atol=1e-6 * abs(expected).max())


@pytest.mark.parametrize("kind", ["2-markov", "recursive"])
def test_threshold_counts_the_singular_values_of_each_sketch(kind):
    rng = np.random.default_rng(5)
    truth = ref.random_network(rng, 6)
    tree, sizes = truth.tree, truth.to_dense().shape
    rows = truth.sample(2000, seed=0)
    sketch, features = make_sketch(kind, tree, sizes, rng)
    distribution = ref.empirical(rows, sizes)
    spectra = ref.ttns_sketch(distribution, tree, 0, features)[1]
    threshold = 1.01 * np.median([values[1] for values in spectra.values()])
    model = ts.fit_ttns(rows, tree, sketch=sketch, threshold=threshold)
    expected, _ = ref.ttns_sketch(distribution, tree, 0, features, threshold=threshold)
    assert len(set(model.ranks.values())) > 1
    np.testing.assert_allclose(model.to_dense(), expected, atol=1e-8 * abs(expected).max())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["2-markov", "recursive", "perturbative"])
def test_theorem_9_exact_weights_recover_a_network(kind, seed):
    rng = np.random.default_rng(seed)
    truth = ref.random_network(rng, 6, ranks=(2, 3))
    distribution = truth.to_dense() / truth.to_dense().sum()
    sketch, _ = make_sketch(kind, truth.tree, distribution.shape, rng)
    rows = ref.all_rows(distribution.shape)
    model = ts.fit_ttns(
        rows, truth.tree, sketch=sketch, rank=truth.ranks, weights=distribution.ravel()
    )
    np.testing.assert_allclose(model.to_dense(), distribution, rtol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_lemma_11_the_markov_sketch_recovers_a_graphical_model(seed):
    rng = np.random.default_rng(seed)
    tree, sizes = ref.random_tree(7, rng), rng.integers(2, 5, 7)
    truth = ts.spins.pairwise({(a, b): rng.random((sizes[a], sizes[b])) for a, b in tree.edges})
    weights = truth.to_dense().ravel()
    model = ts.fit_ttns(ref.all_rows(sizes), tree, sketch=Markov(), rank=4, weights=weights)
    assert ts.relative_error(model, truth) < 1e-10


def test_equation_73_recovers_a_ring_on_a_path():
    truth = ts.spins.ising(nx.cycle_graph(8), 1.0)
    near = Neighborhoods({k: {max(k - 1, 0), min(k + 1, 7), 0, 7} for k in range(8)})
    rows, weights = 2 * ref.all_rows([2] * 8) - 1, truth.to_dense().ravel()
    model = ts.fit_ttns(rows, nx.path_graph(8), sketch=near, rank=4, weights=weights)
    assert ts.relative_error(model, truth) < 1e-10


def test_theorem_12_the_perturbative_sketch_is_a_series_of_marginals():
    graph, size, epsilon, node = nx.Graph([(0, 1), (1, 2), (1, 3), (3, 4)]), 3, 0.3, 1
    distribution = np.random.default_rng(1).dirichlet(np.ones(32)).reshape([2] * 5)
    sketch = Perturbative(size, epsilon)
    noise = [(core - 1) / epsilon for core in perturbative_cores(sketch, graph, distribution.shape)]

    others = [0, 2, 3, 4]
    series = 0
    for order in range(5):
        for subset in itertools.combinations(others, order):
            cores = [noise[k] if k in subset else np.ones_like(noise[k]) for k in range(5)]
            function = ref.contract(graph, cores, others, [(1, 0), (1, 2), (1, 3)])
            # Constant in the columns outside the subset, so only its marginal enters (equation 39).
            function = function[tuple(slice(None) if k in subset else 0 for k in others)]
            marginal = ref.margin(distribution, [node, *subset])
            series = series + epsilon**order * np.tensordot(marginal, function, order)

    dataset = read_dataset(ref.all_rows(distribution.shape), weights=distribution.ravel())
    tree = Tree.of_graph(graph, dataset.schema)
    features = sketch._lay_out(tree, dataset.schema, np.random.default_rng(0))
    starts, values = features.read(dataset.total(features))[0]().nodes.entries
    found = values[starts[node] : starts[node + 1]]
    np.testing.assert_allclose(found / found.sum(), series.ravel() / series.sum(), rtol=1e-12)


@pytest.mark.parametrize("options", [{"sketch": Markov(), "rank": 2}, {}])
def test_error_falls_as_the_square_root_of_the_rows(options):
    tree = nx.balanced_tree(2, 3)
    truth = ts.spins.ising(tree, 0.5)
    sizes = [2**10, 2**13, 2**16]
    errors = [
        np.mean(
            [
                ts.relative_error(ts.fit_ttns(truth.sample(n, seed=s), tree, **options), truth)
                for s in range(4)
            ]
        )
        for n in sizes
    ]
    assert np.polyfit(np.log(sizes), np.log(errors), 1)[0] == pytest.approx(-0.5, abs=0.08)


@pytest.mark.parametrize("seed", range(60))
def test_rank_deficient_counts_have_the_right_singular_values(seed):
    rng = np.random.default_rng(seed)
    height, width, rank = rng.integers(17, 60), rng.integers(17, 60), rng.integers(1, 9)
    table = rng.poisson(0.7, (height, rank)) @ rng.poisson(0.7, (rank, width)) + 0.0
    table = np.kron(np.eye(2), table) if seed % 3 == 0 else table  # Repeated singular values.
    ranks = np.array([1, table.shape[1]]), np.array([1, table.shape[0]])
    values = np.concatenate([table.ravel(), table.T.ravel()])
    nodes = _core.Tensors([-1, 0], table.shape, *ranks, values)
    edges = [0, 1, 1 + table.size], np.append(1, table.T)
    maps, _, (_, spectrum) = _core.form_systems(nodes, edges, [1, 1000], [0, 0])
    expected = np.linalg.svd(table, compute_uv=False)
    np.testing.assert_allclose(spectrum[1:], expected, atol=1e-12 * expected[0])
    starts, cores = nodes.project(maps).entries
    first, second = cores[: starts[1]], cores[starts[1] :]
    product = first.reshape(len(table), -1) @ second.reshape(table.shape[1], -1).T
    np.testing.assert_allclose(product, table, atol=1e-9 * expected[0])


def test_a_long_perturbative_chain_neither_overflows_nor_underflows():
    truth = ts.spins.ising(nx.path_graph(600), 0.5)
    model = ts.fit_ttns(truth.sample(4000, seed=0), truth.tree, sketch=Perturbative(8), rank=2)
    rows = truth.sample(200, seed=1)
    assert (truth.log_prob(rows) - model.log_prob(rows)).mean() < 2
