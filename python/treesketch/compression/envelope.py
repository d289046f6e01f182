"""What a message holds, and its form as bytes (docs/compression.md)."""

from __future__ import annotations

import json
import struct
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from treesketch._util.ragged import Array, Floats
from treesketch.storage import NewerFormatError, read_schema, schema_header
from treesketch.table import Schema

_MAGIC = b"TSKM"
_VERSION = 1
# The magic, the version, a checksum of all that follows, and the header's and payload's bytes.
_PREFIX = struct.Struct("<4sBI")
_LENGTHS = struct.Struct("<QQ")
_LARGEST_HEADER = 2**30


@dataclass(frozen=True, eq=False)
class Envelope:
    """The payload and the points are what the paper counts. The rest is the header."""

    kind: str
    schema: Schema
    structure: Mapping[str, Array]
    """Flat int32 arrays."""
    epsilon: float
    bound: float
    payload: bytes
    bits: int
    resolution: int = 0
    """Of a tree's tables. A sum-product network's follow from ε."""
    cells: Floats = field(default_factory=lambda: np.empty(0))
    """The points' coordinates that the decoder needs."""
    rows: Floats = field(default_factory=lambda: np.empty(0))
    """The points in full and end to end, if they were chosen from data."""

    def to_bytes(self) -> bytes:
        header = schema_header(self.schema) | {
            "kind": self.kind,
            "structure": {name: array.tolist() for name, array in self.structure.items()},
            "epsilon": self.epsilon,
            "bound": self.bound,
            "bits": self.bits,
            "resolution": self.resolution,
            "cells": len(self.cells),
        }
        packed = zlib.compress(json.dumps(header, separators=(",", ":")).encode())
        numbers = np.concatenate([self.cells, self.rows]).astype("<f8").tobytes()
        body = _LENGTHS.pack(len(packed), len(self.payload)) + packed + self.payload + numbers
        return _PREFIX.pack(_MAGIC, _VERSION, zlib.crc32(body)) + body

    @classmethod
    def from_bytes(cls, data: bytes) -> Envelope:
        """What damaged bytes raise depends on the damage."""
        if not data.startswith(_MAGIC) or len(data) < _PREFIX.size + _LENGTHS.size:
            raise ValueError("it does not begin like one")
        _, version, checksum = _PREFIX.unpack_from(data)
        if version != _VERSION:
            raise NewerFormatError(
                f"it has format version {version}; this release reads {_VERSION}"
            )
        if zlib.crc32(data[_PREFIX.size :]) != checksum:
            raise ValueError("its checksum is wrong")
        header_size, payload_size = _LENGTHS.unpack_from(data, _PREFIX.size)
        body = data[_PREFIX.size + _LENGTHS.size :]
        header = json.loads(zlib.decompressobj().decompress(body[:header_size], _LARGEST_HEADER))
        numbers = np.frombuffer(body[header_size + payload_size :], "<f8").astype(np.float64)
        if not 0 <= header["bound"] <= header["epsilon"] < 1:
            raise ValueError("its bound is out of range")
        return cls(
            kind=header["kind"],
            schema=read_schema(header),
            structure={name: np.array(run, np.int32) for name, run in header["structure"].items()},
            epsilon=header["epsilon"],
            bound=header["bound"],
            payload=body[header_size : header_size + payload_size],
            bits=header["bits"],
            resolution=header["resolution"],
            cells=numbers[: header["cells"]],
            rows=numbers[header["cells"] :],
        )
