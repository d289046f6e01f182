"""The immutable nodes of a sum-product network (Definitions 6 to 9)."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from dataclasses import FrozenInstanceError
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from treesketch._util.ragged import Floats

MAX_VARIABLES = 1_000_000
SIMPLEX_TOLERANCE = 1e-9
REAL = 0
"""Stands where a number of categories would, for a variable that is a real number."""


class Node:
    """A distribution over the variables in its `scope`. Nodes compare by identity."""

    children: tuple[Node, ...] = ()
    # The scope as a bit set and a sum of hashes of (variable, type). They let a
    # constructor check its children without walking what lies below them.
    _scope_bits: int
    _type_hash: int

    @property
    def scope(self) -> tuple[int, ...]:
        """The node's variables, in increasing order."""
        return members_of(self._scope_bits)

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"cannot set {name!r}: nodes are immutable, so build a new one.")

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError(f"cannot delete {name!r}: nodes are immutable.")

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle recurses into children, so it is given a flat list instead.
        nodes = children_first(self)
        position = {node: index for index, node in enumerate(nodes)}
        recipes = [
            (type(node), [position[child] for child in node.children], node._arguments())
            for node in nodes
        ]
        return _rebuild, (recipes,)

    def _arguments(self) -> tuple[Any, ...]:
        """The constructor's arguments, apart from the children."""
        return ()


class Leaf(Node):
    """A base distribution: `Categorical` or `Gaussian`."""

    variables: tuple[int, ...]
    _size: int

    @property
    def _scope_bits(self) -> int:  # type: ignore[override]
        return sum(1 << variable for variable in self.variables)

    @property
    def _type_hash(self) -> int:  # type: ignore[override]
        return sum(hash((variable, self._size)) ** 2 for variable in self.variables)

    def __repr__(self) -> str:
        shown = (repr(np.asarray(argument).tolist()) for argument in self._arguments())
        return f"{type(self).__name__}({', '.join(shown)})"


class Categorical(Leaf):
    """A distribution on the categories 0..K-1 of one variable.

    Parameters
    ----------
    variable : int
        The position of a column, from 0.
    probabilities : array_like
        One for each category. They must add up to 1.

    Raises
    ------
    TypeError
        If `variable` is not an integer, or `probabilities` are not numbers.
    ValueError
        If `variable` is negative, or `probabilities` are not a distribution.

    Examples
    --------
    >>> Categorical(0, [0.25, 0.75])
    Categorical(0, [0.25, 0.75])
    """

    variable: int
    probabilities: Floats

    def __init__(self, variable: SupportsIndex, probabilities: ArrayLike) -> None:
        index = _variable(variable)
        distribution = _simplex("probabilities", probabilities)
        vars(self).update(
            variable=index, variables=(index,), probabilities=distribution, _size=len(distribution)
        )

    def _arguments(self) -> tuple[Any, ...]:
        return self.variable, self.probabilities


class Gaussian(Leaf):
    """A normal distribution on one or more real variables, which it keeps in increasing order.

    Parameters
    ----------
    variables : int or iterable of int
        The positions of columns, from 0.
    mean : array_like
        One number for each variable.
    covariance : array_like
        A symmetric, positive definite matrix, or the variance of a single variable.

    Raises
    ------
    TypeError
        If `variables` are not integers, or the parameters are not numbers.
    ValueError
        If a variable repeats, the shapes disagree, or `covariance` is not positive
        definite.

    Examples
    --------
    >>> Gaussian([1, 0], mean=[5, 0], covariance=[[4, 1], [1, 1]])
    Gaussian([0, 1], [0.0, 5.0], [[1.0, 1.0], [1.0, 4.0]])
    """

    mean: Floats
    covariance: Floats

    def __init__(
        self,
        variables: SupportsIndex | Iterable[SupportsIndex],
        mean: ArrayLike,
        covariance: ArrayLike,
    ) -> None:
        given = variables if isinstance(variables, Iterable) else [variables]
        indices = [_variable(variable) for variable in given]
        count = len(indices)
        if count == 0 or len(set(indices)) < count:
            raise ValueError(f"variables is {indices}; list at least one, and each only once.")
        centre = np.atleast_1d(_numbers("mean", mean))
        spread = np.atleast_2d(_numbers("covariance", covariance))
        if centre.shape != (count,) or spread.shape != (count, count):
            raise ValueError(
                f"mean has shape {centre.shape} and covariance {spread.shape}; for {count} "
                f"variables they must be {(count,)} and {(count, count)}."
            )
        check_covariances(spread)
        order = np.argsort(indices)
        vars(self).update(
            variables=tuple(sorted(indices)),
            mean=_frozen(centre[order]),
            covariance=_frozen((spread / 2 + spread.T / 2)[np.ix_(order, order)]),
            _size=REAL,
        )

    def _arguments(self) -> tuple[Any, ...]:
        return self.variables, self.mean, self.covariance


