"""`fit_ttns`: TTNS-Sketch from samples to a model."""

import warnings
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from treesketch._util.arguments import Seed, real_number
from treesketch._util.docstrings import with_shared_keywords
from treesketch._util.ragged import Ints
from treesketch.model.fitting import FitInput, fitting
from treesketch.model.resolution import plain_cells
from treesketch.sketches.auto import Auto, AutoFeatures, Budget
from treesketch.sketches.base import PaperSketch, Sketch
from treesketch.structure.chow_liu import best_tree, information_beyond_chance, pair_information
from treesketch.structure.hidden import over_nodes
from treesketch.structure.missed_pairs import missed_pairs
from treesketch.structure.node_tensors import require_room
from treesketch.structure.tree import Tree
from treesketch.structure.tree_model import edge_counts
from treesketch.table import (
    Categories,
    Column,
    Continuous,
    Dataset,
    Missing,
)
from treesketch.ttns.context import SketchContext
from treesketch.ttns.default import fit_non_negative
from treesketch.ttns.model import TTNS
from treesketch.ttns.ranks import CORE_ENTRIES, Rank, read_ranks
from treesketch.ttns.sketcher import SketchSums
from treesketch.ttns.solve import (
    RankWarning,
    correlations,
    count_above,
    solve_whitened,
    warn_of_unsupported,
)
from treesketch.ttns.tuning import fit_by_selection

_EXPLICIT_BUDGET = Budget(16, 8)
# Enough rows for the covariances behind a warning, which need not be exact.
_GRAM_ROWS = 2048
_ROUNDING_MARGIN = 1e-6
# Missed pairs are sought in a sample of this many cells, or rows if that is more.
_SAMPLE_CELLS, _LEAST_SAMPLE = 2**25, 2**15


