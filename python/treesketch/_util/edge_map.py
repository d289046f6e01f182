"""A dictionary keyed by undirected edges."""

from collections.abc import Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")
Edge = tuple[Hashable, Hashable]


class EdgeMap(dict[Edge, Value]):
    """A value for each edge, which may be looked up from either end."""

    def __missing__(self, edge: Edge) -> Value:
        if edge not in self:
            raise KeyError(edge)
        return self[edge[1], edge[0]]

    def __contains__(self, edge: object) -> bool:
        has = super().__contains__
        return has(edge) or (isinstance(edge, tuple) and has(edge[::-1]))

    def get(self, edge: Any, default: Any = None, /) -> Any:
        return self[edge] if edge in self else default  # noqa: SIM401
