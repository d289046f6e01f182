"""The file format, which docs/format.md describes: a NumPy .npz with a JSON header."""

import contextlib
import json
import os
import secrets
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from treesketch._util.ragged import Array
from treesketch.storage.json_values import from_json, to_json
from treesketch.storage.number_columns import numbers_from_json, numbers_to_json
from treesketch.table import Labels, Numbers, Schema
from treesketch.table.frames import LIBRARIES
from treesketch.table.labels import declared_labels

FORMAT = "treesketch"
VERSION = 2

PathLike = str | os.PathLike[str]
State = Mapping[str, Array]


class Saved(NamedTuple):
    kind: str
    schema: Schema
    state: State
    report: Mapping[str, Any]


class NewerFormatError(ValueError):
    """The file comes from a later release."""


def write(path: PathLike, saved: Saved) -> None:
    """Write beside `path` and rename, so that a failure leaves what was there."""
    header = {
        "format": FORMAT,
        "version": VERSION,
        "kind": saved.kind,
        **schema_header(saved.schema),
        "report": {name: to_json(value) for name, value in saved.report.items()},
    }
    arrays: dict[str, Any] = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}
    arrays.update(saved.state)
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: there is no folder {target.parent}. Make it.")
    draft = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:  # It would name the draft, which the user has never heard of.
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def read(file: Any) -> Saved:
    """Read an open binary file. What a damaged one raises depends on the damage."""
    with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        if damaged := zipfile.ZipFile(file).testzip():
            raise ValueError(f"the checksum of {damaged} is wrong")
        header = json.loads(archive["header"].tobytes())
        if header["format"] != FORMAT or header["version"] < 1:
            raise ValueError("its header is of another format")
        if header["version"] > VERSION:
            raise NewerFormatError(
                f"it has format version {header['version']}, newer than this release's {VERSION}"
            )
        arrays = {name: archive[name] for name in archive.files if name != "header"}
    state = {name: a.astype(a.dtype.newbyteorder("="), copy=False) for name, a in arrays.items()}
    report = {name: from_json(value) for name, value in header["report"].items()}
    return Saved(header["kind"], read_schema(header), state, report)


def schema_header(schema: Schema) -> dict[str, Any]:
    """The entries of a header that describe the table."""
    numbers = {k: found for k, found in enumerate(schema.numbers) if found}
    labels = [None if entry is None else list(entry) for entry in schema.labels]
    for k, found in numbers.items():
        if found.kind != "labels" and (entry := labels[k]):  # The cells' labels follow from it.
            labels[k] = entry[found.size :]
    header = {
        "table": schema.kind,
        "columns": to_json(list(schema.columns)),
        "labels": to_json(labels),
        "dtypes": list(schema.dtypes),
    }
    if numbers:
        header["numbers"] = [[k, numbers_to_json(found)] for k, found in numbers.items()]
    return header


def read_schema(header: dict[str, Any]) -> Schema:
    """The inverse of `schema_header`."""
    columns, described = tuple(from_json(header["columns"])), dict(header.get("numbers", ()))
    labels: list[Labels | None] = []
    numbers: list[Numbers | None] = []
    for k, (column, entry) in enumerate(zip(columns, from_json(header["labels"]), strict=True)):
        hole = (None,) if entry and entry[-1] is None else ()
        own = tuple(entry or ())[: -1 if hole else None]
        found = numbers_from_json(described[k], own) if k in described else None
        if found and found.kind != "labels":
            own = found.labels
        elif entry is not None and (own or not hole):
            own = declared_labels(column, own)
        labels.append(None if entry is None else own + hole)
        numbers.append(found)
    kind, dtypes = header["table"], tuple(map(str, header["dtypes"]))
    if not 0 < len(columns) == len(set(columns)) == len(dtypes):
        raise ValueError("its columns are inconsistent")
    if kind == "numpy":
        np.dtype(dtypes[0])
    elif kind not in LIBRARIES:
        raise ValueError(f"its kind of table, {kind!r}, is unknown")
    return Schema(columns, tuple(labels), kind, dtypes, tuple(numbers))


def stored(state: State, name: str, dtype: type, length: float | None = None) -> Array:
    """A saved 1-D array, checked to have this dtype and length, and to be finite."""
    array = state[name]
    if array.dtype != dtype or array.ndim != 1 or length not in (None, len(array)):
        raise ValueError(f"its array {name!r} has the wrong type or shape")
    if not np.isfinite(array).all():
        raise ValueError(f"its array {name!r} is not finite")
    return array
