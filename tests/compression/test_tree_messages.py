import numpy as np
import pytest

import treesketch as ts
from latent_reference import dense_distribution, random_latent_tree
from spn.networks import random_distribution
from treesketch.compression.integers import read_integers, write_integers


def through_bytes(model, epsilon):
    return ts.Message.from_bytes(ts.compress(model, epsilon).to_bytes())


def sum_of_row_distances(model, other):
    """Σ over tables and rows of P(row) times the distance between the two versions of the row."""
    parents, total, distributions = model._layout.tree.parents, 0.0, {-1: np.ones((1, 1))}
    for node in model._layout.tree.order:
        above, table = distributions[parents[node]], model.tables[node]
        distributions[node] = np.einsum("ab,abxh->xh", above, table)
        total += np.einsum("ab,abxh->", above, np.abs(table - other.tables[node])) / 2
    return total


def test_the_certificate_of_a_latent_tree_lies_between_its_two_bounds():
    for seed in range(150):
        rng = np.random.default_rng(seed)
        width = rng.integers(1, 6)
        model = random_latent_tree(rng, *rng.integers(1, 4, (2, width)), zeros=0.3 * (seed % 2))
        epsilon = rng.choice([0.6, 0.1, 0.01, 1e-6])
        message = through_bytes(model, epsilon)
        decoded = message.decode()
        assert (
            np.abs(dense_distribution(model) - dense_distribution(decoded)).sum() / 2
            <= message.bound + 1e-14
        )
        np.testing.assert_array_equal(
            dense_distribution(model) > 0, dense_distribution(decoded) > 0
        )
        assert message.bound <= min(epsilon, sum_of_row_distances(model, decoded) + 1e-14)


@pytest.mark.parametrize("seed", range(20))
def test_a_mixture_is_one_more_sum(seed):
    rng = np.random.default_rng(seed)
    members = [random_latent_tree(rng, [2, 3, 2, 2], rng.integers(1, 4, 4)) for _ in range(3)]
    model = ts.Mixture(members, random_distribution(rng, 3, zeros=True))
    message = through_bytes(model, 0.05)
    assert isinstance(message.decode(), ts.Mixture)
    assert (
        np.abs(dense_distribution(model) - dense_distribution(message.decode())).sum() / 2
        <= message.bound
        <= 0.05
    )


def test_100_variables_of_8_states_compress_five_times():
    model = random_latent_tree(np.random.default_rng(0), [2] * 100, [8] * 100)
    message = ts.compress(model, 0.01)
    assert message.bound <= 0.01
    assert 5 * len(message.to_bytes()) <= sum(table.nbytes for table in model.tables)
    assert ts.total_variation(model, message.decode(), samples=20_000).low <= message.bound
    assert message.points.shape == (0, 100)


def test_labels_survive():
    model = ts.fit_graphical(np.array([["a", "x"], ["b", "y"], ["a", "y"]]))
    assert through_bytes(model, 0.01).decode().categories == model.categories


@pytest.mark.parametrize("limit", [1, 2, 1000, 2**47])
def test_integers_read_back(limit):
    rng = np.random.default_rng(0)
    integers = rng.integers(limit, size=999) >> rng.integers(10, size=999)
    np.testing.assert_array_equal(read_integers(write_integers(integers), 999), integers)


@pytest.mark.parametrize("trees", [1, 2])
def test_a_fitted_model_decodes_without_passing_through_bytes(trees):
    rng = np.random.default_rng(0)
    model = ts.fit_latent(rng.random((300, 5)) < rng.random((300, 1)), states=2, trees=trees)
    message = ts.compress(model, 0.01)
    assert ts.total_variation(model, message.decode()).value <= message.bound <= 0.01
