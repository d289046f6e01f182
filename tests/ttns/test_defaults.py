"""`fit_ttns` when the library makes the choices, for the default and the signed network."""

import networkx as nx
import numpy as np
import pytest

import reference as ref
import treesketch as ts
from treesketch.sketches import Auto, Markov, Neighborhoods, Perturbative, Recursive


def divergence(model, truth, rows=4000):
    sample = truth.sample(rows, seed=99)
    return (truth.log_prob(sample) - model.log_prob(sample)).mean()


@pytest.mark.parametrize("sketch", [None, Auto()])
def test_auto_finds_the_edge_that_closes_a_ring(sketch):
    truth = ts.spins.ising(nx.cycle_graph(12), 1.0)
    model = ts.fit_ttns(truth.sample(2**15, seed=0), truth.tree, sketch=sketch)
    assert ts.relative_error(model, truth) < 0.03
    assert max(model.ranks.values()) == 4
    assert next(iter(model.report.missed_dependencies)) == (0, 11)
    assert model.report.ranks == model.ranks
    assert model.report.spectra[5, 4][0] == 1
    assert model.report.spectra[5, 4][3] > 5 * model.report.spectra[5, 4][4]
    assert "missed_dependencies" in str(model.report)
    if sketch:
        assert model.report.conditioning[4, 5] == pytest.approx(1 / model.report.spectra[4, 5][3])
        assert 0 <= model.report.guard_rate <= 1


@pytest.mark.parametrize(
    "graph",
    [nx.circular_ladder_graph(5), nx.wheel_graph(10), nx.petersen_graph(), nx.grid_2d_graph(3, 4)],
)
@pytest.mark.parametrize("sketch", [None, Auto()])
def test_auto_beats_the_tree_on_graphs_with_loops(graph, sketch):
    truth = ts.spins.ising(nx.convert_node_labels_to_integers(graph), 0.35)
    rows = truth.sample(2**14, seed=1)
    assert divergence(ts.fit_ttns(rows, sketch=sketch), truth) < 0.35 * divergence(
        ts.fit_graphical(rows), truth
    )


@pytest.mark.parametrize("sketch", [None, Auto()])
def test_auto_copes_with_many_categories(sketch):
    truth = ts.spins.clock(nx.cycle_graph(3), 21, 1.0)
    rows = truth.sample(2**15, seed=1)
    tree_model = ts.fit_graphical(rows, truth.tree)
    assert divergence(ts.fit_ttns(rows, truth.tree, sketch=sketch), truth) < 0.7 * divergence(
        tree_model, truth
    )


def test_a_true_tree_ends_at_the_tree_model_in_the_cores_too():
    rng = np.random.default_rng(0)
    tree, sizes = ref.random_tree(6, rng), rng.integers(2, 5, 6)
    truth = ts.spins.pairwise(
        {(a, b): rng.random((sizes[a], sizes[b])) ** 3 for a, b in tree.edges}
    )
    model = ts.fit_ttns(truth.sample(5000, seed=0), tree, sketch=Auto())
    assert model.report.floor == np.inf
    np.testing.assert_allclose(
        model.to_dense().ravel(), np.exp(model.log_prob(ref.all_rows(sizes)))
    )


@pytest.mark.parametrize("size", [1, 5, 40, 150, 600])
@pytest.mark.parametrize("sketch", [None, Auto(), Markov(2), Perturbative(5, "auto")])
def test_few_sorted_rows_are_never_worse_than_the_graphical_model(size, sketch):
    truth = ts.spins.ising(nx.cycle_graph(10), 0.8)
    rows = truth.sample(size, seed=size)
    rows = rows[np.lexsort(rows.T)]
    options = {"categories": dict.fromkeys(range(10), (-1, 1))}
    model = ts.fit_ttns(rows, truth.tree, sketch=sketch, **options)
    assert (
        divergence(model, truth)
        < divergence(ts.fit_graphical(rows, truth.tree, **options), truth) + 0.02
    )


@pytest.mark.parametrize("sketch", [Markov(2), Perturbative(10), Perturbative(10, "auto")])
def test_whitening_chooses_ranks_for_the_papers_sketches(sketch):
    path = nx.path_graph(8)
    truth = ts.spins.ising(nx.power(path, 2), 0.4, path)
    rows = truth.sample(2**15, seed=0)
    assert ts.relative_error(ts.fit_ttns(rows, path, sketch=sketch), truth) < 0.05


