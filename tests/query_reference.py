"""Every query by brute force, on a distribution that is held as a dense array."""

import itertools

import numpy as np

import treesketch as ts

FITS = {
    fit.__name__: fit for fit in (ts.fit, ts.fit_graphical, ts.fit_latent, ts.fit_spn, ts.fit_ttns)
}


def enumerated(model):
    """exp(log_prob) of every row, with one axis for each column."""
    labels = list(model.categories.values())
    rows = np.array(list(itertools.product(*labels)), dtype=object)
    return np.exp(model.log_prob(rows)).reshape([len(own) for own in labels])


def given_codes(distribution, allowed):
    """The distribution with zeros outside the allowed codes of some axes, not renormalised."""
    for axis, codes in allowed.items():
        kept = np.isin(np.arange(distribution.shape[axis]), list(codes))
        distribution = np.moveaxis(np.moveaxis(distribution, axis, -1) * kept, -1, axis)
    return distribution


def given_row(distribution, row, ignoring=None):
    """As `given_codes`, for a row of codes whose NaN cells are unknown."""
    known = {k: [cell] for k, cell in enumerate(row) if not np.isnan(cell) and k != ignoring}
    return given_codes(distribution, known)


def margin(distribution, axes):
    joint = np.einsum(distribution, range(distribution.ndim), axes)
    return joint / joint.sum()


def surprise_of(chances, code):
    return -np.log(chances[chances <= chances[code] * (1 + 1e-9)].sum())


def assert_follows(codes, distribution):
    """A chi-squared test of rows of codes, five standard deviations wide."""
    cells = np.ravel_multi_index(np.asarray(codes, dtype=int).T, distribution.shape)
    expected = len(cells) * distribution.ravel() / distribution.sum()
    assert expected[cells].min() > 0
    seen = np.bincount(cells, minlength=distribution.size)
    common = expected > 5
    # The rare cells are pooled, which keeps the statistic close to its limit.
    seen, expected = (np.append(a[common], a[~common].sum()) for a in (seen, expected))
    statistic = ((seen - expected) ** 2 / np.maximum(expected, 1)).sum()
    assert statistic < len(seen) + 5 * np.sqrt(2 * len(seen))
