"""What a model knows of its table: the columns, their labels, and the kind to hand back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from treesketch._util.ragged import Array, Ints
from treesketch.table.encoding import Encoded, Encoder, real_values
from treesketch.table.frames import LIBRARIES, recognise
from treesketch.table.labels import Column, Labels, is_missing, listed, whole_key
from treesketch.table.parts import typed_labels
from treesketch.table.rows import Rows
from treesketch.table.source import Source, named_row, read_source

Unknown = Literal["error", "missing"]
Missing = Literal["unobserved", "outcome"]


@dataclass(frozen=True)
class Schema:
    """`labels` is None for a real-valued column. `kind` is "numpy" or a frame library's name."""

    columns: tuple[Column, ...]
    labels: tuple[Labels | None, ...]
    kind: str
    dtypes: tuple[str, ...]

    @classmethod
    def of_sizes(cls, sizes: Iterable[int | None]) -> "Schema":
        """An array whose column k holds 0..sizes[k]-1, or real numbers for None."""
        sizes = list(sizes)
        shared = {size: None if size is None else tuple(range(size)) for size in set(sizes)}
        largest = max(size or 0 for size in shared)
        dtype = np.dtype("f8" if None in shared else "i1" if largest <= 128 else "i2").str
        labels = tuple(shared[size] for size in sizes)
        return cls(tuple(range(len(sizes))), labels, "numpy", (dtype,) * len(sizes))

    def __reduce__(self) -> tuple[Any, ...]:
        return Schema, (self.columns, self.labels, self.kind, self.dtypes)

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.labels)

    @property
    def sizes(self) -> Ints:
        """The number of categories of each column; 1 for a real-valued one."""
        return self.encoder.sizes

    @cached_property
    def _positions(self) -> dict[Column, int]:
        return {column: position for position, column in enumerate(self.columns)}

    def position(self, column: Column, argument: str) -> int:
        try:
            return self._positions[column]
        except (KeyError, TypeError):
            raise ValueError(
                f"{argument} names {column!r}, which is not a column; choose among "
                f"{listed(self.columns)}."
            ) from None

    def read(self, data: Any, name: str = "rows") -> Source:
        """A table's columns in this schema's order: a frame's by name, an array's by position."""
        if not isinstance(data, np.ndarray) and (row := named_row(data)) is not None:
            data = np.full(len(self.columns), None)
            for column, label in row.items():
                data[self.position(column, name)] = label
            return read_source(data, name)._replace(columns=self.columns)
        source = read_source(data, name, lambda names: self._match(names, name))
        if len(source.columns) != len(self.columns):
            raise ValueError(
                f"{name} has {len(source.columns)} columns where {len(self.columns)} were fitted; "
                "pass every column, with NaN or None in the cells that are not known."
            )
        return source

    def _match(self, names: list[Column], name: str) -> Sequence[Column]:
        present = set(names)
        absent = [column for column in self.columns if column not in present]
        # Where only some names agree, going by position would hide a misspelt one.
        partly_named = len(absent) < len(self.columns) and any(isinstance(c, str) for c in absent)
        if absent and (self.kind != "numpy" or partly_named):
            raise ValueError(
                f"{name} has no column named {listed(absent)} (it has {listed(names)}). Add it, "
                "filled with missing values if it is not known."
            )
        return names if absent else self.columns

    def encode(self, source: Source, unknown: Unknown | None = None) -> Rows:
        """`unknown` is None for a caller that has no such option, and refuses as "error" does."""
        encoded = self.encoder.encode(source)
        if unknown not in (None, "error", "missing"):
            raise ValueError(f"unknown is {unknown!r}; pass 'error' or 'missing'.")
        if unknown != "missing" and (encoded.unknown or encoded.fractional):
            raise self._unknown_error(encoded, has_option=unknown is not None)
        return self.rows(source, encoded)

    def rows(self, source: Source, encoded: Encoded) -> Rows:
        if not self.encoder.real_columns:
            return Rows(encoded.codes)
        parts = source.by_column()
        reals = [real_values(self.columns[k], parts[k]) for k in self.encoder.real_columns]
        return Rows(encoded.codes, reals=np.array(reals))

    def _unknown_error(self, encoded: Encoded, *, has_option: bool) -> ValueError:
        values = {k: found[0] for k, found in encoded.unknown.items()} | encoded.fractional
        k = min(values)
        remedy = (
            "pass unknown='missing' to treat such cells as missing"
            if has_option
            else "leave it out"
        )
        return ValueError(
            f"column {self.columns[k]!r} has the value {values[k]!r}, which the model has not seen "
            f"(it knows {listed(self.labels[k] or ())}). List it in categories= when fitting, or "
            f"{remedy}."
        )

    def decode(self, rows: Rows) -> Any:
        """Complete rows as a table of the fitted kind, labels and dtypes."""
        if self.kind == "numpy":
            return self._as_array(rows, np.dtype(self.dtypes[0]))
        columns = self._as_columns(rows, self.kind, dict(enumerate(self.dtypes)), {})
        return LIBRARIES[self.kind].frame({self.columns[k]: columns[k] for k in columns})

    def decode_into(self, data: Any, source: Source, rows: Rows, changed: Iterable[int]) -> Any:
        """A copy of `data`, read as `source`, with the `changed` columns taken from `rows`."""
        if frame := None if source.kind == "numpy" else recognise(data):
            dtypes = {k: source.dtypes[k] for k in changed}
            declared = {k: p.dictionary or () for k, p in enumerate(source.parts) if p.declared}
            columns = self._as_columns(rows, source.kind, dtypes, declared)
            renamed = {source.columns[k]: values for k, values in columns.items()}
            return LIBRARIES[source.kind].replace(frame[1], renamed)
        array = self._as_array(rows, np.dtype(source.dtypes[0]))
        if named_row(data) is not None:
            filled = dict(zip(self.columns, array[0].tolist(), strict=True))
            return filled if isinstance(data, Mapping) else type(data)(filled, name=data.name)
        return array[0] if np.ndim(data) == 1 else array

    def _real_lines(self, rows: Rows) -> dict[int, Array]:
        lines = () if rows.reals is None else rows.reals
        return dict(zip(self.encoder.real_columns, lines, strict=True))

    def _as_columns(
        self, rows: Rows, kind: str, dtypes: dict[int, str], declared: dict[int, Labels]
    ) -> dict[int, Any]:
        """A column keeps its `declared` categories in their order, and gains any that it lacks."""
        codes, reals = rows.codes.unpack(), self._real_lines(rows)

        def column(k: int, dtype: str) -> Any:
            labels, line = self.labels[k] or (), codes[k]
            if declared.get(k, labels) != labels:
                own = [label for label in declared[k] if not is_missing(label)]
                place = {label: i for i, label in enumerate(dict.fromkeys([*own, *labels]))}
                labels, line = tuple(place), np.array([place[label] for label in labels])[line]
            return LIBRARIES[kind].column(labels, line, dtype)

        return {k: reals[k] if k in reals else column(k, dtype) for k, dtype in dtypes.items()}

    def _as_array(self, rows: Rows, dtype: np.dtype[Any]) -> Array:
        codes, reals = rows.codes.unpack(), self._real_lines(rows)
        typed = {
            labels: typed_labels(labels, _label_array, lambda: dtype)
            for labels in set(self.labels)
            if labels is not None
        }
        dtype = np.result_type(
            dtype, *{a.dtype for a in typed.values()}, *(["f8"] if reals else [])
        )
        if len(typed) == 1 and not reals and dtype.kind in "biuf":
            keys = [whole_key(label) for label in next(iter(typed))]
            if keys == list(range(len(keys))) or (keys == [-1, 1] and dtype.kind == "i"):
                same_width = dtype.itemsize == codes.itemsize == 1
                array = codes.view(dtype) if same_width else codes.astype(dtype)
                if keys[0] == -1:  # Spins are common enough to spare them a look-up per cell.
                    array += array
                    array -= 1
                return array.T
        array = np.empty(codes.shape, dtype)
        for k, labels in enumerate(self.labels):
            array[k] = reals[k] if labels is None else typed[labels].take(codes[k])
        return array.T


def _label_array(labels: list[Any], dtype: np.dtype[Any] | None) -> Array:
    if dtype is None and all(isinstance(label, int | float) for label in labels):
        return np.array(labels)
    return np.fromiter(labels, object if dtype is None else dtype, len(labels))
