"""Each data-frame library's way in and out.

narwhals recognises the frames. Their categorical codes are read natively, which it cannot do
without a copy. A dtype is kept as text, so that it can be saved.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import narwhals.stable.v2 as nw
import numpy as np

from treesketch._util.ragged import Array
from treesketch.table.labels import Column, Labels, plain
from treesketch.table.parts import Part, from_array, typed_labels

_CATEGORY = "category"
_ORDERED = "ordered category"


class Library(Protocol):
    def names(self, frame: Any) -> list[Column]: ...

    def read(self, frame: Any, columns: Sequence[Column]) -> tuple[list[Part], list[str]]:
        """The columns' parts, and their dtypes."""

    def column(self, labels: Labels, codes: Array, dtype: str) -> Any: ...

    def frame(self, columns: Mapping[Column, Any]) -> Any: ...

    def replace(self, frame: Any, columns: Mapping[Column, Any]) -> Any: ...


class Pandas:
    def names(self, frame: Any) -> list[Column]:
        return [plain(name) for name in frame.columns.tolist()]

    def read(self, frame: Any, columns: Sequence[Column]) -> tuple[list[Part], list[str]]:
        if self.names(frame) != list(columns):
            frame = frame[list(columns)]
        dtypes = frame.dtypes.tolist()
        first = dtypes[0]
        uniform = isinstance(first, np.dtype) and first.kind in "biuf" and set(dtypes) == {first}
        # As one matrix: a view if the frame is row-major, and cheaper than many short columns.
        if uniform and (len(frame) < 2**15 or not frame.iloc[:, 0].to_numpy().flags.contiguous):
            return from_array(frame.to_numpy()), [str(first)] * len(dtypes)
        read = [self._read(series) for _, series in frame.items()]
        return [part for part, _ in read], [dtype for _, dtype in read]

    def _read(self, series: Any) -> tuple[Part, str]:
        dtype = series.dtype
        if dtype.name == "category":
            labels = tuple(dtype.categories.tolist())
            return Part(series.array.codes, labels, True), _ORDERED if dtype.ordered else _CATEGORY
        if isinstance(dtype, np.dtype) and dtype.kind in "biufc":
            return from_array(series.to_numpy())[0], str(dtype)
        if dtype.kind == "f":
            return Part(series.to_numpy(np.float64, na_value=np.nan)), str(dtype)
        codes, labels = series.factorize()
        return Part(codes, tuple(map(plain, labels.tolist()))), str(dtype)

    def column(self, labels: Labels, codes: Array, dtype: str) -> Any:
        import pandas as pd

        if dtype in (_CATEGORY, _ORDERED):
            return pd.Series(pd.Categorical.from_codes(codes, list(labels), dtype == _ORDERED))
        typed = typed_labels(
            labels, lambda items, kind: pd.Series(items, dtype=kind), lambda: dtype
        )
        return pd.Series(typed.array.take(codes), dtype=typed.dtype, copy=False)

    def frame(self, columns: Mapping[Column, Any]) -> Any:
        import pandas as pd

        return pd.DataFrame(columns, copy=False)

    def replace(self, frame: Any, columns: Mapping[Column, Any]) -> Any:
        import pandas as pd

        frame = frame.copy()
        for name, values in columns.items():
            frame[name] = pd.Series(values).set_axis(frame.index)
        return frame


