"""The dependencies that a tree model misses."""

from typing import NamedTuple

from treesketch import _core
from treesketch._util.ragged import Floats, Ints
from treesketch.structure.tree import Tree
from treesketch.structure.tree_model import edge_counts
from treesketch.table import Column, InMemory, Rows, Schema

# All pairs are tested up to the square root of this many columns; beyond, each column's nearest.
_TESTS = 2**22
_LEAST_REACH = 64
_REPORTED = 10


class MissedPairs(NamedTuple):
    """Pairs of columns whose table the tree model gets significantly wrong, worst first.

    `nats` is the KL divergence from a pair's table to the tree model's, less its bias.
    """

    pairs: Ints
    nats: Floats

    def named(self, columns: tuple[Column, ...]) -> dict[tuple[Column, Column], float]:
        """The strongest pairs by column name, for a report."""
        strongest = zip(
            self.pairs[:_REPORTED].tolist(), self.nats[:_REPORTED].tolist(), strict=True
        )
        return {(columns[a], columns[b]): nats for (a, b), nats in strongest}


def missed_pairs(schema: Schema, rows: Rows, tree: Tree) -> MissedPairs:
    """The test of the tree assumption in Tang et al., section 4.1, by G statistics."""
    tables = edge_counts(InMemory(schema, rows), tree)
    reach = max(_LEAST_REACH, _TESTS // tree.size)
    pairs, excess = _core.missed_pairs(rows.codes, rows.weights, tree.parents, tables, reach)
    return MissedPairs(pairs, excess / (2 * rows.mass))
