"""`fit_spn`: the practical learner."""

from __future__ import annotations

from typing import Any

import numpy as np

from treesketch.arguments import Seed, fit_generator, native_seed, real_number, whole_number
from treesketch.report import Report, Stopwatch
from treesketch.runtime import using_threads, with_progress
from treesketch.spn.em import run_em, variance_floors
from treesketch.spn.model import SPN
from treesketch.spn.network import Network, real_lines
from treesketch.spn.reading import read_for_structure
from treesketch.spn.start import Starter
from treesketch.spn.state import variable_sizes
from treesketch.spn.structure import learn_network
from treesketch.table import Categories, Continuous, Dataset, Rows, read_dataset

_STRUCTURE_ROWS = 2**20
_START_CELLS = 2**22
# By default a slice is split only if it has this many rows, and this share of all rows. The share
# bounds the network's size, and so keeps the time linear in the rows.
_FEWEST_ROWS = 8
_SMALLEST_SHARE = 1 / 1024
_PASSES_AFTER_STRUCTURE = 2
_MOST_PASSES = 500
_CONVERGED_GAIN = 0.01
_CONVERGED_GAIN_PER_ROW = 1e-6
_LARGEST_REAL = 1e100


def fit_spn(
    data: Any,
    structure: SPN | None = None,
    *,
    trees: int = 4,
    min_rows: int | None = None,
    restarts: int = 4,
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

    Without `structure`, this learns `trees` networks by LearnSPN, mixes them, and polishes the
    mixture by EM. It does not split a slice of fewer than `min_rows` rows.

    With one, it keeps that network's shape and fits the parameters by EM, from the best of
    `restarts` starts made from the data or, with `warm_start`, from the network's own parameters.

    `iterations` fixes the passes of EM, and `smoothing` is the rows' worth of prior that each node
    gets. A column is real if it holds fractions or over 64 distinct numbers, or is in `continuous`.

    >>> rows = np.array([[0, 0, 0], [1, 1, 1]] * 250)
    >>> fit_spn(rows).marginal([0, 2]).round(1)
    array([[0.5, 0. ],
           [0. , 0.5]])
    """
    trees, restarts = whole_number("trees", trees, 1), whole_number("restarts", restarts, 1)
    min_rows = None if min_rows is None else whole_number("min_rows", min_rows, 2)
    iterations = None if iterations is None else whole_number("iterations", iterations, 0)
    smoothing = real_number("smoothing", smoothing, 0, closed=True)
    if warm_start and structure is None:
        raise ValueError("warm_start needs a structure to start from; pass structure= as well.")
    generator, watch = fit_generator(seed), Stopwatch()
    with using_threads(threads):
        with watch.stage("read"):
            if structure is None:
                real = () if continuous is None else continuous
                dataset = read_dataset(data, categories, counts, weights, continuous=real)
            else:
                dataset = read_for_structure(data, structure, categories, counts, weights)
        sizes = np.array(variable_sizes(dataset.schema))
        tolerance = -np.inf
        if structure is None:
            with watch.stage("structure"):
                rows = _unweighted_sample(dataset, _STRUCTURE_ROWS, generator)
                fewest = min_rows or max(_FEWEST_ROWS, int(_SMALLEST_SHARE * rows.size))
                keys = (
                    native_seed(generator) for _ in with_progress(range(trees), "trees", progress)
                )
                floors = variance_floors(sizes, rows)
                network, priors = learn_network(rows, sizes, keys, fewest, smoothing, floors)
            passes = _PASSES_AFTER_STRUCTURE if iterations is None else iterations
        else:
            with watch.stage("start"):
                rows = _unweighted_sample(dataset, _START_CELLS // len(sizes) + 256, generator)
                starter = Starter(dataset.schema, sizes, rows, smoothing, generator)
                network = structure._network
                network = network if warm_start else starter.best_start(network, restarts)
                priors = starter.smoothing(network)
            passes = _MOST_PASSES if iterations is None else iterations
            if iterations is None:
                tolerance = max(_CONVERGED_GAIN, _CONVERGED_GAIN_PER_ROW * dataset.mass)
        with watch.stage("em"):
            steps = with_progress(range(passes), "EM", progress)
            network, scores = run_em(network, sizes, dataset, priors, steps, tolerance)
    return SPN._of_network(network, dataset.schema, _report(network, dataset, scores, watch))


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


def _report(network: Network, dataset: Dataset, scores: list[float], watch: Stopwatch) -> Report:
    schema = dataset.schema
    return Report(
        rows=dataset.size,
        real_columns=[schema.columns[position] for position in schema.encoder.real_columns],
        leaves=len(network.leaves),
        mixing_weights=network.weight_count,
        log_likelihood=scores,
        seconds=watch.seconds,
    )
