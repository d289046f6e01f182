"""What the table layer needs of a data-frame library."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from treesketch.table.labels import Column, Labels, is_missing, plain
from treesketch.table.parts import Part


class Library(Protocol):
    """Columns go by their place in a frame, since pandas reads a list of bool names as a mask."""

    def names(self, frame: Any) -> list[Column]: ...

    def read(self, frame: Any, places: Sequence[int]) -> tuple[list[Part], list[str]]:
        """The columns' parts, and the names of their dtypes."""

    def first_row(self, frame: Any) -> Sequence[Any]:
        """As Python values, exactly."""

    def column(self, part: Part, dtype: str) -> Any:
        """In that dtype, or in the library's own choice if that would alter a value."""

    def frame(self, columns: Mapping[Column, Any], like: Any = None) -> Any:
        """A new frame. Where rows have names, they are those of the frame `like`."""

    def replace(self, frame: Any, columns: Mapping[Column, Any]) -> Any:
        """A copy with some columns replaced."""


def typed_labels(
    labels: Labels, build: Callable[[list[Any], Any], Any], dtype: Callable[[], Any]
) -> Any:
    """`build(labels, dtype())`, or `build(labels, None)` if that dtype would alter a label."""
    wanted = [None if is_missing(label) else label for label in labels]
    try:
        typed = build(wanted, dtype())
        held = [plain(label.as_py() if hasattr(label, "as_py") else label) for label in typed]
        if [None if is_missing(label) else label for label in held] == wanted:
            return typed
    except (TypeError, ValueError, ArithmeticError, AttributeError, NotImplementedError):
        pass
    return build(wanted, None)


def without_missing_labels(part: Part) -> Part:
    """The column as labels, with -1 as its only way to say that a cell is missing."""
    part = part.as_labels()
    if not any(map(is_missing, part.labels)):
        return part
    kept = np.array([not is_missing(label) for label in part.labels] + [False])
    places = np.where(kept, np.cumsum(kept) - 1, -1)
    return Part(places[part.values], tuple(x for x in part.labels if not is_missing(x)))
