"""The `rank=` argument, and the ranks that a tree has room for."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from treesketch._util.arguments import whole_number
from treesketch._util.ragged import Ints
from treesketch.structure.tree import Tree
from treesketch.table import Schema

Rank = int | Mapping[Any, int] | None

UNLIMITED = 2**30
# Each core has an equal share of the entries for all, within these bounds.
_ALL_ENTRIES, _LEAST_CORE_ENTRIES, CORE_ENTRIES = 2**25, 2**18, 2**22


def read_ranks(rank: Rank, tree: Tree, schema: Schema, *, partial: bool = False) -> Ints:
    """One rank per edge. Only a `partial` mapping may leave edges out, which are then unlimited."""
    ranks = np.full(tree.size, UNLIMITED, dtype=np.int32)
    if not isinstance(rank, Mapping):
        return (
            ranks
            if rank is None
            else np.minimum(ranks, min(whole_number("rank", rank, 1), UNLIMITED))
        )
    given = tree.parents < 0
    for edge, value in rank.items():
        ends = (
            [schema.position(end, "rank") for end in edge]
            if isinstance(edge, tuple | frozenset)
            else []
        )
        child = [a for a, b in (ends, ends[::-1]) if tree.parents[a] == b] if len(ends) == 2 else []
        if not child:
            raise ValueError(f"rank names {edge!r}, which is not an edge; use pairs from the tree.")
        ranks[child] = min(whole_number(f"rank[{edge!r}]", value, 1), UNLIMITED)
        given[child] = True
    if not partial and not given.all():
        edge = tree.edges(schema.columns)[int(given[tree.children].argmin())]
        raise ValueError(f"rank has no entry for the edge {edge!r}; give every edge one.")
    return ranks


def bond_room(sizes: Ints) -> Ints:
    """What the ranks at each node may multiply to, where the library chooses them."""
    entries = min(max(_ALL_ENTRIES // len(sizes), _LEAST_CORE_ENTRIES), CORE_ENTRIES)
    return entries // sizes


def affordable_ranks(tree: Tree, bond_entries: Ints) -> Ints:
    """The most for each edge, if the ranks at node k are to multiply to at most bond_entries[k]."""
    degrees = np.maximum(tree.neighbours.lengths, 1)
    each = np.maximum(1, bond_entries ** (1 / degrees) + 1e-9).astype(np.int32)
    ranks: Ints = np.where(tree.parents < 0, 1, np.minimum(each, each[tree.parents]))
    return ranks
