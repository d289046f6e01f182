"""Latent trees with dense tables, as candidates for the fits that choose among models."""

from functools import partial

import numpy as np

from treesketch._util.jobs import Jobs
from treesketch._util.ragged import Array
from treesketch.latent.budget import Budget
from treesketch.latent.model import LatentTree
from treesketch.latent.search import Found, Search
from treesketch.latent.starts import tree_start
from treesketch.model.candidate import Candidate
from treesketch.model.fitting import FitInput
from treesketch.model.resolution import plain_cells
from treesketch.structure.blurred_trees import BlurredTrees
from treesketch.structure.chow_liu import best_tree, information_beyond_chance
from treesketch.structure.tree import Tree
from treesketch.table import Dataset

# The sketch's later rounds compare all pairs of columns, which must then be few.
_MOST_PAIRED_FEATURES = 8192
# With this many rows for each category of each column, the choice of a tree cannot overfit.
_ROWS_PER_CATEGORY = 50


class DenseFit:
    """What the `trees` trees of one fit share: rows, a budget, and the columns' mutual information.

    Several threads may ask for candidates at once, each with its own generator. `fit` is the
    one that was given, with its number columns at the resolution that plain tables can afford.
    """

    def __init__(
        self, fit: FitInput, effort: float = 1.0, trees: int = 1, jobs: Jobs | None = None
    ) -> None:
        self.fit, self._budget, self._jobs = plain_cells(fit), Budget(effort, trees), jobs or Jobs()
        self._is_narrow = self.fit.schema.sizes.sum() <= _MOST_PAIRED_FEATURES
        self._information: Array | None = None
        self._chow_liu: Tree | None = None

    def learn_trees(self, root: int = 0) -> list[Tree]:
        """Chow-Liu's tree, and then blurred ones to make up the number."""
        with self.fit.stopwatch.stage("tree"):
            information = information_beyond_chance(self._tree_rows, self.fit.progress)
            self._information = information if self._is_narrow else None
            best = self._chow_liu = best_tree(information, root=root)
            if self._budget.trees == 1:
                return [best]
            blurred = BlurredTrees(information, best)
            return [best, *map(blurred.draw, self.fit.generator.spawn(self._budget.trees - 1))]

    def candidates(
        self, tree: Tree, states: int | None = None, generator: np.random.Generator | None = None
    ) -> list[Candidate]:
        """The tree model, the best counted models, and the winner of EM's race, where each ran.

        Whoever asks for a number of `states` gets only the model that was trained with them.
        """
        search = self.search(tree, generator)
        if states is None:
            return [self.candidate(search, found) for found in search.automatic()]
        return [self.candidate(search, search.with_states(np.full(tree.size, states)))]

    def search(self, tree: Tree, generator: np.random.Generator | None = None) -> Search:
        generator = generator or self.fit.generator
        return Search(self.fit, tree, self._pair_information, self._budget, self._jobs, generator)

    def candidate(self, search: Search, found: Found) -> Candidate:
        finish = partial(self.finished, found, search.scores)
        log_probs = self.fit.split.held_out.scored(found.log_probs)
        return Candidate(found.name, log_probs, found.parameters, finish)

    def finished(self, found: Found, scores: dict[str, float]) -> LatentTree:
        """The model with all rows in its counts. `scores` are those of everything tried."""
        fit, tree = self.fit, found.tables.layout.tree
        lacked_rows = fit.split.rest is not None and self._tree_rows is not fit.dataset
        if found.name == "tree" and tree is self._chow_liu and lacked_rows:
            # Nothing else rests on this tree, so it too can have the held-out rows.
            tree = best_tree(information_beyond_chance(fit.dataset, progress=False), root=tree.root)
            tables = tree_start(fit.dataset, tree)
        else:
            tables = found.refit()
        held_out = fit.split.held_out
        within = held_out.mean(held_out.scored(np.zeros(held_out.size)))
        report = fit.report(
            start=found.name,
            states=int(tables.layout.states.max()),
            held_out_log_likelihood=scores[found.name] + within,
            candidates={name: score + within for name, score in scores.items()},
            history=[score + within for score in found.history or [scores[found.name]]],
            held_out_rows=held_out.size,
        )
        return LatentTree._of(fit.schema, *tables, report)

    @property
    def _tree_rows(self) -> Dataset:
        """The rows that choose the tree: held-out ones too, where they cannot flatter its score."""
        fit, is_long = (
            self.fit,
            self.fit.dataset.mass >= _ROWS_PER_CATEGORY * self.fit.schema.sizes.sum(),
        )
        return fit.dataset if is_long and fit.split.rest is not None else fit.split.training

    def _pair_information(self) -> Array | None:
        if self._information is None and self._is_narrow:
            self._information = information_beyond_chance(self.fit.split.training, progress=False)
        return self._information
