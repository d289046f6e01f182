"""Sketches whose Z_k are marginal tables (Tang et al., sections 6.2 and 6.3)."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from treesketch import _core
from treesketch._util.arguments import whole_number
from treesketch._util.ragged import Array, Floats, Ragged, starts_of
from treesketch._util.runtime import require_memory
from treesketch.sketches.base import (
    EdgeMoments,
    OnePassFeatures,
    PaperSketch,
    Projector,
    Sketches,
    Sums,
    divided,
)
from treesketch.structure.counting import CountRequest, group_sizes
from treesketch.structure.node_tensors import require_room
from treesketch.structure.tree import Tree
from treesketch.table import Column, Rows, Schema

# The check on a sketch's size refuses far fewer columns than this, so the search may stop here.
_MOST_SEEN = 256


@dataclass(frozen=True)
class Markov(PaperSketch):
    """The sketch whose Z_k is the joint distribution of the columns near k (equations 32 and 35).

    Parameters
    ----------
    radius : int, default 1
        How far each node sees along the tree. Only columns count, and not hidden nodes.
    """

    radius: int = 1

    def __post_init__(self) -> None:
        whole_number("radius", self.radius, 1)

    def _lay_out(
        self, tree: Tree, schema: Schema, generator: np.random.Generator, gram_step: int = 1
    ) -> "MarginalFeatures":
        if not tree.hidden:  # This also refuses a node of high degree before the search is slow.
            others = tree.neighbours.values
            adjacent = AdjacentFeatures(tree, schema, Ragged(np.arange(len(others) + 1), others))
            if self.radius == 1:
                return adjacent
        return MarginalFeatures(tree, schema, Ragged.of_lists(_within(tree, self.radius)))


def _within(tree: Tree, radius: int) -> list[list[int]]:
    """The columns that each node sees through each of `tree.neighbours`, past any hidden nodes."""
    around, width = [entries.tolist() for entries in tree.neighbours.split()], tree.width
    sides = []
    for node, neighbours in enumerate(around):
        for neighbour in neighbours:
            seen, reached = [], [(neighbour, node, 0)]
            for other, source, passed in reached:
                if other < width:
                    seen.append(other)
                distance = passed + (other < width)
                if distance < radius and len(seen) < _MOST_SEEN:
                    reached += [(k, other, distance) for k in around[other] if k != source]
            sides.append(seen)
    return sides


@dataclass(frozen=True)
class Neighborhoods(PaperSketch):
    """The sketch whose Z_k is the joint distribution of k and the columns listed for it.

    Equation 73, for a ring on a path, is ``{k: {max(k - 1, 0), min(k + 1, d - 1), 0, d - 1}}``.

    Parameters
    ----------
    nodes : mapping
        From a node to the columns that it sees. A node that is not listed sees its neighbours.
    """

    nodes: Mapping[Any, Iterable[Column]]

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "nodes", {k: tuple(near) for k, near in self.nodes.items()})
        except (AttributeError, TypeError):
            raise TypeError(
                f"nodes is {self.nodes!r}; pass a mapping from each column to a list of columns."
            ) from None

    def _lay_out(
        self, tree: Tree, schema: Schema, generator: np.random.Generator, gram_step: int = 1
    ) -> "MarginalFeatures":
        chosen = {
            schema.position(k, "nodes"): {schema.position(column, "nodes") for column in near}
            for k, near in self.nodes.items()
        }
        first = np.argsort(tree.order)
        last = first + tree.subtree_sums(np.ones(tree.size))
        adjacent, starts, sides = _within(tree, 1), tree.neighbours.starts.tolist(), []
        for node, edges in enumerate(tree.bonds.split()):
            usual = set().union(*adjacent[starts[node] : starts[node + 1]])
            near = sorted(chosen.get(node, usual) - {node})
            for edge in edges.tolist():
                # The edge to the parent looks away from its subtree; the others look into theirs.
                sides.append(
                    [k for k in near if (first[edge] <= first[k] < last[edge]) != (edge == node)]
                )
        return MarginalFeatures(tree, schema, Ragged.of_lists(sides))


class MarginalFeatures(OnePassFeatures):
    """Each side's features are the indicators of some columns' joint values.

    `sides` lists the columns that a node sees through each of `tree.neighbours`. A row counts in
    every table whose cells it has, which is unbiased for cells missing completely at random.
    """

    def __init__(self, tree: Tree, schema: Schema, sides: Ragged) -> None:
        self._tree, self._schema, self.sides = tree, schema, sides
        axes = group_sizes(sides, schema.sizes)
        require_room(tree, schema, axes, "the sketch")
        # The root's edge sees the empty group from both ends.
        below, above = tree.slots
        self._below, self._above = (np.append(axes, 1).astype(np.int32)[s] for s in (below, above))

        # Z_k is counted as the first half of its columns against the second.
        node_starts = sides.starts[tree.neighbours.starts]
        columns = np.insert(sides.values, node_starts[:-1], np.arange(tree.size))
        node_starts = node_starts + np.arange(tree.size + 1)
        halves = np.stack([node_starts[:-1], (node_starts[:-1] + node_starts[1:]) // 2], axis=1)
        lengths = [np.diff(np.append(halves, len(columns))), sides.lengths, np.zeros(1, int)]
        groups = Ragged(starts_of(np.concatenate(lengths)), np.concatenate([columns, sides.values]))
        firsts = 2 * np.arange(tree.size)
        self._nodes = CountRequest.of_pairs(groups, firsts, firsts + 1)
        self._edges = CountRequest.of_pairs(groups, 2 * tree.size + below, 2 * tree.size + above)
        require_memory(
            float(32.0 * self._below @ self._above), "the edges' sketches", "Use smaller ones."
        )

    def __call__(self, rows: Rows) -> Sums:
        """Algorithm 2, where each Z_k is a table of counts (equation 32)."""
        return self._nodes(rows), self._edges(rows)

    def read(self, sums: Sums) -> tuple[Callable[[], Sketches], EdgeMoments, Projector]:
        distributions, edges = (
            self._normalised(self._nodes, sums[0]),
            self._normalised(self._edges, sums[1]),
        )
        sides = self._below, self._above
        nodes = _core.Tensors(self._tree.parents, self._schema.sizes, *sides, distributions.values)
        moments = EdgeMoments(*sides, edges)
        return lambda: Sketches(nodes, edges), moments, lambda maps, _: nodes.project(maps)

    def _identity(self) -> list[Array]:
        return list(self._nodes.groups)

    def _normalised(self, request: CountRequest, counts: Floats) -> Ragged:
        tables = Ragged(request.starts(self._schema.sizes), counts)
        totals = np.add.reduceat(counts, tables.starts[:-1])
        return Ragged(tables.starts, divided(tables, totals, self._schema))


class AdjacentFeatures(MarginalFeatures):
    """Radius 1, where complete rows' tables on the edges are margins of those at the nodes."""

    def with_edge_counts(self, rows: Rows, edges: CountRequest) -> Sums:
        if rows.codes.any_missing:
            return super().with_edge_counts(rows, edges)
        tree, sizes, nodes = self._tree, self._schema.sizes, self._nodes(rows)
        upward, downward = _core.Tensors(
            tree.parents, sizes, self._below, self._above, nodes
        ).parent_tables()
        # The root's edge has one cell: the whole mass.
        start = int(self._below[: tree.root] @ self._above[: tree.root])
        end = start + sizes[tree.root]
        return (
            downward,
            nodes,
            np.concatenate([upward[:start], [upward[start:end].sum()], upward[end:]]),
        )
