"""A tensor at each node of a tree: as users list them, as the core holds them, and their size."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats, Ints, Ragged
from treesketch._util.runtime import require_memory
from treesketch.structure.counting import group_sizes
from treesketch.structure.tree import Tree
from treesketch.table import Schema

_MOST_ENTRIES = 2**28
# A tensor exists as sums, in the core, unfolded and projected.
_BYTES_PER_ENTRY = 32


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


def tensor_entries(tree: Tree, sizes: Ints | Floats, axes: Ints | Floats) -> Floats:
    """The size of each node's tensor, given one axis length for each of `tree.neighbours`."""
    slots = Ragged(tree.neighbours.starts, np.arange(len(axes)))
    return np.minimum(group_sizes(slots, axes), 1e300) * sizes.astype(np.float64)


def require_room(tree: Tree, schema: Schema, axes: Ints | Floats, what: str) -> None:
    """Refuse tensors that would not fit in memory, naming the largest."""
    entries = tensor_entries(tree, schema.sizes, axes)
    node = int(entries.argmax())
    culprit = (
        f"{what} at node {schema.columns[node]!r}, which has {tree.neighbours.lengths[node]} "
        f"neighbours and {entries[node]:.3g} entries"
    )
    remedy = (
        "Use a tree of lower degree, such as chow_liu(data, max_degree=3), a smaller sketch or "
        "rank, or fit_latent, whose size does not grow with the degree."
    )
    if entries[node] > _MOST_ENTRIES:
        raise ValueError(
            f"{culprit}, would not fit in memory (the limit is 2^28 entries). {remedy}"
        )
    require_memory(_BYTES_PER_ENTRY * entries.sum(), f"{culprit}, with the others,", remedy)


def signed_total(cores: _core.Tensors, tree: Tree, sizes: Ints) -> tuple[float, Floats]:
    """The sign of the sum of all entries, and its logarithm as one term for each node."""
    ones = np.ones(tree.size, np.int32)
    return _core.inner(cores, _core.Tensors(tree.parents, sizes, ones, ones, np.ones(sizes.sum())))