def test_epsilon_is_chosen_at_an_explicit_rank_too():
    truth = ts.spins.ising(nx.path_graph(8), 0.5)
    model = ts.fit_ttns(
        truth.sample(5000, seed=0), truth.tree, sketch=Perturbative(6, "auto"), rank=2
    )
    assert "auto" not in model.report.sketch
    assert ts.relative_error(model, truth) < 0.1


@pytest.mark.parametrize("sketch", [None, Markov(2), Perturbative(8, 1.0)])
def test_an_unsupported_rank_is_fitted_with_a_warning(sketch):
    truth = ts.spins.ising(nx.cycle_graph(8), 0.3)
    rows = truth.sample(20_000 if sketch else 3000, seed=0)
    rows[:, 7] = rows[:, 0]
    with pytest.warns(ts.RankWarning, match=r"edges .*\(3, 4\)"):
        model = ts.fit_ttns(
            rows[:, :7] if sketch else rows,
            nx.path_graph(7 if sketch else 8),
            sketch=sketch,
            rank=4 if sketch else 5,
        )
    assert model.ranks[3, 4] >= 4
    assert model.report.floor == 0.01


@pytest.mark.filterwarnings("error")
def test_a_supported_rank_gets_no_warning():
    truth = ts.spins.ising(nx.path_graph(30), 0.5)
    for sketch in (None, Markov(), Perturbative(6)):
        model = ts.fit_ttns(truth.sample(9000, seed=0), truth.tree, sketch=sketch, rank=2)
        assert set(model.ranks.values()) == {2}


@pytest.mark.parametrize(
    ("options", "together"),
    [
        ({}, False),
        ({}, True),
        ({"sketch": Auto()}, True),
        ({"rank": 4}, True),
        ({"sketch": Markov(2), "rank": 4}, True),
        ({"sketch": Perturbative(6, 3.0), "rank": 4}, False),
    ],
)
@pytest.mark.filterwarnings("ignore::treesketch.RankWarning")
def test_cells_missing_at_random_do_not_bias_the_fit(options, together):
    path = nx.path_graph(5)
    truth = ts.spins.ising(nx.power(path, 2), 0.4, path)
    rng = np.random.default_rng(0)
    rows = truth.sample(300_000, seed=0).astype(np.float32)
    holes = rng.random(rows.shape) < 0.25
    holes[:, 2] = holes[:, 1] if together else holes[:, 2]
    rows[holes] = np.nan
    assert ts.relative_error(ts.fit_ttns(rows, path, **options), truth) < 0.03


def test_a_star_works_by_default_and_is_refused_for_a_signed_network():
    rng = np.random.default_rng(0)
    hub = rng.integers(2, size=(4000, 1))
    rows = np.hstack([hub, hub ^ (rng.random((4000, 100)) < 0.2)])
    model = ts.fit_ttns(rows[:2000])
    assert max(degree for _, degree in model.tree.degree) <= 3
    assert (
        model.log_prob(rows[2000:]).mean()
        > ts.fit_graphical(rows[:2000]).log_prob(rows[2000:]).mean() - 0.02
    )
    assert max(dict(ts.fit_ttns(rows, nx.star_graph(100)).tree.degree).values()) <= 3
    for options in (
        {"sketch": Auto()},
        {"sketch": Markov(), "rank": 2},
        {"sketch": Perturbative()},
        {"sketch": Markov(3)},
    ):
        with pytest.raises(ValueError, match=r"node 0, which has 100 neighbours.*max_degree=3"):
            ts.fit_ttns(rows, nx.star_graph(100), **options)


def test_hundreds_of_categories_in_several_columns():
    rng = np.random.default_rng(0)
    first = rng.integers(300, size=20_000)
    rows = np.stack(
        [first, *((first + rng.integers(3, size=(3, 20_000))) % 300), first % 2], axis=1
    )
    model = ts.fit_ttns(rows[:15_000])
    assert (
        model.log_prob(rows[15_000:]).mean()
        >= ts.fit_graphical(rows[:15_000]).log_prob(rows[15_000:]).mean()
    )
    assert model.marginal([0, 1]).sum() == pytest.approx(1)


