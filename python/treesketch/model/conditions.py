"""Conditions on columns: from a user's mapping to a conditional distribution."""

import math
from collections.abc import KeysView, Mapping, ValuesView
from typing import Any, NamedTuple

import numpy as np

from treesketch._util.ragged import Floats
from treesketch.model.distribution import Distribution, with_codes, with_values
from treesketch.table import Condition, Rows, Schema, Unknown, is_condition
from treesketch.table.labels import is_missing
from treesketch.table.source import named_row

Given = Mapping[Any, Any] | None


class Event(NamedTuple):
    """What is asked of some columns: single labels in `row`, and anything else in `conditions`."""

    row: Rows
    conditions: dict[int, Condition]


class Conditional(NamedTuple):
    """A model given an event: `model` given the known cells of `row`.

    `log_probability` is the event's, or its log-density if it fixes a real number.
    """

    model: Distribution
    row: Rows
    conditions: dict[int, Condition]
    log_probability: float


def by_position(schema: Schema, mapping: Given, name: str) -> dict[int, Any]:
    """A user's conditions by the position of their columns, less those that say nothing."""
    named = {} if mapping is None else named_row(mapping)
    if named is None:
        raise TypeError(
            f"{name} is {mapping!r}; pass a mapping from column to a value, a set of values or "
            "between(low, high)."
        )
    asked = {schema.position(column, name): as_condition(value) for column, value in named.items()}
    holes = {k for k, value in asked.items() if not is_condition(value) and is_missing(value)}
    unseen = holes.difference(schema.columns_with_holes)
    if unseen and schema.outcome_columns:
        raise ValueError(
            f"{name} asks for a hole in column {schema.columns[min(unseen)]!r}, which had none "
            "when the model was fitted. Leave that column out."
        )
    return {k: None if k in holes else value for k, value in asked.items() if k not in unseen}


def as_condition(value: Any) -> Any:
    """An array or a series, as `unique()` gives, or a dict's keys, count as a list of values."""
    if isinstance(value, KeysView | ValuesView):
        return list(value)
    is_many = hasattr(value, "__array__") and np.ndim(value) == 1
    return list(np.asarray(value, dtype=object)) if is_many else value


def read_event(
    schema: Schema, asked: Mapping[int, Any], name: str, unknown: Unknown | None = None
) -> Event:
    """Check and encode the result of `by_position`."""
    conditions = {
        k: schema.condition(k, value)
        for k, value in asked.items()
        if not _is_label(schema, k, value)
    }
    labels = {schema.columns[k]: value for k, value in asked.items() if k not in conditions}
    return Event(schema.encode(schema.read(labels, name), unknown), conditions)


def _is_label(schema: Schema, column: int, value: Any) -> bool:
    """Whether a code says all that there is to say about the value."""
    labels, numbers = schema.labels[column], schema.numbers[column]
    if labels is None or is_condition(value):
        return False
    return numbers is None or (numbers.kind == "labels" and value in labels)


def given_event(model: Distribution, event: Event) -> Conditional:
    """Condition a model. A condition that allows one cell or one value becomes a known cell."""
    row, codes = event.row, event.row.codes.unpack()
    weights: dict[int, Floats] = {}
    ranges: dict[int, tuple[float, float]] = {}
    log_probability = 0.0
    for k, condition in event.conditions.items():
        if condition.range is None:
            allowed = np.flatnonzero(condition.weights)
            if len(allowed) == 1:
                codes[k] = allowed[0]
                log_probability += math.log(condition.weights[allowed[0]])
            else:
                weights[k] = condition.weights
        elif condition.range[0] == condition.range[1]:
            row = with_values(model._schema, row, k, condition.range[0])
        else:
            ranges[k] = condition.range
    if weights or ranges:
        model, log_weight = model._restricted(weights, ranges)
        log_probability += log_weight
    if event.conditions:
        row = with_codes(row, codes)
    if log_probability > -math.inf:
        log_probability += float(model._log_prob(row)[0])
    # A condition that allows only a hole says nothing about the values within cells.
    conditions = {
        k: condition
        for k, condition in event.conditions.items()
        if condition.within is None or condition.within.weights.any()
    }
    return Conditional(model, row, conditions, log_probability)


def conditional(
    model: Distribution, given: Given, name: str = "given", unknown: Unknown | None = None
) -> Conditional:
    """Condition a model on a user's mapping, and refuse an impossible one."""
    schema = model._schema
    result = given_event(model, read_event(schema, by_position(schema, given, name), name, unknown))
    if result.log_probability == -math.inf:
        raise ValueError(
            f"{name} is {given!r}, which is impossible: the model gives it probability zero. "
            "Condition on something that can happen."
        )
    return result


def absorbed(given: Conditional) -> Conditional:
    """The same conditional with its known labels moved from the row into the model.

    That costs one pass over the parameters, and spares each draw a sweep up the model.
    """
    sizes, (codes,) = given.model._schema.sizes, given.row.codes.unpack().T
    known = np.flatnonzero((codes < sizes) & (sizes > 1)).tolist()
    if not known:
        return given
    model, _ = given.model._restricted(
        {k: 1.0 * (np.arange(sizes[k]) == codes[k]) for k in known}, {}
    )
    return given._replace(model=model, row=with_codes(given.row, sizes[:, None]))
