"""Factored trees as candidates: short runs choose the tree and the states, then full ones train."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import count, repeat
from typing import NamedTuple

import numpy as np

from treesketch import _core
from treesketch._util.jobs import Jobs
from treesketch._util.ragged import Floats
from treesketch._util.runtime import memory_size, require_memory
from treesketch.latent.factored.design import STATE_STEP, Schedule, design, schedule
from treesketch.latent.factored.margins import Margins
from treesketch.latent.factored.model import tree_of
from treesketch.latent.factored.shape import FactoredShape
from treesketch.latent.factored.structures import Structures
from treesketch.latent.factored.training import Run
from treesketch.model.candidate import Candidate
from treesketch.model.fitting import FitInput
from treesketch.model.resolution import fine_cells
from treesketch.structure.hidden import resized
from treesketch.structure.tree import Tree

# Work at an effort of 1: this much for a table of half a million cells, growing as this power.
_WORK, _CELLS, _POWER = 2.2e10, 5e5, 0.35
# A small table gets less, since it cannot support the states that more would buy.
_WORK_PER_SMALL_CELL, _SMALL_ROWS, _LEAST_WIDTH = 2e4, 500, 32
_PARAMETERS = 6e7  # Of all trees together, at an effort of 1. Each takes 20 bytes in a model.
_ROWS_PER_STATE = 12
_TRIAL_STATES = 16, 64, 256
_TRIAL_EPOCHS = 0.5  # As a share of a full run's.
_TRIAL_WORK = 0.2  # The most for one trial, as a share of all.
# As shares of what a model gains on independent columns: what a trial must add to the one before,
# and what states beyond the largest trial must promise.
_WORTHWHILE_GAIN, _WORTHWHILE_PROMISE = 0.002, 0.01
# Up to this width, every other member has coarser groups of columns, so that members differ more.
# In a wider table small losses add up, until the coarse member explains no row best.
_MOST_COARSENED = 256
_CELL_CHOICES = 256, 128, 64, 32, 16
# Links between number columns cost cells² each, in every step.
_LINK_ENTRIES = 2**21
# A missing cell costs cells * states² in a query, so a table with many gets fewer cells.
_MANY_HOLES, _CELLS_WITH_HOLES = 0.02, 64


class Choice(NamedTuple):
    """A kind of tree, one of `Structures.names`, and the most states at a node."""

    structure: str
    states: int


class FactoredFit:
    """The factored trees of one fit, on its `tree` if it has one, within a budget of work.

    `thrift` scales the least gain that justifies a larger model.
    """

    def __init__(
        self, fit: FitInput, tree: Tree | None, effort: float, jobs: Jobs, thrift: float = 1.0
    ) -> None:
        self.fit = fine_cells(fit, _most_cells(fit, tree))
        self._given, self._jobs, self._split = tree, jobs, self.fit.split
        self._thrift = thrift
        rows, width = self._split.training.size, len(fit.schema.columns)
        small = _WORK_PER_SMALL_CELL * rows * max(width, _LEAST_WIDTH) * (rows / _SMALL_ROWS) ** 0.5
        self._budget = self._work_left = effort * min(
            _WORK * (rows * width / _CELLS) ** _POWER, small
        )
        self._parameters_left = min(_PARAMETERS * max(effort, 1) ** 0.5, memory_size() / 100)
        rows_worth = min(rows, self._split.training.mass)
        self._most_states = int(np.clip(rows_worth / _ROWS_PER_STATE, 2, _core.MAX_FACTORED_STATES))
        self._smoothed: Candidate | None = None
        #: The mean held-out log-likelihood of everything tried.
        self.scores: dict[str, float] = {}

    def choose(self, plain: Floats, leader: Floats, members: int) -> Choice | None:
        """The trees to train, if trials show that they may match the `leader` among other models.

        `plain` and `leader` score the held-out rows; `plain` is the tree model's. The budget is
        to last for at least `members` trees.
        """
        split, fallback = self._split, None
        if self._can_smooth_tree:
            fallback = Choice(self._structures.names[0], 1)
            self._smoothed = self._trained(fallback, *self._plan(fallback, _TRIAL_EPOCHS))
            plain = max(plain, self._smoothed.log_probs, key=split.score)
        choice, trials, is_rising = self._climb(plain)
        if not self._gains(trials[-1], plain):
            return fallback
        scores = [split.score(log_probs) for log_probs in (plain, *trials)]
        promise = _next_gain(scores) if is_rising else 0.0
        least = _WORTHWHILE_PROMISE * (scores[-1] - self._independent_score)
        # A full run gains on a trial too, so a near miss of the leader is not yet a loss.
        if scores[-1] + 2 * promise + least < split.score(leader):
            return None
        return self._largest(choice, members) if promise > least else choice

    def with_states(self, states: int) -> Choice:
        return Choice(self._structures.names[0], states)

    def members(self, choice: Choice, *, within_budget: bool) -> Iterator[Candidate]:
        """Trained trees that differ from one another: without end, or while the budget lasts."""
        if choice.states == 1 and self._smoothed is not None:
            yield from repeat(self._smoothed, 1) if within_budget else repeat(self._smoothed)
            return
        is_narrow = len(self.fit.schema.columns) <= _MOST_COARSENED
        for member in count():
            tree = self._structures.draw(choice.structure, member, self.fit.generator)
            shape, plan = self._plan(choice, 1.0, tree, is_coarse=is_narrow and member % 2 == 1)
            is_too_much = plan.work > self._work_left or shape.parameters > self._parameters_left
            if member and within_budget and is_too_much:
                return
            self._parameters_left -= shape.parameters
            yield self._trained(choice, shape, plan)

    def _climb(self, plain: Floats) -> tuple[Choice, list[Floats], bool]:
        """Ever more states on the tree that starts best, for as long as they gain.

        Returns the last choice that gained, each such trial's scores, and whether more may gain.
        """
        split = self._split
        fewest, *ladder = sorted({min(states, self._most_states) for states in _TRIAL_STATES})
        first = {
            Choice(name, fewest): self._trial(Choice(name, fewest))
            for name in self._structures.names
        }
        choice = max(first, key=lambda option: split.score(first[option]))
        trials, is_rising = [first[choice]], self._gains(first[choice], plain)
        for states in ladder:
            larger = choice._replace(states=states)
            if (
                not is_rising
                or self._plan(larger, _TRIAL_EPOCHS)[1].work > _TRIAL_WORK * self._budget
            ):
                break
            log_probs = self._trial(larger)
            if is_rising := self._gains(log_probs, trials[-1]):
                choice, trials = larger, [*trials, log_probs]
        return choice, trials, is_rising

    def _gains(self, larger: Floats, smaller: Floats) -> bool:
        """Whether a larger model's held-out scores justify its size."""
        score = self._split.score(larger)
        least = self._thrift * _WORTHWHILE_GAIN * (score - self._independent_score)
        return self._split.prefers(larger, smaller) and score - self._split.score(smaller) > least

    @property
    def _can_smooth_tree(self) -> bool:
        """Whether one state could beat the plain tree model, by smoothing along the order."""
        return bool(self._margins.is_ordered.any()) and not (self._given and self._given.hidden)

    @cached_property
    def _margins(self) -> Margins:
        return Margins.of(self.fit.dataset)

    @cached_property
    def _structures(self) -> Structures:
        with self.fit.stopwatch.stage("tree"):
            return Structures(self.fit, self._given, self._margins.entropies)

    @cached_property
    def _independent_score(self) -> float:
        rows = self._split.held_out
        observed = 1 - rows.missing_shares(1024)
        within = rows.mean(rows.scored(np.zeros(rows.size)))
        return within - float(observed @ self._margins.entropies)

    def _plan(
        self, choice: Choice, epochs: float, tree: Tree | None = None, *, is_coarse: bool = False
    ) -> tuple[FactoredShape, Schedule]:
        tree = tree or self._structures.draw(choice.structure, 0, self.fit.generator)
        shape = design(
            tree,
            self.fit.schema.sizes,
            self._structures.entropies,
            choice.states,
            is_coarse=is_coarse,
        )
        is_ordered = self._margins.with_hidden_nodes(len(tree.hidden)).is_ordered
        return shape, schedule(shape, is_ordered, self._split.training.size, epochs)

    def _largest(self, choice: Choice, members: int) -> Choice:
        """The most states for which the budget lasts, and at least those of `choice`."""
        states = self._most_states
        while (states := states // STATE_STEP * STATE_STEP) > choice.states:
            shape, plan = self._plan(choice._replace(states=states), 1.0)
            if (
                members * plan.work <= self._work_left
                and members * shape.parameters <= self._parameters_left
                and plan.peak_bytes <= memory_size() / 4
            ):
                return choice._replace(states=states)
            states = int(0.9 * states)
        return choice

    def _run(self, name: str, shape: FactoredShape, plan: Schedule) -> tuple[Run, Floats]:
        """Train a tree, and score the held-out rows exactly."""
        require_memory(
            plan.peak_bytes, f"training {name}", "Ask for fewer states, or merge rare categories."
        )
        self._work_left -= plan.work
        run = Run(shape, self._margins, self._split, plan, self.fit.generator)
        run.train(self._jobs.epochs(plan.epochs, name, self.fit.progress))
        rows = self._split.held_out
        engine = _core.FactoredEngine(shape.native, *run.factors())
        log_probs = rows.scored(engine.log_prob(resized(rows, shape.tree.size).codes))
        self.scores.setdefault(name, self._split.score(log_probs))
        return run, log_probs

    def _trial(self, choice: Choice) -> Floats:
        name = f"trial of {choice.states} states on the {choice.structure}"
        return self._run(name, *self._plan(choice, _TRIAL_EPOCHS))[1]

    def _trained(self, choice: Choice, shape: FactoredShape, plan: Schedule) -> Candidate:
        name = "factored" if choice.states > 1 else "smoothed tree"
        run, log_probs = self._run(name, shape, plan)
        if self.fit.valid is None and self._split.can_judge:
            run.add_held_out_rows()
        report = self.fit.report(
            start=name,
            states=int(shape.states.max()),
            structure=choice.structure,
            held_out_log_likelihood=self._split.score(log_probs),
            candidates=self.scores,
            history=run.history,
            held_out_rows=self._split.held_out.size,
        )
        finish = partial(tree_of, self.fit.schema, shape, run.factors(), report)
        return Candidate(name, log_probs, shape.parameters, finish)


def _next_gain(scores: list[float]) -> float:
    """What one more rung of the ladder may add, if the gains go on shrinking as they have."""
    gains = np.diff(scores)
    return float(gains[-1] * min(1.0, gains[-1] / gains[-2] if len(gains) > 2 else 0.5))


def _most_cells(fit: FitInput, tree: Tree | None) -> int:
    """For each number column: as many as the rows can fill and the links can afford."""
    rows, is_ordered = fit.split.training.rows, fit.schema.ordered_sizes > 0
    if tree is not None:
        is_ordered = is_ordered & (tree.parents[: tree.width] < tree.width)
    most = min(3 * rows.mass**0.5, (_LINK_ENTRIES / max(1, is_ordered.sum())) ** 0.5)
    if is_ordered.any() and rows.missing_shares(1024)[is_ordered].mean() > _MANY_HOLES:
        most = min(most, _CELLS_WITH_HOLES)
    return next((cells for cells in _CELL_CHOICES if cells <= most), _CELL_CHOICES[-1])
