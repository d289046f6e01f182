import numpy as np
import pandas as pd
import pytest

import treesketch as ts
from latent_reference import dense_distribution, random_latent_tree
from spn.networks import all_rows, density, figure_1, random_root
from treesketch.spn import Categorical, Gaussian, Product


@pytest.mark.parametrize("seed", range(10))
def test_small_domains_are_exact_across_families(seed):
    rng, sizes = np.random.default_rng(seed), [2, 3, 4]
    root, tree = random_root(rng, sizes, zeros=True), random_latent_tree(rng, sizes, [2, 2, 2])
    expected = np.abs(density(root, all_rows(sizes)) - dense_distribution(tree).ravel()).sum() / 2
    distance = ts.total_variation(ts.SPN(root), tree)
    assert distance.exact
    assert distance.low == distance.high == float(distance) == pytest.approx(expected)


def test_figure_1_with_other_root_weights():
    distance = ts.total_variation(figure_1(), figure_1(0.6), seed=0)
    assert not distance.exact
    assert distance.low < 0.0890 < distance.high < distance.low + 0.002


def test_the_interval_covers_the_distance_of_two_normal_distributions():
    a, b = ts.SPN(Gaussian(0, 0, 1)), ts.SPN(Gaussian(0, 0.1, 1))
    distances = [ts.total_variation(a, b, samples=2000, seed=seed) for seed in range(100)]
    assert all(distance.low <= 0.0398776 <= distance.high for distance in distances)
    assert np.mean([distance.value for distance in distances]) == pytest.approx(0.0398776, abs=3e-4)


def test_many_discrete_columns_are_sampled():
    def coins(first):
        return ts.SPN(
            Product([Categorical(v, first if v == 0 else [0.5, 0.5]) for v in range(2000)])
        )

    distance = ts.total_variation(coins([1, 0]), coins([0.7, 0.3]), samples=20_000)
    assert distance.low < 0.3 < distance.high < 0.32


@pytest.mark.parametrize("real", [False, True])
def test_columns_and_labels_are_matched_by_name(real):
    first = pd.DataFrame({"x": list("aabb"), "y": [1, 1, 1, 1]})
    second = pd.DataFrame({"y": [1, 1, 1, 1], "x": list("bbbc")})
    if real:
        first["u"] = second["v"] = [0.5, 1.5, 2.5, 3.5]
        first["v"] = second["u"] = [10.5, 11.5, 12.5, 13.5]
        second[["u", "v"]] = first[["u", "v"]]
    a, b = (ts.fit_spn(frame, smoothing=0, iterations=0) for frame in (first, second))
    distance = ts.total_variation(a, b)
    assert distance.low - 1e-12 <= 0.5 <= distance.high + 1e-12
    assert distance.high - distance.low < 0.02


def test_models_of_other_tables_are_refused():
    coin = ts.SPN(Categorical(0, [0.5, 0.5]))
    with pytest.raises(ValueError, match="b has the columns 0, 1"):
        ts.total_variation(coin, figure_1())
    with pytest.raises(ValueError, match="real-valued in one model"):
        ts.total_variation(coin, ts.SPN(Gaussian(0, 0, 1)))
    with pytest.raises(TypeError, match="b is a Categorical"):
        ts.total_variation(coin, coin.root)
