"""The candidates on one tree: the tree model, counted loops, and EM from each start."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from treesketch._util.jobs import Jobs
from treesketch._util.ragged import Array, Floats, Ints
from treesketch.latent.budget import Budget
from treesketch.latent.copies import Copies
from treesketch.latent.loop_start import CarriedColumns, strongest, unexplained
from treesketch.latent.race import FIRST_CUT, race
from treesketch.latent.starts import Tables, independent_start, sticky_start, tree_start
from treesketch.latent.training import Batches, Learner, Run, Shrinkage, Trained, expected_counts
from treesketch.model.fitting import FitInput
from treesketch.structure.hidden import over_nodes, resized
from treesketch.structure.missed_pairs import MissedPairs, missed_pairs
from treesketch.structure.tree import Tree
from treesketch.table import InMemory

_MOST_ROUNDS = 8
# A table with at most this many possible rows can be counted whole.
_MOST_JOINT_CELLS = 256
# EM is also run from the sketch where counting alone gained this share of what EM has so far.
_PROMISING = 0.8
_TIED = Shrinkage(strength=1.0, tie=16.0)
# A pair of columns that would gain fewer nats than this, over all rows, may be noise.
_NOTABLE_GAIN = 30.0
# Where counting explains every pair, EM must first win a short trial with few states. Below this
# range of cells the trial would save little, and above it the pairs are evidence enough.
_TRIAL_CELLS = 2**16, 2**23
_TRIAL_STATES = 4
_MOST_TESTED_CATEGORIES = 64  # `missed_pairs` skips larger columns.


class Found(NamedTuple):
    """Tables that have seen the training rows only."""

    name: str
    tables: Tables
    parameters: int
    #: Of each held-out row's codes.
    log_probs: Floats
    #: Makes the tables with all rows of the dataset in their counts.
    refit: Callable[[], Tables]
    #: The held-out log-likelihood after each epoch, if EM ran.
    history: tuple[float, ...] = ()


class Search:
    """`information` gives that of every pair of columns, or None if they are too many."""

    def __init__(
        self,
        fit: FitInput,
        tree: Tree,
        information: Callable[[], Array | None],
        budget: Budget,
        jobs: Jobs,
        generator: np.random.Generator,
    ) -> None:
        self._split, self._tree, self._information = fit.split, tree, information
        self._budget, self._jobs, self._generator = budget, jobs, generator
        self._progress = fit.progress if budget.trees == 1 else False
        self._dataset = over_nodes(fit.dataset, tree)
        self._training = InMemory(self._dataset.schema, resized(fit.split.training.rows, tree.size))
        self._held_out = resized(fit.split.held_out, tree.size)
        base = tree_start(self._training, tree)
        refit = partial(tree_start, self._dataset, tree)
        self.plain = self._scored("tree", base, len(base.values), refit)
        #: The mean held-out log-likelihood of everything tried, dropped runs included.
        self.scores = {"tree": self._score(self.plain)}
        self._loops: list[Found] = []
        self._pairs_are_explained = False

    @cached_property
    def missed(self) -> MissedPairs:
        return missed_pairs(self._training.schema, self._training.rows, self._tree)

    def automatic(self) -> list[Found]:
        """The tree model, the best counted models, and EM's winner, all within the budget."""
        if not self._split.can_judge:
            return [self.plain]
        counted, trained = (self._default_states(trained=flag) for flag in (False, True))
        found = [self.plain, *self._close_loops(counted), *self._count_whole_rows()]
        is_affordable = self._budget.affords_em(self.plain.tables.layout)
        if is_affordable and self._has_room(trained) and self._em_may_pay(trained):
            found.append(self._train(trained))
        return found

    def with_states(self, states: Ints) -> Found:
        """The model that EM makes with these numbers of states, whatever the budget."""
        if not self._has_room(states):
            return self.plain
        self._close_loops(states)
        return self._train(states)

    def with_hidden_nodes(self) -> Found:
        """The model in which only the hidden nodes have states."""
        is_hidden = np.arange(self._tree.size) >= self._tree.width
        return self.with_states(np.where(is_hidden, self._default_states(trained=True), 1))

    def _default_states(self, *, trained: bool) -> Ints:
        return self._budget.states(self.plain.tables.layout, self._training.mass, trained=trained)

    def _has_room(self, states: Ints) -> bool:
        """Whether any node has a use for `states`. Raises if they would not fit in memory."""
        layout = self.plain.tables.layout.widened(states)
        if layout.states.max() == 1:
            return False
        self._budget.require_room(layout, self._training.size)
        return True

    def _close_loops(self, states: Ints) -> list[Found]:
        """The best counted model, if any: each round closes the loops that the last left open."""
        sizes, best = self._training.schema.sizes, self.plain
        carried = CarriedColumns(self._tree, sizes)
        loops = strongest(self.missed, self._training.mass, self._tree.size)
        while len(self._loops) < _MOST_ROUNDS and carried.add_loops(loops, states):
            found = self._counted("sketch", carried.copies())
            if self._score(found) <= self._score(best):
                break
            self._loops.append(best := found)
            self.scores["sketch"] = self._score(best)
            if (information := self._information()) is None:
                break
            loops = unexplained(self._split.training, best.tables, information, self._generator)
        self._pairs_are_explained = sizes.max() <= _MOST_TESTED_CATEGORIES and all(
            gain < _NOTABLE_GAIN for gain, _, _ in loops
        )
        return self._loops[-1:]

    def _count_whole_rows(self) -> list[Found]:
        """The joint distribution of a narrow table, which shows dependence that no pair does."""
        sizes = self._training.schema.sizes
        if (sizes > 1).sum() < 3 or np.log2(sizes).sum() > math.log2(_MOST_JOINT_CELLS):
            return []
        found = self._counted("joint", Copies.of_whole_rows(self._tree, sizes))
        self.scores["joint"] = self._score(found)
        return [found]

    def _em_may_pay(self, states: Ints) -> bool:
        """False where the counted models leave nothing for EM to find."""
        cells = self._training.size * self._tree.size
        if not self._pairs_are_explained or cells < _TRIAL_CELLS[0]:
            return True
        if cells > _TRIAL_CELLS[1]:
            return False
        counted = (self._loops or [self.plain])[-1]
        copies = np.minimum(states, _TRIAL_STATES)
        trial = self._run("trial", counted.tables, counted.tables.layout.states * copies)
        trial.advance_to(FIRST_CUT)
        return max(trial.history) > self._score(counted)

    def _train(self, states: Ints) -> Found:
        """The winner of a race between the starts, with up to `states` at each node."""
        independent = independent_start(self._training, self._tree)
        runs = [
            self._run("sticky", self.plain.tables, states),
            self._run("tied", independent, states, tied=True),
        ]
        latecomer = partial(self._run_from_loops, states)
        winner, scores = race(runs, latecomer, self._budget.epochs, self._jobs, self._progress)
        trained = winner.result()
        refit = partial(self._refitted, trained)
        found = self._scored(winner.name, trained.tables, len(trained.counts), refit)
        self.scores |= scores | {winner.name: self._score(found)}
        del self._batches
        return found._replace(history=tuple(winner.history))

    @cached_property
    def _batches(self) -> Batches:
        rows = self._training.sample(self._budget.rows(self._tree.size), self._generator)
        return Batches(rows, self._held_out, self._generator)

    def _run(self, name: str, start: Tables, states: Ints, *, tied: bool = False) -> Run:
        (generator,) = self._generator.spawn(1)
        base, shrinkage = (start, _TIED) if tied else (self.plain.tables, Shrinkage())
        learner = Learner(sticky_start(start, states, generator), base.values, shrinkage)
        return Run(name, learner, self._batches, generator)

    def _run_from_loops(self, states: Ints, leader: float) -> Run | None:
        """From the best counted model if it beats the `leader`, else one that leaves EM room."""
        fitting = [c for c in self._loops if (c.tables.layout.states <= states).all()]
        plain = self._score(self.plain)
        if not fitting or self._score(fitting[-1]) - plain < _PROMISING * (leader - plain):
            return None
        if self._score(fitting[-1]) <= leader:
            fitting = [
                c for c in fitting if (c.tables.layout.states**2 <= states).all()
            ] or fitting[:1]
        return self._run("combined", fitting[-1].tables, states)

    def _refitted(self, trained: Trained) -> Tables:
        """One more step of EM, which takes in the rows that were not trained on."""
        rest, expect = self._split.rest, partial(expected_counts, trained.tables)
        was_sampled = self._training.size > self._budget.rows(self._tree.size)
        if self._split.is_whole and not was_sampled:
            return trained.tables
        if rest is None or was_sampled:
            return trained.learner.estimate(self._dataset.total(expect))
        return trained.learner.estimate(trained.counts + expect(resized(rest, self._tree.size)))

    def _counted(self, name: str, copies: Copies) -> Found:
        tables = copies.counted(self._training)
        return self._scored(name, tables, copies.parameters, partial(copies.fitted, self._dataset))

    def _scored(
        self, name: str, tables: Tables, parameters: int, refit: Callable[[], Tables]
    ) -> Found:
        log_probs = tables.engine().log_prob(self._held_out.codes)
        return Found(name, tables, parameters, log_probs, refit)

    def _score(self, found: Found) -> float:
        return self._split.score(found.log_probs)
