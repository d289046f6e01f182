"""`fit_spn`: the practical learner."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from treesketch._util.arguments import Seed, native_seed, real_number, whole_number
from treesketch._util.docstrings import with_shared_keywords
from treesketch._util.ragged import Ints
from treesketch._util.runtime import with_progress
from treesketch.model.candidate import Candidate
from treesketch.model.fitting import FitInput
from treesketch.spn.em import Fitted, run_em, unfitted
from treesketch.spn.model import SPN
from treesketch.spn.network import Network, mixture_of, reals_of
from treesketch.spn.reading import (
    check_label_order,
    fitting_structure,
    fitting_table,
    with_leaf_kinds,
)
from treesketch.spn.smoothing import real_limits, variance_floors, with_margins_of
from treesketch.spn.start import Starter
from treesketch.spn.state import variable_sizes
from treesketch.spn.structure import Draft, learn_tree, refined
from treesketch.table import Categories, Continuous, Dataset, Missing, Rows

_TREES = 3
# No further tree is added to parameters of this size, which columns of many categories can reach.
_ENOUGH_BYTES = 2**25
_STRUCTURE_ROWS = 2**20
_START_CELLS = 2**22
# By default a slice is split only if it has this many rows, and if there could be at most this many
# such slices. That bounds the network's size, and so keeps the time linear in the rows.
_FEWEST_ROWS = 8
_MOST_SLICES = 1024
# A column of many categories needs more slices, to be told apart from the columns that it decides.
_SLICES_PER_CATEGORY = 4
_MOST_PASSES = 500
_CONVERGED_GAIN = 0.01
_CONVERGED_GAIN_PER_ROW = 1e-6
_LARGEST_REAL = 1e100


class _Options(NamedTuple):
    trees: int | None = None
    min_rows: int | None = None
    iterations: int | None = None
    smoothing: float | None = None


@with_shared_keywords
def fit_spn(
    data: Any,
    structure: SPN | None = None,
    *,
    trees: int | None = None,
    min_rows: int | None = None,
    restarts: int = 6,
    warm_start: bool = False,
    iterations: int | None = None,
    smoothing: float | None = None,
    categories: Categories = None,
    continuous: Continuous = None,
    missing: Missing = "unobserved",
    counts: Any = None,
    weights: Any = None,
    seed: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> SPN:
    """Fit a sum-product network to a table of labels, numbers and missing cells.

    Without `structure`, this learns several networks by LearnSPN, refines each by EM, and mixes
    them. Smooth real columns get Gaussian leaves, and other number columns are cut into cells.

    Parameters
    ----------
    {data}
    structure : SPN, optional
        A network whose shape is kept, so that only its parameters are fitted. Its leaves say which
        columns are Gaussian.
    trees : int, optional
        How many learned networks to mix. More are more accurate, and cost in proportion. The
        default is 3, or fewer once they hold millions of parameters.
    min_rows : int, optional
        The fewest rows that are split further. By default about a thousandth of them, or 8.
    restarts : int, default 6
        How many starts to try at each sum of `structure`.
    warm_start : bool, default False
        Whether EM starts from the parameters of `structure`.
    iterations : int, optional
        The number of passes of EM, which is otherwise chosen from the data.
    smoothing : float, optional
        The rows' worth of prior at each node; 0 gives maximum likelihood. The default adapts to
        each column, and keeps its frequencies.
    {fit_keywords}

    Returns
    -------
    SPN
        The fitted network. If EM ran, `report.log_likelihood` has the training score of each pass.

    Raises
    ------
    TypeError
        If an option has the wrong type.
    ValueError
        If an option is out of range, or the table cannot be read or does not match `structure`.

    Examples
    --------
    >>> rows = np.array([[0, 0, 0], [1, 1, 1]] * 250)
    >>> fit_spn(rows).marginal([0, 2]).round(1)
    array([[0.5, 0. ],
           [0. , 0.5]])
    """
    options = _Options(
        None if trees is None else whole_number("trees", trees, 1),
        None if min_rows is None else whole_number("min_rows", min_rows, 2),
        None if iterations is None else whole_number("iterations", iterations, 0),
        None if smoothing is None else real_number("smoothing", smoothing, 0, closed=True),
    )
    restarts = whole_number("restarts", restarts, 1)
    if warm_start and structure is None:
        raise ValueError("warm_start needs a structure to start from; pass structure= as well.")
    if continuous is not None and structure is not None:
        raise ValueError(
            "the structure's leaves say which columns are real; leave out continuous=."
        )
    shared: dict[str, Any] = dict(
        missing=missing,
        counts=counts,
        weights=weights,
        seed=seed,
        threads=threads,
        progress=progress,
    )
    if structure is None:
        with fitting_table(data, categories, continuous, **shared) as fit:
            return _learn_structure(
                *with_leaf_kinds(fit, smooths_along_order=smoothing is None), options
            )
    with fitting_structure(data, structure, categories, **shared) as fit:
        if warm_start:
            check_label_order(structure, fit.schema)
        return _learn_parameters(fit, structure._network, 0 if warm_start else restarts, options)


def spn_candidates(fit: FitInput, trees: int | None = None) -> list[Candidate]:
    """A network learned from the training rows, for `treesketch.fit` to weigh against others."""
    (fit, ordered_sizes), options = with_leaf_kinds(fit), _Options(trees)
    split = fit.split
    model = _learn_structure(replace(fit, dataset=split.training), ordered_sizes, options)
    log_probs = split.held_out.scored(model._log_prob(split.held_out))

    def finish() -> SPN:
        return model if split.is_whole else _learn_structure(fit, ordered_sizes, options)

    return [Candidate("spn", log_probs, len(model._network.parameters), finish)]


def _learn_structure(fit: FitInput, ordered_sizes: Ints, options: _Options) -> SPN:
    sizes = np.array(variable_sizes(fit.schema))
    drafts: dict[bytes, Draft] = {}
    with fit.stopwatch.stage("structure"):
        rows = _unweighted_sample(fit.dataset, _STRUCTURE_ROWS, fit.generator)
        min_rows = options.min_rows or _default_min_rows(rows.size, sizes)
        floors = variance_floors(sizes, rows)
        limits = real_limits(rows) if fit.dataset.size > _STRUCTURE_ROWS else None
        for _ in with_progress(range(options.trees or _TREES), "structure", fit.progress):
            key = native_seed(fit.generator)
            draft = learn_tree(rows, sizes, ordered_sizes, min_rows, options.smoothing, floors, key)
            draft = draft._replace(smoothing=replace(draft.smoothing, limits=limits))
            # Simple data gives the same tree every time.
            drafts.setdefault(draft.fitted.network.parameters.tobytes(), draft)
            if options.trees is None and sum(map(len, drafts)) > _ENOUGH_BYTES:
                break

    def finished(draft: Draft) -> Fitted:
        if options.iterations is None:
            tree = refined(draft, sizes, fit.dataset, rows, fit.generator)
        else:
            passes = range(options.iterations)
            tree = run_em(draft.fitted, sizes, fit.dataset, draft.smoothing, passes)
        if options.smoothing is not None:
            return tree
        return tree._replace(network=with_margins_of(tree.network, tree.moments))

    # EM on the whole mixture would share out the rows, and leave each tree a fraction of them.
    with fit.stopwatch.stage("em"):
        trees = [finished(draft) for draft in with_progress(drafts.values(), "EM", fit.progress)]
    network = mixture_of([tree.network for tree in trees], np.full(len(trees), 1 / len(trees)))
    scores = _mean_curve([tree.scores for tree in trees if tree.scores])
    return _model(fit, network, scores, trees=len(trees), min_rows=min_rows)


def _learn_parameters(fit: FitInput, network: Network, restarts: int, options: _Options) -> SPN:
    """With no restarts, EM goes on from the network's own parameters."""
    with fit.stopwatch.stage("start"):
        most = _START_CELLS // len(network.sizes) + 256
        rows = _unweighted_sample(fit.dataset, most, fit.generator)
        starter = Starter(fit.schema, network.sizes, rows, options.smoothing, fit.generator)
        network = starter.best_start(network, restarts) if restarts else network
    most_passes, tolerance = options.iterations, -np.inf
    if most_passes is None:
        most_passes = _MOST_PASSES
        tolerance = max(_CONVERGED_GAIN, _CONVERGED_GAIN_PER_ROW * fit.dataset.mass)
    with fit.stopwatch.stage("em"):
        passes = with_progress(range(most_passes), "EM", fit.progress)
        limits = real_limits(rows) if fit.dataset.size > most else None
        smoothing = replace(starter.smoothing(network), limits=limits)
        fitted = run_em(unfitted(network), network.sizes, fit.dataset, smoothing, passes, tolerance)
    return _model(fit, fitted.network, fitted.scores)


