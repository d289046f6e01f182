"""Finding which columns hold numbers, and the labels of the others."""

import datetime as dt
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from treesketch._util.ragged import Ints
from treesketch.table import misreads
from treesketch.table.dtypes import number_type
from treesketch.table.encoding import Encoder
from treesketch.table.labels import (
    MAX_CATEGORIES,
    Column,
    Labels,
    declared_labels,
    in_order,
    is_missing,
    listed,
    whole_key,
)
from treesketch.table.numbers import numbers_of_labels
from treesketch.table.parts import Part
from treesketch.table.rows import Rows
from treesketch.table.schema import Missing, Schema
from treesketch.table.source import Source, read_source
from treesketch.table.units import PLAIN

Categories = int | Mapping[Any, Any] | None
Continuous = bool | Iterable[Column] | None

# A table is glanced at in this many rows, and again in more if a column shows many labels.
_GLANCE_ROWS, _LONG_GLANCE_ROWS = 128, 4 * MAX_CATEGORIES
# In a frame, whole numbers with more distinct values than this are numbers, and not labels.
_MOST_WHOLE_LABELS = 32
# In an array they are labels, unless over this share of the rows differ.
_DISTINCT_SHARE = 0.9
_NUMBER_FAMILIES = (
    (int, float, Decimal),
    (dt.date, np.datetime64),
    (dt.timedelta, np.timedelta64),
    (dt.time,),
)


class Reading(NamedTuple):
    """How a fit wants its table read."""

    categories: Categories = None
    continuous: Continuous = None
    missing: Missing = "unobserved"
    #: Columns to keep as raw reals, for Gaussian leaves.
    reals: Sequence[Column] = ()
    #: If there is one, nothing is inferred.
    schema: Schema | None = None

    def checked(self) -> "Reading":
        if self.missing not in ("unobserved", "outcome"):
            raise ValueError(f"missing is {self.missing!r}; pass 'unobserved' or 'outcome'.")
        continuous = self.continuous
        if continuous is None or isinstance(continuous, bool | np.bool_):
            return self._replace(continuous=None if continuous is None else bool(continuous))
        is_many = isinstance(continuous, Iterable) and not isinstance(continuous, str)
        columns: Any = continuous if is_many else [continuous]
        return self._replace(continuous=list(columns))

    def source(self, data: Any) -> Source:
        return self.schema.read(data, "data") if self.schema else read_source(data)


