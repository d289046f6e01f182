"""Factored trees as candidates: short runs choose the tree and the states, then full ones train."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import count, repeat
from typing import NamedTuple

import numpy as np

from treesketch import _core
from treesketch._util.jobs import Jobs
from treesketch._util.ragged import Floats
from treesketch._util.runtime import memory_size, require_memory
from treesketch.latent.factored.budget import Budget, most_cells
from treesketch.latent.factored.design import STATE_STEP, design
from treesketch.latent.factored.margins import Margins
from treesketch.latent.factored.model import tree_of
from treesketch.latent.factored.schedule import Schedule, schedule
from treesketch.latent.factored.shape import FactoredShape
from treesketch.latent.factored.structures import Structures
from treesketch.latent.factored.training import Run
from treesketch.model.candidate import Candidate
from treesketch.model.fitting import FitInput
from treesketch.model.resolution import fine_cells
from treesketch.structure.hidden import resized
from treesketch.structure.tree import Tree

_TRIAL_STATES = 16, 64, 256
_TRIAL_EPOCHS = 0.5  # As a share of a full run's.
_TRIAL_WORK = 0.2  # The most for one trial, as a share of all.
# As shares of what a model gains on independent columns: what a trial must add to the one before,
# and what states beyond the largest trial must promise.
_WORTHWHILE_GAIN, _WORTHWHILE_PROMISE = 0.002, 0.01
# Up to this width, every other member has coarser groups of columns, so that members differ more.
# In a wider table small losses add up, until the coarse member explains no row best.
_MOST_COARSENED = 256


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
        self.fit = fine_cells(fit, most_cells(fit, tree))
        self._given, self._jobs, self._split = tree, jobs, self.fit.split
        self._thrift = thrift
        self._budget = Budget(self._split.training, effort)
        self._smoothed: Candidate | None = None
        #: The mean held-out log-likelihood of everything tried.
        self.scores: dict[str, float] = {}

    def choose(self, plain: Floats, leader: Floats, members: int) -> Choice | None:
        """The trees to train, if trials show that they may match the `leader` among other models.

        `plain` and `leader` score the held-out rows; `plain` is the tree model's. The budget is
        to last for at least `members` trees.
        """
        split, fallback = self._split, None
        smallest = Choice(
            self._structures.names[0], min(_TRIAL_STATES[0], self._budget.most_states)
        )
        if self._plan(smallest, _TRIAL_EPOCHS)[1].peak_bytes > memory_size() / 4:
            return None
        if self._can_smooth_tree:
            fallback = smallest._replace(states=1)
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
            if member and within_budget and not self._budget.affords(shape, plan):
                return
            self._budget.parameters -= shape.parameters
            yield self._trained(choice, shape, plan)

    def _climb(self, plain: Floats) -> tuple[Choice, list[Floats], bool]:
        """Ever more states on the tree that starts best, for as long as they gain.

        Returns the last choice that gained, each such trial's scores, and whether more may gain.
        """
        split = self._split
        fewest, *ladder = sorted(
            {min(states, self._budget.most_states) for states in _TRIAL_STATES}
        )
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
                or self._plan(larger, _TRIAL_EPOCHS)[1].work > _TRIAL_WORK * self._budget.total_work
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
        return shape, schedule(shape, is_ordered, self._budget.rows, epochs)

    def _largest(self, choice: Choice, members: int) -> Choice:
        """The most states for which the budget lasts, and at least those of `choice`."""
        most = self._budget.most_states // STATE_STEP * STATE_STEP
        larger = [choice._replace(states=n) for n in range(most, choice.states, -STATE_STEP)]
        first = bisect_left(
            larger, True, key=lambda option: self._budget.affords(*self._plan(option, 1.0), members)
        )
        return [*larger, choice][first]

    def _run(self, name: str, shape: FactoredShape, plan: Schedule) -> tuple[Run, Floats]:
        """Train a tree, and score the held-out rows exactly."""
        require_memory(
            plan.peak_bytes, f"training {name}", "Ask for fewer states, or merge rare categories."
        )
        self._budget.work -= plan.work
        training = self._split.training.sample(self._budget.rows, self.fit.generator)
        run = Run(shape, self._margins, training, self._split.held_out, plan, self.fit.generator)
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
