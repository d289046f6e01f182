"""What a model knows of its table: its columns, their labels or cells, and their dtypes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Array, Floats, Ints
from treesketch.table.conditions import Condition, read_condition
from treesketch.table.decoding import Decoder, table_like
from treesketch.table.dtypes import cell_bytes
from treesketch.table.encoding import Encoder, infinite_error, number_part
from treesketch.table.labels import Column, Labels, listed
from treesketch.table.numbers import Numbers, numbers_of_labels
from treesketch.table.rows import Rows
from treesketch.table.source import OneRow, Source, named_row, read_source
from treesketch.table.units import WrongKindError

Unknown = Literal["error", "missing", "rare"]
Missing = Literal["unobserved", "outcome"]


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    #: What each code stands for. None for a Gaussian column. A last label of None is a hole.
    labels: tuple[Labels | None, ...]
    #: "numpy", or a frame library's name.
    kind: str
    dtypes: tuple[str, ...]
    #: For each number column, its distribution. Its cells are the column's labels.
    numbers: tuple[Numbers | None, ...] = ()

    def __post_init__(self) -> None:
        padding = (None,) * (len(self.columns) - len(self.numbers))
        object.__setattr__(self, "numbers", self.numbers + padding)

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
        return Schema, (self.columns, self.labels, self.kind, self.dtypes, self.numbers)

    def with_numbers(self, changed: Mapping[int, Numbers]) -> "Schema":
        """Some columns with other cells. A hole that is an outcome stays one."""
        labels, numbers = list(self.labels), list(self.numbers)
        for k, new in changed.items():
            has_hole = (labels[k] or (0,))[-1] is None
            labels[k], numbers[k] = new.labels + (None,) * has_hole, new
        return Schema(self.columns, tuple(labels), self.kind, self.dtypes, tuple(numbers))

    # The columns

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.labels, self.numbers)

    @property
    def sizes(self) -> Ints:
        """The number of codes of each column; 1 for a Gaussian one."""
        return self.encoder.sizes

    @cached_property
    def quantities(self) -> dict[int, Numbers]:
        """The number columns whose cells lie along an order."""
        pairs = enumerate(zip(self.numbers, self.labels, strict=True))
        return {
            k: found
            for k, (found, labels) in pairs
            if labels and found and found.kind == "quantity"
        }

    @cached_property
    def ordered_sizes(self) -> Ints:
        """For each column, how many of its first codes may be smoothed along their order."""
        sizes = np.zeros(len(self.columns), np.int32)
        sizes[list(self.quantities)] = [numbers.size for numbers in self.quantities.values()]
        return sizes

    @cached_property
    def columns_with_holes(self) -> list[int]:
        return [k for k, labels in enumerate(self.labels) if labels and labels[-1] is None]

    @cached_property
    def outcome_columns(self) -> list[int]:
        """The columns whose last code is a hole, beside codes for values."""
        return [k for k in self.columns_with_holes if self.sizes[k] > 1]

    @cached_property
    def row_bytes(self) -> float:
        """The memory that it takes to sample one row."""
        return sum(map(cell_bytes, self.dtypes)) + 2.0 * len(self.columns)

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

    def numbers_at(self, k: int) -> Numbers | None:
        """`numbers[k]`, or one made from the column's labels if they are all numbers or times."""
        labels = tuple(label for label in self.labels[k] or () if label is not None)
        if self.numbers[k] or not labels:
            return self.numbers[k]
        try:
            return numbers_of_labels(labels)
        except WrongKindError:
            return None

    def summary(self) -> dict[Column, str]:
        """What each column became, in a few words."""

        def words(labels: Labels | None, numbers: Numbers | None) -> str:
            if labels is None or labels == (None,):
                return "Gaussian" if labels is None else "always missing"
            has_hole = labels[-1] is None
            return str(numbers or f"labels ({len(labels) - has_hole})") + " or missing" * has_hole

        return dict(zip(self.columns, map(words, self.labels, self.numbers), strict=True))

    # Tables to rows

    def read(self, data: Any, name: str = "rows", ignore: Sequence[int] = ()) -> Source:
        """A table's columns in this schema's order: a frame's by name, an array's by position.

        The columns in `ignore` may be absent, and are unobserved whatever they hold.
        """
        if not isinstance(data, np.ndarray) and (row := named_row(data)) is not None:
            return self._read_row(row, name, ignore)
        source = read_source(data, name, lambda names: self._match(names, name, ignore))
        if len(source.columns) == len(self.columns) - len(ignore):
            return source.widened(self.columns, ignore) if ignore else source
        if len(source.columns) != len(self.columns):
            raise ValueError(
                f"{name} has {len(source.columns)} columns where {len(self.columns)} were fitted; "
                "pass every column, with NaN or None in the cells that are not known."
            )
        return source.without(ignore) if ignore else source

    def _read_row(self, row: Mapping[Column, Any], name: str, ignore: Sequence[int]) -> OneRow:
        if not row.keys() <= self._positions.keys():
            for column in row:
                self.position(column, name)
        cells = list(map(row.get, self.columns))
        for k in ignore:
            cells[k] = None
        absent = [k for k in self.outcome_columns if self.columns[k] not in row]
        return OneRow("numpy", self.columns, cells, frozenset([*absent, *ignore]))

    def _match(self, names: list[Column], name: str, ignore: Sequence[int]) -> Sequence[int]:
        """Where a frame keeps this schema's columns."""
        if tuple(names) == self.columns:
            return range(len(names))
        places = {column: place for place, column in enumerate(names)}
        wanted = [column for k, column in enumerate(self.columns) if k not in ignore]
        absent = [column for column in wanted if column not in places]
        # Where only some names agree, going by position would hide a misspelt one.
        partly_named = len(absent) < len(wanted) and any(isinstance(c, str) for c in absent)
        if absent and (self.kind != "numpy" or partly_named):
            raise ValueError(
                f"{name} has no column named {listed(absent)} (it has {listed(names)}). Add it, "
                "filled with missing values if it is not known."
            )
        return range(len(names)) if absent else [places[column] for column in wanted]

    def encode(self, source: Source, unknown: Unknown | None = None) -> Rows:
        """`unknown` is None for a caller that has no such option, and refuses as "error" does."""
        if unknown not in (None, "error", "missing", "rare"):
            raise ValueError(f"unknown is {unknown!r}; pass 'error', 'missing' or 'rare'.")
        is_plain_row = isinstance(source, OneRow) and not self.outcome_columns
        if is_plain_row and (row := self.encoder.encode_row(source.cells)):  # type: ignore[attr-defined]
            return row
        rows, strays = self.encoder.encode(source)
        if not strays and not self.columns_with_holes:
            return rows
        codes, unseen = rows.codes.unpack(), None
        for k in sorted(strays) if unknown != "missing" else ():
            if scored := self._unseen_numbers(k, source):
                codes[k] = scored[0]
                rows = rows._replace(log_within=rows.scored(scored[1]))
            elif unknown == "rare":
                unseen = np.zeros(codes.shape, bool) if unseen is None else unseen
                unseen[k] = (codes[k] == self.sizes[k]) & ~source.part(k).holes()
            else:
                remedy = "pass unknown='missing' or 'rare' for such cells"
                raise self.unknown_error(k, strays[k][0], remedy if unknown else "leave it out")
        for k in self.columns_with_holes:
            last = self.sizes[k] - 1
            codes[k, source.part(k).holes()] = last + (k in source.absent and last > 0)
        return rows._replace(codes=_core.Codes(self.sizes, codes), unseen=unseen)

    def _unseen_numbers(self, k: int, source: Source) -> tuple[Ints, Floats] | None:
        """The cells and their scores, if this column of labels takes any number."""
        if (numbers := self.numbers[k]) is None:
            return None
        try:
            part = source.part(k).as_numbers(numbers.grid.input_unit)
        except WrongKindError:
            return None
        if np.isinf(part.values).any():
            raise infinite_error(self.columns[k])
        cells, log_within = numbers.encode(part)
        return cells, np.where(log_within < -1, log_within, 0.0)  # A label's own term is exactly 0.

    def unknown_error(self, k: int, value: Any, remedy: str) -> ValueError:
        return ValueError(
            f"column {self.columns[k]!r} has the value {value!r}, which the model has not seen "
            f"(it knows {listed(self.labels[k] or ())}). List it in categories= when fitting, or "
            f"{remedy}."
        )

    def blank(self, size: int) -> Rows:
        """Rows in which nothing is known."""
        count = len(self.encoder.real_columns)
        reals = np.full((count, size), np.nan) if count else None
        return Rows(_core.Codes.all_missing(self.sizes, size), reals=reals)

    def holes(self, source: Source) -> Array:
        """Which of (columns, rows) are missing in the table itself."""
        holes = [part.holes() for part in source.parts]
        return holes[0].T if holes[0].ndim == 2 else np.array(holes)

    def condition(self, k: int, *conditions: Any) -> Condition:
        """That all hold, each a value, a set or list of them, or a range, as a weight a code."""
        return read_condition(self, k, conditions)

    def chance_no_likelier(self, k: int, source: Source, probabilities: Floats) -> Floats:
        """For a number column, the chance of a value no likelier than each row's own."""
        numbers = self.numbers[k]
        assert numbers is not None
        part = number_part(self.columns[k], source.part(k), numbers.grid.input_unit)
        return numbers.chance_no_likelier(part, probabilities)

    # Rows to tables

    def decode(
        self,
        rows: Rows,
        generator: np.random.Generator | None = None,
        conditions: Mapping[int, Condition] | None = None,
    ) -> Any:
        """Rows as a table of the fitted kind and dtypes.

        Numbers are drawn within their cells and `conditions`. Without a generator, each is its
        cell's likeliest value.
        """
        return Decoder(self, rows, generator, conditions or {}).table()

    def decode_into(
        self,
        data: Any,
        source: Source,
        rows: Rows,
        changed: Iterable[int],
        *,
        generator: np.random.Generator | None = None,
        fills: Mapping[int, Array] | None = None,
    ) -> Any:
        """A copy of `data`, read as `source`, with the holes of `changed` filled from `rows`.

        A number is its row's position in `fills`, or else a draw in its cell, or that cell's mean.
        """
        return Decoder(self, rows, generator, {}, fills or {}).into(data, source, changed)

    def table_like(self, data: Any, source: Source, values: Floats) -> Any:
        """Floats of the shape (columns, rows), as the kind of table that `data` is."""
        return table_like(self, data, source, values)
