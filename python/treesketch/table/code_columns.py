"""Telling whole numbers that only name things, as zip codes do, from quantities."""

from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np

from treesketch._util.ragged import Array, Ints
from treesketch.table.binning import MOST_CELLS, equal_mass_cuts
from treesketch.table.grid import Grid
from treesketch.table.labels import MAX_CATEGORIES
from treesketch.table.links import Coded, coarse_codes, link_gain
from treesketch.table.numbers import Numbers, exact_values
from treesketch.table.schema import Schema
from treesketch.table.source import Source
from treesketch.table.units import PLAIN

# Whole numbers are codes if, beyond what their neighbourhood tells of some other column, their
# exact value tells a large gain more, or a significant one that exceeds the neighbourhood's own.
_LARGE_GAIN, _LEAST_GAIN, _STANDARD_ERRORS = 0.25, 0.005, 3
_NEIGHBOURHOOD = 4
_TREND = 0.6  # A correlation of codes.
_PARTNER_CELLS = 32
# Rows times pairs of columns that the search may read. Past it, only nearby columns are tried.
_MOST_WORK = 2**25
# A table with more candidates than this is an image or a signal.
_MOST_CANDIDATES = 64


def could_be_codes(quantity: Numbers, distinct: Array) -> bool:
    """For a column whose values recur, given all of them."""
    return bool(
        quantity.unit == PLAIN
        and quantity.step
        and 2 * _NEIGHBOURHOOD < len(distinct) < MAX_CATEGORIES
        and (distinct == np.rint(distinct)).all()
        and np.abs(distinct).max() < 2**63
    )


def find_codes(
    schema: Schema, candidates: Mapping[int, Array], sample: Source, counts: Ints | None
) -> dict[int, Numbers]:
    """Given each candidate's distinct values, a cell for each where another column needs it."""
    fewest = MOST_CELLS if len(candidates) > _MOST_CANDIDATES else 0
    described = {
        k: exact_values("codes", Grid(), values.astype(np.int64))
        for k, values in candidates.items()
        if len(values) > fewest
    }
    if not described:
        return {}
    cells = schema.encoder.encode(sample).rows.codes.unpack()
    exact = {k: Coded(each.encode(sample.part(k))[0], each.size) for k, each in described.items()}
    coarse = cache(lambda j: coarse_codes(schema, j, cells[j], _PARTNER_CELLS))
    reach = 2 + _MOST_WORK // (sample.size * len(exact))

    def partners(k: int) -> Iterator[Coded]:
        nearest = np.argsort(np.abs(np.arange(len(cells)) - k), kind="stable")
        for j in nearest[1 : 1 + reach].tolist():
            yield coarse(j)
            if j in exact:
                yield exact[j]

    return {k: each for k, each in described.items() if _matters(exact[k], partners(k), counts)}


def _matters(column: Coded, partners: Iterator[Coded], counts: Ints | None) -> bool:
    codes, size = column
    masses = np.bincount(codes, minlength=size + 1)[:size].astype(np.float64) + 0.5
    cuts = equal_mass_cuts(masses, min(size // _NEIGHBOURHOOD, MOST_CELLS))
    groups = np.searchsorted(cuts, np.arange(size), "right")
    neighbourhood = Coded(np.append(groups, size)[codes], size)
    by_value, by_order = [0.0], [0.0]
    for partner in partners:
        # Few values get a cell each in any case, so a trend is enough to keep them in order.
        if size <= MOST_CELLS and _has_trend(column, partner):
            return False
        gain = link_gain(column, partner, counts, groups)
        by_order.append(link_gain(neighbourhood, partner, counts).mean)
        if gain.mean > max(_LEAST_GAIN, _STANDARD_ERRORS * gain.error):
            by_value.append(gain.mean)
            if size > MOST_CELLS and gain.mean > min(_LARGE_GAIN, by_order[-1]):
                return True
    return max(by_value) > min(_LARGE_GAIN, max(by_order))


def _has_trend(a: Coded, b: Coded) -> bool:
    known = (a.codes < a.size) & (b.codes < b.size)
    if b.size <= 2 * _NEIGHBOURHOOD or not known.any():
        return False
    x, y = (each.codes[known] - each.codes[known].mean() for each in (a, b))
    return bool(abs(x @ y) > _TREND * np.sqrt((x @ x) * (y @ y)))
