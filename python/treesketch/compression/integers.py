"""An entropy code for arrays of non-negative integers.

Each integer is sent as its bit length, Huffman coded, and the bits below its leading one.
"""

import zlib

import numpy as np

from treesketch._util.ragged import Ints

#: Integers have at most this many bits, so that a float64 holds each exactly.
MOST_BITS = 47
_RAW_DEFLATE = -15


def write_integers(integers: Ints) -> bytes:
    lengths = np.frexp(integers)[1].astype(np.uint8)
    huffman = zlib.compressobj(wbits=_RAW_DEFLATE, memLevel=9, strategy=zlib.Z_HUFFMAN_ONLY)
    planes = [
        (integers[lengths > bit + 1] >> bit & 1).astype(np.uint8)
        for bit in range(lengths.max(initial=1))
    ]
    packed = np.packbits(np.concatenate(planes)).tobytes()
    return huffman.compress(lengths.tobytes()) + huffman.flush() + packed


def require_room(payload: bytes, count: float) -> None:
    """Each integer takes a bit or more, which bounds the memory that a damaged header can claim."""
    if not 0 <= count <= 8 * len(payload):
        raise ValueError("its payload does not fit its tables")


def read_integers(payload: bytes, count: int) -> Ints:
    """Raises ValueError unless the payload holds exactly `count` integers."""
    require_room(payload, count)
    huffman = zlib.decompressobj(_RAW_DEFLATE)
    lengths = np.frombuffer(huffman.decompress(payload, count + 1), np.uint8)
    bits = np.unpackbits(np.frombuffer(huffman.unused_data, np.uint8))
    longest = int(lengths.max(initial=0))
    spare = len(bits) - (int(lengths.sum()) - np.count_nonzero(lengths))
    if len(lengths) != count or not huffman.eof or not 0 <= spare < 8 or longest > MOST_BITS:
        raise ValueError("its payload does not fit its tables")
    integers: Ints = (1 << lengths.astype(np.int64)) >> 1
    for bit in range(longest - 1):
        holders = np.flatnonzero(lengths > bit + 1)
        integers[holders] |= bits[: len(holders)].astype(np.int64) << bit
        bits = bits[len(holders) :]
    return integers
