"""Tables that cannot be what was meant: identifier columns, and files that were misread."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from treesketch.table.labels import MAX_CATEGORIES, Column, in_order, listed
from treesketch.table.source import Source

#: How many rows hold each of a column's labels.
Counts = Mapping[Any, float]

FEWEST_IDENTIFIERS = 50
# Labels that average fewer rows than this name rows, and do not describe them.
_IDENTIFIER_ROWS = 3
# An odd value is taken for a slip only in this many rows, or this share of them.
_RARE_ROWS, _RARE_SHARE = 2, 0.005
# Up to this many amounts such as "5 kg" are a fair set of labels.
_MOST_AMOUNT_LABELS = 32
# A row is a total only if it adds up at least this many others.
_FEWEST_TERMS = 8
_SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "bars"}
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)
# With a currency, groups of thousands, a decimal comma or a unit.
_AMOUNT = re.compile(r"\s*[-+]?[$€£¥]?\d+([.,'\s]\d{3})*([.,]\d+)?(\s?[%€]|\s[^\d\s]{1,5})?\s*")
# Terminal colours, HTML tags, control characters, and punctuation or Markdown at either end.
_DECORATION = re.compile(r"\x1b\[[\d;]*m|</?[a-z]+>|[\x00-\x1f\u200b\ufeff]|^[*_\"']+|[*_\"'.,;]+$")


def looks_numeric(label: Any) -> bool:
    if isinstance(label, str):
        return _NUMBER.fullmatch(label) is not None
    return isinstance(label, int | float) and not isinstance(label, bool)


def check_totals(source: Source) -> None:
    """Refuse a frame whose last row is the sum of the others."""
    if source.kind == "numpy" or source.size <= _FEWEST_TERMS:
        return
    for first, part in enumerate(source.parts):
        if part.dictionary is not None or part.unit:
            continue
        values = part.values.reshape(source.size, -1)
        # A glance spares nearly every column the sum.
        glance = np.nansum(np.abs(values[:_FEWEST_TERMS], dtype=float), axis=0)
        for k in np.flatnonzero((values[-1] >= glance) & (values[-1] >= _FEWEST_TERMS)).tolist():
            terms, last = np.nan_to_num(values[:-1, k].astype(float)), float(values[-1, k])
            is_sum = abs(terms.sum() - last) <= 1e-6 * last and 4 * np.abs(terms).max() <= last
            if is_sum and np.count_nonzero(terms) >= _FEWEST_TERMS:
                raise ValueError(
                    f"the last row of data holds totals: in column {source.columns[first + k]!r}, "
                    f"{last:g} is the sum of the rows above. Fit data[:-1] instead."
                )


def check_separator(column: Column, counts: Counts, width: int) -> None:
    """Refuse a column that holds whole rows of a file."""
    for separator, name in _SEPARATORS.items():
        if not isinstance(column, str) or separator not in column:
            continue
        in_cells = counts and all(separator in str(label) for label in counts)
        if in_cells or (width == 1 and separator != "|"):
            raise ValueError(
                f"column {column!r} looks like several columns joined by {name}. Read the file "
                f"again with the separator {separator!r}."
            )


def check_labels(column: Column, counts: Counts) -> None:
    """Refuse a column of numbers that was read as text, or one label in two spellings."""
    total = sum(counts.values())
    rare = min(max(_RARE_ROWS, _RARE_SHARE * total), total / 8)
    _check_not_numbers(column, counts, rare)
    spellings: dict[str, Any] = {}
    stems: dict[str, Any] = {}
    for label in sorted(counts, key=lambda label: -counts[label]):
        is_whole = type(label) is float and label.is_integer()
        text = unicodedata.normalize("NFC", str(int(label) if is_whole else label)).strip()
        stem = _DECORATION.sub("", unicodedata.normalize("NFKC", text).casefold())
        usual, similar = spellings.setdefault(text, label), stems.setdefault(stem, label)
        # Pairs of letters are spared, because genotypes such as Aa and aa differ only by case.
        is_slip = len(stem) not in (0, 2) and counts[label] <= min(rare, counts[similar] / 4)
        if usual is not label or (is_slip and similar is not label):
            pair = in_order([similar if usual is label else usual, label])
            # Two Unicode forms of one text print alike.
            first, second = map(repr if usual is label else ascii, pair)
            raise ValueError(
                f"column {column!r} holds both {first} and {second}, which look like one label "
                "written in two ways. Give it one spelling and one type, or list both in "
                "categories=."
            )


def _check_not_numbers(column: Column, counts: Counts, rare: float) -> None:
    odd = {label: count for label, count in counts.items() if not looks_numeric(label)}
    # Among numbers that would be refused anyway, a few odd labels are the cause, however common.
    most_odd = sum(counts.values()) / 2 if is_identifier(counts) and len(odd) < 10 else rare
    if odd and sum(odd.values()) <= most_odd:
        raise ValueError(
            f"column {column!r} holds numbers, but also {listed(list(odd), 3)}, so it was read as "
            "text. Correct or remove such cells, or name them in na_values= when reading the "
            "file. If they are labels, list them all in categories=."
        )
    is_text = odd and all(isinstance(label, str) for label in odd)
    are_amounts = is_text and len(counts) > _MOST_AMOUNT_LABELS and all(map(_AMOUNT.fullmatch, odd))
    # With one unit at most, so that house numbers such as "12 A" and "12 B" pass.
    if are_amounts and len({re.sub(r"[-+\d.,'\s]", "", label) for label in odd}) == 1:
        raise ValueError(
            f"column {column!r} holds numbers written as text, such as {next(iter(odd))!r}. "
            "Strip any unit, and pass thousands= or decimal= when reading the file. If they "
            "are labels, list them in categories=."
        )


def is_identifier(counts: Counts) -> bool:
    rows = sum(counts.values())
    return len(counts) > FEWEST_IDENTIFIERS and rows < _IDENTIFIER_ROWS * len(counts)


def identifier_error(columns: Mapping[Column, Sequence[Any]], kind: str) -> ValueError:
    """For all such columns at once, given some labels of each."""
    names = list(columns)
    drop = {
        "pandas": f"data.drop(columns={names!r})",
        "polars": f"data.drop({names!r})",
        "pyarrow": f"data.drop_columns({names!r})",
    }.get(kind, f"numpy.delete(data, {names!r}, axis=1)")

    def describe(column: Column) -> str:
        labels = columns[column]
        count = len(labels) if len(labels) <= MAX_CATEGORIES else f"over {MAX_CATEGORIES}"
        return f"column {column!r} has {count} distinct values ({listed(labels[:2])}, ...)"

    return ValueError(
        f"{'; '.join(map(describe, names[:8]))}. Such a column is an identifier: a model learns "
        f"nothing from it, and would copy it into samples and saved files. Fit {drop} instead. If "
        "it holds numbers or dates as text, convert it, and check the file's separator and header. "
        f"To keep its labels, list at most {MAX_CATEGORIES} in categories=."
    )
