import pickle
from pathlib import Path

import numpy as np
import pytest

import treesketch as ts
from latent_reference import dense_distribution, random_latent_tree

SAVED = Path(__file__).parents[1] / "saved"


@pytest.mark.parametrize("trees", [1, 2])
def test_a_fitted_model_survives_saving_and_pickling(trees, tmp_path):
    rows = random_latent_tree(np.random.default_rng(0), [2, 3, 2, 2], [3] * 4).sample(500, seed=0)
    model = ts.fit_latent(rows, states=3, trees=trees)
    model.save(tmp_path / "model.npz")
    for copy in (ts.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert repr(copy) == repr(model)
        assert dict(copy.report) == dict(model.report)
        np.testing.assert_array_equal(copy.log_prob(rows), model.log_prob(rows))
        np.testing.assert_array_equal(copy.sample(20, seed=1), model.sample(20, seed=1))


@pytest.mark.parametrize(
    ("name", "expected"), [("latent_tree", -2.51572438), ("mixture", -2.50537835)]
)
def test_files_of_the_first_release_open(name, expected):
    model = ts.load(SAVED / f"{name}.npz")
    assert model.log_prob({"sky": "grey", "wet": True, "hour": 9}) == pytest.approx([expected])
    assert dense_distribution(model).sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "array", "change"),
    [
        ("latent_tree", "parents", lambda parents: np.roll(np.arange(3, dtype=parents.dtype), 1)),
        ("latent_tree", "parents", lambda parents: parents + 7),
        ("latent_tree", "states", lambda states: states + 1),
        ("latent_tree", "states", lambda states: -states),
        ("latent_tree", "states", lambda states: np.full_like(states, 2**31 - 1)),
        ("latent_tree", "tables", lambda tables: tables[:-1]),
        ("latent_tree", "tables", lambda tables: 2 * tables),
        ("latent_tree", "tables", lambda tables: tables * np.nan),
        ("mixture", "weights", lambda weights: 2 * weights),
        ("mixture", "weights", lambda weights: np.full(3, 1 / 3)),
        ("mixture", "tables_1", lambda tables: tables.astype(np.float32)),
    ],
)
def test_inconsistent_files_are_refused(name, array, change, tmp_path):
    with np.load(SAVED / f"{name}.npz") as archive:
        arrays = dict(archive)
    np.savez(tmp_path / "bad.npz", **{**arrays, array: change(arrays[array])})
    with pytest.raises(ValueError, match="cannot load"):
        ts.load(tmp_path / "bad.npz")
