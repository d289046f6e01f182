"""The paper's fit in steps. Sketches are sums, so they stream and merge."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from treesketch._util.arguments import Seed, fit_generator, real_number
from treesketch._util.docstrings import with_shared_keywords
from treesketch._util.ragged import Ints, Ragged
from treesketch._util.runtime import using_threads
from treesketch.sketches.base import PaperSketch, Sketch, Sums
from treesketch.structure.hidden import resized
from treesketch.structure.tree import Tree, edge_list, hidden_nodes
from treesketch.structure.tree_model import edge_request
from treesketch.table import Column, Rows, Schema
from treesketch.table.labels import declared_labels
from treesketch.table.source import Source
from treesketch.table.weights import WeightSums, weigh
from treesketch.ttns.context import SketchContext
from treesketch.ttns.model import TTNS
from treesketch.ttns.ranks import Rank, read_ranks
from treesketch.ttns.solve import (
    DEFAULT_MARGIN,
    solve_as_published,
    solve_whitened,
    warn_of_unsupported,
)

# Where the library chooses the ranks but has no rows to choose the floor on.
_WHITENED_FLOOR = 0.1


class SketchSums:
    """All that a fit needs from a block of rows: the guard's counts, then the sketches."""

    def __init__(self, context: SketchContext, sketch: PaperSketch, gram_step: int = 1) -> None:
        self.name = repr(sketch)
        self.features = sketch._lay_out(context.tree, context.schema, context.generator, gram_step)
        self.edges = edge_request(context.tree)

    def __call__(self, rows: Rows) -> Sums:
        """Algorithm 2 on one block: the sums behind every Z_k and Z_{w→k} (equations 19 and 20)."""
        return self.features.with_edge_counts(rows, self.edges)

    def solve(
        self,
        context: SketchContext,
        sums: Sums,
        rows: float,
        ranks: Ints | None,
        threshold: float | None,
    ) -> TTNS:
        """The model of `rows` effective rows, by whitening if there are no `ranks`."""
        guard = context.guard(Ragged(self.edges.starts(context.schema.sizes), sums[0]))
        sketches, moments, project = self.features.read(sums[1:])
        if ranks is None:
            solution = solve_whitened(moments, project, rows, context.rank_caps, DEFAULT_MARGIN)
            return context.model(solution, guard.at(_WHITENED_FLOOR), sketch=self.name)
        solution = solve_as_published(sketches(), ranks, threshold)
        warn_of_unsupported(solution.cores.below, moments, rows, context.tree, context.schema)
        return context.model(solution, guard, sketch=self.name)


