"""What a fit chose and saw."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np

from treesketch.model.display import Table

_SHOWN = 6


class Report(Mapping[str, Any]):
    """Named findings, read as attributes or by key. Printing shortens the long ones.

    Parameters
    ----------
    **entries
        Numbers, labels, numeric arrays, and lists, tuples and dicts of those.
    """

    def __init__(self, **entries: Any) -> None:
        self._entries = entries

    def __getitem__(self, name: str) -> Any:
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self:
            raise AttributeError(f"the report has no entry {name!r}")
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()

    def _table(self) -> Table:
        rows = [[name, _brief(value)] for name, value in self.items()]
        return Table("" if rows else "(nothing was fitted)", [], rows)


def _brief(value: Any, most: int = _SHOWN) -> str:
    if isinstance(value, float):
        return f"{value:.6g}" if most == _SHOWN else f"{value:.3g}"
    if isinstance(value, Mapping):
        shown = [f"{key}: {_brief(entry, 4)}" for key, entry in islice(value.items(), most)]
    elif isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        shown = [_brief(entry, 4) for entry in value[:most]]
    else:
        return str(value)
    text = ", ".join(shown + ([f"... ({len(value)} in all)"] if len(value) > most else []))
    return text or "none" if most == _SHOWN else f"[{text}]"


class Stopwatch:
    """Seconds per stage of a fit."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - start
