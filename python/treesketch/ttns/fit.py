"""`fit_ttns`: TTNS-Sketch from samples to a model."""

import warnings
from copy import deepcopy
from typing import Any

import numpy as np

from treesketch._util.arguments import Seed, fit_generator, real_number
from treesketch._util.ragged import Ints
from treesketch._util.runtime import using_threads
from treesketch.model.report import Stopwatch
from treesketch.sketches.auto import Auto, AutoFeatures, Budget
from treesketch.sketches.base import PaperSketch, Sketch
from treesketch.structure.chow_liu import best_tree, pair_information
from treesketch.structure.missed_pairs import missed_pairs
from treesketch.structure.node_tensors import require_room
from treesketch.structure.tree import Tree
from treesketch.structure.tree_model import edge_counts
from treesketch.table import Categories, Column, Dataset, InMemory, read_dataset
from treesketch.ttns.context import SketchContext
from treesketch.ttns.guard import FIXED_FLOOR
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


def fit_ttns(
    data: Any,
    tree: Any = None,
    *,
    root: Column = None,
    sketch: Sketch | None = None,
    rank: Rank = None,
    threshold: float | None = None,
    categories: Categories = None,
    counts: Any = None,
    weights: Any = None,
    seed: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> TTNS:
    """Fit a tree tensor network by sketching (Tang, Hur, Khoo and Ying).

    `tree` is a networkx tree or an edge list on the columns; by default Chow-Liu's, with at most
    three neighbours a node. `sketch` is one of `treesketch.sketches`; by default `Auto`.

    One of the paper's sketches with `rank` (an int, or a mapping from edge to int) or `threshold`
    (its δ) is Algorithms 1-3 exactly. With neither, ranks come from whitening and the guard's floor
    from held-out rows, and the fit ends at the tree graphical model unless the sketch beats it.

    >>> rows = np.random.default_rng(0).integers(2, size=(1000, 5))
    >>> fit_ttns(rows).sample(3, seed=0).shape
    (3, 5)
    """
    sketch = Auto() if sketch is None else sketch
    if not isinstance(sketch, Auto | PaperSketch):
        raise TypeError(f"sketch is {sketch!r}; pass one such as treesketch.sketches.Markov().")
    if threshold is not None:
        threshold = real_number("threshold", threshold, 0, closed=True)
    stopwatch = Stopwatch()
    with using_threads(threads):
        with stopwatch.stage("reading"):
            dataset = read_dataset(data, categories, counts, weights, progress=progress)
        schema = dataset.schema
        with stopwatch.stage("tree"):
            if tree is None:
                start = 0 if root is None else schema.position(root, "root")
                rooted, uncapped = _learn_trees(dataset, start, progress)
            else:
                rooted, uncapped = Tree.of_graph(tree, schema, root), None
        fitting = SketchContext(schema, rooted, fit_generator(seed), progress, stopwatch)
        if rank is None and threshold is None:
            least = np.minimum(2, schema.sizes[rooted.neighbours.values])
            require_room(rooted, schema, least, "a core of rank 2")
            return fit_by_selection(fitting, dataset, sketch, uncapped)
        ranks = read_ranks(rank, rooted, schema, partial=threshold is not None)
        if isinstance(sketch, Auto):
            return _fit_auto_at(fitting, dataset, ranks, threshold)
        if len(variants := sketch.variants()) > 1:
            return _fit_best_variant(fitting, dataset, variants, ranks, threshold)
        return _fit_as_published(fitting, dataset, sketch, ranks, threshold)


def _learn_trees(dataset: Dataset, root: int, progress: bool | None) -> tuple[Tree, Tree | None]:
    """The tree for the network, and Chow-Liu's own if the cap on degrees makes them differ."""
    information = pair_information(dataset, progress)
    uncapped, caps = best_tree(information, root=root), _degree_caps(dataset.schema.sizes)
    if (uncapped.neighbours.lengths <= caps).all():
        return uncapped, None
    return best_tree(information, caps, root), uncapped


def _degree_caps(sizes: Ints) -> Ints:
    """Three neighbours, or two where the tree model's own core would then be too large."""
    bond = np.minimum(sizes, np.sort(sizes)[-min(3, len(sizes))]).astype(np.float64)
    return np.where(sizes * bond**3 <= CORE_ENTRIES, 3, 2)


def _fit_as_published(
    fitting: SketchContext,
    dataset: Dataset,
    sketch: PaperSketch,
    ranks: Ints,
    threshold: float | None,
) -> TTNS:
    """Algorithm 1."""
    with fitting.stopwatch.stage("sketching"):
        summing = SketchSums(fitting, sketch, gram_step=min(32, 1 + dataset.size // _GRAM_ROWS))
        sums = dataset.total(summing)
    return summing.solve(fitting, sums, dataset.mass, ranks, threshold)


def _fit_best_variant(
    fitting: SketchContext,
    dataset: Dataset,
    variants: list[PaperSketch],
    ranks: Ints,
    threshold: float | None,
) -> TTNS:
    """Algorithm 1 with the variant of a sketch that does best on held-out rows (section 6.4)."""
    train, held_out = fitting.sample(dataset).split(0.2, fitting.generator)

    def fit(rows: Dataset, variant: PaperSketch) -> TTNS:
        return _fit_as_published(deepcopy(fitting), rows, variant, ranks, threshold)

    def score(variant: PaperSketch) -> float:
        return held_out.mean(fit(InMemory(fitting.schema, train), variant)._log_prob(held_out))

    with warnings.catch_warnings(action="ignore", category=RankWarning):
        best = max(variants, key=score) if train.mass and held_out.mass else variants[0]
    return fit(dataset, best)


def _fit_auto_at(
    fitting: SketchContext, dataset: Dataset, ranks: Ints, threshold: float | None
) -> TTNS:
    """The automatic features at given ranks. `threshold` applies to the canonical correlations."""
    schema, tree, rows = fitting.schema, fitting.tree, dataset.mass
    with fitting.stopwatch.stage("search"):
        sample = fitting.sample(dataset)
        missed = missed_pairs(schema, sample, tree)
    with fitting.stopwatch.stage("final fit"):
        guard = fitting.guard(edge_counts(dataset, tree)).at(FIXED_FLOOR)
        features = AutoFeatures(tree, schema, missed, _EXPLICIT_BUDGET)
        moments, project = features.measure(
            fitting.completed(dataset, fitting.completing_model(sample, missed))
        )
        spectra, noise = correlations(moments, rows)
        ranks = np.minimum(
            ranks, count_above(spectra, np.maximum(_ROUNDING_MARGIN * noise, threshold or 0))
        )
        require_room(tree, schema, ranks[tree.bonds.values], "the core")
        solution = solve_whitened(moments, project, rows, ranks, _ROUNDING_MARGIN)
    warn_of_unsupported(solution.cores.below, moments, rows, tree, schema)
    return fitting.model(
        solution, guard, sketch="Auto()", missed_dependencies=fitting.named(missed)
    )
