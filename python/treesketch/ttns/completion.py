"""Missing cells for the signed network of the automatic sketch, by stochastic EM.

Its features span many columns, so few rows would have them all. The cells are instead drawn from
the model so far, and the model refitted, until the draws carry the dependencies that it finds.
"""

import math
import zlib
from functools import partial

import numpy as np

from treesketch.model import Model
from treesketch.table import Dataset, Rows, transformed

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


def completed(dataset: Dataset, model: Model, seed: int) -> Dataset:
    """The dataset with its missing cells drawn from `model`: the same draws on every pass."""
    return transformed(dataset, dataset.schema, partial(_completed_rows, model, seed))


def _completed_rows(model: Model, seed: int, rows: Rows) -> Rows:
    if not rows.codes.any_missing:
        return rows
    # Draws go by row number, so each block needs a stream of its own.
    own = zlib.crc32(rows.codes.take(np.arange(min(rows.size, 64))).unpack().tobytes())
    return rows._replace(codes=model._complete(rows, seed ^ own).codes)
