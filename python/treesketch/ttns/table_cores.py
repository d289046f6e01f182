"""A latent tree's tables as the non-negative cores of a tensor network."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Array, Floats, Ints, Ragged
from treesketch._util.runtime import require_memory
from treesketch.latent.layout import Layout
from treesketch.structure.node_tensors import tensor_entries
from treesketch.structure.tree import Tree

_MOST_NEIGHBOURS = 3
# Cores of this many entries in all are too small to be worth changing the tree for.
_FEW_ENTRIES = 2**22
_BYTES_PER_ENTRY = 24


@dataclass(frozen=True)
class CoreLayout:
    """The tree and ranks of the network. A node's state is the pair (x, h).

    On the latent tree's own edges, a bond carries the state of its narrower end, and a core grows
    as rank^degree. If `is_chained`, each node is joined to its first child only, and each child to
    its next sibling, by a bond that carries their parent's state. No node then has over three.
    """

    latent: Layout
    is_chained: bool

    @classmethod
    def of(cls, latent: Layout, *, keeps_tree: bool) -> "CoreLayout":
        """Chained if a node has over three neighbours, unless it `keeps_tree` and can afford to."""
        own, chained = cls(latent, is_chained=False), cls(latent, is_chained=True)
        if latent.tree.neighbours.lengths.max() <= _MOST_NEIGHBOURS:
            return own
        return own if keeps_tree and own.entries <= max(_FEW_ENTRIES, chained.entries) else chained

    @cached_property
    def tree(self) -> Tree:
        tree = self.latent.tree
        if not self.is_chained:
            return tree
        parents, (earlier, later) = tree.parents.copy(), self._siblings
        parents[later] = earlier
        return Tree(parents, tree.hidden)

    @cached_property
    def ranks(self) -> Ints:
        """Of each node's bond towards the root."""
        heights, widths = self._table_shapes
        return np.where(self._carries_own, widths, heights).astype(np.int32)

    @cached_property
    def entries(self) -> float:
        axes = self.ranks[self.tree.bonds.values]
        return float(tensor_entries(self.tree, self.latent.sizes, axes).sum())

    def cores(self, values: Floats) -> _core.Tensors:
        require_memory(
            _BYTES_PER_ENTRY * self.entries,
            f"the cores of this network, at ranks of up to {self.ranks.max()},",
            "Its queries need no cores. For smaller ones, use fit_latent with fewer states.",
        )
        heights, carries_own = self._table_shapes[0].tolist(), self._carries_own.tolist()
        flat = Ragged(self.latent.starts, values).split()
        tables = [table.reshape(height, -1) for table, height in zip(flat, heights, strict=True)]
        parents, sizes = self.latent.tree.parents.tolist(), self.latent.sizes.tolist()

        def from_parent(node: int) -> Floats:
            """The factor between the state of the node's parent and the node's bond."""
            return tables[node] if carries_own[node] else np.eye(heights[node])

        def core(node: int, bonds: list[int]) -> Floats:
            children = [k for k in bonds if parents[k] == node]
            siblings = [k for k in bonds if k != node and parents[k] != node]
            width = tables[node].shape[1]
            below = np.ones((width, 1))
            for child in children:
                below = (below[:, :, None] * from_parent(child)[:, None, :]).reshape(width, -1)
            above = np.eye(width) if carries_own[node] else tables[node]
            by_value = above.reshape(len(above), sizes[node], -1).swapaxes(0, 1)
            product: Floats = by_value @ below.reshape(sizes[node], by_value.shape[2], -1)
            for sibling in siblings:
                product = product[..., None] * from_parent(sibling)[:, None, :]
            # The root has no bond of its own, and an axis of length 1 takes no room.
            held = [k for k in (node, *children, *siblings) if ranks[k] > 1]
            product = product.reshape(sizes[node], *(ranks[k] for k in held))
            return product.transpose(0, *(1 + held.index(k) for k in bonds if ranks[k] > 1))

        ranks, bonds = self.ranks.tolist(), self.tree.bonds.split()
        cores = Ragged.of_arrays(core(node, edges.tolist()) for node, edges in enumerate(bonds))
        return _core.Tensors(
            self.tree.parents, self.latent.sizes, self.ranks, self.ranks, cores.values
        )

    @cached_property
    def _siblings(self) -> tuple[Ints, Ints]:
        """The nodes that have a next sibling, and those siblings."""
        parents = self.latent.tree.parents
        order = np.argsort(parents, kind="stable")
        same_parent = parents[order[:-1]] == parents[order[1:]]
        return order[:-1][same_parent], order[1:][same_parent]

    @cached_property
    def _table_shapes(self) -> tuple[Ints, Ints]:
        shapes = self.latent.shapes
        return shapes[:, :2].prod(axis=1), shapes[:, 2:].prod(axis=1)

    @cached_property
    def _carries_own(self) -> Array:
        """Whether a node's bond carries its own state, and not its parent's."""
        heights, widths = self._table_shapes
        carries_own = widths < heights
        if self.is_chained:
            carries_own[self._siblings[0]] = False
        return carries_own
