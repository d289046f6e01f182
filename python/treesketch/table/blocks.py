"""A table that is read a block of rows at a time, and the simplest one: a memory map."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Protocol

import numpy as np

from treesketch._util.ragged import Array, starts_of
from treesketch._util.runtime import with_progress

Task = Any
"""A value that is computed when it is asked for. Only the `Blocks` that made it can run it."""

BLOCK_BYTES = 2**26


class Blocks(Protocol):
    """A table's blocks, and the means to compute with them wherever they are."""

    @property
    def tasks(self) -> list[Task]:
        """The blocks as arrays or data frames, in order."""

    @property
    def empty_array(self) -> Array | None:
        """The table without its rows, if it is an array whose `lengths` cost nothing."""

    def lengths(self) -> list[int]:
        """The rows in each block, which may take a pass."""

    def alongside(self, arguments: Mapping[str, Any]) -> list[list[Task]]:
        """The blocks, then each argument cut in the same way. It has a number a row, or is None."""

    def constant(self, value: object) -> Task: ...

    def map(self, function: Callable[..., Any], *arguments: Sequence[Task]) -> list[Task]: ...

    def keep(self, tasks: list[Task], title: str) -> list[Task]:
        """The same tasks, run once and then held where they ran."""

    def gather(self, tasks: list[Task], title: str | None) -> list[Any]:
        """The tasks' values. Without a title there is no progress bar."""

    def fold(self, combine: Callable[[Any, Any], Any], tasks: list[Task], title: str) -> Any:
        """The values combined in an order that depends on their number alone."""


def cut_like(name: str, values: Any, lengths: list[int]) -> list[Any]:
    """Pieces of the given lengths. Of an array or a Dask array they are views, and cost nothing."""
    values = values if hasattr(values, "chunks") else np.asanyarray(values)
    starts = starts_of(lengths).tolist()
    if values.shape != (starts[-1],):
        raise ValueError(
            f"{name} has the shape {values.shape}; pass one number for each of {starts[-1]} rows."
        )
    return [values[start : start + length] for start, length in zip(starts, lengths, strict=False)]


@dataclass(frozen=True)
class MappedBlocks:
    """A memory map or a sparse matrix, read by the calling thread. A task is a bare callable."""

    array: Any
    progress: bool | None

    @property
    def _slices(self) -> list[slice]:
        rows, width = self.array.shape
        step = max(512, BLOCK_BYTES // (width * self.array.dtype.itemsize))
        return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]

    @property
    def tasks(self) -> list[Task]:
        return [partial(self.array.__getitem__, rows) for rows in self._slices]

    @property
    def empty_array(self) -> Array:
        return np.empty((0, self.array.shape[1]), self.array.dtype)

    def lengths(self) -> list[int]:
        return [rows.stop - rows.start for rows in self._slices]

    def alongside(self, arguments: Mapping[str, Any]) -> list[list[Task]]:
        lengths = self.lengths()
        cut = (
            [None] * len(lengths) if values is None else cut_like(name, values, lengths)
            for name, values in arguments.items()
        )
        return [self.tasks, *(list(map(self.constant, pieces)) for pieces in cut)]

    def constant(self, value: object) -> Task:
        return lambda: value

    def map(self, function: Callable[..., Any], *arguments: Sequence[Task]) -> list[Task]:
        return [partial(_call, function, tasks) for tasks in zip(*arguments, strict=True)]

    def keep(self, tasks: list[Task], title: str) -> list[Task]:
        return [self.constant(value) for value in self._run(tasks, title)]

    def gather(self, tasks: list[Task], title: str | None) -> list[Any]:
        return list(self._run(tasks, title))

    def fold(self, combine: Callable[[Any, Any], Any], tasks: list[Task], title: str) -> Any:
        return reduce(combine, self._run(tasks, title))

    def _run(self, tasks: list[Task], title: str | None) -> Iterator[Any]:
        return (task() for task in (with_progress(tasks, title, self.progress) if title else tasks))


def _call(function: Callable[..., Any], tasks: Sequence[Task]) -> Any:
    return function(*(task() for task in tasks))
