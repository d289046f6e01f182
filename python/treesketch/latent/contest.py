"""Dense and factored trees side by side: which are worth training on a table, and how far."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import islice
from operator import attrgetter

import numpy as np

from treesketch import _core
from treesketch._util.jobs import Jobs
from treesketch.latent.budget import Budget
from treesketch.latent.dense import DenseFit
from treesketch.latent.factored import FactoredFit
from treesketch.latent.factored.search import Choice
from treesketch.latent.layout import Layout
from treesketch.model.candidate import Candidate
from treesketch.model.fitting import FitInput
from treesketch.structure.tree import Tree

# Dense tables do best where they can afford this many states. Elsewhere factored ones are tried.
_AMPLE_STATES = 64
_FEWEST_USEFUL_STATES = 16
# Where factored tables are likely to win, dense ones only count loops and try a few states.
_SIDE_EFFORT = 1 / 16
_MOST_DENSE_ENTRIES = 2**25
_MOST_DENSE_CELLS = 2**23  # A larger table can support more states than dense tables have.
# Where dense tables are useful they take most of any effort above 1, and factored ones this share.
_SPARE_EFFORT = 0.25


class Contest:
    """The latent trees of one fit, at least `trees` of them, on its `tree` if it has one."""

    def __init__(
        self, fit: FitInput, tree: Tree | None, effort: float = 1.0, trees: int = 1
    ) -> None:
        self._fit, self._given, self._effort, self._trees = fit, tree, effort, trees
        self._jobs = Jobs()
        self._has_numbers = bool(fit.schema.ordered_sizes.any())
        # Before a tree is learned, a path stands in for it.
        rooted = tree or Tree(np.arange(len(fit.schema.columns)) - 1)
        self._plain = Layout.plain(rooted, rooted.node_sizes(fit.schema.sizes))
        #: The mean held-out log-likelihood of everything tried.
        self.scores: dict[str, float] = {}

    def with_states(self, states: int) -> list[Candidate]:
        """Trees that were trained with this many states: dense ones if those are small enough."""
        entries = self._plain.widened(np.full(self._plain.tree.size, states)).entries
        suits_dense = entries <= _MOST_DENSE_ENTRIES and not self._has_numbers
        if suits_dense or not 1 < states <= _core.MAX_FACTORED_STATES:
            return [self.simplest(found) for found in self._dense(1.0, self._trees, states)]
        factored = FactoredFit(self._fit, self._given, 1.0, self._jobs)
        members = factored.members(factored.with_states(states), within_budget=False)
        return list(islice(members, self._trees))

    def dense_members(self) -> list[list[Candidate]]:
        """For each dense tree, its candidates. The first of each is the tree model."""
        if self._dense_states >= _FEWEST_USEFUL_STATES or not self._fit.split.can_judge:
            return self._dense(min(self._effort, 1), self._trees)
        return self._dense(self._side_effort, 1)

    def more_dense_members(self, count: int) -> list[list[Candidate]]:
        """Trees beyond the one that `dense_members` gave where it expected them to lose."""
        return self._dense(self._side_effort, count + 1, skip=1) if count else []

    def factored_members(
        self, rivals: list[Candidate], members: int, *, within_budget: bool
    ) -> Iterator[Candidate]:
        """Factored trees, if any may beat the `rivals`, the first of which is the tree model."""
        split, effort = self._fit.split, self._effort
        if self._dense_states >= min(_AMPLE_STATES, split.training.mass**0.5):
            effort = _SPARE_EFFORT * (effort - 1)
        elif self._dense_states >= _FEWEST_USEFUL_STATES:
            effort = max(min(effort, 1), _SPARE_EFFORT * (effort - 1))
        if effort <= 0 or not split.can_judge or len(self._fit.schema.columns) == 1:
            return
        factored = FactoredFit(
            self._fit, self._given, effort, self._jobs, thrift=1 / max(self._effort, 1)
        )
        factored.scores = self.scores
        leader = max((rival.log_probs for rival in rivals), key=split.score)
        choice: Choice | None = factored.choose(rivals[0].log_probs, leader, members)
        if choice is not None:
            yield from factored.members(choice, within_budget=within_budget)

    def simplest(self, candidates: list[Candidate]) -> Candidate:
        return self._fit.split.simplest(
            candidates, attrgetter("log_probs"), attrgetter("parameters")
        )

    @property
    def _side_effort(self) -> float:
        """Where most columns are numbers, dense EM gains too little to be tried at all."""
        is_number = self._fit.schema.ordered_sizes > 0
        return 0.0 if is_number.mean() > 0.5 else min(self._effort, _SIDE_EFFORT)

    @cached_property
    def _dense_states(self) -> int:
        """The states that dense tables afford at a typical node; 0 where factored ones win."""
        training = self._fit.split.training
        if self._has_numbers or training.size * self._plain.tree.width > _MOST_DENSE_CELLS:
            return 0
        return int(np.median(Budget().states(self._plain, training.mass, trained=True)))

    def _dense(
        self, effort: float, trees: int, states: int | None = None, skip: int = 0
    ) -> list[list[Candidate]]:
        fit = self._fit
        dense = DenseFit(fit, effort, trees, self._jobs)
        rooted = dense.learn_trees() if self._given is None else [self._given] * trees
        pairs = zip(rooted, fit.generator.spawn(trees), strict=True)
        runs = [partial(dense.candidates, tree, states, generator) for tree, generator in pairs]
        found = self._jobs.run(runs[skip:], "trees", fit.progress if trees > 1 else False)
        for candidate in found[0]:
            self.scores.setdefault(candidate.name, fit.split.score(candidate.log_probs))
        return found
