"""From a user's graph to parent arrays, and back."""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from treesketch import _core
from treesketch._util.edge_map import Edge, EdgeMap, Value
from treesketch._util.ragged import Array, Floats, Ints, Ragged, starts_of
from treesketch.storage import State, stored
from treesketch.storage.json_values import from_json, to_json
from treesketch.table import Column, Schema
from treesketch.table.labels import listed

if TYPE_CHECKING:  # Importing networkx takes longer than all the rest, so it waits for a use.
    import networkx as nx


class Tree:
    """A rooted tree on numbered nodes. An edge has the number of its child.

    The first nodes are the columns, in their order. The nodes named in `hidden` follow.
    """

    def __init__(self, parents: ArrayLike, hidden: Iterable[Column] = ()) -> None:
        self.hidden = tuple(hidden)
        self.parents: Ints = np.array(parents, dtype=np.int32)
        #: Depth first, each node before its children.
        self.order: Ints = _core.preorder(self.parents)
        self.root = int(self.order[0])
        self.size = len(self.parents)

    @classmethod
    def of_edges(
        cls,
        size: int,
        edges: Iterable[tuple[int, int]],
        root: int = 0,
        hidden: Iterable[Column] = (),
    ) -> Tree:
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
        return cls(parents, hidden)

    @classmethod
    def of_graph(cls, graph: Any, schema: Schema, root: Column = None) -> Tree:
        """A networkx graph or an edge list on the schema's columns and any hidden nodes."""
        pairs, width = edge_list(graph), len(schema.columns)
        hidden = {name: width + i for i, name in enumerate(_hidden_beside(graph, schema))}

        def number(node: Column, argument: str = "tree") -> int:
            is_hidden = isinstance(node, Hashable) and node in hidden
            return hidden[node] if is_hidden else schema.position(node, argument)

        for node in getattr(graph, "nodes", ()):
            number(node)
        edges = [(number(a), number(b)) for a, b in pairs]
        start = 0 if root is None else number(root, "root")
        if len(edges) == width + len(hidden) - 1:
            with suppress(ValueError):
                return cls.of_edges(width + len(hidden), edges, start, hidden)
        raise _not_a_tree(pairs, (*schema.columns, *hidden))

    @classmethod
    def of_state(cls, state: State, columns: tuple[Column, ...]) -> Tree:
        """The inverse of `state`. Raises ValueError unless it is a tree on these columns."""
        hidden = []
        if "hidden" in state:
            hidden = from_json(json.loads(stored(state, "hidden", np.uint8).tobytes()))
        if len({*columns, *hidden}) < len(columns) + len(hidden):
            raise ValueError("two of its nodes have one name")
        return cls(stored(state, "parents", np.int32, len(columns) + len(hidden)), hidden)

    def state(self) -> dict[str, Array]:
        """The arrays that a saved model holds for its tree."""
        if not self.hidden:
            return {"parents": self.parents}
        names = json.dumps(to_json(list(self.hidden))).encode()
        return {"parents": self.parents, "hidden": np.frombuffer(names, np.uint8)}

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.size - len(self.hidden)

    def names(self, columns: tuple[Column, ...]) -> tuple[Column, ...]:
        """Every node's name, given the names of the columns or of all nodes."""
        return columns[: self.width] + self.hidden

    def node_sizes(self, sizes: Ints) -> Ints:
        """Every node's number of categories, given those of the columns or of all nodes."""
        return np.append(sizes[: self.width], np.ones(len(self.hidden), np.int32))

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
        names = self.names(columns)
        pairs = zip(self.children.tolist(), self.parents[self.children].tolist(), strict=True)
        return [(names[a], names[b]) if a < b else (names[b], names[a]) for a, b in pairs]

    def by_edge(self, columns: tuple[Column, ...], values: Iterable[Value]) -> EdgeMap[Value]:
        """Name the values, given in the order of `children`."""
        return EdgeMap(zip(self.edges(columns), values, strict=True))

    def graph(self, columns: tuple[Column, ...], **attributes: Iterable[Any]) -> nx.Graph[Column]:
        """Each of `attributes` has a value for each edge, in the order of `children`."""
        import networkx as nx

        graph: nx.Graph[Column] = nx.Graph()
        graph.add_nodes_from(columns[: self.width])
        graph.add_nodes_from(self.hidden, hidden=True)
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


def hidden_nodes(graph: Any) -> list[Column]:
    """The nodes marked `hidden=True`, in the graph's order."""
    flags = graph.nodes(data="hidden") if hasattr(graph, "nodes") else ()
    return [node for node, flag in flags if flag]


def _hidden_beside(graph: Any, schema: Schema) -> list[Column]:
    hidden = hidden_nodes(graph)
    if taken := set(hidden).intersection(schema.columns):
        raise ValueError(
            f"tree marks {listed(list(taken))} as hidden, but the table has a column of that name. "
            "Rename the node, or drop the column."
        )
    return hidden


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
