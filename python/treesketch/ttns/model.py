"""The tree tensor network state (Tang et al., Definition 5) as a probability model."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self, overload

import numpy as np

from treesketch import _core
from treesketch._util.arguments import real_number
from treesketch._util.edge_map import EdgeMap
from treesketch._util.ragged import Floats, Ints, starts_of
from treesketch._util.runtime import require_memory
from treesketch.model import Model
from treesketch.model.report import Report
from treesketch.storage import State, stored
from treesketch.structure.node_tensors import listed_cores, read_cores, split_cores, tensor_entries
from treesketch.structure.tree import Tree
from treesketch.structure.tree_model import parent_sizes
from treesketch.table import Column, Rows, Schema
from treesketch.table.labels import MAX_CATEGORIES, declared_labels
from treesketch.ttns.guard import FIXED_FLOOR, Guard
from treesketch.ttns.ranks import Rank, read_ranks

if TYPE_CHECKING:
    import networkx as nx


class TTNS(Model, kind="ttns"):
    """A tensor with one core for each node of a tree, and the distribution that it defines.

    The nodes of `tree` are 0..d-1. `cores[k]` has the axes (x_k, then one bond for each neighbour,
    ascending). Column k holds 0..n_k-1, unless `categories` maps it to labels.

    The distribution is the chain rule over the network's conditionals, clipped at zero and, in a fitted
    network, floored by a tree model. For non-negative cores it is the tensor over its sum.

    >>> TTNS([(0, 1)], [np.eye(2), [[0.3, 0.2], [0.1, 0.4]]]).marginal([0])
    array([0.4, 0.6])
    """

    def __init__(
        self, tree: Any, cores: Any, *, categories: Mapping[int, Any] | None = None
    ) -> None:
        if not hasattr(cores, "__len__") or not len(cores):
            raise TypeError(f"cores is {cores!r}; pass a list of arrays, one for each node.")
        arrays = listed_cores(cores, range(len(cores)), "cores")
        sizes = [len(core) for core in arrays]
        if max(sizes) > MAX_CATEGORIES:
            raise ValueError(f"a core has {max(sizes)} categories; the limit is {MAX_CATEGORIES}.")
        schema = Schema.of_sizes(sizes)
        if categories is not None:
            if not isinstance(categories, Mapping):
                raise TypeError(
                    f"categories is {categories!r}; pass a mapping from node to labels."
                )
            labels = list(schema.labels)
            for column, listed in categories.items():
                labels[schema.position(column, "categories")] = declared_labels(column, listed)
            schema = Schema(schema.columns, tuple(labels), schema.kind, schema.dtypes)
        rooted = Tree.of_graph(tree, schema)
        self._assemble(schema, rooted, read_cores(arrays, rooted, schema, "cores"), None, None)
        if self._engine.evaluate(_core.Codes.all_missing(schema.sizes, 1))[0, 0] == 0 and all(
            (core >= 0).all() for core in arrays
        ):
            raise ValueError("cores contract to zero everywhere; pass cores with some mass.")

    @classmethod
    def _of(
        cls,
        schema: Schema,
        tree: Tree,
        cores: _core.Tensors,
        guard: Guard | None = None,
        report: Report | None = None,
    ) -> Self:
        model = cls.__new__(cls)
        model._assemble(schema, tree, cores, guard, report)
        return model

    def _assemble(
        self,
        schema: Schema,
        tree: Tree,
        cores: _core.Tensors,
        guard: Guard | None,
        report: Report | None,
    ) -> None:
        super().__init__(schema, report)
        self._tree, self._cores, self._guard = tree, cores, guard
        self._floor = 0.0 if guard is None else guard.floor

    @cached_property
    def _engine(self) -> _core.TtnsEngine:
        return _core.TtnsEngine(
            self._cores,
            self._guard.tables if self._guard and not self._tree_engine else np.empty(0),
        )

    @property
    def tree(self) -> nx.Graph[Column]:
        """A new graph on the columns."""
        return self._tree.graph(self.columns)

    @cached_property
    def cores(self) -> tuple[Floats, ...]:
        """Read-only, in column order."""
        return tuple(split_cores(self._cores, self._tree))

    @property
    def ranks(self) -> EdgeMap[int]:
        return self._tree.by_edge(self.columns, self._cores.below[self._tree.children].tolist())

    @overload
    def evaluate(self, rows: Any, *, log: Literal[False] = False) -> Floats: ...
    @overload
    def evaluate(self, rows: Any, *, log: Literal[True]) -> tuple[Floats, Floats]: ...
    def evaluate(self, rows: Any, *, log: bool = False) -> Floats | tuple[Floats, Floats]:
        """The raw signed values, with missing cells summed out; with `log`, signs and logs."""
        signs, logs = self._engine.evaluate(self._schema.encode(self._schema.read(rows)).codes).T
        return (signs, logs) if log else signs * np.exp(logs)

    def to_dense(self) -> Floats:
        """The whole tensor, with one axis for each column."""
        shape = self._schema.sizes.tolist()
        cells = math.prod(shape[:64])
        remedy = "Use evaluate, marginal or inner instead."
        require_memory(24.0 * cells if len(shape) <= 64 else math.inf, "the dense tensor", remedy)
        dense = np.empty(cells)
        for start in range(0, cells, 2**16):
            piece = np.arange(start, min(start + 2**16, cells))
            codes = _core.Codes(self._schema.sizes, np.array(np.unravel_index(piece, shape)))
            signs, logs = self._engine.evaluate(codes).T
            dense[piece] = signs * np.exp(logs)
        return dense.reshape(shape)

    def truncate(self, rank: Rank = None, tolerance: float | None = None) -> TTNS:
        """The network at lower ranks: at most `rank`, and the least that `tolerance` allows.

        `tolerance` bounds the relative ℓ2 error that it adds. In the result's report,
        `truncation_error` is that error and `dropped` each edge's share. A guard is kept.
        """
        allowed = 0.0 if tolerance is None else real_number("tolerance", tolerance, 0, closed=True)
        ranks = read_ranks(rank, self._tree, self._schema, partial=True)
        cores, dropped = _core.truncate(
            self._cores, ranks, allowed / math.sqrt(max(1, self._tree.size - 1))
        )
        edges = self._tree.children
        report = Report(
            ranks=self._tree.by_edge(self.columns, cores.below[edges].tolist()),
            truncation_error=math.exp(_core.log_relative_distance(cores, self._cores)),
            dropped=self._tree.by_edge(self.columns, dropped[edges].tolist()),
        )
        guard = self._guard
        if guard and self._tree_engine:  # Alone, it would answer as if nothing had been cut.
            guard = guard.on(self._tree).at(FIXED_FLOOR)
        return TTNS._of(self._schema, self._tree, cores, guard, report)

    def __repr__(self) -> str:
        ranks = self._cores.below
        return (
            f"TTNS({len(self.columns)} columns, ranks up to {ranks.max()}, "
            f"{len(self._cores.entries[1]):,} parameters)"
        )

    @property
    def _tree_engine(self) -> _core.LatentEngine | None:
        """The guard's distribution, where it answers alone."""
        return self._guard.engine if self._guard and self._floor == math.inf else None

    def _log_prob(self, rows: Rows) -> Floats:
        if distribution := self._tree_engine:
            return distribution.log_prob(rows.codes)
        return self._engine.score(rows.codes, self._floor)[:, 0].copy()

    def _complete(self, rows: Rows, seed: int) -> Rows:
        if distribution := self._tree_engine:
            return rows._replace(codes=distribution.complete(rows.codes, seed))
        return rows._replace(codes=self._engine.complete(rows.codes, self._floor, seed))

    def _posteriors(self, rows: Rows, columns: Ints) -> Floats:
        if distribution := self._tree_engine:
            return distribution.posteriors(rows.codes, columns)
        distributions = self._engine.posteriors(rows.codes, columns)
        sizes = self._schema.sizes[columns]
        least = (
            self._floor * self._guard.engine.posteriors(rows.codes, columns) if self._guard else 0
        )
        np.maximum(distributions, least, out=distributions)
        totals = np.repeat(
            np.add.reduceat(distributions, starts_of(sizes)[:-1], axis=1), sizes, axis=1
        )
        np.divide(distributions, totals, out=distributions, where=totals > 0)
        return distributions

    def _state(self) -> State:
        state = {
            "parents": self._tree.parents,
            "ranks": self._cores.below,
            "cores": self._cores.entries[1],
        }
        if self._guard:
            state["guard_parents"] = self._guard.tree.parents
            state["guard"] = self._guard.tables
            state["floor"] = np.array([self._floor] if self._floor < math.inf else [])
        return state

    @classmethod
    def _from_state(cls, schema: Schema, state: State, report: Report) -> Self:
        tree = Tree(stored(state, "parents", np.int32, len(schema.columns)))
        ranks = stored(state, "ranks", np.int32, tree.size)
        if None in schema.labels or ranks.min() < 1 or ranks[tree.root] != 1:
            raise ValueError("its columns or ranks are not those of a tensor network")
        entries = tensor_entries(tree, schema.sizes, ranks[tree.bonds.values]).sum()
        values = stored(state, "cores", np.float64, entries)
        guard = None
        if "guard" in state or "floor" in state:
            guard_tree = Tree(stored(state, "guard_parents", np.int32, tree.size))
            widths = np.repeat(schema.sizes, parent_sizes(guard_tree, schema.sizes))
            tables = stored(state, "guard", np.float64, widths.sum())
            (floor,) = stored(state, "floor", np.float64).tolist() or [math.inf]
            totals = np.add.reduceat(tables, starts_of(widths)[:-1])
            if floor <= 0 or tables.min() <= 0 or not np.allclose(totals, 1):
                raise ValueError("its guard is not a positive tree model")
            if floor < math.inf and not np.array_equal(guard_tree.parents, tree.parents):
                raise ValueError("its guard lies on another tree")
            guard = Guard(guard_tree, schema.sizes, tables, floor)
        cores = _core.Tensors(tree.parents, schema.sizes, ranks, ranks, values)
        return cls._of(schema, tree, cores, guard, report)


def as_network(name: str, model: object) -> TTNS:
    """An argument that must be a `TTNS`, or convert to one."""
    network = model.to_ttns() if hasattr(model, "to_ttns") else model
    if not isinstance(network, TTNS):
        raise TypeError(f"{name} is a {type(model).__name__}; pass a TTNS or a LatentTree.")
    return network
