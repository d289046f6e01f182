"""The fit without an explicit rank: features, ranks and the floor are chosen on held-out rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats, Ragged, starts_of
from treesketch._util.runtime import with_progress
from treesketch.sketches.auto import AutoFeatures, Budget
from treesketch.sketches.base import EdgeMoments, Features, PaperSketch, Sketch
from treesketch.structure.missed_pairs import MissedPairs, missed_pairs
from treesketch.structure.tree import Tree
from treesketch.structure.tree_model import conditionals, edge_counts, parent_sizes
from treesketch.table import Dataset, InMemory, Rows
from treesketch.ttns.context import SketchContext
from treesketch.ttns.guard import Guard
from treesketch.ttns.model import TTNS
from treesketch.ttns.ranks import affordable_ranks, bond_room
from treesketch.ttns.smoothing import smoothed_counts
from treesketch.ttns.solve import Solution, correlations, solve_whitened

_HELD_OUT_SHARE = 0.2
_MOST_HELD_OUT = 8192
_LEAST_HELD_OUT = 20
_BUDGETS = (Budget(16, 4), Budget(64, 12))
_MARGINS = (1.0, 1.4, 2.0, 3.0, 4.5)
_FLOORS = (0.01, 0.03, 0.1, 0.2, 0.35, 0.6, 1.0, 1.6)
_BACKOFFS = (1.0, 0.2)
# Backing off gains a little on most rows and loses much on rare ones, which few rows would hide.
_LEAST_FOR_BACKOFF = 200
_MOST_ANALYSED = 128
# The gains, in standard errors, that it takes to leave the tree's own model and then its rival.
_CONFIDENCE = 2.5
_RIVAL_CONFIDENCE = 1.0


class Trial(NamedTuple):
    """A sketched candidate, with the log-probability of each held-out row."""

    score: float
    log_probs: Floats
    name: str
    features: Features
    margin: float
    model: TTNS


class Baseline(NamedTuple):
    """A tree's graphical model, with the log-probability of each held-out row."""

    backoff: float | None
    guard: Guard
    log_probs: Floats


def fit_by_selection(
    fitting: SketchContext, dataset: Dataset, sketch: Sketch, rival: Tree | None = None
) -> TTNS:
    """The sketch gives the cores if it beats the tree's graphical model, and else that model does.

    `rival` is a tree of too high a degree for a network. Its model answers the queries unless the
    sketch beats that too.
    """
    schema, tree, stage = fitting.schema, fitting.tree, fitting.stopwatch.stage
    with stage("search"):
        sample = fitting.sample(dataset)
        share = min(_HELD_OUT_SHARE, _MOST_HELD_OUT / sample.mass)
        train, held_out = sample.split(share, fitting.generator)
        enough = min(train.mass, held_out.mass) >= _LEAST_HELD_OUT
        missed = missed_pairs(schema, train if enough else sample, tree)
        # Laid out even if they are not tried, so that a sketch that cannot be is refused.
        candidates = list(_candidates(fitting, sketch, missed))
    findings: dict[str, Any] = {"sketch": "none: the tree model", "guard_rate": 0.0}

    backoff, best, wins = None, None, False
    if enough:
        with stage("selection"):
            training: Dataset = InMemory(schema, train)
            own = _baseline(training, tree, held_out)
            to_beat = _baseline(training, rival, held_out) if rival else own
            if candidates and train.codes.any_missing and not isinstance(sketch, PaperSketch):
                training = fitting.completed(training, fitting.completing_model(train, missed))
            trials = (
                _best_trial(fitting, name, features, training, own.guard, held_out)
                for name, features in with_progress(candidates, "Sketches", fitting.progress)
            )
            best = max(trials, key=lambda trial: trial.score, default=None)
            best = best if best and _is_better(best.log_probs, own.log_probs, held_out) else None
            wins = best is not None and _is_better(
                best.log_probs, to_beat.log_probs, held_out, _RIVAL_CONFIDENCE
            )
            backoff = (own if wins else to_beat).backoff
            score = findings["tree_log_likelihood"] = held_out.mean(to_beat.log_probs)
            findings["held_out_log_likelihood"] = best.score if best and wins else score

    with stage("final fit"):
        counts = edge_counts(dataset, tree)
        guard = _tree_model(dataset, tree, counts, backoff)
        if best is None:
            solution = _tree_solution(counts, guard, dataset.mass)
        else:
            rows = (
                dataset
                if isinstance(sketch, PaperSketch)
                else fitting.completed(dataset, best.model)
            )
            solution = solve_whitened(
                *best.features.measure(rows), rows.mass, fitting.rank_caps, best.margin
            )
            findings |= {"sketch": best.name, "margin": best.margin}
        if best and wins:
            guard = guard.at(best.model._floor)
            acted = best.model._engine.score(held_out.codes, guard.floor)[:, 1]
            findings["guard_rate"] = held_out.mean(acted > 0)
        elif rival:
            guard = _tree_model(dataset, rival, edge_counts(dataset, rival), backoff)
            findings["guard_rate"] = 1.0
    return fitting.model(solution, guard, **findings, missed_dependencies=fitting.named(missed))


