"""Spanning trees that are nearly as good as Chow-Liu's, so that a mixture's members differ."""

import numpy as np

from treesketch._util.ragged import Array
from treesketch.structure.spanning import spanning_tree_among, strongest_pairs
from treesketch.structure.tree import Tree

# Only each column's strongest partners are kept, so that memory is linear in the columns.
_PARTNERS = 32
_NOISE = 0.25


class BlurredTrees:
    """Draws maximum spanning trees of the mutual informations, each times a random factor."""

    def __init__(self, information: Array, best: Tree) -> None:
        self._width = len(information)
        # The best tree's edges keep the pairs connected.
        edges = best.children, best.parents[best.children]
        self._pairs = strongest_pairs(information, _PARTNERS, edges)
        self._information = np.maximum(information[self._pairs], 0)

    def draw(self, generator: np.random.Generator) -> Tree:
        blurred = self._information * generator.lognormal(0, _NOISE, len(self._information))
        return Tree.of_edges(self._width, spanning_tree_among(self._width, *self._pairs, blurred))
