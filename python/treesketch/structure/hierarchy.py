"""Trees whose leaves are the columns and whose other nodes are hidden."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from treesketch._util.arguments import whole_number
from treesketch._util.ragged import Array, Ints
from treesketch.structure.tree import Tree
from treesketch.table import Column

if TYPE_CHECKING:
    import networkx as nx

_MOST_GRID_CELLS = 2**20


def grid_tree(
    shape: int | Sequence[int], columns: Iterable[Column] | None = None
) -> nx.Graph[Column]:
    """Make the tree that halves a grid again and again, for images, fields and sequences.

    Each part is cut across its longest side. The cells are the leaves, and every part is a hidden
    node, named `("hidden", i)`.

    Parameters
    ----------
    shape : int or tuple of int
        The lengths of the grid's one, two or three sides.
    columns : iterable, optional
        The names of the cells in row-major order. By default they are 0, 1, 2 and so on.

    Returns
    -------
    networkx.Graph
        A tree to pass as `tree=`. Its hidden nodes have the attribute `hidden=True`.

    Raises
    ------
    ValueError
        If `shape` is not that of such a grid, or `columns` does not name each cell once.

    Examples
    --------
    >>> tree = grid_tree((2, 2))
    >>> list(tree[("hidden", 1)])
    [0, 1, ('hidden', 0)]
    """
    given = tuple(shape) if isinstance(shape, Iterable) else (shape,)
    sides = [whole_number("a side in shape", side, 1) for side in given]
    count = math.prod(sides)
    if not 1 <= len(sides) <= 3 or count > _MOST_GRID_CELLS:
        raise ValueError(
            f"shape is {shape!r}; pass one, two or three sides, with at most {_MOST_GRID_CELLS:,} "
            "cells in all."
        )
    names = tuple(range(count) if columns is None else columns)
    if not len(names) == len(set(names)) == count:
        raise ValueError(
            f"columns has {len(names)} names, {len(set(names))} of them distinct; give each of the "
            f"grid's {count} cells a name of its own."
        )
    parents = [-1] * count
    parts = [(np.arange(count).reshape(sides), -1)]
    for part, parent in parts:
        if part.size == 1:
            parents[part.item()] = parent
            continue
        halves = np.array_split(part, 2, axis=int(np.argmax(part.shape)))
        parts += [(half, len(parents)) for half in halves]
        parents.append(parent)
    return _with_hidden_names(parents, names).graph(names)


def linkage_tree(similarity: Array, columns: tuple[Column, ...]) -> Tree:
    """Join the two most similar clusters of columns under a hidden node, until one is left.

    This is average linkage, by the nearest-neighbour chain, in time d². It overwrites `similarity`.
    """
    width = len(similarity)
    np.fill_diagonal(similarity, -np.inf)
    members, node_of, parents = np.ones(width, np.float32), list(range(width)), [-1] * width
    # Added to a row, this hides the clusters that have been merged into others.
    gone = np.zeros(width, np.float32)
    chain: list[int] = []
    while len(parents) < 2 * width - 1:
        chain = chain or [int(gone.argmax())]
        a = chain[-1]
        row = similarity[a] + gone
        b = int(row.argmax())
        if len(chain) == 1 or row[b] > row[chain[-2]]:
            chain.append(b)
            continue
        a, b = chain.pop(), chain.pop()
        merged = (members[a] * similarity[a] + members[b] * similarity[b]) / (
            members[a] + members[b]
        )
        similarity[a] = similarity[:, a] = merged
        members[a] += members[b]
        gone[b] = -np.inf
        parents[node_of[a]] = parents[node_of[b]] = node_of[a] = len(parents)
        parents.append(-1)
    return _with_hidden_names(parents, columns)


def _with_hidden_names(parents: Ints | list[int], columns: tuple[Column, ...]) -> Tree:
    prefix = "hidden"
    while any(isinstance(column, tuple) and column[:1] == (prefix,) for column in columns):
        prefix += "'"
    return Tree(parents, [(prefix, i) for i in range(len(parents) - len(columns))])
