"""The core's E-step and M-step against slow, obvious versions."""

import numpy as np
import pytest

from latent_reference import random_latent_tree
from treesketch import _core
from treesketch.latent.layout import Layout

SHAPES = [
    ([2, 3, 2, 2, 4, 1, 2], [3, 1, 2, 4, 1, 2, 2]),
    ([2, 2, 3, 2], [16, 33, 80, 5]),
    ([2] * 12, [2] * 12),
    ([3], [2]),
]


def make_trainer(model, strength=0.2, tie=0.0):
    layout = model._layout
    plain = Layout.plain(layout.tree, layout.sizes)
    base = np.repeat(1.0 / layout.sizes, np.diff(plain.starts))
    trainer = _core.LatentTrainer(*layout.native, model._values, base)
    trainer.shrink(strength, tie)
    return trainer


def random_codes(rng, sizes, count, missing):
    codes = rng.integers(sizes, size=(count, len(sizes)))
    codes = np.where(rng.random(codes.shape) < missing, sizes, codes)
    return _core.Codes(np.array(sizes), codes.T)


def expected_counts(model, codes, weights):
    """The likelihood is linear in each table, so einsum without a table is its derivative."""
    layout, width = model._layout, len(model.columns)
    row, top = 2 * width, 2 * width + 1
    axes = [
        [top, top + 1, k, width + k] if p < 0 else [p, width + p, k, width + k]
        for k, p in enumerate(layout.tree.parents.tolist())
    ]
    evidence = []
    for k, (cells, size) in enumerate(zip(codes.unpack(), layout.sizes, strict=True)):
        evidence += [np.vstack([np.eye(size), np.ones(size)])[cells], [row, k]]
    factors = [item for pair in zip(model.tables, axes, strict=True) for item in pair]
    likelihood = np.einsum(*factors, *evidence, [row], optimize=("greedy", 1e9))
    operands = (*factors, *evidence, weights / likelihood, [row])
    counts = [np.einsum(*operands, kept, optimize=("greedy", 1e9)).ravel() for kept in axes]
    return np.concatenate(counts), weights @ np.log(likelihood)


@pytest.mark.parametrize(("sizes", "states"), SHAPES)
@pytest.mark.parametrize("missing", [0.0, 0.3])
def test_the_e_step_matches_einsum(sizes, states, missing, level):
    rng = np.random.default_rng(0)
    model = random_latent_tree(rng, sizes, states)
    codes, weights = random_codes(rng, sizes, 150, missing), rng.random(150)
    counts, log_likelihood = expected_counts(model, codes, weights)
    trainer = make_trainer(model)
    np.testing.assert_allclose(trainer.expect(codes, weights), counts, rtol=1e-4, atol=1e-6)
    circuits = trainer.compile(codes, weights, 64)
    stepped = trainer.take_steps(circuits, np.array([[0, 1, 2]]), np.ones((1, 3)))
    assert stepped == pytest.approx(log_likelihood, rel=1e-5)
    trainer.keep()
    np.testing.assert_allclose(trainer.kept_counts(), counts, rtol=1e-4, atol=1e-6)


def test_the_m_step_shrinks_rates_towards_the_start(level):
    rng = np.random.default_rng(1)
    model = random_latent_tree(rng, *SHAPES[1])
    counts = rng.gamma(0.3, size=len(model._values))
    trainer = make_trainer(model, strength=0.5)
    trainer.maximise(counts)
    split = model._layout.split
    for table, seen, start in zip(
        split(trainer.tables()), split(counts), model.tables, strict=True
    ):
        expected = seen + 0.5 * start * start.shape[2]  # since the base is uniform
        expected /= expected.sum((2, 3), keepdims=True)
        np.testing.assert_allclose(table, expected, rtol=1e-4, atol=1e-8)


def test_the_tied_m_step_shrinks_towards_the_pooled_distribution(level):
    rng = np.random.default_rng(1)
    model = random_latent_tree(rng, *SHAPES[1])
    counts = rng.gamma(0.3, size=len(model._values))
    trainer = make_trainer(model, strength=1e-9, tie=3.0)
    trainer.maximise(counts)
    split = model._layout.split
    for table, seen in zip(split(trainer.tables()), split(counts), strict=True):
        pooled = seen.sum(axis=0) / seen.sum((0, 2, 3))[:, None, None]
        lifts = (seen.sum((1, 3)) + 5) / (np.einsum("pa,axh->px", seen.sum((2, 3)), pooled) + 5)
        lifted = pooled * lifts[:, None, :, None]
        expected = seen + 3.0 * seen.shape[2] * lifted / lifted.sum((2, 3), keepdims=True)
        expected /= expected.sum((2, 3), keepdims=True)
        np.testing.assert_allclose(table, expected, rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize("missing", [0.0, 0.3])
def test_full_batches_never_lower_the_likelihood(missing):
    rng = np.random.default_rng(2)
    trainer = make_trainer(random_latent_tree(rng, *SHAPES[0]), strength=1e-9)
    circuits = trainer.compile(random_codes(rng, SHAPES[0][0], 200, missing), None, 256)
    scores = [trainer.take_steps(circuits, np.array([[0]]), np.ones((1, 3))) for _ in range(30)]
    assert np.diff(scores).min() > -1e-3
    assert scores[-1] > scores[0] + 50


@pytest.mark.parametrize("tie", [0.0, 16.0])
def test_a_hub_of_thousands_of_columns_does_not_underflow(tie):
    width, rng = 3000, np.random.default_rng(3)
    parents, sizes = np.array([-1] + [0] * (width - 1)), np.full(width, 2)
    states = np.array([4] + [1] * (width - 1))
    start = np.concatenate([np.full(8, 1 / 8), rng.dirichlet([50, 1], 8 * (width - 1)).ravel()])
    trainer = _core.LatentTrainer(parents, sizes, states, start, np.full(4 * width - 2, 0.5))
    trainer.shrink(0.2, tie)
    trainer.maximise(1000 * start)
    counts = trainer.expect(random_codes(rng, sizes, 70, 0.1), None)
    assert counts.sum() == pytest.approx(70 * width, rel=1e-4)


def test_circuits_are_refused_by_a_trainer_of_another_shape():
    rng = np.random.default_rng(4)
    first, second = (make_trainer(random_latent_tree(rng, *SHAPES[0])) for _ in range(2))
    with pytest.raises(ValueError, match="another shape"):
        second.score(first.compile(random_codes(rng, SHAPES[0][0], 10, 0), None, 64))
