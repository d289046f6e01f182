"""The Chow-Liu tree (Tang et al., section 4)."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from treesketch import _core
from treesketch._util.arguments import Seed, fit_generator, whole_number
from treesketch._util.docstrings import with_shared_keywords
from treesketch._util.ragged import Array, Floats, Ints, Ragged, starts_of
from treesketch._util.runtime import require_memory, using_threads, with_progress
from treesketch.structure.chance import remove_chance
from treesketch.structure.counting import CountRequest, pair_tables, single_columns
from treesketch.structure.selective_holes import correct_for_holes
from treesketch.structure.spanning import maximum_spanning_tree
from treesketch.structure.tree import Tree
from treesketch.table import (
    Categories,
    Column,
    Continuous,
    Dataset,
    InMemory,
    Missing,
    coarsened,
    read_dataset,
)

if TYPE_CHECKING:
    import networkx as nx

# The side of a tile of counts. Many categories need wide tiles to repay reading the rows.
# A narrow one is 255 binary columns, which with the constant feature fill whole vectors.
_NARROW_TILE, _WIDE_TILE = 510, 1024
# The counts in one pass over a stream, or in one step of the progress bar.
_BATCH_CELLS = 2**23
# More cells for a number column would mostly add bias to its mutual informations.
_NUMBER_CELLS = 16


@with_shared_keywords
def chow_liu(
    data: Any,
    max_degree: int | None = None,
    *,
    categories: Categories = None,
    continuous: Continuous = None,
    missing: Missing = "unobserved",
    counts: Any = None,
    weights: Any = None,
    seed: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> nx.Graph[Column]:
    """Find the spanning tree on the columns with the largest total mutual information.

    This is the plain estimate, which favours columns of many labels. The default fits first take
    off what each pair would show by chance.

    Parameters
    ----------
    {data}
    max_degree : int, optional
        The most neighbours of any node. The tree is then the greedy one within that cap.
    {fit_keywords}

    Returns
    -------
    networkx.Graph
        Each edge has its `mutual_information`, in nats. Numbers are read in 16 cells.

    Raises
    ------
    ValueError
        If the matrix of all pairs would not fit in memory.

    Examples
    --------
    >>> sorted(chow_liu(np.array([[0, 0, 0], [1, 1, 0], [1, 1, 1], [0, 1, 1]])).edges)
    [(0, 1), (1, 2)]
    """
    if seed is not None:
        fit_generator(seed)
    with using_threads(threads):
        finest = read_dataset(
            data,
            categories,
            counts,
            weights,
            continuous=continuous,
            missing=missing,
            progress=progress,
        )
        dataset = coarsened(finest, _NUMBER_CELLS)
        sizes, columns = dataset.schema.sizes, dataset.schema.columns
        if max_degree is not None:
            max_degree = whole_number("max_degree", max_degree, 1 if len(columns) <= 2 else 2)
        tree = best_tree(pair_information(dataset, progress), max_degree)
        parents = tree.parents[tree.children]
        tables = pair_tables(dataset, parents, tree.children)
    information = _core.table_information(tables, sizes[parents]).tolist()
    return tree.graph(columns, mutual_information=information)


def learn_tree(dataset: Dataset, progress: bool | None = None) -> Tree:
    return best_tree(information_beyond_chance(dataset, progress))


def best_tree(information: Array, max_degree: int | Ints | None = None, root: int = 0) -> Tree:
    width = len(information)
    caps = np.minimum(np.full(width, width), width if max_degree is None else max_degree)
    return Tree.of_edges(width, maximum_spanning_tree(information, caps), root)


def information_beyond_chance(dataset: Dataset, progress: bool | None = None) -> Array:
    """What the default fits choose their trees by."""
    information, diagonals = _count_pairs(dataset, progress)
    sizes = dataset.schema.sizes
    if diagonals:
        labels = Ragged(starts_of(sizes), np.concatenate(diagonals))
    else:
        labels = pair_tables(dataset, np.full(len(sizes), -1), np.arange(len(sizes)))
    remove_chance(information, labels, dataset.mass)
    correct_for_holes(information, dataset, labels)
    return information


def pair_information(dataset: Dataset, progress: bool | None = None) -> Array:
    """The mutual information of every pair of columns, as a float32 matrix."""
    return _count_pairs(dataset, progress)[0]


def _count_pairs(dataset: Dataset, progress: bool | None) -> tuple[Array, list[Floats]]:
    """For a stream, also the diagonal of the counts: each label's own, without another pass."""
    sizes = dataset.schema.sizes
    width = len(sizes)
    require_memory(4.0 * width**2, f"Chow-Liu on {width} columns", "Pass a tree= instead.")
    groups = single_columns(width)
    information = np.zeros((width, width), dtype=np.float32)
    diagonals = []
    held = _BATCH_CELLS * (_core.thread_count() if isinstance(dataset, InMemory) else 1)
    for tiles in with_progress(_tiles(groups, sizes, held), "Chow-Liu", progress):
        if isinstance(dataset, InMemory):
            codes, weights = dataset.rows.codes, dataset.rows.weights
            _core.count_information(codes, weights, tiles, dataset.mass, information)
        else:
            tables = CountRequest(groups, tiles).count(dataset)
            _core.fill_information(sizes, tiles, tables.values, dataset.mass, information)
            for square in map(tables.at, np.flatnonzero(tiles[:, 0] == tiles[:, 2]).tolist()):
                diagonals.append(square[:: math.isqrt(len(square)) + 1].copy())
    return information, diagonals


def _tiles(groups: Ragged, sizes: Ints, held: int) -> list[Ints]:
    """The upper triangle of pairs as ranges of columns, in batches of about `held` counts."""
    starts, width = starts_of(sizes), len(sizes)
    features = _WIDE_TILE if starts[-1] > 5 * width else _NARROW_TILE
    if starts[-1] <= features:
        return [np.array([[0, width, 0, width]])]
    cuts = np.append(np.unique(starts[:-1] // features, return_index=True)[1], width)
    i, j = np.triu_indices(len(cuts) - 1)
    tiles = CountRequest(groups, np.stack([cuts[i], cuts[i + 1], cuts[j], cuts[j + 1]], axis=1))
    return np.split(
        tiles.ranges, np.unique(tiles.starts(sizes)[:-1] // held, return_index=True)[1][1:]
    )
