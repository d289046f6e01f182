"""A weighted mixture of models."""

import json
from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from treesketch._util.arguments import native_seed
from treesketch._util.ragged import Array, Floats, Ints
from treesketch.model.base import Model, _restore
from treesketch.model.report import Report
from treesketch.storage import State, stored
from treesketch.table import Rows, Schema


def mix(log_probs: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """From a line of log-probabilities for each member: the mixture's, and the members' shares.

    The shares of an impossible row are zeros.
    """
    with np.errstate(divide="ignore"):
        joint = log_probs + np.log(weights)[:, None]
        largest = np.nan_to_num(joint.max(axis=0), neginf=0.0)
        shares = np.exp(joint - largest)
        totals = shares.sum(axis=0)
        return largest + np.log(totals), shares / np.maximum(totals, 1.0)


class Mixture(Model, kind="mixture"):
    """A row comes from `members[i]` with probability `weights[i]`. Every query is exact.

    The members are models of any family on the same columns and categories. The weights are relative, and
    equal by default.
    """

    def __init__(self, members: Iterable[Model], weights: ArrayLike | None = None) -> None:
        self._members = tuple(members)
        if not all(isinstance(member, Model) for member in self._members):
            raise TypeError("members holds something that is not a model; pass only models.")
        if not self._members:
            raise ValueError("members is empty; pass at least one model.")
        first = self._members[0]
        for i, member in enumerate(self._members):
            if (member.columns, member._schema.labels) != (first.columns, first._schema.labels):
                raise ValueError(
                    f"members[{i}] differs from members[0] in its columns or categories; fit "
                    "them on the same columns, with the same categories=."
                )
        count = len(self._members)
        shares = np.ones(count) if weights is None else np.array(weights, dtype=np.float64)
        if shares.shape != (count,) or not (shares >= 0).all() or not 0 < shares.sum() < np.inf:
            raise ValueError(
                f"weights is {weights!r}; pass {count} finite, non-negative numbers, not all 0."
            )
        self._weights: Floats = shares / shares.sum()
        self._weights.flags.writeable = False
        super().__init__(first._schema)

    @classmethod
    def _of(cls, members: Iterable[Model], weights: Floats, report: Report) -> Self:
        """Keeps weights that sum to 1 as they are, to the last bit."""
        model = cls(members, weights)
        if not np.allclose(model._weights, weights, rtol=1e-9, atol=0):
            raise ValueError("the weights do not sum to 1")
        model._weights, model._report = weights, report
        weights.flags.writeable = False
        return model

    @property
    def members(self) -> tuple[Model, ...]:
        return self._members

    @property
    def weights(self) -> Floats:
        return self._weights

    def __repr__(self) -> str:
        return f"Mixture(columns={len(self.columns)}, members={len(self._members)})"

    def _mix(self, rows: Rows) -> tuple[Floats, Floats]:
        return mix(np.array([member._log_prob(rows) for member in self._members]), self._weights)

    def _log_prob(self, rows: Rows) -> Floats:
        return self._mix(rows)[0]

    def _posteriors(self, rows: Rows, columns: Ints) -> Floats:
        total = np.zeros((rows.size, self._schema.sizes[columns].sum()))
        for member, share in zip(self._members, self._mix(rows)[1], strict=True):
            distributions = np.nan_to_num(member._posteriors(rows, columns), copy=False)
            distributions *= share[:, None]
            total += distributions
        return total

    def _complete(self, rows: Rows, seed: int) -> Rows:
        generator = np.random.default_rng(seed)
        passed = self._mix(rows)[1].cumsum(axis=0)
        chosen = (passed <= generator.random(rows.size) * passed[-1]).sum(axis=0)
        picks = [np.flatnonzero(chosen == i) for i in range(len(self._members))]
        parts = [
            member._complete(rows.take(picked), native_seed(generator))
            for member, picked in zip(self._members, picks, strict=True)
        ]
        places = np.empty(rows.size, dtype=np.int64)
        places[np.concatenate(picks)] = np.arange(rows.size)
        return Rows.joined([Rows(part.codes, reals=part.reals) for part in parts]).take(places)

    def _state(self) -> State:
        kinds = json.dumps([member._kind for member in self._members]).encode()
        state = {"weights": self._weights, "kinds": np.frombuffer(kinds, np.uint8)}
        for i, member in enumerate(self._members):
            state |= {f"{name}_{i}": array for name, array in member._state().items()}
        return state

    @classmethod
    def _from_state(cls, schema: Schema, state: State, report: Report) -> Self:
        weights = stored(state, "weights", np.float64)
        kinds = ["latent_tree"] * len(weights)  # Version 1 had no other members.
        if "kinds" in state:
            kinds = json.loads(stored(state, "kinds", np.uint8).tobytes())
        arrays: dict[str, dict[str, Array]] = {}
        for key, array in state.items():
            name, _, number = key.rpartition("_")
            arrays.setdefault(number, {})[name] = array
        members = [_restore(kind, schema, arrays[str(i)], {}) for i, kind in enumerate(kinds)]
        return cls._of(members, weights, report)
