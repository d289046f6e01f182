"""`fit_spn`: the practical learner."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from treesketch._util.arguments import Seed, fit_generator, native_seed, real_number, whole_number
from treesketch._util.runtime import using_threads, with_progress
from treesketch.model.report import Report, Stopwatch
from treesketch.spn.em import Smoothing, run_em, variance_floors
from treesketch.spn.model import SPN
from treesketch.spn.network import Network, real_lines
from treesketch.spn.reading import read_for_structure
from treesketch.spn.start import Starter
from treesketch.spn.state import variable_sizes
from treesketch.spn.structure import equal_mixture, learn_network
from treesketch.table import Categories, Continuous, Dataset, Rows, read_dataset

_STRUCTURE_ROWS = 2**20
_START_CELLS = 2**22
# By default a slice is split only if it has this many rows, and this share of all rows. The share
# bounds the network's size, and so keeps the time linear in the rows.
_FEWEST_ROWS = 8
_SMALLEST_SHARE = 1 / 1024
# Rows times a tree's parameters. Beyond this, EM is cut short: it would take far longer than the
# structure did, and add little to the counts of so many rows.
_MOST_POLISHING_WORK = 1e9
_MOST_PASSES = 500
_CONVERGED_GAIN = 0.01
_CONVERGED_GAIN_PER_ROW = 1e-6
_LARGEST_REAL = 1e100


def fit_spn(
    data: Any,
    structure: SPN | None = None,
    *,
    trees: int = 3,
    min_rows: int | None = None,
    restarts: int = 6,
    warm_start: bool = False,
    iterations: int | None = None,
    smoothing: float = 0.5,
    continuous: Continuous = None,
    categories: Categories = None,
    counts: Any = None,
    weights: Any = None,
    seed: Seed = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> SPN:
    """Fit a sum-product network to a table of labels, real numbers and missing cells.

    Without `structure`, this learns `trees` networks by LearnSPN, polishes each by EM, and
    mixes them. It does not split a slice of fewer than `min_rows` rows.

    With one, it keeps that network's shape and fits the parameters by EM, from the best of
    `restarts` starts made from the data or, with `warm_start`, from the network's own parameters.

    `iterations` fixes the passes of EM, and `smoothing` is the rows' worth of prior that each node
    gets. A column is real if it holds fractions or over 64 distinct numbers, or is in `continuous`.
    With `continuous=False` no column is.

    >>> rows = np.array([[0, 0, 0], [1, 1, 1]] * 250)
    >>> fit_spn(rows).marginal([0, 2]).round(1)
    array([[0.5, 0. ],
           [0. , 0.5]])
    """
    fit = _Fit(
        iterations=None if iterations is None else whole_number("iterations", iterations, 0),
        smoothing=real_number("smoothing", smoothing, 0, closed=True),
        generator=fit_generator(seed),
        progress=progress,
    )
    trees, restarts = whole_number("trees", trees, 1), whole_number("restarts", restarts, 1)
    min_rows = None if min_rows is None else whole_number("min_rows", min_rows, 2)
    if warm_start and structure is None:
        raise ValueError("warm_start needs a structure to start from; pass structure= as well.")
    if continuous is not None and structure is not None:
        raise ValueError(
            "the structure's leaves say which columns are real; leave out continuous=."
        )
    with using_threads(threads):
        if structure is None:
            with fit.watch.stage("reading"):
                real = () if continuous is None else None if continuous is False else continuous
                dataset = read_dataset(
                    data, categories, counts, weights, continuous=real, progress=progress
                )
            return fit.learn_structure(dataset, trees, min_rows)
        with fit.watch.stage("reading"):
            dataset = read_for_structure(data, structure, categories, counts, weights, progress)
        if warm_start:
            _check_label_order(structure, dataset)
        return fit.learn_parameters(dataset, structure._network, 0 if warm_start else restarts)


@dataclass(frozen=True)
class _Fit:
    """What the two ways of fitting share."""

    iterations: int | None
    smoothing: float
    generator: np.random.Generator
    progress: bool | None
    watch: Stopwatch = field(default_factory=Stopwatch)

    def learn_structure(self, dataset: Dataset, trees: int, min_rows: int | None) -> SPN:
        sizes = np.array(variable_sizes(dataset.schema))
        drafts: dict[bytes, tuple[Network, Smoothing]] = {}
        with self.watch.stage("structure"):
            rows = _unweighted_sample(dataset, _STRUCTURE_ROWS, self.generator)
            min_rows = min_rows or max(_FEWEST_ROWS, int(_SMALLEST_SHARE * rows.size))
            floors = variance_floors(sizes, rows)
            for _ in with_progress(range(trees), "structure", self.progress):
                key = native_seed(self.generator)
                draft = learn_network(rows, sizes, min_rows, self.smoothing, floors, key)
                drafts.setdefault(draft[0].parameters.tobytes(), draft)  # Simple data has one tree.
        passes = self.iterations
        if passes is None:
            parameters = np.mean([len(tree.parameters) for tree, _ in drafts.values()])
            passes = _polishing_passes(rows, float(dataset.size * parameters))
        # EM on the whole mixture would share out the rows, and leave each tree a fraction of them.
        with self.watch.stage("em"):
            polished = [
                run_em(tree, sizes, dataset, priors, range(passes))[0]
                for tree, priors in with_progress(drafts.values(), "EM", self.progress)
            ]
        network = equal_mixture(polished)
        return self._model(
            network, dataset, trees=len(drafts), min_rows=min_rows, iterations=passes
        )

    def learn_parameters(self, dataset: Dataset, network: Network, restarts: int) -> SPN:
        """With no restarts, EM goes on from the network's own parameters."""
        with self.watch.stage("start"):
            most = _START_CELLS // len(network.sizes) + 256
            rows = _unweighted_sample(dataset, most, self.generator)
            starter = Starter(dataset.schema, network.sizes, rows, self.smoothing, self.generator)
            network = starter.best_start(network, restarts) if restarts else network
        passes, tolerance = self.iterations, -np.inf
        if passes is None:
            passes = _MOST_PASSES
            tolerance = max(_CONVERGED_GAIN, _CONVERGED_GAIN_PER_ROW * dataset.mass)
        with self.watch.stage("em"):
            steps, priors = (
                with_progress(range(passes), "EM", self.progress),
                starter.smoothing(network),
            )
            network, scores = run_em(network, network.sizes, dataset, priors, steps, tolerance)
        return self._model(network, dataset, iterations=len(scores), log_likelihood=scores)

    def _model(self, network: Network, dataset: Dataset, **findings: Any) -> SPN:
        schema = dataset.schema
        report = Report(
            rows=dataset.size,
            real_columns=[schema.columns[position] for position in schema.encoder.real_columns],
            leaves=len(network.leaves),
            mixing_weights=network.weight_count,
            **findings,
            seconds=self.watch.seconds,
        )
        return SPN._of_network(network, schema, report)


