"""Tables on which a default `fit_spn` can easily go wrong."""

import numpy as np
import pandas as pd
import pytest

import treesketch as ts
from spn.networks import with_holes
from treesketch.model.fitting import fitting
from treesketch.spn import Categorical, Gaussian, Product, Sum, structure
from treesketch.spn.fit import spn_candidates


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("labels", "rows", "holes"), [(50, 500, 0), (500, 5000, 0), (300, 5000, 0.1)]
)
def test_columns_of_many_labels_stay_linked(rng, labels, rows, holes):
    zips = rng.integers(labels, size=rows)
    frame = pd.DataFrame({"zip": zips, "city": zips // 2, "coin": rng.integers(2, size=rows)})
    frame = frame.astype(str).mask(rng.random(frame.shape) < holes)
    sample = ts.fit_spn(frame).sample(4000, seed=0).astype(int)
    assert (sample.zip // 2 == sample.city).mean() > 0.95


def test_unrelated_columns_of_many_labels_stay_apart(rng):
    model = ts.fit_spn(rng.integers(1000, size=(20_000, 3)), categories=1000)
    assert model.e == 3


def test_a_noisy_link_between_many_labels_generalises(rng):
    hidden = rng.integers(100, size=(6000, 1))
    rows = np.where(rng.random((6000, 4)) < 0.7, hidden, rng.integers(100, size=(6000, 4)))
    copies = np.where(rows[5000:, :, None] == np.arange(100), 0.703, 0.003)
    best = np.log(copies.prod(axis=1).mean(axis=1)).mean()
    model = ts.fit_spn(rows[:5000], categories=100)
    assert model.log_prob(rows[5000:]).mean() > best - 1.2


def test_smoothing_keeps_each_columns_frequencies(rng):
    chances = 1 / np.arange(1, 401)
    zips = rng.choice(400, 3000, p=chances / chances.sum())
    rows = np.c_[zips, zips // 4, zips // 40, (zips > 300) & (rng.random(3000) < 0.5)]
    model = ts.fit_spn(rows, continuous=False)
    for k in range(4):
        counts = np.unique(rows[:, k], return_counts=True)[1]
        assert (np.abs(3000 * model.marginal([k]) - counts) < 0.5 * np.sqrt(counts)).all()


def test_a_given_structure_is_smoothed_towards_the_frequencies_unless_told_a_number():
    rows, leaf = np.array([[0]] * 9 + [[1]]), ts.SPN(Categorical(0, np.full(4, 0.25)))
    told = ts.fit_spn(rows, leaf, smoothing=2).root.probabilities
    np.testing.assert_allclose(told, np.array([9.5, 1.5, 0.5, 0.5]) / 12)
    np.testing.assert_allclose(ts.fit_spn(rows, leaf).marginal([0]), [0.9, 0.1, 0, 0], atol=0.005)


@pytest.mark.parametrize("seed", range(4))
def test_cells_hidden_according_to_another_column(seed):
    rng = np.random.default_rng(seed)
    a = rng.integers(2, size=50_000)
    b = np.where((a == 1) & (rng.random(len(a)) < 0.9), np.nan, a ^ (rng.random(len(a)) < 0.2))
    model = ts.fit_spn(np.c_[a, b], seed=seed)
    assert model.marginal([0])[1] == pytest.approx(a.mean(), abs=1e-3)
    for value in 0, 1:
        expected = np.nanmean(b[a == value])
        assert model.marginal([1], {0: value})[1] == pytest.approx(expected, abs=3e-3)


@pytest.mark.parametrize("large", [False, True])
def test_a_chain_with_half_its_cells_hidden(rng, monkeypatch, large):
    if large:  # As if no pass over all rows could be afforded.
        for name, value in [("_MOST_WORK", 1), ("_SAMPLE_WORK", 1), ("_FEWEST_SAMPLED_ROWS", 3000)]:
            monkeypatch.setattr(structure, name, value)
    flips = np.c_[rng.random(20_000) < 0.5, rng.random((20_000, 19)) < 0.1]
    model = ts.fit_spn(with_holes(flips.cumsum(axis=1) % 2, rng, 0.5), trees=1)
    stays = [model.marginal([k + 1], {k: 1})[1] for k in range(19)]
    np.testing.assert_allclose(stays, 0.9, atol=0.025)
    assert np.mean(stays) == pytest.approx(0.9, abs=0.005)
    assert model.report.iterations > 1


@pytest.mark.parametrize(
    ("coins", "bystanders", "size"), [(2, 0, 2), (2, 8, 2), (5, 0, 2), (2, 1, 5)]
)
def test_a_dependence_that_no_pair_shows(rng, coins, bystanders, size):
    free = rng.integers(size, size=(2000, coins + bystanders))
    model = ts.fit_spn(np.c_[free[:, :coins].sum(axis=1) % size, free])
    sample = model.sample(2000, seed=0)
    assert (sample[:, 1 : 1 + coins].sum(axis=1) % size == sample[:, 0]).mean() > 0.98


@pytest.mark.parametrize("holes", [0, 0.1])
def test_a_sum_of_two_columns_is_one_leaf_and_holds(rng, holes):
    parts = rng.normal(0, 10, (3000, 2))
    model = ts.fit_spn(with_holes(np.c_[parts, parts.sum(axis=1)], rng, holes))
    assert isinstance(model.root, Gaussian)
    assert np.abs(model.sample(1000, seed=0) @ [1, 1, -1]).max() < 0.1


def test_many_normal_columns_without_a_complete_row_are_one_leaf(rng):
    rows = rng.normal(size=(1500, 2)) @ rng.normal(size=(2, 30)) + rng.normal(size=(1500, 30))
    model = ts.fit_spn(with_holes(rows, rng, 0.15))
    np.testing.assert_allclose(model.root.covariance, np.cov(rows.T), atol=0.25)


@pytest.mark.parametrize("given", [False, True])
def test_one_wild_cell_harms_no_other_row(rng, given):
    clean = np.c_[rng.normal(4 * rng.integers(2, size=4000)), rng.normal(size=4000)]
    clean[:, 1] += clean[:, 0]
    wild = clean.copy()
    wild[0, 0] = 1e8
    leaves = [Gaussian([0, 1], [0, 0], np.eye(2)) for _ in range(3)]
    shape = ts.SPN(Sum(leaves, [0.25, 0.25, 0.5])) if given else None
    before, after = (ts.fit_spn(rows, shape).log_prob(clean[1:]).mean() for rows in (clean, wild))
    assert after > before - 0.02


def test_the_report_traces_em_whenever_it_ran(rng):
    rows = rng.integers(2, size=(500, 1)) ^ (rng.random((500, 6)) < 0.2)
    scores = ts.fit_spn(rows, iterations=5).report.log_likelihood
    assert len(scores) == 5
    assert scores[0] < scores[-1] < 0
    assert "log_likelihood" not in ts.fit_spn(rows, iterations=0).report


def test_a_candidate_never_sees_the_held_out_rows(rng):
    rows = rng.integers(2, size=(1000, 1)) ^ (rng.random((1000, 6)) < 0.2)
    with fitting(rows) as fit:
        (candidate,) = spn_candidates(fit)
        model, held_out = candidate.finish(), fit.split.held_out
    assert model.report.rows == 1000
    assert 0 < model._log_prob(held_out).mean() - candidate.log_probs.mean() < 0.3


def test_a_far_condition_gives_one_answer():
    parts = [
        Product([Categorical(0, [p, 1 - p]), Gaussian(1, 0, s)]) for p, s in [(0.9, 1), (0.2, 2)]
    ]
    model = ts.SPN(Sum(parts, [0.5, 0.5]))
    np.testing.assert_allclose(model.posteriors([[np.nan, 1e9]])[0], [[0.2, 0.8]])
    np.testing.assert_allclose(model.marginal([0], {1: 1e9}), [0.2, 0.8])
