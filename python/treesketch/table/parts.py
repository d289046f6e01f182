"""Columns as numeric buffers, the form that the encoder reads."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from treesketch._util.ragged import Array
from treesketch.table.labels import Labels, plain


class Part(NamedTuple):
    """One column, or a matrix of numeric columns.

    With a `dictionary` the values index it, and -1 is missing. `declared` says that the dictionary
    is a categorical dtype's own list of categories.
    """

    values: Array
    dictionary: Labels | None = None
    declared: bool = False

    @property
    def width(self) -> int:
        return 1 if self.values.ndim == 1 else int(self.values.shape[1])

    def take(self, rows: Any) -> "Part":
        return self._replace(values=self.values[rows])


def from_objects(cells: Iterable[Any]) -> Part:
    numbering: dict[Any, int] = {}
    try:
        values = np.array([numbering.setdefault(cell, len(numbering)) for cell in cells], np.int32)
    except TypeError as error:
        raise TypeError(
            f"a cell cannot serve as a label ({error}). Use numbers, strings or tuples."
        ) from None
    return Part(values, tuple(map(plain, numbering)))


def from_array(values: Array) -> list[Part]:
    """The parts of a column, or of a matrix of columns."""
    if isinstance(values, np.ma.MaskedArray):
        return _from_masked(values.data, np.ma.getmaskarray(values))
    dtype = values.dtype
    if dtype.kind == "c":
        raise TypeError(f"the table has the dtype {dtype}; pass whole numbers or other labels.")
    if dtype.kind == "f" and dtype.itemsize not in (4, 8):
        return [Part(values.astype(np.float64))]
    if dtype.kind in "biuf":
        values = values.astype(dtype.newbyteorder("="), copy=False)
        if values.dtype != np.uint64:
            return [Part(values)]
        if values.max(initial=0) < 2**63:
            return [Part(values.view(np.int64))]
    columns = [values] if values.ndim == 1 else values.T
    return [from_objects(column if dtype.kind in "mM" else column.tolist()) for column in columns]


def _from_masked(values: Array, mask: Array) -> list[Part]:
    if values.dtype.kind == "f" or (values.dtype.kind in "biu" and values.dtype.itemsize <= 4):
        exact = np.promote_types(values.dtype, np.float32)
    elif (
        values.dtype.kind in "iu"
        and max(int(values.max(initial=0)), -int(values.min(initial=0))) <= 2**53
    ):
        exact = np.dtype(np.float64)
    else:
        return from_array(np.where(mask, np.array(None), values.astype(object)))
    return from_array(np.where(mask, exact.type(np.nan), values))


def typed_labels(
    labels: Labels, build: Callable[[list[Any], Any], Any], dtype: Callable[[], Any]
) -> Any:
    """`build(labels, dtype())`, or the library's own choice of type if that would alter a label."""
    try:
        typed = build(list(labels), dtype())
        if [plain(getattr(label, "as_py", lambda kept=label: kept)()) for label in typed] == list(
            labels
        ):
            return typed
    except (TypeError, ValueError, OverflowError, AttributeError):
        pass
    return build(list(labels), None)
