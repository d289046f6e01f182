"""Models for EM to start from."""

from typing import NamedTuple

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats, Ints
from treesketch.latent.layout import Layout
from treesketch.structure.counting import pair_tables
from treesketch.structure.tree import Tree
from treesketch.structure.tree_model import parent_sizes, tree_tables
from treesketch.table import Dataset

# How often a node starts in its parent's copy: higher is a mixture, lower finds no global cause.
_STAY = 0.97
# Enough to break the symmetry between copies, and little enough to keep what the start knows.
_NOISE = 0.15


class Tables(NamedTuple):
    """A latent tree's parameters, before they are given a schema and a report."""

    layout: Layout
    values: Floats

    def engine(self) -> _core.LatentEngine:
        return _core.LatentEngine(*self.layout.native, self.values)


def tree_start(dataset: Dataset, tree: Tree) -> Tables:
    """The tree graphical model."""
    return Tables(Layout.plain(tree, dataset.schema.sizes), tree_tables(dataset, tree).values)


def independent_start(dataset: Dataset, tree: Tree) -> Tables:
    """Tables on `tree` in which every column ignores its parent."""
    sizes = dataset.schema.sizes
    counts = pair_tables(dataset, np.full(tree.size, -1), np.arange(tree.size))
    margins = _core.smoothed_conditionals(counts, sizes)
    layout = Layout.plain(tree, sizes)
    node = np.repeat(np.arange(tree.size), np.diff(layout.starts))
    value = (np.arange(len(node)) - layout.starts[node]) % sizes[node]
    return Tables(layout, margins[counts.starts[node] + value])


def sticky_start(start: Tables, states: Ints, generator: np.random.Generator) -> Tables:
    """Split each node's states into copies, up to `states` in all, that differ by a little noise.

    A node most often takes the copy that its parent took, so the copies begin as the clusters of a
    mixture, and EM then adapts them along the tree.
    """
    before = start.layout
    after = before.widened(states)
    copies = after.states // before.states
    kinds = np.column_stack([before.shapes, parent_sizes(before.tree, copies), copies])
    kinds, kind_of = np.unique(kinds, axis=0, return_inverse=True)
    values = np.empty(after.starts[-1])
    for kind, (*shape, above, own) in enumerate(kinds.tolist()):
        nodes = np.flatnonzero(kind_of.ravel() == kind)
        tables = start.values[before.cells_of(nodes)].reshape(len(nodes), *shape)
        values[after.cells_of(nodes)] = _split(tables, above, own, generator)
    return Tables(after, values)


def _split(tables: Floats, above: int, own: int, generator: np.random.Generator) -> Floats:
    """Stacked tables, with `above` copies of the parent's states and `own` of their own."""
    count, parent_size, parent_states, size, states = tables.shape
    shared = min(above, own)
    same = np.arange(above)[:, None] % shared == np.arange(own) % shared
    moves = _STAY * same / same.sum(axis=1, keepdims=True) + (1 - _STAY) / own
    # A node without copies of its own shows the difference between its parent's.
    noise = generator.lognormal(0, _NOISE, (count, above if own == 1 else 1, size, own))
    factors = (noise * moves[:, None, :]).reshape(count, 1, 1, above, size, 1, own)
    split = tables.reshape(count, parent_size, parent_states, 1, size, states, 1) * factors
    distributions: Floats = split.reshape(count, -1, size * states * own)
    distributions /= distributions.sum(axis=2, keepdims=True)
    return distributions.reshape(count, -1)
