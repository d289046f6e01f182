"""`ts.fit`: what it chooses where the truth is known, and what it promises of any table."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import treesketch as ts


def mixed_table(count, seed=0):
    rng = np.random.default_rng(seed)
    kind = rng.integers(3, size=count)
    size = rng.lognormal(kind, 0.3)
    return pd.DataFrame(
        {
            "kind": np.array(["a", "b", "c"])[kind],
            "size": size.round(2),
            "angle": np.sin(size) + 0.1 * rng.normal(size=count),
            "visits": rng.poisson(20 * size),
        }
    )


def test_a_tree_gets_the_tree_model():
    truth = ts.spins.ising(nx.path_graph(20), 0.5)
    model = ts.fit(truth.sample(8000, seed=0))
    assert model.report.members == ["tree"]
    assert ts.total_variation(model, truth).value < 0.04


def test_a_loop_is_closed():
    truth = ts.spins.ising(nx.cycle_graph(12), 1.0)
    assert ts.total_variation(ts.fit(truth.sample(20_000, seed=0)), truth).value < 0.025


def test_a_sum_of_normals_gets_a_gaussian_leaf():
    parts = np.random.default_rng(0).normal(0, 10, (3000, 2))
    model = ts.fit(pd.DataFrame({"a": parts[:, 0], "b": parts[:, 1], "total": parts.sum(axis=1)}))
    drawn = model.sample(500, seed=0)
    assert model.report.members == ["spn"]
    assert (drawn["a"] + drawn["b"] - drawn["total"]).std() < 0.2


def test_it_is_as_good_as_every_other_fit_on_a_mixed_table():
    train, test = mixed_table(3000), mixed_table(3000, seed=1)
    ours = ts.fit(train).log_prob(test).mean()
    for fit in (ts.fit_graphical, ts.fit_ttns, ts.fit_latent, ts.fit_spn):
        assert ours > fit(train).log_prob(test).mean() - 0.05


def test_one_seed_gives_one_model_on_any_threads_and_it_is_saved_whole(tmp_path):
    table = mixed_table(1500).mask(np.random.default_rng(0).random((1500, 4)) < 0.1)
    first, second = (ts.fit(table, seed=3, threads=threads) for threads in (1, 3))
    first.save(tmp_path / "model.npz")
    loaded = ts.load(tmp_path / "model.npz")
    for other in (second, loaded):
        assert (other.log_prob(table) == first.log_prob(table)).all()
    assert loaded.report.candidates == first.report.candidates


def test_valid_rows_judge_and_are_never_trained_on():
    train, valid = mixed_table(2000), mixed_table(500, seed=1)
    model = ts.fit(train, valid=valid)
    assert model.report.held_out_rows == 500
    assert model.report.held_out_log_likelihood == pytest.approx(model.log_prob(valid).mean())


def test_more_effort_tries_more_and_loses_nothing():
    rng = np.random.default_rng(0)
    rows = rng.random((4000, 16)) < rng.beta(0.5, 0.5, (30, 16))[rng.integers(30, size=4000)]
    low, high = (ts.fit(rows[:2000], effort) for effort in (0.05, 2))
    assert len(high.report.candidates) > len(low.report.candidates)
    assert high.log_prob(rows[2000:]).mean() > low.log_prob(rows[2000:]).mean()


@pytest.mark.parametrize("count", [1, 2, 5, 20, 60])
@pytest.mark.parametrize("columns", [["size"], ["kind"], ["kind", "size", "angle", "visits"]])
def test_tiny_tables_fit(count, columns):
    table = mixed_table(count)[columns]
    model = ts.fit(table)
    assert np.isfinite(model.log_prob(table)).all()
    assert model.sample(3, seed=0).dtypes.equals(table.dtypes)


def test_a_dask_table_gives_the_model_of_the_same_rows_in_memory():
    import dask.dataframe as dd

    table = mixed_table(1500)
    whole, streamed = (ts.fit(data) for data in (table, dd.from_pandas(table, npartitions=3)))
    assert streamed.log_prob(table).mean() == pytest.approx(whole.log_prob(table).mean(), abs=0.05)


@pytest.mark.parametrize(
    ("effort", "error"), [(0, ValueError), (1e9, ValueError), ("2", TypeError)]
)
def test_a_bad_effort_is_refused(effort, error):
    with pytest.raises(error, match="effort"):
        ts.fit([[0, 1], [1, 0]], effort)


def test_a_fit_that_would_not_fit_in_memory_is_refused_first():
    rows = np.random.default_rng(0).integers(40, size=(200, 30_000), dtype=np.uint8)
    with pytest.raises(ValueError, match="fewer states"):
        ts.fit_latent(rows, nx.path_graph(30_000), states=1024)


def test_the_version_is_known():
    assert ts.__version__[0].isdigit()
