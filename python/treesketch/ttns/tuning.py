"""The signed fit without a given rank: held-out rows choose its features, ranks and floor."""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import cache
from typing import Any, NamedTuple

from treesketch import _core
from treesketch._util.ragged import Floats
from treesketch._util.runtime import with_progress
from treesketch.latent.model import LatentTree
from treesketch.latent.starts import tree_start
from treesketch.model.fitting import FitInput
from treesketch.model.report import Report
from treesketch.sketches.auto import AutoFeatures, Budget
from treesketch.sketches.base import Features, PaperSketch, Sketch
from treesketch.structure.hidden import over_nodes, resized
from treesketch.structure.missed_pairs import MissedPairs, missed_pairs
from treesketch.structure.tree import Tree
from treesketch.structure.tree_model import tree_tables
from treesketch.table import Dataset, InMemory, Rows
from treesketch.ttns.context import SketchContext
from treesketch.ttns.default import as_fitted_network
from treesketch.ttns.guard import Guard
from treesketch.ttns.model import TTNS
from treesketch.ttns.solve import solve_whitened

# With fewer held-out rows, the luckiest of the settings below would pass for a gain.
_LEAST_HELD_OUT = 20
_BUDGETS = (Budget(16, 4), Budget(64, 12))
_MARGINS = (1.0, 1.4, 2.0, 3.0, 4.5)
_FLOORS = (0.01, 0.03, 0.1, 0.2, 0.35, 0.6, 1.0, 1.6)
# The gain, in standard errors, that it takes to leave the tree model.
_CONFIDENCE = 2.5


class Trial(NamedTuple):
    """A sketched candidate, with the log-probability of each held-out row."""

    score: float
    log_probs: Floats
    name: str
    features: Features
    margin: float
    model: TTNS


def fit_by_selection(
    fit: FitInput, context: SketchContext, sketch: Sketch, rival: Tree | None
) -> TTNS:
    """The sketch's network if it beats the tree's graphical model, and else that model.

    `rival` is a tree of too high a degree to sketch on, whose graphical model must be beaten too.
    """
    schema, tree, split, stage = context.schema, context.tree, fit.split, fit.stopwatch.stage
    dataset, held_out = over_nodes(fit.dataset, tree), resized(split.held_out, tree.size)
    training = InMemory(schema, resized(split.training.rows, tree.size))
    with stage("search"):
        missed = missed_pairs(schema, training.rows, tree)
        # Laid out even if they are not tried, so that a sketch that cannot be is refused.
        candidates = list(_candidates(context, sketch, missed))
    findings: dict[str, Any] = {}
    best = None
    if split.can_judge and held_out.mass >= _LEAST_HELD_OUT:
        with stage("selection"):
            guard = Guard(tree, schema.sizes, tree_tables(training, tree).values)
            own = to_beat = guard.engine.log_prob(held_out.codes)
            if rival:
                to_beat = tree_start(training, rival).engine().log_prob(held_out.codes)
            rows: Dataset = training
            if (
                candidates
                and training.rows.codes.any_missing
                and not isinstance(sketch, PaperSketch)
            ):
                rows = context.completed(training, context.completing_model(training.rows, missed))
            trials = (
                _best_trial(context, name, features, rows, guard, held_out)
                for name, features in with_progress(candidates, "Sketches", fit.progress)
            )
            best = max(trials, key=lambda trial: trial.score, default=None)
            if best and not (
                split.prefers(best.log_probs, own, _CONFIDENCE)
                and split.prefers(best.log_probs, to_beat)
            ):
                best = None
            chosen = best.log_probs if best else to_beat
            findings["tree_log_likelihood"] = split.score(held_out.scored(to_beat))
            findings["held_out_log_likelihood"] = split.score(held_out.scored(chosen))

    with stage("final fit"):
        if best is None:
            latent = LatentTree._of(fit.schema, *tree_start(dataset, rival or tree))
            findings |= {"sketch": "none: the tree model", "floor": math.inf, "guard_rate": 0.0}
            return as_fitted_network(fit, latent, missed, Report(**findings), keeps_tree=not rival)
        guard = Guard(tree, schema.sizes, tree_tables(dataset, tree).values, best.model._floor)
        rows = (
            dataset if isinstance(sketch, PaperSketch) else context.completed(dataset, best.model)
        )
        measured = best.features.measure(rows)
        solution = solve_whitened(*measured, rows.mass, context.rank_caps, best.margin)
        acted = best.model._engine.score(held_out.codes, guard.floor)[:, 1]
    return context.model(
        solution,
        guard,
        sketch=best.name,
        margin=best.margin,
        guard_rate=held_out.mean(acted > 0),
        **findings,
        missed_dependencies=missed.named(schema.columns),
    )


def _candidates(
    context: SketchContext, sketch: Sketch, missed: MissedPairs
) -> Iterator[tuple[str, Features]]:
    if isinstance(sketch, PaperSketch):
        for variant in sketch._variants():
            generator = deepcopy(context.generator)
            yield repr(variant), variant._lay_out(context.tree, context.schema, generator)
    elif len(missed.pairs):
        for budget in _BUDGETS:
            name = f"Auto(), on up to {budget.columns} columns a side"
            yield name, AutoFeatures(context.tree, context.schema, missed.pairs, budget)


def _best_trial(
    context: SketchContext,
    name: str,
    features: Features,
    training: Dataset,
    guard: Guard,
    held_out: Rows,
) -> Trial:
    """The best margin and floor. Canonical variates nest, so one pass serves every margin."""
    widest = solve_whitened(
        *features.measure(training), training.mass, context.rank_caps, _MARGINS[0]
    )

    @cache
    def network(margin: float) -> tuple[_core.Tensors, _core.TtnsEngine]:
        cores = widest.cut(margin).cores
        return cores, _core.TtnsEngine(cores, guard.tables)

    @cache
    def trial(margin: float, floor: float) -> Trial:
        cores, engine = network(margin)
        log_probs = engine.score(held_out.codes, floor)[:, 0]
        model = TTNS._of(context.schema, context.tree, cores, guard.at(floor))
        return Trial(held_out.mean(log_probs), log_probs, name, features, margin, model)

    margin = _climb(_MARGINS, lambda margin: trial(margin, _FLOORS[len(_FLOORS) // 2]).score)
    return trial(margin, _climb(_FLOORS, lambda floor: trial(margin, floor).score))


def _climb(values: Sequence[float], score: Callable[[float], float]) -> float:
    """From the middle value uphill to the nearest peak."""
    at = len(values) // 2
    for step in (-1, 1):
        while 0 <= at + step < len(values) and score(values[at + step]) > score(values[at]):
            at += step
    return values[at]