def _candidates(
    fitting: SketchContext, sketch: Sketch, missed: MissedPairs
) -> Iterator[tuple[str, Features]]:
    if isinstance(sketch, PaperSketch):
        for variant in sketch.variants():
            generator = deepcopy(fitting.generator)
            yield repr(variant), variant.lay_out(fitting.tree, fitting.schema, generator)
    elif len(missed.pairs):
        for budget in _BUDGETS:
            name = f"Auto(), on up to {budget.columns} columns a side"
            yield name, AutoFeatures(fitting.tree, fitting.schema, missed, budget)


def _tree_model(dataset: Dataset, tree: Tree, counts: Ragged, backoff: float | None) -> Guard:
    sizes = dataset.schema.sizes
    cells = smoothed_counts(tree, sizes, counts, backoff)
    return Guard(tree, sizes, conditionals(cells, tree, sizes, 0.0).values)


def _baseline(training: Dataset, tree: Tree, held_out: Rows) -> Baseline:
    """With add-one smoothing, as in `fit_graphical`, unless backing off is clearly better."""
    backoffs = (None, *_BACKOFFS) if held_out.mass >= _LEAST_FOR_BACKOFF else (None,)
    counts = edge_counts(training, tree)
    guards = {backoff: _tree_model(training, tree, counts, backoff) for backoff in backoffs}
    options = [
        Baseline(key, guard, guard.engine.log_prob(held_out.codes)) for key, guard in guards.items()
    ]
    best = max(options, key=lambda option: held_out.mean(option.log_probs))
    return best if _is_better(best.log_probs, options[0].log_probs, held_out) else options[0]


def _best_trial(
    fitting: SketchContext,
    name: str,
    features: Features,
    training: Dataset,
    guard: Guard,
    held_out: Rows,
) -> Trial:
    """The best margin and floor. Canonical variates nest, so one pass serves every margin."""
    widest = solve_whitened(
        *features.measure(training), training.mass, fitting.rank_caps, _MARGINS[0]
    )

    @cache
    def network(margin: float) -> tuple[_core.Tensors, _core.TtnsEngine]:
        cores = widest.cut(margin).cores
        return cores, _core.TtnsEngine(cores, guard.tables)

    @cache
    def trial(margin: float, floor: float) -> Trial:
        cores, chain = network(margin)
        log_probs = chain.score(held_out.codes, floor)[:, 0]
        model = TTNS._of(fitting.schema, fitting.tree, cores, guard.at(floor))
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


def _is_better(
    log_probs: Floats, baseline: Floats, held_out: Rows, confidence: float = _CONFIDENCE
) -> bool:
    gains = log_probs - baseline
    mean = held_out.mean(gains)
    return mean > confidence * math.sqrt(held_out.mean((gains - mean) ** 2) / held_out.mass)


def _tree_solution(counts: Ragged, guard: Guard, rows: float) -> Solution:
    tree, sizes = guard.tree, guard.sizes
    cores = guard.as_cores(affordable_ranks(tree, bond_room(sizes)), counts)
    # The spectra only go in the report, which is not worth the cube of very many categories.
    heights = parent_sizes(tree, sizes)
    small = np.maximum(heights, sizes) <= _MOST_ANALYSED
    kept = np.repeat(small, counts.lengths)
    kept[counts.starts[:-1]] = True
    heights, widths = np.where(small, heights, 1), np.where(small, sizes, 1)
    tables = Ragged(starts_of(heights * widths), (counts.values + guard.tables)[kept])
    return Solution(cores, *correlations(EdgeMoments(heights, widths, tables), rows))
