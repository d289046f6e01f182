"""`fit`: the family, the structure and the size of a model, all chosen on held-out rows."""

import math
from operator import attrgetter
from typing import Any

from treesketch._util.arguments import Seed, real_number
from treesketch._util.docstrings import with_shared_keywords
from treesketch.latent.contest import Contest
from treesketch.model import Mixture, Model, Report
from treesketch.model.candidate import Candidate
from treesketch.model.ensemble import Ensemble, Mixer
from treesketch.model.fitting import FitInput, fitting
from treesketch.spn.fit import spn_candidates
from treesketch.table import Categories, Continuous, Missing

_MOST_EFFORT = 1000
# Each member slows every query, so it must add this share of the gain on the tree model so far.
_WORTHWHILE = 0.01
# Each unit of effort above 1 buys this many cells' worth of dense trees, each with this overhead.
_DENSE_CELLS_PER_EFFORT, _DENSE_OVERHEAD = 1.8e7, 1e6
# More trees beat more states, up to a point: the budget for factored ones is to last for this many.
_FEWEST_FACTORED = 2
_USUAL_FACTORED = 4  # This many are trained if the budget lasts, whatever each one gains.
# On a larger table a sum-product network seldom wins, so it gets one tree and not a mixture.
_FEW_CELLS = 2**17
# It gets none past this many cells, or on a large table of many numbers.
_MANY_CELLS, _FEW_NUMBERS, _MANY_NUMBER_CELLS = 2**24, 32, 2**20


@with_shared_keywords
def fit(
    data: Any,
    effort: float = 1,
    *,
    valid: Any = None,
    categories: Categories = None,
    continuous: Continuous = None,
    missing: Missing = "unobserved",
    counts: Any = None,
    weights: Any = None,
    seed: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Model:
    """Fit the best model that the library can make of a table.

    Tree models, latent trees with dense or factored tables and a sum-product network are scored on
    held-out rows. The smallest that does as well as any is returned, or a mixture where that pays.

    Parameters
    ----------
    {data}
    effort : float, default 1
        How much work the fit may do. It counts operations, not seconds, so one seed gives one
        model. Less than 1 is quicker, and more buys larger mixtures and more states.
    {valid}
    {fit_keywords}

    Returns
    -------
    Model
        A `LatentTree`, an `SPN` or a `Mixture`. Its `report` says what was tried and chosen.

    Raises
    ------
    ValueError
        If a column cannot be modelled as it stands, such as an identifier, or the fit would not fit
        in memory. The message gives the remedy.

    Examples
    --------
    >>> import numpy as np
    >>> coin = np.random.default_rng(0).integers(2, size=(1000, 1))
    >>> model = fit(coin.repeat(3, axis=1))
    >>> round(model.probability({2: 1}, given={0: 1}), 1)
    1.0
    """
    effort = real_number("effort", effort, 0, _MOST_EFFORT)
    with (
        fitting(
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
        ) as table,
        table.stopwatch.stage("train"),
    ):
        ensemble, scores = _choose(table, effort)
        members = [member.finish() for member in ensemble.members]
    return _assembled(table, ensemble, members, scores)


def _choose(table: FitInput, effort: float) -> tuple[Ensemble, dict[str, float]]:
    """The model to return, and the held-out score of each kind that was tried."""
    split = table.split
    tree_cost = split.training.size * len(table.schema.columns) + _DENSE_OVERHEAD
    trees = 1 + math.floor(_DENSE_CELLS_PER_EFFORT * max(effort - 1, 0) / tree_cost)
    contest = Contest(table, None, effort, trees)
    first, *others = contest.dense_members()
    if not split.can_judge:
        return Ensemble.of(first[:1], split), contest.scores
    mixer = Mixer(split, split.score(first[0].log_probs), _WORTHWHILE / max(effort, 1) ** 2)

    # With effort to spare, a tree that loses alone may still add to a mixture.
    rivals = first if effort <= 1 else first[:1]
    offered = contest.factored_members(rivals, _FEWEST_FACTORED, within_budget=True)
    factored = mixer.take_while_gaining(offered, _USUAL_FACTORED)
    trained = [*map(contest.simplest, (first, *others)), *factored]

    networks = _networks(table, effort)
    scores = contest.scores | {each.name: split.score(each.log_probs) for each in networks}
    # Gaussian leaves would make some of a mixture's answers approximate, so they stand alone.
    if not table.schema.ordered_sizes.any():
        trained, networks = [*trained, *networks], []

    pool = [*first, *trained]
    best = contest.simplest(pool)
    options = [mixer.extend(factored if any(best is tree for tree in factored) else [best], pool)]
    if effort > 1:
        options.append(Ensemble.of(trained, split))
    options += [Ensemble.of([network], split) for network in networks]
    return split.simplest(options, attrgetter("log_probs"), attrgetter("parameters")), scores


def _networks(table: FitInput, effort: float) -> list[Candidate]:
    """A sum-product network, unless the table is so large that it would cost much and lose."""
    rows, is_number = table.split.training.size / effort, table.schema.ordered_sizes > 0
    is_field = is_number.sum() > _FEW_NUMBERS and rows * is_number.sum() > _MANY_NUMBER_CELLS
    if is_field or rows * len(is_number) > _MANY_CELLS:
        return []
    return spn_candidates(table, trees=1 if rows * len(is_number) > _FEW_CELLS else None)


def _assembled(
    table: FitInput, ensemble: Ensemble, members: list[Model], scores: dict[str, float]
) -> Model:
    findings = {
        "members": [member.name for member in ensemble.members],
        "parameters": ensemble.parameters,
        "held_out_log_likelihood": table.split.score(ensemble.log_probs),
        "candidates": scores,
        "held_out_rows": table.split.held_out.size,
    }
    own = members[0].report
    if len(members) == 1:
        members[0]._report = Report(**{**own, **findings})
        return members[0]
    histories = [member.report["history"] for member in members if "history" in member.report]
    shared = {name: own[name] for name in table.report()}
    return Mixture._of(members, ensemble.weights, Report(**findings, history=histories, **shared))
