"""The dense engines' leave-one-out, fills, restriction and max-product, against enumeration."""

import networkx as nx
import numpy as np
import pytest

import treesketch as ts
from latent_reference import dense_distribution, random_latent_tree, random_rows, restricted

SHAPES = {
    "binary": ([2] * 10, [1] * 10),
    "categories": ([3, 1, 5, 2, 4, 7], [1] * 6),
    "few states": ([2, 3, 2, 1, 2, 2, 2, 3], [2, 3, 1, 4, 2, 3, 2, 2]),
    "many states": ([2, 3, 2, 2, 2, 2, 2], [32, 17, 16, 30, 16, 70, 16]),
    "one column": ([4], [3]),
}


@pytest.fixture(params=[(name, seed) for name in SHAPES for seed in (0, 1)], ids=str)
def model(request):
    name, seed = request.param
    return random_latent_tree(np.random.default_rng(seed), *SHAPES[name], zeros=0.15)


def encoded(model, rows):
    return model._schema.encode(model._schema.read(rows))


def conditional(distribution, row, k):
    """Column k's distribution given the row's other cells, or zeros if those are impossible."""
    others = np.where(np.arange(len(row)) == k, np.nan, row)
    margin = np.einsum(restricted(distribution, others), range(len(row)), [k])
    return margin / (margin.sum() or 1)


def test_leave_one_out_ignores_each_own_cell(model, level):
    distribution, rng = dense_distribution(model), np.random.default_rng(2)
    for missing in (0, 0.3):
        rows = random_rows(rng, distribution.shape, 70, missing)
        for columns in (
            rng.permutation(distribution.ndim),
            rng.integers(distribution.ndim, size=1),
        ):
            expected = [
                np.concatenate([conditional(distribution, row, k) for k in columns]) for row in rows
            ]
            found = model._leave_one_out(encoded(model, rows), columns)
            np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("share", [1.0, 0.6])
@pytest.mark.parametrize("gappy", [1.0, 0.5])
def test_each_fill_is_the_mode_given_those_before_it(model, share, gappy, level):
    distribution, rng = dense_distribution(model), np.random.default_rng(3)
    rows = model.sample(70, seed=rng).astype(float)
    rows[(rng.random(rows.shape) < 0.6) & (rng.random(distribution.ndim) < gappy)] = np.nan
    columns = np.flatnonzero(rng.random(distribution.ndim) < share)
    expected = rows.copy()
    for k in nx.dfs_preorder_nodes(model.tree, model.root, sort_neighbors=sorted):
        for row in expected if k in columns else ():
            if np.isnan(row[k]):
                row[k] = conditional(distribution, row, k).argmax()
    expected = np.where(np.isnan(expected), distribution.shape, expected)
    for count in (3, 70):
        filled = model._fill(encoded(model, rows[:count]), columns)
        np.testing.assert_array_equal(filled.codes.unpack().T, expected[:count])


def test_a_restricted_tree_is_the_weighted_distribution(model):
    distribution, rng = dense_distribution(model), np.random.default_rng(4)
    weights = {k: rng.random(distribution.shape[k]) for k in range(0, distribution.ndim, 2)}
    weights[0][0] = 0
    for k, own in weights.items():
        distribution = np.moveaxis(np.moveaxis(distribution, k, -1) * own, -1, k)
    given, log_probability = model._restricted(weights, {})
    assert np.exp(log_probability) == pytest.approx(distribution.sum(), rel=1e-12)
    if distribution.any():
        expected = distribution / distribution.sum()
        np.testing.assert_allclose(dense_distribution(given), expected, atol=1e-14)
    assert model._restricted({0: np.zeros(distribution.shape[0])}, {})[1] == -np.inf


@pytest.mark.parametrize("states", [1, 2, 16])
def test_a_cell_that_thousands_of_neighbours_contradict_does_not_underflow(states):
    width = 3000
    table = np.repeat([[0.9, 0.1], [0.1, 0.9]], states, axis=0).reshape(2, states, 2, 1)
    hub = np.full((1, 1, 2, states), 0.5 / states)
    model = ts.LatentTree([(0, k) for k in range(1, width)], [hub] + [table] * (width - 1))
    rows = np.ones((70, width))
    rows[:, 0], rows[:, 1] = 0, np.nan
    np.testing.assert_allclose(model.log_prob(rows), np.log(0.5) + (width - 2) * np.log(0.1))
    np.testing.assert_allclose(model.posteriors(rows)[1], [[0.9, 0.1]] * 70)
    left_out = model._leave_one_out(encoded(model, rows), np.arange(width))
    np.testing.assert_allclose(left_out, [[0, 1] + [0.9, 0.1] * (width - 1)] * 70, atol=1e-12)


def test_many_rows_at_once_give_what_a_few_do(model, level):
    """Many rows take a fast path, and a few take the general engine."""
    rng, sizes = np.random.default_rng(5), model._schema.sizes
    rows = np.concatenate([random_rows(rng, sizes, 8, 0.4), model.sample(1100, seed=rng)])
    rows[8:][rng.random((1100, len(sizes))) < 0.3] = np.nan
    for k in range(len(sizes)):
        many, few = (model._posteriors(encoded(model, r), np.array([k])) for r in (rows, rows[:15]))
        np.testing.assert_allclose(many[:15], few, atol=1e-12)
    many, few = (
        model._complete(encoded(model, r), 6).codes.unpack() for r in (rows[8:], rows[8:23])
    )
    np.testing.assert_array_equal(many[:, :15], few)
    np.testing.assert_array_equal(np.where(np.isnan(rows[8:]), np.nan, many.T), rows[8:])
    assert np.isfinite(model.log_prob(many.T)).all()


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("ones", [0.02, 0.5])
@pytest.mark.parametrize("seed", range(3))
def test_shared_leave_one_out_of_binary_columns(seed, ones, missing, level):
    """Sparse rows send most variants up, and dense ones send most posteriors down."""
    rng = np.random.default_rng(seed)
    model = random_latent_tree(rng, [2] * 30, rng.choice([16, 32], 30))
    rows = np.where(rng.random((200, 30)) < missing, np.nan, rng.random((200, 30)) < ones)
    every = np.arange(30)
    expected = ts.Model._leave_one_out(model, encoded(model, rows), every)
    np.testing.assert_allclose(
        model._leave_one_out(encoded(model, rows), every), expected, atol=1e-13
    )
