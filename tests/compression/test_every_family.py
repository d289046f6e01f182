"""Messages for factored trees, for number columns and for mixtures of families."""

import itertools

import numpy as np
import pandas as pd
import pytest

import treesketch as ts
from factored_reference import joint_of, random_factored_tree
from treesketch.latent.factored.model import FactoredTree
from treesketch.spn import Categorical, Gaussian, Product, Sum


def through_bytes(model, epsilon):
    return ts.Message.from_bytes(ts.compress(model, epsilon).to_bytes())


@pytest.mark.parametrize("span", [0.01, 1.0, 8.0])
def test_the_bound_on_the_bhattacharyya_coefficient_holds_and_is_reached(span):
    rng = np.random.default_rng(0)
    first = np.concatenate([rng.dirichlet([0.3] * 3, 5000), [[1, np.exp(-span / 2), 0]]])
    second = first * np.exp(span * np.concatenate([rng.random((5000, 3)).round(1), [[0, 1, 0]]]))
    coefficients = np.sqrt(first * second).sum(axis=1) / np.sqrt(first.sum(1) * second.sum(1))
    assert coefficients.min() == pytest.approx(1 / np.cosh(span / 4), rel=1e-12)


def test_the_certificate_of_a_factored_tree_covers_its_distance():
    for seed in range(100):
        rng = np.random.default_rng(seed)
        sizes = rng.integers(1, 5, rng.integers(1, 5)).tolist()
        model = random_factored_tree(rng, sizes, [0, 1, 3], hidden=seed % 3)
        epsilon = rng.choice([0.9, 0.1, 0.01, 1e-5])
        message = through_bytes(model, epsilon)
        own, decoded = joint_of(model), joint_of(message.decode())
        assert decoded.min() > 0
        assert np.abs(own - decoded).sum() / 2 <= message.bound + 1e-14
        assert message.bound <= epsilon
        # The step before the last, which is much tighter.
        assert np.sqrt(own * decoded).sum() ** 2 >= 1 - message.bound**2 - 1e-14


def test_factored_trees_are_sent_without_their_dense_tables(monkeypatch):
    model = random_factored_tree(np.random.default_rng(0), [40] * 10, [64])
    monkeypatch.setattr(FactoredTree, "_values", property(lambda _: pytest.fail("dense tables")))
    for whole in model, model.to_ttns(), ts.Mixture([model]):
        message = through_bytes(whole, 0.05)
        assert message.bits < 11 * model._parameter_count
    with pytest.raises(ValueError, match="float32"):
        ts.compress(model, 1e-9)


@pytest.mark.parametrize("fit", [ts.fit_graphical, ts.fit_ttns, ts.fit_latent, ts.fit_spn, ts.fit])
def test_what_was_possible_stays_possible(fit):
    rng = np.random.default_rng(0)
    rows = rng.integers(2, size=(5000, 1)) ^ (rng.random((5000, 5)) < 0.0005)
    model = fit(rows)
    message = through_bytes(model, 0.3)
    every_row = np.array(list(itertools.product([0, 1], repeat=5)))
    assert np.isfinite(message.decode().log_prob(every_row)).all()
    assert ts.total_variation(model, message.decode()).value <= message.bound <= 0.3


def test_rare_weights_and_categories_of_a_network_cost_no_bits():
    def network(rare):
        leaves = [Categorical(0, [1 - rare, rare, 0]), Categorical(0, [0, 0, 1])]
        return ts.SPN(Sum(leaves, [1 - rare, rare]))

    possible, impossible = (through_bytes(network(rare), 0.1) for rare in (1e-9, 0))
    assert possible.bits == impossible.bits
    assert np.isfinite(possible.decode().log_prob([[1], [2]])).all()
    assert np.isneginf(impossible.decode().log_prob([[1], [2]])).all()


def test_number_columns_in_members_with_different_cells():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 90, 2000)
    frame = pd.DataFrame({"age": age, "pay": (age * rng.lognormal(size=2000)).round(2)})
    frame["day"] = pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(age // 10, "D")
    frame.loc[::7, "pay"] = np.nan
    fits = ts.fit_graphical, ts.fit_ttns, ts.fit_latent
    members = [fit(frame, missing="outcome") for fit in fits]
    model = ts.Mixture([ts.Mixture(members[:2]), members[2]], [1, 3])
    assert members[0].categories != model.categories
    message = through_bytes(model, 0.01)
    decoded = message.decode()
    assert decoded.members[0].members[0].categories == members[0].categories
    assert decoded.sample(5).dtypes.equals(frame.dtypes)
    assert ts.total_variation(model, decoded).value <= message.bound <= 0.01
    assert np.abs(model.log_prob(frame) - decoded.log_prob(frame)).mean() < 0.02


def test_a_mixture_of_networks_sends_each_ones_points():
    members = [ts.SPN(Product([Gaussian(0, mean, 1), Gaussian(1, 0, 2)])) for mean in (0, 5)]
    model = ts.Mixture(members)
    for data in None, model.sample(500, seed=0):
        message = ts.Message.from_bytes(ts.compress(model, 0.1, data).to_bytes())
        assert message.points.shape == (8, 2)
        assert ts.total_variation(model, message.decode(), samples=5000).low <= message.bound <= 0.1
