"""The rows of many tables, rounded to one simplex net and written as few bits.

Ranking a row within the net costs big-integer work for every entry, and charges a lopsided row as
much as a flat one. Learned tables are wide and lopsided. So each count is sent as its bit length,
Huffman coded, and the bits below its leading one. A row's last count follows from the others.
"""

from __future__ import annotations

import zlib

import numpy as np

from treesketch._util.ragged import Floats, Ints, starts_of
from treesketch.spn.codecs import simplex

_RAW_DEFLATE = -15


def quantise_rows(distributions: Floats, widths: Ints, resolution: int) -> Ints:
    """Counts that sum to `resolution` in each row. The rows lie end to end."""
    counts = np.empty(len(distributions), np.int64)
    for width in np.unique(widths).tolist():
        cells = np.repeat(widths == width, widths)
        counts[cells] = simplex.quantise(
            distributions[cells].reshape(-1, width), resolution
        ).ravel()
    return counts


def write_counts(counts: Ints, widths: Ints) -> bytes:
    sent = np.delete(counts, starts_of(widths)[1:] - 1)
    lengths = np.frexp(sent)[1].astype(np.uint8)
    huffman = zlib.compressobj(wbits=_RAW_DEFLATE, memLevel=9, strategy=zlib.Z_HUFFMAN_ONLY)
    planes = [
        (sent[lengths > bit + 1] >> bit & 1).astype(np.uint8)
        for bit in range(lengths.max(initial=1))
    ]
    packed = np.packbits(np.concatenate(planes)).tobytes() if planes else b""
    return huffman.compress(lengths.tobytes()) + huffman.flush() + packed


def read_counts(payload: bytes, widths: Ints, resolution: int) -> Ints:
    """Raises ValueError unless the payload holds rows of these widths, on this net."""
    size = int(widths.sum()) - len(widths)
    huffman = zlib.decompressobj(_RAW_DEFLATE)
    lengths = np.frombuffer(huffman.decompress(payload, size + 1), np.uint8).astype(np.int64)
    bits = np.unpackbits(np.frombuffer(huffman.unused_data, np.uint8))
    spare = len(bits) - np.maximum(lengths - 1, 0).sum()
    if len(lengths) != size or not huffman.eof or not 0 <= spare < 8:
        raise ValueError("its payload does not fit its tables")
    longest = int(lengths.max(initial=0))
    if not 0 < resolution <= simplex.MAX_RESOLUTION or longest > resolution.bit_length():
        raise ValueError("its counts do not fit its resolution")
    sent = (1 << lengths) >> 1
    for bit in range(longest - 1):
        holders = np.flatnonzero(lengths > bit + 1)
        sent[holders] |= bits[: len(holders)].astype(np.int64) << bit
        bits = bits[len(holders) :]
    starts = starts_of(widths)
    counts: Ints = np.insert(sent, starts_of(widths - 1)[1:], 0)
    counts[starts[1:] - 1] = resolution - np.add.reduceat(counts, starts[:-1], dtype=np.float64)
    if counts.min() < 0:
        raise ValueError("the probabilities in one of its rows sum to more than 1")
    return counts
