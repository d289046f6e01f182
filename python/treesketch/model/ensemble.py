"""Mixing candidates, with weights and members chosen on held-out rows."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from treesketch._util.ragged import Floats
from treesketch.model.candidate import Candidate
from treesketch.model.held_out import Split
from treesketch.model.pool import mix

_WEIGHT_STEPS = 20
_WEIGHT_PRIOR = 10  # Rows for each member, which keep the weights near equal where rows are few.


class Ensemble(NamedTuple):
    """Candidates, their weights in a mixture, and that mixture's score of each held-out row."""

    members: Sequence[Candidate]
    weights: Floats
    log_probs: Floats

    @classmethod
    def of(cls, members: Sequence[Candidate], split: Split) -> "Ensemble":
        """Weigh the members by EM."""
        held_out = split.held_out
        log_probs = np.array([member.log_probs for member in members])
        weights = np.full(len(members), 1 / len(members))
        for _ in range(_WEIGHT_STEPS if len(members) > 1 else 0):
            shares = np.array([held_out.mean(share) for share in mix(log_probs, weights)[1]])
            counts = shares * held_out.mass + _WEIGHT_PRIOR
            weights = counts / counts.sum()
        return cls(members, weights, mix(log_probs, weights)[0])

    @property
    def parameters(self) -> int:
        return sum(member.parameters for member in self.members)


class Mixer(NamedTuple):
    """Chooses members. Each must add this `share` of the mixture's gain on a `baseline` score."""

    split: Split
    baseline: float
    share: float

    def take_while_gaining(self, candidates: Iterable[Candidate], fewest: int) -> list[Candidate]:
        """For runs of one kind from different starts.

        Those nearly always gain, so this asks by how much, and not how surely.
        """
        members: list[Candidate] = []
        score = -math.inf
        for candidate in candidates:
            members.append(candidate)
            before, score = score, self._score(Ensemble.of(members, self.split))
            if len(members) >= fewest and score - before < self._least_gain(score):
                break
        return members

    def extend(self, members: Sequence[Candidate], others: Sequence[Candidate]) -> Ensemble:
        """Add the best of `others` again and again, while it gains enough, and beyond doubt."""
        ensemble = Ensemble.of(members, self.split)
        least = self._least_gain(self._score(ensemble))
        while others := [c for c in others if not any(c is member for member in ensemble.members)]:
            larger = (Ensemble.of([*ensemble.members, other], self.split) for other in others)
            best = max(larger, key=self._score)
            is_sure = self.split.prefers(best.log_probs, ensemble.log_probs, standard_errors=2)
            if not is_sure or self._score(best) - self._score(ensemble) < least:
                break
            ensemble = best
        return ensemble

    def _score(self, ensemble: Ensemble) -> float:
        return self.split.score(ensemble.log_probs)

    def _least_gain(self, score: float) -> float:
        return self.share * (score - self.baseline)