class Sum(Node):
    """A mixture of children that share one scope.

    Parameters
    ----------
    children : iterable of Node
        The components.
    weights : array_like
        One for each child. They must add up to 1.

    Raises
    ------
    TypeError
        If a child is not a node.
    ValueError
        If the children differ in their variables or in a variable's type, or `weights` are
        not a distribution over them.
    """

    weights: Floats

    def __init__(self, children: Iterable[Node], weights: ArrayLike) -> None:
        nodes = _children(children)
        distribution = _simplex("weights", weights)
        if len(distribution) != len(nodes):
            raise ValueError(
                f"a sum of {len(nodes)} children needs as many weights, not {len(distribution)}."
            )
        scope_bits, type_hash = nodes[0]._scope_bits, nodes[0]._type_hash
        for position, child in enumerate(nodes):
            if unshared := child._scope_bits ^ scope_bits:
                raise ValueError(
                    f"the children of a sum must share one scope, but variable "
                    f"{members_of(unshared)[0]} is in only one of children 0 and {position}."
                )
            if child._type_hash != type_hash:
                raise ValueError(_type_conflict(nodes[0], child))
        vars(self).update(
            children=nodes, weights=distribution, _scope_bits=scope_bits, _type_hash=type_hash
        )

    def _arguments(self) -> tuple[Any, ...]:
        return (self.weights,)

    def __repr__(self) -> str:
        return (
            f"<Sum of {len(self.children)} children over {self._scope_bits.bit_count()} variables>"
        )


class Product(Node):
    """Independent children, whose scopes are disjoint.

    Parameters
    ----------
    children : iterable of Node
        The factors.

    Raises
    ------
    TypeError
        If a child is not a node.
    ValueError
        If there is no child, or two share a variable.
    """

    def __init__(self, children: Iterable[Node]) -> None:
        nodes = _children(children)
        scope_bits = 0
        for position, child in enumerate(nodes):
            child_bits = child._scope_bits
            if shared := child_bits & scope_bits:
                raise ValueError(
                    f"the children of a product must have disjoint scopes, but child {position} "
                    f"repeats variable {members_of(shared)[0]}."
                )
            scope_bits |= child_bits
        type_hash = sum(child._type_hash for child in nodes)
        vars(self).update(children=nodes, _scope_bits=scope_bits, _type_hash=type_hash)

    def __repr__(self) -> str:
        count = self._scope_bits.bit_count()
        return f"<Product of {len(self.children)} children over {count} variables>"


def children_first(root: Node) -> list[Node]:
    """Every node under `root` once, each after its children, and leaves from the left."""
    order: list[Node] = []
    seen = {root}
    path: list[tuple[Node, Iterator[Node]]] = [(root, iter(root.children))]
    while path:
        for child in path[-1][1]:
            if child not in seen:
                seen.add(child)
                path.append((child, iter(child.children)))
                break
        else:
            order.append(path.pop()[0])
    return order