@pytest.mark.parametrize("options", [{}, {"sketch": Perturbative(5), "rank": 2}])
def test_one_seed_gives_one_result_for_any_number_of_threads(options):
    truth = ts.spins.ising(nx.cycle_graph(20), 0.8)
    rows, weights = truth.sample(30_000, seed=0), np.random.default_rng(0).random(30_000)
    one, three = (ts.fit_ttns(rows, weights=weights, threads=n, **options) for n in (1, 3))
    for a, b in zip(one.cores, three.cores, strict=True):
        np.testing.assert_array_equal(a, b)


def test_counts_equal_repetition_and_weights_have_no_scale():
    rows = ts.spins.ising(nx.cycle_graph(6), 0.6).sample(5000, seed=0)
    distinct, counts = np.unique(rows, axis=0, return_counts=True)
    options = {"sketch": Markov(), "rank": 2}
    counted = ts.fit_ttns(np.vstack([distinct, [7] * 6]), counts=[*counts, 0], **options)
    np.testing.assert_allclose(counted.log_prob(rows), ts.fit_ttns(rows, **options).log_prob(rows))
    small, large = (ts.fit_ttns(distinct, weights=scale * counts) for scale in (1e-200, 1e200))
    np.testing.assert_allclose(small.log_prob(rows), large.log_prob(rows))
    by_default = ts.fit_ttns(distinct, counts=counts)
    assert by_default.log_prob(rows).mean() == pytest.approx(
        ts.fit_ttns(rows).log_prob(rows).mean(), abs=0.01
    )


ROWS = np.random.default_rng(0).integers(2, size=(50, 4))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"tree": nx.cycle_graph(4)}, ValueError, "cycle through"),
        ({"tree": [(0, 1), (1, 0), (2, 3)]}, ValueError, "cycle through"),
        ({"tree": nx.path_graph(3)}, ValueError, "does not reach column 3"),
        ({"tree": nx.path_graph(5)}, ValueError, "names 4, which is not a column"),
        ({"tree": 3}, TypeError, "networkx graph"),
        ({"root": "a"}, ValueError, "root names 'a'"),
        ({"rank": 0}, ValueError, "rank is 0"),
        ({"rank": 1.5}, TypeError, "rank is 1.5"),
        ({"tree": nx.path_graph(4), "rank": {(0, 2): 1}}, ValueError, "not an edge"),
        (
            {"tree": nx.path_graph(4), "rank": {(1, 0): 1}},
            ValueError,
            r"no entry for the edge \(1, 2\)",
        ),
        ({"threshold": -1}, ValueError, "threshold is -1"),
        ({"sketch": "markov"}, TypeError, "sketch is 'markov'"),
        ({"sketch": Neighborhoods({0: [9]})}, ValueError, "nodes names 9"),
        ({"sketch": Recursive([np.ones((2, 2))], [])}, ValueError, "left_cores has 1 cores"),
        ({"weights": -np.ones(50)}, ValueError, "weights is -1.0 in row 0"),
        ({"weights": np.zeros(50)}, ValueError, "weight of 0"),
        ({"weights": np.ones(3)}, ValueError, r"shape \(3,\)"),
        ({"counts": np.full(50, 0.5)}, ValueError, "fractions go in weights"),
        ({"threads": 0}, ValueError, "threads is 0"),
        ({"seed": -1}, ValueError, "seed is -1"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        ts.fit_ttns(ROWS, **options)


@pytest.mark.parametrize("sketch", [None, Markov(), Perturbative(4, "auto")], ids=repr)
def test_a_rank_warning_points_at_the_callers_line(sketch):
    coins = np.random.default_rng(0).integers(2, size=(500, 4))
    with pytest.warns(ts.RankWarning) as caught:
        ts.fit_ttns(coins, sketch=sketch, rank=2)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("seed", range(20))
def test_few_rows_of_rare_values_end_at_the_graphical_model_or_better(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(3200, 3)) @ rng.normal(size=(3, 20)) > 4 * rng.random(20)
    train, test = rows[:200], rows[200:]
    tree_model = ts.fit_graphical(train).log_prob(test).mean()
    assert ts.fit_ttns(train).log_prob(test).mean() >= tree_model - 1e-9
