"""Expectation maximisation: the core gathers the statistics, and this refits the parameters."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from treesketch._util.ragged import Array, Floats, Ints
from treesketch.spn.network import Kind, Network, join_gaussians, reals_of, split_gaussians
from treesketch.spn.smoothing import Smoothing
from treesketch.table import Dataset, Rows

# A variance is less certain than a frequency: this many more rows of prior for each dimension.
_GAUSSIAN_SMOOTHING = 4
# With this many rows for each dimension, a Gaussian's prior is halfway to its own correlations.
_ROWS_FOR_CORRELATIONS = 10


class Fitted(NamedTuple):
    """A network and how it came about."""

    network: Network
    #: The statistics that its parameters were made from.
    moments: Floats
    #: The mean log likelihood that each pass of EM started from.
    scores: list[float]


def expectations(
    network: Network, sizes: Ints, limits: tuple[Floats, Floats] | None, rows: Rows
) -> tuple[Array, ...]:
    """The E-step on one block: moments, Gaussians' masses and the log likelihood, which all add."""
    reals = reals_of(rows)
    if limits is not None:
        reals = np.where((reals < limits[0]) | (reals > limits[1]), np.nan, reals)
    moments, masses, score = network.compile(sizes).statistics(rows.codes, reals, rows.weights)
    if rows.log_within is not None and rows.mass > 0:
        score += rows.mass * rows.mean(rows.log_within)
    return moments, masses, np.array(score)


def maximise(network: Network, moments: Floats, masses: Floats, smoothing: Smoothing) -> Network:
    """The M-step. A node that no row reached, and that has no smoothing, stays as it is."""
    parameters = network.parameters.copy()
    counts = moments + smoothing.rows * smoothing.priors
    lengths = network.parameter_counts[network.kinds != Kind.PRODUCT]
    starts = network.parameter_offsets[:-1][network.kinds != Kind.PRODUCT]
    totals = np.repeat(np.add.reduceat(counts, starts), lengths)
    np.divide(counts, totals, out=parameters, where=totals > 0)
    for leaves, positions in network.groups(Kind.GAUSSIAN):
        means, covariances = _refit_gaussians(
            network.parameters, moments, positions, masses[leaves], smoothing
        )
        floors = smoothing.variance_floors[network.variables_of(leaves)]
        parameters[positions] = join_gaussians(means, _floored(covariances, floors))
    return network.with_parameters(parameters)


def run_em(
    start: Fitted,
    sizes: Ints,
    dataset: Dataset,
    smoothing: Smoothing,
    passes: Iterable[int],
    tolerance: float = -np.inf,
) -> Fitted:
    """Refit once for each pass, until the total log likelihood gains less than `tolerance`."""
    network, moments, _ = start
    scores: list[float] = []
    for _ in passes:
        moments, masses, score = dataset.total(
            partial(expectations, network, sizes, smoothing.limits)
        )
        network = maximise(network, moments, masses, smoothing)
        scores.append(float(score) / dataset.mass)
        if len(scores) > 1 and (scores[-1] - scores[-2]) * dataset.mass < tolerance:
            break
    return Fitted(network, moments, start.scores + scores)


def unfitted(network: Network) -> Fitted:
    """A start for EM that no statistics stand behind."""
    return Fitted(network, np.zeros(len(network.parameters)), [])


def _refit_gaussians(
    parameters: Floats, moments: Floats, positions: Ints, masses: Floats, smoothing: Smoothing
) -> tuple[Floats, Floats]:
    """The means and covariances of a batch of leaves. A larger leaf gets more rows of prior."""
    old_means, old_covariances = split_gaussians(parameters[positions])
    first, second = split_gaussians(moments[positions])
    dimension = first.shape[1]
    shifts = first / np.where(masses > 0, masses, 1)[:, None]
    scatters = second - first[:, :, None] * shifts[:, None, :]
    variances = np.diagonal(split_gaussians(smoothing.priors[positions])[1], axis1=1, axis2=2)
    correlations = np.eye(dimension)
    if smoothing.learns_correlations and dimension > 1:
        correlations = _prior_correlations(scatters, masses)
    rows = np.broadcast_to(smoothing.rows, moments.shape)[positions[:, :1, None]]
    rows = _GAUSSIAN_SMOOTHING * dimension * rows
    scatters += rows * correlations * _outer_roots(variances)
    divisors = masses[:, None, None] + rows
    return old_means + shifts, np.divide(
        scatters, divisors, out=old_covariances, where=divisors > 0
    )


def _prior_correlations(scatters: Floats, masses: Floats) -> Floats:
    """A power of each leaf's own correlations, from 0 with few rows to nearly 1 with many.

    A diagonal prior would blur a column that is the sum of two others, however many rows show it.
    """
    dimension = scatters.shape[1]
    units = _outer_roots(np.maximum(np.diagonal(scatters, axis1=1, axis2=2), 0))
    own = np.divide(scatters, units, out=np.zeros_like(scatters), where=units > 0)
    spreads, axes = np.linalg.eigh(np.where(np.eye(dimension), 1, own.clip(-1, 1)))
    spare = np.maximum(masses - dimension - 1, 0)[:, None]
    powers = np.maximum(spreads, 1e-12) ** (spare / (spare + _ROWS_FOR_CORRELATIONS * dimension))
    return _from_spectra(powers, axes)


def _floored(covariances: Floats, floors: Floats) -> Floats:
    """The likeliest covariances that are at least diag(floors), so EM still never goes down."""
    if floors.shape[1] == 1:
        return np.maximum(covariances, floors[:, :, None])
    # Float64 cannot hold a floor that is far below the variance of its own column.
    units = _outer_roots(np.maximum(floors, 1e-12 * np.diagonal(covariances, axis1=1, axis2=2)))
    spreads, axes = np.linalg.eigh(covariances / units)
    floored = _from_spectra(np.maximum(spreads, 1), axes) * units
    return (floored + np.swapaxes(floored, 1, 2)) / 2


def _outer_roots(variances: Floats) -> Floats:
    roots = np.sqrt(variances)
    return roots[:, :, None] * roots[:, None, :]


def _from_spectra(values: Floats, vectors: Floats) -> Floats:
    return (vectors * values[:, None, :]) @ np.swapaxes(vectors, 1, 2)