def _check_label_order(structure: SPN, dataset: Dataset) -> None:
    """Leaves hold probabilities by position, so a reordering would give them to other labels."""
    schema = dataset.schema
    for column, new, old in zip(
        schema.columns, schema.labels, structure._schema.labels, strict=True
    ):
        if new and old and new != old and set(new) == set(old):
            raise ValueError(
                f"categories= reorders the labels of column {column!r}, and warm_start would give "
                "them each other's probabilities. Keep the structure's order."
            )


def _polishing_passes(rows: Rows, work: float) -> int:
    """More than one pass fits noise, unless hard clusters have cut through Gaussians or guessed
    at missing cells.
    """
    missing_share = float(rows.missing_shares(1024).mean())
    has_reals = rows.reals is not None
    wanted = 1 + has_reals + min(10, round(30 * missing_share))
    return max(int(has_reals), int(wanted * min(1, _MOST_POLISHING_WORK / work)))


def _unweighted_sample(dataset: Dataset, most: int, generator: np.random.Generator) -> Rows:
    """Up to `most` rows that stand for the data. Counts that fit are spelled out exactly."""
    rows = dataset.sample(most, generator)
    _check_reals(dataset, rows)
    if rows.weights is None:
        return rows
    size = int(np.clip(round(rows.mass), 1, most))
    ends = np.cumsum(rows.weights) * (size / rows.mass)
    picked = rows.take(np.searchsorted(ends[:-1], np.arange(size) + 0.5))
    return Rows(picked.codes, reals=picked.reals)


def _check_reals(dataset: Dataset, rows: Rows) -> None:
    for position, line in zip(dataset.schema.encoder.real_columns, real_lines(rows), strict=True):
        largest = np.nanmax(np.abs(line), initial=0)
        if largest > _LARGEST_REAL or 0 < largest < 1 / _LARGEST_REAL:
            raise ValueError(
                f"column {dataset.schema.columns[position]!r} has values of size {largest:.3g}, "
                "whose variances float64 cannot be trusted to hold. Rescale it."
            )
