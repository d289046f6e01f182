"""What the name of a dtype says about its values, whichever library it comes from.

A schema keeps dtypes as text, so that they can be saved.
"""

import math
import re
from fractions import Fraction
from functools import lru_cache

import numpy as np

from treesketch.table.units import HOLE, LARGEST_TICK, NANOSECONDS, Unit

CATEGORY = "category"
ORDERED = "ordered category"
#: Before the name of an Arrow type in a pandas frame.
ARROW_BACKED = "arrow:"

_TIMES = {
    "datetime64": "datetime",
    "datetime": "datetime",
    "timestamp": "datetime",
    "date": "date",
    "date32": "date",
    "date64": "date",
    "time": "time",
    "time32": "time",
    "time64": "time",
    "timedelta64": "duration",
    "duration": "duration",
}
_DEFAULT_RESOLUTIONS = {"date": "D", "time": "ns"}


def numpy_name(dtype: np.dtype[np.generic]) -> str:
    return "T" if dtype.kind == "T" else dtype.str


@lru_cache(maxsize=1024)
def _spelled_out(dtype: str) -> str:
    if dtype.startswith(("<", ">", "|")):
        return np.dtype(dtype).name
    return dtype.removeprefix(ARROW_BACKED)


@lru_cache(maxsize=1024)
def number_type(dtype: str) -> type | None:
    """bool, int or float for a dtype of plain numbers."""
    name = _spelled_out(dtype).lower().removesuffix("[pyarrow]")
    for pattern, kind in (
        (r"bool(ean)?", bool),
        (r"u?int\d+", int),
        (r"(half)?float\d*|double", float),
    ):
        if re.fullmatch(pattern, name):
            return kind
    return None


@lru_cache(maxsize=1024)
def time_unit(dtype: str) -> Unit | None:
    """The unit of a dtype of dates, times or durations."""
    match = re.fullmatch(r"(\w+)(?:\[(\w+)(?:, (?:tz=)?(.+))?\])?", _spelled_out(dtype))
    if not match or (kind := _TIMES.get(match[1].lower())) is None:
        return None
    resolution = match[2] or _DEFAULT_RESOLUTIONS.get(kind, "us")
    if resolution not in NANOSECONDS:  # Arrow's "day", and NumPy's rarer ones
        resolution = "D" if resolution in ("day", "Y", "M", "W") else "ns"
    return Unit(kind, resolution, zone=match[3])


@lru_cache(maxsize=1024)
def limits(dtype: str) -> tuple[Fraction | float, Fraction | float]:
    """The least and greatest value that a dtype holds; in nanoseconds for times."""
    name = _spelled_out(dtype).lower()
    if whole := re.match(r"(u?)int(\d+)", name):
        count = 2 ** int(whole[2])
        least = 0 if whole[1] else -count // 2
        return Fraction(least), Fraction(least + count - 1)
    if decimal := re.match(r"decimal\d*\((\d+), (-?\d+)\)", name):
        largest = (10 ** int(decimal[1]) - 1) / Fraction(10) ** int(decimal[2])
        return -largest, largest
    if unit := time_unit(dtype):
        if unit.kind == "time":
            return Fraction(0), NANOSECONDS["D"] - unit.tick
        return (HOLE + 1) * unit.tick, LARGEST_TICK * unit.tick
    for names, kind in ((("float16", "halffloat"), np.float16), (("float32", "float"), np.float32)):
        if name in names:
            return float(np.finfo(kind).min), float(np.finfo(kind).max)
    return -math.inf, math.inf


def is_ordered(dtype: str) -> bool:
    """Whether a categorical dtype says that its categories have an order."""
    return _spelled_out(dtype).startswith((ORDERED, "Enum"))


@lru_cache(maxsize=1024)
def cell_bytes(dtype: str) -> int:
    """The size of one cell. Text and objects count as a pointer and an offset."""
    if dtype.startswith(("<", ">", "|")):
        return np.dtype(dtype).itemsize
    name = _spelled_out(dtype).lower()
    if bits := re.match(r"(?:u?int|float)(\d+)", name):
        return int(bits[1]) // 8
    if name.startswith(("bool", CATEGORY, ORDERED, "enum")):
        return 2
    return 8 if number_type(dtype) or time_unit(dtype) else 16
