"""Minimum-distance selection among finitely many models (behind Theorem 16)."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar

from treesketch._util.arguments import Seed, fit_generator, whole_number
from treesketch.model import Model
from treesketch.model.aligned import AlignedModels
from treesketch.model.minimum_distance import nearest_candidate

Candidate = TypeVar("Candidate", bound=Model)


def select(
    candidates: Iterable[Candidate], data: Any, *, samples: int = 20_000, seed: Seed = None
) -> Candidate:
    """The candidate that agrees best with the data on the sets where it and another differ.

    With M candidates and N complete rows, its total variation from the data's distribution is, with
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
    space = AlignedModels({f"candidates[{i}]": model for i, model in enumerate(models)})
    rows = space.schema.encode(space.schema.read(data, "data"))
    return models[nearest_candidate(space, rows, samples, generator)]
