"""What factored tables need to know of each column by itself."""

from typing import NamedTuple

import numpy as np

from treesketch._util.ragged import Array, Floats, Ragged
from treesketch.structure.counting import pair_tables
from treesketch.table import Dataset
from treesketch.table.numbers import Numbers

# A category outside the order, such as a hole as an outcome, is beyond every kernel's reach.
_FAR_RANK = 100.0
_PRIOR_COUNT = 0.5
_MOST_STRETCH = 30


class Margins(NamedTuple):
    """Each column's distribution, and its categories' ranks (NaN if they have no order)."""

    probabilities: Ragged
    ranks: Floats

    @classmethod
    def of(cls, dataset: Dataset) -> "Margins":
        schema = dataset.schema
        columns = np.arange(len(schema.columns))
        starts, counts = pair_tables(dataset, np.full(len(columns), -1), columns)
        counts = counts + _PRIOR_COUNT
        totals = np.repeat(np.add.reduceat(counts, starts[:-1]), schema.sizes)
        probabilities = Ragged(starts, counts / totals)
        ranks = Ragged(starts, np.full(len(counts), np.nan))
        for k in np.flatnonzero(schema.ordered_sizes).tolist():
            numbers, ordered = schema.numbers[k], slice(schema.ordered_sizes[k])
            assert numbers is not None
            own = probabilities.at(k)[ordered]
            own[:] = numbers.cell_masses * own.sum()
            ranks.at(k)[:] = _FAR_RANK
            ranks.at(k)[ordered] = _stretched_ranks(numbers)
        return cls(probabilities, ranks.values)

    @property
    def is_ordered(self) -> Array:
        return ~np.isnan(self.ranks[self.probabilities.starts[:-1]])

    @property
    def entropies(self) -> Floats:
        starts, values = self.probabilities
        return np.add.reduceat(-values * np.log(values), starts[:-1])

    def with_hidden_nodes(self, count: int) -> "Margins":
        starts, values = self.probabilities
        starts = np.append(starts, starts[-1] + 1 + np.arange(count))
        ranks = np.append(self.ranks, np.full(count, np.nan))
        return Margins(Ragged(starts, np.append(values, np.ones(count))), ranks)


def _stretched_ranks(numbers: Numbers) -> Floats:
    """Each cell's rank, stretched so that kernels narrow in the tails and do not cross valleys."""
    masses, firsts = numbers.cell_masses, np.unique(numbers.piece_cells, return_index=True)[1]
    ends = np.append(
        numbers.starts[firsts].astype(np.float64), float(numbers.top) + (numbers.step > 0)
    )
    spacings, radius = np.diff(ends) / masses, max(1, len(masses) // 8)
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(spacings, radius, "edge"), 2 * radius + 1
    )
    usual = np.median(windows, axis=1)
    spans = masses * np.clip(spacings / np.maximum(usual, 1e-300), 1, _MOST_STRETCH)
    ranks = (np.cumsum(spans) - spans / 2) / spans.sum()
    stretched: Floats = np.arcsin(np.sqrt(ranks)) * (2 / np.pi)
    return stretched
