"""Fitting one tree: try each start, and let the held-out rows choose."""

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from treesketch._util.jobs import Jobs
from treesketch._util.ragged import Array, Floats, Ints
from treesketch.latent.loop_start import loop_starts
from treesketch.latent.starts import Tables, sticky_start, tree_start
from treesketch.latent.training import Learner, Shrinkage
from treesketch.table import Dataset, InMemory, Rows

_MOST_ROUNDS = 8
_MOST_EPOCHS = 100
# EM is also run from the sketch where counting alone won this share of what EM won.
_PROMISING = 0.7
_NEGLIGIBLE = 2.0  # nats, over all held-out rows together
_FREE = Shrinkage(strength=0.2, tie=0.0)
_TIED = Shrinkage(strength=1.0, tie=16.0)


class Candidate(NamedTuple):
    name: str
    tables: Tables
    #: Of the held-out rows: each one's log-probability, and the mean.
    log_probs: Floats
    score: float
    #: Where EM ran: what makes tables from counts, and the counts.
    learner: Learner | None = None
    counts: Floats | None = None
    history: tuple[float, ...] = ()


@dataclass(frozen=True)
class Search:
    """`information` is that of every pair of columns, where there are few enough to have it."""

    training: InMemory
    held_out: Rows
    information: Array | None
    jobs: Jobs
    progress: bool | None

    def candidates(
        self, base: Tables, states: Ints, generator: np.random.Generator
    ) -> list[Candidate]:
        """The tree model `base`, then what the starts make of it within `states`."""
        plain = self._scored("tree", base)
        if base.layout.widened(states).states.max() == 1:
            return [plain]
        counted = self._counted(plain, states, generator)
        blind = tree_start(self.training, base.layout.tree, independent=True)
        first, second = generator.spawn(2)
        trained = self.jobs.run(
            [
                partial(self._trained, "sticky", base, base, states, _FREE, first),
                partial(self._trained, "tied", blind, blind, states, _TIED, second),
            ]
        )
        leader = max(candidate.score for candidate in trained)
        if counted and counted[-1].score - plain.score >= _PROMISING * (leader - plain.score):
            start = _seed_among(counted, leader, states).tables
            trained.append(self._trained("combined", start, base, states, _FREE, generator))
        return [plain, *counted[-1:], *trained]

    def choose(self, candidates: list[Candidate]) -> Candidate:
        """The smallest model whose score is within one standard error of the best."""
        best = max(candidates, key=lambda candidate: candidate.score)
        mass = self.held_out.mass

        def is_close(candidate: Candidate) -> bool:
            gap = best.score - candidate.score
            variance = self.held_out.mean((best.log_probs - candidate.log_probs - gap) ** 2)
            return gap * mass <= max(math.sqrt(variance * mass), _NEGLIGIBLE)

        return min(filter(is_close, candidates), key=lambda c: (len(c.tables.values), -c.score))

    def _scored(self, name: str, tables: Tables) -> Candidate:
        log_probs = tables.engine().log_prob(self.held_out.codes)
        return Candidate(name, tables, log_probs, self.held_out.mean(log_probs))

    def _counted(
        self, plain: Candidate, states: Ints, generator: np.random.Generator
    ) -> list[Candidate]:
        """The starts from the sketch, for as long as each is better than the last."""
        found = [plain]
        starts = loop_starts(self.training, plain.tables, self.information, states, generator)
        for tables in islice(starts, _MOST_ROUNDS):
            candidate = self._scored("sketch", tables)
            if candidate.score <= found[-1].score:
                break
            found.append(candidate)
        return found[1:]

    def _trained(
        self,
        name: str,
        start: Tables,
        base: Tables,
        states: Ints,
        shrinkage: Shrinkage,
        generator: np.random.Generator,
    ) -> Candidate:
        learner = Learner(sticky_start(start, states, generator), base.values, shrinkage)
        epochs = self.jobs.epochs(_MOST_EPOCHS, f"EM, {name}", self.progress)
        counts, tuned, history = learner.train(self.training.rows, self.held_out, epochs, generator)
        learner = replace(learner, shrinkage=tuned)
        candidate = self._scored(name, learner.estimate(counts))
        return candidate._replace(learner=learner, counts=counts, history=tuple(history))


def _seed_among(counted: list[Candidate], leader: float, states: Ints) -> Candidate:
    """The best counted start if it beats the `leader`, or else one that leaves EM room to work."""
    if counted[-1].score > leader:
        return counted[-1]
    roomy = [c for c in counted if (c.tables.layout.states**2 <= states).all()]
    return (roomy or counted[:1])[-1]


def refitted(chosen: Candidate, base: Tables, dataset: Dataset, unseen: Rows | None) -> Tables:
    """The chosen model with all of `dataset` behind it.

    `unseen` holds the rows that were not trained on, or is None if it takes a pass to find them.
    """
    if chosen.name == "tree":
        return tree_start(dataset, base.layout.tree)
    expect = Learner(chosen.tables, base.values, _FREE)
    if chosen.counts is None or unseen is None:
        counts = dataset.total(expect)
    else:
        counts = chosen.counts + expect(unseen)
    return (chosen.learner or expect).estimate(counts)
