"""Latent trees whose hidden states are copies of observed columns, so that they can be counted."""

import math
from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats, Ints, Ragged
from treesketch.latent.layout import Layout
from treesketch.latent.starts import Tables
from treesketch.latent.training import expected_counts
from treesketch.structure.counting import CountRequest, group_sizes
from treesketch.structure.tree import Tree
from treesketch.structure.tree_model import converged_counts, lacks_rows
from treesketch.table import Dataset


class Copies:
    """The model in which node k's hidden state is the joint value of the columns `held[k]`.

    A node copies the columns that its parent has. Its other columns are drawn given all of the
    parent's, from a table of counts.
    """

    def __init__(self, tree: Tree, sizes: Ints, held: Sequence[Sequence[int]]) -> None:
        own = [[node, *columns] for node, columns in enumerate(held)]
        above = [[] if parent < 0 else own[parent] for parent in tree.parents.tolist()]
        drawn = [[k for k in a if k not in b] for a, b in zip(own, above, strict=True)]
        groups, nodes = Ragged.of_lists(above + drawn), np.arange(tree.size)
        self._request = CountRequest.of_pairs(groups, nodes, nodes + tree.size)
        self._widths = group_sizes(groups, sizes)[tree.size :].astype(np.int32)
        states = group_sizes(Ragged.of_lists(held), sizes).astype(np.int64)
        self.layout = Layout(tree, sizes, states)

        size_of, places = sizes.tolist(), cache(_places)
        within = [
            places(tuple(map(size_of.__getitem__, a + b)), len(a), tuple(map((a + b).index, c)))
            for a, b, c in zip(above, drawn, own, strict=True)
        ]
        self._starts, offsets = Ragged.of_arrays(within, np.int64)
        #: Where each counted cell lies among the tables. All other entries are 0.
        self._cells = offsets + np.repeat(self.layout.starts[:-1], np.diff(self._starts))

    @classmethod
    def of_whole_rows(cls, tree: Tree, sizes: Ints) -> "Copies":
        """Every node holds all below it, so that the root's table is the joint distribution."""
        held: list[list[int]] = [[] for _ in range(tree.size)]
        for node in tree.order[:0:-1].tolist():
            held[tree.parents[node]] += [k for k in (node, *held[node]) if sizes[k] > 1]
        return cls(tree, sizes, held)

    @property
    def parameters(self) -> int:
        return int(np.diff(self._starts)[self._widths > 1].sum())

    def counted(self, dataset: Dataset) -> Tables:
        """Each table from the rows that have all of its cells."""
        return self._tables(dataset.total(self._request))

    def fitted(self, dataset: Dataset) -> Tables:
        """As `counted`, and then by EM if cells are missing."""

        def expected(counts: Floats) -> Floats:
            every: Floats = dataset.total(partial(expected_counts, self._tables(counts)))
            return every.take(self._cells)

        counts = dataset.total(self._request)
        if lacks_rows(Ragged(self._starts, counts), dataset):
            counts = converged_counts(expected, expected(counts))
        return self._tables(counts)

    def _tables(self, counts: Floats) -> Tables:
        values = np.zeros(self.layout.starts[-1])
        values[self._cells] = _core.smoothed_conditionals((self._starts, counts), self._widths)
        return Tables(self.layout, values)


def _places(shape: tuple[int, ...], given: int, own: tuple[int, ...]) -> Ints:
    """Where each cell of a count of this shape lies in a node's table.

    The first `given` axes are the parent's columns, and the axes `own` are the node's.
    """
    axes = [*range(given), *own]
    values = np.indices(shape).reshape(len(shape), math.prod(shape))
    places: Ints = np.ravel_multi_index(tuple(values[axes]), [shape[axis] for axis in axes])
    return places
