"""A condition on one column, as a weight for each of its codes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from treesketch._util.ragged import Floats
from treesketch.table.dtypes import is_ordered
from treesketch.table.encoding import wrong_kind_error
from treesketch.table.intervals import between, is_condition
from treesketch.table.labels import Column, is_missing, listed, plain
from treesketch.table.numbers import Numbers
from treesketch.table.units import PLAIN, WrongKindError
from treesketch.table.within import Within

if TYPE_CHECKING:
    from treesketch.table.schema import Schema

_ROUNDING = 1e-7


class Condition(NamedTuple):
    #: For each code, the probability that a value with that code meets the condition.
    weights: Floats
    #: For a Gaussian column only, the ends. A single value is both.
    range: tuple[float, float] | None = None
    #: Whether the event has probability zero, so that `weights` are densities.
    is_point: bool = False
    #: For a number column, the values that meet the condition.
    within: Within | None = None
    #: A single value that lies between two steps of its column, to be handed back as it is.
    off_step: Any = None


def read_condition(schema: Schema, k: int, conditions: Sequence[Any]) -> Condition:
    """That column k meets all `conditions`. None is no condition, unless it is an outcome."""
    column, labels, numbers = schema.columns[k], schema.labels[k], schema.numbers[k]
    has_hole = labels is not None and labels[-1] is None
    every = [_terms(column, condition, has_hole=has_hole) for condition in conditions]
    every = [terms for terms in every if has_hole or terms != [None]]
    try:
        if labels is None:
            return _on_reals(column, every)
        if numbers is None:
            weights = np.ones(len(labels))
            for terms in every:
                weights *= np.any([_on_labels(schema, k, term) for term in terms], axis=0)
            return Condition(weights)
        found = _on_numbers(column, numbers, every)
    except WrongKindError as error:
        raise wrong_kind_error(column, error.value, numbers.unit if numbers else None) from None
    if not has_hole:
        return found
    return found._replace(weights=np.append(found.weights, all(None in terms for terms in every)))


def _terms(column: Column, condition: Any, *, has_hole: bool) -> list[Any]:
    """The values and ranges of which one must hold."""
    terms = (
        list(condition)
        if is_condition(condition) and not isinstance(condition, between)
        else [condition]
    )
    if not terms:
        raise ValueError(f"the condition on column {column!r} is empty; list at least one value.")
    for term in terms:
        if isinstance(term, set | list | np.ndarray):
            raise TypeError(
                f"the condition on column {column!r} holds {term!r}; pass a value, a set or list "
                "of values, or between(low, high)."
            )
    terms = [None if is_missing(term) else plain(term) for term in terms]
    if None in terms and len(terms) > 1 and not has_hole:
        raise ValueError(
            f"the condition on column {column!r} lists a missing value, which is no outcome of "
            "this model. Leave it out, or fit rows that have holes with missing='outcome'."
        )
    return terms


def _ends(column: Column, term: between, place: Any) -> tuple[Any, Any]:
    """The range's ends as `place` orders them, with infinities for open ones."""
    low, high = (
        default if end is None else end if _is_infinite(end) else place(end)
        for end, default in ((term.low, -math.inf), (term.high, math.inf))
    )
    if low > high:
        raise ValueError(f"the range {term!r} on column {column!r} is reversed; swap its ends.")
    return low, high


def _is_infinite(end: Any) -> bool:
    if is_missing(end):
        raise ValueError(f"a range has the end {end!r}; pass None for an open end.")
    return isinstance(end, float | np.floating) and math.isinf(end)


def _on_reals(column: Column, every: list[list[Any]]) -> Condition:
    low, high = -math.inf, math.inf
    for term, *others in every:
        if others:
            raise ValueError(
                f"column {column!r} is Gaussian in this model, and takes one value or one range. "
                "Ask about each in turn."
            )
        if isinstance(term, between):
            start, end = _ends(column, term, lambda value: float(PLAIN.exact(value)))
        else:
            start = end = float(PLAIN.exact(term))
        low, high = max(low, start), min(high, end)
    if low > high:
        return Condition(np.zeros(1))
    return Condition(np.ones(1), (low, high), is_point=low == high)


def _on_labels(schema: Schema, k: int, term: Any) -> Floats:
    column, labels = schema.columns[k], schema.labels[k] or ()

    def code(label: Any) -> int:
        if label not in labels:
            raise schema.unknown_error(k, label, "leave it out")
        return labels.index(label)

    weights = np.zeros(len(labels))
    if not isinstance(term, between):
        weights[code(term)] = 1
        return weights
    numbers, ends = schema.numbers_at(k), (term.low, term.high)
    if is_ordered(schema.dtypes[k]) and (numbers is None or {*ends} <= {None, *labels}):
        places, (low, high) = range(len(labels)), _ends(column, term, code)
    elif numbers is not None:
        places = [numbers.grid.position(label) for label in labels[: numbers.size]]  # type: ignore[assignment]
        low, high = _ends(column, term, numbers.grid.position)
    else:
        raise ValueError(
            f"column {column!r} has labels with no order ({listed(labels)}), so {term!r} means "
            "nothing. Pass a set of labels, or fit it as an ordered categorical."
        )
    for index, place in enumerate(places):
        weights[index] = low <= place <= high and labels[index] is not None
    return weights


def _on_numbers(column: Column, numbers: Numbers, every: list[list[Any]]) -> Condition:
    ranges: list[tuple[Any, Any]] = [(-math.inf, math.inf)]
    for terms in every:
        allowed = [_range(column, numbers, term) for term in terms if term is not None]
        overlaps = ((max(a, c), min(b, d)) for a, b in ranges for c, d in allowed)
        ranges = [(low, high) for low, high in overlaps if low <= high]
    if numbers.step:
        whole = [(_on_grid(low, math.ceil), _on_grid(high, math.floor)) for low, high in ranges]
        massive = [(low, high) for low, high in whole if low <= high]
        points = [(round(low),) * 2 for low, high in ranges if low == high]
    else:
        frequent = set(numbers.starts[numbers.starts == numbers.ends].tolist())
        massive = [(low, high) for low, high in ranges if low < high or low in frequent]
        points = ranges
    within = numbers.restricted(_merged(massive or points))
    is_point = bool(points and not massive)
    values = [terms[0] for terms in every if len(terms) == 1 and not isinstance(terms[0], between)]
    off_step = values[0] if is_point and numbers.step and values else None
    return Condition(within.weights, None, is_point, within, off_step)


def _range(column: Column, numbers: Numbers, term: Any) -> tuple[Any, Any]:
    """The least and greatest position."""

    def position(value: Any) -> Any:
        exact = numbers.grid.position(value)
        if numbers.is_whole or not numbers.step:
            return exact
        # A float32, or a sum of prices, is a rounding error off its step.
        error = min(_ROUNDING * abs(float(numbers.grid.ticks(exact))) / numbers.step, 0.01)
        return round(exact) if abs(float(exact - round(exact))) <= error else exact

    return _ends(column, term, position) if isinstance(term, between) else (position(term),) * 2


def _on_grid(position: Any, rounded: Callable[[Any], int]) -> Any:
    return position if position in (-math.inf, math.inf) else rounded(position)


def _merged(ranges: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """The union, as disjoint ranges in ascending order."""
    merged: list[tuple[Any, Any]] = []
    for low, high in sorted(ranges):
        if merged and low <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], high)
        else:
            merged.append((low, high))
    return merged
