"""The latent tree model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from treesketch import _core
from treesketch._util.ragged import Floats, Ints, Ragged
from treesketch.latent.layout import Layout
from treesketch.latent.network import network_cores
from treesketch.model import Model
from treesketch.model.base import family
from treesketch.model.report import Report
from treesketch.storage import State, stored
from treesketch.structure.hidden import node_schema, resized
from treesketch.structure.node_tensors import read_cores
from treesketch.structure.tree import Tree
from treesketch.table import Column, Rows, Schema

if TYPE_CHECKING:
    import networkx as nx

    from treesketch.ttns import TTNS


class LatentTree(Model, kind="latent_tree"):
    """A tree whose node k holds the column x_k and a hidden state h_k. Every query is exact.

    `tree` is a networkx tree or an edge list on 0..d-1, hung from `root`. `tables[k]` is
    P(x_k, h_k | x_parent, h_parent), with the axes (x_parent, h_parent, x_k, h_k); the root's first
    two have length 1. With one state everywhere this is a tree graphical model.

    >>> first = np.reshape([0.5, 0.5], (1, 1, 2, 1))
    >>> copy = np.reshape([[0.9, 0.1], [0.1, 0.9]], (2, 1, 2, 1))
    >>> LatentTree([(0, 1)], [first, copy]).marginal([1], given={0: 1}).round(2).tolist()
    [0.1, 0.9]
    """

    def __init__(
        self, tree: Any, tables: Sequence[ArrayLike] | Mapping[Any, ArrayLike], *, root: Column = 0
    ) -> None:
        flags = tree.nodes(data="hidden") if hasattr(tree, "nodes") else ()
        hidden = [node for node, flag in flags if flag]
        width = len(tables) - len(hidden)
        if isinstance(tables, Mapping):
            names = [*range(width), *hidden]
            if absent := [node for node in names if node not in tables]:
                raise ValueError(f"tables has none for node {absent[0]!r}; give each node one.")
            tables = [tables[node] for node in names]
        arrays = [np.asarray(table, dtype=np.float64) for table in tables]
        if width < 1 or any(array.ndim != 4 or array.size == 0 for array in arrays):
            raise ValueError(
                "tables must hold one array for each node, with the four axes "
                "(x_parent, h_parent, x, h)."
            )
        sizes, states = np.array([array.shape[2:] for array in arrays], dtype=np.int32).T
        schema = Schema.of_sizes(sizes[:width].tolist())
        rooted = Tree.of_graph(tree, schema, root)
        layout, nodes = (
            Layout(rooted, rooted.node_sizes(sizes), states),
            rooted.names(schema.columns),
        )
        for node, array, shape in zip(nodes, arrays, layout.shapes.tolist(), strict=True):
            if list(array.shape) != shape:
                raise ValueError(
                    f"tables[{node!r}] has the shape {array.shape}; its place in the tree, with "
                    f"root={root!r}, needs {tuple(shape)}."
                )
        values = Ragged.of_arrays(arrays).values
        layout.check(values, nodes)
        self._hold(schema, layout, values, None)

    @classmethod
    def _of(
        cls, schema: Schema, layout: Layout, values: Floats, report: Report | None = None
    ) -> Self:
        """From tables that are known to be sound."""
        model = cls.__new__(cls)
        model._hold(schema, layout, values, report)
        return model

    def _hold(self, schema: Schema, layout: Layout, values: Floats, report: Report | None) -> None:
        super().__init__(schema, report)
        self._layout = layout
        self._values = values
        self._values.flags.writeable = False
        self._engine = _core.LatentEngine(*layout.native, values)

    @property
    def tree(self) -> nx.Graph[Column]:
        return self._layout.tree.graph(self.columns)

    @property
    def root(self) -> Column:
        """The column from which the tree hangs, which decides each column's parent."""
        return self._nodes[self._layout.tree.root]

    @property
    def tables(self) -> list[Floats]:
        """Read-only, in the order of `columns`, with the axes (x_parent, h_parent, x, h)."""
        return self._layout.split(self._values)

    @property
    def states(self) -> dict[Column, int]:
        """The number of hidden states beside each column."""
        return dict(zip(self._nodes, self._layout.states.tolist(), strict=True))

    def to_ttns(self) -> TTNS:
        """The same distribution as a tensor network. Refused where a node's core would be too large."""
        tree, schema = self._layout.tree, self._schema
        cores = network_cores(self._layout, self._values, self._nodes)
        tensors = read_cores(cores, tree, node_schema(schema, tree), "cores")
        network: TTNS = family("ttns")._of(schema, tree, tensors)
        return network

    def __repr__(self) -> str:
        return (
            f"LatentTree(columns={len(self.columns)}, states={self._layout.states.max()}, "
            f"parameters={self._parameter_count})"
        )

    @property
    def _parameter_count(self) -> int:
        return int(self._layout.entries)

    @property
    def _nodes(self) -> tuple[Column, ...]:
        return self._layout.tree.names(self.columns)

    def _node_codes(self, rows: Rows) -> _core.Codes:
        return resized(rows, self._layout.tree.size).codes

    def _log_prob(self, rows: Rows) -> Floats:
        return self._engine.log_prob(self._node_codes(rows))

    def _posteriors(self, rows: Rows, columns: Ints) -> Floats:
        return self._engine.posteriors(self._node_codes(rows), columns)

    def _complete(self, rows: Rows, seed: int) -> Rows:
        return resized(Rows(self._engine.complete(self._node_codes(rows), seed)), len(self.columns))

    def _state(self) -> State:
        states = self._layout.states.astype(np.int32)
        return self._layout.tree.state() | {"states": states, "tables": self._values}

    @classmethod
    def _from_state(cls, schema: Schema, state: State, report: Report) -> Self:
        if schema.encoder.real_columns:
            raise ValueError("a latent tree has no real-valued columns")
        tree = Tree.of_state(state, schema.columns)
        layout = Layout(
            tree, tree.node_sizes(schema.sizes), stored(state, "states", np.int32, tree.size)
        )
        values = stored(state, "tables", np.float64)
        layout.check(values, tree.names(schema.columns))
        return cls._of(schema, layout, values, report)
