"""The fit without an explicit rank: features, ranks and the floor are chosen on held-out rows."""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import cache
from typing import Any, NamedTuple

from treesketch import _core
from treesketch.graphical import edge_counts, parent_sizes
from treesketch.ragged import Floats, Ragged
from treesketch.runtime import with_progress
from treesketch.sketches.auto import AutoFeatures, Budget
from treesketch.sketches.base import EdgeMoments, Features, PaperSketch, Sketch
from treesketch.sketches.variables import MissedPairs, missed_pairs
from treesketch.table import Dataset, InMemory, Rows
from treesketch.ttns.fitting import CORE_ENTRIES, Fitting
from treesketch.ttns.guard import Guard
from treesketch.ttns.model import TTNS
from treesketch.ttns.ranks import affordable_ranks
from treesketch.ttns.smoothing import EdgeTables
from treesketch.ttns.solve import Solution, correlations, solve_whitened

_HELD_OUT_SHARE = 0.2
_MOST_HELD_OUT = 8192
_LEAST_HELD_OUT = 20
_BUDGETS = (Budget(16, 4), Budget(64, 12))
_MARGINS = (1.0, 1.4, 2.0, 3.0, 4.5)
_FLOORS = (0.01, 0.03, 0.1, 0.2, 0.35, 0.6, 1.0, 1.6)
_BACKOFFS = (1.0, 0.2)
# Leaving the graphical model takes a gain of this many standard errors.
_CONFIDENCE = 2.5


class Trial(NamedTuple):
    """A candidate, with the log-probability of each held-out row."""

    score: float
    log_probs: Floats
    name: str
    features: Features
    margin: float
    floor: float
    cores: _core.Tensors


def fit_by_selection(fitting: Fitting, dataset: Dataset, sketch: Sketch) -> TTNS:
    schema, tree, stage = fitting.schema, fitting.tree, fitting.stopwatch.stage
    with stage("search"):
        sample = fitting.sample(dataset)
        share = min(_HELD_OUT_SHARE, _MOST_HELD_OUT / sample.mass)
        train, held_out = sample.split(share, fitting.generator)
        enough = min(train.mass, held_out.mass) >= _LEAST_HELD_OUT
        missed = missed_pairs(schema, train if enough else sample, tree)
        # Laid out whether or not they are tried, so that a sketch that cannot be is refused.
        candidates = list(_candidates(fitting, sketch, missed))
    findings: dict[str, Any] = {"missed_dependencies": fitting.named(missed)}

    backoff, best = None, None
    if enough:
        with stage("selection"):
            counts = edge_counts(InMemory(schema, train), tree)
            backoff, baseline = _choose_smoothing(fitting, counts, held_out)
            guard = _smoothed_guard(fitting, counts, backoff)
            training: Dataset = InMemory(schema, train)
            if train.codes.any_missing and not isinstance(sketch, PaperSketch):
                training = fitting.completed(training, fitting.completing_model(train))
            trials = (
                _best_trial(fitting, name, features, training, guard, held_out)
                for name, features in with_progress(candidates, "Sketches", fitting.progress)
            )
            best = max(trials, key=lambda trial: trial.score, default=None)
            if best and not _is_better(best.log_probs, baseline, held_out):
                best = None
            findings["tree_log_likelihood"] = held_out.mean(baseline)
            findings["held_out_log_likelihood"] = best.score if best else held_out.mean(baseline)

    with stage("final fit"):
        counts = edge_counts(dataset, tree)
        final_guard = _smoothed_guard(fitting, counts, backoff)
        if best is None:
            solution = _tree_solution(fitting, counts, final_guard, dataset.mass)
            findings |= {"sketch": "none: the tree model", "guard_rate": 0.0}
        else:
            chosen = TTNS._of(schema, tree, best.cores, guard.at(best.floor))
            acted = chosen._chain.score(held_out.codes, best.floor)[:, 1]
            findings |= {
                "sketch": best.name,
                "margin": best.margin,
                "guard_rate": held_out.mean(acted > 0),
            }
            if not isinstance(sketch, PaperSketch):
                dataset = fitting.completed(dataset, chosen)
            measured = best.features.measure(dataset)
            solution = solve_whitened(*measured, dataset.mass, fitting.rank_caps, best.margin)
            final_guard = final_guard.at(best.floor)
    return fitting.model(solution, final_guard, **findings)


