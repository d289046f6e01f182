"""A signed network's answers other than `log_prob` and `sample` follow one rule."""

import numpy as np
import pytest

import reference as ref
import treesketch as ts
from treesketch.model import Model

SHAPE = (2, 3, 2, 2, 3)
pytestmark = pytest.mark.filterwarnings("ignore::treesketch.RankWarning")


def signed_fit(seed):
    """The model, and its guard's distribution."""
    rng, rows = np.random.default_rng(seed), ref.all_rows(SHAPE)
    weights, tree = rng.random(len(rows)) ** 8, ref.random_tree(5, rng)
    sketch = ts.sketches.Perturbative(4, 1.0)
    model = ts.fit_ttns(rows, tree, sketch=sketch, rank=2, weights=weights)
    assert model.to_dense().min() < 0
    guard = ts.fit_graphical(rows, tree, weights=weights)
    return model, np.exp(guard.log_prob(rows)).reshape(SHAPE)


def by_the_rule(model, guard, row, columns):
    raw, tree = (ref.margin(ref.given(dense, row), columns) for dense in (model.to_dense(), guard))
    floored = np.maximum(raw / raw.sum(), 0.01 * tree / tree.sum())
    return floored / floored.sum()


def holed_rows(seed):
    rng = np.random.default_rng(seed)
    return np.where(rng.random((40, 5)) < 0.4, np.nan, rng.integers(SHAPE, size=(40, 5)))


@pytest.mark.parametrize("seed", range(3))
def test_marginals_and_posteriors_floor_the_raw_conditional(seed):
    model, guard = signed_fit(seed)
    for row in holed_rows(seed):
        given = {k: int(value) for k, value in enumerate(row) if not np.isnan(value)}
        holes = np.flatnonzero(np.isnan(row)).tolist()
        for k in holes:
            expected = by_the_rule(model, guard, row, [k])
            np.testing.assert_allclose(model.posteriors(row)[k][0], expected, rtol=1e-8)
            np.testing.assert_allclose(model.marginal([k], given), expected, rtol=1e-8)
        if len(holes) > 1 and SHAPE[holes[0]] != SHAPE[holes[1]]:
            a, b = sorted(holes[:2], key=SHAPE.__getitem__)  # The smaller column comes first.
            first = by_the_rule(model, guard, row, [a])
            rows = [np.where(np.arange(5) == a, value, row) for value in range(SHAPE[a])]
            expected = first[:, None] * [by_the_rule(model, guard, known, [b]) for known in rows]
            np.testing.assert_allclose(model.marginal([a, b], given), expected, rtol=1e-8)


@pytest.mark.parametrize("seed", range(3))
def test_one_pair_of_sweeps_leaves_out_each_cell(seed, level):
    model, columns = signed_fit(seed)[0], np.array([4, 0, 1])
    rows = model._schema.encode(model._schema.read(holed_rows(seed)))
    slow = Model._leave_one_out(model, rows, columns)
    np.testing.assert_allclose(model._leave_one_out(rows, columns), slow, rtol=1e-8)


@pytest.mark.parametrize("seed", range(6))
def test_each_fill_is_the_mode_given_those_before_it(seed, level):
    rng = np.random.default_rng(seed)
    tree = ref.random_tree(5, rng)
    model, rows = (
        ts.TTNS(tree, [core**4 for core in ref.random_cores(tree, SHAPE, rng)]),
        holed_rows(seed),
    )
    columns, dense = np.sort(rng.permutation(5)[:4]), model.to_dense()
    filled = model._fill(model._schema.encode(model._schema.read(rows)), columns).codes.unpack()
    for row in rows:
        for k in model._tree.order:
            if np.isnan(row[k]) and k in columns:
                row[k] = ref.margin(ref.given(dense, row), [k]).argmax()
    np.testing.assert_array_equal(filled.T, np.where(np.isnan(rows), SHAPE, rows))


@pytest.mark.parametrize("seed", range(4))
def test_restriction_multiplies_the_tensor_by_the_weights(seed):
    rng = np.random.default_rng(seed)
    tree = ref.random_tree(5, rng)
    model = ts.TTNS(tree, ref.random_cores(tree, SHAPE, rng))
    weights = {1: np.array([0.0, 1.0, 0.3]), 3: np.array([1.0, 0.0])}
    restricted, log_probability = model._restricted(weights, {})
    kept = np.einsum("abcde,b,d->abcde", model.to_dense(), *weights.values())
    assert np.exp(log_probability) == pytest.approx(kept.sum() / model.to_dense().sum())
    np.testing.assert_allclose(
        np.exp(restricted.log_prob(ref.all_rows(SHAPE))), kept.ravel() / kept.sum()
    )

    signed = signed_fit(seed)[0]._restricted(weights, {})[0]
    assert np.exp(signed.log_prob(ref.all_rows(SHAPE))).sum() == pytest.approx(1)
    drawn = signed.sample(500, seed=0)
    assert drawn[:, 1].min() == 1 and drawn[:, 3].max() == 0
