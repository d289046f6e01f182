"""Labels and report entries as JSON. What JSON lacks is written as {tag: value}."""

import datetime
import decimal
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from treesketch._util.edge_map import EdgeMap
from treesketch.table import between
from treesketch.table.frames.pandas import zone_name


def _pandas() -> Any:
    import pandas as pd

    return pd


def _pandas_time(time: Any, zone: str | None) -> Any:
    if isinstance(time, np.timedelta64):
        return _pandas().Timedelta(time)
    stamp = _pandas().Timestamp(time)
    return stamp.tz_localize("UTC").tz_convert(zone) if zone else stamp


def to_json(value: Any) -> Any:
    """Raises TypeError for a value that has no form here."""
    kind = type(value)
    if value is None or kind in (bool, int, str):
        return value
    if isinstance(value, float):
        return float(value) if np.isfinite(value) else {"float": str(value)}
    if kind is list:
        return [to_json(entry) for entry in value]
    if isinstance(value, tuple):
        return {"tuple": to_json(list(value))}
    if isinstance(value, dict):
        pairs = [[to_json(key), to_json(entry)] for key, entry in value.items()]
        return {"edges" if kind is EdgeMap else "dict": pairs}
    if isinstance(value, np.datetime64 | np.timedelta64):
        return {"numpy time": [int(value.astype(np.int64)), value.dtype.str]}
    if isinstance(value, np.generic):
        return to_json(value.item())
    if isinstance(value, np.ndarray):
        return {"array": to_json(value.tolist())}
    if kind is between:
        return {"between": to_json([value.low, value.high])}
    if kind is bytes:
        return {"bytes": value.hex()}
    if kind in (decimal.Decimal, datetime.date, datetime.time, datetime.datetime):
        return {kind.__name__.lower(): str(value)}
    if kind is datetime.timedelta:
        return {"timedelta": [value.days, value.seconds, value.microseconds]}
    if "pandas" in sys.modules:
        pd = _pandas()
        if kind is pd.Interval:
            return {"pandas interval": to_json([value.left, value.right, value.closed])}
        if kind is pd.Period:
            return {"pandas period": [value.ordinal, value.freqstr]}
        if kind in (pd.Timestamp, pd.Timedelta):
            zone = getattr(value, "tz", None) and zone_name(value.tz)
            return {"pandas time": [to_json(value.asm8), zone]}
    raise TypeError(
        f"the label {value!r} is a {kind.__name__}, which a saved model cannot hold. Turn such "
        "labels into strings before fitting, or pickle the model."
    )


_READERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "tuple": tuple,
    "dict": dict,
    "edges": EdgeMap,
    "numpy time": lambda pair: np.array(pair[0]).astype(pair[1])[()],
    "array": np.array,
    "between": lambda ends: between(*ends),
    "bytes": bytes.fromhex,
    "decimal": decimal.Decimal,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "timedelta": lambda parts: datetime.timedelta(*parts),
    "pandas interval": lambda parts: _pandas().Interval(*parts),
    "pandas period": lambda parts: _pandas().Period(ordinal=parts[0], freq=parts[1]),
    "pandas time": lambda parts: _pandas_time(*parts),
    # Written by version 1 only.
    "pandas timestamp": lambda text: _pandas().Timestamp(text),
    "pandas timedelta": lambda text: _pandas().Timedelta(text),
}


def from_json(value: Any) -> Any:
    if type(value) is list:
        return [from_json(entry) for entry in value]
    if type(value) is dict:
        ((tag, content),) = value.items()
        return _READERS[tag](from_json(content))
    return value
