"""Fitting latent trees and mixtures of them."""

from itertools import islice
from typing import Any, cast

from treesketch._util.arguments import Seed, whole_number
from treesketch._util.docstrings import with_shared_keywords
from treesketch.latent.contest import Contest
from treesketch.latent.model import LatentTree
from treesketch.model import Mixture, Model, Report
from treesketch.model.candidate import Candidate
from treesketch.model.ensemble import Ensemble
from treesketch.model.fitting import FitInput, fitting
from treesketch.structure.tree import Tree
from treesketch.table import Categories, Continuous, Missing

_LARGEST_COUNT = 4096  # Of states, and of trees.


@with_shared_keywords
def fit_latent(
    data: Any,
    tree: Any = None,
    states: int | None = None,
    trees: int = 1,
    valid: Any = None,
    *,
    categories: Categories = None,
    continuous: Continuous = None,
    missing: Missing = "unobserved",
    counts: Any = None,
    weights: Any = None,
    seed: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> LatentTree | Mixture:
    """Fit a tree with a hidden state beside each column, or a mixture of such trees.

    Parameters
    ----------
    {data}
    tree : networkx graph or list of pairs, optional
        A tree on the columns, and on any nodes marked ``hidden=True``. By default it is
        learned: Chow-Liu's, or a hierarchy of hidden nodes where that does better.
    states : int, optional
        The most hidden states at a node. By default it follows from the size of the data, and a
        model with fewer is returned wherever that does as well. Tables that would be large are
        factored, which allows up to 1,024.
    trees : int, default 1
        The number of trees to mix.
    {valid}
    {fit_keywords}

    Returns
    -------
    LatentTree or Mixture
        A `Mixture` if `trees` is above 1.

    Raises
    ------
    ValueError
        If `tree` is not a tree on the columns, or the fit would not fit in memory.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> bias = rng.choice([0.1, 0.9], size=(2000, 1))  # a common cause that no column shows
    >>> rows = rng.random((2000, 8)) < bias
    >>> report = fit_latent(rows).report
    >>> report.held_out_log_likelihood > report.candidates["tree"] + 0.3
    True
    """
    states = None if states is None else _count("states", states)
    trees = _count("trees", trees)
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
        rooted = None if tree is None else Tree.of_graph(tree, fit.schema)
        contest = Contest(fit, rooted, effort=trees, trees=trees)
        with fit.stopwatch.stage("train"):
            members = _chosen(contest, trees) if states is None else contest.with_states(states)
            models = [member.finish() for member in members]
    if trees > 1:
        return _mixture(fit, Ensemble.of(members, fit.split), models)
    report = models[0].report
    models[0]._report = Report(**{**report, "candidates": report.candidates | contest.scores})
    return cast("LatentTree", models[0])


def _chosen(contest: Contest, trees: int) -> list[Candidate]:
    """All factored trees if the first beats the first dense one, and else all dense trees."""
    dense = contest.dense_members()
    factored = contest.factored_members(dense[0], trees, within_budget=False)
    first = next(factored, None)
    if first is not None and contest.simplest([*dense[0], first]) is first:
        return [first, *islice(factored, trees - 1)]
    dense += contest.more_dense_members(trees - len(dense))
    return [contest.simplest(candidates) for candidates in dense]


def _count(name: str, value: int) -> int:
    value = whole_number(name, value, 1)
    if value > _LARGEST_COUNT:
        raise ValueError(f"{name} is {value}; pass at most {_LARGEST_COUNT}.")
    return value


def _mixture(fit: FitInput, ensemble: Ensemble, members: list[Model]) -> Mixture:
    report = fit.report(
        start=[member.report.start for member in members],
        states=[member.report.states for member in members],
        held_out_log_likelihood=fit.split.score(ensemble.log_probs),
        history=[member.report.history for member in members],
        held_out_rows=fit.split.held_out.size,
    )
    return Mixture._of(members, ensemble.weights, report)
