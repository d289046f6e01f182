"""The tables of a tree graphical model, which every tree family starts from or falls back on."""

from collections.abc import Callable
from functools import partial

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats, Ints, Ragged, starts_of
from treesketch._util.runtime import require_memory
from treesketch.structure.counting import CountRequest, pair_request
from treesketch.structure.tree import Tree
from treesketch.table import Dataset, Rows

_BYTES_PER_CELL = 64  # Counts, conditionals, and what the queries build from them.
# EM stops once no count's square root, whose standard error is 0.5, moves by more than this.
_TOLERANCE = 0.025
_MOST_CYCLES = 20


def tree_tables(dataset: Dataset, tree: Tree, smoothing: float | None = None) -> Ragged:
    """P(x_k | x_parent) for each node, by counting, and by EM where cells are missing."""
    sizes = dataset.schema.sizes
    complete = edge_counts(dataset, tree)
    if not lacks_rows(complete, dataset):
        return conditionals(complete, tree, sizes, smoothing)

    def expected(counts: Floats, smoothing: float | None = smoothing) -> Floats:
        tables = conditionals(Ragged(complete.starts, counts), tree, sizes, smoothing)
        return complete.values + dataset.total(partial(_hole_counts, tree.parents, tables))

    # The first tables are smoothed whatever was asked, since EM never leaves a zero.
    counts = converged_counts(expected, expected(complete.values, None))
    return conditionals(Ragged(complete.starts, counts), tree, sizes, smoothing)


def edge_request(tree: Tree) -> CountRequest:
    return pair_request(tree.size, tree.parents, np.arange(tree.size))


def edge_counts(dataset: Dataset, tree: Tree) -> Ragged:
    """For each node, its (n_parent, n) table of counts with its parent; the root's is (1, n)."""
    sizes = dataset.schema.sizes
    require_memory(
        _BYTES_PER_CELL * float(parent_sizes(tree, sizes) @ sizes.astype(np.float64)),
        "the tables of this tree",
        "Merge rare categories, or drop the columns that have the most.",
    )
    return edge_request(tree).count(dataset)


def parent_sizes(tree: Tree, sizes: Ints) -> Ints:
    return np.where(tree.parents < 0, 1, sizes[tree.parents])


def lacks_rows(counts: Ragged, dataset: Dataset) -> bool:
    """Whether missing cells kept some rows out of some table."""
    totals = np.add.reduceat(counts.values, counts.starts[:-1])
    return bool(totals.min() < dataset.mass * (1 - 1e-9))


def conditionals(counts: Ragged, tree: Tree, sizes: Ints, smoothing: float | None = None) -> Ragged:
    """P(x_k | x_parent) from `edge_counts`.

    A number is added to every count. For the default, see cpp/tree_model/smoothing.hpp.
    """
    if smoothing is None:
        return Ragged(counts.starts, _core.tree_conditionals(tree.parents, sizes, counts))
    widths = np.repeat(sizes, parent_sizes(tree, sizes))
    cells = counts.values + smoothing
    totals = np.repeat(np.add.reduceat(cells, starts_of(widths)[:-1]), widths)
    uniform = np.repeat(1.0 / widths, widths)
    return Ragged(counts.starts, np.divide(cells, totals, out=uniform, where=totals > 0))


def converged_counts(step: Callable[[Floats], Floats], counts: Floats) -> Floats:
    """The fixed point of an EM `step` from expected counts to expected counts.

    Every two steps are extrapolated by SQUAREM (Varadhan and Roland), on square roots so that the
    counts stay positive.
    """
    roots, longest, last_move = np.sqrt(counts), 4.0, np.inf
    for _ in range(_MOST_CYCLES):
        path = [roots]
        for _ in range(2):
            counts = step(path[-1] ** 2)
            path.append(np.sqrt(counts))
            if np.abs(path[-1] - path[-2]).max() < _TOLERANCE:
                return counts
        move, bend = path[1] - path[0], path[2] - 2 * path[1] + path[0]
        distance = float(np.linalg.norm(move))
        longest = 4 * longest if distance < last_move else 1.0  # The last jump overshot.
        length = np.clip(distance / max(float(np.linalg.norm(bend)), 1e-300), 1, longest)
        counts = step((roots + 2 * length * move + length**2 * bend) ** 2)
        roots, last_move = np.sqrt(counts), distance
    return counts


def _hole_counts(parents: Ints, tables: Ragged, rows: Rows) -> Floats:
    return _core.expected_hole_counts(rows.codes, rows.weights, parents, tables)
