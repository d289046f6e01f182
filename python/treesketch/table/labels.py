"""What counts as a label."""

import numbers
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from treesketch import _core

Column = Hashable
Labels = tuple[Any, ...]

MAX_CATEGORIES = _core.MAX_CATEGORIES
_NUMBER_TYPES: Any = (int, float, numbers.Real, Decimal)


def plain(label: Any) -> Any:
    """A NumPy scalar as the Python value that it stands for."""
    if isinstance(label, np.datetime64 | np.timedelta64):  # Their item() may be a bare int.
        return label
    return label.item() if isinstance(label, np.generic) else label


def is_missing(label: Any) -> bool:
    # pandas' NA and NumPy's masked constant compare to something that is no bool.
    return label is None or label is np.ma.masked or plain(label == label) is not True


def whole_key(label: Any) -> int | None:
    """The 64-bit integer that equals `label`, if there is one."""
    # NumPy counts its durations as integers.
    if not isinstance(label, _NUMBER_TYPES) or isinstance(label, np.timedelta64):
        return None
    return int(label) if -(2**63) <= label < 2**63 and int(label) == label else None


def in_order(labels: Iterable[Any]) -> Labels:
    """Sorted; by their text if they do not compare."""
    labels = list(labels)
    try:
        return tuple(sorted(labels))
    except TypeError:
        return tuple(sorted(labels, key=lambda label: (type(label).__name__, repr(label))))


def listed(items: Sequence[Any], most: int = 8) -> str:
    """The first few items, for a message."""
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def declared_labels(column: Column, labels: Any) -> Labels:
    """One entry of `categories=`: a number n for 0..n-1, or the labels in the order wanted."""
    where = "categories=" if column is None else f"categories= for column {column!r}"
    if isinstance(labels, numbers.Integral) and not isinstance(labels, bool):
        labels = range(int(labels))
    elif isinstance(labels, set | frozenset):
        labels = in_order(labels)
    elif isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
        raise TypeError(f"{where} is {labels!r}; pass a list of labels, or their number.")
    entries = labels if isinstance(labels, range) else [plain(label) for label in labels]
    if not 1 <= len(entries) <= MAX_CATEGORIES:
        raise ValueError(f"{where} has {len(entries)} labels; give from 1 to {MAX_CATEGORIES}.")
    if any(map(is_missing, entries)) or len(set(entries)) < len(entries):
        raise ValueError(
            f"{where} is {listed(entries)}; list each label once, and leave out missing values."
        )
    return tuple(entries)
