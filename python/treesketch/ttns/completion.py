"""Missing cells for the signed network of the automatic sketch, by stochastic EM.

Its features span many columns, so few rows would have them all. The cells are instead drawn from
the model so far, and the model refitted, until the draws carry the dependencies that it finds.
"""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from treesketch.model import Model
from treesketch.table import Dataset, Rows, Schema
from treesketch.table.dataset import Total

Result = TypeVar("Result")

_MOST_ROUNDS = 16


def rounds_needed(rows: Rows) -> int:
    """Each round shrinks a pair's bias by the share of rows that lack it, down to the noise."""
    if not rows.codes.any_missing:
        return 0
    shares = rows.missing_shares(2048)
    lacking = 1 - (1 - min(0.9, float(np.quantile(shares, 0.9)))) ** 2
    if lacking == 0:
        return 1
    return min(_MOST_ROUNDS, 1 + int(0.5 * math.log(max(rows.mass, 1)) / -math.log(lacking)))


@dataclass(frozen=True)
class Completed:
    """A dataset whose missing cells are drawn from a model: the same draws on every pass."""

    dataset: Dataset
    model: Model
    seed: int

    @property
    def schema(self) -> Schema:
        return self.dataset.schema

    @property
    def size(self) -> int:
        return self.dataset.size

    @property
    def mass(self) -> float:
        return self.dataset.mass

    def total(self, statistic: Callable[[Rows], Total]) -> Total:
        return self.dataset.total(partial(_on_completed, statistic, self.model, self.seed))

    def sample(self, size: int, generator: np.random.Generator) -> Rows:
        return _on_completed(
            lambda rows: rows, self.model, self.seed, self.dataset.sample(size, generator)
        )


def _on_completed(
    function: Callable[[Rows], Result], model: Model, seed: int, rows: Rows
) -> Result:
    if not rows.codes.any_missing:
        return function(rows)
    # Draws go by row number, so each block needs a stream of its own.
    own = zlib.crc32(rows.codes.take(np.arange(min(rows.size, 64))).unpack().tobytes())
    return function(model._complete(rows, seed ^ own))
