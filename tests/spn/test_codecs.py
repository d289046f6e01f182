import itertools
from fractions import Fraction

import numpy as np
import pytest

from spn.networks import random_distribution, random_gaussian
from treesketch.spn.codecs import simplex
from treesketch.spn.codecs.bits import BitReader, BitWriter, bits_for
from treesketch.spn.codecs.gaussian import GaussianCodec
from treesketch.spn.network import join_gaussians
from treesketch.spn.overlap import gaussian_gap


@pytest.mark.parametrize(
    ("size", "epsilon", "resolution", "bits"),
    [(10, "0.01", 250, 54), (256, "0.01", 6400, 1556), (3, "0.1", 7, 6), (1, "0.1", 1, 0)],
)
def test_the_size_of_the_simplex_net(size, epsilon, resolution, bits):
    assert simplex.resolution_for(size, Fraction(epsilon)) == resolution
    assert bits_for(simplex.net_size(size, resolution)) == bits


def test_a_worked_simplex_example_and_ties():
    assert simplex.quantise(np.array([0.5, 0.3, 0.2]), 7).tolist() == [4, 2, 1]
    assert simplex.rank([4, 2, 1]) == 25
    assert simplex.quantise(np.full(4, 0.25), 6).tolist() == [2, 2, 1, 1]


@pytest.mark.parametrize(("size", "resolution"), [(1, 3), (2, 5), (3, 7), (5, 4)])
def test_ranks_number_the_whole_net(size, resolution):
    grid = itertools.product(range(resolution + 1), repeat=size)
    net = [list(counts) for counts in grid if sum(counts) == resolution]
    assert sorted(map(simplex.rank, net)) == list(range(simplex.net_size(size, resolution)))
    assert all(simplex.unrank(simplex.rank(counts), size, resolution) == counts for counts in net)


def test_rounding_stays_within_epsilon():
    rng = np.random.default_rng(0)
    for size in rng.integers(1, 60, 200).tolist():
        distribution, epsilon = (
            random_distribution(rng, size, zeros=True),
            Fraction(1, int(rng.integers(2, 10**4))),
        )
        resolution = simplex.resolution_for(size, epsilon)
        counts = simplex.quantise(distribution, resolution).tolist()
        errors = np.abs(np.divide(counts, resolution) - distribution)
        assert errors.sum() / 2 <= epsilon
        assert errors.max() <= 1 / resolution
        assert simplex.unrank(simplex.rank(counts), size, resolution) == counts


def test_bits_read_back_and_overruns_are_refused():
    fields = [(0, 1), (1, 2), (4, 5), (0, 1000), (3**90, 3**91)]
    writer = BitWriter()
    for field in fields:
        writer.write(*field)
    reader = BitReader(writer.to_bytes(), writer.length)
    assert [(reader.read(choices), choices) for _, choices in fields] == fields
    with pytest.raises(ValueError, match="ends too soon"):
        reader.read(2)
    with pytest.raises(ValueError, match="out of range"):
        BitReader(b"\xff", 8).read(5)


@pytest.mark.parametrize(("dimension", "bits"), [(1, 26), (2, 70), (5, 320), (20, 4370)])
@pytest.mark.parametrize(("scale", "location"), [(1, 0), (1e-8, 0), (1e8, 0), (1, 1e12)])
def test_the_first_batch_mostly_encodes_a_gaussian(dimension, bits, scale, location):
    rng = np.random.default_rng(dimension)
    codec = GaussianCodec(dimension, 0.01)
    assert codec.bits == bits
    leaf = random_gaussian(rng, range(dimension))
    mean, covariance = location + scale * leaf.mean, scale**2 * leaf.covariance
    parameters = join_gaussians(mean, covariance)
    successes = 0
    for points in rng.multivariate_normal(
        mean, covariance, (300, dimension + 1), method="cholesky"
    ):
        if digits := codec.encode(parameters, points):
            assert gaussian_gap(parameters, codec.decode(points, digits)).variation <= 0.01
            successes += 1
    assert successes > 0.8 * 300


def test_degenerate_points_encode_nothing():
    assert GaussianCodec(1, 0.1).encode(np.array([0.0, 1.0]), np.ones((2, 1))) is None
