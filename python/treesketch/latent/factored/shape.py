"""Which factors each node of a factored tree has, and how large they are."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Array, Ints
from treesketch.latent.layout import Layout
from treesketch.structure.tree import Tree


class Factors(NamedTuple):
    """Each kind of factor in one float32 array, node after node, or else something about each kind.

    P(x, h | x_parent, h_parent) is transition[h_parent, h] times emission[x, h] * link[x_parent, x]
    over its sum over x. The rows of a transition are relative.
    """

    transitions: Array
    emissions: Array
    links: Array


@dataclass(frozen=True)
class FactoredShape:
    """One entry for each node. `own_states` is 0 where a node shares its parent's hidden state."""

    tree: Tree
    sizes: Ints
    own_states: Ints
    is_linked: Array

    @cached_property
    def native(self) -> _core.FactoredShape:
        return _core.FactoredShape(self.tree.parents, self.sizes, self.own_states, self.is_linked)

    @cached_property
    def states(self) -> Ints:
        """The size of the hidden variable that each node's value depends on."""
        states, parents = self.own_states.tolist(), self.tree.parents.tolist()
        for node in self.tree.order[1:].tolist():
            states[node] = states[node] or states[parents[node]]
        return np.array(states)

    @cached_property
    def matrices(self) -> Factors:
        """The (rows, columns) of each node's factors. One that a node lacks has no rows."""
        parents = self.tree.parents
        above = np.where(parents < 0, 1, self.states[parents]) * (self.own_states > 0)
        pairs = (
            (above, self.states),
            (self.sizes, self.states),
            (self.sizes[parents] * self.is_linked, self.sizes),
        )
        return Factors(*(np.column_stack(pair).astype(np.int64) for pair in pairs))

    @property
    def entries(self) -> Factors:
        """The number of entries in each node's factors."""
        return Factors(*(shapes.prod(axis=1) for shapes in self.matrices))

    @property
    def parameters(self) -> int:
        return int(np.sum(self.entries))

    @cached_property
    def dense_layout(self) -> Layout:
        """That of the same model with dense tables, in which a leaf needs no hidden state."""
        is_parent = np.bincount(self.tree.parents + 1, minlength=self.tree.size + 1)[1:] > 0
        return Layout(self.tree, self.sizes, np.where(is_parent, self.states, 1))
