"""Minimum-distance selection among finitely many models (behind Theorem 16)."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np

from treesketch.arguments import Seed, fit_generator, whole_number
from treesketch.common_space import CommonSpace
from treesketch.model import Model
from treesketch.ragged import Floats
from treesketch.runtime import require_memory
from treesketch.table import Rows

Candidate = TypeVar("Candidate", bound=Model)

_MOST_ENUMERATED_SCORES = 2**22


def select(
    candidates: Iterable[Candidate], data: Any, *, samples: int = 20_000, seed: Seed = None
) -> Candidate:
    """The candidate that agrees best with the data on the sets where it and another differ.

    With M candidates and N complete rows, its total variation from the data's law is, with
    probability 1 - δ, at most 3 times the best candidate's plus 2√(ln(M²/δ)/(2N)). No candidate
    need be right, and unlike likelihood this is not swayed by a few outliers.

    The candidates' masses are exact if there are few possible rows. Otherwise they come from
    `samples` draws each, and an error η in them adds 4η.
    """
    if not isinstance(candidates, Iterable):
        raise TypeError(f"candidates is a {type(candidates).__name__}; pass a list of models.")
    models = list(candidates)
    if not models:
        raise ValueError("candidates is empty; pass at least one model.")
    samples, generator = whole_number("samples", samples, 1), fit_generator(seed)
    space = CommonSpace({f"candidates[{i}]": model for i, model in enumerate(models)})
    rows = space.schema.encode(space.schema.read(data, "data"))
    return models[nearest_candidate(space, rows, samples, generator)]


def nearest_candidate(
    space: CommonSpace, rows: Rows, samples: int, generator: np.random.Generator
) -> int:
    """The index of the model whose largest gap on its Scheffé sets is smallest."""
    if rows.size == 0 or rows.codes.any_missing:
        raise ValueError("data must have rows, and no missing cells; drop the incomplete rows.")
    count = len(space.models)
    enumerated = space.size * count <= _MOST_ENUMERATED_SCORES
    if enumerated:
        frequencies = np.bincount(space.numbers_of(rows), minlength=int(space.size)) / rows.size
        logs = _scores(space, space.rows_numbered(0, int(space.size)))
    else:
        require_memory(
            17.0 * count * (rows.size + samples), "the candidates' scores", "Use fewer rows."
        )
        frequencies, logs = np.full(rows.size, 1 / rows.size), _scores(space, rows)
    gaps = np.empty(count)
    for index in range(count):
        sets = _scheffe_sets(logs, index)
        if enumerated:
            masses = sets @ np.exp(logs[index])
        else:
            draws = space.sample(index, samples, generator)
            masses = _scheffe_sets(_scores(space, draws), index).mean(axis=1)
        gaps[index] = np.abs(masses - sets @ frequencies).max(initial=0)
    return int(gaps.argmin())


def _scores(space: CommonSpace, rows: Rows) -> Floats:
    return np.array([space.log_prob(index, rows) for index in range(len(space.models))])


def _scheffe_sets(logs: Floats, index: int) -> Floats:
    """For each pair i < j that includes `index`, the indicator of the rows where f_i > f_j."""
    own = logs[index]
    return np.concatenate([logs[:index] > own, own > logs[index + 1 :]], dtype=np.float64)
