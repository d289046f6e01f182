import numpy as np
import pandas as pd
import pytest

import treesketch as ts
from spn.networks import (
    deep_chain,
    density,
    figure_1,
    hidden_markov_chain,
    perturbed,
    random_gaussian,
    random_root,
    with_holes,
)
from treesketch.spn import Categorical, Gaussian, Product, Sum


@pytest.mark.parametrize("seed", range(25))
def test_unregularised_em_never_lowers_the_likelihood(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([0, 0, 2, 3, 15], 4)
    data = ts.SPN(random_root(rng, sizes)).sample(300, seed=0)
    data = with_holes(data, rng, 0.2 * (seed % 3))
    start = ts.SPN(random_root(rng, sizes, sharing=0.5 * (seed % 2)))
    model = ts.fit_spn(data, start, warm_start=True, smoothing=0, iterations=15)
    scores = [*model.report.log_likelihood, model.log_prob(data).mean()]
    assert scores[0] == pytest.approx(start.log_prob(data).mean())
    assert np.diff(scores).min() > -1e-9
    assert scores[-1] > scores[0]


@pytest.mark.usefixtures("level")
@pytest.mark.parametrize("size", [3, 15])
@pytest.mark.parametrize("holes", [0, 0.3])
def test_one_step_sums_the_statistics_of_a_shared_leaf(size, holes):
    rng = np.random.default_rng(0)
    shared, lone = (Categorical(0, rng.dirichlet(np.ones(size))) for _ in range(2))
    parts = [
        Product([leaf, Gaussian(1, m, 1)]) for leaf, m in [(shared, -1), (shared, 0), (lone, 2)]
    ]
    root = Sum(parts, [0.2, 0.3, 0.5])
    data = with_holes(np.c_[rng.integers(size, size=200), rng.normal(size=200)], rng, holes)
    weights = rng.random(200)
    shares = [
        w * density(part, data) * weights / density(root, data)
        for w, part in zip(root.weights, parts, strict=True)
    ]

    fitted = ts.fit_spn(
        data, ts.SPN(root), warm_start=True, smoothing=0, iterations=1, weights=weights
    ).root

    np.testing.assert_allclose(fitted.weights, np.sum(shares, axis=1) / weights.sum())
    assert fitted.children[0].children[0] is fitted.children[1].children[0]
    counts = (shares[0] + shares[1]) @ (data[:, :1] == np.arange(size))
    np.testing.assert_allclose(fitted.children[0].children[0].probabilities, counts / counts.sum())
    seen = ~np.isnan(data[:, 1])
    leaf = fitted.children[2].children[1]
    np.testing.assert_allclose(leaf.mean, np.average(data[seen, 1], weights=shares[2][seen]))
    np.testing.assert_allclose(
        leaf.covariance, np.cov(data[seen, 1], aweights=shares[2][seen], ddof=0)
    )


def test_a_gaussian_is_recovered_from_rows_that_are_mostly_incomplete():
    rng = np.random.default_rng(0)
    leaf = random_gaussian(rng, range(3))
    data = with_holes(ts.SPN(leaf).sample(20_000, seed=0), rng, 0.4)
    fitted = ts.fit_spn(data, ts.SPN(Gaussian(range(3), np.zeros(3), np.eye(3)))).root
    np.testing.assert_allclose(fitted.mean, leaf.mean, atol=0.05)
    np.testing.assert_allclose(fitted.covariance, leaf.covariance, atol=0.08)


def gaussian_tree(rng, scope, shuffled):
    if len(scope) == 1:
        return Gaussian(scope, rng.normal(0, 3), rng.uniform(0.5, 1.5) ** 2)
    orders = [rng.permutation(scope) if shuffled else np.array(scope) for _ in range(2)]
    children = [
        Product([gaussian_tree(rng, half, shuffled) for half in np.split(o, 2)]) for o in orders
    ]
    return Sum(children, rng.dirichlet([5, 5]))


@pytest.mark.parametrize(("depth", "shuffled"), [(1, False), (2, True), (3, True), (4, False)])
def test_gaussian_trees_are_learned_nearly_as_well_as_from_the_truth(depth, shuffled):
    rng = np.random.default_rng(depth)
    truth = ts.SPN(gaussian_tree(rng, range(2**depth), shuffled))
    data = truth.sample(8000, seed=0)
    fitted = ts.fit_spn(data, ts.SPN(perturbed(truth.root, rng, 1)))
    ideal = ts.fit_spn(data, truth, warm_start=True)
    errors = [ts.total_variation(truth, model, samples=20_000).value for model in (fitted, ideal)]
    assert errors[0] <= 2 * errors[1]


def test_a_cold_start_ignores_the_parameters_and_the_units():
    data = figure_1().sample(2000, seed=0)
    first, second = (ts.fit_spn(data, figure_1(weight)) for weight in (0.7, 0.1))
    assert first.signature() == second.signature()
    scales = np.array([1e-6, 1e9])
    scaled = ts.fit_spn(data * scales, figure_1())
    expected = first.log_prob(data).mean() - np.log(scales).sum()
    assert scaled.log_prob(data * scales).mean() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("rows", [1, 2, 7])
def test_fewer_rows_than_leaves(rows):
    structure = ts.SPN(gaussian_tree(np.random.default_rng(0), range(8), shuffled=True))
    data = with_holes(structure.sample(rows, seed=0), np.random.default_rng(0))
    assert np.isfinite(ts.fit_spn(data, structure).log_prob(data)).all()


def test_shared_and_deep_structures():
    truth = ts.SPN(hidden_markov_chain(8))
    assert ts.total_variation(truth, ts.fit_spn(truth.sample(10_000, seed=0), truth)).value < 0.06
    chain = ts.SPN(deep_chain(3000))
    assert ts.spn.same_structure(chain, ts.fit_spn(chain.sample(50, seed=0), chain, restarts=1))


def test_frames_give_a_structure_their_labels_and_are_then_matched_by_name():
    frame = pd.DataFrame({"sky": ["blue", "grey", "grey", "grey"], "heat": [1, 2, 3, 4]})
    by_hand = ts.SPN(Product([Categorical(0, [0.5, 0.5]), Gaussian(1, 0, 1)]))
    fitted = ts.fit_spn(frame, by_hand, smoothing=0)
    assert fitted.categories == {"sky": ("blue", "grey")}
    np.testing.assert_allclose(fitted.marginal(["sky"]), [0.25, 0.75])
    again = ts.fit_spn(frame[["heat", "sky"]][1:], fitted, smoothing=0)
    np.testing.assert_allclose(again.marginal(["sky"]), [0, 1])
    with pytest.raises(ValueError, match="no column named 'sky'"):
        ts.fit_spn(frame[["heat"]], fitted)
    with pytest.raises(ValueError, match=r"'sky' is categorical with 4.*with 2"):
        ts.fit_spn(frame.assign(sky=list("abcd")), by_hand)
    with pytest.raises(ValueError, match="3 columns and the structure 2"):
        ts.fit_spn(np.zeros((5, 3)), by_hand)
