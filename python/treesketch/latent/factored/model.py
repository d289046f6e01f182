"""A latent tree that is held as its factors."""

from __future__ import annotations

from functools import cached_property
from typing import Self

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats, Ragged, starts_of
from treesketch._util.runtime import require_memory
from treesketch.latent.factored.shape import FactoredShape, Factors
from treesketch.latent.model import LatentTree
from treesketch.model import Report
from treesketch.storage import State, stored
from treesketch.structure.tree import Tree
from treesketch.table import Schema

# Factors lie within this ratio of 1, so that no product of a few leaves the range of a double.
FACTOR_RANGE = 1e30


class FactoredTree(LatentTree, kind="factored_tree"):
    """A `LatentTree` whose dense `tables` are built only if they are asked for."""

    _may_be_zero = False
    _shape: FactoredShape
    _factors: Factors

    @classmethod
    def _of_factors(
        cls, schema: Schema, shape: FactoredShape, factors: Factors, report: Report | None = None
    ) -> Self:
        engine = _core.FactoredEngine(shape.native, *factors)
        model = cls._of_engine(schema, shape.dense_layout, engine, report)
        model._shape, model._factors = shape, factors
        return model

    @property
    def _parameter_count(self) -> int:
        return self._shape.parameters

    @cached_property
    def _values(self) -> Floats:
        values = dense_tables(self._shape, self._factors)
        values.flags.writeable = False
        return values

    def _state(self) -> State:
        return shape_state(self._shape) | self._factors._asdict()

    @classmethod
    def _from_state(cls, schema: Schema, state: State, report: Report) -> Self:
        shape = read_shape(schema, state)
        counts = zip(Factors._fields, shape.entries, strict=True)
        factors = Factors(*(stored(state, name, np.float32, each.sum()) for name, each in counts))
        for values in factors:
            if (
                not 1 / FACTOR_RANGE
                <= values.min(initial=1)
                <= values.max(initial=1)
                <= FACTOR_RANGE
            ):
                raise ValueError("its factors are not all positive and of moderate size")
        return cls._of_factors(schema, shape, factors, report)


def tree_of(schema: Schema, shape: FactoredShape, factors: Factors, report: Report) -> LatentTree:
    """The model of these factors. With one state, dense tables are as small and answer faster."""
    if shape.states.max() > 1:
        return FactoredTree._of_factors(schema, shape, factors, report)
    return LatentTree._of(schema, shape.dense_layout, dense_tables(shape, factors), report)


def shape_state(shape: FactoredShape) -> dict[str, np.typing.NDArray[np.generic]]:
    """The arrays that a file or a message holds for a shape."""
    return shape.tree.state() | {
        "states": shape.own_states.astype(np.int32),
        "linked": shape.is_linked.astype(np.int32),
    }


def read_shape(schema: Schema, state: State) -> FactoredShape:
    """The inverse of `shape_state`. Raises ValueError unless the arrays are consistent."""
    if None in schema.labels:
        raise ValueError("a latent tree has no Gaussian columns")
    tree = Tree.of_state(state, schema.columns)
    states, linked = (stored(state, name, np.int32, tree.size) for name in ("states", "linked"))
    shape = FactoredShape(tree, tree.node_sizes(schema.sizes), states, linked != 0)
    _ = shape.native  # The core checks the ranges.
    return shape


def dense_tables(shape: FactoredShape, factors: Factors) -> Floats:
    """Every node's P(x, h | x_parent, h_parent), as `shape.dense_layout` places them."""
    layout = shape.dense_layout
    require_memory(
        16 * layout.entries,
        f"the dense tables of a tree with {shape.states.max()} factored states",
        "Use the model's queries, which do not need them, or fit with fewer states=.",
    )
    values = np.empty(int(layout.entries))
    flat = [
        Ragged(starts_of(counts), array).split()
        for counts, array in zip(shape.entries, factors, strict=True)
    ]
    for table, moves, emission, link in zip(layout.split(values), *flat, strict=True):
        size = table.shape[2]
        emission = emission.reshape(size, -1).astype(np.float64)
        states = emission.shape[1]
        given_state = emission * (link.reshape(-1, size, 1) if link.size else np.ones((1, 1, 1)))
        given_state /= given_state.sum(axis=1, keepdims=True)
        moves = moves.reshape(-1, states).astype(np.float64) if moves.size else np.eye(states)
        moves /= moves.sum(axis=1, keepdims=True)
        kept = "h" if table.shape[3] == states else ""
        joint = np.einsum(f"gh,axh->agx{kept}", moves, given_state)
        table[:] = joint if kept else joint[..., None]
    return values
