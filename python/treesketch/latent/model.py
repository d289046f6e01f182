"""The latent tree model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Sized
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from treesketch import _core
from treesketch._util.ragged import Floats, Ints, Ragged, starts_of
from treesketch.latent.layout import Layout
from treesketch.model import Model
from treesketch.model.base import family
from treesketch.model.report import Report
from treesketch.storage import State, stored
from treesketch.structure.hidden import resized
from treesketch.structure.tree import Tree, hidden_nodes
from treesketch.table import Column, Rows, Schema

if TYPE_CHECKING:
    import networkx as nx

    from treesketch.ttns import TTNS


class LatentTree(Model, kind="latent_tree"):
    """A tree whose node k holds a column x_k and a hidden state h_k.

    With one state everywhere this is a tree graphical model.

    Parameters
    ----------
    tree : networkx.Graph or list of pairs
        A tree on the columns 0..d-1. A node of a graph that is marked `hidden=True` has no column,
        and may have any other name.
    tables : list of arrays, or mapping from node to array
        For each node, P(x, h | x_parent, h_parent), with the axes (x_parent, h_parent, x, h). The
        root's first two axes have length 1, and so has the x axis of a hidden node. A list has the
        columns first, and then the hidden nodes in the order of `tree.nodes`.
    root : node, default 0
        The node from which the tree hangs.

    Raises
    ------
    ValueError
        If `tree` is not a tree, or a table has the wrong shape or is not a conditional
        distribution.

    Examples
    --------
    >>> first = np.reshape([0.5, 0.5], (1, 1, 2, 1))
    >>> copy = np.reshape([[0.9, 0.1], [0.1, 0.9]], (2, 1, 2, 1))
    >>> LatentTree([(0, 1)], [first, copy]).marginal([1], given={0: 1}).round(2).tolist()
    [0.1, 0.9]
    """

    def __init__(
        self, tree: Any, tables: Sequence[ArrayLike] | Mapping[Any, ArrayLike], *, root: Column = 0
    ) -> None:
        if not isinstance(tables, Sized):
            raise TypeError(f"tables is {tables!r}; pass a list of arrays, one for each node.")
        hidden = hidden_nodes(tree)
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
        self._hold(schema, layout, _core.LatentEngine(*layout.native, values), None)

    @classmethod
    def _of(
        cls, schema: Schema, layout: Layout, values: Floats, report: Report | None = None
    ) -> Self:
        """From flat tables that are known to be sound."""
        return cls._of_engine(schema, layout, _core.LatentEngine(*layout.native, values), report)

    @classmethod
    def _of_engine(
        cls, schema: Schema, layout: Layout, engine: Any, report: Report | None = None
    ) -> Self:
        """From any engine with the methods of `_core.LatentEngine`."""
        model = cls.__new__(cls)
        model._hold(schema, layout, engine, report)
        return model

    def _hold(self, schema: Schema, layout: Layout, engine: Any, report: Report | None) -> None:
        super().__init__(schema, report)
        self._layout = layout
        self._engine: _core.LatentEngine = engine

    @cached_property
    def _values(self) -> Floats:
        """All dense tables in one array, as `_layout` places them."""
        values = self._engine.tables()
        values.flags.writeable = False
        return values

    @property
    def tree(self) -> nx.Graph[Column]:
        """A new graph on the columns, and on any hidden nodes, which are marked `hidden=True`."""
        return self._layout.tree.graph(self.columns)

    @property
    def root(self) -> Column:
        """The node from which the tree hangs, which decides each node's parent."""
        return self._nodes[self._layout.tree.root]

    @property
    def tables(self) -> list[Floats]:
        """Each node's read-only table, with the axes (x_parent, h_parent, x, h).

        The columns come first, and then the hidden nodes, as in `tree.nodes`.
        """
        return self._layout.split(self._values)

    @property
    def states(self) -> dict[Column, int]:
        """The number of hidden states at each node."""
        return dict(zip(self._nodes, self._layout.states.tolist(), strict=True))

    def to_ttns(self) -> TTNS:
        """Convert to a tensor network with the same distribution.

        Returns
        -------
        TTNS
            A network with non-negative cores. It has the same tree, except that the children of a
            node with many are chained, which keeps the cores small.
        """
        network: TTNS = family("ttns")._of_latent_tree(self)
        return network

    def __repr__(self) -> str:
        return (
            f"LatentTree(columns={len(self.columns)}, states={self._layout.states.max()}, "
            f"parameters={self._parameter_count})"
        )

    @property
    def _parameter_count(self) -> int:
        return int(self._layout.entries)

    @cached_property
    def _may_be_zero(self) -> bool:
        # Another engine's dense tables may be too large to build.
        return not (isinstance(self._engine, _core.LatentEngine) and self._values.min() > 0)

    @property
    def _nodes(self) -> tuple[Column, ...]:
        return self._layout.tree.names(self.columns)

    def _node_codes(self, rows: Rows) -> _core.Codes:
        return resized(rows, self._layout.tree.size).codes

    def _log_prob(self, rows: Rows) -> Floats:
        return self._engine.log_prob(self._node_codes(rows))

    def _posteriors(self, rows: Rows, columns: Ints) -> Floats:
        return self._engine.posteriors(self._node_codes(rows), columns)

    def _column_rows(self, codes: _core.Codes) -> Rows:
        return resized(Rows(codes), len(self.columns))

    def _leave_one_out(self, rows: Rows, columns: Ints) -> Floats:
        return self._engine.leave_one_out(self._node_codes(rows), columns)

    def _complete(self, rows: Rows, seed: int) -> Rows:
        return self._column_rows(self._engine.complete(self._node_codes(rows), seed))

    def _fill(self, rows: Rows, columns: Ints) -> Rows:
        return self._column_rows(self._engine.fill(self._node_codes(rows), columns))

    def _restricted(
        self, weights: Mapping[int, Floats], ranges: Mapping[int, tuple[float, float]]
    ) -> tuple[Self, float]:
        starts = starts_of(self._layout.sizes)
        every_weight = np.ones(starts[-1])
        for k, own in weights.items():
            every_weight[starts[k] : starts[k + 1]] = own
        engine, log_probability = self._engine.restricted(every_weight)
        return self._of_engine(self._schema, self._layout, engine), log_probability

    def _mode(self, row: Rows) -> Rows:
        if self._layout.states.max() > 1:
            return super()._mode(row)
        cells = zip(row.codes.unpack()[:, 0].tolist(), self._schema.sizes.tolist(), strict=True)
        known = {k: np.arange(n) == code for k, (code, n) in enumerate(cells) if code < n}
        best = _core.max_product(*self._layout.native, self._restricted(known, {})[0]._values)
        return self._column_rows(_core.Codes(self._layout.sizes, best[:, None]))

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
