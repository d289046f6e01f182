"""Learning the structure: trees by LearnSPN in the core, each then refined by EM."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats, Ints
from treesketch.spn.em import Fitted, maximise, run_em
from treesketch.spn.network import Kind, Network, reals_of
from treesketch.spn.smoothing import Smoothing, default_smoothing
from treesketch.table import Dataset, InMemory, Rows

# Rows times a tree's parameters. Beyond this, EM on complete rows is cut short: it would take far
# longer than the structure did, and hardly change counts of so many rows.
_MOST_WORK = 1e9
# With missing cells, EM stops once a pass gains under this many nats for each parameter. Noise
# alone gives half a nat for each in all, so smaller gains are mostly overfitting.
_GAIN_PER_PARAMETER = 0.005
# Most entries of a leaf with many categories have no count to fit.
_FITTED_CATEGORIES = 8
_MOST_PASSES = 300
# The many early passes run on a sample of this many rows times parameters, and of no fewer rows.
_SAMPLE_WORK, _FEWEST_SAMPLED_ROWS = 2**26, 2**15


class Draft(NamedTuple):
    """A tree as LearnSPN leaves it, with the prior that EM is to go on using."""

    fitted: Fitted
    smoothing: Smoothing


def learn_tree(
    rows: Rows,
    sizes: Ints,
    ordered_sizes: Ints,
    min_rows: int,
    prior_rows: float | None,
    floors: Floats,
    seed: int,
) -> Draft:
    """A tree for unweighted rows, each node smoothed towards the slice of data above it."""
    kinds, (link_offsets, links), (parameter_offsets, estimates), masses, priors = _core.learn_spn(
        rows.codes, reals_of(rows), sizes, ordered_sizes > 0, min_rows, floors, seed
    )
    tree = Network(kinds, np.diff(link_offsets), links, np.diff(parameter_offsets), estimates)
    moments = estimates * np.repeat(masses, tree.parameter_counts)
    for leaves, positions in tree.groups(Kind.GAUSSIAN):
        moments[positions[:, : tree.link_counts[leaves[0]]]] = 0  # They are about the mean.
    if prior_rows is None:
        smoothing = default_smoothing(tree, moments, priors, ordered_sizes, floors)
    else:
        smoothing = Smoothing(prior_rows, priors, floors)
    return Draft(Fitted(maximise(tree, moments, masses, smoothing), moments, []), smoothing)


def refined(
    draft: Draft, sizes: Ints, dataset: Dataset, sample: Rows, generator: np.random.Generator
) -> Fitted:
    """The tree after as much EM as its data calls for. `sample` is what it was learned from."""
    fitted, smoothing = draft
    counts, is_gaussian = fitted.network.parameter_counts, fitted.network.kinds == Kind.GAUSSIAN
    parameters = int(np.where(is_gaussian, counts, np.minimum(counts, _FITTED_CATEGORIES)).sum())
    if not sample.codes.any_missing and not np.isnan(reals_of(sample)).any():
        # More passes would fit noise. The second mends clusters that cut through a Gaussian.
        has_reals = sample.reals is not None
        affordable = min(1, _MOST_WORK / (dataset.size * parameters))
        passes = max(int(has_reals), int((1 + has_reals) * affordable))
        return run_em(fitted, sizes, dataset, smoothing, range(passes))
    first_size = max(_FEWEST_SAMPLED_ROWS, _SAMPLE_WORK // parameters)
    tolerance = _GAIN_PER_PARAMETER * parameters
    for stage, part in enumerate(_growing_parts(dataset, sample, first_size, generator)):
        passes = 1 if stage else _MOST_PASSES
        fitted = run_em(fitted, sizes, part, smoothing, range(passes), tolerance)
    return fitted


def _growing_parts(
    dataset: Dataset, sample: Rows, size: int, generator: np.random.Generator
) -> Iterator[Dataset]:
    """Samples that double in size, so that each pass washes out the last one's noise; then all."""
    pool = InMemory(dataset.schema, sample)
    while 2 * size <= dataset.size and size < 2 * sample.size:
        yield InMemory(dataset.schema, pool.sample(size, generator))
        size *= 2
    yield dataset
