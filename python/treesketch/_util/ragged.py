"""Lists of arrays in one buffer, so that 100,000 nodes cost no Python loop."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]


def starts_of(lengths: ArrayLike) -> Ints:
    """Where each of consecutive runs starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


class Ragged(NamedTuple):
    """List i is `values[starts[i]:starts[i + 1]]`."""

    starts: Ints
    values: Array

    @classmethod
    def of_lists(cls, lists: Sequence[Sequence[int]]) -> "Ragged":
        flat = np.array([value for entries in lists for value in entries], dtype=np.int32)
        return cls(starts_of([len(entries) for entries in lists]), flat)

    @classmethod
    def of_arrays(cls, arrays: Iterable[ArrayLike], dtype: DTypeLike = np.float64) -> "Ragged":
        flat = [np.asarray(array, dtype=dtype).ravel() for array in arrays]
        values = np.concatenate(flat) if flat else np.empty(0, dtype)
        return cls(starts_of([array.size for array in flat]), values)

    @property
    def lengths(self) -> Ints:
        return np.diff(self.starts)

    def at(self, index: int) -> Array:
        return self.values[self.starts[index] : self.starts[index + 1]]

    def split(self) -> list[Array]:
        return [self.values[start:end] for start, end in pairwise(self.starts.tolist())]
