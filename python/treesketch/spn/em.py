"""Expectation maximisation: the core gathers the statistics, and this refits the parameters."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from treesketch._util.ragged import Array, Floats, Ints
from treesketch.spn.network import Kind, Network, join_gaussians, real_lines, split_gaussians
from treesketch.table import Dataset, Rows

_RELATIVE_FLOOR = 1e-9
# A variance is less certain than a frequency: this many more rows of prior for each dimension.
_GAUSSIAN_SMOOTHING = 4


@dataclass(frozen=True)
class Smoothing:
    """Each node's statistics get `weight` further rows that follow its part of `priors`."""

    weight: float
    priors: Floats
    """Laid out like the parameters. Of a Gaussian, only the variances count."""
    variance_floors: Floats
    """Per variable."""


def variance_floors(sizes: Ints, rows: Rows) -> Floats:
    """For each real variable, the least variance that a leaf may have, in the column's own units.

    Values on a grid could otherwise be given any density at all, so the floor is the variance of
    rounding to the finest step between them.
    """
    floors = np.zeros(len(sizes))
    for variable, line in zip(np.flatnonzero(sizes == 0), real_lines(rows), strict=True):
        values = np.unique(line[~np.isnan(line)])
        if len(values) > 1:
            floors[variable] = max(np.diff(values).min() ** 2 / 12, _RELATIVE_FLOOR * values.var())
        else:
            floors[variable] = _RELATIVE_FLOOR * (np.square(values).sum() or 1)
    return floors


def expectations(network: Network, sizes: Ints, rows: Rows) -> tuple[Array, ...]:
    """The E-step on one block: moments, Gaussians' masses and the log likelihood, which all add."""
    circuit = network.compile(sizes)
    moments, masses, score = circuit.statistics(rows.codes, real_lines(rows), rows.weights)
    return moments, masses, np.array(score)


def maximise(network: Network, moments: Floats, masses: Floats, smoothing: Smoothing) -> Network:
    """The M-step. A node that no row reached, and that has no smoothing, stays as it is."""
    parameters = network.parameters.copy()
    counts = moments + smoothing.weight * smoothing.priors
    lengths = network.parameter_counts[network.kinds != Kind.PRODUCT]
    starts = network.parameter_offsets[:-1][network.kinds != Kind.PRODUCT]
    totals = np.repeat(np.add.reduceat(counts, starts), lengths)
    np.divide(counts, totals, out=parameters, where=totals > 0)
    for leaves, positions in network.groups(Kind.GAUSSIAN):
        parameters[positions] = _refit_gaussians(
            network.parameters[positions],
            moments[positions],
            masses[leaves],
            _GAUSSIAN_SMOOTHING * smoothing.weight,
            smoothing.priors[positions],
            smoothing.variance_floors[network.variables_of(leaves)],
        )
    return network.with_parameters(parameters)


def run_em(
    network: Network,
    sizes: Ints,
    dataset: Dataset,
    smoothing: Smoothing,
    passes: Iterable[int],
    tolerance: float = -np.inf,
) -> tuple[Network, list[float]]:
    """Refit once per pass, until the total log likelihood gains less than `tolerance`.

    Also returns the mean log likelihood that each pass started from.
    """
    scores: list[float] = []
    for _ in passes:
        moments, masses, score = dataset.total(partial(expectations, network, sizes))
        network = maximise(network, moments, masses, smoothing)
        scores.append(float(score) / dataset.mass)
        if len(scores) > 1 and (scores[-1] - scores[-2]) * dataset.mass < tolerance:
            break
    return network, scores


def _refit_gaussians(
    old: Floats, moments: Floats, masses: Floats, weight: float, priors: Floats, floors: Floats
) -> Floats:
    """Smoothing pulls a covariance towards a diagonal one, the more so the larger it is."""
    old_means, old_covariances = split_gaussians(old)
    first, second = split_gaussians(moments)
    dimension = first.shape[1]
    shifts = first / np.where(masses > 0, masses, 1)[:, None]
    scatters = second - first[:, :, None] * shifts[:, None, :]
    scatters += weight * dimension * split_gaussians(priors)[1] * np.eye(dimension)
    divisors = (masses + weight * dimension)[:, None, None]
    covariances = np.divide(scatters, divisors, out=old_covariances.copy(), where=divisors > 0)
    return join_gaussians(old_means + shifts, _floored(covariances, floors))


def _floored(covariances: Floats, floors: Floats) -> Floats:
    """The likeliest covariances that are at least diag(floors), so EM still never goes down."""
    if floors.shape[1] == 1:
        return np.maximum(covariances, floors[:, :, None])
    units = np.sqrt(floors)[:, :, None] * np.sqrt(floors)[:, None, :]
    spreads, axes = np.linalg.eigh(covariances / units)
    spreads = np.maximum(spreads, np.maximum(1, 1e-13 * spreads[:, -1:]))
    floored: Floats = (axes * spreads[:, None, :]) @ np.swapaxes(axes, 1, 2) * units
    return (floored + np.swapaxes(floored, 1, 2)) / 2
