import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer
from sklearn.utils.estimator_checks import parametrize_with_checks

import treesketch as ts
from treesketch.sklearn import TreeDensity

METHODS = ["latent", "ttns", "graphical", "spn"]


def checks_that_do_not_apply(estimator):
    names = ["check_positive_only_tag_during_fit", "check_sample_weight_equivalence_on_dense_data"]
    reason = "it passes real numbers whatever the tags say, and only an SPN takes those"
    return {} if estimator.method == "spn" else dict.fromkeys(names, reason)


@parametrize_with_checks(
    [TreeDensity(method) for method in METHODS], expected_failed_checks=checks_that_do_not_apply
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture
def rows():
    """A common cause that no column shows, which a plain tree cannot model."""
    rng = np.random.default_rng(0)
    return (rng.random((900, 8)) < rng.choice([0.15, 0.85], size=(900, 1))).astype(int)


@pytest.mark.parametrize("method", METHODS)
def test_it_is_the_function_that_it_names(method, rows):
    estimator = TreeDensity(method, random_state=3).fit(rows)
    model = getattr(ts, f"fit_{method}")(rows, seed=3)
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


def test_a_frame_keeps_its_types_and_new_labels_count_as_missing():
    frame = pd.DataFrame({"colour": ["red", "blue", "red", None], "size": [1, 2, 1, 2]})
    estimator = TreeDensity("graphical").fit(frame)
    assert estimator.sample(3, np.random.RandomState(0)).dtypes.equals(frame.dtypes)
    scores = estimator.score_samples(pd.DataFrame({"colour": ["green", None], "size": [1, 1]}))
    assert scores[0] == scores[1]


def test_sample_weights_and_dask(rows):
    weights = np.linspace(0.5, 2, len(rows))
    table = da.from_array(rows, (300, -1))
    estimator = TreeDensity("graphical").fit(table, sample_weight=weights)
    wanted = ts.fit_graphical(rows, weights=weights).log_prob(rows)
    assert_allclose(estimator.score_samples(table), wanted)
    assert estimator.score(rows, sample_weight=weights) == pytest.approx(
        wanted @ weights / weights.sum()
    )


def test_whole_sample_weights_repeat_rows(rows):
    repeats = np.arange(len(rows)) % 3
    weighted = TreeDensity("graphical").fit(rows - 1, sample_weight=repeats)
    repeated = TreeDensity("graphical").fit(rows.repeat(repeats, axis=0))
    assert_allclose(weighted.score_samples(rows - 1), repeated.score_samples(rows))


def test_misuse(rows):
    with pytest.raises(ValueError, match="method is 'forest'"):
        TreeDensity("forest").fit(rows)
    with pytest.raises(NotFittedError):
        TreeDensity().sample()
