"""Better tree-model counts than the raw ones, for fits where the library makes the choices."""

import numpy as np

from treesketch.ragged import Floats, Ints, Ragged, starts_of
from treesketch.tree import Tree

_SCALING_ROUNDS = 20
_NEGLIGIBLE_SHRINKAGE = 0.05


class EdgeTables:
    """Each column's counts with its parent, and the categories that each cell belongs to."""

    def __init__(self, tree: Tree, sizes: Ints, counts: Ragged) -> None:
        self._counts, self._sizes = counts, sizes
        self._firsts = starts_of(sizes)
        self._column = np.repeat(np.arange(tree.size), counts.lengths)
        place = np.arange(len(self._column)) - counts.starts[self._column]
        line, value = np.divmod(place, sizes[self._column])
        self._own = self._firsts[self._column] + value
        # The root's one line stands for a category after all the others.
        self._parents = self._firsts[tree.parents][self._column] + line
        self._seen = np.bincount(self._own, counts.values) + 0.5
        self._totals = np.repeat(np.add.reduceat(self._seen, self._firsts[:-1]), sizes)

    def smoothed(self, backoff: float | None) -> Ragged:
        """Add 1 to each cell, or `backoff` on average, shared out as the column's values are."""
        shares = (self._seen / self._totals)[self._own]
        prior = 1.0 if backoff is None else backoff * self._sizes[self._column] * shares
        return Ragged(self._counts.starts, self._toward_uniform(self._counts.values + prior))

    def _toward_uniform(self, cells: Floats) -> Floats:
        """James-Stein shrinkage of the columns' margins, which keeps every odds ratio.

        It does nothing unless all margins are within noise of uniform, as a symmetric system's are,
        and there it removes about half of the parameters' noise.
        """
        uniform = 1 / np.repeat(self._sizes, self._sizes)
        margins = self._seen / self._totals
        distance = (self._totals * (margins - uniform) ** 2 / uniform).sum()
        freedom = int((self._sizes - 1).sum()) - 2
        if freedom <= _NEGLIGIBLE_SHRINKAGE * distance:
            return cells
        margins += freedom / max(distance, freedom) * (uniform - margins)
        lines = np.unique(self._column * (len(margins) + 1) + self._parents, return_inverse=True)[1]
        of_parents = np.append(margins, 1.0)[self._parents]
        for _ in range(_SCALING_ROUNDS):
            cells = cells * of_parents / np.bincount(lines, cells)[lines]
            cells *= (margins / np.bincount(self._own, cells))[self._own]
        return cells
