"""Which number columns get Gaussian leaves, and that samples of all of them are valid."""

import numpy as np
import pandas as pd
import pytest

import treesketch as ts
from treesketch.model.fitting import fitting
from treesketch.spn import Gaussian, fit
from treesketch.spn.fit import spn_candidates


def people(rows, seed=0):
    rng = np.random.default_rng(seed)
    age = 17 + rng.poisson(rng.gamma(3, 7, rows))
    return pd.DataFrame(
        {
            "age": age,
            "gain": np.where(rng.random(rows) < 0.92, 0, rng.integers(100, 20_000, rows)),
            "wait": rng.exponential(age / 40),
            "height": rng.normal(170, 8, rows).astype(np.float32),
            "balance": rng.normal(10 * age, 500).round(2),
            "joined": pd.Timestamp("2020-01-01")
            - pd.to_timedelta(20 * age + rng.integers(99, size=rows), "D"),
            "retired": np.where(age + rng.normal(0, 3, rows) > 60, "yes", "no"),
        }
    )


@pytest.fixture(scope="module")
def frame():
    return people(3000)


@pytest.fixture(scope="module")
def model(frame):
    return ts.fit_spn(frame)


def test_only_smooth_real_columns_are_gaussian(model):
    kinds = model.report.columns
    assert [name for name in kinds if kinds[name] == "Gaussian"] == ["height", "balance"]
    assert model.report.real_columns == list(model.columns[:-1])


def test_samples_are_valid(frame, model):
    sample = model.sample(20_000, seed=0)
    assert (sample.dtypes == frame.dtypes).all()
    assert sample[["age", "gain", "wait"]].min().min() >= 0
    assert (sample.gain == 0).mean() == pytest.approx((frame.gain == 0).mean(), abs=0.01)
    np.testing.assert_array_equal(sample.balance, sample.balance.round(2))
    assert (sample.joined == sample.joined.dt.normalize()).all()
    assert sample.age.corr(sample.joined.astype("int64")) < -0.96
    assert not sample.wait.isin(frame.wait).any()


def test_new_numbers_score_finitely_and_lower_the_farther_they_lie(frame, model):
    assert np.isfinite(model.log_prob(people(1000, seed=1))).all()
    for column in "age", "height":
        scores = model.log_prob(frame.iloc[[0, 0, 0]].assign(**{column: [180, 400, 4000]}))
        assert scores[0] > scores[1] > scores[2] > -np.inf


def test_cells_and_gaussians_together_integrate_to_one():
    rng = np.random.default_rng(0)
    counts = rng.poisson(60, 2000)
    model = ts.fit_spn(pd.DataFrame({"count": counts, "level": rng.normal(counts / 10 - 6)}))
    grid = np.meshgrid(np.arange(200), np.arange(-8, 8, 0.01))
    rows = pd.DataFrame({"count": grid[0].ravel(), "level": grid[1].ravel()})
    assert 0.01 * np.exp(model.log_prob(rows)).sum() == pytest.approx(1, abs=1e-4)


def test_the_trace_of_em_is_in_the_units_of_log_prob(frame):
    model = ts.fit_spn(frame, trees=1, iterations=8, smoothing=0.5)
    assert model.report.log_likelihood[-1] == pytest.approx(model.log_prob(frame).mean(), abs=0.02)


def test_a_candidate_scores_values_and_not_cells(frame, model):
    with fitting(frame) as table:
        (candidate,) = spn_candidates(table)
    fresh = model.log_prob(people(3000, seed=1)).mean()
    assert candidate.log_probs.mean() == pytest.approx(fresh, abs=0.6)


def test_known_cells_stay_exact_beside_filled_ones(frame):
    stamps = pd.array(1_700_000_000_000_000_001 + 977 * frame.age + np.arange(3000) % 7, "Int64")
    holed = frame.assign(stamp=stamps).mask(np.random.default_rng(0).random((3000, 8)) < 0.1)
    filled = ts.fit_spn(holed).impute(holed)
    assert filled.notna().all().all()
    pd.testing.assert_frame_equal(filled.where(holed.notna()), holed)


@pytest.mark.parametrize("labels", [50, 150, 500])
def test_integer_codes_fit_as_well_as_text(labels):
    rng = np.random.default_rng(0)
    zips = rng.integers(labels, size=6000)
    codes = pd.DataFrame({"zip": 10_000 + 7 * zips, "city": rng.permutation(labels)[zips] // 5})
    codes["city"] = codes.city.astype(str)
    as_integers, as_text = (
        ts.fit_spn(table[:5000]).log_prob(table[5000:], unknown="missing").mean()
        for table in (codes, codes.astype(str))
    )
    assert as_integers > as_text - 0.05


def test_a_fitted_network_keeps_its_cells_for_new_rows(model):
    older = people(2000, seed=2).query("age > 40")
    again = ts.fit_spn(older, model, warm_start=True, iterations=3)
    assert again.categories == model.categories
    assert again.log_prob(older).mean() > model.log_prob(older).mean() + 0.3


def test_holes_as_outcomes_are_sampled(frame):
    holed = frame.assign(height=frame.height.mask(frame.retired == "yes"))
    sample = ts.fit_spn(holed, missing="outcome").sample(2000, seed=0)
    assert (sample.height.isna() == (sample.retired == "yes")).mean() > 0.97


@pytest.mark.parametrize("given", [False, True])
def test_a_wild_cell_that_the_start_never_saw_widens_nothing(monkeypatch, given):
    monkeypatch.setattr(fit, "_STRUCTURE_ROWS", 200)
    monkeypatch.setattr(fit, "_START_CELLS", 0)
    rows = np.random.default_rng(0).normal(size=(20_000, 1))
    rows[7] = 1e8
    model = ts.fit_spn(rows, ts.SPN(Gaussian(0, 0, 1)) if given else None)
    assert model.log_prob(rows[8:]).mean() == pytest.approx(-1.419, abs=0.02)
