"""Fitting latent trees and mixtures of them."""

from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from treesketch._util.arguments import Seed, whole_number
from treesketch._util.docstrings import with_shared_keywords
from treesketch._util.jobs import Jobs
from treesketch._util.ragged import Floats
from treesketch.latent.dense import DenseFit
from treesketch.model import Model
from treesketch.model.fitting import FitInput, fitting
from treesketch.model.mixture import Mixture, mix
from treesketch.structure.tree import Tree
from treesketch.table import Categories, Continuous, Missing

_WEIGHT_STEPS = 20
_WEIGHT_PRIOR = 10  # Rows for each member.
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
) -> Model:
    """Fit a tree with a hidden state beside each column, or a mixture of such trees.

    Parameters
    ----------
    {data}
    tree : networkx graph or list of pairs, optional
        A tree on the columns, and on any nodes marked ``hidden=True``. By default Chow-Liu's.
    states : int, optional
        The most hidden states at a node. By default it follows from the size of the data, and a
        model with fewer is returned wherever that does as well.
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
        jobs = Jobs()
        dense = DenseFit(fit, trees=trees, jobs=jobs)
        rooted = dense.learn_trees() if tree is None else [Tree.of_graph(tree, fit.schema)] * trees
        split = fit.split

        def member(tree: Tree, generator: np.random.Generator) -> tuple[Model, Floats]:
            candidates = dense.candidates(tree, states, generator)
            chosen = split.simplest(candidates, attrgetter("log_probs"), attrgetter("parameters"))
            return chosen.finish(), chosen.log_probs

        with fit.stopwatch.stage("train"):
            pairs = zip(rooted, fit.generator.spawn(trees), strict=True)
            members = [partial(member, *pair) for pair in pairs]
            fitted = jobs.run(members, "trees", progress if trees > 1 else False)
    return _mixture(fit, fitted) if trees > 1 else fitted[0][0]


def _count(name: str, value: int) -> int:
    value = whole_number(name, value, 1)
    if value > _LARGEST_COUNT:
        raise ValueError(f"{name} is {value}; pass at most {_LARGEST_COUNT}.")
    return value


def _mixture(fit: FitInput, fitted: list[tuple[Model, Floats]]) -> Mixture:
    """Weigh the members by EM on the held-out rows, from a prior of equal weights."""
    members, held_out = [member for member, _ in fitted], fit.split.held_out
    log_probs = np.array([scores for _, scores in fitted])
    weights = np.full(len(members), 1 / len(members))
    for _ in range(_WEIGHT_STEPS):
        shares = mix(log_probs, weights)[1]
        seen = np.array([held_out.mean(share) for share in shares]) * held_out.mass + _WEIGHT_PRIOR
        weights = seen / seen.sum()
    report = fit.report(
        start=[member.report.start for member in members],
        states=[member.report.states for member in members],
        held_out_log_likelihood=held_out.mean(mix(log_probs, weights)[0]),
        history=[member.report.history for member in members],
        held_out_rows=held_out.size,
    )
    return Mixture._of(members, weights, report)
