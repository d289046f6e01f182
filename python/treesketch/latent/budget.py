"""How many hidden states, rows and epochs a fit with dense tables can afford."""

import math
from dataclasses import dataclass

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Ints
from treesketch._util.runtime import require_memory
from treesketch.latent.layout import Layout

# Spare states do not hurt the held-out likelihood, so these are set by cost, at an effort of 1.
_MOST_STATES = 64
_MOST_EPOCHS = 100
_ENTRIES = 2**22, 2**25  # The budget, and what it may grow to where the plain tables are large.
_EM_CELLS = 2**24
_EM_ROWS = 2**10, 2**19
_RUNS = 3  # The most that race on one tree.
_VECTOR = 16  # The core pads hidden states to a multiple of this.


@dataclass(frozen=True)
class Budget:
    """Limits on counted work, whose cost grows about in proportion to `effort`."""

    effort: float = 1.0
    #: How many trees are fitted, each with this effort.
    trees: int = 1

    @property
    def epochs(self) -> int:
        return math.ceil(_MOST_EPOCHS * math.sqrt(min(self.effort, 1)))

    def rows(self, width: int) -> int:
        """The most rows that mini-batch EM trains on."""
        return int(np.clip(_EM_CELLS // width * max(self.effort, 1), *_EM_ROWS))

    def affords_em(self, plain: Layout) -> bool:
        """False where a table is so large that M-steps would take all the time.

        At a low effort, a very wide table is only counted too.
        """
        if _VECTOR * plain.shapes.prod(axis=1).max() > _ENTRIES[0] * min(self.effort, 1) ** 0.5:
            return False
        return self.effort >= 1 or plain.tree.size * _EM_ROWS[0] <= _EM_CELLS

    def states(self, plain: Layout, mass: float, *, trained: bool) -> Ints:
        """A power of two for each node: fewer for few rows, wide tables and many categories.

        States that are `trained` by EM cost more than those that are counted, being padded.
        """
        most = max(2, min(_MOST_STATES * math.sqrt(self.effort), 2 * math.sqrt(mass)))
        entries = np.clip(2 * _padded_entries(plain), *_ENTRIES) * max(self.effort, 1)
        for width in 2 ** np.arange(10, 0, -1):
            states: Ints = 2 ** np.log2(np.clip(width / plain.sizes, 1, most)).astype(np.int64)
            layout = plain.widened(states)
            if (_padded_entries(layout) if trained else layout.entries) <= entries:
                break
        return states

    def require_room(self, layout: Layout, rows: int) -> None:
        """Refuse a fit whose training, or whose finished trees, would not fit in memory."""
        run = 28 * _padded_entries(layout) + 24 * layout.entries
        rows = min(rows, self.rows(layout.tree.size))
        circuits = layout.tree.size * (16.0 * rows + 1500.0 * _padded(layout.states).max())
        races = min(_core.thread_count(), self.trees)
        require_memory(
            races * (_RUNS * run + circuits) + 32 * layout.entries * self.trees,
            f"fitting trees={self.trees} with states={layout.states.max()}",
            "Ask for fewer states or trees, or merge rare categories.",
        )


def _padded(states: Ints) -> Ints:
    return -(-states // _VECTOR) * _VECTOR


def _padded_entries(layout: Layout) -> float:
    parent_size, parent_states, size, states = layout.shapes.T
    return float(np.sum(1.0 * parent_size * _padded(parent_states) * size * states))
