import itertools

import numpy as np
import pytest

import treesketch as ts
from spn.networks import all_rows, density, figure_1, random_root
from treesketch.spn import Categorical, Gaussian, Product, Sum


def bernoulli(p):
    return ts.SPN(Categorical(0, [1 - p, p]))


@pytest.mark.parametrize("seed", range(15))
def test_selection_follows_the_definition(seed):
    rng, sizes = np.random.default_rng(seed), [3, 2, 2]
    roots = [random_root(rng, sizes, zeros=True) for _ in range(6)]
    data = ts.SPN(random_root(rng, sizes)).sample(300, seed=0)
    distributions = [density(root, all_rows(sizes)) for root in roots]
    frequencies = np.bincount(np.ravel_multi_index(data.T, sizes), minlength=12) / 300
    scores = np.zeros(6)
    for pair in itertools.combinations(range(6), 2):
        scheffe_set = distributions[pair[0]] > distributions[pair[1]]
        for i in pair:
            scores[i] = max(scores[i], abs((distributions[i] - frequencies)[scheffe_set].sum()))
    models = [ts.SPN(root) for root in roots]
    assert scores[models.index(ts.select(models, data))] == pytest.approx(scores.min())


def test_outliers_sway_likelihood_but_not_selection():
    data = np.random.default_rng(0).normal(size=(2000, 1))
    data[:20] = 100
    models = [ts.SPN(Gaussian(0, mean, variance)) for mean, variance in [(1, 100), (0, 1), (1, 1)]]
    assert max(models, key=lambda model: model.log_prob(data).sum()) is models[0]
    assert ts.select(models, data) is models[1]
    assert ts.select(models[:1], data) is models[0]


def test_bad_candidates_and_data_are_refused():
    with pytest.raises(ValueError, match="empty"):
        ts.select([], [[0]])
    with pytest.raises(ValueError, match="missing"):
        ts.select([bernoulli(0.5)], [[np.nan]])
    with pytest.raises(TypeError, match="list of models"):
        ts.select(bernoulli(0.5), [[0]])


def test_a_bernoulli_is_learned_as_theorem_16_promises():
    rng, errors = np.random.default_rng(0), []
    for p in rng.random(100):
        data = (rng.random((7891, 1)) < p).astype(int)
        learned = ts.spn.learn_by_compression(bernoulli(0.5), data, 0.1, max_candidates=31)
        errors.append(abs(learned.root.probabilities[1] - p))
    assert np.mean(np.less_equal(errors, 0.1)) >= 0.95
    assert np.median(errors) < 1 / 60


def test_small_networks_are_learned():
    three = ts.SPN(Categorical(0, [0.52, 0.33, 0.15]))
    pair = ts.SPN(Product([Categorical(0, [0.8, 0.2]), Categorical(1, [0.35, 0.65])]))
    for truth, epsilon in (three, 0.1), (pair, 0.9):
        learned = ts.spn.learn_by_compression(truth, truth.sample(8000, seed=0), epsilon)
        assert ts.spn.same_structure(truth, learned)
        assert ts.total_variation(truth, learned).value < 0.05


@pytest.mark.parametrize(
    ("structure", "limit", "count"),
    [
        (bernoulli(0.5), 30, "31"),
        (ts.SPN(Categorical(0, [1, 0, 0])), 860, "861"),
        (ts.SPN(Sum([Categorical(0, [1, 0])] * 2, [1, 0])), 2000, str(181 * 92)),
        (figure_1(), 10**9, r"about 10\^\d+"),
    ],
)
def test_too_many_messages_are_counted_and_refused(structure, limit, count):
    with pytest.raises(ValueError, match=f"has {count} candidates"):
        ts.spn.learn_by_compression(structure, [[0]], 0.1, max_candidates=limit)


def test_sample_sizes():
    assert ts.spn.sample_size(figure_1(), 0.1, 0.05) == (900, 781_601)
    # One flag and the 7 bits of a net of 91, and no rows for the encoder.
    rows = np.ceil(800 * (2 * 8 * np.log(2) + np.log(40)))
    assert ts.spn.sample_size(bernoulli(0.5), 0.1, 0.05) == (200, rows)
