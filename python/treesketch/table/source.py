"""A user's table, of whatever kind, as numeric buffers."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from treesketch._util.ragged import Array
from treesketch.table.frames import LIBRARIES, recognise
from treesketch.table.labels import Column, listed
from treesketch.table.parts import Part, from_array


class Source(NamedTuple):
    kind: str
    columns: Sequence[Column]
    dtypes: Sequence[str]
    parts: list[Part]

    @property
    def size(self) -> int:
        return len(self.parts[0].values)

    def take(self, rows: Any) -> "Source":
        return self._replace(parts=[part.take(rows) for part in self.parts])

    def by_column(self) -> list[Part]:
        """One part for each column."""
        if len(self.parts) == len(self.columns) and self.parts[0].values.ndim == 1:
            return list(self.parts)
        return [Part(column) for column in self.parts[0].values.T]


def as_matrix(data: Any, name: str) -> Array:
    """An array or nested lists as a 2-D array; one row may be 1-D."""
    if not isinstance(data, np.ndarray):
        if not isinstance(data, list | tuple | range) and not hasattr(data, "__array__"):
            raise TypeError(
                f"{name} is a {type(data).__name__}; pass a NumPy array or a data frame "
                "(pandas, Polars or Arrow)."
            )
        try:
            array = np.asarray(data)
        except ValueError:
            raise ValueError(f"the rows of {name} differ in length; give each the same.") from None
        # NumPy would turn the numbers among strings into strings.
        data = np.array(data, dtype=object) if array.dtype.kind in "US" else array
    if data.ndim not in (1, 2) or data.shape[-1] == 0 or data.dtype.names:
        raise ValueError(
            f"{name} has the shape {data.shape} and the dtype {data.dtype}; pass a 2-D table with "
            "one row for each sample and at least one column."
        )
    matrix: Array = data[None] if data.ndim == 1 else data
    return matrix


def read_source(
    data: Any,
    name: str = "data",
    choose: Callable[[list[Column]], Sequence[Column]] | None = None,
) -> Source:
    """Read a table; of a frame, only the columns that `choose` picks from its names."""
    if not isinstance(data, np.ndarray):
        names = list(data.columns) if nw.dependencies.is_pandas_dataframe(data) else []
        _check_unique(names or getattr(data, "column_names", []), name)
        if nw.dependencies.is_into_series(data):
            raise TypeError(f"{name} is a single series; pass a table, such as its to_frame().")
        if frame := recognise(data):
            return _read_frame(*frame, name, choose)
    matrix = as_matrix(data, name)
    width = matrix.shape[1]
    return Source("numpy", range(width), [matrix.dtype.str] * width, from_array(matrix))


def _check_unique(names: Sequence[Column], name: str) -> None:
    if len(set(names)) < len(names):
        repeated = [column for column, count in Counter(names).items() if count > 1]
        raise ValueError(f"{name} has several columns named {listed(repeated)}; rename them.")


def _read_frame(
    kind: str, frame: Any, name: str, choose: Callable[[list[Column]], Sequence[Column]] | None
) -> Source:
    names = LIBRARIES[kind].names(frame)
    columns = choose(names) if choose else names
    if not columns:
        raise ValueError(f"{name} has no columns; pass a table with at least one.")
    parts, dtypes = LIBRARIES[kind].read(frame, columns)
    return Source(kind, columns, dtypes, parts)


def named_row(data: Any) -> Mapping[Column, Any] | None:
    """One row given by column name, as a mapping or a pandas Series; None for anything else."""
    if nw.dependencies.is_pandas_series(data):
        return dict(data.to_dict())
    return data if isinstance(data, Mapping) else None
