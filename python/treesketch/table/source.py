"""A user's table, of whatever kind, as numeric buffers."""

import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from treesketch._util.ragged import Array
from treesketch._util.runtime import require_memory
from treesketch.table.dtypes import numpy_name
from treesketch.table.frames import LIBRARIES, recognise
from treesketch.table.labels import Column, listed
from treesketch.table.parts import Part, from_array, from_objects

Chooser = Callable[[list[Column]], Sequence[int]]


@dataclass
class Source:
    """`parts` is one matrix, or one part for each column."""

    kind: str
    columns: Sequence[Column]
    dtypes: Sequence[str]
    parts: list[Part]
    #: The columns that were not given. Their cells are unobserved even where holes are outcomes.
    absent: frozenset[int] = frozenset()

    @property
    def size(self) -> int:
        return len(self.parts[0].values)

    def take(self, rows: Any) -> "Source":
        parts = [part.take(rows) for part in self.parts]
        return Source(self.kind, self.columns, self.dtypes, parts, self.absent)

    def part(self, k: int) -> Part:
        first = self.parts[0].values
        return self.parts[k] if first.ndim == 1 else Part(first[:, k])

    def by_column(self) -> list[Part]:
        """One part for each column."""
        return [self.part(k) for k in range(len(self.columns))]

    def without(self, columns: Sequence[int]) -> "Source":
        """The table as if these columns had not been given."""
        parts = self.by_column()
        for k in columns:
            parts[k] = _all_missing(self.size)
        return Source(self.kind, self.columns, self.dtypes, parts, self.absent.union(columns))

    def widened(self, columns: Sequence[Column], absent: Sequence[int]) -> "Source":
        """The table with these columns, of which it lacks those at the places `absent`."""
        parts, dtypes = self.by_column(), list(self.dtypes)
        for k in sorted(absent):
            parts.insert(k, _all_missing(self.size))
            dtypes.insert(k, "")
        return Source(self.kind, columns, dtypes, parts, frozenset(absent))


class OneRow(Source):
    """A single row as Python values. Most are encoded from those, and never need their buffers."""

    def __init__(
        self,
        kind: str,
        columns: Sequence[Column],
        cells: Sequence[Any],
        absent: frozenset[int] = frozenset(),
        read: Callable[[], Source] | None = None,
    ) -> None:
        self.kind, self.columns, self.cells, self.absent = kind, columns, cells, absent
        self._read = read

    @cached_property
    def _whole(self) -> Source:
        if self._read:
            return self._read()
        parts = [from_objects([cell]) for cell in self.cells]
        return Source(self.kind, self.columns, ["|O"] * len(parts), parts)

    @property
    def size(self) -> int:
        return 1

    @property
    def dtypes(self) -> Sequence[str]:  # type: ignore[override]
        return self._whole.dtypes

    @property
    def parts(self) -> list[Part]:  # type: ignore[override]
        return self._whole.parts


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def is_sparse(data: Any) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(data))


def as_matrix(data: Any, name: str) -> Array:
    """An array, a sparse matrix or nested lists as a 2-D array; one row may be 1-D."""
    if is_sparse(data):
        cells = float(np.prod(data.shape, dtype=float))
        require_memory(cells * data.dtype.itemsize, f"{name}, made dense,", "Pass it in batches.")
        data = data.toarray()
    elif isinstance(data, np.matrix):
        data = np.asarray(data)
    elif not isinstance(data, np.ndarray):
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


def read_source(data: Any, name: str = "data", choose: Chooser | None = None) -> Source:
    """Read a table. From a frame's names, `choose` gives the places of the columns to read."""
    if not isinstance(data, np.ndarray):
        if frame := recognise(data):
            return _read_frame(*frame, name, choose)
        if nw.dependencies.is_into_series(data):
            raise TypeError(f"{name} is a single series; pass a table, such as its to_frame().")
    matrix = as_matrix(data, name)
    width = matrix.shape[1]
    return Source("numpy", range(width), [numpy_name(matrix.dtype)] * width, from_array(matrix))


def _read_frame(kind: str, frame: Any, name: str, choose: Chooser | None) -> Source:
    library = LIBRARIES[kind]
    names = library.names(frame)
    if len(set(names)) < len(names):
        repeated = [column for column, count in Counter(names).items() if count > 1]
        raise ValueError(f"{name} has several columns named {listed(repeated)}; rename them.")
    every = range(len(names))
    chosen = choose(names) if choose else every
    if not chosen:
        raise ValueError(f"{name} has no columns; pass a table with at least one.")
    columns = names if chosen == every else [names[k] for k in chosen]

    def read() -> Source:
        parts, dtypes = library.read(frame, chosen)
        return Source(kind, columns, dtypes, parts)

    if choose is None or len(frame) != 1:
        return read()
    row = library.first_row(frame)
    return OneRow(kind, columns, row if chosen == every else [row[k] for k in chosen], read=read)


def _all_missing(size: int) -> Part:
    return Part(np.full(size, -1, np.int8), ())


def named_row(data: Any) -> Mapping[Column, Any] | None:
    """One row given by column name, as a mapping or a pandas Series; None for anything else."""
    if isinstance(data, dict | Mapping):
        return data
    if nw.dependencies.is_pandas_series(data):
        return dict(zip(data.index.tolist(), data.tolist(), strict=True))
    return None
