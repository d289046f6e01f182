"""Labels and numbers to codes: the only caller of the core's encoder."""

import math
import operator
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats
from treesketch.table.labels import Column, Labels, is_missing, whole_key
from treesketch.table.numbers import Numbers
from treesketch.table.parts import Part
from treesketch.table.rows import Rows
from treesketch.table.source import Source
from treesketch.table.units import PLAIN, Unit, WrongKindError

_MISSING = -1
_NO_ALPHABET = -1
_LARGEST_REAL = np.array([-1, 1]) * np.finfo(np.float64).max
# All that `codes` says of a Gaussian column is whether its cell is missing.
_ONE_CELL = _core.Bins(
    (1.0, 0, 0, 0.0),
    _LARGEST_REAL[:1].view(np.int64),
    int(_LARGEST_REAL.view(np.int64)[1]),
    np.zeros(1, int),
    np.zeros(1),
    [(1.0, 0.0, 0.0, 0.0)] * 2,
)


class Encoded(NamedTuple):
    rows: Rows
    #: By column position, values that had no code, and were left missing.
    unknown: dict[int, list[Any]]


class Encoder:
    """Encodes sources for one list of labels a column, or None for a Gaussian column.

    Where `numbers` describes a column, its labels are cells. `skipped` columns all get the code 0.
    """

    def __init__(
        self,
        labels: Sequence[Labels | None],
        numbers: Sequence[Numbers | None] = (),
        skipped: Collection[int] = (),
    ) -> None:
        self.sizes = np.array([len(entry) if entry else 1 for entry in labels], dtype=np.int32)
        self.real_columns = [k for k, entry in enumerate(labels) if entry is None]
        self._binned: dict[int, Numbers | None] = {
            k: found for k, found in enumerate(numbers) if found and found.kind != "labels"
        }
        self._binned |= dict.fromkeys(self.real_columns)
        self.has_bins = bool(self._binned)
        self._units = {
            k: found.grid.input_unit if found else PLAIN for k, found in self._binned.items()
        }
        self._labels = list(labels)
        for k in (*self._binned, *skipped):
            self._labels[k] = None
        # The core looks up whole numbers only, so these columns are read as dictionaries.
        fractional = {
            entry
            for entry in set(self._labels)
            if any(type(x) in (float, Decimal) and whole_key(x) is None for x in entry or ())
        }
        self._by_dictionary = {k for k, entry in enumerate(self._labels) if entry in fractional}
        self._reads_matrix = not self._by_dictionary and set(self._units.values()) <= {PLAIN}
        self._last: tuple[list[Labels | None] | None, _core.Encoder] | None = None

    def encode(self, source: Source) -> Encoded:
        is_matrix = source.parts[0].values.ndim == 2 and self._reads_matrix
        parts = (
            source.parts
            if is_matrix
            else list(map(partial(self._part, source), range(len(self.sizes))))
        )
        dictionaries = None if is_matrix else [part.dictionary for part in parts]
        native = self._native(dictionaries)
        codes, unknown, fractional, log_within = native.encode([part.values for part in parts])
        strays: dict[int, list[Any]] = dict(unknown)
        for k, keys in unknown if dictionaries else ():
            if parts[k].dictionary is not None:
                strays[k] = [parts[k].labels[key] for key in keys]
        for k, value in fractional:
            if k in self._binned:
                raise infinite_error(source.columns[k])
            strays.setdefault(k, []).append(value)
        reals = [(source.part(k) if is_matrix else parts[k]).as_floats() for k in self.real_columns]
        return Encoded(self._rows(codes, reals, log_within), strays)

    def encode_row(self, cells: Sequence[Any]) -> Rows | None:
        """One row of Python values, quickly; None if any cell needs the care of `encode`."""
        readers, native = self._row_readers
        try:
            keys = list(map(operator.call, readers, cells))
        except (KeyError, TypeError):
            return None
        if (found := native.encode_row(keys)) is None:
            return None
        return self._rows(found[0], [[keys[k]] for k in self.real_columns], np.array([found[1]]))

    def _rows(self, codes: _core.Codes, reals: list[Any], log_within: Floats) -> Rows:
        return Rows(
            codes,
            reals=np.array(reals, np.float64) if reals else None,
            log_within=log_within if len(self._binned) > len(reals) else None,
        )

    def _part(self, source: Source, k: int) -> Part:
        """A column as the core can read it."""
        part = source.part(k)
        if k in self._units:
            return number_part(source.columns[k], part, self._units[k])
        if self._labels[k] is None:
            return Part(part.values)
        return part.as_labels() if part.unit or k in self._by_dictionary else part

    def _native(self, dictionaries: list[Labels | None] | None) -> _core.Encoder:
        last = self._last
        if last is None or last[0] != dictionaries:
            pairs = zip(self._labels, dictionaries or [None] * len(self._labels), strict=True)
            last = self._last = dictionaries, self._built(pairs)
        return last[1]

    def _built(self, pairs: Any) -> _core.Encoder:
        """From each column's labels, and the dictionary that its buffer indexes."""
        numbering: dict[tuple[Labels, Labels | None], int] = {}
        alphabet_of = [
            _NO_ALPHABET if pair[0] is None else numbering.setdefault(pair, len(numbering))
            for pair in pairs
        ]
        bins: list[_core.Bins | None] = [None] * len(self.sizes) if self._binned else []
        for k, numbers in self._binned.items():
            bins[k] = numbers.bins if numbers else _ONE_CELL
        return _core.Encoder(
            [_alphabet(*pair) for pair in numbering], alphabet_of, self.sizes, bins
        )

    @cached_property
    def _row_readers(self) -> tuple[list[Callable[[Any], Any]], _core.Encoder]:
        """What turns each cell into its code or its ticks, and the encoder of those."""
        tables = {entry: _CodeOf(entry or ()).__getitem__ for entry in set(self._labels)}
        readers: list[Callable[[Any], Any]] = [tables[entry] for entry in self._labels]
        for k, unit in self._units.items():
            readers[k] = _plain_number if unit == PLAIN else partial(_ticks, unit)
        return readers, self._built((entry, entry) for entry in self._labels)


