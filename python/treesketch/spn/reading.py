"""Reading a table so that its columns are the variables of a network."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from treesketch.model.fitting import FitInput, fitting
from treesketch.spn.model import SPN, network_of
from treesketch.spn.nodes import REAL, describe_type
from treesketch.spn.state import variable_sizes
from treesketch.table import Categories, Column, Schema
from treesketch.table.labels import listed
from treesketch.table.source import as_matrix


def with_leaf_kinds(fit: FitInput) -> FitInput:
    """The fit with smooth real columns kept for Gaussian leaves, and other numbers as cells."""
    return fit


@contextmanager
def fitting_structure(
    data: Any, structure: SPN, categories: Categories = None, **shared: Any
) -> Iterator[FitInput]:
    """As `fitting`, under the structure's labels or, where the data has others, under its own."""
    sizes = network_of("structure", structure).sizes.tolist()
    data, names = _in_order(data, structure)
    real = [name for name, size in zip(names, sizes, strict=True) if size == REAL]
    pairs = zip(names, structure._schema.labels, strict=True)
    inherited = {name: labels for name, labels in pairs if labels is not None}
    if categories is None or isinstance(categories, Mapping):
        declared: Categories = inherited | dict(categories or {})
    else:
        declared = categories
    read = partial(fitting, data, continuous=real, **shared)
    with ExitStack() as stack:
        try:
            fit = stack.enter_context(read(categories=declared))
        except ValueError:
            if any(labels != tuple(range(len(labels))) for labels in inherited.values()):
                raise
            # A network built by hand only numbers its categories, so any labels may stand for them.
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
