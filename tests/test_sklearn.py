import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

import treesketch as ts
from treesketch.sklearn import (
    DensityClassifier,
    DensityImputer,
    DensityOutlierDetector,
    DensityRegressor,
    TreeDensity,
)

METHODS = ["latent", "ttns", "graphical", "spn"]
ON_FIT = [TreeDensity, DensityImputer, DensityOutlierDetector, DensityClassifier, DensityRegressor]
EXCEPTION = {"check_sample_weight_equivalence_on_dense_data": "counts= gives repetitions"}


@parametrize_with_checks(
    [*(kind() for kind in ON_FIT), *map(TreeDensity, METHODS)],
    expected_failed_checks=lambda _: EXCEPTION,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_the_imputer_supports_set_output(check):
    check("DensityImputer", DensityImputer())


@pytest.mark.parametrize("kind", ON_FIT)
def test_column_names_are_checked(kind):
    estimator_checks.check_dataframe_column_names_consistency(kind.__name__, kind())


@pytest.fixture
def rows():
    """A common cause that no column shows, which a plain tree cannot model."""
    rng = np.random.default_rng(0)
    return (rng.random((900, 8)) < rng.choice([0.15, 0.85], size=(900, 1))).astype(int)


@pytest.mark.parametrize("method", ["auto", *METHODS])
def test_it_is_the_function_that_it_names(method, rows):
    estimator = TreeDensity(method, random_state=3).fit(rows)
    model = getattr(ts, f"fit_{method}".removesuffix("_auto"))(rows, seed=3)
    assert_array_equal(estimator.score_samples(rows), model.log_prob(rows))
    assert estimator.score(rows) == pytest.approx(model.log_prob(rows).mean())
    assert_array_equal(estimator.sample(5, random_state=1), model.sample(5, seed=1))


def test_grid_search_prefers_hidden_states(rows):
    grid = [{"method": ["graphical"], "smoothing": [0.1, 1]}, {"states": [1, 4]}]
    search = GridSearchCV(TreeDensity(), grid, cv=3, error_score="raise").fit(rows)
    assert search.best_params_ == {"states": 4}


def test_pipeline_bins_real_columns():
    flowers = load_iris(as_frame=True).data
    binner = KBinsDiscretizer(3, encode="ordinal", strategy="uniform")
    pipeline = make_pipeline(binner, TreeDensity()).set_output(transform="pandas").fit(flowers)
    assert pipeline.score(flowers) > -4 * np.log(3) + 1
    assert list(pipeline[-1].sample(2).columns) == list(flowers.columns)


def test_a_frame_keeps_its_types_and_new_labels_count_as_rare():
    frame = pd.DataFrame({"colour": ["red", "blue", "red", None], "size": [1, 2, 1, 2]})
    estimator = TreeDensity("graphical").fit(frame)
    assert estimator.sample(3, np.random.RandomState(0)).dtypes.equals(frame.dtypes)
    scores = estimator.score_samples(pd.DataFrame({"colour": ["green", "blue", "red"], "size": 1}))
    assert -np.inf < scores[0] < scores[1:].min()


def test_sample_weights_and_dask(rows):
    weights = np.linspace(0.5, 2, len(rows))
    table = da.from_array(rows, (300, -1))
    estimator = TreeDensity("graphical").fit(table, sample_weight=weights)
    wanted = ts.fit_graphical(rows, weights=weights).log_prob(rows)
    assert_allclose(estimator.score_samples(table), wanted)
    assert estimator.score(rows, sample_weight=weights) == pytest.approx(
        wanted @ weights / weights.sum()
    )


def test_counts_repeat_rows(rows):
    repeats = np.arange(len(rows)) % 3
    weighted = TreeDensity("graphical").fit(rows - 1, counts=repeats)
    repeated = TreeDensity("graphical").fit(rows.repeat(repeats, axis=0))
    assert_allclose(weighted.score_samples(rows - 1), repeated.score_samples(rows))


@pytest.mark.filterwarnings("error")
def test_a_dask_frame_gives_no_warning(rows):
    frame = pd.DataFrame(rows, columns=list("abcdefgh"))
    table = dd.from_pandas(frame, npartitions=3)
    estimator = TreeDensity("graphical").fit(table, counts=table["a"] + 1)
    wanted = ts.fit_graphical(frame, counts=frame["a"] + 1).log_prob(frame)
    assert_allclose(estimator.score_samples(table), wanted)
    assert_allclose(estimator.score_samples(frame), wanted)


@pytest.mark.parametrize("kind", ON_FIT)
def test_whole_sample_weights_are_relative(kind, rows):
    weights = 1 + np.arange(len(rows)) % 4
    first, second = (kind().fit(rows[:, 1:], rows[:, 0], weights * c).model_ for c in (1024, 0.5))
    drawn = first.sample(50, seed=0)
    assert_allclose(first.log_prob(drawn), second.log_prob(drawn))


@pytest.mark.parametrize("table", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize("method", ["auto", *METHODS])
def test_an_age_of_400_scores_lower_than_one_of_40(method, table):
    ages = np.random.default_rng(0).integers(18, 80, (2000, 1))
    usual, wild = TreeDensity(method).fit(table(ages)).score_samples(table([[40], [400]]))
    assert -np.inf < wild < usual - 0.5


def test_an_impossible_row_of_weight_0_does_not_count():
    estimator = TreeDensity("graphical", smoothing=0).fit([[0, 0], [1, 1]])
    assert estimator.score([[0, 0], [0, 1]], sample_weight=[1, 0]) == pytest.approx(-np.log(2))


def test_samples_follow_numpys_global_seed(rows):
    estimator, draws = TreeDensity("graphical").fit(rows), []
    for seed in 0, 0, 1:
        np.random.seed(seed)  # noqa: NPY002
        draws.append(estimator.sample(20).tolist())
    assert draws[0] == draws[1] != draws[2]


@pytest.fixture(scope="module")
def flats():
    """The rent is 10 a square metre, and 500 more in the city, with a noise of 50."""
    rng = np.random.default_rng(0)
    area, in_city = rng.integers(30, 120, 4000), rng.random(4000) < 0.5
    frame = pd.DataFrame({"area": area, "place": np.where(in_city, "city", "village")})
    frame["target"] = (10 * area + 500 * in_city + rng.normal(0, 50, 4000)).round(2)
    return frame.set_axis(np.arange(4000)[::-1])


TABLES = [lambda frame: frame, pl.from_pandas, pd.DataFrame.to_numpy]
TABLES.append(lambda frame: pa.Table.from_pandas(frame, preserve_index=False))


@pytest.mark.parametrize("table", TABLES)
def test_the_regressor_takes_text_and_holes(table, flats):
    X, y = flats[["area", "place"]], flats["target"]
    holed = X[:3000].mask(np.random.default_rng(0).random((3000, 2)) < 0.05)
    estimator = DensityRegressor(effort=0.2).fit(table(holed), y[:3000])
    assert estimator.score(table(X[3000:]), y[3000:]) > 0.95
    low, high = estimator.predict_interval(table(X[3000:])).T
    assert 0.85 < y[3000:].between(low, high).mean() < 0.97
    asked = pd.DataFrame({"area": [80.0] * 3, "place": ["city", None, "moon"]})
    mean, std = estimator.predict(table(asked), return_std=True)
    assert_allclose(mean, [1300, 1050, 1050], atol=70)
    assert std[0] < 100 < 200 < std[1] == std[2]


@pytest.mark.parametrize("table", TABLES)
def test_the_classifier_keeps_its_target_apart_from_a_column_of_that_name(table, flats):
    X, y = flats[["area", "target"]], flats["place"]
    estimator = DensityClassifier(effort=0.2).fit(table(X[:3000]), y[:3000])
    assert estimator.classes_.tolist() == ["city", "village"]
    assert estimator.score(table(X[3000:]), y[3000:]) > 0.97


def test_categories_and_continuous_describe_the_features(rows):
    y = rows.sum(axis=1) + np.arange(len(rows)) % 40
    model = DensityRegressor(categories=3, continuous=False).fit(rows, y).model_
    assert model.categories[0] == (0, 1, 2)
    assert model.report.columns[8].startswith(("numbers", "codes"))


def test_the_imputer_fills_or_draws(flats):
    holed = pd.DataFrame({"area": 80, "place": ["city"] * 200 + ["moon"], "target": np.nan})
    imputer = DensityImputer(effort=0.2, random_state=0).fit(flats)
    filled, drawn = imputer.transform(holed), imputer.set_params(draw=True).transform(holed)
    assert filled[["area", "place"]].equals(holed[["area", "place"]])
    assert_allclose(filled["target"][:200], 1300, atol=30)
    assert 35 < drawn["target"][:200].std() < 100
    assert drawn.equals(imputer.transform(holed))


def test_the_outlier_detector_sees_cells_that_do_not_fit_together(flats):
    detector = DensityOutlierDetector(contamination=0.02, effort=0.2).fit(flats)
    assert (detector.predict(flats) < 0).mean() == pytest.approx(0.02, abs=1e-3)
    asked = pd.DataFrame({"area": 80, "place": ["city", "village", "moon"], "target": 1300.0})
    assert detector.predict(asked).tolist() == [1, -1, -1]
    with pytest.raises(ValueError, match=r"contamination is 0\.7"):
        DensityOutlierDetector(contamination=0.7).fit(flats)


@pytest.mark.parametrize("table", TABLES)
def test_novelty_sets_the_share_of_new_rows(table, flats):
    detector = DensityOutlierDetector(novelty=True, effort=0.2).fit(table(flats[:2000]))
    assert (detector.predict(table(flats[2000:])) < 0).mean() == pytest.approx(0.1, abs=0.04)


def test_outlier_scores_ignore_units_and_a_wild_cell(flats):
    def scores(frame, wild=False):
        training = frame.assign(area=frame["area"].mask(wild & (frame.index == 0), 10**9))
        return DensityOutlierDetector(effort=0.2).fit(training).score_samples(frame[:300])

    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(flats["area"], "D")
    plain = scores(flats)
    assert_allclose(scores(flats.assign(area=days)), plain, atol=0.05)
    assert np.median(np.abs(scores(flats, wild=True) - plain)) < 0.05
    assert np.isfinite(scores(flats.mask(np.eye(4000, 3, dtype=bool)))).all()


def test_misuse(rows):
    with pytest.raises(ValueError, match="method is 'forest'"):
        TreeDensity("forest").fit(rows)
    with pytest.raises(NotFittedError):
        TreeDensity().sample()
