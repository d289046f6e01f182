import math

import numpy as np
import pytest

import treesketch as ts
from spn.networks import exact_distance, figure_1, perturbed, random_root
from treesketch.spn import Categorical, Gaussian, Product, Sum


def test_figure_1_with_other_root_weights():
    a, b = figure_1(), figure_1(0.6)
    assert ts.spn.similarity(a, b) == pytest.approx((0, 0.1))
    assert ts.spn.certificate(a, b) == pytest.approx(0.1)
    assert ts.spn.similarity_bound(a, b) == pytest.approx(0.2)


@pytest.mark.parametrize(("scale", "location"), [(1, 0), (1e-100, 0), (1e100, 0), (1, 1e6)])
def test_two_normal_distributions_in_any_units(scale, location):
    a, b = (ts.SPN(Gaussian(0, location + scale * mean, scale**2)) for mean in (0, 0.1))
    assert ts.spn.certificate(a, b) == pytest.approx(0.0499688, abs=1e-7)
    assert math.erf(0.05 / math.sqrt(2)) == pytest.approx(0.0398776, abs=1e-7)


def test_tiny_and_huge_distances_survive_rounding():
    standard = ts.SPN(Gaussian(0, 0, 1))
    assert ts.spn.certificate(standard, standard) == 0
    near = ts.spn.certificate(standard, ts.SPN(Gaussian(0, 1e-13, 1)))
    assert near == pytest.approx(0.5e-13, rel=1e-6, abs=0)
    narrow, wide = ts.SPN(Gaussian(0, 0, 1e-300)), ts.SPN(Gaussian(0, 1e300, 1e300))
    assert ts.spn.certificate(narrow, wide) == ts.spn.certificate(wide, narrow) == 1


def test_multivariate_leaves_follow_the_bhattacharyya_formula():
    a = Gaussian([0, 1], [0, 1], [[2, 0.5], [0.5, 1]])
    b = Gaussian([0, 1], [0.2, 0.9], [[1.5, 0.2], [0.2, 1.2]])
    shift, average = a.mean - b.mean, (a.covariance + b.covariance) / 2
    volumes = np.linalg.det(average) / np.sqrt(np.linalg.det(a.covariance @ b.covariance))
    distance = shift @ np.linalg.solve(average, shift) / 8 + np.log(volumes) / 2
    expected = np.sqrt(1 - np.exp(-2 * distance))
    assert ts.spn.certificate(ts.SPN(a), ts.SPN(b)) == pytest.approx(expected)


def test_the_certificate_lies_between_the_distance_and_lemma_21():
    for seed in range(300):
        rng = np.random.default_rng(seed)
        sizes = rng.integers(2, 4, rng.integers(1, 5))
        root = random_root(rng, sizes, zeros=True, sharing=0.4 * (seed % 2))
        other = perturbed(root, rng, rng.choice([1e-3, 0.05, 1]))
        a, b = ts.SPN(root), ts.SPN(other)
        certificate = ts.spn.certificate(a, b)
        assert exact_distance(root, other, sizes) <= certificate + 1e-12
        assert certificate <= ts.spn.similarity_bound(a, b) + 1e-12


def test_structure_is_kinds_order_scopes_and_families():
    x, y = Categorical(0, [0.5, 0.5]), Categorical(1, [0.1, 0.9])
    model = ts.SPN(Product([x, y]))
    assert ts.spn.same_structure(model, ts.SPN(Product([Categorical(0, [1, 0]), y])))
    for other in [
        Product([y, x]),
        Product([x, Gaussian(1, 0, 1)]),
        Product([x, Categorical(1, [0.1, 0.8, 0.1])]),
        Sum([Product([x, y])], [1]),
    ]:
        assert not ts.spn.same_structure(model, ts.SPN(other))
        with pytest.raises(ValueError, match="total_variation"):
            ts.spn.certificate(model, ts.SPN(other))
