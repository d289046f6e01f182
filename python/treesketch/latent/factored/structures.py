"""The trees that a factored fit may use, learned from the columns' mutual information."""

import numpy as np

from treesketch._util.ragged import Floats
from treesketch.model.fitting import FitInput
from treesketch.model.resolution import fine_cells
from treesketch.structure.blurred_trees import BlurredTrees
from treesketch.structure.chow_liu import best_tree, information_beyond_chance
from treesketch.structure.hierarchy import linkage_tree
from treesketch.structure.tree import Tree

GIVEN, CHOW_LIU, HIERARCHY = "given tree", "Chow-Liu tree", "hierarchy"

# Pairs of number columns are counted on this many cells. More would add mostly noise.
_PAIR_CELLS = 16
# A given tree needs the pairs only to size its states, which is not worth their cost beyond this.
_MOST_PAIRED_COLUMNS = 2**14
# Of two columns that determine each other, one must still be paid for.
_EXPLAINED = 0.85
_UNPAIRED_SHARE = 0.5
_FEWEST_FOR_HIERARCHY = 8


class Structures:
    """`entropies` estimates what each column adds, given the one that tells most about it."""

    def __init__(self, fit: FitInput, given: Tree | None, entropies: Floats) -> None:
        self._trees = {} if given is None else {GIVEN: given}
        self._has_numbers = fit.schema.ordered_sizes.any()
        if given is not None and given.width > _MOST_PAIRED_COLUMNS:
            self.entropies = _UNPAIRED_SHARE * entropies
            return
        training = fine_cells(fit, _PAIR_CELLS).split.training
        information = information_beyond_chance(training, fit.progress)
        np.fill_diagonal(information, 0)
        self.entropies = np.maximum(entropies - _EXPLAINED * information.max(axis=1), 0)
        if given is None:
            best = self._trees[CHOW_LIU] = best_tree(information)
            self._blurred = BlurredTrees(information, best)
            if len(entropies) >= _FEWEST_FOR_HIERARCHY:
                self._trees[HIERARCHY] = linkage_tree(information, fit.schema.columns)

    @property
    def names(self) -> list[str]:
        return list(self._trees)

    def draw(self, name: str, member: int, generator: np.random.Generator) -> Tree:
        """The tree of a mixture's member. Later ones get trees near Chow-Liu's, if it is of labels.

        Between numbers, a link to any but the best neighbour loses more than the variety gains.
        """
        is_blurred = name == CHOW_LIU and member and not self._has_numbers
        return self._blurred.draw(generator) if is_blurred else self._trees[name]
