"""Whole rows under conditions: random ones, and the most probable one."""

from dataclasses import replace
from typing import Any

import numpy as np

from treesketch._util.arguments import native_seed
from treesketch.model.conditions import Given, absorbed, conditional
from treesketch.model.distribution import Distribution, peak_weights, repeated
from treesketch.table import Column

# From this many draws, rebuilding the model under the conditions costs less than a sweep for each.
_ABSORB_FROM = 1024


def sample(model: Distribution, n: int, given: Given, generator: np.random.Generator) -> Any:
    """`n` draws, as a table of the fitted kind."""
    schema, key = model._schema, native_seed(generator)
    if given is None:
        return schema.decode(model._complete(schema.blank(n), key), generator)
    known = conditional(model, given)
    if n >= _ABSORB_FROM:
        known = absorbed(known)
    drawn = known.model._complete(repeated(known.row, n), key)
    return schema.decode(drawn, generator, known.conditions)


def most_probable(model: Distribution, given: Given) -> dict[Column, Any]:
    """The row with the highest score, as a dict."""
    schema = model._schema
    peaked, row, conditions, _ = conditional(model, given)
    # A cell counts by the density of its likeliest value, and not by its whole mass.
    weights = {}
    for k, numbers in schema.quantities.items():
        within = (conditions[k].within if k in conditions else None) or numbers.within
        hole = np.ones(schema.sizes[k] - numbers.size)
        weights[k] = np.append(peak_weights(numbers, within), hole)
    if weights:
        peaked, _ = peaked._restricted(weights, {})
    of_objects = replace(schema, kind="numpy", dtypes=("O",) * len(schema.columns))
    (values,) = of_objects.decode(peaked._mode(row), None, conditions)
    return dict(zip(schema.columns, values, strict=True))
