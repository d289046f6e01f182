"""Statistics of a real column under a mixture, from those of its parts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from treesketch._util.ragged import Floats
from treesketch.model.distribution import Distribution, Statistic, with_values
from treesketch.table import Rows, Schema

# Halvings of the gap between the parts' own quantiles.
_BISECTIONS = 32
# The mixture's density is sampled at these quantiles of each part: 2% apart in the middle, and out
# to 1e-7 in the tails. Each costs a query of every part.
_LEVELS = 1 / (1 + np.exp(-np.sinh(np.linspace(-3.5, 3.5, 91))))


@dataclass(frozen=True)
class PooledReal:
    """One real column in some rows. `shares` are the parts' weights given the other cells."""

    schema: Schema
    parts: Sequence[Distribution]
    shares: Floats
    rows: Rows
    column: int

    def summary(self, statistic: Statistic, q: float) -> Floats:
        """As `Distribution._real_summary`, for this column."""
        if statistic == "quantile":
            return self._quantile(q)
        if statistic == "mode":
            return self._mode()
        if statistic == "surprise":
            return self._surprise()
        if statistic == "std":
            means = self._each("mean")
            return np.sqrt(
                self._average(self._each("std") ** 2 + (means - self._average(means)) ** 2)
            )
        return self._average(self._each(statistic))

    def _each(self, statistic: Statistic, q: float = 0.5, at: Floats | None = None) -> Floats:
        """Each part's own statistic, with the column's values replaced by `at`."""
        rows = self.rows if at is None else with_values(self.schema, self.rows, self.column, at)
        columns = np.array([self.column])
        return np.array(
            [part._real_summary(rows, columns, statistic, q)[:, 0] for part in self.parts]
        )

    def _average(self, values: Floats) -> Floats:
        total = (self.shares * np.where(self.shares > 0, values, 0.0)).sum(axis=0)
        return np.where(self.shares.any(axis=0), total, np.nan)

    def _quantile(self, q: float) -> Floats:
        own = np.where(self.shares > 0, self._each("quantile", q), np.nan)
        lows, highs = np.fmin.reduce(own), np.fmax.reduce(own)
        if not 0 < q < 1:
            return np.asarray(highs if q else lows)
        for _ in range(_BISECTIONS):
            middles = (lows + highs) / 2
            below = self._average(self._each("cdf", at=middles)) < q
            lows, highs = np.where(below, middles, lows), np.where(below, highs, middles)
        return np.asarray(highs)

    def _mode(self) -> Floats:
        points = np.concatenate([self._each("quantile", level) for level in _LEVELS])
        points = np.sort(np.concatenate([points, self._each("mode")]), axis=0)
        best, every = self._log_density(points).argmax(axis=0), np.arange(self.rows.size)
        # The peak is often at a cell's edge, between two of those points.
        low, high = (points[np.clip(best + by, 0, len(points) - 1), every] for by in (-2, 2))
        nearby = np.concatenate([points[None, best, every], np.linspace(low, high, 64)])
        return np.asarray(nearby[self._log_density(nearby).argmax(axis=0), every])

    def _log_density(self, points: Floats) -> Floats:
        """The mixture's, at each of several values for every row."""
        blank = with_values(self.schema, self.rows, self.column, np.nan)
        repeats = self.rows.take(np.tile(np.arange(self.rows.size), len(points)))
        rows, total = (
            with_values(self.schema, repeats, self.column, points.ravel()),
            np.zeros(points.shape),
        )
        for part, share in zip(self.parts, self.shares, strict=True):
            others = np.where(share > 0, part._log_prob(blank), 0.0)
            total += share * np.exp(part._log_prob(rows).reshape(points.shape) - others)
        return np.where(np.isnan(points), -np.inf, np.log(np.maximum(total, 1e-300)))

    def _surprise(self) -> Floats:
        values = np.asarray(self.rows.reals)[self.schema.encoder.real_columns.index(self.column)]
        points = np.array([self._each("quantile", level) for level in _LEVELS])
        densities = self._log_density(points.reshape(-1, self.rows.size)).reshape(points.shape)
        excess = densities - self._log_density(values[None])
        # Between two points, the log-density is taken to be linear in the level.
        low, high = np.minimum(excess[:-1], excess[1:]), np.maximum(excess[:-1], excess[1:])
        with np.errstate(invalid="ignore", divide="ignore"):  # For holes, and for flat stretches.
            no_likelier = np.where(high <= 1e-9, 1.0, np.clip(-low / (high - low), 0, 1))
        chances = self._average(np.tensordot(np.diff(_LEVELS), no_likelier, 1))
        # Beyond the levels, each part's own tail is the better guide.
        tails = self._average(np.exp(-self._each("surprise")))
        chances = np.where(chances > 100 * _LEVELS[0], chances, tails)
        return np.where(np.isnan(values), np.nan, -np.log(np.maximum(chances, 1e-300)))
