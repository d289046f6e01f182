"""Where a factored tree gets hidden variables, how many states each has, and what that costs."""

import math
from typing import NamedTuple

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Array, Floats, Ints
from treesketch.latent.factored.shape import FactoredShape
from treesketch.structure.tree import Tree

# A subtree with the entropy S has about e^S likely values, and gets this many states for each.
_STATES_PER_VALUE = 16
STATE_STEP = 16  # The core pads to a multiple of this, so fewer states would cost the same.
# The nats of columns that share a hidden variable: within this range, enough to make this many.
_GRAIN, _VARIABLES = (0.4, 2.5), 25
_COARSE = 2.5  # A coarse tree has this many times more.
_MOST_LINK_ENTRIES = 2**22
# Rows in a step, for each state. Fewer make noisy counts, and more make too few steps.
_BATCH_PER_STATE = 8
_LEAST_BATCH = 1024
_BATCH_BYTES = 2**29
_BYTES_PER_KEPT_STATES = 164
# A run has this many steps if its epochs allow. Tuning the kernels' widths takes more epochs.
_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS, _MOST_SMOOTHED_EPOCHS = 200, 12, 14, 25
# Making new factors should cost the first share of a batch's sweeps. It may cost the second, where
# an epoch would otherwise have fewer than so many steps.
_UPDATE_SHARES, _AMPLE_STEPS = (0.3, 3.0), 12


def design(
    tree: Tree, sizes: Ints, entropies: Floats, most_states: int, *, is_coarse: bool
) -> FactoredShape:
    """Columns share their parent's hidden variable until they add up to a few nats.

    A transition costs states², and is noise where there is little left for it to tell. So nearly
    determined columns, such as linked SNPs or blank pixels, go in large groups.
    """
    grain = np.clip(entropies.sum() / _VARIABLES, *_GRAIN) * (_COARSE if is_coarse else 1)
    sizes, parents = tree.node_sizes(sizes), tree.parents.tolist()
    entropies = np.append(entropies, np.zeros(len(tree.hidden)))
    gathered, is_parent = entropies.tolist(), [False] * tree.size
    has_own = np.ones(tree.size, bool)
    for node in tree.order[:0:-1].tolist():
        has_own[node] = owns = is_parent[node] and gathered[node] >= grain
        # Two hidden variables are enough for their parent to need one too.
        gathered[parents[node]] += grain / 2 if owns else gathered[node]
        is_parent[parents[node]] = True
    values = np.exp(np.minimum(tree.subtree_sums(entropies), math.log(most_states)))
    useful = np.ceil(_STATES_PER_VALUE * values / STATE_STEP).astype(np.int64) * STATE_STEP
    above = np.where(tree.parents < 0, 1, sizes[tree.parents]).astype(np.int64)
    is_linked = (above > 1) & (sizes > 1) & (above * sizes <= _MOST_LINK_ENTRIES)
    return FactoredShape(tree, sizes, np.minimum(useful, most_states) * has_own, is_linked)


class Schedule(NamedTuple):
    """How EM goes through the rows, and its cost."""

    epochs: int
    steps: int  #: In an epoch.
    work: float
    peak_bytes: float


def schedule(shape: FactoredShape, is_ordered: Array, rows: int, share: float = 1.0) -> Schedule:
    """Plan a run on `rows` rows, with this `share` of the usual epochs."""
    transitions, emissions, links = (counts.astype(np.float64) for counts in shape.entries)
    states, has_value = shape.states, shape.sizes > 1
    row_work = (
        0.008 * transitions.sum()
        + (40 + 0.3 * shape.own_states)[shape.own_states > 0].sum()
        + (8 + 0.05 * states * (1 + shape.is_linked))[has_value].sum()
    )
    is_smoothed = is_ordered | is_ordered[shape.tree.parents]
    value_work = (
        emissions * np.where(is_ordered, 5, 1.5)
        + links * (0.05 * states + np.where(is_smoothed, 15, 1))
    )[has_value].sum() + 500 * has_value.sum()
    step_work = 1.5 * transitions.sum() + value_work
    row_bytes = (4 * shape.own_states + _BYTES_PER_KEPT_STATES)[shape.own_states > 0].sum()

    ample, least = (step_work / row_work / each for each in _UPDATE_SHARES)
    batch = max(
        _BATCH_PER_STATE * states.max(), _LEAST_BATCH, least, min(ample, rows / _AMPLE_STEPS)
    )
    batch = np.clip(
        min(batch, _BATCH_BYTES / row_bytes), _core.ROWS_PER_BLOCK, max(rows, _core.ROWS_PER_BLOCK)
    )
    # Without hidden states, the counts do not change from step to step.
    batch = batch if states.max() > 1 else min(rows, _BATCH_BYTES / row_bytes)
    steps = max(1, int(rows / batch + 0.5))
    most_epochs = _MOST_SMOOTHED_EPOCHS if is_ordered.any() else _MOST_EPOCHS
    epochs = round(share * np.clip(_STEPS / steps, _FEWEST_EPOCHS, most_epochs))
    # Tuning sweeps a batch of held-out rows, and makes each node's factors up to three times.
    epoch_work = 1.15 * rows * row_work + steps * step_work + (2 + is_ordered.any()) * value_work
    # The trainer's factors and counts, the model's, its engine's, and the rows.
    held_bytes = 40.0 * shape.parameters + 2.5 * rows * shape.tree.size
    batch_bytes = row_bytes * (rows / steps + 4 * _core.ROWS_PER_BLOCK)
    return Schedule(epochs, steps, float(epochs * epoch_work), float(held_bytes + batch_bytes))
