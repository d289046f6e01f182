"""Finding each column's labels."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from treesketch.table.labels import (
    MAX_CATEGORIES,
    Column,
    Labels,
    check_found_labels,
    declared_labels,
    identifier_error,
    in_order,
    is_missing,
    listed,
    real_valued_error,
    whole_key,
)
from treesketch.table.rows import Rows
from treesketch.table.schema import Schema
from treesketch.table.source import Source

Categories = int | Mapping[Any, Any] | None
Continuous = bool | Iterable[Column] | None

_GLANCE_ROWS = 128
_MOST_DISCRETE_NUMBERS = 64


class SchemaBuilder:
    """The labels seen so far in the blocks of one table.

    `continuous` is None where real-valued columns are refused. Otherwise they are recognised, and
    it lists any more that are real whatever they hold (True: all).
    """

    def __init__(
        self, source: Source, categories: Categories, continuous: Continuous = None
    ) -> None:
        width = len(source.columns)
        self.layout = Schema(
            tuple(source.columns), ((),) * width, source.kind, tuple(source.dtypes)
        )
        self.allows_real = continuous is not None
        self.seen: list[frozenset[Any]] = [frozenset()] * width
        self.from_dtype: dict[int, Labels] = {}
        # The columns that need no looking at: their labels, or None if they are real.
        self.settled: dict[int, Labels | None] = {}
        if isinstance(continuous, str):
            continuous = [continuous]
        for column in source.columns if continuous is True else continuous or ():
            self.settled[self.layout.position(column, "continuous")] = None
        if isinstance(categories, Mapping):
            for column, labels in categories.items():
                position = self.layout.position(column, "categories")
                self.settled[position] = declared_labels(column, labels)
        elif isinstance(categories, int | np.integer):
            self.settled = (
                dict.fromkeys(range(width), declared_labels(None, categories)) | self.settled
            )
        elif categories is not None:
            raise TypeError(
                f"categories is {categories!r}; pass an int, or a mapping from column to labels."
            )

    def absorb(self, source: Source, *, last: bool = False) -> Rows:
        """Take in a block's labels. For the `last` block, the rows returned have the final codes.

        A glance at a few rows usually finds every label, and then one read checks and encodes.
        """
        for k, part in enumerate(source.parts):
            if part.dictionary is not None and k not in self.settled:
                present = [label for label in part.dictionary if not is_missing(label)]
                if part.declared:
                    self._add_dtype(k, present)
                else:
                    self._add(k, present)
        if source.size > _GLANCE_ROWS:
            self._read(source.take(slice(None, None, source.size // _GLANCE_ROWS)), last=False)
        while (rows := self._read(source, last)) is None:
            pass
        return rows

    def absorb_held_out(self, valid: Any) -> int:
        """Take in the labels of a fit's `valid=`, if it has one, and count its rows."""
        return 0 if valid is None else self.absorb(self.layout.read(valid, "valid")).size

    def merge(self, other: "SchemaBuilder") -> "SchemaBuilder":
        self.settled |= other.settled
        for k, labels in other.from_dtype.items():
            self._add_dtype(k, labels)
        for k, found in enumerate(other.seen):
            if k not in self.settled and not found <= self.seen[k]:
                self._add(k, found)
        return self

    def schema(self, rows: float) -> Schema:
        """The schema of a table of `rows` rows, once every block is absorbed."""
        schema = self._schema(self.labels())
        checked = set()
        for k, labels in enumerate(schema.labels):
            if labels is None or k in self.settled or labels in checked:
                continue
            # A categorical dtype may list more labels than a small table uses.
            check_found_labels(schema.columns[k], labels, np.inf if k in self.from_dtype else rows)
            if k not in self.from_dtype:
                checked.add(labels)
        return schema

    def _schema(self, labels: list[Labels | None]) -> Schema:
        return Schema(self.layout.columns, tuple(labels), self.layout.kind, self.layout.dtypes)

    def _read(self, source: Source, last: bool) -> Rows | None:
        """The rows, or None if they held something new."""
        schema = self._schema(self.labels(binary_rule=last))
        encoded = schema.encoder.encode(source)
        strays = {k: [value] for k, value in encoded.fractional.items()}
        for k, values in (encoded.unknown | strays).items():
            if k in self.settled:
                raise ValueError(
                    f"column {schema.columns[k]!r} has the value {values[0]!r}, which categories= "
                    f"does not list (it lists {listed(self.settled[k] or ())}). Add it there, or "
                    "make the cell missing."
                )
            self._add(k, values)
        return None if encoded.unknown or strays else schema.rows(source, encoded)

    def _add_dtype(self, k: int, labels: Iterable[Any]) -> None:
        self.from_dtype[k] = tuple(dict.fromkeys([*self.from_dtype.get(k, ()), *labels]))
        self._check_count(k, self.from_dtype[k])

    def _add(self, k: int, values: Iterable[Any]) -> None:
        if k in self.from_dtype:
            self._add_dtype(k, values)
            return
        seen = self.seen[k] = self.seen[k].union(values)
        fractional = [value for value in seen if type(value) is float and whole_key(value) is None]
        many = len(seen) > _MOST_DISCRETE_NUMBERS
        if self.allows_real and (
            fractional or (many and all(type(v) in (int, float) for v in seen))
        ):
            self.settled[k] = None
        elif fractional:
            raise real_valued_error(self.layout.columns[k], fractional[0])
        elif many:
            self._check_count(k, tuple(seen))

    def _check_count(self, k: int, labels: Labels) -> None:
        if len(labels) > MAX_CATEGORIES:
            raise identifier_error(
                self.layout.columns[k], f"over {MAX_CATEGORIES}", in_order(labels)
            )

    def labels(self, binary_rule: bool = True) -> list[Labels | None]:
        """By the binary rule, a table with two values in all has both in every column."""
        fixed = self.from_dtype | self.settled
        found = {
            (seen, dtype)
            for k, (seen, dtype) in enumerate(zip(self.seen, self.layout.dtypes, strict=True))
            if k not in fixed
        }
        everywhere = frozenset().union(*(seen for seen, _ in found))
        binary = binary_rule and len(everywhere) == 2
        typed = {
            (seen, dtype): _in_type(everywhere if binary else seen, dtype, self.layout.kind)
            for seen, dtype in found
        }
        return [
            fixed[k] if k in fixed else typed[seen, self.layout.dtypes[k]]
            for k, seen in enumerate(self.seen)
        ]


def _in_type(values: frozenset[Any], dtype: str, kind: str) -> Labels:
    """Sorted labels, as bools, ints or floats where the column's dtype is one of those."""
    name = (np.dtype(dtype).name if kind == "numpy" else dtype).lower()
    for prefixes, convert in (("bool", bool), (("int", "uint"), int), (("float", "double"), float)):
        if name.startswith(prefixes) and all(
            whole_key(v) is not None and convert(v) == v for v in values
        ):
            return in_order(map(convert, values))
    return in_order(values)
