"""The most probable completion of a row, where max-product does not apply."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Array, Ints, starts_of
from treesketch.table import Rows

if TYPE_CHECKING:
    from treesketch.model.distribution import Distribution

# Up to this many completions, all are scored.
_MOST_ENUMERATED = 2**12
# Beyond that, the search draws this many rows, and climbs from the best few.
_DRAWS = 256
_CLIMBS = 8


def search_mode(model: Distribution, row: Rows, guesses: list[Rows]) -> Rows:
    """The best codes found, which are no worse than any of `guesses`. Reals stay as they are."""
    sizes, known = model._schema.sizes, row.codes.unpack().astype(np.uint16)
    holes = np.flatnonzero((known[:, 0] == sizes) & (sizes > 1))
    known[sizes == 1] = 0
    if (candidates := every_completion(known, sizes, holes)) is None:
        draws = model._complete(row.take(np.zeros(_DRAWS, dtype=np.int64)), 0)
        starts = np.concatenate([rows.codes.unpack() for rows in [*guesses, draws]], axis=1)
        best = _best(model, row, starts.astype(np.uint16), _CLIMBS)
        candidates = np.stack([_climb(model, row, start, holes) for start in best.T], axis=1)
    return _copies(row, _best(model, row, candidates, 1))


def every_completion(codes: Array, sizes: Ints, holes: Ints) -> Array | None:
    """One row's codes with each combination of values at `holes`, or None if those are too many."""
    if np.log2(sizes[holes]).sum() > math.log2(_MOST_ENUMERATED):
        return None
    every = np.repeat(codes, sizes[holes].prod(), axis=1)
    every[holes] = np.indices(sizes[holes].tolist()).reshape(len(holes), every.shape[1])
    return every


def _copies(row: Rows, codes: Array) -> Rows:
    """One copy of the row for each set of codes."""
    copies = row.take(np.zeros(codes.shape[1], dtype=np.int64))
    return copies._replace(codes=_core.Codes(row.codes.sizes, codes))


def _best(model: Distribution, row: Rows, codes: Array, count: int) -> Array:
    """The rows of `codes` that score highest, each score once."""
    scores = model._log_prob(_copies(row, codes))
    return codes[:, np.unique(-scores, return_index=True)[1][:count]]


def _climb(model: Distribution, row: Rows, codes: Array, holes: Ints) -> Array:
    """Change the cells at `holes` until no change of one cell makes the row more probable."""
    sizes, generator = model._schema.sizes, np.random.default_rng(0)
    starts, owners = starts_of(sizes[holes])[:-1], np.repeat(np.arange(len(holes)), sizes[holes])
    while True:
        (chances,) = model._leave_one_out(_copies(row, codes[:, None]), holes)
        modes = np.lexsort((-chances, owners))[starts]
        ratios = chances[starts + codes[holes]] / chances[modes]
        improvable = np.argsort(ratios)[: np.count_nonzero(ratios < 1 - 1e-9)]
        # Trying 1, 2, 4, ... changes together keeps the steps few on a wide table. The best ones
        # are often neighbours that spoil each other, so random ones are tried too.
        orders = improvable, generator.permutation(improvable)
        powers = range(len(improvable).bit_length())
        subsets = [order[: 2**power] for order in orders for power in powers]
        trials = np.repeat(codes[:, None], len(subsets) + 1, axis=1)
        for changed, trial in zip(subsets, trials.T[1:], strict=True):
            trial[holes[changed]] = (modes - starts)[changed]
        best = _best(model, row, trials, 1)[:, 0]
        if np.array_equal(best, codes):
            return codes
        codes = best
