"""From a user's graph to parent arrays, and back."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from treesketch import _core
from treesketch.ragged import Floats, Ints, Ragged, starts_of
from treesketch.table import Column, Schema
from treesketch.table.labels import listed

if TYPE_CHECKING:  # Importing networkx takes longer than all the rest, so it waits for a use.
    import networkx as nx

Value = TypeVar("Value")
Edge = tuple[Column, Column]


class EdgeMap(dict[Edge, Value]):
    """A value for each edge, which may be looked up from either end."""

    def __missing__(self, edge: Edge) -> Value:
        if edge not in self:
            raise KeyError(edge)
        return self[edge[1], edge[0]]

    def __contains__(self, edge: object) -> bool:
        has = super().__contains__
        return has(edge) or (isinstance(edge, tuple) and has(edge[::-1]))

    def get(self, edge: Any, default: Any = None, /) -> Any:
        return self[edge] if edge in self else default  # noqa: SIM401


class Tree:
    """A rooted tree on column positions. An edge goes by its child's number."""

    def __init__(self, parents: ArrayLike) -> None:
        self.parents: Ints = np.array(parents, dtype=np.int32)
        #: Depth first, each node before its children.
        self.order: Ints = _core.preorder(self.parents)
        self.root = int(self.order[0])
        self.size = len(self.parents)

    @classmethod
    def of_edges(cls, size: int, edges: Iterable[tuple[int, int]], root: int = 0) -> Tree:
        """Raises ValueError unless the edges connect the nodes."""
        neighbours: list[list[int]] = [[] for _ in range(size)]
        for a, b in edges:
            neighbours[a].append(b)
            neighbours[b].append(a)
        parents = [-1] * size
        reached = [root]
        for node in reached:
            for other in neighbours[node]:
                if other != root and parents[other] < 0:
                    parents[other] = node
                    reached.append(other)
        return cls(parents)

    @classmethod
    def of_graph(cls, graph: Any, schema: Schema, root: Column = None) -> Tree:
        """A networkx graph or an edge list on the schema's columns."""
        pairs = edge_list(graph)
        for node in getattr(graph, "nodes", ()):
            schema.position(node, "tree")
        edges = [(schema.position(a, "tree"), schema.position(b, "tree")) for a, b in pairs]
        start = 0 if root is None else schema.position(root, "root")
        if len(edges) == len(schema.columns) - 1:
            try:
                return cls.of_edges(len(schema.columns), edges, start)
            except ValueError:
                pass
        raise _not_a_tree(pairs, schema.columns)

    @cached_property
    def children(self) -> Ints:
        """Every node but the root, ascending: the edges."""
        return np.flatnonzero(self.parents >= 0)

    @cached_property
    def neighbours(self) -> Ragged:
        """Each node's neighbours, ascending."""
        ends = np.concatenate([self.children, self.parents[self.children]])
        others = np.concatenate([self.parents[self.children], self.children])
        degrees = np.bincount(ends, minlength=self.size)
        return Ragged(starts_of(degrees), others[np.lexsort((others, ends))].astype(np.int32))

    @cached_property
    def bonds(self) -> Ragged:
        """The edge that leads to each of `neighbours`."""
        starts, others = self.neighbours
        ends = np.repeat(np.arange(self.size), np.diff(starts))
        return Ragged(starts, np.where(self.parents[ends] == others, ends, others))

    @cached_property
    def slots(self) -> tuple[Ints, Ints]:
        """Where each edge stands among `neighbours`: at its parent, and at its child.

        The root's edge stands just past the end.
        """
        edges = self.bonds.values
        at_parent = edges == self.neighbours.values
        below, above = np.full((2, self.size), len(edges))
        below[edges[at_parent]] = np.flatnonzero(at_parent)
        above[edges[~at_parent]] = np.flatnonzero(~at_parent)
        return below, above

    def subtree_sums(self, values: Floats) -> Floats:
        """Each node's value plus those of its descendants."""
        sums, parents = values.tolist(), self.parents.tolist()
        for node in self.order[:0:-1].tolist():
            sums[parents[node]] += sums[node]
        return np.array(sums)

    def edges(self, columns: tuple[Column, ...]) -> list[Edge]:
        """The edges by column name, in the order of `children`, each with its ends in order."""
        pairs = zip(self.children.tolist(), self.parents[self.children].tolist(), strict=True)
        return [(columns[a], columns[b]) if a < b else (columns[b], columns[a]) for a, b in pairs]

    def by_edge(self, columns: tuple[Column, ...], values: Iterable[Value]) -> EdgeMap[Value]:
        """Name the values, given in the order of `children`."""
        return EdgeMap(zip(self.edges(columns), values, strict=True))

    def graph(self, columns: tuple[Column, ...], **attributes: Iterable[Any]) -> nx.Graph[Column]:
        """Each of `attributes` has a value for each edge, in the order of `children`."""
        import networkx as nx

        graph: nx.Graph[Column] = nx.Graph()
        graph.add_nodes_from(columns)
        for (a, b), *values in zip(self.edges(columns), *attributes.values(), strict=True):
            graph.add_edge(a, b, **dict(zip(attributes, values, strict=True)))
        return graph


def edge_list(graph: Any, name: str = "tree") -> list[Edge]:
    try:
        return [(a, b) for a, b, *_ in (graph.edges() if hasattr(graph, "edges") else graph)]
    except (TypeError, ValueError):
        raise TypeError(
            f"{name} is {graph!r}; pass a networkx graph, or a list of pairs of columns."
        ) from None


def _not_a_tree(edges: list[Edge], columns: tuple[Column, ...]) -> ValueError:
    import networkx as nx

    graph: nx.MultiGraph[Column] = nx.MultiGraph(edges)
    graph.add_nodes_from(columns)
    if not nx.is_forest(graph):
        cycle = [edge[0] for edge in nx.find_cycle(graph)]
        return ValueError(f"tree has a cycle through {listed(cycle)}; remove one of its edges.")
    reached = max(nx.connected_components(graph), key=len)
    apart = [column for column in columns if column not in reached]
    return ValueError(f"tree does not reach column {listed(apart)}; add edges that connect it.")
