"""The tables of a tree graphical model, which every tree family starts from or backs off to."""

import numpy as np

from treesketch._util.ragged import Ints, Ragged, starts_of
from treesketch._util.runtime import require_memory
from treesketch.structure.counting import CountRequest, pair_request
from treesketch.structure.tree import Tree
from treesketch.table import Dataset

_BYTES_PER_CELL = 64  # Counts, conditionals, and what the queries build from them.


def edge_request(tree: Tree) -> CountRequest:
    return pair_request(tree.size, tree.parents, np.arange(tree.size))


def edge_counts(dataset: Dataset, tree: Tree) -> Ragged:
    """For each column, its (n_parent, n) table of counts with its parent; the root's is (1, n)."""
    sizes = dataset.schema.sizes
    require_memory(
        _BYTES_PER_CELL * float(parent_sizes(tree, sizes) @ sizes.astype(np.float64)),
        "the tables of this tree",
        "Merge rare categories, or drop the columns that have the most.",
    )
    return edge_request(tree).count(dataset)


def parent_sizes(tree: Tree, sizes: Ints) -> Ints:
    return np.where(tree.parents < 0, 1, sizes[tree.parents])


def conditionals(counts: Ragged, tree: Tree, sizes: Ints, smoothing: float = 1.0) -> Ragged:
    """P(x_k | x_parent) from `edge_counts`, with `smoothing` added to every cell."""
    widths = np.repeat(sizes, parent_sizes(tree, sizes))
    cells = counts.values + smoothing
    totals = np.repeat(np.add.reduceat(cells, starts_of(widths)[:-1]), widths)
    uniform = np.repeat(1.0 / widths, widths)
    return Ragged(counts.starts, np.divide(cells, totals, out=uniform, where=totals > 0))
