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
    """Choose the candidate that agrees best with the data on the sets where it and another differ.

    With M candidates and N complete rows, its total variation from the data's distribution is, with
    probability 1 - δ, at most 3 times the best candidate's plus 2√(ln(M²/δ)/(2N)). No candidate
    need be right, and unlike likelihood this is not swayed by a few outliers.

    Parameters
    ----------
    candidates : list of Model
        Models of the same columns, of any families. Their labels and cells may differ.
    data : array or data frame
        Rows with no missing cells, unless holes are outcomes.
    samples : int, default 20000
        The draws from each candidate that estimate its masses, where there are too many possible
        rows to add up. An error η in those masses adds 4η to the bound.
    seed : int or numpy.random.Generator, optional
        The source of those draws. Without one, the choice still repeats.

    Returns
    -------
    Model
        One of `candidates`.

    Raises
    ------
    TypeError
        If a candidate is not a model.
    ValueError
        If there are no candidates, their columns differ, or `data` has a missing cell or a label
        that no candidate knows.

    Examples
    --------
    >>> from treesketch.spn import SPN, Categorical
    >>> coins = [SPN(Categorical(0, [1 - p, p])) for p in (0.1, 0.5, 0.9)]
    >>> select(coins, [[0], [1], [1], [0]]) is coins[1]
    True
    """
    if not isinstance(candidates, Iterable):
        raise TypeError(f"candidates is a {type(candidates).__name__}; pass a list of models.")
    models = list(candidates)
    if not models:
        raise ValueError("candidates is empty; pass at least one model.")
    samples, generator = whole_number("samples", samples, 1), fit_generator(seed)
    space = AlignedModels({f"candidates[{i}]": model for i, model in enumerate(models)})
    return models[nearest_candidate(space, space.read(data), samples, generator)]
