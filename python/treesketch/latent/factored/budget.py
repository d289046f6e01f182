"""How much work, and how many rows, cells, states and parameters, a factored fit may use."""

import numpy as np

from treesketch import _core
from treesketch._util.runtime import memory_size
from treesketch.latent.factored.schedule import Schedule
from treesketch.latent.factored.shape import FactoredShape
from treesketch.model.fitting import FitInput
from treesketch.structure.tree import Tree
from treesketch.table import InMemory

# Work at an effort of 1, for a table whose codes take this many bits. Above that it grows as
# their square root, and below it shrinks as their fourth root.
_WORK, _BITS = 2.1e10, 3e6
# A small table gets less, since it cannot support the states that more would buy.
_WORK_PER_SMALL_CELL, _SMALL_ROWS, _LEAST_WIDTH = 2e4, 500, 32
_PARAMETERS = 6e7  # Of all trees together, at an effort of 1. Each takes 20 bytes in a model.
_ROWS_PER_STATE = 12
# The trainer holds its rows at two bytes a cell.
_TRAINING_CELLS, _LEAST_TRAINING_ROWS = 2**26, 2**10
_CELL_CHOICES = 256, 128, 64, 32, 16
# In every step a link between number columns costs cells², and an emission cells * states.
_LINK_ENTRIES, _ALL_CELLS = 2**21, 2**16
# A missing cell costs cells * states² in a query, so a table with many gets fewer cells.
_MANY_HOLES, _CELLS_WITH_HOLES = 0.02, 64


class Budget:
    """What is left of a fit's work and parameters. A unit of work is about a nanosecond."""

    def __init__(self, training: InMemory, effort: float) -> None:
        width = len(training.schema.columns)
        rows = self.rows = min(training.size, max(_TRAINING_CELLS // width, _LEAST_TRAINING_ROWS))
        small = _WORK_PER_SMALL_CELL * rows * max(width, _LEAST_WIDTH) * (rows / _SMALL_ROWS) ** 0.5
        bits = rows * float(np.log2(training.schema.sizes).sum())
        self.total_work = self.work = effort * min(
            _WORK * max((bits / _BITS) ** 0.5, (bits / _BITS) ** 0.25), small
        )
        self.parameters = min(_PARAMETERS * max(effort, 1) ** 0.5, memory_size() / 100)
        supported = min(rows, training.mass) / _ROWS_PER_STATE
        self.most_states = int(np.clip(supported, 2, _core.MAX_FACTORED_STATES))

    def affords(self, shape: FactoredShape, plan: Schedule, trees: int = 1) -> bool:
        return (
            trees * plan.work <= self.work
            and trees * shape.parameters <= self.parameters
            and plan.peak_bytes <= memory_size() / 4
        )


def most_cells(fit: FitInput, tree: Tree | None) -> int:
    """For each number column: as many as the rows can fill and a step can afford."""
    rows, is_ordered = fit.split.training.rows, fit.schema.ordered_sizes > 0
    is_linked = is_ordered & (tree is None or tree.parents[: tree.width] < tree.width)
    most = min(
        4 * rows.mass**0.5,
        (_LINK_ENTRIES / max(1, is_linked.sum())) ** 0.5,
        _ALL_CELLS / max(1, is_ordered.sum()),
    )
    if is_linked.any() and rows.missing_shares(1024)[is_linked].mean() > _MANY_HOLES:
        most = min(most, _CELLS_WITH_HOLES)
    return next((cells for cells in _CELL_CHOICES if cells <= most), _CELL_CHOICES[-1])
