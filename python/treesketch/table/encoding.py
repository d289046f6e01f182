"""Labels to codes: the only caller of the core's encoder."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from treesketch import _core
from treesketch._util.ragged import Floats
from treesketch.table.labels import Column, Labels, is_missing, whole_key
from treesketch.table.parts import Part, from_objects
from treesketch.table.source import Source

_MISSING = -1


class Encoded(NamedTuple):
    """The codes, and by column position the values that had none and were left missing."""

    codes: _core.Codes
    unknown: dict[int, list[Any]]
    fractional: dict[int, float]


def _spelling(labels: Labels, dictionary: Labels | None) -> tuple[list[int], list[int]]:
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


class Encoder:
    """Encodes sources for one list of labels per column. None marks a real-valued column."""

    def __init__(self, labels: Sequence[Labels | None]) -> None:
        self._labels: list[Labels] = [(0,) if entry is None else entry for entry in labels]
        self.sizes = np.array([len(entry) or 1 for entry in self._labels], dtype=np.int32)
        self.real_columns = [column for column, entry in enumerate(labels) if entry is None]
        fractional = {
            entry
            for entry in set(self._labels)
            if any(type(label) is float and whole_key(label) is None for label in entry)
        }
        self._by_dictionary = [k for k, entry in enumerate(self._labels) if entry in fractional]
        self._last: tuple[list[Labels | None] | None, _core.Encoder] | None = None

    def encode(self, source: Source) -> Encoded:
        parts = source.parts
        if self.real_columns or self._by_dictionary:
            parts = source.by_column()
            for column in self.real_columns:
                absent = np.isnan(real_values(source.columns[column], parts[column]))
                parts[column] = Part(-absent.view(np.int8), (0,))
            for column in self._by_dictionary:
                if parts[column].dictionary is None:
                    distinct, values = np.unique(parts[column].values, return_inverse=True)
                    parts[column] = from_objects(distinct.tolist())._replace(values=values)
        dictionaries = [part.dictionary for part in parts] if parts[0].values.ndim == 1 else None
        codes, unknown, fractional = self._native(dictionaries).encode([p.values for p in parts])
        strays: dict[int, list[Any]] = dict(unknown)
        for column, keys in unknown if dictionaries else ():
            if (dictionary := parts[column].dictionary) is not None:
                strays[column] = [dictionary[key] for key in keys]
        return Encoded(codes, strays, dict(fractional))

    def _native(self, dictionaries: list[Labels | None] | None) -> _core.Encoder:
        last = self._last
        if last is None or last[0] != dictionaries:
            numbering: dict[tuple[Labels, Labels | None], int] = {}
            pairs = zip(self._labels, dictionaries or [None] * len(self._labels), strict=True)
            alphabet_of = [numbering.setdefault(pair, len(numbering)) for pair in pairs]
            spellings = [_spelling(*pair) for pair in numbering]
            last = self._last = dictionaries, _core.Encoder(spellings, alphabet_of, self.sizes)
        return last[1]


def real_values(column: Column, part: Part) -> Floats:
    """A real-valued column, NaN where missing."""
    if part.dictionary is None:
        values = part.values.astype(np.float64)
    else:
        entries = [np.nan if is_missing(label) else label for label in part.dictionary]
        for entry in entries:
            if isinstance(entry, str | bytes) or not hasattr(entry, "__float__"):
                raise ValueError(
                    f"column {column!r} is real-valued but holds {entry!r}. Make that cell a "
                    "number, or missing."
                )
        values = np.array([*entries, np.nan], dtype=np.float64)[part.values]
    if np.isinf(values).any():
        raise ValueError(f"column {column!r} holds an infinite value. Make it finite, or NaN.")
    return values