class Polars:
    def names(self, frame: Any) -> list[Column]:
        return list(frame.columns)

    def read(self, frame: Any, columns: Sequence[Column]) -> tuple[list[Part], list[str]]:
        series = [frame.get_column(name) for name in columns]
        return [self._read(one) for one in series], [type(one.dtype).__name__ for one in series]

    def _read(self, series: Any) -> Part:
        import polars as pl

        dtype = series.dtype
        if dtype == pl.Enum:
            return Part(self._indices(series), tuple(dtype.categories.to_list()), True)
        complete = not series.has_nulls() and dtype != pl.Int128
        if dtype.is_float() or (complete and (dtype.is_integer() or dtype == pl.Boolean)):
            return from_array(series.to_numpy())[0]
        found = series.unique().drop_nulls()
        if dtype == pl.Categorical and len(found):  # Its numbering may be shared, and have gaps.
            numbered = dict(zip(found.to_physical().to_list(), found.to_list(), strict=True))
            return Part(self._indices(series), tuple(map(numbered.get, range(max(numbered) + 1))))
        if not len(found):
            return Part(np.full(len(series), -1, np.int8), ())
        if dtype == pl.String:
            return self._read(series.cast(pl.Enum(found.sort())))._replace(declared=False)
        indices = series.replace_strict(
            found, np.arange(len(found)), default=-1, return_dtype=pl.Int32
        )
        return Part(indices.to_numpy(), tuple(found.to_list()))

    def _indices(self, series: Any) -> Array:
        indices = series.to_physical()
        return np.asarray(indices.cast(int).fill_null(-1) if indices.has_nulls() else indices)

    def column(self, labels: Labels, codes: Array, dtype: str) -> Any:
        import polars as pl

        def kind() -> Any:
            return (
                pl.Enum(list(labels)) if dtype == "Enum" else getattr(pl.datatypes.classes, dtype)
            )

        typed = typed_labels(
            labels, lambda items, of: pl.Series(items, dtype=of, strict=False), kind
        )
        return typed.gather(codes)

    def frame(self, columns: Mapping[Column, Any]) -> Any:
        import polars as pl

        return pl.DataFrame({str(name): values for name, values in columns.items()})

    def replace(self, frame: Any, columns: Mapping[Column, Any]) -> Any:
        return frame.with_columns(self.frame(columns).get_columns())


class Arrow:
    def names(self, frame: Any) -> list[Column]:
        return list(frame.column_names)

    def read(self, frame: Any, columns: Sequence[Column]) -> tuple[list[Part], list[str]]:
        read = [self._read(frame.column(name)) for name in columns]
        return [part for part, _ in read], [dtype for _, dtype in read]

    def _read(self, chunks: Any) -> tuple[Part, str]:
        import pyarrow as pa

        array = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
        kind = array.type
        whole = pa.types.is_integer(kind) or pa.types.is_boolean(kind)
        if pa.types.is_floating(kind) or (whole and not array.null_count):
            return from_array(array.to_numpy(zero_copy_only=False))[0], str(kind)
        encoded = array.dictionary_encode()
        indices = encoded.indices
        if indices.null_count:
            indices = indices.cast(pa.int32()).fill_null(-1)
        values = from_array(indices.to_numpy())[0].values
        labels = tuple(encoded.dictionary.to_pylist())
        if not pa.types.is_dictionary(kind):
            return Part(values, labels), str(kind)
        name = f"{_ORDERED if kind.ordered else _CATEGORY}:{kind.index_type}:{kind.value_type}"
        return Part(values, labels, True), name

    def column(self, labels: Labels, codes: Array, dtype: str) -> Any:
        import pyarrow as pa

        if not dtype.startswith((_CATEGORY, _ORDERED)):
            return typed_labels(labels, pa.array, lambda: pa.type_for_alias(dtype)).take(codes)
        order, index, value = dtype.split(":", 2)
        numbers = self.column(tuple(range(len(labels))), codes, index)
        dictionary = self.column(labels, np.arange(len(labels)), value)
        return pa.DictionaryArray.from_arrays(numbers, dictionary, ordered=order == _ORDERED)

    def frame(self, columns: Mapping[Column, Any]) -> Any:
        import pyarrow as pa

        return pa.table(dict(columns))

    def replace(self, frame: Any, columns: Mapping[Column, Any]) -> Any:
        return self.frame({name: columns.get(name, frame[name]) for name in frame.column_names})


LIBRARIES: dict[str, Library] = {"pandas": Pandas(), "polars": Polars(), "pyarrow": Arrow()}


def recognise(data: Any) -> tuple[str, Any] | None:
    """The library that reads a data frame, and the frame in its terms; None for anything else."""
    if nw.dependencies.is_dask_dataframe(data):  # Where it is wanted whole, as `valid=` is.
        data = data.compute()
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return None
    kind = str(frame.implementation.value)
    return (kind, frame.to_native()) if kind in LIBRARIES else ("pyarrow", frame.to_arrow())
