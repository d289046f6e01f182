"""Between lists of cores, as users hold them, and the core's one buffer."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from treesketch import _core
from treesketch.ragged import Floats, Ragged
from treesketch.table import Schema
from treesketch.tree import Tree


def listed_cores(cores: Any, columns: Any, name: str) -> list[Floats]:
    """A list in column order, or a mapping from column to core, as a list of finite arrays."""
    try:
        entries = [cores[column] for column in columns] if isinstance(cores, Mapping) else cores
        arrays = [np.asarray(core).astype(np.float64, casting="same_kind") for core in entries]
    except KeyError as error:
        raise ValueError(f"{name} has no core for column {error}; give each column one.") from None
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a list of real arrays, one for each column.") from None
    if len(arrays) != len(columns):
        raise ValueError(
            f"{name} has {len(arrays)} cores; give each of {len(columns)} columns one."
        )
    for column, core in zip(columns, arrays, strict=True):
        if core.ndim == 0 or core.size == 0 or not np.isfinite(core).all():
            raise ValueError(f"{name}[{column!r}] is empty or not finite; pass a finite array.")
    return arrays


def read_cores(cores: Any, tree: Tree, schema: Schema, name: str) -> _core.Tensors:
    arrays = listed_cores(cores, schema.columns, name)
    ranks = {tree.root: 1}
    for k, (core, edges) in enumerate(zip(arrays, tree.bonds.split(), strict=True)):
        if core.ndim == len(edges) + 1:
            for edge, length in zip(edges.tolist(), core.shape[1:], strict=True):
                ranks.setdefault(edge, length)
        wanted = (int(schema.sizes[k]), *(ranks.get(edge, "r") for edge in edges.tolist()))
        if core.shape != wanted:
            raise ValueError(
                f"{name}[{schema.columns[k]!r}] has the shape {core.shape}, not {wanted}. Its axes "
                "are the column's categories, then one bond for each neighbour in column order, "
                "as long as at the neighbour."
            )
    lengths = np.array([ranks[k] for k in range(tree.size)])
    return _core.Tensors(
        tree.parents, schema.sizes, lengths, lengths, Ragged.of_arrays(arrays).values
    )


def split_cores(tensors: _core.Tensors, tree: Tree) -> list[Floats]:
    """Read-only views of each node's tensor."""
    edges = tree.bonds.values
    axes = np.where(edges == tree.neighbours.values, tensors.below[edges], tensors.above[edges])
    shapes = Ragged(tree.bonds.starts, axes).split()
    flats = Ragged(*tensors.entries).split()
    return [flat.reshape(-1, *shape.tolist()) for flat, shape in zip(flats, shapes, strict=True)]
