"""Reading a table so that its columns are the variables of a network."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from statistics import NormalDist
from typing import Any

import numpy as np

from treesketch._util.ragged import Ints
from treesketch.model.fitting import FitInput, fitting
from treesketch.model.resolution import fine_cells, plain_cells, with_reals
from treesketch.spn.model import SPN, network_of
from treesketch.spn.nodes import REAL, describe_type
from treesketch.spn.state import variable_sizes
from treesketch.table import Categories, Column, Continuous, Schema
from treesketch.table.labels import declared_labels, listed
from treesketch.table.numbers import Numbers
from treesketch.table.source import as_matrix

_MOST_ARRAY_LABELS = 64
# Finer cells than these gain little and enlarge every leaf. A plain table has at most the second.
_CELLS, _PLAIN_CELLS = 64, 32
# A value is frequent with this share and this many rows, and an extreme is a bound with this many.
_SPIKE_SHARE, _SPIKE_ROWS, _BOUND_ROWS = 0.01, 12, 5


@contextmanager
def fitting_table(
    data: Any, categories: Categories, continuous: Continuous, **shared: Any
) -> Iterator[FitInput]:
    """As `fitting`, but a column of an array that holds many whole numbers is read as numbers."""
    read = partial(fitting, data, categories=categories, **shared)
    with read(continuous=continuous) as fit:
        is_inferred = fit.schema.kind == "numpy" and not isinstance(continuous, bool | np.bool_)
        numeric = _many_valued(fit.schema, categories) if is_inferred else []
        if not numeric:
            yield fit
            return
        numeric += [k for k, numbers in enumerate(fit.schema.numbers) if numbers]
    with read(continuous=numeric) as fit:
        yield fit


def with_leaf_kinds(fit: FitInput, *, smooths_along_order: bool = True) -> tuple[FitInput, Ints]:
    """The fit with smooth real columns kept for Gaussian leaves, and other numbers as cells.

    Also returns, for each column, how many of its cells are to be treated as ordered.
    """
    has_holes_as_cells = set(fit.schema.outcome_columns)
    smooth = [
        k
        for k, numbers in fit.schema.quantities.items()
        if _suits_gaussians(numbers) and k not in has_holes_as_cells
    ]
    fit = with_reals(fit, smooth)
    quantities = fit.schema.quantities
    may_be_codes = any(each.has_cell_for_each_value for each in quantities.values())
    plain = plain_cells(fit) if may_be_codes or not smooths_along_order else None
    # A plain table keeps so many cells only where exact values, and not their order, matter.
    exact = [k for k in quantities if plain and plain.schema.quantities[k].size > _PLAIN_CELLS]
    if plain and not smooths_along_order:
        fit = plain
    else:
        fit = fine_cells(fit, {k: quantities[k].size if k in exact else _CELLS for k in quantities})
    ordered_sizes = fit.schema.ordered_sizes.copy()
    ordered_sizes[exact] = 0
    return fit, ordered_sizes


@contextmanager
def fitting_structure(
    data: Any, structure: SPN, categories: Categories = None, **shared: Any
) -> Iterator[FitInput]:
    """As `fitting`, under the structure's cells and labels, or else the data's own labels."""
    sizes = network_of("structure", structure).sizes.tolist()
    schema = structure._schema
    data, names = _in_order(data, structure)
    reals = [name for name, size in zip(names, sizes, strict=True) if size == REAL]
    pairs = zip(names, schema.labels, strict=True)
    inherited = {name: labels for name, labels in pairs if labels is not None}
    is_named = categories is None or isinstance(categories, Mapping)
    named = dict(categories) if isinstance(categories, Mapping) else {}
    read = partial(fitting, data, reals=reals, continuous=False, **shared)
    with ExitStack() as stack:
        if is_named and (any(schema.numbers) or schema.columns_with_holes):
            fit = stack.enter_context(fitting(data, schema=_relabelled(schema, named), **shared))
        else:
            try:
                fit = stack.enter_context(
                    read(categories=inherited | named if is_named else categories)
                )
            except ValueError:
                if any(labels != tuple(range(len(labels))) for labels in inherited.values()):
                    raise
                # A network built by hand only numbers its categories, so any labels will do.
                fit = stack.enter_context(read(categories=categories))
        for name, found, size in zip(names, variable_sizes(fit.schema), sizes, strict=True):
            if found != size:
                raise ValueError(
                    f"column {name!r} is {describe_type(found)}, but in the structure it is "
                    f"{describe_type(size)}. List its labels in categories=, or change the leaves."
                )
        yield fit


def check_label_order(structure: SPN, schema: Schema) -> None:
    """Leaves hold probabilities by position, so a reordering would give them to other labels."""
    for column, new, old in zip(
        schema.columns, schema.labels, structure._schema.labels, strict=True
    ):
        if new and old and new != old and set(new) == set(old):
            raise ValueError(
                f"categories= reorders the labels of column {column!r}, and warm_start would give "
                "them each other's probabilities. Keep the structure's order."
            )


def _relabelled(schema: Schema, categories: Mapping[Column, Any]) -> Schema:
    labels, numbers = list(schema.labels), list(schema.numbers)
    for column, declared in categories.items():
        k = schema.position(column, "categories")
        labels[k], numbers[k] = declared_labels(column, declared), None
    return replace(schema, labels=tuple(labels), numbers=tuple(numbers))


def _many_valued(schema: Schema, categories: Categories) -> list[int]:
    if categories is not None and not isinstance(categories, Mapping):
        return []
    return [
        k
        for k in np.flatnonzero(schema.sizes > _MOST_ARRAY_LABELS).tolist()
        if k not in (categories or ())
        and k not in schema.quantities
        and schema.numbers_at(k) is not None
    ]


def _suits_gaussians(numbers: Numbers) -> bool:
    """Whether a column has fractions, no frequent or wild value, and no bound within reach."""
    if numbers.unit.kind != "number" or numbers.is_whole:
        return False
    # A wild cell would get a leaf of its own, whose small weight still moves every mean.
    if any(tail.weight > 1 for tail in numbers.tails):
        return False
    rows = numbers.masses.sum()
    spikes = np.where(numbers.starts == numbers.ends, numbers.masses, 0)
    if (
        spikes.max() >= max(_SPIKE_SHARE * rows, _SPIKE_ROWS)
        or spikes[[0, -1]].max() >= _BOUND_ROWS
    ):
        return False
    low, high = numbers.bounds
    if low < 0 < high:
        return True
    # Zero is a bound. A normal with the column's quartiles should put under one row beyond it.
    first, median, third = (
        numbers.quantile(numbers.cell_masses[None], q)[0] for q in (0.25, 0.5, 0.75)
    )
    return bool(
        third > first and rows * NormalDist(abs(median), (third - first) / 1.349).cdf(0) < 1
    )


def _in_order(data: Any, structure: SPN) -> tuple[Any, list[Column]]:
    """The table with the structure's columns, matched by name where both have names."""
    is_arrow = hasattr(data, "column_names")
    if is_arrow or hasattr(data, "columns"):
        names = list(data.column_names if is_arrow else data.columns)
        wanted = list(structure.columns)
        if set(wanted) <= set(names):
            return data.select(wanted) if is_arrow else data[wanted], wanted
        if structure._schema.kind != "numpy":
            absent = [name for name in wanted if name not in names]
            raise ValueError(f"data has no column named {listed(absent)}, which the structure has.")
    else:
        names = list(range((data if hasattr(data, "shape") else as_matrix(data, "data")).shape[-1]))
    if len(names) != structure.n:
        raise ValueError(
            f"data has {len(names)} columns and the structure {structure.n} variables; pass one "
            "column for each variable."
        )
    return data, names