def _model(fit: FitInput, network: Network, scores: list[float], **findings: Any) -> SPN:
    schema = fit.schema
    numeric = sorted([*schema.encoder.real_columns, *schema.quantities])
    report = fit.report(
        real_columns=[schema.columns[k] for k in numeric],
        leaves=len(network.leaves),
        mixing_weights=network.weight_count,
        **findings,
        iterations=len(scores),
        **({"log_likelihood": scores} if scores else {}),
    )
    return SPN._of_network(network, schema, report)


def _default_min_rows(rows: int, sizes: Ints) -> int:
    return max(_FEWEST_ROWS, rows // max(_MOST_SLICES, _SLICES_PER_CATEGORY * int(sizes.max())))


def _mean_curve(curves: list[list[float]]) -> list[float]:
    """The mean for each pass. A curve that has ended stays at its last value."""
    return [
        float(np.mean([curve[min(step, len(curve) - 1)] for curve in curves]))
        for step in range(max(map(len, curves), default=0))
    ]


def _unweighted_sample(dataset: Dataset, most: int, generator: np.random.Generator) -> Rows:
    """Up to `most` rows that stand for the data. Counts that fit are spelled out exactly."""
    rows = dataset.sample(most, generator)
    _check_reals(dataset, rows)
    if rows.weights is None:
        return rows
    size = int(np.clip(round(rows.mass), 1, most))
    ends = np.cumsum(rows.weights) * (size / rows.mass)
    picked = rows.take(np.searchsorted(ends[:-1], np.arange(size) + 0.5))
    return picked._replace(weights=None, counts=None)


def _check_reals(dataset: Dataset, rows: Rows) -> None:
    for position, cells in zip(dataset.schema.encoder.real_columns, reals_of(rows), strict=True):
        largest = np.nanmax(np.abs(cells), initial=0)
        if largest > _LARGEST_REAL or 0 < largest < 1 / _LARGEST_REAL:
            raise ValueError(
                f"column {dataset.schema.columns[position]!r} has values of size {largest:.3g}, "
                "whose variances float64 cannot be trusted to hold. Rescale it."
            )
