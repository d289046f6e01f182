"""How much each factor is smoothed, tuned on held-out rows while EM runs."""

import numpy as np

from treesketch._util.ragged import Array, Floats
from treesketch.latent.factored.shape import FactoredShape

# The settings, in the core's order: the prior counts of a transition's row and of an emission, the
# emission's kernel width, and the prior count and kernel width of a link.
_START = np.array([0.3, 0.08, 0.06, 0.2, 0.04])
_LEAST = np.array([0.01, 0.01, 0.004, 0.001, 0.004])
_MOST = np.array([1e3, 1e3, 2.0, 1e4, 2.0])
_STEP = 1.5
# In a wider table, held-out rows say too little of one column, and like columns share a setting.
_MOST_TUNED_APART = 40


class Tuner:
    """Each epoch proposes one step for every setting, and takes it or half a step back."""

    def __init__(self, shape: FactoredShape, is_ordered: Array) -> None:
        size, is_linked = shape.tree.size, shape.is_linked
        is_smooth_link = is_linked & (is_ordered | is_ordered[shape.tree.parents])
        self._is_used = np.column_stack(
            [shape.own_states > 0, shape.sizes > 1, is_ordered, is_linked, is_smooth_link]
        )
        if shape.tree.width <= _MOST_TUNED_APART:
            pools = np.arange(size)
        else:
            pools = np.unique(np.where(is_ordered, 0, shape.sizes), return_inverse=True)[1]
        # All transitions share one setting.
        self._pools = np.column_stack(
            [np.zeros(size, np.int64), *[1 + 4 * pools + i for i in range(4)]]
        )
        self._directions = np.full(self._is_used.shape, -1.0)
        self.settings: Floats = np.tile(_START, (size, 1))

    def proposal(self) -> Floats:
        proposed: Floats = self.settings * _STEP ** (self._directions * self._is_used)
        return proposed

    def learn(self, gains: Floats) -> None:
        """Take in what each setting's proposal gained."""
        pooled = np.bincount(self._pools.ravel(), gains.ravel())[self._pools]
        moves = self._directions * np.select([pooled > 0, pooled < 0], [1.0, -0.5])
        self.settings = np.clip(self.settings * _STEP**moves, _LEAST, _MOST)
        self._directions[pooled < 0] *= -1
