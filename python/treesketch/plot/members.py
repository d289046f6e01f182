"""The model that a picture shows, where a user may pass a mixture."""

from collections.abc import Iterator
from typing import Any

from treesketch.model import Mixture, Model


def checked(model: object) -> Model:
    if not isinstance(model, Model):
        raise TypeError(f"model is a {type(model).__name__}; pass a treesketch model.")
    return model


def heaviest(model: Any, *families: type) -> tuple[Any, str]:
    """A mixture's heaviest member of these families, and a title for it. Anything else stays."""
    found = [pair for pair in _weighted(model, 1.0) if isinstance(pair[1], families)]
    if not found or not isinstance(model, Mixture):
        return model, ""
    weight, member = max(found, key=lambda pair: pair[0])
    return member, f"one member of a mixture, with the weight {weight:.2f}"


def _weighted(model: Any, weight: float) -> Iterator[tuple[float, Any]]:
    if not isinstance(model, Mixture):
        yield weight, model
        return
    for share, member in zip(model.weights.tolist(), model.members, strict=True):
        yield from _weighted(member, weight * share)
