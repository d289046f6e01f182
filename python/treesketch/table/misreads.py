"""Columns of labels that cannot be what was meant: identifiers, and files that were misread."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from treesketch.table.labels import MAX_CATEGORIES, Column, in_order, listed

#: How many rows hold each of a column's labels.
Counts = Mapping[Any, float]

FEWEST_IDENTIFIERS = 50
# Labels that average fewer rows than this name rows, and do not describe them.
_IDENTIFIER_ROWS = 3
# An odd value is taken for a slip only in this many rows, or this share of them.
_RARE_ROWS, _RARE_SHARE = 2, 0.005
_SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "bars"}
_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")


def looks_numeric(label: Any) -> bool:
    if isinstance(label, str):
        return _NUMBER.fullmatch(label) is not None
    return isinstance(label, int | float) and not isinstance(label, bool)


def check_separator(column: Column, counts: Counts, width: int) -> None:
    """Refuse a column that holds whole rows of a file."""
    for separator, name in _SEPARATORS.items():
        in_cells = counts and all(separator in str(label) for label in counts)
        if isinstance(column, str) and separator in column and (width == 1 or in_cells):
            raise ValueError(
                f"column {column!r} looks like several columns joined by {name}. Read the file "
                f"again with the separator {separator!r}."
            )


def check_labels(column: Column, counts: Counts) -> None:
    """Refuse a column with a stray cell, or with one label in two spellings."""
    total = sum(counts.values())
    rare = min(max(_RARE_ROWS, _RARE_SHARE * total), total / 8)
    odd = {label: count for label, count in counts.items() if not looks_numeric(label)}
    # Among numbers that would be refused anyway, the odd cells are the cause, however many.
    most_odd = total / 2 if is_identifier(counts) and len(odd) < 10 else rare
    if odd and sum(odd.values()) <= most_odd:
        raise ValueError(
            f"column {column!r} holds numbers, but also {listed(list(odd), 3)}, so it was read as "
            "text. Correct or remove such cells, or name them in na_values= when reading the "
            "file. If they are labels, list them all in categories=."
        )
    spellings: dict[str, Any] = {}
    cases: dict[str, Any] = {}
    for label in sorted(counts, key=lambda label: -counts[label]):
        is_whole = type(label) is float and label.is_integer()
        text = unicodedata.normalize("NFKC", str(int(label) if is_whole else label)).strip()
        usual, cased = spellings.setdefault(text, label), cases.setdefault(text.casefold(), label)
        # Pairs of letters are spared, because genotypes such as Aa and aa differ only by case.
        if usual is label and len(text) != 2 and counts[label] <= min(rare, counts[cased] / 4):
            usual = cased
        if usual is not label:
            first, second = in_order([usual, label])
            # Two Unicode forms of one text print alike.
            show = ascii if str(first).isascii() != str(second).isascii() else repr
            raise ValueError(
                f"column {column!r} holds both {show(first)} and {show(second)}, which look like "
                "one label written in two ways. Give it one spelling and one type, or list both "
                "in categories=."
            )


def is_identifier(counts: Counts) -> bool:
    return len(counts) > FEWEST_IDENTIFIERS and sum(counts.values()) < _IDENTIFIER_ROWS * len(
        counts
    )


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

    found = "; ".join(map(describe, names[:8]))
    return ValueError(
        f"{found}. Such a column is an identifier: a model learns nothing from it, and would copy "
        f"it into samples and saved files. Fit {drop} instead. If it holds numbers or dates as "
        "text, convert it; if whole rows of a file, check the separator. To keep its labels, list "
        f"at most {MAX_CATEGORIES} in categories=."
    )
