"""Number columns through every fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import treesketch as ts
from treesketch.model.fitting import fitting
from treesketch.model.resolution import fine_cells, plain_cells, with_reals

every_fit = pytest.mark.parametrize(
    "fit", [ts.fit_graphical, ts.fit_ttns, ts.fit_latent, ts.fit_spn]
)


def shop(rows, seed=0):
    rng = np.random.default_rng(seed)
    days = rng.integers(1000, size=rows)
    return pd.DataFrame(
        {
            "day": (pd.Timestamp("2020") + pd.to_timedelta(days, "D")).where(
                rng.random(rows) > 0.1
            ),
            "sales": (days + rng.normal(300, 60, rows)).round(2),
            "refund": np.where(rng.random(rows) < 0.9, 0, rng.integers(1, 5000, rows)),
            "till": rng.integers(1, 5, rows),
        }
    )


@every_fit
def test_a_trend_over_dates_is_kept_and_new_values_score(fit):
    frame = shop(1500)
    model = fit(frame)
    drawn = model.sample(5000, seed=0)
    assert drawn.dtypes.equals(frame.dtypes)
    assert drawn.day.astype("int64").corr(drawn.sales) > 0.93
    assert (drawn.day == drawn.day.dt.normalize()).all()
    assert_array_equal(drawn.sales, drawn.sales.round(2))
    assert drawn.refund.min() == 0 and (drawn.refund == 0).mean() == pytest.approx(0.9, abs=0.03)
    assert set(drawn.till) == {1, 2, 3, 4}
    later = shop(200, seed=1).assign(day=pd.Timestamp("2031"), till=9)
    assert np.isfinite(model.log_prob(later)).all()
    errors = (model.impute(frame.assign(day=pd.NaT)).day - frame.day).dt.days
    assert errors.std() < 80


@every_fit
def test_whole_number_codes_fit_as_well_as_text(fit):
    rng = np.random.default_rng(0)
    zips, towns = np.sort(rng.choice(10**5, 300, replace=False)), rng.integers(40, size=300)
    picked = rng.integers(300, size=5000)
    frame = pd.DataFrame({"zip": zips[picked], "town": towns[picked].astype(str)})
    text = frame.astype({"zip": str})
    model = fit(frame[:4000])
    assert (
        model.log_prob(frame[4000:]).mean() > fit(text[:4000]).log_prob(text[4000:]).mean() - 0.02
    )
    for rows in (model.sample(3000, seed=0), model.impute(frame[:99].assign(zip=np.nan))):
        assert rows.zip.isin(zips).all()
        assert (towns[np.searchsorted(zips, rows.zip)].astype(str) == rows.town).mean() > 0.95


@every_fit
def test_holes_as_an_outcome(fit):
    rng = np.random.default_rng(0)
    owns = rng.random(2000) < 0.6
    frame = pd.DataFrame({"owns": owns, "car": np.where(owns, rng.normal(50, 5, 2000), np.nan)})
    model = fit(frame, missing="outcome")
    drawn = model.sample(2000, seed=0)
    assert (drawn.car.isna() != drawn.owns).mean() > 0.98
    assert model.marginal("owns", {"car": None})[0] > 0.98
    assert model.marginal("owns", {})[0] == pytest.approx(0.4, abs=0.03)
    filled = model.impute(frame.assign(owns=None))
    assert (filled.owns == owns).all() and filled.car.between(25, 75).all()


def test_every_resolution_holds_out_the_same_rows():
    frame = shop(3000).assign(row=np.random.default_rng(0).normal(size=3000))
    with fitting(frame) as fit:
        reals = with_reals(fit, [4])
        values = frame[frame.row.isin(reals.split.held_out.reals[0])]
        for other in (fit, plain_cells(fit), fine_cells(fit, 64), plain_cells(reals)):
            wanted = other.schema.encode(other.schema.read(values))
            assert_array_equal(other.split.held_out.codes.unpack(), wanted.codes.unpack())
            assert_allclose(other.split.held_out.log_within, wanted.log_within, atol=1e-9)


def test_plain_cells_follow_what_the_rows_support():
    rng = np.random.default_rng(0)

    def sizes(*columns):
        with fitting(np.stack(columns, axis=1), continuous=True) as fit:
            return plain_cells(fit).schema.sizes.tolist()

    x, noise = rng.normal(size=(2, 10_000))
    assert max(sizes(x, noise)) <= 8
    assert min(sizes(x, x + noise / 20)) >= 30
    ages = rng.integers(20, 90, 10_000)
    assert sizes(ages, 2000 - ages) == [70, 70]


def test_a_gaussian_column_stays_on_its_step_at_the_ends_of_a_range():
    table = pd.DataFrame({"mass": np.random.default_rng(0).normal(500, 30, 500).round(1)})
    model = ts.fit_spn(table)
    for low, high, values in (500.04, 500.16, {500.1}), (500.1, 500.2, {500.1, 500.2}):
        assert set(model.sample(600, {"mass": ts.between(low, high)}, seed=0)["mass"]) == values


def test_tightly_linked_intensities_with_gaps_are_quantities():
    rng = np.random.default_rng(0)
    levels = np.sort(rng.choice(120, 50, replace=False))
    first = rng.integers(1, 49, 3000)
    table = pd.DataFrame({"a": levels[first], "b": levels[first + rng.integers(-1, 2, 3000)]})
    assert all(
        kind.startswith("numbers") for kind in ts.fit_graphical(table).report.columns.values()
    )


@pytest.mark.parametrize("seed", range(6))
def test_a_spike_is_the_mode_under_very_skewed_weights(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"amount": np.where(rng.random(150) < 0.9, 0, rng.lognormal(size=150))})
    model = ts.fit_graphical(table, weights=rng.exponential(size=150) ** 4)
    assert model.most_probable() == {"amount": 0}
