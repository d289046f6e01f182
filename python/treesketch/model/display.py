"""Small tables, as text and as HTML for a notebook."""

import html
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

#: The most rows of a table that are shown.
MOST_ROWS = 20
_MOST_CHARACTERS = 100


class Table(NamedTuple):
    """Cells of text under a title. `omitted` counts the rows that are not shown."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    omitted: int = 0

    def text(self) -> str:
        """With the columns aligned."""
        rows = [[_one_line(cell) for cell in row] for row in [self.header, *self.rows] if row]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join(filter(None, [self.title, *lines, self._footer]))

    def html(self) -> str:
        """With all text escaped, and marked so that a notebook reads no $ as mathematics."""

        def row(tag: str, cells: Sequence[str]) -> str:
            start = f'<{tag} style="text-align: left">'
            return f"<tr>{''.join(f'{start}{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

        parts = [
            self.title and f"<caption>{html.escape(self.title)}</caption>",
            row("th", self.header) if self.header else "",
            *(row("td", cells) for cells in self.rows),
            self._footer and row("td", [self._footer]),
        ]
        return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</table>'

    @property
    def _footer(self) -> str:
        return f"... and {self.omitted:,} more" if self.omitted > 0 else ""


def shown(value: object) -> str:
    """A user's label or a number, as short text."""
    if isinstance(value, np.timedelta64):
        value = value.astype("m8[us]").item()
    elif isinstance(value, np.datetime64):
        value = np.datetime_as_string(value, unit="auto")
    text = f"{value:.6g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _MOST_CHARACTERS else text[: _MOST_CHARACTERS - 3] + "..."


def _one_line(text: str) -> str:
    """Text with its line breaks and terminal controls written as escapes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
