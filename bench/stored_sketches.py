"""Writes sketches in the stored format of docs/sketches.md, for the query benchmark to load."""

import struct
from collections.abc import Iterable, Mapping

PAGE_LANES = 32
LEVELS = 31
COLUMNS = 4096
BITMAP_BITS = LEVELS * COLUMNS


def bucket_of(positive_value: float) -> int:
    bits = int.from_bytes(struct.pack(">d", positive_value * 2.0**64), "big")
    return 2**17 + ((bits + 2**45) >> 46)


def paged_histogram(counts: Mapping[int, int]) -> bytes:
    lane_bytes = (len(str(max(counts.values()))) + 1) // 2 + 1
    sketch = bytearray([1, 1, PAGE_LANES, lane_bytes, 0])
    for first in sorted({bucket - bucket % PAGE_LANES for bucket in counts}):
        lanes = (str(counts.get(first + lane, 0)).zfill(2 * lane_bytes) for lane in range(PAGE_LANES))
        sketch += first.to_bytes(3, "big") + bytes.fromhex("".join(lanes))
    return bytes(sketch)


def bitmap_of(hashes: Iterable[int]) -> int:
    """The bitmap as one number, so that `|` merges two."""
    bitmap = bytearray(BITMAP_BITS // 8)
    for member_hash in hashes:
        column, rest = divmod(member_hash, 2**52)
        place = min(52 - rest.bit_length(), LEVELS - 1) * COLUMNS + column
        bitmap[place // 8] |= 0x80 >> place % 8
    return int.from_bytes(bitmap, "big")


def dense_distinct_count(bitmap: int) -> bytes:
    levels = bitmap.to_bytes(BITMAP_BITS // 8, "big").rstrip(b"\x00")
    full_levels = (len(levels) - len(levels.lstrip(b"\xff"))) // (COLUMNS // 8)
    return bytes([1, 3, full_levels]) + levels[full_levels * COLUMNS // 8 :]
