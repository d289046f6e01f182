import pickle

import numpy as np
import pytest

import treesketch as ts
from spn.networks import (
    all_rows,
    deep_chain,
    density,
    figure_1,
    hidden_markov_chain,
    random_gaussian,
    random_root,
    with_holes,
)
from treesketch._util.runtime import using_threads
from treesketch.spn import Categorical, Gaussian, Product, Sum


def random_case(seed, choices):
    rng = np.random.default_rng(seed)
    sizes = rng.choice(choices, rng.integers(1, 5))
    return rng, sizes, random_root(rng, sizes, zeros=True, sharing=0.4 * (seed % 2))


def test_the_densities_of_figure_1():
    scores = figure_1().log_prob([[0, 0], [0, np.nan], [np.nan, np.nan]])
    np.testing.assert_allclose(scores, [-5.060710, -2.589318, 0], atol=1e-6)
    assert scores[2] == 0


@pytest.mark.usefixtures("level")
def test_scores_follow_the_definition():
    for seed in range(50):
        rng, sizes, root = random_case(seed, [0, 0, 0, 1, 2, 3, 7, 16, 21, 70])
        cells = [rng.integers(size, size=70) if size else rng.normal(0, 2, 70) for size in sizes]
        complete = np.transpose(cells).astype(float)
        for rows in complete, with_holes(complete, rng), with_holes(complete[:3], rng):
            with np.errstate(divide="ignore"):
                expected = np.log(density(root, rows))
            np.testing.assert_allclose(ts.SPN(root).log_prob(rows), expected, 1e-11, 1e-12)


@pytest.mark.usefixtures("level")
def test_posteriors_follow_the_definition():
    for seed in range(30):
        rng, sizes, root = random_case(seed, [0, 2, 3, 15])
        model = ts.SPN(root)
        rows = with_holes(model.sample(70, seed=seed).astype(float), rng, 0.5)
        for column, distributions in model.posteriors(rows).items():
            for category in range(sizes[column]):
                filled = rows.copy()
                filled[:, column] = category
                possible = np.isnan(rows[:, column]) | (rows[:, column] == category)
                expected = possible * density(root, filled) / density(root, rows)
                np.testing.assert_allclose(distributions[:, category], expected, atol=1e-11)


@pytest.mark.parametrize("seed", range(20))
def test_a_conditional_by_given_by_ratio_and_by_samples(seed):
    rng = np.random.default_rng(seed)
    sizes = [rng.choice([2, 15]), 3, 2]
    root = random_root(rng, sizes, zeros=True, sharing=0.4)
    model = ts.SPN(root)
    joint = density(root, all_rows(sizes)).reshape(sizes)
    np.testing.assert_allclose(model.marginal([2, 0, 1]), joint.transpose(2, 0, 1), atol=1e-12)
    value = int(joint.sum(axis=(0, 1)).argmax())
    for given, distribution in [(None, joint.sum(axis=2)), ({2: value}, joint[:, :, value])]:
        distribution = distribution / distribution.sum()
        np.testing.assert_allclose(model.marginal([0, 1], given), distribution, atol=1e-12)
        draws = model.sample(20_000, given, seed=seed)
        counts = np.bincount(3 * draws[:, 0] + draws[:, 1], minlength=distribution.size).reshape(
            distribution.shape
        )
        assert (
            np.abs(counts - 20_000 * distribution)
            <= 5 * np.sqrt(20_000 * distribution) + 2 * (distribution > 0)
        ).all()


def test_gaussian_draws_and_means_follow_the_conditional_distribution():
    leaf = random_gaussian(np.random.default_rng(0), range(3))
    model = ts.SPN(leaf)
    draws = model.sample(100_000, seed=0)
    np.testing.assert_allclose(draws.mean(axis=0), leaf.mean, atol=0.03)
    np.testing.assert_allclose(np.cov(draws.T), leaf.covariance, atol=0.05)

    gain = leaf.covariance[:, 1] / leaf.covariance[1, 1]
    mean = leaf.mean + gain * (2.5 - leaf.mean[1])
    draws = model.sample(100_000, given={1: 2.5}, seed=0)
    assert (draws[:, 1] == 2.5).all()
    np.testing.assert_allclose(draws.mean(axis=0), mean, atol=0.03)
    spread = leaf.covariance - np.outer(gain, leaf.covariance[1])
    np.testing.assert_allclose(np.cov(draws.T), spread, atol=0.05)
    np.testing.assert_allclose(model.impute([[np.nan, 2.5, np.nan]]), [mean])