class Sketcher:
    """The paper's fit in steps, for any sketch but `Auto`. It pickles, and never keeps a row.

    Sketchers merge if they were made from the same arguments.

    Parameters
    ----------
    tree : networkx graph or list of pairs
        A tree on the columns, and on any nodes marked ``hidden=True``.
    sketch : Sketch
        One of `treesketch.sketches` that is fixed in advance.
    categories : int or mapping
        A number for every column, or a mapping from each column to its labels. The columns are in
        that mapping's order, or else in the tree's; ints are sorted.
    root : column, optional
        The node that the tree hangs from, by default the first column.
    seed : int or numpy.random.Generator, optional
        The source of a perturbative sketch's noise.

    Raises
    ------
    ValueError
        If `sketch` is `Auto`, or `tree` is not a tree on the columns.

    Examples
    --------
    >>> from treesketch.sketches import Markov
    >>> sketcher = Sketcher([(0, 1)], Markov(), 2).update([[0, 0], [1, 1]] * 50)
    >>> sketcher.solve(rank=2).to_dense().round(3) + 0
    array([[0.5, 0. ],
           [0. , 0.5]])
    """

    def __init__(
        self,
        tree: Any,
        sketch: Sketch,
        categories: int | Mapping[Any, Any],
        *,
        root: Column = None,
        seed: Seed = None,
    ) -> None:
        if not isinstance(sketch, PaperSketch):
            raise (ValueError if isinstance(sketch, Sketch) else TypeError)(
                f"sketch is {sketch!r}; pass one that is fixed in advance, such as "
                "treesketch.sketches.Markov(). Auto needs several passes: use fit_ttns."
            )
        tree = tree if hasattr(tree, "edges") else edge_list(tree)
        self._schema = _declared_schema(tree, categories)
        self._tree = Tree.of_graph(tree, self._schema, root)
        self._summing = SketchSums(
            SketchContext(self._schema, self._tree, fit_generator(seed)), sketch
        )
        self._sums: Sums | None = None
        self._weights = WeightSums()

    @property
    def rows(self) -> float:
        """The effective number of rows so far."""
        return self._weights.effective_size

    @with_shared_keywords
    def update(
        self, rows: Any, *, counts: Any = None, weights: Any = None, threads: int | None = None
    ) -> Self:
        """Add a chunk of rows. A rejected chunk changes nothing.

        Parameters
        ----------
        {rows}
        {counts}
        weights : array of float, optional
            Each row's weight, on one scale for all chunks.
        {threads}

        Returns
        -------
        Sketcher
            This one.

        Raises
        ------
        ValueError
            If a label is not among the categories, or the weights are too large to sum.
        """
        with using_threads(threads):
            source, repeats, whole = weigh(self._schema.read(rows), counts, weights)
            encoded = self._schema.encode(source)._replace(weights=whole)
            sums: Sums = self._summing(resized(encoded, self._tree.size))
        if not all(np.isfinite(part).all() for part in sums):
            raise ValueError("the chunk's weights are too large to sum; scale them nearer to 1.")
        seen = WeightSums.equal(source.size) if whole is None else WeightSums.of(repeats, whole)
        return self._add(sums, seen, self._layout(source))

    def merge(self, other: "Sketcher") -> Self:
        """Add all that another sketcher has seen.

        Parameters
        ----------
        other : Sketcher
            Made from the same arguments.

        Returns
        -------
        Sketcher
            This one.

        Raises
        ------
        ValueError
            If the two differ in columns, categories, tree or sketch.
        """
        if not isinstance(other, Sketcher):
            raise TypeError(f"other is a {type(other).__name__}; pass a Sketcher.")
        for part, same in (
            ("columns", self._schema.columns == other._schema.columns),
            ("categories", self._schema.labels == other._schema.labels),
            ("tree or root", np.array_equal(self._tree.parents, other._tree.parents)),
            ("sketch or seed", self._summing.features.same_as(other._summing.features)),
        ):
            if not same:
                raise ValueError(
                    f"the sketchers differ in their {part}; make both in the same way."
                )
        if other._sums is None:
            return self
        return self._add(other._sums, other._weights, other._schema)

    @with_shared_keywords
    def solve(
        self, rank: Rank = None, threshold: float | None = None, *, threads: int | None = None
    ) -> TTNS:
        """Make the signed network of the rows so far.

        Parameters
        ----------
        rank : int or mapping from edge to int, optional
            The most for each edge. Without it or `threshold`, whitening chooses the ranks.
        threshold : float, optional
            Singular values up to this are dropped: the paper's δ.
        {threads}

        Returns
        -------
        TTNS
            The network, with a guard.

        Raises
        ------
        ValueError
            If no rows have been added.
        """
        if self._sums is None or not self.rows:
            raise ValueError("the sketcher has seen no rows; call update first.")
        context, ranks = SketchContext(self._schema, self._tree, fit_generator(None)), None
        if threshold is not None:
            threshold = real_number("threshold", threshold, 0, closed=True)
        if rank is not None or threshold is not None:
            ranks = read_ranks(rank, self._tree, context.schema, partial=threshold is not None)
        sums = tuple(map(self._weights.scaled, self._sums))
        with using_threads(threads):
            return self._summing.solve(context, sums, self.rows, ranks, threshold)

    def __repr__(self) -> str:
        return f"Sketcher({self._summing.name}, {self._tree.width} columns, {self.rows:,.0f} rows)"

    def _layout(self, source: Source) -> Schema:
        """A frame that was matched by position has no names to hand back, so it gives arrays."""
        schema = self._schema
        if source.kind == "numpy" or tuple(source.columns) == schema.columns:
            return replace(schema, kind=source.kind, dtypes=tuple(source.dtypes))
        return replace(schema, dtypes=Schema.of_sizes(schema.sizes.tolist()).dtypes)

    def _add(self, sums: Sums, weights: WeightSums, layout: Schema) -> Self:
        if self._sums is None:  # The first chunk says what kind of table samples come back as.
            self._sums, self._schema = sums, layout
        else:
            self._sums = tuple(map(np.add, self._sums, sums))
        self._weights = self._weights.merge(weights)
        return self


def _declared_schema(tree: Any, categories: Any) -> Schema:
    if isinstance(categories, Mapping):
        columns = list(categories)
    elif hasattr(tree, "nodes"):
        hidden = set(hidden_nodes(tree))
        columns = [node for node in tree.nodes if node not in hidden]
    else:
        columns = list(dict.fromkeys(end for pair in tree for end in pair))
    if not columns:
        raise ValueError("tree and categories name no column; give at least one.")
    numbered = set(columns) == set(range(len(columns)))
    columns = list(range(len(columns))) if numbered else columns
    if isinstance(categories, Mapping):
        labels = tuple(declared_labels(column, categories[column]) for column in columns)
    else:
        labels = (declared_labels(None, categories),) * len(columns)
    # Until a chunk comes, the kind only says whether frames are matched by name.
    return Schema(tuple(columns), labels, "numpy" if numbered else "pandas", ("O",) * len(columns))
