"""What every tree fit must get right with default options: frequencies, links and missing cells."""

import tracemalloc

import networkx as nx
import numpy as np
import pytest

import reference as ref
import treesketch as ts
from latent_reference import dense_distribution, random_latent_tree, random_rows
from treesketch import _core
from treesketch._util.ragged import Ragged
from treesketch.latent import search
from treesketch.model import held_out
from treesketch.structure import spanning
from treesketch.structure.blurred_trees import BlurredTrees
from treesketch.structure.chow_liu import best_tree

every_fit = pytest.mark.parametrize("fit", [ts.fit_graphical, ts.fit_latent, ts.fit_ttns])


@every_fit
def test_a_link_between_hundreds_of_labels_stays_sharp(fit):
    zips = np.random.default_rng(0).integers(500, size=5000)
    drawn = fit(np.column_stack([zips, zips // 2]).astype(str)).sample(5000, seed=0).astype(int)
    assert (drawn[:, 1] == drawn[:, 0] // 2).mean() > 0.99


@every_fit
@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]])
def test_smoothing_keeps_a_skewed_columns_frequencies(fit, order):
    chances = 1 / np.arange(1, 601)
    zips = np.random.default_rng(0).choice(600, 10_000, p=chances / chances.sum())
    rows = np.column_stack([zips, zips // 4, zips // 40])[:, order]
    model = fit(rows)
    for k in range(3):
        assert model.marginal([k])[0] == pytest.approx((rows[:, k] == 0).mean(), abs=0.002)


@pytest.mark.parametrize("seed", range(10))
def test_the_default_tables_have_the_margins_of_the_counts(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 30, 5)
    truth = random_latent_tree(rng, sizes, [1] * 5, zeros=0.5)
    rows = truth.sample(int(rng.integers(100, 1000)), seed=0)
    model = ts.fit_graphical(rows)
    assert min(table.min() for table in model.tables) > 0
    for k, column in enumerate(rows.T):
        shares = np.unique(column, return_counts=True)[1] / len(rows)
        np.testing.assert_allclose(model.marginal([k]), shares, rtol=1e-9)


def test_independent_columns_of_many_labels_are_smoothed_to_independence():
    rows = np.random.default_rng(0).integers(50, size=(4000, 2))
    assert ts.fit_graphical(rows).mutual_information(0, 1) < 0.005
    assert ts.fit_graphical(rows, smoothing=0).mutual_information(0, 1) > 0.3


def test_margins_within_noise_of_uniform_are_shrunk_and_odds_ratios_are_not():
    rows = ts.spins.ising(nx.path_graph(60), 0.5).sample(4000, seed=0)
    model, plain = (ts.fit_graphical(rows, nx.path_graph(60), s) for s in (None, 0))
    errors = [sum((m.marginal([k])[0] - 0.5) ** 2 for k in range(60)) for m in (model, plain)]
    assert errors[0] < 0.3 * errors[1]
    odds = [np.log(m.tables[7]).ravel() @ [1, -1, -1, 1] for m in (model, plain)]
    assert odds[0] == pytest.approx(odds[1], rel=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_the_expected_counts_of_holes_match_enumeration(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 4, 6)
    model = random_latent_tree(rng, sizes, [1] * 6)
    rows, weights, tree = random_rows(rng, sizes, 70, 0.5), rng.random(70), model._layout.tree
    distribution = dense_distribution(model)
    expected = [np.zeros(table.shape[::2]) for table in model.tables]
    for row, weight in zip(rows, weights, strict=True):
        posterior = ref.given(distribution, row) / ref.given(distribution, row).sum()
        seen_below = tree.subtree_sums(1.0 * ~np.isnan(row))
        for k, parent in enumerate(tree.parents):
            pair = [k] if parent < 0 else [parent, k]
            if seen_below[k] and np.isnan(row[pair]).any():
                expected[k] += weight * ref.margin(posterior, pair)
    codes = _core.Codes(sizes, np.where(np.isnan(rows), sizes, rows).astype(int).T)
    tables = Ragged(model._layout.starts, model._values)
    found = _core.expected_hole_counts(codes, weights, tree.parents, tables)
    np.testing.assert_allclose(found, Ragged.of_arrays(expected).values, atol=1e-12)


@every_fit
@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_cells_hidden_according_to_another_column_leave_no_bias(
    fit, order, is_streamed, monkeypatch
):
    rng = np.random.default_rng(0)
    a = rng.random(40_000) < 0.5
    b = np.where(a & (rng.random(40_000) < 0.9), np.nan, a ^ (rng.random(40_000) < 0.2))
    rows = np.column_stack([a, b])[:, order]
    if is_streamed:
        monkeypatch.setattr(held_out, "_SAMPLE_ROWS", (2000, 2000))
        rows = pytest.importorskip("dask.array").from_array(rows, chunks=(15_000, -1))
    joint = fit(rows).marginal(order)
    # The likelihood factorises, so its maximum is known.
    assert joint[1].sum() == pytest.approx(a.mean(), abs=0.002)
    best = [np.nanmean(b[~a]), np.nanmean(b[a])]
    np.testing.assert_allclose(joint[:, 1] / joint.sum(axis=1), best, atol=0.006)


@pytest.mark.parametrize("fit", [ts.fit_latent, ts.fit_ttns])
def test_a_loop_is_unbiased_by_cells_missing_at_random(fit):
    truth, rng = ts.spins.ising(nx.cycle_graph(5), 0.5), np.random.default_rng(0)
    rows = truth.sample(100_000, seed=0).astype(float)
    rows[:, 1:][rng.random((100_000, 4)) < np.where(rows[:, :1] > 0, 0.6, 0.05)] = np.nan
    assert ts.relative_error(fit(rows, nx.path_graph(5)), truth) < 0.03


@every_fit
def test_a_chain_with_half_its_cells_missing(fit):
    rng = np.random.default_rng(0)
    rows = np.logical_xor.accumulate(rng.random((30_000, 12)) < [0.5, *[0.1] * 11], axis=1)
    model = fit(np.where(rng.random(rows.shape) < 0.5, np.nan, rows))
    assert np.mean([model.marginal([k + 1], {k: 1})[1] for k in range(11)]) == pytest.approx(
        0.9, abs=0.004
    )


@pytest.mark.parametrize("fit", [ts.fit_latent, ts.fit_ttns])
@pytest.mark.parametrize(("width", "count"), [(3, 200), (3, 5000), (6, 5000)])
def test_the_parity_of_a_few_coins_is_found(fit, width, count):
    coins = np.random.default_rng(0).integers(2, size=(count, width - 1))
    drawn = fit(np.column_stack([coins, coins.sum(axis=1) % 2])).sample(2000, seed=0)
    assert (drawn.sum(axis=1) % 2 == 0).mean() > 0.99


@every_fit
def test_a_hidden_centre_learns_the_common_cause(fit):
    rng = np.random.default_rng(0)
    rows = rng.random((6000, 10)) < rng.choice([0.15, 0.7], size=(6000, 1))
    star = nx.Graph((k, "cause") for k in range(10))
    star.nodes["cause"]["hidden"] = True
    model, ones = fit(rows[:4000], star), rows[4000:].sum(axis=1)
    best = np.log(sum(p**ones * (1 - p) ** (10 - ones) for p in (0.15, 0.7)) / 2).mean()
    assert model.columns == tuple(range(10))
    assert model.log_prob(rows[4000:]).mean() > best - 0.02
    if fit is ts.fit_graphical:
        assert {model.states[k] for k in range(10)} == {1}
        with pytest.raises(ValueError, match="smoothing is 1, but tree has hidden nodes"):
            fit(rows, star, smoothing=1)


def test_em_stops_after_its_trial_where_the_tree_is_right(monkeypatch):
    monkeypatch.setattr(search, "race", None)
    rows = ts.spins.ising(nx.path_graph(30), 0.5).sample(8000, seed=0)
    assert ts.fit_latent(rows).report.start == "tree"


def test_blurred_trees_differ_and_stay_nearly_as_heavy():
    rng = np.random.default_rng(0)
    points = rng.random((200, 2))
    information = np.exp(-8 * np.linalg.norm(points[:, None] - points, axis=2)) * (1 - np.eye(200))
    best = best_tree(information)
    blurred = BlurredTrees(information, best).draw(rng)
    weights = [information[t.children, t.parents[t.children]].sum() for t in (blurred, best)]
    assert 0.8 * weights[1] < weights[0] < weights[1]


def test_a_mixture_of_a_wide_table_holds_one_matrix_of_pairs(monkeypatch):
    monkeypatch.setattr(spanning, "_SCAN_CELLS", 2**16)
    rows = np.random.default_rng(0).integers(2, size=(12, 3000))
    tracemalloc.start()
    mixture = ts.fit_latent(rows, states=1, trees=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(mixture.members) == 3
    assert peak < 1.5 * 4 * 3000**2
