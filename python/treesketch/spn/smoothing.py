"""The priors that keep a network's parameters away from the extremes of few rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from treesketch._util.ragged import Array, Floats, Ints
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
_LIMIT_RANGES = 2
# The prior of a leaf on ordered cells is its own kernel estimate, worth this many rows a cell.
_ROWS_PER_CELL = 2
# The kernel's width, as a share of Silverman's. Mixing several trees smooths too.
_WIDTH = 0.7
# Rows of the slice above that widen the kernel, and that keep far cells possible.
_SPREAD_ROWS, _PARENT_ROWS = 0.1, 0.5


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
    #: The least and greatest cell that EM uses of each real column. Others count as missing.
    limits: tuple[Floats, Floats] | None = None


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


def real_limits(sample: Rows) -> tuple[Floats, Floats] | None:
    """Far outside a sample's range. A network made from it has no leaf to spare for such a cell."""
    if sample.reals is None:
        return None
    low, high = (end.reduce(sample.reals, axis=1, keepdims=True) for end in (np.fmin, np.fmax))
    return low - _LIMIT_RANGES * (high - low), high + _LIMIT_RANGES * (high - low)


def default_smoothing(
    network: Network, counts: Floats, priors: Floats, ordered_sizes: Ints, floors: Floats
) -> Smoothing:
    """For a learned tree, from the whole `counts` in its leaves and the slices' `priors` above."""
    variables = network.links[network.link_offsets[:-1]]
    is_leaf = network.kinds == Kind.CATEGORICAL
    ordered = np.where(is_leaf, ordered_sizes[variables * is_leaf], 0)
    is_wide = is_leaf & (ordered == 0) & (network.parameter_counts > _FEW_CATEGORIES)
    if not (is_wide.any() or ordered.any()):
        return Smoothing(DEFAULT_ROWS, priors, floors, learns_correlations=True)
    rows = np.where(is_wide, _estimated_rows(network, is_wide, counts, priors), DEFAULT_ROWS)
    rows, priors = np.where(ordered, _ROWS_PER_CELL * ordered, rows), priors.copy()
    for k in np.flatnonzero(ordered_sizes):
        leaves = np.flatnonzero(is_leaf & (variables == k))
        size = network.parameter_counts[leaves[0]]
        positions = network.parameter_offsets[leaves, None] + np.arange(size)
        priors[positions] = _along_order(counts[positions], priors[positions], ordered_sizes[k])
    return Smoothing(np.repeat(rows, network.parameter_counts), priors, floors, True)


def _along_order(counts: Floats, priors: Floats, ordered: int) -> Floats:
    """Kernel estimates for the leaves of one number column, whose first cells are `ordered`.

    What is smoothed is a leaf's ratio to the whole column, so that a heavy cell stays heavy.
    """
    own, cells = counts[:, :ordered], np.arange(ordered)
    column, totals = own.sum(axis=0) + 1 / ordered, own.sum(axis=1)
    blend = own + _SPREAD_ROWS * priors[:, :ordered]
    blend /= blend.sum(axis=1, keepdims=True)
    variances = np.maximum(blend @ cells**2 - (blend @ cells) ** 2, 1e-4)
    widths = _WIDTH * np.sqrt(variances) * np.maximum(totals, 1) ** -0.2
    steps, smooth = np.rint(2 * np.log2(widths)), counts.copy()
    for step in np.unique(steps):
        kernel = np.exp(-0.5 * ((cells[:, None] - cells) / 2 ** (step / 2)) ** 2)
        smooth[steps == step, :ordered] = (own[steps == step] / (kernel @ column)) @ kernel * column
    smooth += _PARENT_ROWS * priors
    smooth /= smooth.sum(axis=1, keepdims=True)
    return smooth


def _estimated_rows(network: Network, is_wide: Array, counts: Floats, priors: Floats) -> Floats:
    """The rows of prior for each node that `is_wide`, a leaf of a column of many categories.

    Each column gets the amount that best predicts each of its cells from the other cells of the
    same leaf, by Minka's fixed-point iteration.
    """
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
    return rows[variables]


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
            return np.bincount(cells, weighted.ravel()).reshape(-1, size).astype(np.float64)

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
