"""Integers of any width, packed end to end."""

from __future__ import annotations


def bits_for(choices: int) -> int:
    """The bits that tell `choices` things apart."""
    return (choices - 1).bit_length()


class BitWriter:
    """Collects integers, most significant bit first."""

    def __init__(self) -> None:
        self._fields: list[str] = []
        self.length = 0

    def write(self, value: int, choices: int) -> None:
        """Append a value from 0 to `choices` - 1."""
        if width := bits_for(choices):
            self._fields.append(format(value, f"0{width}b"))
            self.length += width

    def to_bytes(self) -> bytes:
        """The bits so far, with zeros up to a whole byte."""
        padded = int("".join(self._fields) or "0", 2) << (-self.length % 8)
        return padded.to_bytes((self.length + 7) // 8, "big")


class BitReader:
    """Reads back what a `BitWriter` wrote, and refuses anything else."""

    def __init__(self, payload: bytes, length: int) -> None:
        if length < 0 or len(payload) != (length + 7) // 8:
            raise ValueError(f"its payload has {len(payload)} bytes, which is not {length} bits")
        self._digits = format(int.from_bytes(payload, "big"), f"0{8 * len(payload)}b")[:length]
        self._position = 0

    @property
    def remaining(self) -> int:
        """The bits not yet read."""
        return len(self._digits) - self._position

    def read(self, choices: int) -> int:
        """The next value, from 0 to `choices` - 1."""
        width = bits_for(choices)
        if width > self.remaining:
            raise ValueError("its payload ends too soon")
        value = int(self._digits[self._position : self._position + width] or "0", 2)
        if value >= choices:
            raise ValueError(f"the field at bit {self._position} is out of range")
        self._position += width
        return value
