"""The probability of one event given another."""

import math

import numpy as np

from treesketch.model.conditions import (
    Event,
    Given,
    by_position,
    conditional,
    given_event,
    read_event,
)
from treesketch.model.distribution import Distribution
from treesketch.model.gaussian_cells import masses_between
from treesketch.table import Condition

# Beyond this many nats, the difference of two log-densities has lost too many digits.
_FAR_OUT = 1e5


def probability(model: Distribution, event: Given, given: Given) -> float:
    """P(event | given), for a user's two mappings."""
    schema = model._schema
    wanted, known = by_position(schema, event, "event"), by_position(schema, given, "given")
    before = conditional(model, given)
    narrowed = {
        k: schema.condition(k, value, known[k]) if k in known else schema.condition(k, value)
        for k, value in wanted.items()
    }
    points = {k for k, condition in before.conditions.items() if condition.is_point}
    if any(_has_no_mass(condition, k in points) for k, condition in narrowed.items()):
        return 0.0
    start = read_event(schema, known, "given")
    if before.row.reals is not None and before.log_probability < -_FAR_OUT:
        return _by_chain_rule(model, start, {k: narrowed[k] for k in narrowed.keys() - points})
    after = given_event(model, start._replace(conditions=start.conditions | narrowed))
    return min(1.0, math.exp(after.log_probability - before.log_probability))


def _has_no_mass(condition: Condition, given_a_point: bool) -> bool:
    return not condition.weights.any() or (condition.is_point and not given_a_point)


def _by_chain_rule(model: Distribution, event: Event, narrowed: dict[int, Condition]) -> float:
    """The product of each condition's probability given those before it."""
    product = 1.0
    for k, condition in narrowed.items():
        so_far = given_event(model, event)
        if condition.range is not None:
            product *= masses_between(so_far.model, so_far.row, k, np.array(condition.range))[0, 0]
        else:
            earlier = event.conditions[k].weights if k in event.conditions else 1.0
            shares = condition.weights / np.where(condition.weights > 0, earlier, 1.0)
            product *= so_far.model._posteriors(so_far.row, np.array([k]))[0] @ shares
        if product == 0:
            break
        event = event._replace(conditions=event.conditions | {k: condition})
    return float(product)