def check_simplices(name: str, distributions: Floats) -> None:
    """Refuse `distributions` unless it is non-negative and sums to 1 along its last axis."""
    if distributions.min() < 0:
        raise ValueError(f"{name} must not be negative, but include {distributions.min()}.")
    totals = np.ravel(distributions.sum(axis=-1))
    worst = totals[np.abs(totals - 1).argmax()]
    if abs(worst - 1) > SIMPLEX_TOLERANCE:
        raise ValueError(f"{name} must sum to 1, but sum to {worst}; divide them by their sum.")


def check_covariances(covariances: Floats) -> None:
    """Refuse a matrix, or a stack of them, unless symmetric and positive definite."""
    deviations = np.sqrt(np.abs(np.diagonal(covariances, axis1=-2, axis2=-1)))
    scale = deviations[..., :, None] * deviations[..., None, :]
    if (np.abs(covariances - np.swapaxes(covariances, -1, -2)) > 1e-9 * scale).any():
        raise ValueError("covariance must be symmetric; average it with its transpose.")
    try:
        np.linalg.cholesky(covariances)
    except np.linalg.LinAlgError:
        raise ValueError(
            f"covariance must be positive definite, but has the eigenvalue "
            f"{np.linalg.eigvalsh(covariances).min():.3g}; add a little to its diagonal."
        ) from None


def describe_type(size: int) -> str:
    """A variable's type in words, from its number of categories."""
    return "real" if size == REAL else f"categorical with {size} categories"


def _rebuild(recipes: list[tuple[Any, list[int], tuple[Any, ...]]]) -> Node:
    nodes: list[Node] = []
    for kind, positions, arguments in recipes:
        children = [nodes[position] for position in positions]
        nodes.append(kind(children, *arguments) if children else kind(*arguments))
    return nodes[-1]


def _type_conflict(first: Node, second: Node) -> str:
    left, right = (
        {
            variable: leaf._size
            for leaf in children_first(node)
            if isinstance(leaf, Leaf)
            for variable in leaf.variables
        }
        for node in (first, second)
    )
    variable = next(variable for variable in left if left[variable] != right[variable])
    return (
        f"variable {variable} is {describe_type(left[variable])} in one child of a sum and "
        f"{describe_type(right[variable])} in another; give it one type throughout."
    )


def members_of(bits: int) -> tuple[int, ...]:
    """The variables in a bit set, in increasing order."""
    packed = np.frombuffer(bits.to_bytes(bits.bit_length() // 8 + 1, "little"), np.uint8)
    return tuple(np.flatnonzero(np.unpackbits(packed, bitorder="little")).tolist())


def _variable(variable: SupportsIndex) -> int:
    if not isinstance(variable, SupportsIndex):
        raise TypeError(f"a variable is a column position, an integer from 0, not {variable!r}.")
    index = operator.index(variable)
    if not 0 <= index < MAX_VARIABLES:
        raise ValueError(f"variable is {index}; it must be from 0 to {MAX_VARIABLES - 1}.")
    return index


def _children(children: Iterable[Node]) -> tuple[Node, ...]:
    if not isinstance(children, Iterable):
        raise TypeError(f"children must be a list of nodes, not a {type(children).__name__}.")
    nodes = tuple(children)
    if not nodes:
        raise ValueError("children is empty; give at least one node.")
    for position, child in enumerate(nodes):
        if not isinstance(child, Node):
            raise TypeError(
                f"child {position} is a {type(child).__name__}; it must be a Categorical, "
                "Gaussian, Sum or Product (for a whole model, pass its .root)."
            )
    return nodes


def _numbers(name: str, values: ArrayLike) -> Floats:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {values!r}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, but holds {array[~np.isfinite(array)][0]}.")
    return array.astype(np.float64)


def _simplex(name: str, values: ArrayLike) -> Floats:
    distribution = _numbers(name, values)
    if distribution.ndim != 1 or distribution.size == 0:
        raise ValueError(
            f"{name} must be a non-empty list of numbers, not of shape {distribution.shape}."
        )
    check_simplices(name, distribution)
    return _frozen(distribution)


def _frozen(array: Floats) -> Floats:
    array.flags.writeable = False
    return array
