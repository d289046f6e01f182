"""Mutual information where one column's value decides whether another's is missing.

The rows that have both cells are then a biased sample, and may hide a strong link.
"""

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Array, Floats, Ints, Ragged, starts_of
from treesketch.structure.counting import pair_tables
from treesketch.structure.spanning import strongest_pairs
from treesketch.table import Dataset

# Each column's strongest pairs are checked, up to this many cells in all of their tables.
_PARTNERS, _MOST_CELLS = 8, 2**22
# A table needs this many rows for each of its cells to be reweighted.
_ROWS_PER_CELL = 5
# The complete rows are biased if Pearson's statistic exceeds twice the number of labels by this.
_SIGNIFICANT = 25


def correct_for_holes(information: Array, dataset: Dataset, labels: Ragged) -> None:
    """Reweight, in place, the pairs whose complete rows are biased. `labels` are label counts.

    A row with one of the two cells is shared out as the complete rows with that value are. That is
    one step of EM, and the maximum likelihood if only one of the columns has holes.
    """
    sizes, known = dataset.schema.sizes, np.add.reduceat(labels.values, labels.starts[:-1])
    has_holes = known < dataset.mass * (1 - 1e-9)
    if len(sizes) < 3 or not has_holes.any():
        return
    first, second = _pairs_to_check(information, sizes, has_holes)
    if not len(first):
        return
    complete = pair_tables(dataset, first, second)
    pair = np.repeat(np.arange(len(first)), complete.lengths)
    codes = np.divmod(np.arange(len(pair)) - complete.starts[pair], sizes[second][pair])
    rows = np.bincount(pair, complete.values)
    factors, is_biased = np.ones(len(pair)), np.zeros(len(first), dtype=bool)
    for columns, code in zip((first, second), codes, strict=True):
        starts = starts_of(sizes[columns])
        owner = np.repeat(np.arange(len(first)), sizes[columns])
        every = labels.values[np.arange(starts[-1]) + (labels.starts[columns] - starts[:-1])[owner]]
        paired = np.bincount(starts[pair] + code, complete.values)
        factors += _ratio(every - paired, paired)[starts[pair] + code]
        share = _ratio(rows, known[columns])[owner]
        pearson = _ratio((paired - share * every) ** 2, share * (1 - share) * every)
        is_biased |= np.bincount(owner, pearson) > 2 * sizes[columns] + _SIGNIFICANT

    reweighted = Ragged(complete.starts, complete.values * factors)
    after, before = (_core.table_information(each, sizes[first]) for each in (reweighted, complete))
    # Unequal weights leave fewer effective rows, and so more information by chance.
    totals, squares = (np.bincount(pair, complete.values * factors**power) for power in (1, 2))
    freedom = (sizes[first] - 1.0) * (sizes[second] - 1)
    chance = freedom / 2 * (_ratio(squares, totals**2) - _ratio(np.ones(len(rows)), rows))
    gains = (after - before - chance) * (is_biased & (rows >= _ROWS_PER_CELL * complete.lengths))
    information[first, second] += gains
    information[second, first] += gains


def _pairs_to_check(information: Array, sizes: Ints, has_holes: Array) -> tuple[Ints, Ints]:
    first, second = strongest_pairs(information, _PARTNERS)
    wanted = np.flatnonzero((first != second) & (has_holes[first] | has_holes[second]))
    cells = sizes[first[wanted]].astype(np.int64) * sizes[second[wanted]]
    order = np.argsort(cells, kind="stable")
    kept = wanted[order[np.cumsum(cells[order]) <= _MOST_CELLS]]
    return first[kept], second[kept]


def _ratio(numerators: Array, denominators: Array) -> Floats:
    """0 where the denominator is, to within rounding."""
    zeros = np.zeros(len(numerators))
    return np.divide(numerators, denominators, out=zeros, where=denominators > 1e-6)
