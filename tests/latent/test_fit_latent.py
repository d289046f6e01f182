import threading

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import treesketch as ts
from latent_reference import dense_distribution
from treesketch import _core
from treesketch._util.jobs import Jobs
from treesketch._util.runtime import using_threads
from treesketch.latent import budget
from treesketch.model import held_out


def clusters(count, seed, width=10, size=2):
    """Rows from four hidden classes, and the mean log-probability that the truth gives them."""
    distributions = np.random.default_rng(0).dirichlet(np.full(size, 0.5), (4, width))
    rng = np.random.default_rng(seed)
    cumulative = distributions.cumsum(axis=2)[rng.integers(4, size=count), :, :-1]
    rows = (cumulative < rng.random((count, width, 1))).sum(axis=2)
    return rows, np.log(distributions[:, np.arange(width), rows].prod(axis=2).mean(axis=0)).mean()


@pytest.fixture(scope="module")
def rows():
    return clusters(6000, seed=1)[0]


def loss(model, **options):
    """An estimate of the KL divergence from the truth."""
    test, best = clusters(10_000, seed=2, **options)
    return best - model.log_prob(test).mean()


def test_hidden_classes_are_learned(rows):
    model = ts.fit_latent(rows)
    assert loss(model) < 0.03
    assert loss(ts.fit_graphical(rows)) > 0.15
    assert dense_distribution(model).sum() == pytest.approx(1, abs=1e-12)


def test_a_mixture_is_at_least_as_good_as_its_average_member(rows):
    mixture = ts.fit_latent(rows, states=8, trees=3)
    assert isinstance(mixture, ts.Mixture)
    assert mixture.weights.sum() == pytest.approx(1)
    assert loss(mixture) < np.mean([loss(member) for member in mixture.members]) < 0.04
    assert len(mixture.report.history) == 3


def test_tree_data_get_the_tree_model():
    flips = np.random.default_rng(0).random((4000, 12)) < 0.2
    model = ts.fit_latent(np.logical_xor.accumulate(flips, axis=1))
    assert model.report.start == "tree"
    assert set(model.states.values()) == {1}


def test_the_given_tree_and_states_are_used(rows):
    model = ts.fit_latent(rows, nx.path_graph(10), states=6)
    assert nx.utils.edges_equal(model.tree.edges, nx.path_graph(10).edges)
    assert list(model.states.values()) == [6] * 9 + [1]


def test_valid_is_scored_and_never_trained_on(rows):
    valid = clusters(500, seed=3)[0]
    model = ts.fit_latent(rows, states=8, valid=valid)
    score = model.log_prob(valid).mean()
    assert model.report.held_out_log_likelihood == pytest.approx(score, abs=1e-12)
    assert score - 0.02 < max(model.report.history) < score + 1e-4


def test_missing_cells_go_through_em():
    rows = clusters(20_000, seed=1)[0].astype(float)
    rows[np.random.default_rng(0).random(rows.shape) < 0.4] = np.nan
    assert loss(ts.fit_latent(rows, states=8)) < 0.03


def test_counts_stand_for_repeated_rows():
    distinct, counts = np.unique(clusters(100_000, seed=1)[0], axis=0, return_counts=True)
    assert loss(ts.fit_latent(distinct, states=16, counts=counts)) < 0.01


def test_weights_are_followed_and_their_scale_is_not(rows):
    noise = np.random.default_rng(0).integers(2, size=rows.shape)
    both, weights = np.vstack([noise, rows]), np.repeat([0.0, 1.0], len(rows))
    model = ts.fit_latent(both, states=8, weights=weights)
    assert loss(model) < 0.03
    scaled = ts.fit_latent(both, states=8, weights=weights * 2.0**-60)
    np.testing.assert_array_equal(scaled.log_prob(rows), model.log_prob(rows))


@pytest.mark.parametrize("size", [21, 200])
def test_many_categories_back_off(size):
    rows = clusters(3000, seed=1, width=5, size=size)[0]
    latent, plain = (fit(rows, categories=size) for fit in (ts.fit_latent, ts.fit_graphical))
    assert loss(latent, width=5, size=size) < loss(plain, width=5, size=size) - 0.2


def test_rows_beyond_the_sample_are_counted_in_a_full_pass(monkeypatch):
    monkeypatch.setattr(held_out, "_SAMPLE_ROWS", (1000, 1000))
    rows = clusters(30_000, seed=1)[0]
    whole, part = (ts.fit_latent(table, states=8) for table in (rows, rows[:1000]))
    assert whole.report.held_out_rows == 100
    assert loss(whole) < 0.6 * loss(part)


