"""A recursive sketch takes the nodes of a path two at a time once its Gram matrices are thinned."""

import numpy as np
import pytest

from treesketch import _core
from treesketch.table import read_dataset


@pytest.mark.parametrize("seed", range(6))
def test_pairs_of_nodes_give_the_sums_of_single_nodes(seed, level):
    rng, width = np.random.default_rng(seed), 14
    # Mostly a path, with shuffled labels so that a node's axes come in either order.
    order, parents = rng.permutation(width), np.full(width, -1)
    for i in range(1, width):
        parents[order[i]] = order[i - 1 if rng.random() < 0.85 else rng.integers(i)]
    sizes = rng.choice([1, 2, 2, 3, 7], width)
    ranks = np.where(parents < 0, 1, rng.choice([2, 5, 35], width, p=[0.45, 0.45, 0.1]))
    lengths = (sizes + 1) * ranks
    np.multiply.at(lengths, parents[order[1:]], ranks[order[1:]])
    values = rng.normal(size=lengths.sum())
    cores, copy = (_core.Tensors(parents, sizes + 1, ranks, ranks, values) for _ in range(2))
    data = rng.integers(sizes, size=(700, width)).astype(float)
    data[rng.random(data.shape) < 0.1 * (seed % 2)] = np.nan
    codes, weights = read_dataset(data, dict(enumerate(sizes))).rows.codes, rng.random(700)

    paired = _core.sketch_recursively(codes, weights, cores, cores, 8)
    single = _core.sketch_recursively(codes, weights, cores, copy, 8)  # Only one network pairs.
    for found, expected in zip(paired, single, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-13 * abs(expected).max())
