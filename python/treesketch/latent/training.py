"""Mini-batch EM with early stopping."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats
from treesketch.latent.starts import Tables
from treesketch.table import Rows

_FIRST_RATE = 0.6
_RATE_CUTS = 2
_PATIENCE = 2  # epochs without progress before a cut
_PROGRESS = 1e-4  # the least gain that counts, relative to the log-likelihood
_FALLS = 3  # in a row, which end the run
_MOST_DOUBLINGS = 5
_FEWEST_STEPS = 6


class Shrinkage(NamedTuple):
    """How the M-step smooths; see cpp/latent/em.hpp. A `tie` of 0 leaves the tables untied."""

    strength: float
    tie: float


class Trained(NamedTuple):
    """The best epoch's counts, their best smoothing, and each epoch's held-out log-likelihood."""

    counts: Floats
    shrinkage: Shrinkage
    history: list[float]


@dataclass(frozen=True)
class Learner:
    """EM from `start`, which is also the prior. `base` holds the tree model's tables."""

    start: Tables
    base: Floats
    shrinkage: Shrinkage

    def _trainer(self) -> _core.LatentTrainer:
        trainer = _core.LatentTrainer(*self.start.layout.native, self.start.values, self.base)
        trainer.shrink(*self.shrinkage)
        return trainer

    def __call__(self, rows: Rows) -> Floats:
        """The E-step under `start`: expected counts, which add over blocks of rows."""
        return self._trainer().expect(rows.codes, rows.weights)

    def estimate(self, counts: Floats) -> Tables:
        """The M-step."""
        trainer = self._trainer()
        trainer.maximise(counts)
        return self.start._replace(values=trainer.tables())

    def train(
        self, rows: Rows, held_out: Rows, epochs: Iterable[int], generator: np.random.Generator
    ) -> Trained:
        """Run until the held-out likelihood stops rising.

        Each batch is scored with counts that mostly come from the last few batches, and so not from
        itself, which slows overfitting. The model averages the counts over about an epoch.
        """
        trainer = self._trainer()
        rows = _shuffled(rows, generator)
        rows_each, per_step = _batch_shape(rows.size, len(self.base) / rows.codes.sizes.size)
        circuits = trainer.compile(rows.codes, rows.weights, rows_each)
        tests = trainer.compile(held_out.codes, held_out.weights, rows_each)
        per_step = min(per_step, len(circuits))
        steps = max(len(circuits) // per_step, _FEWEST_STEPS)
        passes = math.ceil(steps * per_step / len(circuits))

        history: list[float] = []
        rate, stalled = _FIRST_RATE, 0
        for epoch in epochs:
            order = np.concatenate([generator.permutation(len(circuits)) for _ in range(passes)])
            # The first steps are plain means, so that the counts do not start from zero.
            mean = 1 / (epoch * steps + np.arange(1, steps + 1))
            scale = np.full(steps, len(circuits) / per_step)
            sizes = np.column_stack([scale, np.maximum(mean, rate), np.maximum(mean, 1 / steps)])
            trainer.take_steps(circuits, order[: steps * per_step].reshape(steps, -1), sizes)

            score, best = trainer.score(tests) / held_out.mass, max(history, default=-math.inf)
            history.append(score)
            if score > best:
                trainer.keep()
            if score - best <= _PROGRESS * abs(score):
                stalled += 1
                rate = _FIRST_RATE / 2 ** (stalled // _PATIENCE)
            is_overfitting = len(history) > _FALLS and (np.diff(history[-_FALLS - 1 :]) < 0).all()
            if stalled == _PATIENCE * (_RATE_CUTS + 1) or is_overfitting:
                break
        trainer.restore()
        return Trained(trainer.kept_counts(), _tuned(trainer, tests, self.shrinkage), history)


def _tuned(trainer: _core.LatentTrainer, tests: _core.Circuits, shrinkage: Shrinkage) -> Shrinkage:
    """Double or halve each setting for as long as the held-out rows prefer it."""

    @cache
    def score(settings: Shrinkage) -> float:
        trainer.shrink(*settings)
        return trainer.score(tests)

    for name in shrinkage._fields:
        for factor in (2.0, 0.5):
            for _ in range(_MOST_DOUBLINGS):
                other = shrinkage._replace(**{name: getattr(shrinkage, name) * factor})
                if score(other) <= score(shrinkage):
                    break
                shrinkage = other
    return shrinkage


def _shuffled(rows: Rows, generator: np.random.Generator) -> Rows:
    """In random order, with heavy rows cut into light copies so that none dominates a batch."""
    if rows.weights is None:
        return rows.take(generator.permutation(rows.size))
    copies = np.ceil(rows.weights / (2 * rows.weights.mean())).astype(np.int64)
    light = Rows(rows.codes, rows.weights / np.maximum(copies, 1))
    return light.take(generator.permutation(np.repeat(np.arange(rows.size), copies)))


def _batch_shape(rows: int, cells_per_edge: float) -> tuple[int, int]:
    """The rows in a circuit and the circuits in a step, which threads can share."""
    batch = max(4 * math.sqrt(rows), min(2 * cells_per_edge, rows / 6))
    per_step = 2 if batch < 1024 else 4
    return int(np.clip(64 * round(batch / per_step / 64), 64, _core.MAX_CIRCUIT_ROWS)), per_step
