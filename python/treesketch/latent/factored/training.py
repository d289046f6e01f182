"""Mini-batch EM on factored tables."""

import math
from collections.abc import Iterable

import numpy as np

from treesketch import _core
from treesketch._util.arguments import native_seed
from treesketch._util.ragged import Ints
from treesketch.latent.factored.margins import Margins
from treesketch.latent.factored.schedule import Schedule
from treesketch.latent.factored.shape import FactoredShape, Factors
from treesketch.latent.factored.tuning import Tuner
from treesketch.latent.training import shuffled
from treesketch.structure.hidden import resized
from treesketch.table import Rows

# Each state starts from one training row: this share of its emission lies within this radius of
# that row's ranks. A node starts by keeping its parent's state with this probability.
_PULL, _RADIUS, _STAY = 0.3, 0.15, 0.97
_LEAST_TUNING_BLOCKS = 8
_SCORED_BLOCKS = 16
_FINISHING_EPOCHS = 2


class Run:
    """One tree in training. `history` has the held-out log-likelihood after each epoch."""

    def __init__(
        self,
        shape: FactoredShape,
        margins: Margins,
        training: Rows,
        held_out: Rows,
        schedule: Schedule,
        generator: np.random.Generator,
    ) -> None:
        self._schedule, self._generator, self._nodes = schedule, generator, shape.tree.size
        margins = margins.with_hidden_nodes(len(shape.tree.hidden))
        self._trainer = _core.FactoredTrainer(
            shape.native, margins.probabilities.values, margins.ranks, native_seed(generator)
        )
        self._training = np.arange(self._add(shuffled(training, generator)))
        self._within_cells = held_out.mean(held_out.scored(np.zeros(held_out.size)))
        held_out = shuffled(held_out, generator)
        self._held_out = np.arange(len(self._training), self._add(held_out))
        scored = min(held_out.size, _SCORED_BLOCKS * _core.ROWS_PER_BLOCK)
        self._scored_mass = held_out.take(np.arange(scored)).mass
        self._tuner = Tuner(shape, margins.is_ordered)
        self._trainer.start(_PULL, _RADIUS, _STAY)
        self.history: list[float] = []

    def train(self, epochs: Iterable[int]) -> None:
        """The counts remember one batch at first, for fast progress, and all rows in the end."""
        count, steps = self._schedule.epochs, self._schedule.steps
        for epoch in epochs:
            self._trainer.smooth(self._tuner.settings)
            progress = np.minimum((epoch + np.arange(steps) / steps) / (count - 1), 1)
            self._pass(self._training, float(steps) ** progress)
            self.history.append(self._score())
            if epoch < count - 1:
                self._tune()

    def add_held_out_rows(self) -> None:
        blocks = np.append(self._training, self._held_out)
        steps = math.ceil(self._schedule.steps * len(blocks) / len(self._training) - 0.5)
        for _ in range(_FINISHING_EPOCHS):
            self._pass(blocks, np.full(steps, steps))

    def factors(self) -> Factors:
        return Factors(*self._trainer.factors())

    def _add(self, rows: Rows) -> int:
        return self._trainer.add_rows(resized(rows, self._nodes).codes, rows.weights)

    def _pass(self, blocks: Ints, memories: np.typing.ArrayLike) -> None:
        """One step for each of `memories`, the number of batches that the counts then hold."""
        decays = 1 - 1 / np.asarray(memories)
        batches = np.array_split(self._generator.permutation(blocks), min(len(decays), len(blocks)))
        for batch, decay in zip(batches, decays.tolist(), strict=False):
            self._trainer.step(batch, decay)

    def _score(self) -> float:
        total = self._trainer.score(self._held_out[:_SCORED_BLOCKS])
        return total / self._scored_mass + self._within_cells

    def _tune(self) -> None:
        count = max(len(self._training) // self._schedule.steps, _LEAST_TUNING_BLOCKS)
        blocks = self._generator.permutation(self._held_out)[:count]
        self._tuner.learn(self._trainer.try_out(blocks, self._tuner.proposal()))
