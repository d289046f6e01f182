"""Which rows a fit holds out to make its choices on, and when they prefer one model to another."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from treesketch._util.ragged import Floats
from treesketch.table import Dataset, InMemory, Rows

Option = TypeVar("Option")

# Choices are made on a sample of this many cells. More would cost time and change few of them.
_SAMPLE_CELLS = 2**26
_SAMPLE_ROWS = 2**13, 2**19
_SHARE = 0.1
# A small table gives up more, so that its held-out score means something.
_FEW_ROWS, _SHARE_OF_FEW = 1000, 0.2
_HELD_OUT_ROWS = 4, 2**14
# A gain of at most this many nats, over all held-out rows together, never counts.
_NEGLIGIBLE = 2.0


class Split(NamedTuple):
    """The rows that candidates are trained on, and those that judge them."""

    training: InMemory
    held_out: Rows
    #: Whether `training` is the whole dataset.
    is_whole: bool
    #: The dataset's rows that are not in `training`, or None if it takes a pass to find them.
    rest: Rows | None = None

    @property
    def can_judge(self) -> bool:
        """False where rows are too few to spare any, so that `held_out` is the training rows."""
        return self.held_out is not self.training.rows

    def score(self, log_probs: Floats) -> float:
        """The mean of one log-probability for each held-out row."""
        return self.held_out.mean(log_probs)

    def prefers(self, log_probs: Floats, baseline: Floats, standard_errors: float = 1.0) -> bool:
        """Whether one model's held-out scores beat another's by a paired test."""
        gains = log_probs - baseline
        gain, mass = self.score(gains), self.held_out.mass
        error = math.sqrt(self.score((gains - gain) ** 2) / mass) if math.isfinite(gain) else 0.0
        return gain > max(standard_errors * error, _NEGLIGIBLE / mass)

    def simplest(
        self,
        options: Sequence[Option],
        log_probs: Callable[[Option], Floats],
        size: Callable[[Option], float],
    ) -> Option:
        """The smallest option whose score is within one standard error of the best."""
        best = max(map(log_probs, options), key=self.score)
        close = [option for option in options if not self.prefers(best, log_probs(option))]
        return min(close, key=lambda option: (size(option), -self.score(log_probs(option))))


def hold_out(dataset: Dataset, valid: Rows | None, generator: np.random.Generator) -> Split:
    """Hold out `valid`, or else a random part of the dataset. A large dataset is sampled first."""
    schema = dataset.schema
    most = int(np.clip(_SAMPLE_CELLS // len(schema.columns), *_SAMPLE_ROWS))
    sample = dataset.sample(most, generator)
    if sample.mass == 0:
        raise ValueError("nearly every weight is 0; leave out the rows that have no weight.")
    is_whole = sample.size == dataset.size
    fewest_held, most_held = _HELD_OUT_ROWS
    if valid is not None:
        held_out = InMemory(schema, valid).sample(most_held, generator)
        return Split(InMemory(schema, sample), held_out, is_whole)
    share = _SHARE_OF_FEW if sample.mass < _FEW_ROWS else min(_SHARE, most_held / sample.size)
    training, held_out = sample.split(share, generator)
    if min(training.mass, held_out.mass) < fewest_held:
        return Split(InMemory(schema, sample), sample, is_whole)
    return Split(InMemory(schema, training), held_out, False, held_out if is_whole else None)