class _CodeOf(dict[Any, int | None]):
    def __init__(self, labels: Labels) -> None:
        super().__init__({None: None} | {label: code for code, label in enumerate(labels)})

    def __missing__(self, cell: Any) -> None:
        if not is_missing(cell):
            raise KeyError(cell)


def _plain_number(cell: Any) -> Any:
    return cell if cell is None or type(cell) in (float, int) else _ticks(PLAIN, cell)


def _ticks(unit: Unit, cell: Any) -> int | float | None:
    if is_missing(cell):
        return None
    if unit == PLAIN and isinstance(cell, np.floating | np.integer) and cell.dtype.kind != "m":
        number: int | float = cell.item()
        return number
    ticks = unit.exact(cell)
    return int(ticks) if ticks.denominator == 1 else float(ticks)


def _alphabet(labels: Labels, dictionary: Labels | None) -> tuple[list[int], list[int]]:
    """The whole numbers that a buffer may hold, and the code of each."""
    pairs: list[tuple[int | None, int]]
    if dictionary is None:
        pairs = [(whole_key(label), code) for code, label in enumerate(labels)]
    else:
        code_of = {label: code for code, label in enumerate(labels)}
        pairs = [
            (index, _MISSING if is_missing(label) else code_of[label])
            for index, label in enumerate(dictionary)
            if is_missing(label) or label in code_of
        ]
        pairs.append((-1, _MISSING))
    known = [(key, code) for key, code in pairs if key is not None]
    return [key for key, _ in known], [code for _, code in known]


def number_part(column: Column, part: Part, unit: Unit | None = None) -> Part:
    """`part.as_numbers(unit)`, with an error that a user can act on."""
    try:
        return part.as_numbers(unit)
    except WrongKindError as error:
        raise wrong_kind_error(column, error.value, unit) from None


def wrong_kind_error(column: Column, value: Any, unit: Unit | None) -> ValueError:
    if isinstance(value, float) and math.isinf(value):
        return infinite_error(column)
    kind = unit.family if unit else "number"
    if unit and kind == "date":
        kind += " with a time zone" if unit.zone else " without a time zone"
    return ValueError(
        f"column {column!r} has the value {value!r}, which is not a {kind} like its others. "
        "Correct that cell, or make it missing."
    )


def infinite_error(column: Column) -> ValueError:
    return ValueError(f"column {column!r} holds an infinite value. Make it finite, or NaN.")
