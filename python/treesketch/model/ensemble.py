"""Mixing candidates, with weights and members chosen on held-out rows."""

from collections.abc import Sequence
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

    def gains_on(self, other: "Ensemble", split: Split, least: float) -> bool:
        """Whether this is better beyond doubt, and by at least `least` nats a row."""
        gain = split.score(self.log_probs) - split.score(other.log_probs)
        return gain >= least and split.prefers(self.log_probs, other.log_probs, standard_errors=2)

    def extended(self, others: Sequence[Candidate], split: Split, least: float) -> "Ensemble":
        """With the best of `others` added, again and again, while each gains `least` nats a row."""
        ensemble = self
        while others := [c for c in others if not any(c is m for m in ensemble.members)]:
            larger = (Ensemble.of([*ensemble.members, other], split) for other in others)
            best = max(larger, key=lambda option: split.score(option.log_probs))
            if not best.gains_on(ensemble, split, least):
                break
            ensemble = best
        return ensemble
