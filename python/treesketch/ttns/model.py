"""The tree tensor network state (Tang et al., Definition 5) as a probability model."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from treesketch import _core
from treesketch._util.arguments import real_number
from treesketch._util.docstrings import with_shared_keywords
from treesketch._util.edge_map import EdgeMap
from treesketch._util.ragged import Floats, Ints, Ragged, starts_of
from treesketch._util.runtime import require_memory
from treesketch.latent.layout import Layout
from treesketch.latent.model import LatentTree
from treesketch.model import Model
from treesketch.model.base import family
from treesketch.model.distribution import Distribution
from treesketch.model.report import Report
from treesketch.storage import State, stored
from treesketch.structure.hidden import node_schema, resized
from treesketch.structure.node_tensors import listed_cores, read_cores, split_cores, tensor_entries
from treesketch.structure.tree import Tree, hidden_nodes
from treesketch.structure.tree_model import tree_tables
from treesketch.table import Column, InMemory, Rows, Schema
from treesketch.table.labels import MAX_CATEGORIES, declared_labels
from treesketch.ttns.guard import FIXED_FLOOR, Guard, guarded
from treesketch.ttns.ranks import Rank, read_ranks
from treesketch.ttns.table_cores import CoreLayout

if TYPE_CHECKING:
    import networkx as nx

# The dense tensor is evaluated this many entries at a time.
_PIECE = 2**16
# The draws that a truncated network's guard is counted from.
_GUARD_ROWS = 4096


class TTNS(Model, kind="ttns"):
    """A tensor with one core for each node of a tree, and the distribution that it defines.

    For non-negative cores, as `fit_ttns` gives by default, the distribution is the tensor over its
    sum. For signed ones it is the chain rule over the network's conditionals, clipped at zero and,
    in a fitted network, floored by a tree model.

    Parameters
    ----------
    tree : networkx graph or list of pairs
        A tree on the columns 0..d-1, and on any nodes marked ``hidden=True``.
    cores : list or mapping of arrays
        One for each column, and then for each hidden node. Its axes are the node's categories, of
        which a hidden node has one, and then a bond for each neighbour, in the same order of nodes.
    categories : mapping, optional
        Labels for some columns. The others hold 0..n-1.

    Raises
    ------
    ValueError
        If the cores' shapes do not agree along an edge, or they contract to zero everywhere.

    Examples
    --------
    >>> TTNS([(0, 1)], [np.eye(2), [[0.3, 0.2], [0.1, 0.4]]]).marginal([0])
    array([0.4, 0.6])
    """

    _tree: Tree
    _cores: _core.Tensors
    _guard: Guard | None = None

    def __init__(
        self, tree: Any, cores: Any, *, categories: Mapping[int, Any] | None = None
    ) -> None:
        hidden = hidden_nodes(tree)
        if not hasattr(cores, "__len__") or len(cores) <= len(hidden):
            raise TypeError(f"cores is {cores!r}; pass a list of arrays, one for each node.")
        width = len(cores) - len(hidden)
        arrays = listed_cores(cores, [*range(width), *hidden], "cores")
        super().__init__(_labelled([len(core) for core in arrays[:width]], categories))
        self._tree = Tree.of_graph(tree, self._schema)
        self._cores = read_cores(arrays, self._tree, self._node_schema, "cores")
        if self._total[0] == 0 and all((core >= 0).all() for core in arrays):
            raise ValueError("cores contract to zero everywhere; pass cores with some mass.")

    @staticmethod
    def _of(
        schema: Schema,
        tree: Tree,
        cores: _core.Tensors,
        guard: Guard | None = None,
        report: Report | None = None,
    ) -> TTNS:
        model = TTNS.__new__(TTNS)
        Model.__init__(model, schema, report)
        model._tree, model._cores, model._guard = tree, cores, guard
        return model

    @staticmethod
    def _of_latent_tree(
        model: LatentTree, report: Report | None = None, is_chained: bool | None = None
    ) -> TTNS:
        """By default on the model's own tree, where its cores there are affordable."""
        from treesketch.ttns.latent_network import LatentNetwork  # A subclass of this one.

        if is_chained is None:
            return LatentNetwork(model, CoreLayout.of(model._layout, keeps_tree=True), report)
        return LatentNetwork(model, CoreLayout(model._layout, is_chained), report)

    @property
    def tree(self) -> nx.Graph[Column]:
        """A new graph on the columns, and on any hidden nodes, which are marked ``hidden=True``."""
        return self._tree.graph(self.columns)

    @cached_property
    def cores(self) -> tuple[Floats, ...]:
        """Read-only arrays: one for each column, in order, and then for each hidden node."""
        return tuple(split_cores(self._cores, self._tree))

    @property
    def ranks(self) -> EdgeMap[int]:
        """The length of each edge's bond, which may be looked up from either end."""
        return self._tree.by_edge(self.columns, self._ranks[self._tree.children].tolist())

    @overload
    def evaluate(self, rows: Any, *, log: Literal[False] = False) -> Floats: ...
    @overload
    def evaluate(self, rows: Any, *, log: Literal[True]) -> tuple[Floats, Floats]: ...
    @with_shared_keywords
    def evaluate(self, rows: Any, *, log: bool = False) -> Floats | tuple[Floats, Floats]:
        """Give the tensor's raw entries, with missing cells summed out.

        A number stands for its whole cell here, so the value is that cell's probability.

        Parameters
        ----------
        {rows}
        log : bool, default False
            Whether to return signs and logarithms, which hold at any number of columns.

        Returns
        -------
        ndarray or tuple of two ndarrays
            One value for each row, or one sign and one logarithm.
        """
        signs, logs = self._raw(self._schema.encode(self._schema.read(rows)))
        return (signs, logs) if log else signs * np.exp(logs)

    def to_dense(self) -> Floats:
        """Give the whole tensor.

        Returns
        -------
        ndarray
            With one axis for each column.

        Raises
        ------
        ValueError
            If it would not fit in memory.
        """
        shape = self._schema.sizes.tolist()
        cells = math.prod(shape[:64])
        remedy = "Use evaluate, marginal or inner instead."
        require_memory(24.0 * cells if len(shape) <= 64 else math.inf, "the dense tensor", remedy)
        dense = np.empty(cells)
        for start in range(0, cells, _PIECE):
            piece = np.arange(start, min(start + _PIECE, cells))
            codes = _core.Codes(self._schema.sizes, np.array(np.unravel_index(piece, shape)))
            signs, logs = self._raw(Rows(codes))
            dense[piece] = signs * np.exp(logs)
        return dense.reshape(shape)

    def truncate(self, rank: Rank = None, tolerance: float | None = None) -> TTNS:
        """Cut the network to lower ranks.

        Cutting makes cores signed, so the result has a guard, which keeps every row possible.

        Parameters
        ----------
        rank : int or mapping from edge to int, optional
            The most for each edge.
        tolerance : float, optional
            The relative ℓ2 error that may be added to lower the ranks further.

        Returns
        -------
        TTNS
            In its report, `truncation_error` is the exact relative ℓ2 error, and `dropped` is each
            edge's share.
        """
        allowed = 0.0 if tolerance is None else real_number("tolerance", tolerance, 0, closed=True)
        return self._truncated(
            read_ranks(rank, self._tree, self._node_schema, partial=True), allowed
        )

    def __repr__(self) -> str:
        return (
            f"TTNS({len(self.columns)} columns, ranks up to {self._ranks.max()}, "
            f"{self._parameter_count:,} parameters)"
        )

    @property
    def _parameter_count(self) -> int:
        return len(self._cores.entries[1])

    @property
    def _ranks(self) -> Ints:
        return self._cores.below

    @property
    def _floor(self) -> float:
        return self._guard.floor if self._guard else 0.0

    @cached_property
    def _node_schema(self) -> Schema:
        return node_schema(self._schema, self._tree)

    @cached_property
    def _engine(self) -> _core.TtnsEngine:
        return _core.TtnsEngine(self._cores, self._guard.tables if self._guard else np.empty(0))

    @cached_property
    def _total(self) -> tuple[float, float]:
        """The sign and the logarithm of the sum of all entries."""
        signs, logs = self._raw(self._schema.blank(1))
        return signs[0], logs[0]

    def _node_codes(self, rows: Rows) -> _core.Codes:
        return resized(rows, self._tree.size).codes

    def _raw(self, rows: Rows) -> tuple[Floats, Floats]:
        signs, logs = self._engine.evaluate(self._node_codes(rows)).T
        return signs, logs

    def _truncated(self, ranks: Ints, tolerance: float) -> TTNS:
        share = tolerance / math.sqrt(max(1, self._tree.size - 1))
        cores, dropped = _core.truncate(self._cores, ranks, share)
        error = math.exp(_core.log_relative_distance(cores, self._cores))
        guard = self._guard
        if guard is None and error > 0 and self._total[0]:
            draws = resized(self._complete(self._schema.blank(_GUARD_ROWS), 0), self._tree.size)
            tables = tree_tables(InMemory(self._node_schema, draws), self._tree)
            guard = Guard(
                self._tree, self._node_schema.sizes, tables.values, min(error, FIXED_FLOOR)
            )
        report = self._truncation_report(cores.below, dropped, error)
        return TTNS._of(self._schema, self._tree, cores, guard, report)

    def _truncation_report(self, ranks: Ints, dropped: Floats, error: float) -> Report:
        tree = self._tree
        return Report(
            ranks=tree.by_edge(self.columns, ranks[tree.children].tolist()),
            truncation_error=error,
            dropped=tree.by_edge(self.columns, dropped[tree.children].tolist()),
        )

    def _log_prob(self, rows: Rows) -> Floats:
        return self._engine.score(self._node_codes(rows), self._floor)[:, 0].copy()

    def _complete(self, rows: Rows, seed: int) -> Rows:
        drawn = self._engine.complete(self._node_codes(rows), self._floor, seed)
        return resized(rows._replace(codes=drawn), len(self.columns))

    def _fill(self, rows: Rows, columns: Ints) -> Rows:
        codes = rows.codes.unpack()
        filled = self._engine.fill(self._node_codes(rows), self._floor, columns)
        codes[columns] = filled.unpack()[columns]
        return rows._replace(codes=_core.Codes(self._schema.sizes, codes))

    def _posteriors(self, rows: Rows, columns: Ints) -> Floats:
        codes, guard = self._node_codes(rows), self._guard
        least = guard.floor * guard.engine.posteriors(codes, columns) if guard else 0.0
        network = self._engine.posteriors(codes, columns, False)
        return guarded(network, least, self._schema.sizes[columns])

    def _leave_one_out(self, rows: Rows, columns: Ints) -> Floats:
        codes, guard = self._node_codes(rows), self._guard
        least = guard.floor * guard.engine.leave_one_out(codes, columns) if guard else 0.0
        network = self._engine.posteriors(codes, columns, True)
        return guarded(network, least, self._schema.sizes[columns])

    def _restricted(
        self, weights: Mapping[int, Floats], ranges: Mapping[int, tuple[float, float]]
    ) -> tuple[Distribution, float]:
        tree, sizes, guard = self._tree, self._node_schema.sizes, self._guard
        starts, values = self._cores.entries
        scaled = Ragged(starts, values.copy())
        every_weight = Ragged(starts_of(sizes), np.ones(sizes.sum()))
        for k, own in weights.items():
            every_weight.at(k)[:] = own
            scaled.at(k).reshape(len(own), -1)[:] *= own[:, None]
        cores = _core.Tensors(tree.parents, sizes, self._ranks, self._ranks, scaled.values)
        least = -math.inf
        if guard:
            engine, log_probability = guard.engine.restricted(every_weight.values)
            if log_probability == -math.inf:
                return self, -math.inf
            least, guard = (
                math.log(guard.floor) + log_probability,
                replace(guard, tables=engine.tables()),
            )
        model = TTNS._of(self._schema, tree, cores, guard)
        (sign, log), (whole_sign, whole_log) = model._total, self._total
        own_log = min(log - whole_log, 0.0) if sign * whole_sign > 0 else -math.inf
        return model, max(own_log, least)

    def _state(self) -> State:
        state = self._tree.state() | {"ranks": self._ranks, "cores": self._cores.entries[1]}
        if self._guard:
            state |= {"guard": self._guard.tables, "floor": np.array([self._guard.floor])}
        return state

    @classmethod
    def _from_state(cls, schema: Schema, state: State, report: Report) -> TTNS:
        if "latent_kind" in state:
            kind = family(stored(state, "latent_kind", np.uint8).tobytes().decode())
            if not issubclass(kind, LatentTree):
                raise ValueError("its tables are not those of a latent tree")
            latent = kind._from_state(schema, state, Report())
            is_chained = bool(stored(state, "chained", np.int32, 1)[0])
            return TTNS._of_latent_tree(latent, report, is_chained)
        tree = Tree.of_state(state, schema.columns)
        sizes, ranks = tree.node_sizes(schema.sizes), stored(state, "ranks", np.int32, tree.size)
        if None in schema.labels or ranks.min() < 1 or ranks[tree.root] != 1:
            raise ValueError("its columns or ranks are not those of a tensor network")
        entries = tensor_entries(tree, sizes, ranks[tree.bonds.values]).sum()
        values = stored(state, "cores", np.float64, entries)
        cores = _core.Tensors(tree.parents, sizes, ranks, ranks, values)
        if "guard" not in state and "floor" not in state:
            return TTNS._of(schema, tree, cores, None, report)

        # Version 1 names the guard's tree, and has no floor where that tree model answers alone.
        guard_tree = tree
        if "guard_parents" in state:
            guard_tree = Tree(stored(state, "guard_parents", np.int32, tree.size))
        layout, tables = Layout.plain(guard_tree, sizes), stored(state, "guard", np.float64)
        layout.check(tables, tree.names(schema.columns))
        (floor,) = stored(state, "floor", np.float64).tolist() or [math.inf]
        if floor <= 0 or tables.min() <= 0:
            raise ValueError("its guard is not a positive tree model")
        if floor == math.inf:
            return TTNS._of_latent_tree(LatentTree._of(schema, layout, tables), report)
        if not np.array_equal(guard_tree.parents, tree.parents):
            raise ValueError("its guard lies on another tree")
        return TTNS._of(schema, tree, cores, Guard(tree, sizes, tables, floor), report)


def as_network(name: str, model: object) -> TTNS:
    """An argument that must be a `TTNS`, or convert to one."""
    network = model.to_ttns() if isinstance(model, LatentTree) else model
    if not isinstance(network, TTNS):
        raise TypeError(f"{name} is a {type(model).__name__}; pass a TTNS or a LatentTree.")
    return network


def _labelled(sizes: list[int], categories: Mapping[int, Any] | None) -> Schema:
    if max(sizes) > MAX_CATEGORIES:
        raise ValueError(f"a core has {max(sizes)} categories; the limit is {MAX_CATEGORIES}.")
    schema = Schema.of_sizes(sizes)
    if categories is None:
        return schema
    if not isinstance(categories, Mapping):
        raise TypeError(f"categories is {categories!r}; pass a mapping from node to labels.")
    labels = list(schema.labels)
    for column, listed in categories.items():
        labels[schema.position(column, "categories")] = declared_labels(column, listed)
    return replace(schema, labels=tuple(labels))