@with_shared_keywords
def fit_ttns(
    data: Any,
    tree: Any = None,
    *,
    root: Column = None,
    sketch: Sketch | None = None,
    rank: Rank = None,
    threshold: float | None = None,
    valid: Any = None,
    categories: Categories = None,
    continuous: Continuous = None,
    missing: Missing = "unobserved",
    counts: Any = None,
    weights: Any = None,
    seed: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> TTNS:
    """Fit a tree tensor network by sketching (Tang, Hur, Khoo and Ying).

    By default the sketch finds what crosses each edge, and a network with non-negative cores is
    started from it. That is one true distribution, on which all queries agree.

    Naming a `sketch`, `rank` or `threshold` gives the paper's signed network instead. One of the
    paper's sketches with `rank` or `threshold` is Algorithms 1-3 exactly. A sketch with neither
    gets its ranks from held-out rows, and ends at the tree graphical model unless it beats that.

    Parameters
    ----------
    {data}
    tree : networkx graph or list of pairs, optional
        A tree on the columns, and on any nodes marked ``hidden=True``. By default it is learned,
        with at most three neighbours a node.
    root : column, optional
        The node that the tree hangs from, by default the first column.
    sketch : Sketch, optional
        One of `treesketch.sketches`. With only a `rank` or `threshold`, it is `Auto`.
    rank : int or mapping from edge to int, optional
        The most for each edge.
    threshold : float, optional
        Singular values up to this are dropped: the paper's δ.
    {valid}
    {fit_keywords}

    Returns
    -------
    TTNS
        Its report has `ranks` and `spectra` by edge.

    Raises
    ------
    ValueError
        If `tree` is not a tree on the columns, or a signed core would not fit in memory.

    Warns
    -----
    RankWarning
        If the data cannot tell a requested rank from noise.

    Examples
    --------
    >>> rows = np.random.default_rng(0).integers(2, size=(1000, 5))
    >>> fit_ttns(rows).sample(3, seed=0).shape
    (3, 5)
    """
    if not isinstance(sketch, Auto | PaperSketch | None):
        raise TypeError(f"sketch is {sketch!r}; pass one such as treesketch.sketches.Markov().")
    if threshold is not None:
        threshold = real_number("threshold", threshold, 0, closed=True)
    with fitting(
        data,
        valid=valid,
        categories=categories,
        continuous=continuous,
        missing=missing,
        counts=counts,
        weights=weights,
        seed=seed,
        threads=threads,
        progress=progress,
    ) as fit:
        with fit.stopwatch.stage("tree"):
            given = None if tree is None else Tree.of_graph(tree, fit.schema, root)
        start = 0 if root is None or given else fit.schema.position(root, "root")
        if sketch is None and rank is None and threshold is None:
            return fit_non_negative(fit, given, start)
        plain = plain_cells(fit)
        model = _fit_signed(plain, given, start, sketch or Auto(), rank, threshold)
    model._report = plain.report(**model.report)
    return model


def _fit_signed(
    fit: FitInput,
    given: Tree | None,
    root: int,
    sketch: Sketch,
    rank: Rank,
    threshold: float | None,
) -> TTNS:
    with fit.stopwatch.stage("tree"):
        tree, uncapped = (given, None) if given else _learn_trees(fit, root, sketch)
    context = SketchContext(fit.schema, tree, fit.generator)
    if rank is None and threshold is None:
        least = np.minimum(2, context.schema.sizes[tree.neighbours.values])
        require_room(tree, context.schema, least, "a core of rank 2")
        return fit_by_selection(fit, context, sketch, uncapped)
    ranks = read_ranks(rank, tree, context.schema, partial=threshold is not None)
    if not isinstance(sketch, PaperSketch):
        return _fit_auto_at(fit, context, ranks, threshold)
    with fit.stopwatch.stage("sketching"):
        sketch = _best_variant(fit, context, sketch._variants(), ranks, threshold)
        return fit_as_published(context, fit.dataset, sketch, ranks, threshold)


def fit_as_published(
    context: SketchContext,
    dataset: Dataset,
    sketch: PaperSketch,
    ranks: Ints,
    threshold: float | None,
) -> TTNS:
    """Algorithm 1: sum the sketches over the rows, then form and solve equation 21 at each node."""
    summing = SketchSums(context, sketch, gram_step=min(32, 1 + dataset.size // _GRAM_ROWS))
    sums = over_nodes(dataset, context.tree).total(summing)
    return summing.solve(context, sums, dataset.mass, ranks, threshold)


def _learn_trees(fit: FitInput, root: int, sketch: Sketch) -> tuple[Tree, Tree | None]:
    """The tree for the network, and Chow-Liu's own if the cap on degrees makes them differ."""
    measure = pair_information if isinstance(sketch, PaperSketch) else information_beyond_chance
    information = measure(fit.dataset, fit.progress)
    uncapped, caps = best_tree(information, root=root), _degree_caps(fit.schema.sizes)
    if (uncapped.neighbours.lengths <= caps).all():
        return uncapped, None
    return best_tree(information, caps, root), uncapped


def _degree_caps(sizes: Ints) -> Ints:
    """Three neighbours, or two where the tree model's own core would then be too large."""
    bond = np.minimum(sizes, np.sort(sizes)[-min(3, len(sizes))]).astype(np.float64)
    return np.where(sizes * bond**3 <= CORE_ENTRIES, 3, 2)


def _best_variant(
    fit: FitInput,
    context: SketchContext,
    variants: list[PaperSketch],
    ranks: Ints,
    threshold: float | None,
) -> PaperSketch:
    """The variant of a sketch that does best on held-out rows (section 6.4)."""
    if len(variants) == 1 or not fit.split.can_judge:
        return variants[0]

    def score(variant: PaperSketch) -> float:
        alike = replace(context, generator=deepcopy(context.generator))
        model = fit_as_published(alike, fit.split.training, variant, ranks, threshold)
        return fit.split.score(model._log_prob(fit.split.held_out))

    with warnings.catch_warnings(action="ignore", category=RankWarning):
        return max(variants, key=score)


def _fit_auto_at(
    fit: FitInput, context: SketchContext, ranks: Ints, threshold: float | None
) -> TTNS:
    """The automatic features at given ranks. `threshold` applies to the canonical correlations."""
    schema, tree, rows = context.schema, context.tree, fit.dataset.mass
    dataset = over_nodes(fit.dataset, tree)
    with fit.stopwatch.stage("search"):
        sample = dataset.sample(max(_LEAST_SAMPLE, _SAMPLE_CELLS // tree.size), fit.generator)
        missed = missed_pairs(schema, sample, tree)
    with fit.stopwatch.stage("final fit"):
        guard = context.guard(edge_counts(dataset, tree))
        features = AutoFeatures(tree, schema, missed.pairs, _EXPLICIT_BUDGET)
        completed = context.completed(dataset, context.completing_model(sample, missed))
        moments, project = features.measure(completed)
        spectra, noise = correlations(moments, rows)
        levels = np.maximum(_ROUNDING_MARGIN * noise, threshold or 0)
        ranks = np.minimum(ranks, count_above(spectra, levels))
        require_room(tree, schema, ranks[tree.bonds.values], "the core")
        solution = solve_whitened(moments, project, rows, ranks, _ROUNDING_MARGIN)
    warn_of_unsupported(solution.cores.below, moments, rows, tree, schema)
    named = missed.named(schema.columns)
    return context.model(solution, guard, sketch="Auto()", missed_dependencies=named)
