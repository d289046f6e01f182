"""Fallback conditionals, used where a signed network is negative or near zero."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats, Ints, starts_of
from treesketch.structure.tree import Tree

# The floor where no rows are held out to choose one.
FIXED_FLOOR = 0.01


@dataclass(frozen=True, eq=False)
class Guard:
    """A tree model's `tables` on the network's own tree, and the share of them that is a floor."""

    tree: Tree
    sizes: Ints
    tables: Floats
    floor: float = FIXED_FLOOR

    def at(self, floor: float) -> "Guard":
        return replace(self, floor=floor)

    @cached_property
    def engine(self) -> _core.LatentEngine:
        states = np.ones(self.tree.size, dtype=np.int32)
        return _core.LatentEngine(self.tree.parents, self.sizes, states, self.tables)


def guarded(network: Floats, least: Floats | float, sizes: Ints) -> Floats:
    """The guard's rule q ∝ max(c, floor * t), for rows of distributions with these sizes.

    c is the `network`'s own answer, which is overwritten, and `least` is the floor times the tree
    model's answer t to the same question. cpp/ttns/sweep_kernels.cpp applies it along a row.
    """
    np.maximum(network, least, out=network)
    totals = np.repeat(np.add.reduceat(network, starts_of(sizes)[:-1], axis=1), sizes, axis=1)
    np.divide(network, totals, out=network, where=totals > 0)
    return network
