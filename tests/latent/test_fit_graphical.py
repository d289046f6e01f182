import networkx as nx
import numpy as np
import pytest

import treesketch as ts
from latent_reference import dense_distribution, random_latent_tree

SIZES = [2, 3, 4, 2, 3]


@pytest.fixture
def truth():
    return random_latent_tree(np.random.default_rng(0), SIZES, [1] * 5)


def test_tables_are_smoothed_counts(truth):
    rows = truth.sample(300, seed=0)
    model = ts.fit_graphical(rows, nx.path_graph(5), smoothing=0.5)
    for k in range(1, 5):
        counts = np.full((SIZES[k - 1], SIZES[k]), 0.5)
        np.add.at(counts, (rows[:, k - 1], rows[:, k]), 1)
        np.testing.assert_allclose(model.tables[k][:, 0, :, 0], counts / counts.sum(1)[:, None])


def test_exact_weights_give_the_truth_and_its_tree(truth):
    distribution = dense_distribution(truth)
    model = ts.fit_graphical(
        np.argwhere(distribution > 0), smoothing=0, weights=distribution[distribution > 0]
    )
    np.testing.assert_allclose(dense_distribution(model), distribution, atol=1e-14)
    assert nx.utils.edges_equal(model.tree.edges, truth.tree.edges)


def test_counts_equal_repetition(truth):
    rows = truth.sample(500, seed=0)
    distinct, counts = np.unique(rows, axis=0, return_counts=True)
    counted, repeated = ts.fit_graphical(distinct, counts=counts), ts.fit_graphical(rows)
    np.testing.assert_allclose(
        dense_distribution(counted), dense_distribution(repeated), rtol=1e-12
    )


def test_cells_missing_at_random_leave_no_bias(truth):
    rows = truth.sample(200_000, seed=0).astype(float)
    rows[np.random.default_rng(1).random(rows.shape) < 0.4] = np.nan
    model = ts.fit_graphical(rows, truth.tree)
    assert np.abs(dense_distribution(model) - dense_distribution(truth)).sum() < 0.025


@pytest.mark.parametrize(("smoothing", "error"), [(-1, ValueError), ("1", TypeError)])
def test_bad_smoothing_is_refused(smoothing, error):
    with pytest.raises(error, match="smoothing is"):
        ts.fit_graphical([[0, 1]], smoothing=smoothing)
