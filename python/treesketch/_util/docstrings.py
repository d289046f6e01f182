"""The keywords that several public functions share, described once."""

import re
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Documented = TypeVar("Documented", bound=Callable[..., Any])

_KEYWORDS = {
    "data": """data : array, data frame, memory map or Dask collection
    The table, with one row for each sample. NaN, None and nulls are missing cells.""",
    "valid": """valid : array or data frame, optional
    Rows to make the fit's choices on, which are never trained on. By default a random part of
    `data` is held out, and joins the counts at the end.""",
    "categories": """categories : int or mapping, optional
    Columns to read as labels: n for 0..n-1 in every column, or a mapping from a column to its
    labels, in the order wanted.""",
    "continuous": """continuous : bool or list of columns, optional
    Columns to read as numbers, beside those inferred. True means all numeric columns, and False
    none.""",
    "missing": """missing : {"unobserved", "outcome"}, default "unobserved"
    Whether a missing cell hides a value, or is an outcome that the model learns and samples.""",
    "counts": """counts : array of int, optional
    How often each row occurred. This equals repeating it.""",
    "weights": """weights : array of float, optional
    Each row's relative weight. Their scale changes nothing.""",
    "seed": """seed : int or numpy.random.Generator, optional
    The source of randomness. Without one, the fit still repeats.""",
    "threads": """threads : int, optional
    The number of threads, by default OpenMP's. It does not change the result.""",
    "progress": """progress : bool, optional
    Whether to show progress. By default it shows on a terminal once the work is slow.""",
    "rows": """rows : array, data frame or mapping
    A table with the model's columns, or one row. An absent key is a missing cell.""",
    "unknown": """unknown : {"error", "missing", "rare"}, default "error"
    What to do with a label that the model has not seen: refuse it, treat it as a missing cell, or
    score it as rarer than any seen label.""",
    "given": """given : mapping, optional
    For each of some columns, a condition: a value, a set or list of values, or `between`.""",
}
_KEYWORDS["fit_keywords"] = "\n".join(
    _KEYWORDS[name]
    for name in (
        *("categories", "continuous", "missing", "counts", "weights"),
        *("seed", "threads", "progress"),
    )
)


def with_shared_keywords(function: Documented, own: Mapping[str, str] | None = None) -> Documented:
    """Replace each line of the docstring that is only `{name}` with that keyword's description.

    A package may add its `own` keywords.
    """
    keywords = {**_KEYWORDS, **(own or {})}
    if function.__doc__:  # `python -OO` strips docstrings.
        function.__doc__ = re.sub(
            r"^( *)\{(\w+)\}$",
            lambda line: textwrap.indent(keywords[line[2]], line[1]),
            function.__doc__,
            flags=re.MULTILINE,
        )
    return function
