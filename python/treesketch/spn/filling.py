"""Likely values for the holes of a row, which must also be likely together."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Array, Floats, Ints
from treesketch.model.distribution import with_codes
from treesketch.spn.network import reals_of
from treesketch.table import Rows

Scorer = Callable[[Rows], Floats]

_BLOCK_CELLS = 2**22
# Modes clash if they make the row this much less likely, in nats, than the modes along one path
# do. Harmless differences add up over many holes, so each expected error widens the margin. A
# narrower one refills more rows, which costs time and accuracy.
_CLASH, _CLASH_PER_ERROR = 2.0, 0.25
_MOST_ROUNDS = 8


def fill(circuit: _core.CompiledSpn, score: Scorer, rows: Rows, columns: Ints) -> Rows:
    """The rows with the holes of the categorical `columns` filled."""
    sizes, codes = rows.codes.sizes, rows.codes.unpack()
    open_rows = np.flatnonzero((codes[columns] == sizes[columns, None]).any(axis=0))
    step = max(512, _BLOCK_CELLS // len(sizes))
    for start in range(0, len(open_rows), step):
        block = open_rows[start : start + step]
        codes[:, block] = _filled_codes(circuit, score, rows.take(block), columns)
    return with_codes(rows, codes)


def _filled_codes(circuit: _core.CompiledSpn, score: Scorer, rows: Rows, columns: Ints) -> Array:
    """Each hole takes its own mode, which is right most often, unless the modes clash.

    A row where they do keeps its surest modes, and fills the rest given those. After a few such
    rounds it takes the modes along one path through the network, which always fit together.
    """
    sizes, result = rows.codes.sizes, rows.codes.unpack()
    pending = np.arange(rows.size)
    for round_number in range(1, _MOST_ROUNDS + 1):
        *found, doubts = circuit.fills(rows.codes, reals_of(rows), columns)
        doubts = doubts.reshape(len(sizes), -1)
        mode_scores, path_scores = (score(rows._replace(codes=codes)) for codes in found)
        clash = mode_scores < path_scores - _CLASH - _CLASH_PER_ERROR * doubts.sum(axis=0)
        by_mode, by_path = (codes.unpack() for codes in found)
        result[:, pending] = np.where(clash, by_path, by_mode)
        if round_number == _MOST_ROUNDS or not clash.any():
            break
        known = rows.codes.unpack()[:, clash]
        surest = _surest(np.where(by_mode[:, clash] != known, doubts[:, clash], np.inf))
        kept = np.where(surest, by_mode[:, clash], known)
        rows, pending = with_codes(rows.take(np.flatnonzero(clash)), kept), pending[clash]
    return result


def _surest(doubts: Floats) -> Array:
    """In each column of `doubts`, the smallest entries, as many as add up to less than 0.9.

    By the union bound, modes with those chances of being wrong are all right a tenth of the time.
    """
    order = np.argsort(doubts, axis=0, kind="stable")
    taken = np.cumsum(np.take_along_axis(doubts, order, axis=0), axis=0) < 0.9
    taken[0] = True
    surest = np.empty_like(taken)
    np.put_along_axis(surest, order, taken, axis=0)
    return surest
