"""Reading a table so that its columns are the variables of a given network."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from treesketch.spn.model import SPN, network_of
from treesketch.spn.nodes import REAL, describe_type
from treesketch.spn.state import variable_sizes
from treesketch.table import Categories, Column, Dataset, read_dataset
from treesketch.table.labels import listed
from treesketch.table.source import as_matrix


def read_for_structure(
    data: Any,
    structure: SPN,
    categories: Categories = None,
    counts: Any = None,
    weights: Any = None,
    progress: bool | None = None,
) -> Dataset:
    """The data under the structure's labels or, where it has others, under its own."""
    sizes = network_of("structure", structure).sizes.tolist()
    data, names = _in_order(data, structure)
    real = [name for name, size in zip(names, sizes, strict=True) if size == REAL]
    pairs = zip(names, structure._schema.labels, strict=True)
    inherited = {name: labels for name, labels in pairs if labels is not None}
    if categories is None or isinstance(categories, Mapping):
        declared: Categories = inherited | dict(categories or {})
    else:
        declared = categories
    try:
        dataset = read_dataset(data, declared, counts, weights, continuous=real, progress=progress)
    except ValueError:
        if any(labels != tuple(range(len(labels))) for labels in inherited.values()):
            raise
        # A network built by hand only numbers its categories, so any labels may stand for them.
        dataset = read_dataset(
            data, categories, counts, weights, continuous=real, progress=progress
        )
    for name, found, size in zip(names, variable_sizes(dataset.schema), sizes, strict=True):
        if found != size:
            raise ValueError(
                f"column {name!r} is {describe_type(found)}, but in the structure it is "
                f"{describe_type(size)}. List its labels in categories=, or change the leaves."
            )
    return dataset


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
