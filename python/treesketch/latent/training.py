"""Mini-batch EM with early stopping."""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats
from treesketch.latent.starts import Tables
from treesketch.table import Rows

# A batch's share in the running counts. It is halved whenever progress stalls.
_FIRST_RATE = 0.6
_RATE_CUTS = 2
_PATIENCE = 2  # Epochs without progress before a cut.
_PROGRESS = 2e-4  # The least gain that counts, relative to the log-likelihood.
_FALLS = 2  # So many falls in a row end the run, once it has had the epochs to leave its start.
_FEWEST_EPOCHS = 4
_MOST_DOUBLINGS = 5
_FEWEST_STEPS = 6
# Rows with counts are trained on as if repeated, up to this many in an epoch.
_MOST_REPEATED_ROWS = 2**15
# The model averages the counts over one epoch and this share of those before it.
_AVERAGED = 1 / 3


class Shrinkage(NamedTuple):
    """How the M-step smooths; see cpp/latent/em.hpp. A `tie` of 0 leaves the tables untied."""

    strength: float = 0.2
    tie: float = 0.0


@dataclass(frozen=True)
class Learner:
    """EM's two steps from `start`, which is also the prior. `base` is the tree model's tables."""

    start: Tables
    base: Floats
    shrinkage: Shrinkage

    def trainer(self) -> _core.LatentTrainer:
        trainer = _core.LatentTrainer(*self.start.layout.native, self.start.values, self.base)
        trainer.shrink(*self.shrinkage)
        return trainer

    def estimate(self, counts: Floats) -> Tables:
        """The M-step."""
        trainer = self.trainer()
        trainer.maximise(counts)
        return self.start._replace(values=trainer.tables())


def expected_counts(tables: Tables, rows: Rows) -> Floats:
    """The E-step, whose counts add over blocks of rows."""
    layout = tables.layout
    base = np.ones(layout.shapes[:, ::2].prod(axis=1).sum())  # Only the M-step reads it.
    trainer = _core.LatentTrainer(*layout.native, tables.values, base)
    return trainer.expect(rows.codes, rows.weights)


class Batches:
    """Training and held-out rows, compiled once for all runs with the same numbers of states."""

    def __init__(self, rows: Rows, held_out: Rows, generator: np.random.Generator) -> None:
        self._rows, self.held_out = shuffled(rows, generator), held_out
        self._epoch_rows = max(self._rows.size, min(int(rows.mass), _MOST_REPEATED_ROWS))
        #: How often an epoch visits each row.
        self.repeats = self._epoch_rows / self._rows.size
        self._compiled: dict[bytes, tuple[_core.Circuits, _core.Circuits, int]] = {}

    def compiled(
        self, learner: Learner, trainer: _core.LatentTrainer
    ) -> tuple[_core.Circuits, _core.Circuits, int]:
        """The circuits to train on, those to score, and how many make a step."""
        layout = learner.start.layout
        key = layout.states.astype(np.int64).tobytes()
        if key not in self._compiled:
            each, per_step = _batch_shape(self._epoch_rows, len(learner.base) / layout.tree.size)
            circuits, tests = (
                trainer.compile(rows.codes, rows.weights, each)
                for rows in (self._rows, self.held_out)
            )
            self._compiled[key] = circuits, tests, min(per_step, len(circuits))
        return self._compiled[key]


class Trained(NamedTuple):
    """A run's best counts, the learner that smooths them best, and the tables that they make."""

    learner: Learner
    counts: Floats
    tables: Tables


class Run:
    """EM from one start, an epoch at a time, until the held-out likelihood stops rising.

    Each batch is scored with counts that mostly come from the last few batches, and so not from
    itself, which slows overfitting. The model averages the counts over the last few epochs.
    """

    def __init__(
        self, name: str, learner: Learner, batches: Batches, generator: np.random.Generator
    ) -> None:
        self.name = name
        #: The held-out log-likelihood after each epoch.
        self.history: list[float] = []
        self._learner, self._generator = learner, generator
        self._trainer = learner.trainer()
        self._circuits, self._tests, self._per_step = batches.compiled(learner, self._trainer)
        self._held_out_mass = batches.held_out.mass
        steps = int(batches.repeats * len(self._circuits) / self._per_step)
        self._steps = max(steps, _FEWEST_STEPS)
        self._stalls = 0

    @property
    def is_finished(self) -> bool:
        recent = self.history[-_FALLS - 1 :]
        is_overfitting = len(self.history) >= _FEWEST_EPOCHS and bool((np.diff(recent) < 0).all())
        return is_overfitting or self._stalls >= _PATIENCE * (_RATE_CUTS + 1)

    def advance_to(self, epochs: int) -> None:
        while len(self.history) < epochs and not self.is_finished:
            self._take_steps()
            score = self._trainer.score(self._tests) / self._held_out_mass
            best = max(self.history, default=-math.inf)
            self.history.append(score)
            if score > best:
                self._trainer.keep()
            self._stalls += score - best <= _PROGRESS * abs(score)

    def result(self) -> Trained:
        """The best epoch's model. This ends the run."""
        trainer = self._trainer
        trainer.restore()
        learner = replace(self._learner, shrinkage=self._best_shrinkage())
        counts = trainer.kept_counts()
        trainer.shrink(*learner.shrinkage)
        trainer.maximise(counts)
        return Trained(learner, counts, learner.start._replace(values=trainer.tables()))

    def _take_steps(self) -> None:
        count, per_step, steps = len(self._circuits), self._per_step, self._steps
        passes = math.ceil(steps * per_step / count)
        order = np.concatenate([self._generator.permutation(count) for _ in range(passes)])
        # The first steps are plain means, so that the counts do not start from zero.
        mean = 1 / (len(self.history) * steps + np.arange(1, steps + 1))
        rate = _FIRST_RATE / 2 ** (self._stalls // _PATIENCE)
        window = steps * (1 + _AVERAGED * len(self.history))
        scale = np.full(steps, count / per_step)
        sizes = np.column_stack([scale, np.maximum(mean, rate), np.maximum(mean, 1 / window)])
        picks = order[: steps * per_step].reshape(steps, -1)
        self._trainer.take_steps(self._circuits, picks, sizes)

    def _best_shrinkage(self) -> Shrinkage:
        """Double or halve each setting for as long as the held-out rows prefer it."""

        @cache
        def score(settings: Shrinkage) -> float:
            self._trainer.shrink(*settings)
            return self._trainer.score(self._tests)

        shrinkage = self._learner.shrinkage
        for name in shrinkage._fields:
            for factor in (2.0, 0.5):
                for _ in range(_MOST_DOUBLINGS):
                    other = shrinkage._replace(**{name: getattr(shrinkage, name) * factor})
                    if score(other) <= score(shrinkage):
                        break
                    shrinkage = other
        return shrinkage


def shuffled(rows: Rows, generator: np.random.Generator) -> Rows:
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
