"""How EM on a factored tree goes through its rows, and what that costs."""

from typing import NamedTuple

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Array
from treesketch.latent.factored.shape import FactoredShape

# Rows in a step, for each state. Fewer make noisy counts, and more make too few steps.
_BATCH_PER_STATE = 8
_LEAST_BATCH = 1024
# Noisy counts lead links between numbers to a poor optimum, so there an epoch has only a few steps,
# unless its batches would pass this many rows.
_SMOOTHED_STEPS, _SMOOTHED_BATCH = 6.4, 8192
_BATCH_BYTES = 2**29
_BYTES_PER_KEPT_STATES = 164
# A run has this many steps if its epochs allow. Tuning the kernels' widths takes more epochs.
_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS, _MOST_SMOOTHED_EPOCHS = 200, 12, 14, 25
# Making new factors should cost the first share of a batch's sweeps. It may cost the second, where
# an epoch would otherwise have fewer than so many steps.
_UPDATE_SHARES, _AMPLE_STEPS = (0.3, 3.0), 12


class Schedule(NamedTuple):
    """A run of EM. Its work is counted from fixed rates, in about nanoseconds of one core."""

    epochs: int
    steps: int  #: In an epoch.
    work: float
    peak_bytes: float


def schedule(shape: FactoredShape, is_ordered: Array, rows: int, share: float = 1.0) -> Schedule:
    """Plan a run on `rows` rows, with this `share` of the usual epochs."""
    row_work, value_work = _sweep_work(shape), _value_work(shape, is_ordered)
    step_work = 1.5 * shape.entries.transitions.sum() + value_work
    row_bytes = (4 * shape.own_states + _BYTES_PER_KEPT_STATES)[shape.own_states > 0].sum()
    wanted = _batch_rows(shape, is_ordered, rows, step_work / row_work)
    batch = min(wanted, _BATCH_BYTES / row_bytes, rows)
    steps = max(1, int(rows / max(batch, _core.ROWS_PER_BLOCK) + 0.5))
    most_epochs = _MOST_SMOOTHED_EPOCHS if is_ordered.any() else _MOST_EPOCHS
    epochs = round(share * np.clip(_STEPS / steps, _FEWEST_EPOCHS, most_epochs))
    # Tuning sweeps a batch of held-out rows, and makes each node's factors up to three times.
    epoch_work = 1.15 * rows * row_work + steps * step_work + (2 + is_ordered.any()) * value_work
    # The trainer's factors and counts, the model's, its engine's, and the rows.
    held_bytes = 40.0 * shape.parameters + 2.5 * rows * shape.tree.size
    batch_bytes = row_bytes * (rows / steps + 4 * _core.ROWS_PER_BLOCK)
    return Schedule(epochs, steps, float(epochs * epoch_work), float(held_bytes + batch_bytes))


def _batch_rows(
    shape: FactoredShape, is_ordered: Array, rows: int, rows_per_update: float
) -> float:
    """`rows_per_update` is how many rows' sweeps cost as much as making new factors."""
    states = int(shape.states.max())
    if states == 1:  # The counts do not depend on the factors, so one step sees all rows.
        return rows
    ample, least = (rows_per_update / share for share in _UPDATE_SHARES)
    if (shape.is_linked & is_ordered).any():
        least = max(least, min(rows / _SMOOTHED_STEPS, _SMOOTHED_BATCH))
    return max(_BATCH_PER_STATE * states, _LEAST_BATCH, least, min(ample, rows / _AMPLE_STEPS))


def _sweep_work(shape: FactoredShape) -> float:
    """For one row: the products, then each hidden variable's kept states, then each cell."""
    return float(
        0.008 * shape.entries.transitions.sum()
        + (40 + 0.3 * shape.own_states)[shape.own_states > 0].sum()
        + (8 + 0.05 * shape.states * (1 + shape.is_linked))[shape.sizes > 1].sum()
    )


def _value_work(shape: FactoredShape, is_ordered: Array) -> float:
    """For making all emissions and links once. Smoothing costs most."""
    _, emissions, links = shape.entries
    is_smoothed = is_ordered | is_ordered[shape.tree.parents]
    per_link_entry = 0.05 * shape.states + np.where(is_smoothed, 15, 1)
    each = 500 + emissions * np.where(is_ordered, 5, 1.5) + links * per_link_entry
    return float(each[shape.sizes > 1].sum())
