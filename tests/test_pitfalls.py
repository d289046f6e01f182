"""Kinds of fault that users have met in other libraries, for every family at once."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import reference as ref
import treesketch as ts

FITS = [ts.fit_ttns, ts.fit_graphical, ts.fit_latent, ts.fit_spn]
pytestmark = pytest.mark.parametrize("fit", FITS)


def chain(rows=1500):
    return ts.spins.clock(nx.path_graph(4), 3, 0.8).sample(rows, seed=0)


def test_an_independent_column_stays_in_the_model(fit):
    data = np.column_stack([chain(), np.random.default_rng(0).random(1500) < 0.25])
    assert 4 in ts.chow_liu(data)
    assert fit(data).marginal([4])[1] == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize("data", [[[5, 0], [5, 1], [5, 2]], [[3, 4, 5]], [[0], [1], [1]], [[7]]])
def test_a_constant_column_one_row_or_one_column_sums_to_one(fit, data):
    model = fit(np.array(data))
    rows = pd.MultiIndex.from_product(model.categories.values()).to_frame().to_numpy()
    assert np.exp(model.log_prob(rows)).sum() == pytest.approx(1)


def test_a_declared_category_that_never_occurs_is_unlikely_but_possible(fit):
    assert 0 < fit(chain(), categories=4).marginal([1])[3] < 0.01


def test_labels_are_not_indices(fit):
    data = chain()
    shifted = fit(data + 1)
    np.testing.assert_allclose(shifted.log_prob(data + 1), fit(data).log_prob(data))
    assert set(shifted.sample(200, seed=0).ravel()) == {1, 2, 3}
    with pytest.raises(ValueError, match=r"column 2 has the value 0, .* 1, 2, 3"):
        shifted.log_prob([1, 1, 0, 1])


def test_missing_cells_are_the_sum_over_completions(fit):
    model = fit(chain())
    distribution = np.exp(model.log_prob(ref.all_rows([3] * 4))).reshape([3] * 4)
    rows = np.array([[np.nan, 1, np.nan, 2], [0, np.nan, np.nan, np.nan], [np.nan] * 4])
    expected = np.log([ref.given(distribution, row).sum() for row in rows])
    np.testing.assert_allclose(model.log_prob(rows), expected, atol=1e-6)


def test_three_ways_to_a_conditional_agree(fit):
    model = fit(chain())
    by_given = model.marginal([0], {2: 1})
    joint, evidence = model.log_prob([[0, None, 1, None], [None, None, 1, None]])
    assert np.exp(joint - evidence) == pytest.approx(by_given[0], rel=1e-5)
    drawn = model.sample(40_000, {2: 1}, seed=0)
    np.testing.assert_allclose(np.bincount(drawn[:, 0]) / 40_000, by_given, atol=0.01)


def test_no_rows_give_empty_answers(fit):
    model, nothing = fit(chain()), np.zeros((0, 4))
    assert model.log_prob(nothing).shape == (0,)
    assert model.posteriors(nothing)[2].shape == (0, 3)
    assert model.impute(nothing).shape == model.sample(0).shape == (0, 4)


def test_samples_repeat_only_with_a_seed(fit):
    model = fit(chain())
    np.testing.assert_array_equal(model.sample(50, seed=3), model.sample(50, seed=3))
    assert not np.array_equal(model.sample(50), model.sample(50))


def test_a_masked_weight_is_refused(fit):
    with pytest.raises(ValueError, match="weights is nan in row 1"):
        fit(chain(3), weights=np.ma.masked_array([1, 2, 3], [False, True, False]))
