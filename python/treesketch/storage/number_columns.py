"""A number column's distribution as JSON."""

import base64
import zlib
from typing import Any

import numpy as np

from treesketch._util.ragged import Array
from treesketch.table.labels import MAX_CATEGORIES, Labels
from treesketch.table.numbers import Numbers, Tail, exact_values, numbers_of_labels
from treesketch.table.units import NANOSECONDS, Unit

# Far more than any column has, so that a damaged file cannot unpack to any size.
_MOST_BYTES = 2**20


def numbers_to_json(numbers: Numbers) -> dict[str, Any]:
    if numbers.kind == "labels":
        return {"kind": numbers.kind}
    entry = {"kind": numbers.kind, "unit": numbers.unit._asdict()}
    if numbers.kind == "codes":
        return entry | {"starts": _packed_positions(numbers.starts[numbers.seen])}
    return entry | {
        "origin": numbers.origin,
        "step": numbers.step,
        "starts": _packed_positions(np.append(numbers.starts, numbers.top)),
        "masses": _packed(np.where(numbers.seen, numbers.masses, -numbers.masses), "<f4"),
        "cuts": _packed(np.diff(numbers.piece_cells), "u1"),
        "tails": [list(tail) for tail in numbers.tails],
        "inexact": numbers.inexact,
    }


def numbers_from_json(entry: dict[str, Any], labels: Labels) -> Numbers:
    """The inverse of `numbers_to_json`. Only the kind "labels" needs the column's labels."""
    if entry["kind"] == "labels":
        return numbers_of_labels(labels)
    unit = Unit(**entry["unit"])
    is_time = unit.family != "number"
    if is_time != (unit.resolution in NANOSECONDS) or abs(unit.digits) > 100:
        raise ValueError("the unit of a number column is unknown")
    positions = np.cumsum(_unpacked(entry["starts"], "<i8"))
    if entry["kind"] == "codes":
        return _checked(exact_values("codes", unit, 0, 1, positions))
    origin, step = int(entry["origin"]), int(entry["step"])
    positions = positions if step else positions.view(np.float64)
    masses = _unpacked(entry["masses"], "<f4").astype(np.float64)
    cuts = _unpacked(entry["cuts"], "u1")
    low, high = (Tail(*map(float, tail)) for tail in entry["tails"])
    cells = np.append(0, np.cumsum(cuts > 0))
    inexact = tuple((int(place), float(value)) for place, value in entry["inexact"])
    top = positions[-1].item()
    return _checked(
        Numbers(
            "quantity",
            unit,
            origin,
            step,
            positions[:-1],
            top,
            np.abs(masses),
            masses > 0,
            cells,
            (low, high),
            inexact,
        )
    )


def _checked(numbers: Numbers) -> Numbers:
    starts, tails = numbers.starts, np.array(numbers.tails)
    if not (
        0 < len(starts) == len(numbers.masses) == len(numbers.piece_cells)
        and np.isfinite([*starts[[0, -1]], numbers.top, *tails.flat, numbers.masses.sum()]).all()
        and (starts[1:] > starts[:-1]).all()
        and starts[-1] <= numbers.top
        and 0 <= numbers.origin < max(numbers.step, 1) < 2**62
        and numbers.step >= 0
        and min(numbers.masses.min(), *tails[:, 1]) > 0
        and tails.min() >= 0
        and numbers.size <= MAX_CATEGORIES
    ):
        raise ValueError("the cells of a number column are inconsistent")
    return numbers


def _packed_positions(positions: Array) -> str:
    return _packed(np.diff(positions.view(np.int64), prepend=0), "<i8")


def _packed(array: Array, dtype: str) -> str:
    """All first bytes, then all second ones and so on, which deflates far better."""
    planes = array.astype(dtype).view(np.uint8).reshape(len(array), np.dtype(dtype).itemsize).T
    return base64.b64encode(zlib.compress(planes.tobytes())).decode()


def _unpacked(text: str, dtype: str) -> Array:
    planes = zlib.decompressobj().decompress(base64.b64decode(text, validate=True), _MOST_BYTES)
    size = np.dtype(dtype).itemsize
    interleaved = np.frombuffer(planes, np.uint8).reshape(size, len(planes) // size).T
    return np.frombuffer(interleaved.tobytes(), dtype)
