"""The priors that keep a network's parameters away from the extremes of few rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from treesketch._util.ragged import Floats, Ints
from treesketch.spn.network import Kind, Network, reals_of
from treesketch.table import Rows

#: Rows' worth of prior at each node, where the user names none.
DEFAULT_ROWS = 0.5
_RELATIVE_FLOOR = 1e-9
# With more categories than this, no one amount of prior suits both a column that its neighbours
# determine and one that they do not, so the amount is estimated.
_FEW_CATEGORIES = 12
_ESTIMATED_ROWS = 0.01, 1000.0
_ESTIMATION_STEPS = 20
_MARGIN_STEPS = 3


@dataclass(frozen=True)
class Smoothing:
    """Each node's statistics get further rows that follow its part of `priors`."""

    #: How many rows, for all parameters or for each.
    rows: float | Floats
    #: Laid out like the parameters. Of a Gaussian, only the variances count.
    priors: Floats
    #: For each variable.
    variance_floors: Floats
    #: Whether a Gaussian's prior takes on its correlations as its rows grow, or stays diagonal.
    learns_correlations: bool = False


def variance_floors(sizes: Ints, rows: Rows) -> Floats:
    """For each real variable, the least variance that a leaf may have, in the column's own units.

    Values on a grid could otherwise be given any density at all, so the floor is the variance of
    rounding to the finest step between them. It ignores outliers.
    """
    floors = np.zeros(len(sizes))
    for variable, cells in zip(np.flatnonzero(sizes == 0), reals_of(rows), strict=True):
        values = np.unique(cells[~np.isnan(cells)])
        if len(values) > 1:
            quarter = len(values) // 4
            spread = values[-1 - quarter] - values[quarter]
            floors[variable] = max(np.diff(values).min() ** 2 / 12, _RELATIVE_FLOOR * spread**2)
        else:
            floors[variable] = _RELATIVE_FLOOR * (np.square(values).sum() or 1)
    return floors


def estimated_rows(network: Network, counts: Floats, priors: Floats) -> float | Floats:
    """The default rows of prior for each parameter, given the whole `counts` of a learned tree.

    Each column of many categories gets the amount that best predicts each of its cells from the
    other cells of the same leaf, by Minka's fixed-point iteration.
    """
    is_wide = (network.kinds == Kind.CATEGORICAL) & (network.parameter_counts > _FEW_CATEGORIES)
    if not is_wide.any():
        return DEFAULT_ROWS
    seen = np.flatnonzero(np.repeat(is_wide, network.parameter_counts) & (counts > 0.5))
    owners = np.searchsorted(network.parameter_offsets, seen, side="right") - 1
    variables = np.where(is_wide, network.links[network.link_offsets[:-1]], 0)
    columns, own, prior = variables[owners], counts[seen], priors[seen]
    totals = np.bincount(owners, own)[owners]
    rows = np.full(variables.max() + 1, DEFAULT_ROWS)
    for _ in range(_ESTIMATION_STEPS):
        extra = rows[columns]
        gains = np.bincount(columns, own * prior / (own - 1 + extra * prior), len(rows))
        losses = np.bincount(columns, own / (totals - 1 + extra), len(rows))
        rows = np.clip(rows * (gains + 1e-9) / (losses + 1e-9), *_ESTIMATED_ROWS)
    return np.repeat(np.where(is_wide, rows[variables], DEFAULT_ROWS), network.parameter_counts)


def with_margins_of(network: Network, counts: Floats) -> Network:
    """Rescale the categorical leaves, so that each column has the frequencies that `counts` imply.

    Small leaves lean most on their priors, which would otherwise shift the frequencies of rare
    categories. One factor for each category leaves the odds ratios between leaves as they were.
    """
    parameters, reach = network.parameters.copy(), network.path_weights()
    for leaves, positions in network.groups(Kind.CATEGORICAL):
        size = positions.shape[1]
        columns = np.unique(network.variables_of(leaves), return_inverse=True)[1].ravel()
        cells = (size * columns[:, None] + np.arange(size)).ravel()

        def margins(weighted: Floats, cells: Ints = cells, size: int = size) -> Floats:
            return np.bincount(cells, weighted.ravel()).reshape(-1, size)

        leaf, own, ones = parameters[positions], counts[positions], np.ones((size, 1))
        totals, weights = own @ ones, reach[leaves, None]
        # A leaf that has seen none of its column keeps its prior, and a column gets one more row.
        target = margins(weights * (own + 1e-9 * leaf) / (totals + 1e-9))
        observed = np.bincount(columns, totals.ravel())[:, None]
        target = (observed * target + margins(weights * leaf)) / (observed + 1)
        for _ in range(_MARGIN_STEPS):
            leaf *= (target / margins(weights * leaf))[columns]
            leaf /= leaf @ ones
        parameters[positions] = leaf
    return network.with_parameters(parameters)
