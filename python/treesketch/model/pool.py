"""The primitives of a weighted sum of distributions."""

from collections.abc import Mapping, Sequence

import numpy as np

from treesketch import _core
from treesketch._util.arguments import native_seed
from treesketch._util.ragged import Floats, Ints
from treesketch.model.distribution import (
    Distribution,
    Statistic,
    by_column,
    draw,
    pieces,
    with_codes,
    with_values,
)
from treesketch.model.mode_search import search_mode
from treesketch.model.pooled_reals import PooledReal
from treesketch.table import Rows

# A row's separate modes are kept if they are at most this many nats less probable, together, than
# one part's fills. They are right more often, but need not fit together.
_MOST_MISFIT = 1.0
# About how many values of a real cell are scored, to find its mode or its surprise.
_COPIES_OF_A_ROW = 256


def mix(log_probs: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """From each member's log-probabilities, the mixture's and each member's share of it.

    The first axis runs over the members. The shares of an impossible row are zeros.
    """
    with np.errstate(divide="ignore"):
        best = np.nan_to_num(log_probs.max(axis=0), neginf=0.0)
        joint = (log_probs - best) + np.log(weights).reshape(-1, *[1] * (log_probs.ndim - 1))
        largest = np.nan_to_num(joint.max(axis=0), neginf=0.0)
        shares = np.exp(joint - largest)
        totals = shares.sum(axis=0)
        return best + largest + np.log(totals), shares / np.maximum(totals, 1.0)


class Pool(Distribution):
    """A row comes from `parts[i]` with the chance `weights[i]`.

    The weights are positive. The parts share one schema.
    """

    def __init__(self, parts: Sequence[Distribution], weights: Floats) -> None:
        self._schema, self._parts, self._weights = parts[0]._schema, parts, weights

    @property
    def _may_be_zero(self) -> bool:
        return all(part._may_be_zero for part in self._parts)

    def _scores(self, rows: Rows) -> Floats:
        return np.array([part._log_prob(rows) for part in self._parts])

    def _shares(self, rows: Rows) -> Floats:
        return mix(self._scores(rows), self._weights)[1]

    def _log_prob(self, rows: Rows) -> Floats:
        return mix(self._scores(rows), self._weights)[0]

    def _posteriors(self, rows: Rows, columns: Ints) -> Floats:
        return self._pooled_posteriors(rows, columns, self._shares(rows))

    def _pooled_posteriors(self, rows: Rows, columns: Ints, shares: Floats) -> Floats:
        total = np.zeros((rows.size, self._schema.sizes[columns].sum()))
        for part, share in zip(self._parts, shares, strict=True):
            distributions = part._posteriors(rows, columns)
            distributions[share == 0] = 0
            distributions *= share[:, None]
            total += distributions
        return total

    def _leave_one_out(self, rows: Rows, columns: Ints) -> Floats:
        each = (part._leave_one_out(rows, columns) for part in self._parts)
        mixed = _core.mix_left_out(rows.codes, columns, each, self._shares(rows))
        # That divides by each part's chance of the cell, which fails where one rules it out.
        failed = np.flatnonzero(np.isnan(mixed.sum(axis=1)))
        if len(failed):
            mixed[failed] = super()._leave_one_out(rows.take(failed), columns)
        return mixed

    def _complete(self, rows: Rows, seed: int) -> Rows:
        generator = np.random.default_rng(seed)
        chosen = draw(self._shares(rows).T, generator)
        codes, reals = rows.codes.unpack(), None if rows.reals is None else rows.reals.copy()
        for i, part in enumerate(self._parts):
            picked = np.flatnonzero(chosen == i)
            drawn = part._complete(rows.take(picked), native_seed(generator))
            codes[:, picked] = drawn.codes.unpack()
            if reals is not None:
                reals[:, picked] = drawn.reals
        return with_codes(rows, codes)._replace(reals=reals)

    def _fill(self, rows: Rows, columns: Ints) -> Rows:
        """Each hole at its own mode where those fit together, and else one part's fills."""
        sizes, codes = self._schema.sizes, rows.codes.unpack()
        for where, piece in pieces(rows, sizes[columns].sum()):
            shares = self._shares(piece)
            parts = by_column(self._pooled_posteriors(piece, columns, shares), sizes[columns])
            modes, fills = piece.codes.unpack(), piece.codes.unpack()
            modes[columns] = [distributions.argmax(axis=1) for distributions in parts]
            for i, part in enumerate(self._parts):
                picked = np.flatnonzero(shares.argmax(axis=0) == i)
                fills[:, picked] = part._fill(piece.take(picked), columns).codes.unpack()
            differing = np.flatnonzero((modes != fills).any(axis=0))
            of_modes, of_fills = (
                self._log_prob(with_codes(piece, candidate).take(differing))
                for candidate in (modes, fills)
            )
            misfits = differing[of_modes < of_fills - _MOST_MISFIT]
            modes[:, misfits] = fills[:, misfits]
            codes[:, where] = modes
        return with_codes(rows, codes)

    def _mode(self, row: Rows) -> Rows:
        possible = np.flatnonzero(self._shares(row)).tolist()
        guesses = [self._parts[i]._mode(row) for i in possible]
        if row.reals is None:
            return search_mode(self, row, guesses)
        # From the best part's mode, each real cell and then the labels move given all else.
        best = max(guesses, key=lambda guess: self._log_prob(guess)[0])
        for k in np.compress(np.isnan(row.reals[:, 0]), self._schema.encoder.real_columns).tolist():
            mode = self._real_summary(best, np.array([k]), "mode")[0]
            moved = with_values(self._schema, best, k, mode)
            best = max([best, moved], key=lambda guess: self._log_prob(guess)[0])
        return search_mode(self, row._replace(reals=best.reals), [best])

    def _real_summary(
        self, rows: Rows, columns: Ints, statistic: Statistic, q: float = 0.5
    ) -> Floats:
        summary = np.empty((rows.size, len(columns)))
        for where, piece in pieces(rows, _COPIES_OF_A_ROW * len(self._schema.columns)):
            for i, k in enumerate(columns.tolist()):
                shares = self._shares(with_values(self._schema, piece, k, np.nan))
                pooled = PooledReal(self._schema, self._parts, shares, piece, k)
                summary[where, i] = pooled.summary(statistic, q)
        return summary

    def _restricted(
        self, weights: Mapping[int, Floats], ranges: Mapping[int, tuple[float, float]]
    ) -> tuple[Distribution, float]:
        parts, logs = zip(*(part._restricted(weights, ranges) for part in self._parts), strict=True)
        log_probability, shares = mix(np.array(logs), self._weights)
        kept = np.flatnonzero(shares).tolist()
        if not kept:
            return self, -np.inf
        return Pool([parts[i] for i in kept], shares[kept]), float(log_probability)
