"""Fitting one tree: try each start, and let the held-out rows choose."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from treesketch.latent.carrying import carrying_starts
from treesketch.latent.starts import Tables, sticky_start, tree_start
from treesketch.latent.training import Learner, Shrinkage
from treesketch.ragged import Array, Floats, Ints
from treesketch.report import Stopwatch
from treesketch.table import Dataset, InMemory, Rows

_MOST_ROUNDS = 8
# EM is also run from the sketch where counting alone won this share of what EM won.
_PROMISING = 0.7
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
    """`information` is that of every pair of columns, or None to go without the sketch."""

    training: InMemory
    held_out: Rows
    information: Array | None
    generator: np.random.Generator
    watch: Stopwatch
    progress: bool | None

    def candidates(self, base: Tables, states: Ints, always_train: bool) -> list[Candidate]:
        """The tree model `base`, then what the starts make of it within `states`."""
        plain = self._scored("tree", base)
        if base.layout.widened(states).states.max() == 1:
            return [plain]
        with self.watch.stage("sketch"):
            counted = self._counted(plain, states)
        with self.watch.stage("em"):
            blind = tree_start(self.training, base.layout.tree, independent=True)
            trained = [
                self._trained("sticky", base, base, states, _FREE),
                self._trained("tied", blind, blind, states, _TIED),
            ]
            leader = max(candidate.score for candidate in trained)
            if counted and counted[-1].score - plain.score >= _PROMISING * (leader - plain.score):
                start = _seed_among(counted, leader, states)
                trained.append(self._trained("combined", start.tables, base, states, _FREE))
        return trained if always_train else [plain, *counted[-1:], *trained]

    def choose(self, candidates: list[Candidate]) -> Candidate:
        """The smallest model whose score is within one standard error of the best."""
        best = max(candidates, key=lambda candidate: candidate.score)

        def is_close(candidate: Candidate) -> bool:
            gap = best.score - candidate.score
            variance = self.held_out.mean((best.log_probs - candidate.log_probs - gap) ** 2)
            return gap <= math.sqrt(variance / self.held_out.mass)

        return min(filter(is_close, candidates), key=lambda c: (len(c.tables.values), -c.score))

    def _scored(self, name: str, tables: Tables) -> Candidate:
        log_probs = tables.law().log_prob(self.held_out.codes)
        return Candidate(name, tables, log_probs, self.held_out.mean(log_probs))

    def _counted(self, plain: Candidate, states: Ints) -> list[Candidate]:
        """The starts from the sketch, for as long as each is better than the last."""
        found = [plain]
        if self.information is not None:
            starts = carrying_starts(
                self.training, plain.tables, self.information, states, self.generator
            )
            for tables in starts:
                candidate = self._scored("sketch", tables)
                if candidate.score <= found[-1].score:
                    break
                found.append(candidate)
                if len(found) > _MOST_ROUNDS:
                    break
        return found[1:]

    def _trained(
        self, name: str, start: Tables, base: Tables, states: Ints, shrinkage: Shrinkage
    ) -> Candidate:
        learner = Learner(sticky_start(start, states, self.generator), base.values, shrinkage)
        counts, shrinkage, history = learner.train(
            self.training.rows, self.held_out, self.generator, self.progress
        )
        learner = replace(learner, shrinkage=shrinkage)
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
