"""The tree model that stands behind a signed network."""

import math
from functools import cached_property

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats, Ints, Ragged, starts_of
from treesketch.structure.tree import Tree
from treesketch.structure.tree_model import parent_sizes

# The floor where no rows are held out to choose one.
FIXED_FLOOR = 0.01


class Guard:
    """Each conditional c of the network becomes q ∝ max(c, floor * t), t being this tree model's.

    `tables` holds t(x_k | x_parent) for each column. An infinite floor leaves the tree model
    alone, and only then may its tree differ from the network's.
    """

    def __init__(self, tree: Tree, sizes: Ints, tables: Floats, floor: float = math.inf) -> None:
        self.tree, self.sizes, self.tables, self.floor = tree, sizes, tables, floor

    def at(self, floor: float) -> "Guard":
        return Guard(self.tree, self.sizes, self.tables, floor)

    def on(self, tree: Tree) -> "Guard":
        """A guard for a network on `tree`. On another tree than its own, only margins are kept."""
        if np.array_equal(tree.parents, self.tree.parents):
            return self
        blank = _core.Codes.all_missing(self.sizes, 1)
        margins = Ragged(
            starts_of(self.sizes), self.engine.posteriors(blank, np.arange(tree.size))[0]
        )
        tables = Ragged.of_arrays(map(np.tile, margins.split(), parent_sizes(tree, self.sizes)))
        return Guard(tree, self.sizes, tables.values, self.floor)

    @cached_property
    def engine(self) -> _core.LatentEngine:
        states = np.ones(self.tree.size, dtype=np.int32)
        return _core.LatentEngine(self.tree.parents, self.sizes, states, self.tables)

    def as_cores(self, caps: Ints, counts: Ragged) -> _core.Tensors:
        """The tree model as non-negative cores. A bond carries the value of its smaller end.

        Past the edge's cap, it carries the parent's commonest values and pools the rest.
        """
        heights = parent_sizes(self.tree, self.sizes)
        ranks = np.minimum(np.minimum(heights, self.sizes), caps)
        at_parent, at_child = [], []
        tables = Ragged(counts.starts, self.tables).split()
        for k, (flat, height, rank) in enumerate(
            zip(tables, heights.tolist(), ranks.tolist(), strict=True)
        ):
            table = flat.reshape(height, -1)
            if rank == height:
                ends = np.eye(rank), table.T
            elif rank == table.shape[1]:
                ends = table, np.eye(rank)
            else:
                seen = counts.at(k).reshape(height, -1).sum(axis=1) + 1
                place = np.argsort(np.argsort(-seen, kind="stable"))
                pool = np.eye(rank)[np.minimum(place, rank - 1)]
                ends = pool, (table.T * seen) @ pool / (seen @ pool)
            at_parent.append(ends[0])
            at_child.append(ends[1])
        factors = Ragged.of_arrays(at_parent), Ragged.of_arrays(at_child)
        return _core.pairwise_cores(self.tree.parents, self.sizes, ranks, *factors)
