"""A number column's distribution as JSON."""

import base64
import zlib
from typing import Any

import numpy as np

from treesketch._util.ragged import Array
from treesketch.table.grid import Grid
from treesketch.table.labels import MAX_CATEGORIES, Labels
from treesketch.table.numbers import Numbers, exact_values, numbers_of_labels
from treesketch.table.tails import Tail
from treesketch.table.units import NANOSECONDS, Unit

# Far more than any column has, so that a damaged file cannot unpack to any size.
_MOST_BYTES = 2**20


def numbers_to_json(numbers: Numbers) -> dict[str, Any]:
    entry: dict[str, Any] = {"kind": numbers.kind}
    if numbers.kind == "codes":
        entry["starts"] = _packed_positions(numbers.starts[numbers.seen])
    elif numbers.kind == "quantity":
        entry |= numbers.grid._asdict()
        entry["unit"] = numbers.grid.unit._asdict()
        entry["starts"] = _packed_positions(np.append(numbers.starts, numbers.top))
        entry["masses"] = _packed(np.where(numbers.seen, numbers.masses, -numbers.masses), "<f4")
        entry["cuts"] = _packed(np.diff(numbers.piece_cells), "u1")
        entry["tails"] = numbers.tails
    return entry


def numbers_from_json(entry: dict[str, Any], labels: Labels) -> Numbers:
    """The inverse of `numbers_to_json`. Only the kind "labels" needs the column's labels."""
    if entry["kind"] == "labels":
        return numbers_of_labels(labels)
    positions = np.cumsum(_unpacked(entry["starts"], "<i8"))
    if entry["kind"] == "codes":
        return _checked(exact_values("codes", Grid(), np.unique(positions)))
    spellings = tuple((int(place), float(value)) for place, value in entry["spellings"])
    grid = Grid(Unit(**entry["unit"]), int(entry["origin"]), int(entry["step"]), spellings)
    positions = positions if grid.step else positions.view(np.float64)
    starts, top = positions[:-1], positions[-1].item()
    signed = _unpacked(entry["masses"], "<f4").astype(np.float64)
    cells = np.append(0, np.cumsum(_unpacked(entry["cuts"], "u1") > 0))
    low, high = (Tail(*map(float, tail)) for tail in entry["tails"])
    return _checked(
        Numbers("quantity", grid, starts, top, abs(signed), signed > 0, cells, (low, high))
    )


def _checked(numbers: Numbers) -> Numbers:
    starts, tails, (unit, origin, step, _) = numbers.starts, np.array(numbers.tails), numbers.grid
    if not (
        0 < len(starts) == len(numbers.masses) == len(numbers.piece_cells)
        and np.isfinite([*starts[[0, -1]], numbers.top, *tails.flat, numbers.masses.sum()]).all()
        and (starts[1:] > starts[:-1]).all()
        and starts[-1] <= numbers.top
        and (0 <= origin < step < 2**62 or origin == step == 0)
        and (unit.family != "number") == (unit.resolution in NANOSECONDS)
        and abs(unit.digits) < 300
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
