"""Spanning trees that are nearly as good as Chow-Liu's, so that a mixture's members differ."""

import numpy as np

from treesketch._util.ragged import Array
from treesketch.structure.spanning import spanning_tree_among
from treesketch.structure.tree import Tree

# Only each column's strongest partners are kept, so that memory is linear in the columns.
_PARTNERS = 32
_SCAN_CELLS = 2**22
_NOISE = 0.25


class BlurredTrees:
    """Draws maximum spanning trees of the mutual informations, each times a random factor."""

    def __init__(self, information: Array, best: Tree) -> None:
        width = self._width = len(information)
        count, step = min(_PARTNERS, width), max(1, _SCAN_CELLS // width)
        partners = [
            np.argpartition(information[start : start + step], -count)[:, -count:].copy()
            for start in range(0, width, step)
        ]
        # The best tree's edges keep the pairs connected.
        first = np.append(np.repeat(np.arange(width), count), best.children)
        second = np.append(np.concatenate(partners), best.parents[best.children])
        keys = np.unique(np.minimum(first, second) * width + np.maximum(first, second))
        self._pairs = np.divmod(keys, width)
        self._information = np.maximum(information[self._pairs], 0)

    def draw(self, generator: np.random.Generator) -> Tree:
        blurred = self._information * generator.lognormal(0, _NOISE, len(self._information))
        return Tree.of_edges(self._width, spanning_tree_among(self._width, *self._pairs, blurred))
