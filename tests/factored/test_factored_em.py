"""EM on factored tables against its definition, and on tables with a known answer."""

import numpy as np
import pandas as pd
import pytest

import treesketch as ts
from factored_reference import joint_of, random_factored_tree
from treesketch import _core
from treesketch.latent.factored import FactoredTree
from treesketch.latent.factored.shape import FactoredShape, Factors
from treesketch.structure.tree import Tree
from treesketch.table import Schema

SIZES = np.array([3, 4, 2, 3])
NO_SMOOTHING = np.tile([1e-4, 1e-4, 0.1, 1e-4, 0.1], (4, 1))


def started_trainer(shape, rows, weights=None):
    margins = np.concatenate([np.full(size, 1 / size) for size in SIZES])
    trainer = _core.FactoredTrainer(shape.native, margins, np.full(len(margins), np.nan), 0)
    blocks = np.arange(trainer.add_rows(_core.Codes(SIZES, rows.T), weights))
    trainer.start(0.5, 0.1, 0.7)
    trainer.smooth(NO_SMOOTHING)
    return trainer, blocks


def model_of(trainer, shape):
    factors = Factors(*trainer.factors())
    return FactoredTree._of_factors(Schema.of_sizes(SIZES.tolist()), shape, factors)


def chain(states, is_linked):
    return FactoredShape(Tree([-1, 0, 1, 1]), SIZES, np.array(states), np.array(is_linked, bool))


@pytest.fixture
def rows():
    return random_factored_tree(np.random.default_rng(0), SIZES.tolist(), [3]).sample(6000, seed=0)


def test_one_step_is_the_em_step_on_average(rows, level):
    """A mixture of products has its EM step in closed form. 40 states are more than are kept."""
    shape = chain([40, 0, 0, 0], [0, 0, 0, 0])
    weights = np.random.default_rng(1).uniform(0.5, 1.5, len(rows))
    trainer, blocks = started_trainer(shape, rows, weights)
    prior, flat, _ = trainer.factors()
    emissions = np.split(flat.reshape(-1, 40), np.cumsum(SIZES)[:-1])
    joint = prior * np.prod([table[x] for table, x in zip(emissions, rows.T, strict=True)], axis=0)
    assert trainer.score(blocks) == pytest.approx(weights @ np.log(joint.sum(axis=1)), rel=1e-5)
    shares = weights[:, None] * joint / joint.sum(axis=1, keepdims=True)
    trainer.step(blocks, 0.0)
    new_prior, flat, _ = trainer.factors()
    np.testing.assert_allclose(new_prior, shares.sum(axis=0) / weights.sum(), rtol=1e-3)
    counts = np.concatenate(
        [np.eye(size)[x].T @ shares for size, x in zip(SIZES, rows.T, strict=True)]
    )
    errors = flat.reshape(-1, 40) - counts / shares.sum(axis=0)
    assert (
        np.abs(errors).mean()
        < 0.015
        < np.abs(np.concatenate(emissions) - flat.reshape(-1, 40)).mean()
    )


def test_the_trainer_scores_as_the_engine_does_and_climbs_to_the_rows_own_frequencies(rows, level):
    shape = chain([20, 17, 0, 5], [0, 1, 1, 0])
    trainer, blocks = started_trainer(shape, rows[:1500])
    for _ in range(60):
        trainer.step(blocks, 0.0)
    score = model_of(trainer, shape).log_prob(rows[:1500]).sum()
    assert trainer.score(blocks) == pytest.approx(score, rel=1e-5)
    counts = np.unique(rows[:1500], axis=0, return_counts=True)[1]
    assert 0 < counts @ np.log(counts / 1500) - score < 15


@pytest.mark.parametrize("states", [64, 80, 128])
def test_large_products_are_right_to_bfloat16(rows, states, level):
    shape = chain([states, 112, 0, states], [0, 1, 1, 0])
    trainer, blocks = started_trainer(shape, rows[:200])
    trainer.step(blocks, 0.0)
    score = model_of(trainer, shape).log_prob(rows[:200]).sum()
    assert trainer.score(blocks) == pytest.approx(score, abs=200 * 0.005)


