"""What a message holds, and its form as bytes (docs/compression.md)."""

from __future__ import annotations

import json
import struct
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from io import BytesIO
from typing import Any

import numpy as np

from treesketch._util.ragged import Array, Floats, starts_of
from treesketch.storage import NewerFormatError, read_schema, schema_header
from treesketch.table import Schema

_MAGIC = b"TSKM"
_VERSION = 2
# The magic, the version, a checksum of all that follows, and the header's and payload's bytes.
_PREFIX = struct.Struct("<4sBI")
_LENGTHS = struct.Struct("<QQ")
_LARGEST_HEADER = 2**30


@dataclass(frozen=True, eq=False)
class Envelope:
    """The payload and the points are what the paper counts. The rest is the header."""

    kind: str
    schema: Schema
    #: Flat int32 arrays, and the names of hidden nodes as bytes.
    structure: Mapping[str, Array]
    epsilon: float
    bound: float
    payload: bytes = b""
    bits: int = 0
    #: The grid points per unit that a tree is rounded to. A sum-product network's follow from ε.
    resolution: int = 0
    #: The points' coordinates that the decoder needs.
    cells: Floats = field(default_factory=lambda: np.empty(0))
    #: The points in full and end to end, if they were chosen from data.
    rows: Floats = field(default_factory=lambda: np.empty(0))
    #: The messages of the models that this one is made of.
    members: tuple[Envelope, ...] = ()
    version: int = _VERSION

    def walk(self) -> Iterator[Envelope]:
        """This envelope, and then each member's, depth first."""
        yield self
        for member in self.members:
            yield from member.walk()

    def to_bytes(self) -> bytes:
        header = schema_header(self.schema) | self._header()
        packed = zlib.compress(json.dumps(header, separators=(",", ":")).encode())
        payload = b"".join(part.payload for part in self.walk())
        points = np.concatenate([each for part in self.walk() for each in (part.cells, part.rows)])
        body = _LENGTHS.pack(len(packed), len(payload)) + packed + payload
        body += points.astype("<f8").tobytes()
        return _PREFIX.pack(_MAGIC, self.version, zlib.crc32(body)) + body

    @classmethod
    def from_bytes(cls, data: bytes) -> Envelope:
        """What damaged bytes raise depends on the damage."""
        if not data.startswith(_MAGIC) or len(data) < _PREFIX.size + _LENGTHS.size:
            raise ValueError("it does not begin like one")
        _, version, checksum = _PREFIX.unpack_from(data)
        if not 1 <= version <= _VERSION:
            raise NewerFormatError(
                f"it has format version {version}; this release reads 1 to {_VERSION}"
            )
        if zlib.crc32(data[_PREFIX.size :]) != checksum:
            raise ValueError("its checksum is wrong")
        body = BytesIO(data[_PREFIX.size :])
        header_size, payload_size = _LENGTHS.unpack(body.read(_LENGTHS.size))
        header = json.loads(
            zlib.decompressobj().decompress(body.read(header_size), _LARGEST_HEADER)
        )
        payloads = BytesIO(body.read(payload_size))
        return cls._of_header(header, read_schema(header), payloads, body, version)

    def _header(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "structure": {name: array.tolist() for name, array in self.structure.items()},
            "epsilon": self.epsilon,
            "bound": self.bound,
            "bits": self.bits,
            "resolution": self.resolution,
            "cells": len(self.cells),
            "rows": len(self.rows),
            "members": [
                _schema_changes(self.schema, member.schema) | member._header()
                for member in self.members
            ],
        }

    @classmethod
    def _of_header(
        cls,
        header: dict[str, Any],
        schema: Schema,
        payloads: BytesIO,
        points: BytesIO,
        version: int,
    ) -> Envelope:
        """Takes its own share of `payloads` and `points`, and then its members take theirs."""
        if not 0 <= header["bound"] <= header["epsilon"] < 1:
            raise ValueError("its bound is out of range")
        structure = {
            name: np.array(run, np.uint8 if name == "hidden" else np.int32)
            for name, run in header["structure"].items()
        }
        payload = payloads.read((header["bits"] + 7) // 8)
        # Version 1 does not count the rows, which take the rest.
        cells, rows = (
            np.frombuffer(points.read(8 * count), "<f8").astype(np.float64)
            for count in (header["cells"], header.get("rows", -1))
        )
        members = tuple(
            cls._of_header(own, _changed_schema(schema, own), payloads, points, version)
            for own in header.get("members", ())
        )
        scalars = {
            name: header[name] for name in ("kind", "epsilon", "bound", "bits", "resolution")
        }
        return cls(
            schema=schema,
            structure=structure,
            payload=payload,
            cells=cells,
            rows=rows,
            members=members,
            version=version,
            **scalars,
        )


def _schema_changes(whole: Schema, own: Schema) -> dict[str, Any]:
    """How a member's schema differs from its mixture's: in dtypes, and by having fewer cells."""
    cuts = [
        [k, np.diff(numbers.piece_cells).tolist()]
        for k, numbers in own.quantities.items()
        if numbers != whole.quantities[k]
    ]
    return {"table": own.kind, "dtypes": own.dtypes != whole.dtypes and own.dtypes, "cuts": cuts}


def _changed_schema(whole: Schema, changes: dict[str, Any]) -> Schema:
    coarser = {}
    for k, cuts in changes["cuts"]:
        numbers = whole.quantities[k]
        if len(cuts) != len(numbers.starts) - 1 or not set(cuts) <= {0, 1}:
            raise ValueError("a member's cells do not fit the mixture's")
        coarser[k] = replace(numbers, piece_cells=starts_of(cuts))
    dtypes = tuple(changes["dtypes"] or whole.dtypes)
    return replace(whole.with_numbers(coarser), kind=changes["table"], dtypes=dtypes)
