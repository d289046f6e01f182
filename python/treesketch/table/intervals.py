"""`between`: a range as a condition, and as the label of a cell."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True, repr=False)
class between:
    """The condition that a column lies in a range, both ends included.

    It applies to numbers, dates, times, durations and ordered categories. A cell of a number
    column that holds several values is labelled by one.

    Parameters
    ----------
    low, high : optional
        The ends, in the column's own units. None leaves an end open.

    Examples
    --------
    >>> between(18, None)
    between(18, None)
    """

    low: Any = None
    high: Any = None

    def __repr__(self) -> str:
        return f"between({_shown(self.low)}, {_shown(self.high)})"


def _shown(end: Any) -> str:
    if isinstance(end, float):
        return f"{end:.10g}"
    return repr(end) if isinstance(end, str) else str(end)


def is_condition(value: Any) -> bool:
    """Whether this stands for any number of values, and not for one."""
    return isinstance(value, between | set | frozenset | list | range)
