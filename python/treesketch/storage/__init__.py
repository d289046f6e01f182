"""The file format of saved models, which docs/format.md describes."""

from treesketch.storage.archive import (
    NewerFormatError,
    PathLike,
    Saved,
    State,
    read,
    read_schema,
    schema_header,
    stored,
    write,
)

__all__ = [
    "NewerFormatError",
    "PathLike",
    "Saved",
    "State",
    "read",
    "read_schema",
    "schema_header",
    "stored",
    "write",
]
