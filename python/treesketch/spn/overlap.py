"""Upper bounds on the distance between two distributions, and how mixtures and products carry them.

Two bounds travel together: on the total variation 1 - ∫min(f, g), which is tight for
mixtures, and on the squared Hellinger distance 1 - ∫√(fg), which is tight for products.
Both min(x, y) and √(xy) are superadditive and supermultiplicative, which is the whole proof.
Distances are stored rather than overlaps, so that tiny ones survive rounding.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from treesketch._util.ragged import Floats
from treesketch.spn.network import split_gaussians


class Gap(NamedTuple):
    """Entrywise upper bounds on two distances."""

    variation: Floats
    hellinger: Floats


NO_GAP = Gap(np.zeros(()), np.zeros(()))


def mixture_gap(weights: Floats, other_weights: Floats, parts: Gap = NO_GAP) -> Gap:
    """Between mixtures, along the last axis, of parts that are `parts` apart.

    With no gap between the parts, this is the exact distance of two categorical distributions.
    """
    roots, other_roots = np.sqrt(weights), np.sqrt(other_weights)
    shared = np.minimum(weights, other_weights)
    variation = np.abs(weights - other_weights) / 2 + shared * parts.variation
    hellinger = (roots - other_roots) ** 2 / 2 + roots * other_roots * parts.hellinger
    return _tightened(variation.sum(axis=-1), hellinger.sum(axis=-1))


def product_gap(factors: Gap) -> Gap:
    """Between products, along the first axis, of factors that are `factors` apart."""
    with np.errstate(divide="ignore"):
        variation, hellinger = (-np.expm1(np.log1p(-gaps).sum(axis=0)) for gaps in factors)
    return _tightened(variation, hellinger)


def gaussian_gap(parameters: Floats, other_parameters: Floats) -> Gap:
    """Between Gaussians, from their Bhattacharyya distance in the first one's whitened frame."""
    mean, covariance = split_gaussians(parameters)
    other_mean, other_covariance = split_gaussians(other_parameters)
    whiten = np.linalg.inv(np.linalg.cholesky(covariance))
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        change = whiten @ (other_covariance - covariance) @ np.swapaxes(whiten, -1, -2)
        stretch, axes = np.linalg.eigh(np.nan_to_num(change, nan=1e150).clip(-1e150, 1e150))
        stretch = np.maximum(stretch, -1)
        shift = (np.swapaxes(axes, -1, -2) @ whiten @ (other_mean - mean)[..., None])[..., 0]
        distance = shift**2 / (8 + 4 * stretch) + np.log1p(stretch**2 / (4 + 4 * stretch)) / 4
    hellinger = -np.expm1(-distance.sum(axis=-1))
    return _tightened(np.ones_like(hellinger), hellinger)


def _tightened(variation: Floats, hellinger: Floats) -> Gap:
    """Let each bound improve the other: H² ≤ TV ≤ √(H²(2 - H²))."""
    hellinger = np.fmin(hellinger, 1)
    variation = np.minimum(variation, np.sqrt(hellinger * (2 - hellinger)))
    return Gap(variation, np.minimum(hellinger, variation))
