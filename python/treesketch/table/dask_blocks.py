"""Dask arrays and data frames as blocks. Whichever scheduler is active runs the tasks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial, reduce
from typing import Any

import dask
import numpy as np
from dask.callbacks import Callback

from treesketch._util.ragged import Array
from treesketch._util.runtime import using_threads, with_progress
from treesketch.table.blocks import Task, cut_like

# Few, because a worker holds this many partial sums at once.
_FAN_IN = 4


class DaskBlocks:
    """The partitions of a frame, or the chunks of an array, joined to span every column."""

    def __init__(self, table: Any, name: str, progress: bool | None) -> None:
        if getattr(table, "ndim", None) != 2 or table.shape[1] == 0:
            raise ValueError(
                f"{name} is a Dask {type(table).__name__} that is not a table; pass a 2-D Dask "
                "array or a Dask data frame, with at least one column."
            )
        self._is_array = hasattr(table, "chunks")
        self._is_measured = self._is_array and not np.isnan(table.shape[0])
        if self._is_array and table.numblocks[1] > 1:
            table = table.rechunk({0: "auto", 1: -1} if self._is_measured else {1: -1})
        self._table, self._progress = table, progress
        self.tasks = _blocks_of(table)

    @property
    def empty_array(self) -> Array | None:
        return np.empty((0, self._table.shape[1]), self._table.dtype) if self._is_measured else None

    @cached_property
    def _lengths(self) -> list[int]:
        if self._is_measured:
            return list(self._table.chunks[0])
        return self.gather(self.map(len, self.tasks), "Counting rows")

    def lengths(self) -> list[int]:
        return self._lengths

    def alongside(self, arguments: Mapping[str, Any]) -> list[list[Task]]:
        # Like Dask itself, take equal divisions to mean that the partitions line up.
        paired = {
            name: values
            for name, values in arguments.items()
            if not self._is_array and getattr(values, "divisions", None) == self._table.divisions
        }
        # Optimised apart, a frame and a series would each have their own partitions, and their own
        # run of any shuffle, which orders rows differently each time.
        if paired:
            self.tasks = _blocks_of(self._table, optimised=False)
        return [self.tasks] + [
            _blocks_of(values, optimised=False) if name in paired else self._cut(name, values)
            for name, values in arguments.items()
        ]

    def _cut(self, name: str, values: Any) -> list[Task]:
        """An argument that goes by the rows' order, one task for each of the table's."""
        if values is None:
            return [self.constant(None)] * len(self.tasks)
        if _is_shuffled(self._table) or _is_shuffled(values):
            raise ValueError(
                f"{name} goes by the order of the rows, but a Dask merge, shuffle or set_index "
                f"leaves them in no fixed order. Make it a column of the frame, and pass "
                f"{name}=frame[column]."
            )
        if not dask.is_dask_collection(values):
            return [self.constant(piece) for piece in cut_like(name, values, self.lengths())]
        if hasattr(values, "divisions"):
            values = values.to_dask_array(lengths=True)
        elif np.isnan(values.size):
            values = values.copy().compute_chunk_sizes()
        return [dask.delayed(piece) for piece in cut_like(name, values, self.lengths())]

    def constant(self, value: object) -> Task:
        # Inside a partial, Dask does not search the value for keys and collections.
        return dask.delayed(partial(_identity, value), name="constant", pure=False)()

    def map(self, function: Callable[..., Any], *arguments: Sequence[Task]) -> list[Task]:
        # As a task of its own, the function travels to each worker once.
        shared, call = self.constant(function), dask.delayed(_on_block, pure=False)
        return [call(shared, *tasks) for tasks in zip(*arguments, strict=True)]

    def keep(self, tasks: list[Task], title: str) -> list[Task]:
        with self._bar(tasks, title):
            return list(dask.persist(*tasks))

    def gather(self, tasks: list[Task], title: str | None) -> list[Any]:
        with self._bar(tasks, title):
            return list(dask.compute(*tasks))

    def fold(self, combine: Callable[[Any, Any], Any], tasks: list[Task], title: str) -> Any:
        level, call = tasks, dask.delayed(reduce, pure=False)
        while len(level) > 1:
            level = [call(combine, level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        with self._bar(tasks, title):
            return level[0].compute()

    @contextmanager
    def _bar(self, tasks: list[Task], title: str | None) -> Iterator[None]:
        """Only local schedulers report their tasks. A cluster shows them on its dashboard."""
        keys = {task.key for task in tasks}
        steps = iter(with_progress(keys, title, self._progress) if title else ())
        next(steps, None)
        with Callback(posttask=lambda key, *_: key in keys and next(steps, None)):
            yield
        for _ in steps:
            pass


def _is_shuffled(collection: Any) -> bool:
    steps = collection.expr.lower_completely().walk() if hasattr(collection, "divisions") else ()
    return any(type(step).__name__ in ("DiskShuffle", "P2PShuffle") for step in steps)


def _blocks_of(collection: Any, *, optimised: bool = True) -> list[Task]:
    blocks = collection.to_delayed(optimize_graph=optimised)
    return list(blocks.ravel() if isinstance(blocks, np.ndarray) else blocks)


def _identity(value: object) -> object:
    return value


def _on_block(function: Callable[..., Any], *arguments: Any) -> Any:
    with using_threads(1):  # Dask already runs a task on every core.
        return function(*arguments)