def test_impute_gives_modes_and_conditional_means():
    halves = [
        Product([Categorical(0, [p, 1 - p]), Gaussian(1, m, 1)]) for p, m in [(0.9, -3), (0.2, 5)]
    ]
    filled = ts.SPN(Sum(halves, [0.5, 0.5])).impute([[0, np.nan], [np.nan, 4.5], [1, -3]])
    np.testing.assert_allclose(filled, [[0, (0.9 * -3 + 0.2 * 5) / 1.1], [1, 4.5], [1, -3]])


def test_an_impossible_row_harms_no_other():
    model = ts.SPN(
        Sum([Product([Categorical(0, [1, 0]), Gaussian(1, m, 1)]) for m in (0, 1)], [1, 0])
    )
    scores = model.log_prob([[0, 0], [1, 0], [0, 1e200]])
    assert scores.tolist() == [pytest.approx(-0.9189385), -np.inf, -np.inf]
    with pytest.raises(ValueError, match="impossible"):
        model.sample(1, given={0: 1})
    with pytest.raises(ValueError, match="row 1 is impossible"):
        model.posteriors([[0, 0], [1, 0]])
    with pytest.raises(ValueError, match="row 0 is impossible"):
        model.impute([[1, np.nan]])


@pytest.mark.usefixtures("level")
@pytest.mark.parametrize("size", [2, 20])
def test_probabilities_near_the_end_of_float64(size):
    def leaf(variable, rare):
        return Categorical(variable, [1, *[rare] * (size - 1)])

    rarities = [1e-30, 1e-200, 1e-305, 1e-320]
    for rare in rarities:
        halves = [Product([leaf(v, rare * scale) for v in range(12)]) for scale in (1, 2)]
        scores = ts.SPN(Sum(halves, [0.5, 0.5])).log_prob(np.tril(np.ones((12, 12))))
        count = np.arange(1, 13)
        np.testing.assert_allclose(scores, count * np.log(rare) + np.log((1 + 2.0**count) / 2))


@pytest.mark.usefixtures("level")
def test_small_subtrees_keep_their_distribution_as_tables():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        sizes = rng.choice([1, 2, 2, 2, 3, 4], 7)
        root, rows = random_root(rng, sizes, zeros=True, sharing=0.3), all_rows(sizes)
        np.testing.assert_allclose(np.exp(ts.SPN(root).log_prob(rows)), density(root, rows), 1e-11)
    rare = [Product([Categorical(v, [1, p]) for v in range(3)]) for p in (1e-200, 2e-200)]
    score = ts.SPN(Sum(rare, [0.5, 0.5])).log_prob([1, 1, 1])
    assert score == pytest.approx([3 * np.log(1e-200) + np.log(4.5)])


def test_5000_fair_coins():
    model = ts.SPN(Product([Categorical(v, [0.5, 0.5]) for v in range(5000)]))
    assert model.log_prob(np.ones(5000, int))[0] == pytest.approx(-3465.7359)


def test_shared_nodes_are_evaluated_once():
    model = ts.SPN(hidden_markov_chain(3000))
    row = model.sample(1, seed=0)[0]
    belief, expected = np.array([0.5, 0.5]), 0.0
    for cell in row:
        belief = belief * ([0.2, 0.8] if cell else [0.8, 0.2])
        expected += np.log(belief.sum())
        belief = belief / belief.sum() @ [[0.9, 0.1], [0.1, 0.9]]
    assert model.log_prob(row)[0] == pytest.approx(expected)
    assert (model.e, model.path_weights().sum()) == (6000, pytest.approx(3000))


def test_a_chain_10000_deep(tmp_path):
    root = deep_chain(10_000)
    model = ts.SPN(root)
    model.save(tmp_path / "chain.npz")
    rows = model.sample(3, seed=0)
    for twin in [
        ts.spn.parse(model.signature(), model.leaves),
        ts.SPN(pickle.loads(pickle.dumps(root))),
        pickle.loads(pickle.dumps(model)),
        ts.SPN(ts.load(tmp_path / "chain.npz").root),
    ]:
        np.testing.assert_allclose(twin.log_prob(rows), -5001 * np.log(2))
    assert ts.spn.certificate(model, twin) == 0
    assert "5001 variables" in repr(root)


def test_draws_do_not_depend_on_the_threads():
    model = ts.SPN(random_root(np.random.default_rng(3), [0, 2, 3, 0, 20]))
    with using_threads(1):
        alone = model.sample(50_000, seed=1)
    with using_threads(3):
        np.testing.assert_array_equal(model.sample(50_000, seed=1), alone)
    assert model.sample(0).shape == (0, 5)
    assert model.log_prob(alone[:0]).shape == (0,)
