"""A Gaussian in d dimensions as d + 1 of its own draws and a few bits (Lemma 15).

The draws span a frame in which the mean and the covariance factor are of order one whatever
their scale and location, so a bounded grid can hold them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treesketch._util.ragged import Floats
from treesketch.spn.codecs.bits import bits_for
from treesketch.spn.network import join_gaussians, split_gaussians
from treesketch.spn.overlap import gaussian_gap


@dataclass(frozen=True)
class GaussianCodec:
    """The scheme for one dimension and one total variation ε."""

    dimension: int
    epsilon: float

    @property
    def point_count(self) -> int:
        """The draws in a message."""
        return self.dimension + 1

    @property
    def digit_count(self) -> int:
        """The grid coordinates in a message: the mean's, then a triangular factor's."""
        return self.dimension * (self.dimension + 3) // 2

    @cached_property
    def step(self) -> float:
        """The grid's spacing. A whitened frame's norm is almost always below 2√d + 3."""
        frame_norm = 2 * math.sqrt(self.dimension) + 3
        return 2 * self.epsilon / (frame_norm * math.sqrt(self.digit_count))

    @cached_property
    def reach(self) -> int:
        """The grid's steps on each side of zero."""
        return math.ceil(6 * math.sqrt(self.dimension) / self.step)

    @property
    def base(self) -> int:
        """The values that one digit can take."""
        return 2 * self.reach + 1

    @property
    def bits(self) -> int:
        """The bits in a message."""
        return self.digit_count * bits_for(self.base)

    def encode(self, parameters: Floats, points: Floats) -> list[int] | None:
        """The digits that, with `points`, decode to within ε; None if these points cannot."""
        mean, covariance = split_gaussians(parameters)
        centre, frame = _frame(points)
        try:
            offset = np.linalg.solve(frame, (mean - points[0]) - centre)
            root = np.linalg.solve(frame, np.linalg.cholesky(covariance))
            factor = np.linalg.qr(root.T).R.T
        except np.linalg.LinAlgError:
            return None
        factor = factor * np.sign(np.diagonal(factor))
        multipliers = np.rint(np.append(offset, factor[np.tril_indices(len(mean))]) / self.step)
        if not (np.abs(multipliers) <= self.reach).all():
            return None
        digits = [int(multiplier) + self.reach for multiplier in multipliers]
        decoded = self.decode(points, digits)
        if decoded is None or gaussian_gap(parameters, decoded).variation > self.epsilon:
            return None
        return digits

    def decode(self, points: Floats, digits: list[int]) -> Floats | None:
        """A Gaussian's parameters, or None if the message describes a degenerate one."""
        values = np.array([digit - self.reach for digit in digits], np.float64) * self.step
        factor = np.zeros((self.dimension, self.dimension))
        factor[np.tril_indices(self.dimension)] = values[self.dimension :]
        with np.errstate(over="ignore", invalid="ignore"):
            centre, frame = _frame(points)
            # The anchor comes last, so that a far location does not swamp the small terms.
            mean = points[0] + (centre + frame @ values[: self.dimension])
            root = frame @ factor
            covariance = root @ root.T
        parameters = join_gaussians(mean, covariance)
        if (np.diagonal(factor) <= 0).any() or not np.isfinite(parameters).all():
            return None
        try:
            np.linalg.cholesky(covariance)
        except np.linalg.LinAlgError:
            return None
        return parameters


def _frame(points: Floats) -> tuple[Floats, Floats]:
    """The points' mean, relative to the first, and their Helmert contrasts as columns.

    For draws from N(μ, Σ), the contrasts are independent draws from N(0, Σ).
    """
    offsets = points - points[0]
    j = np.arange(1, len(points))[:, None]
    contrasts = (np.cumsum(offsets, axis=0)[:-1] - j * offsets[1:]) / np.sqrt(j * (j + 1))
    return offsets.mean(axis=0), contrasts.T