def test_a_trial_of_smoothing_reports_the_true_gain(rows):
    shape = chain([6, 0, 0, 0], [0, 0, 0, 0])
    trainer, blocks = started_trainer(shape, rows)
    for _ in range(10):
        trainer.step(blocks, 0.0)
    before, (prior, *rest) = model_of(trainer, shape), trainer.factors()
    proposed = NO_SMOOTHING.copy()
    proposed[0, 0] = 6e4
    smoothed = Factors((prior * len(rows) + 1e4).astype(np.float32), *rest)
    after = FactoredTree._of_factors(before._schema, shape, smoothed)
    gain = (after.log_prob(rows) - before.log_prob(rows)).sum()
    assert gain < -5
    assert trainer.try_out(blocks, proposed)[0, 0] == pytest.approx(gain, rel=1e-2)


def test_cells_missing_at_random_leave_no_bias(rows):
    """The second column, which both of its children's links read, is mostly hidden by the first."""
    rng = np.random.default_rng(2)
    rows = np.where((rng.random((len(rows), 1)) < 0.6) & [0, 1, 0, 1], rows[:, :1], rows)
    holed = rows.astype(np.int64)
    holed[(rows[:, 0] == np.bincount(rows[:, 0]).argmax()) & (rng.random(len(rows)) < 0.7), 1] = (
        SIZES[1]
    )
    shape = chain([8, 8, 0, 0], [0, 1, 1, 1])
    joints = []
    for table in (rows, holed):
        trainer, blocks = started_trainer(shape, table)
        for step in range(150):
            trainer.step(blocks, 0.0 if step < 100 else 0.9)
        joints.append(joint_of(model_of(trainer, shape)))
    complete_cases = np.bincount(holed[:, 1])[:4] / (holed[:, 1] < 4).sum()
    margins = [joint.sum(axis=(0, 2, 3)) for joint in joints]
    assert np.abs(margins[1] - margins[0]).max() < 0.015 < np.abs(complete_cases - margins[0]).max()
    assert np.abs(joints[1] - joints[0]).sum() / 2 < 0.04


def clustered_labels(count, seed, width=12):
    """Noisy copies of 40 sequences of 20 letters."""
    rng = np.random.default_rng(seed)
    founders = np.random.default_rng(0).integers(20, size=(40, width))
    rows = founders[rng.integers(40, size=count)]
    rows = np.where(rng.random(rows.shape) < 0.2, rng.integers(20, size=rows.shape), rows)
    matches = (rows[:, None] == founders).sum(axis=2)
    likelihoods = 0.81**matches * 0.01 ** (width - matches)
    return rows, np.log(likelihoods.mean(axis=1))


def test_many_labels_get_many_states():
    model = ts.fit_latent(clustered_labels(4000, 1)[0])
    rows, truth = clustered_labels(2000, 2)
    assert model.report.start == "factored" and model.report.states >= 40
    assert 0 < truth.mean() - model.log_prob(rows).mean() < 1.2


def test_states_beyond_dense_tables_are_factored_and_repeat_on_any_threads():
    rows = clustered_labels(1500, 1, width=40)[0]
    first, second = (ts.fit_latent(rows, states=100, threads=threads) for threads in (1, 3))
    assert isinstance(first, FactoredTree) and max(first.states.values()) == 100
    assert (first.log_prob(rows) == second.log_prob(rows)).all()


def test_smoothing_along_the_order_learns_a_curve_from_few_rows():
    def draw(count, seed):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=count)
        noise = rng.normal(size=count)
        truth = -(x**2 + noise**2) / 2 - np.log(2 * np.pi * 0.2)
        return pd.DataFrame({"x": x, "y": np.sin(2 * x) + 0.2 * noise}), truth

    model = ts.fit_latent(draw(4000, 0)[0])
    rows, truth = draw(4000, 1)
    assert model.report.start == "factored"
    assert 0 < truth.mean() - model.log_prob(rows).mean() < 0.08


def test_weights_act_as_repetitions():
    rows = clustered_labels(3000, 1)[0]
    weights = np.where(rows[:, 0] < 10, 3.0, 1.0)
    model = ts.fit_latent(rows, weights=weights)
    share = weights[rows[:, 0] < 10].sum() / weights.sum()
    assert model.report.start == "factored"
    assert model.marginal([0])[:10].sum() == pytest.approx(share, abs=0.02)
