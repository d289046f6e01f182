"""The file format, which docs/format.md describes: a NumPy .npz with a JSON header."""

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
from treesketch.table import Schema
from treesketch.table.frames import LIBRARIES
from treesketch.table.labels import declared_labels

FORMAT = "treesketch"
VERSION = 1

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
    if not target.parent.is_dir():  # Left to open(), the error would name the draft.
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
    finally:
        draft.unlink(missing_ok=True)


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
        state = {name: archive[name] for name in archive.files if name != "header"}
    report = {name: from_json(value) for name, value in header["report"].items()}
    return Saved(header["kind"], read_schema(header), state, report)


def schema_header(schema: Schema) -> dict[str, Any]:
    """The entries of a header that describe the table."""
    return {
        "table": schema.kind,
        "columns": to_json(list(schema.columns)),
        "labels": to_json([None if entry is None else list(entry) for entry in schema.labels]),
        "dtypes": list(schema.dtypes),
    }


def read_schema(header: dict[str, Any]) -> Schema:
    """The inverse of `schema_header`."""
    columns = tuple(from_json(header["columns"]))
    labels = tuple(
        None if entry is None else declared_labels(column, list(entry))
        for column, entry in zip(columns, from_json(header["labels"]), strict=True)
    )
    kind, dtypes = header["table"], tuple(map(str, header["dtypes"]))
    if not 0 < len(columns) == len(set(columns)) == len(dtypes):
        raise ValueError("its columns are inconsistent")
    if kind == "numpy":
        np.dtype(dtypes[0])
    elif kind not in LIBRARIES:
        raise ValueError(f"its kind of table, {kind!r}, is unknown")
    return Schema(columns, labels, kind, dtypes)


def stored(state: State, name: str, dtype: type, length: float | None = None) -> Array:
    """A saved 1-D array, checked to have this dtype and length, and to be finite."""
    array = state[name]
    if array.dtype != dtype or array.ndim != 1 or length not in (None, len(array)):
        raise ValueError(f"its array {name!r} has the wrong type or shape")
    if not np.isfinite(array).all():
        raise ValueError(f"its array {name!r} is not finite")
    return array
