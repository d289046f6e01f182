"""Arrow tables, and the Arrow columns of pandas frames."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from treesketch._util.ragged import Array
from treesketch.table.dtypes import CATEGORY, ORDERED, time_unit
from treesketch.table.frames.library import typed_labels, without_missing_labels
from treesketch.table.labels import Column
from treesketch.table.parts import Part, from_array, from_masked, from_objects
from treesketch.table.units import HOLE, Unit

# Arrow has few kernels for views, so they are handled as these types.
_VIEWS = {"string_view": "large_string", "binary_view": "large_binary"}


class Arrow:
    def names(self, frame: Any) -> list[Column]:
        return list(frame.column_names)

    def read(self, frame: Any, places: Sequence[int]) -> tuple[list[Part], list[str]]:
        read = [self.read_column(frame.column(place)) for place in places]
        return [part for part, _ in read], [dtype for _, dtype in read]

    def read_column(self, chunks: Any) -> tuple[Part, str]:
        import pyarrow as pa

        kind = chunks.type
        if not pa.types.is_dictionary(kind):
            array = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
            return _read_plain(array), str(kind)
        # Chunks are joined here, as together they may have more labels than their indices hold.
        parts = [_read_dictionary(chunk) for chunk in chunks.chunks or [pa.array([], kind)]]
        name = f"{ORDERED if kind.ordered else CATEGORY}:{kind.index_type}:{kind.value_type}"
        return Part.joined(parts)._replace(declared=True), name

    def first_row(self, frame: Any) -> Sequence[Any]:
        return [column[0].as_py() for column in frame.columns]

    def column(self, part: Part, dtype: str) -> Any:
        import pyarrow as pa

        if (stored := part.in_dtype(dtype)) is not None:
            kind = _type(dtype)
            array = pa.array(stored.values, mask=_mask(stored.holes()))
            return (array.cast(f"int{kind.bit_width}") if time_unit(dtype) else array).cast(kind)
        part = without_missing_labels(part)
        if dtype.startswith((CATEGORY, ORDERED)):
            order, index, value = dtype.split(":", 2)
            fits = len(part.labels) <= np.iinfo(index).max + 1
            return pa.DictionaryArray.from_arrays(
                pa.array(
                    part.values.astype(index if fits else "int32"), mask=_mask(part.values < 0)
                ),
                self.column(Part(np.arange(len(part.labels)), part.labels), value),
                ordered=order == ORDERED,
            )
        typed = typed_labels(part.labels, pa.array, lambda: _type(_VIEWS.get(dtype, dtype)))
        taken = typed.take(pa.array(part.values, mask=_mask(part.values < 0)))
        return taken.cast(_type(dtype)) if str(typed.type) == _VIEWS.get(dtype) else taken

    def frame(self, columns: Mapping[Column, Any], like: Any = None) -> Any:
        import pyarrow as pa

        return pa.table(dict(columns))

    def replace(self, frame: Any, columns: Mapping[Column, Any]) -> Any:
        replaced = self.frame({name: columns.get(name, frame[name]) for name in frame.column_names})
        return replaced.replace_schema_metadata(frame.schema.metadata)


def _read_plain(array: Any) -> Part:
    import pyarrow as pa

    kind = array.type
    if unit := time_unit(str(kind)):
        ticks = array.view(f"int{kind.bit_width}").cast("int64").fill_null(HOLE)
        return Part(ticks.to_numpy(), unit=unit)
    if pa.types.is_floating(kind):
        return from_array(array.to_numpy(zero_copy_only=False))[0]
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        if not array.null_count:
            return from_array(array.to_numpy(zero_copy_only=False))[0]
        values = array.fill_null(pa.scalar(0).cast(kind)).to_numpy(zero_copy_only=False)
        return from_masked(values, array.is_null().to_numpy(zero_copy_only=False))[0]
    if pa.types.is_decimal128(kind):
        with contextlib.suppress(pa.ArrowInvalid):  # Too many digits for an int64.
            ticks = array.view(pa.decimal128(kind.precision, 0)).cast("int64").fill_null(HOLE)
            return Part(ticks.to_numpy(), unit=Unit("decimal", digits=kind.scale))
    if str(kind) in _VIEWS:
        array = array.cast(_VIEWS[str(kind)])
    try:
        return _read_dictionary(array.dictionary_encode())
    except pa.ArrowNotImplementedError:
        return from_objects(array.to_pylist())


def _read_dictionary(array: Any) -> Part:
    indices, labels = array.indices, array.dictionary
    if indices.null_count:
        indices = indices.cast("int32").fill_null(-1)
    return Part(from_array(indices.to_numpy())[0].values, tuple(labels.to_pylist()))


def _mask(holes: Array) -> Array | None:
    return holes if holes.any() else None


def _type(name: str) -> Any:
    """The inverse of `str(type)`."""
    import pyarrow as pa

    if (unit := time_unit(name)) and unit.zone:
        return pa.timestamp(unit.resolution, unit.zone)
    if decimal := re.fullmatch(r"(decimal\d+)\((\d+), (-?\d+)\)", name):
        return getattr(pa, decimal[1])(int(decimal[2]), int(decimal[3]))
    if binary := re.fullmatch(r"fixed_size_binary\[(\d+)\]", name):
        return pa.binary(int(binary[1]))
    return pa.type_for_alias(name)
