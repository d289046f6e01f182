import numpy as np
import pytest

import treesketch as ts
from spn.networks import (
    deep_chain,
    exact_distance,
    figure_1,
    hidden_markov_chain,
    random_root,
    with_holes,
)
from treesketch.spn import Categorical, Gaussian, Product, Sum


def test_the_message_for_figure_1():
    model = figure_1()
    message = ts.compress(model, 0.1, seed=0)
    assert (message.bits, message.points.shape) == (137, (10, 2))
    assert np.isnan(message.points).sum(axis=0).tolist() == [4, 6]
    assert message.bound == ts.spn.certificate(model, message.decode()) < 0.01
    assert ts.total_variation(model, message.decode()).low <= message.bound


def test_points_are_chosen_from_the_data_even_if_it_is_sorted_or_has_holes():
    model = figure_1()
    data = with_holes(model.sample(400, seed=0), np.random.default_rng(0), 0.2)
    data = data[np.argsort(data[:, 0])]
    message = ts.Message.from_bytes(ts.compress(model, 0.1, data).to_bytes())
    assert (message.bits, len(message.points)) == (137, 10)
    assert {point.tobytes() for point in message.points} <= {row.tobytes() for row in data}
    assert ts.spn.certificate(model, message.decode()) == message.bound <= 0.1


def test_a_leaf_without_rows_is_named():
    model = figure_1()
    data = model.sample(400, seed=0)
    with pytest.raises(ValueError, match="leaf f4 ran out of rows"):
        ts.compress(model, 0.1, data[data[:, 1] < -0.5])


def test_distance_then_certificate_then_epsilon_on_random_networks():
    for seed in range(300):
        rng = np.random.default_rng(seed)
        sizes = rng.integers(1, 6, rng.integers(1, 4))
        root = random_root(rng, sizes, zeros=True, sharing=0.4 * (seed % 2))
        epsilon = rng.choice([0.9, 0.3, 0.05, 1e-3, 1e-8])
        message = ts.Message.from_bytes(ts.compress(ts.SPN(root), epsilon).to_bytes())
        assert exact_distance(root, message.decode().root, sizes) <= message.bound + 1e-14
        assert message.bound <= epsilon


@pytest.mark.parametrize("seed", range(20))
def test_random_networks_with_gaussian_leaves(seed):
    rng = np.random.default_rng(seed)
    model = ts.SPN(random_root(rng, [0, 3, 0, 0], zeros=True, sharing=0.4 * (seed % 2)))
    message = ts.compress(model, 0.5, model.sample(20_000, seed=0) if seed < 5 else None)
    assert ts.spn.same_structure(model, message.decode())
    assert ts.total_variation(model, message.decode(), samples=20_000).low <= message.bound <= 0.5


def test_negligible_leaves_cost_one_bit_and_decode_to_defaults():
    def product(mean):
        return Product([Gaussian(0, mean, 9), Categorical(1, [0.9, 0.1, 0])])

    message = ts.compress(ts.SPN(Sum([product(0), product(50)], [0.995, 0.005])), 0.1)
    leaves = message.decode().leaves
    assert len(message.points) == 2
    assert (leaves["f3"].mean, leaves["f3"].covariance) == (0, 1)
    np.testing.assert_allclose(leaves["f4"].probabilities, 1 / 3)
    assert message.bits == 4 + 5 + 24 + 10


def test_deep_and_shared_networks_are_not_unrolled():
    for root in deep_chain(10_000), hidden_markov_chain(200):
        model = ts.SPN(root)
        message = ts.Message.from_bytes(ts.compress(model, 0.01).to_bytes())
        assert message.bound <= 0.01
        assert (message.decode().e, message.decode().k) == (model.e, model.k)


def test_a_leaf_too_narrow_for_float64_is_an_error():
    with pytest.raises(ValueError, match="leaf f1"):
        ts.compress(ts.SPN(Gaussian(0, 1e12, 1e-20)), 0.01)


@pytest.mark.parametrize("epsilon", [0, 1, -0.1, np.nan, 1e-300])
def test_epsilon_is_between_0_and_1(epsilon):
    with pytest.raises(ValueError, match="epsilon"):
        ts.compress(figure_1(), epsilon)