@pytest.mark.parametrize("kind", ["memory map", "dask"])
def test_streamed_rows_fit_as_well_as_rows_in_memory(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "_EM_ROWS", (4000, 4000))
    rows = clusters(20_000, seed=1)[0]
    np.save(tmp_path / "rows.npy", rows)
    table = np.load(tmp_path / "rows.npy", mmap_mode="r")
    if kind == "dask":
        table = pytest.importorskip("dask.array").from_array(rows, chunks=(3000, -1))
    mixture = ts.fit_latent(table, states=8, trees=2)
    assert mixture.report.rows == 20_000
    assert loss(mixture) < 0.02
    np.testing.assert_allclose(
        dense_distribution(ts.fit_graphical(table)), dense_distribution(ts.fit_graphical(rows))
    )


@pytest.mark.parametrize("trees", [1, 2])
def test_one_seed_gives_one_model_for_any_threads(trees):
    rows = clusters(3000, seed=1, width=40)[0]
    first, second, other = (
        ts.fit_latent(rows, states=16, trees=trees, threads=threads, seed=seed).log_prob(rows)
        for threads, seed in [(1, None), (2, None), (1, 5)]
    )
    np.testing.assert_array_equal(first, second)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("options", [{}, {"states": 1}, {"states": 3}, {"trees": 2}])
@pytest.mark.parametrize(
    "table",
    [
        [[0, 1, 1]],
        [[0], [1], [2]] * 40,
        [[7, 7]] * 50,
        [[0, 5, 1], [1, 5, 2], [1, 5, 3]] * 30,
        [[0, np.nan, 1], [np.nan, 1, np.nan], [1, np.nan, 0], [np.nan] * 3] * 30,
    ],
    ids=["one row", "one column", "one value", "a constant column", "pairs never seen"],
)
def test_degenerate_tables_give_a_distribution(table, options):
    distribution = dense_distribution(ts.fit_latent(np.array(table), **options))
    assert distribution.sum() == pytest.approx(1)
    assert distribution.min() > 0


@pytest.mark.parametrize("fit", [ts.fit_graphical, ts.fit_latent])
def test_labels_absent_and_independent_columns_are_kept(fit, rows):
    frame = pd.DataFrame(np.where(rows, "yes", "no")).add_prefix("q")
    frame["die"] = np.random.default_rng(0).integers(1, 4, len(frame))
    model = fit(frame, categories={"die": [1, 2, 3, 4]})
    assert "die" in model.tree
    assert 0 < model.marginal(["die"])[3] < 0.005
    assert set(model.sample(50, {"die": 2}, seed=0)["q0"]) <= {"yes", "no"}


def test_a_star_needs_no_degree_cap():
    rows = clusters(2000, seed=1, width=101)[0]
    assert loss(ts.fit_latent(rows, nx.star_graph(100)), width=101) < 0.6


def test_progress_bars_show_only_when_asked(rows, capsys):
    ts.fit_latent(rows[:500], states=2)
    assert not capsys.readouterr().err
    ts.fit_latent(rows[:500], states=2, progress=True)
    assert "EM" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"states": 0}, ValueError, "states is 0"),
        ({"states": 2.5}, TypeError, "states is 2.5"),
        ({"states": 10**30}, ValueError, "pass at most"),
        ({"states": 4096, "trees": 4096}, ValueError, "fewer states or trees"),
        ({"trees": 0}, ValueError, "trees is 0"),
        ({"valid": np.empty((0, 10), int)}, ValueError, "valid has no rows"),
        ({"valid": np.zeros((5, 3), int)}, ValueError, "valid has 3 columns"),
        ({"tree": nx.cycle_graph(10)}, ValueError, "cycle"),
        ({"tree": nx.path_graph(9)}, ValueError, "does not reach column 9"),
    ],
)
def test_bad_arguments_are_refused(rows, options, error, message):
    with pytest.raises(error, match=message):
        ts.fit_latent(rows, **options)


def test_an_interrupted_fit_stops_its_other_runs():
    jobs, started, ended = Jobs(), threading.Event(), threading.Event()

    def interrupted():
        started.wait()
        raise KeyboardInterrupt

    def endless():
        try:
            for _ in jobs.epochs(10**12, "EM", False):
                started.set()
        finally:
            ended.set()

    with using_threads(2):
        if _core.thread_count() == 1:
            pytest.skip("built without threads")
        with pytest.raises(KeyboardInterrupt):
            jobs.run([interrupted, endless])
    assert ended.wait(30)