class SchemaBuilder:
    """What the blocks of one table have shown so far."""

    def __init__(self, source: Source, reading: Reading) -> None:
        width = len(source.columns)
        self.reading = reading
        self.layout = Schema(
            tuple(source.columns), ((),) * width, source.kind, tuple(source.dtypes)
        )
        self.seen: list[frozenset[Any]] = [frozenset()] * width
        #: The rows that hold each label, for the columns that come as dictionaries.
        self.counts: dict[int, Counter[Any]] = {}
        self.from_dtype: dict[int, Labels] = {}
        self.declared: dict[int, Labels] = {}
        self.with_holes: set[int] = set()
        self.too_many: set[int] = set()
        self.reals = {self.layout.position(column, "continuous") for column in reading.reals}
        named = () if isinstance(reading.continuous, bool | None) else reading.continuous
        #: The columns that are numbers at the user's word, however few their values.
        self.forced = {self.layout.position(column, "continuous") for column in named}
        categories = reading.categories
        if isinstance(categories, Mapping):
            for column, labels in categories.items():
                position = self.layout.position(column, "categories")
                self.declared[position] = declared_labels(column, labels)
        elif isinstance(categories, int | np.integer):
            others = sorted(set(range(width)) - self.forced - self.reals)
            self.declared = dict.fromkeys(others, declared_labels(None, categories))
        elif categories is not None:
            raise TypeError(
                f"categories is {categories!r}; pass an int, or a mapping from column to labels."
            )
        self.reals -= self.declared.keys()
        self.numeric = self.forced - self.declared.keys() - self.reals

    @property
    def skipped(self) -> set[int]:
        """The columns whose labels are not collected."""
        if self.reading.schema:
            return set(range(len(self.seen)))
        return self.numeric | self.reals | self.too_many

    def absorb(self, source: Source, repeats: Ints | None = None) -> Rows | None:
        """Take in a block, and give its rows under `labels()` unless a column is skipped.

        A glance at a few rows usually finds every label, and then one read checks and encodes.
        """
        if self.reading.schema:
            return None
        is_matrix = source.parts[0].values.ndim == 2
        if self.reading.continuous is True or not is_matrix:
            for k in sorted(set(range(len(self.seen))) - self.skipped - self.declared.keys()):
                self._inspect(k, source.part(k), repeats)
        if self.reading.missing == "outcome":
            self.with_holes.update(np.flatnonzero(self.layout.holes(source).any(axis=1)).tolist())
        for size in (_GLANCE_ROWS, _LONG_GLANCE_ROWS):
            if source.size > size and (size == _GLANCE_ROWS or max(map(len, self.seen)) > 64):
                self._read(source.take(slice(None, None, source.size // size)), is_whole=False)
        while (rows := self._read(source, is_whole=True)) is None:
            pass
        return None if self.skipped else rows

    def absorb_held_out(self, valid: Any) -> int:
        """Take in the labels of a fit's `valid=`, if it has one, and count its rows."""
        if valid is None:
            return 0
        source = self.layout.read(valid, "valid")
        self.absorb(source)
        return source.size

    def merge(self, other: "SchemaBuilder") -> None:
        self.numeric |= other.numeric
        self.forced |= other.forced
        self.too_many |= other.too_many
        self.with_holes |= other.with_holes
        for k, counts in other.counts.items():
            self._count(k, counts)
        for k, labels in other.from_dtype.items():
            self._add_dtype(k, labels)
        for k, found in enumerate(other.seen):
            if k not in self.numeric and not found <= self.seen[k]:
                self._add(k, found)

    def settle(self, rows: float) -> None:
        """Judge the columns of a table of `rows` rows, once every block is absorbed."""
        if self.reading.schema:
            return
        columns, identifiers = self.layout.columns, {}
        most = max(misreads.FEWEST_IDENTIFIERS, _DISTINCT_SHARE * rows)
        unusual = {k for k, seen in enumerate(self.seen) if len(seen) > most} | self.too_many
        misreads.check_separator(columns[0], {}, len(columns))
        for k in sorted((unusual | self.counts.keys()) - self.numeric):
            counts = self.counts.get(k) or Counter(self.seen[k])
            is_numbers = _is_one_family(counts)
            if is_numbers and self.reading.continuous is not False and k not in self.from_dtype:
                self.numeric.update({k} & unusual)
                continue
            misreads.check_separator(columns[k], counts, len(columns))
            misreads.check_labels(columns[k], counts)
            # A categorical dtype says that its values are labels, however few rows use each.
            is_judged = not is_numbers and k not in self.from_dtype
            if k in unusual or (is_judged and misreads.is_identifier(counts)):
                identifiers[columns[k]] = in_order(counts)
        if identifiers:
            raise misreads.identifier_error(identifiers, self.layout.kind)

    def draft(self, extra: Mapping[int, Labels]) -> Schema:
        """The schema with `extra` labels for some columns, and no cells yet for the numbers."""
        found, layout = self.labels(), self.layout
        labels: list[Labels | None] = list(found)
        for k, entry in extra.items():
            labels[k] = found[k] = _in_type(frozenset(entry), layout.dtypes[k])
        numbers = {}
        if layout.kind != "numpy" and self.reading.continuous is not False:
            fixed = self.declared.keys() | self.from_dtype.keys()
            whole = {entry for entry in set(found) if len(entry) not in (0, 2) and _is_whole(entry)}
            numbers = {
                k: numbers_of_labels(x)
                for k, x in enumerate(found)
                if x in whole and k not in fixed and number_type(layout.dtypes[k]) is not bool
            }
        empty = {k for k, entry in enumerate(found) if not entry} - self.skipped
        if len(empty) == len(found):
            raise ValueError("every cell of data is missing; pass a table with some values.")
        for k in self.with_holes | empty:
            if len(found[k]) == MAX_CATEGORIES:
                raise ValueError(
                    f"column {layout.columns[k]!r} has {MAX_CATEGORIES} labels, which leaves no "
                    "room for its holes as an outcome. Merge some, or pass missing='unobserved'."
                )
            labels[k] = (*found[k], None)
        for k in self.reals:
            labels[k] = None
        described = tuple(map(numbers.get, range(len(found)))) if numbers else ()
        return Schema(layout.columns, tuple(labels), layout.kind, layout.dtypes, described)

    def labels(self, *, binary_rule: bool = True) -> list[Labels]:
        """By the binary rule, a table with two values in all has both in every column."""
        fixed = self.from_dtype | self.declared | dict.fromkeys(self.skipped, ())
        pairs = list(zip(self.seen, self.layout.dtypes, strict=True))
        found = {pair for k, pair in enumerate(pairs) if k not in fixed} if fixed else set(pairs)
        everywhere = frozenset().union(*(seen for seen, _ in found))
        binary = binary_rule and len(everywhere) == 2 and not self.skipped
        is_array = self.layout.kind == "numpy"
        if binary and not any(len(seen) == 2 for seen, _ in found):
            # Constant columns alone: those of a frame, or of two kinds, are unrelated.
            binary = is_array and len({isinstance(label, str) for label in everywhere}) == 1
        typed = {
            (seen, dtype): _in_type(everywhere if binary and (seen or is_array) else seen, dtype)
            for seen, dtype in found
        }
        return [fixed[k] if k in fixed else typed[pair] for k, pair in enumerate(pairs)]

    def _inspect(self, k: int, part: Part, repeats: Ints | None) -> None:
        """Take in what a column's dtype or dictionary says."""
        continuous = self.reading.continuous
        present = [label for label in part.labels if not is_missing(label)]
        if part.declared:
            self._add_dtype(k, present)
        elif continuous is True and (
            _is_one_family(present)
            or (part.dictionary is None and number_type(self.layout.dtypes[k]) is not bool)
        ):
            self.numeric.add(k)
            self.forced.add(k)
        elif part.dictionary is not None:
            self._add(k, present)
            if k not in self.numeric:
                size = len(part.labels) + 1
                rows = np.bincount(part.values.astype(np.intp) + 1, repeats, size)[1:].tolist()
                pairs = zip(part.labels, rows, strict=True)
                self._count(k, {label: n for label, n in pairs if n and not is_missing(label)})
        elif part.unit not in (None, PLAIN) and continuous is not False:
            self.numeric.add(k)

    def _read(self, source: Source, *, is_whole: bool) -> Rows | None:
        """The rows, or None if they held something new."""
        labels = self.labels(binary_rule=is_whole)
        rows, unknown = Encoder(labels, skipped=self.skipped).encode(source)
        # Columns of a wide table mostly show the same labels, and then share one set of them.
        grown: dict[tuple[frozenset[Any], tuple[Any, ...]], frozenset[Any]] = {}
        for k, values in unknown.items():
            if k in self.declared:
                raise ValueError(
                    f"column {self.layout.columns[k]!r} has the value {values[0]!r}, which "
                    f"categories= does not list (it lists {listed(self.declared[k])}). Add it "
                    "there, or make the cell missing."
                )
            key = self.seen[k], tuple(values)
            if k in self.from_dtype or key not in grown:
                self._add(k, values)
                if len(self.seen[k]) > len(key[0]) and k not in self.too_many:
                    grown[key] = self.seen[k]
            else:
                self.seen[k] = grown[key]
        return None if unknown else rows

    def _count(self, k: int, counts: Mapping[Any, float]) -> None:
        total = self.counts.setdefault(k, Counter())
        total.update(counts)
        if len(total) > 2 * MAX_CATEGORIES:  # The column will be refused; keep what explains why.
            kept = [*islice(total, MAX_CATEGORIES + 1)]
            kept += islice((label for label in total if not misreads.looks_numeric(label)), 10)
            self.counts[k] = Counter({label: total[label] for label in kept})

    def _add_dtype(self, k: int, labels: Iterable[Any]) -> None:
        self.from_dtype[k] = tuple(dict.fromkeys([*self.from_dtype.get(k, ()), *labels]))
        if len(self.from_dtype[k]) > MAX_CATEGORIES:
            self.too_many.add(k)
            self.seen[k] = frozenset(self.from_dtype[k][: MAX_CATEGORIES + 1])

    def _add(self, k: int, values: Iterable[Any]) -> None:
        if k in self.from_dtype:
            self._add_dtype(k, values)
            return
        seen = self.seen[k] = self.seen[k].union(values)
        most = MAX_CATEGORIES if self.layout.kind == "numpy" else _MOST_WHOLE_LABELS
        infers = self.reading.continuous is not False
        if infers and (len(seen) > most or not _is_whole(seen)) and _is_one_family(seen):
            self.numeric.add(k)
            self.seen[k] = frozenset()
        elif len(seen) > MAX_CATEGORIES:
            self.too_many.add(k)
            self.seen[k] = frozenset(islice(seen, MAX_CATEGORIES + 1))


def _is_whole(values: Iterable[Any]) -> bool:
    return all(type(x) is int or (type(x) is float and x.is_integer()) for x in values)


def _is_one_family(values: Iterable[Any]) -> bool:
    """Whether there are values, and all are numbers, or all dates, durations or times."""
    types = set(map(type, values))
    return bool(types - {bool}) and any(
        all(issubclass(each, family) for each in types) for family in _NUMBER_FAMILIES
    )


def _in_type(values: frozenset[Any], dtype: str) -> Labels:
    """Sorted labels, as bools, ints or floats where the column's dtype is one of those."""
    convert = number_type(dtype)
    if convert and all(whole_key(x) is not None and convert(x) == x for x in values):
        return in_order(map(convert, values))
    return in_order(values)
