"""Messages for latent trees with factored tables, whose dense tables are never built.

The logarithm of every factor is rounded to one grid. If the log-ratio of two distributions spans at
most D, their Bhattacharyya coefficient is at least 1 / cosh(D / 4) ≥ exp(-D² / 32). A row is drawn
by a chain of conditionals, along which these bounds multiply, and TV ≤ √(1 - coefficient²).
"""

import math

import numpy as np

from treesketch.compression.envelope import Envelope
from treesketch.compression.integers import read_integers, write_integers
from treesketch.latent.factored import FactoredTree
from treesketch.latent.factored.model import FACTOR_RANGE, read_shape, shape_state
from treesketch.latent.factored.shape import FactoredShape, Factors
from treesketch.model.report import Report
from treesketch.storage import stored

# Storing the decoded factors as float32 widens the span of their errors by less than this.
_FLOAT32_SPAN = 2.0**-22


def encode(model: FactoredTree, epsilon: float) -> Envelope:
    spans = _squared_spans(model._shape)
    allowed = 4 * math.sqrt(-math.log1p(-(epsilon**2)) / max(spans, 1))
    if allowed < 2 * _FLOAT32_SPAN:
        raise ValueError(
            f"epsilon is {epsilon}, which is finer than this model's float32 factors; choose a "
            "larger one, or use save."
        )
    resolution = math.floor(1 / (allowed - _FLOAT32_SPAN)) + 1
    bound = math.sqrt(-math.expm1(-spans * (1 / resolution + _FLOAT32_SPAN) ** 2 / 16))
    levels = [
        np.rint(np.log(values, dtype=np.float64) * resolution).astype(np.int64)
        for values in model._factors
    ]
    centres = [int(np.median(own)) if own.size else 0 for own in levels]
    offsets = np.concatenate([own - centre for own, centre in zip(levels, centres, strict=True)])
    payload = write_integers(2 * np.abs(offsets) - (offsets < 0))
    structure = shape_state(model._shape) | {"centres": np.array(centres, np.int32)}
    return Envelope(
        model._kind, model._schema, structure, epsilon, bound, payload, 8 * len(payload), resolution
    )


def decode(envelope: Envelope) -> FactoredTree:
    schema, structure = envelope.schema, envelope.structure
    counts = [int(each.sum()) for each in read_shape(schema, structure).entries]
    folded = read_integers(envelope.payload, sum(counts))
    if envelope.resolution < 1:
        raise ValueError("its resolution is out of range")
    centres = np.repeat(stored(structure, "centres", np.int32, len(counts)), counts)
    logs = (np.where(folded & 1, ~folded, folded) // 2 + centres) / envelope.resolution
    limit = math.log(FACTOR_RANGE)
    values = np.exp(logs.clip(-limit, limit)).astype(np.float32)
    factors = Factors(*np.split(values, np.cumsum(counts[:-1])))
    return FactoredTree._from_state(schema, {**structure, **factors._asdict()}, Report())


def _squared_spans(shape: FactoredShape) -> int:
    """The sum of D² over the conditionals, in grid steps.

    A state is drawn in proportion to one factor. A value is drawn in proportion to one, or to a
    product of two if it is linked to its parent's. A draw with one outcome has no error.
    """
    of_values = np.where(shape.is_linked, 4, 1)[shape.sizes > 1]
    return int(np.count_nonzero(shape.own_states > 1) + of_values.sum())
