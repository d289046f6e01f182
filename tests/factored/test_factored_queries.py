"""The engine of factored trees against enumeration."""

import pickle

import numpy as np
import pytest

import treesketch as ts
from factored_reference import joint_of, random_factored_tree
from latent_reference import random_rows, restricted
from treesketch._util.runtime import using_threads

SHAPES = {
    "binary": ([2] * 7, [0, 3, 4], 0),
    "wide tables": ([19, 3, 18, 2], [0, 17, 40], 0),
    "hidden nodes": ([3, 2, 1, 4, 2], [0, 2, 5], 3),
    "one hidden variable": ([3, 4, 2, 3], [0, 0, 0, 6], 1),
    "one column": ([5], [3], 0),
}


@pytest.fixture(params=[(name, seed) for name in SHAPES for seed in range(2)], ids=str)
def case(request):
    name, seed = request.param
    rng = np.random.default_rng(seed)
    model = random_factored_tree(rng, *SHAPES[name])
    sizes = SHAPES[name][0]
    rows = np.concatenate([random_rows(rng, sizes, 24, share) for share in (0, 0.4, 0.9)])
    return model, joint_of(model), rng.permutation(rows)


def margin(joint, column):
    own = np.moveaxis(joint, column, 0).reshape(joint.shape[column], -1).sum(axis=1)
    return own / own.sum()


def encoded(model, rows):
    return model._schema.encode(model._schema.read(rows))


def test_scores_and_posteriors(case, level):
    model, joint, rows = case
    parts = [restricted(joint, row) for row in rows]
    np.testing.assert_allclose(model.log_prob(rows), np.log([p.sum() for p in parts]), atol=1e-10)
    for column, found in model.posteriors(rows).items():
        np.testing.assert_allclose(found, [margin(part, column) for part in parts], atol=1e-10)


def test_each_column_given_the_others(case):
    model, joint, rows = case
    columns = np.arange(joint.ndim)
    expected = [
        np.concatenate(
            [margin(restricted(joint, np.where(columns == k, np.nan, row)), k) for k in columns]
        )
        for row in rows
    ]
    found = model._leave_one_out(encoded(model, rows), columns)
    np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize("step", [1, 2])
def test_each_fill_is_the_mode_given_the_fills_before_it(case, step):
    model, joint, rows = case
    columns = np.arange(joint.ndim)[::step]
    filled = model._fill(encoded(model, rows), columns).codes.unpack().T

    def has_order(row, fills):
        """Whether the holes can be taken in some order in which each fill is the mode."""
        holes = [k for k in columns if np.isnan(row[k])]
        part = restricted(joint, row)
        return not holes or any(
            margin(part, k).argmax() == fills[k]
            and has_order(np.where(np.arange(len(row)) == k, fills[k], row), fills)
            for k in holes
        )

    for row, fills in zip(rows, filled, strict=True):
        untouched = ~np.isin(np.arange(len(row)), columns) | ~np.isnan(row)
        assert (fills == np.where(np.isnan(row), joint.shape, row))[untouched].all()
        assert has_order(row, fills)


def test_conditions_by_set(case):
    model, joint, _ = case
    weights = np.arange(joint.shape[0]) % 2 == 0
    kept = np.moveaxis(np.moveaxis(joint, 0, -1) * weights, -1, 0)
    allowed = set(np.flatnonzero(weights).tolist())
    assert model.probability({0: allowed}) == pytest.approx(kept.sum(), abs=1e-12)
    for column in range(joint.ndim):
        found = model.marginal([column], given={0: allowed})
        np.testing.assert_allclose(found, margin(kept, column), atol=1e-10)


def assert_drawn_from(joint, rows):
    seen = np.zeros(joint.shape)
    np.add.at(seen, tuple(np.asarray(rows, dtype=int).T), 1)
    expected = joint / joint.sum() * len(rows)
    assert not seen[expected == 0].any()
    assert (np.abs(seen - expected) <= 5 * np.sqrt(expected) + 3).all()


def test_samples_follow_the_distribution(case, level):
    model, joint, _ = case
    assert_drawn_from(joint, model.sample(8000, seed=0))
    last = joint.ndim - 1
    row = np.where(np.arange(joint.ndim) == last, 1, np.nan)
    assert_drawn_from(restricted(joint, row), model.sample(8000, given={last: 1}, seed=0))


def test_drawn_imputations_follow_each_rows_conditional(case):
    model, joint, rows = case
    holed = rows[np.isnan(rows).any(axis=1)][:2]
    drawn = model.impute(np.tile(holed, (4000, 1)), draw=True, seed=0)
    for i, row in enumerate(holed):
        assert_drawn_from(restricted(joint, row), drawn[i::2])


def test_dense_tables_are_the_same_distribution(case):
    model, joint, rows = case
    tables = dict(zip(model.tree.nodes, model.tables, strict=True))
    dense = ts.LatentTree(model.tree, tables, root=model.root)
    np.testing.assert_allclose(dense.log_prob(rows), model.log_prob(rows), atol=1e-10)
    if joint.size < 200:
        np.testing.assert_allclose(model.to_ttns().to_dense(), joint, atol=1e-12)


def test_saving_and_pickling_keep_every_bit(case, tmp_path):
    model, _, rows = case
    model.save(tmp_path / "model.npz")
    for copy in (ts.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert (copy.log_prob(rows) == model.log_prob(rows)).all()
        assert list(copy.tree.nodes(data=True)) == list(model.tree.nodes(data=True))


@pytest.mark.parametrize(
    ("name", "value"),
    [("emissions", 0), ("transitions", -1), ("states", 2000), ("states", -1), ("linked", 1)],
)
def test_a_file_with_unsound_factors_is_refused(name, value, tmp_path):
    random_factored_tree(np.random.default_rng(0), [2, 3, 2], [2]).save(tmp_path / "model.npz")
    arrays = dict(np.load(tmp_path / "model.npz"))
    arrays[name][:] = value
    np.savez(tmp_path / "model.npz", **arrays)
    with pytest.raises(ValueError, match="damaged"):
        ts.load(tmp_path / "model.npz")


def test_long_chains_of_unlikely_cells_do_not_underflow():
    rng = np.random.default_rng(0)
    model = random_factored_tree(rng, [9] * 1500, [0, 0, 3])
    rows = random_rows(rng, [9] * 1500, 5, 0.1)
    dense = ts.LatentTree(model.tree, model.tables, root=model.root)
    assert model.log_prob(rows).max() < -2000
    np.testing.assert_allclose(model.log_prob(rows), dense.log_prob(rows), rtol=1e-12)
    np.testing.assert_allclose(model.posteriors(rows)[7], dense.posteriors(rows)[7], atol=1e-9)


def test_threads_change_nothing():
    rng = np.random.default_rng(0)
    model = random_factored_tree(rng, [5] * 12, [0, 32])
    rows = random_rows(rng, [5] * 12, 500, 0.3)
    answers = []
    for threads in (1, 3):
        with using_threads(threads):
            drawn = model.impute(rows, draw=True, seed=0), model.sample(500, seed=0)
            answers.append(np.column_stack([model.log_prob(rows), *drawn]))
    assert (answers[0] == answers[1]).all()
