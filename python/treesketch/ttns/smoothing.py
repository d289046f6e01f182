"""Better tree-model counts than the raw ones, for fits where the library makes the choices."""

import numpy as np

from treesketch._util.ragged import Ints, Ragged, starts_of
from treesketch.structure.tree import Tree
from treesketch.structure.tree_model import parent_sizes

_SCALING_ROUNDS = 20
# The rule needs margins that are near normal.
_LEAST_PER_CATEGORY = 100
_MOST_SCALED_CELLS = 2**21
_NEGLIGIBLE_SHRINKAGE = 0.05


def smoothed_counts(tree: Tree, sizes: Ints, counts: Ragged, backoff: float | None) -> Ragged:
    """`edge_counts` plus 1 a cell, or plus `backoff` on average, shared as the column's values are.

    The columns' margins are then shrunk toward uniform by the James-Stein rule, keeping every odds
    ratio. That does nothing unless all are within noise of uniform, as a symmetric system's are,
    and there it removes about half of the parameters' noise.
    """
    # For each cell, its line among all tables' lines, and its two categories among all columns'.
    firsts = starts_of(sizes)
    column = np.repeat(np.arange(tree.size), counts.lengths)
    parent_value, value = np.divmod(np.arange(len(column)) - counts.starts[column], sizes[column])
    line = starts_of(parent_sizes(tree, sizes))[column] + parent_value
    own, parents = firsts[column] + value, firsts[tree.parents][column] + parent_value

    seen = np.bincount(own, counts.values) + 0.5
    totals = np.repeat(np.add.reduceat(seen, firsts[:-1]), sizes)
    margins, uniform = seen / totals, 1 / np.repeat(sizes, sizes)
    cells = counts.values + (1.0 if backoff is None else backoff * (margins / uniform)[own])

    distance = (totals * (margins - uniform) ** 2 / uniform).sum()
    freedom = int((sizes - 1).sum()) - 2
    applies = seen.min() >= _LEAST_PER_CATEGORY and len(cells) <= _MOST_SCALED_CELLS
    if applies and freedom > _NEGLIGIBLE_SHRINKAGE * distance:
        margins += freedom / max(distance, freedom) * (uniform - margins)
        of_parents = np.append(margins, 1.0)[parents]  # The root's parent is the one at the end.
        for _ in range(_SCALING_ROUNDS):
            cells *= of_parents / np.bincount(line, cells)[line]
            cells *= (margins / np.bincount(own, cells))[own]
    return Ragged(counts.starts, cells)
