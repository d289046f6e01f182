"""The default network is one distribution, whichever way it is asked, on any tree."""

import pickle

import networkx as nx
import numpy as np
import pytest

import reference as ref
import treesketch as ts
from factored_reference import random_factored_tree
from latent_reference import dense_distribution, random_latent_tree
from treesketch.ttns import algebra
from treesketch.ttns.latent_network import LatentNetwork
from treesketch.ttns.table_cores import CoreLayout


def rare_causes(count, width, seed=0):
    """Sparse rows with common causes, on which a signed network's guard acts often."""
    loadings = np.random.default_rng(0).normal(size=(2, width))
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(count, 2)) @ loadings + 0.3 * rng.normal(size=(count, width)) > 1) * 1


def contracted(network):
    """From the public cores. Hidden nodes come last, and have one category."""
    numbered = nx.convert_node_labels_to_integers(network.tree)
    return ref.contract(numbered, network.cores).reshape([*map(len, network.categories.values())])


def hidden_tree(width):
    """Pairs of columns under hidden nodes, which form a path."""
    tree = nx.Graph()
    tree.add_nodes_from([f"h{k}" for k in range(width // 2)], hidden=True)
    tree.add_edges_from((f"h{k // 2}", k) for k in range(width))
    nx.add_path(tree, [f"h{k}" for k in range(width // 2)])
    return tree


@pytest.mark.parametrize(
    "tree", [None, nx.star_graph(7), hidden_tree(8)], ids=["learned", "star", "hidden"]
)
def test_every_answer_of_a_default_fit_is_of_one_distribution(tree, tmp_path):
    model = ts.fit_ttns(rare_causes(3000, 8), tree)
    assert model.report.states > 1
    rows = ref.all_rows([2] * 8)
    distribution = np.exp(model.log_prob(rows)).reshape([2] * 8)
    assert distribution.sum() == pytest.approx(1, abs=1e-12)
    assert min(core.min() for core in model.cores) >= 0
    assert model.report.ranks == model.ranks and set(model.report.spectra) == set(model.ranks)
    for other in (contracted(model), model.to_dense(), model.evaluate(rows).reshape([2] * 8)):
        np.testing.assert_allclose(other, distribution, rtol=1e-9)

    row = np.array([1, np.nan, 0, np.nan, np.nan, 1, np.nan, np.nan])
    conditional = ref.given(distribution, row) / ref.given(distribution, row).sum()
    given = {0: 1, 2: 0, 5: 1}
    np.testing.assert_allclose(
        model.marginal([3, 1], given), ref.margin(conditional, [3, 1]), rtol=1e-9
    )
    np.testing.assert_allclose(model.posteriors(row)[4][0], ref.margin(conditional, [4]), rtol=1e-9)
    seen = ref.empirical(model.sample(40_000, given, seed=0), conditional.shape)
    assert np.abs(seen - conditional).max() < 0.01

    model.save(tmp_path / "model.npz")
    for copy in (ts.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert copy.ranks == model.ranks
        np.testing.assert_array_equal(copy.log_prob(rows), model.log_prob(rows))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("is_chained", [False, True])
def test_the_cores_spell_out_the_latent_tree(seed, is_chained):
    rng = np.random.default_rng(seed)
    width = 1 + seed % 8
    model = random_latent_tree(rng, rng.integers(1, 4, width), rng.integers(1, 4, width), 0.2)
    network = LatentNetwork(model, CoreLayout(model._layout, is_chained))
    np.testing.assert_allclose(contracted(network), dense_distribution(model), atol=1e-15)
    if is_chained:
        assert max(dict(network.tree.degree).values()) <= 3
    assert nx.utils.edges_equal(model.to_ttns().tree.edges, model.tree.edges)
    bare = ts.TTNS(network.tree, network.cores)
    assert ts.relative_error(model, bare) < 1e-12


@pytest.mark.parametrize("seed", range(4))
def test_the_algebra_of_two_latent_trees_matches_dense(seed, monkeypatch):
    sizes, states = [2, 3, 2, 1, 3, 2], np.random.default_rng(seed).integers(1, 4, (2, 6))
    a, b = (random_latent_tree(np.random.default_rng(seed), sizes, own) for own in states)
    x, y = dense_distribution(a), dense_distribution(b)
    assert ts.inner(a, b) == pytest.approx(np.vdot(x, y), rel=1e-12)
    error = np.linalg.norm(x - y) / np.linalg.norm(y)
    assert ts.relative_error(a, b) == pytest.approx(error, rel=1e-10)
    monkeypatch.setattr(algebra, "_MOST_DENSE", 0)
    assert ts.relative_error(a, b) == pytest.approx(error, rel=1e-7)


def test_a_node_with_a_hundred_neighbours_is_no_obstacle():
    rng = np.random.default_rng(0)
    rows = rng.integers(2, size=(400, 1)) ^ (rng.random((400, 101)) < 0.2)
    a, b = (ts.fit_graphical(part, nx.star_graph(100)) for part in (rows[:200], rows[200:]))
    network = a.to_ttns()
    bare = ts.TTNS(network.tree, network.cores)
    np.testing.assert_allclose(bare.log_prob(rows), a.log_prob(rows))
    hub, *leaves = ((s * t)[:, 0, :, 0] for s, t in zip(a.tables, b.tables, strict=True))
    expected = hub[0] @ np.prod([leaf.sum(axis=1) for leaf in leaves], axis=0)
    assert ts.inner(a, b) / expected == pytest.approx(1)
    assert ts.inner(bare, b) / expected == pytest.approx(1)


def test_a_large_latent_tree_is_compared_with_a_model_on_another_tree():
    rows = rare_causes(3000, 12)
    a, b = ts.fit_latent(rows, nx.star_graph(11), states=64), ts.fit_graphical(rows)
    x, y = (np.exp(model.log_prob(ref.all_rows([2] * 12))) for model in (a, b))
    assert ts.relative_error(a, b) == pytest.approx(np.linalg.norm(x - y) / np.linalg.norm(y))


def test_truncation_that_cuts_nothing_changes_nothing():
    rows = rare_causes(2000, 60)
    model = ts.fit_ttns(rows)
    for cut in (model.truncate(), model.truncate(rank=1000)):
        assert cut.report.truncation_error == 0
        np.testing.assert_array_equal(cut.log_prob(rows), model.log_prob(rows))


@pytest.mark.parametrize("options", [{"tolerance": 0.05}, {"rank": 2}])
def test_a_truncated_network_keeps_every_row_possible(options):
    rows = rare_causes(3000, 10)
    network = ts.fit_latent(rows, states=4).to_ttns()
    for source in (network, ts.TTNS(network.tree, network.cores)):
        cut = source.truncate(**options)
        assert cut.to_dense().min() < 0
        log_probs = cut.log_prob(ref.all_rows([2] * 10))
        assert np.isfinite(log_probs).all()
        assert np.exp(log_probs).sum() == pytest.approx(1)


def test_valid_rows_judge_the_fit_and_are_not_trained_on():
    rows, valid = rare_causes(2000, 10), rare_causes(500, 10, seed=1)
    model = ts.fit_ttns(rows, valid=valid)
    assert model.report.held_out_log_likelihood == pytest.approx(model.log_prob(valid).mean())
    assert model.report.held_out_log_likelihood > model.report.tree_log_likelihood + 0.1


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sketch": ts.sketches.Auto()},
        {"rank": 2},
        {"sketch": ts.sketches.Markov(), "rank": 2},
        {"sketch": ts.sketches.Neighborhoods({}), "rank": 2},
        {"sketch": ts.sketches.Perturbative(4, 1.0), "rank": 2},
    ],
    ids=str,
)
def test_a_tree_with_hidden_nodes_is_recovered(options, tmp_path):
    tree, rng = hidden_tree(6), np.random.default_rng(0)
    causes = np.logical_xor.accumulate(rng.random((40_000, 3)) < [0.5, 0.15, 0.15], axis=1)
    rows = (np.repeat(causes, 2, axis=1) ^ (rng.random((40_000, 6)) < 0.1)) * 1
    model = ts.fit_ttns(rows, tree, **options)
    assert model.columns == tuple(range(6)) and model.tree.nodes["h1"]["hidden"]
    assert np.abs(model.to_dense() - ref.empirical(rows, [2] * 6)).sum() < 0.04
    np.testing.assert_allclose(contracted(model), model.to_dense(), atol=1e-12)
    assert model.sample(5).shape == (5, 6)
    model.truncate(rank=2).save(tmp_path / "cut.npz")
    assert ts.relative_error(ts.load(tmp_path / "cut.npz"), model) < 0.05
    assert ts.relative_error(ts.TTNS(model.tree, model.cores), model) < 1e-10


def test_a_sketcher_takes_hidden_nodes():
    tree, rows = hidden_tree(4), rare_causes(2000, 4)
    summed = ts.Sketcher(tree, ts.sketches.Markov(), 2).update(rows[:900]).update(rows[900:])
    whole = ts.fit_ttns(rows, tree, sketch=ts.sketches.Markov(), rank=2)
    np.testing.assert_allclose(summed.solve(rank=2).to_dense(), whole.to_dense(), atol=1e-10)


def test_an_old_network_whose_guard_answered_alone_keeps_its_scores():
    rows = rare_causes(500, 6)
    star = ts.fit_graphical(rows, nx.star_graph(5))
    state = {
        "parents": np.arange(-1, 5, dtype=np.int32),
        "ranks": np.ones(6, np.int32),
        "cores": np.full(12, 0.5),
        "guard_parents": star._layout.tree.parents,
        "guard": star._values,
        "floor": np.empty(0),
    }
    model = ts.TTNS._from_state(star._schema, state, star.report)
    np.testing.assert_array_equal(model.log_prob(rows), star.log_prob(rows))


def test_a_network_of_factored_tables_is_saved_as_its_factors(tmp_path):
    latent = random_factored_tree(np.random.default_rng(0), [3, 2, 4], [0, 3], hidden=1)
    latent.to_ttns().save(tmp_path / "network.npz")
    network = ts.load(tmp_path / "network.npz")
    assert type(network._latent) is type(latent)
    np.testing.assert_allclose(contracted(network), latent.marginal([0, 1, 2]), rtol=1e-6)
