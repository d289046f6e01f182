"""How many hidden states, and how many rows, a fit can afford."""

import math

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Ints
from treesketch._util.runtime import require_memory
from treesketch.latent.layout import Layout

# Spare states do not hurt the held-out likelihood, so the default is limited mostly by cost.
_MOST_STATES = 64
_ENTRIES = 2**22, 2**25  # the budget, and what it may grow to where the plain tables are large
_SAMPLE_CELLS = 2**24
_SAMPLE_ROWS = 2**10, 2**19
_VECTOR = 16  # the core pads hidden states to a multiple of this


def most_rows(width: int) -> int:
    """The most rows that mini-batch EM holds at once."""
    return int(np.clip(_SAMPLE_CELLS // width, *_SAMPLE_ROWS))


def choose_states(plain: Layout, mass: float) -> Ints:
    """A power of two for each column: fewer for few rows, wide tables and many categories."""
    most = min(_MOST_STATES, 2 * math.sqrt(mass))
    budget = np.clip(2 * _padded_entries(plain), *_ENTRIES)
    for width in 2 ** np.arange(10, 0, -1):
        states: Ints = 2 ** np.log2(np.clip(width / plain.sizes, 1, most)).astype(np.int64)
        if _padded_entries(plain.widened(states)) <= budget:
            break
    return states


def require_training_room(layout: Layout, rows: int, trees: int) -> None:
    """Refuse a fit whose training, or whose finished trees, would not fit in memory."""
    runs = min(_core.thread_count(), 2 * trees)
    training = 32 * _padded_entries(layout) + 64 * layout.entries
    circuits = layout.tree.size * (16.0 * rows + 1500.0 * _padded(layout.states).max())
    require_memory(
        runs * (training + circuits) + 32 * layout.entries * trees,
        f"fitting trees={trees} with states={layout.states.max()}",
        "Ask for fewer states or trees, or merge rare categories.",
    )


def _padded(states: Ints) -> Ints:
    return -(-states // _VECTOR) * _VECTOR


def _padded_entries(layout: Layout) -> float:
    parent_size, parent_states, size, states = layout.shapes.T
    return float(np.sum(1.0 * parent_size * _padded(parent_states) * size * states))
