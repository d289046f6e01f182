"""A weighted mixture of models of any families."""

import json
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from treesketch._util.ragged import Array, Floats
from treesketch.model.as_reals import has_density, with_reals_of
from treesketch.model.base import Model, _restore, family
from treesketch.model.delegate import Delegate
from treesketch.model.distribution import Distribution
from treesketch.model.pool import Pool
from treesketch.model.refined import on_cells_of
from treesketch.model.report import Report
from treesketch.storage import State, read_schema, schema_header, stored
from treesketch.table import Schema, finest


class Mixture(Delegate, Model, kind="mixture"):
    """A row comes from `members[i]` with probability `weights[i]`.

    Parameters
    ----------
    members : list of Model
        Models of any families, mixtures too, with the same columns and labels. Fits of one table
        may group its numbers into different cells, and the mixture then has the finest. A column
        that is Gaussian in any member is real-valued in the mixture.
    weights : array of float, optional
        The members' relative weights, which are equal by default.

    Raises
    ------
    TypeError
        If a member is not a model.
    ValueError
        If there are no members, they differ in their columns or labels, or a weight is invalid.

    Examples
    --------
    >>> import treesketch as ts
    >>> alike, unlike = (ts.spins.ising([(0, 1)], beta) for beta in (5.0, -5.0))
    >>> Mixture([alike, unlike], [3, 1]).marginal([0, 1]).round(3).tolist()
    [[0.375, 0.125], [0.125, 0.375]]
    """

    def __init__(self, members: Iterable[Model], weights: ArrayLike | None = None) -> None:
        if not isinstance(members, Iterable):
            raise TypeError(f"members is {members!r}; pass a list of models.")
        self._members = tuple(members)
        if not all(isinstance(member, Model) for member in self._members):
            raise TypeError("members holds something that is not a model; pass only models.")
        if not self._members:
            raise ValueError("members is empty; pass at least one model.")
        count = len(self._members)
        try:
            shares = np.ones(count) if weights is None else np.array(weights, dtype=np.float64)
        except (TypeError, ValueError):
            raise TypeError(f"weights is {weights!r}; pass {count} numbers.") from None
        if shares.shape != (count,) or not (shares >= 0).all() or not 0 < shares.sum() < np.inf:
            raise ValueError(
                f"weights is {weights!r}; pass {count} finite, non-negative numbers, not all 0."
            )
        self._weights: Floats = shares / shares.sum()
        self._weights.flags.writeable = False
        super().__init__(_shared_schema([member._schema for member in self._members]))

    @classmethod
    def _of(cls, members: Iterable[Model], weights: Floats, report: Report) -> Self:
        """Keeps weights that sum to 1 as they are, to the last bit."""
        model = cls(members, weights)
        if not np.allclose(model._weights, weights, rtol=1e-9, atol=0):
            raise ValueError("the weights do not sum to 1")
        model._weights, model._report = weights, report
        weights.flags.writeable = False
        return model

    @property
    def members(self) -> tuple[Model, ...]:
        """The models that are mixed."""
        return self._members

    @property
    def weights(self) -> Floats:
        """The members' probabilities, which sum to 1."""
        return self._weights

    def __repr__(self) -> str:
        return f"Mixture(columns={len(self.columns)}, members={len(self._members)})"

    @cached_property
    def _inner(self) -> Distribution:
        """The mixture as one distribution, which answers every query."""
        used = np.flatnonzero(self._weights)
        members = [self._members[i] for i in used.tolist()]
        parts = [member._inner if isinstance(member, Mixture) else member for member in members]
        schema, network = self._schema, family("spn")
        if schema.encoder.real_columns and all(
            isinstance(part, network) and part._schema.labels == schema.labels for part in parts
        ):  # A sum of networks is a network, which has closed forms for its Gaussian columns.
            merged: Model = network._mixed(parts, self._weights[used])
            return merged
        views = _with_same_reals([schema, *(part._schema for part in parts)])[1:]
        alike = [on_cells_of(schema, part) for part in map(with_reals_of, views, parts)]
        return Pool(alike, self._weights[used])

    def _state(self) -> State:
        kinds = [member._kind for member in self._members]
        state = {"weights": self._weights, "kinds": _json_array(kinds)}
        for i, member in enumerate(self._members):
            state |= {f"{name}_{i}": array for name, array in member._state().items()}
            if member._schema != self._schema:
                state[f"schema_{i}"] = _json_array(schema_header(member._schema))
        return state

    @classmethod
    def _from_state(cls, schema: Schema, state: State, report: Report) -> Self:
        weights = stored(state, "weights", np.float64)
        # Version 1 had only latent trees.
        kinds = _json_value(state, "kinds") if "kinds" in state else ["latent_tree"] * len(weights)
        arrays: dict[str, dict[str, Array]] = {}
        for key, array in state.items():
            name, _, number = key.rpartition("_")
            arrays.setdefault(number, {})[name] = array
        members = []
        for i, kind in enumerate(kinds):
            own = arrays[str(i)]
            own_schema = read_schema(_json_value(own, "schema")) if "schema" in own else schema
            members.append(_restore(kind, own_schema, own, {}))
        return cls._of(members, weights, report)


def _shared_schema(schemas: list[Schema]) -> Schema:
    try:
        return finest(_with_same_reals(schemas))
    except ValueError as error:
        raise ValueError(
            f"members must agree in their columns or categories, but {error}"
        ) from None


def _with_same_reals(schemas: list[Schema]) -> list[Schema]:
    """The schemas with each column real that is Gaussian in any of them, where it can be."""
    reals = {k: schema.numbers[k] for schema in schemas[::-1] for k in schema.encoder.real_columns}
    if not reals or any(schema.columns != schemas[0].columns for schema in schemas):
        return schemas
    views = []
    for schema in schemas:
        labels, numbers = list(schema.labels), list(schema.numbers)
        for k in reals.keys() - schema.columns_with_holes:
            if labels[k] is None or has_density(numbers[k]):
                labels[k], numbers[k] = None, reals[k]
        views.append(replace(schema, labels=tuple(labels), numbers=tuple(numbers)))
    return views


def _json_array(value: Any) -> Array:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _json_value(state: State, name: str) -> Any:
    return json.loads(stored(state, name, np.uint8).tobytes())