def _candidates(
    fitting: Fitting, sketch: Sketch, missed: MissedPairs
) -> Iterator[tuple[str, Features]]:
    if isinstance(sketch, PaperSketch):
        for variant in sketch.variants():
            yield (
                repr(variant),
                variant.lay_out(fitting.tree, fitting.schema, deepcopy(fitting.generator)),
            )
    elif len(missed.pairs):
        for budget in _BUDGETS:
            name = f"Auto(), on up to {budget.columns} columns a side"
            yield name, AutoFeatures(fitting.tree, fitting.schema, missed, budget)


def _smoothed_guard(fitting: Fitting, counts: Ragged, backoff: float | None) -> Guard:
    tables = EdgeTables(fitting.tree, fitting.schema.sizes, counts)
    return fitting.guard(tables.smoothed(backoff), smoothing=0.0)


def _choose_smoothing(
    fitting: Fitting, counts: Ragged, held_out: Rows
) -> tuple[float | None, Floats]:
    """Add-one, as in `fit_graphical`, unless backing off is clearly better."""
    scores = {
        backoff: _smoothed_guard(fitting, counts, backoff).law.log_prob(held_out.codes)
        for backoff in (None, *_BACKOFFS)
    }
    best = max(scores, key=lambda backoff: held_out.mean(scores[backoff]))
    best = best if _is_better(scores[best], scores[None], held_out) else None
    return best, scores[best]


def _best_trial(
    fitting: Fitting, name: str, features: Features, training: Dataset, guard: Guard, held_out: Rows
) -> Trial:
    """The best margin and floor. Canonical variates nest, so one pass serves every margin."""
    widest = solve_whitened(
        *features.measure(training), training.mass, fitting.rank_caps, _MARGINS[0]
    )

    @cache
    def network(margin: float) -> tuple[_core.Tensors, _core.Chain]:
        cores = widest.cut(margin).cores
        return cores, _core.Chain(cores, guard.tables)

    @cache
    def trial(margin: float, floor: float) -> Trial:
        cores, chain = network(margin)
        log_probs = chain.score(held_out.codes, floor)[:, 0]
        return Trial(held_out.mean(log_probs), log_probs, name, features, margin, floor, cores)

    margin = _climb(_MARGINS, lambda margin: trial(margin, _FLOORS[len(_FLOORS) // 2]).score)
    return trial(margin, _climb(_FLOORS, lambda floor: trial(margin, floor).score))


def _climb(values: Sequence[float], score: Callable[[float], float]) -> float:
    """From the middle value uphill to the nearest peak."""
    at = len(values) // 2
    for step in (-1, 1):
        while 0 <= at + step < len(values) and score(values[at + step]) > score(values[at]):
            at += step
    return values[at]


def _is_better(log_probs: Floats, baseline: Floats, held_out: Rows) -> bool:
    gains = log_probs - baseline
    mean = held_out.mean(gains)
    return mean > _CONFIDENCE * math.sqrt(held_out.mean((gains - mean) ** 2) / held_out.mass)


def _tree_solution(fitting: Fitting, counts: Ragged, guard: Guard, rows: float) -> Solution:
    tree, sizes = fitting.tree, fitting.schema.sizes
    cores = guard.as_cores(affordable_ranks(tree, CORE_ENTRIES // sizes), counts)
    smoothed = Ragged(counts.starts, counts.values + guard.tables)
    return Solution(
        cores, *correlations(EdgeMoments(parent_sizes(tree, sizes), sizes, smoothed), rows)
    )
