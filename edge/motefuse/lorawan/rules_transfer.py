"""The bytes that turn a node's stored rules into new ones, and the time that downlinks take to carry them.

A transfer has the length of the new rules (2 bytes), their CRC-32 (4), and then steps, as raw deflate with a
4 KB window. A step has three 2-byte numbers: how many new bytes follow it, and the start and length of the
stored bytes to copy after those. Each copy but the last has at least 16 bytes. If the head does not know the
node's rules, nothing is copied. A transfer may have 16 KB, and give 32 KB.

A piece has the transfer's tag (2 bytes), its offset (2) plus 32,768 for the last piece, and its bytes. A
node's progress starts with its checksum, which is the low 3 bytes of the CRC-32 of `rules.json`. During a
transfer it also has the tag (2), and how many bytes have come (2), plus 32,768 for all. The tag is the low
half of the CRC-32 of the checksum and the transfer. The node's file `pieces` has the progress and the bytes
so far.

The head sends the next piece when the progress changes, and the same one again after two uplinks with no
change. If a node has a whole transfer and does not store the rules, the head sends an empty last piece three
times, and then stops until the rules change. If a change is taken back before the node has answered a piece,
the head asks for its progress.
"""

import math
import struct
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from motefuse.site.schema import Site
from motefuse_node.lorawan.rules_receiver import (
    PIECE_HEADER_BYTES,
    SHORTEST_COPY,
    STEP,
    TRANSFER_HEADER,
    WINDOW_BITS,
)

# A piece is queued after one uplink and arrives after the next, so only the second can confirm it.
UPLINKS_A_PIECE = 2
_RECEIPT_BYTES = 8  # an allowance for the receipt that may share a downlink with a piece


class Estimate(NamedTuple):
    pieces: int
    seconds: float


@lru_cache(64)
def encode_transfer(old: bytes, new: bytes) -> bytes:
    """`old` is the JSON that the node has stored, or empty if the head does not know it."""
    deflated = zlib.compress(b"".join(_steps(old, new)), 9, -WINDOW_BITS)
    return struct.pack(TRANSFER_HEADER, len(new), zlib.crc32(new)) + deflated


def count_pieces(transfer_bytes: int, room: int) -> int:
    return math.ceil(transfer_bytes / (room - PIECE_HEADER_BYTES))


def estimate(site: Site, node: str, old: bytes, new: bytes) -> Estimate:
    """The mean time for a node that sends only heartbeats, if all its downlinks are free for the pieces."""
    assert site.lorawan is not None
    if old == new:
        return Estimate(0, 0.0)
    room = site.lorawan.data_rate(site.modems()[node]).downlink_bytes - _RECEIPT_BYTES
    pieces = count_pieces(len(encode_transfer(old, new)), room)
    return Estimate(pieces, pieces * piece_seconds(site, node))


def piece_seconds(site: Site, node: str) -> float:
    """The mean time that one piece takes, with its repeats."""
    assert site.lorawan is not None
    arriving = 1 - site.lorawan.loss
    uplink_seconds = site.node_heartbeat_ticks(node) * site.period_seconds / arriving
    return max(86_400 / site.lorawan.downlinks_a_day, UPLINKS_A_PIECE * uplink_seconds) / arriving


def _steps(old: bytes, new: bytes) -> Iterator[bytes]:
    """Copy each long run that the old rules have too, and spell out what lies between the runs."""
    starts: dict[bytes, list[int]] = {}
    for start in range(len(old) - SHORTEST_COPY + 1):
        starts.setdefault(old[start : start + SHORTEST_COPY], []).append(start)
    done = place = 0
    while place < len(new):
        if found := starts.get(new[place : place + SHORTEST_COPY]):
            length, start = max((_shared_length(old[start:], new[place:]), start) for start in found)
            yield struct.pack(STEP, place - done, start, length) + new[done:place]
            done = place = place + length
        else:
            place += 1
    if done < len(new):
        yield struct.pack(STEP, len(new) - done, 0, 0) + new[done:]


def _shared_length(one: bytes, other: bytes) -> int:
    differences = (place for place, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1])
    return next(differences, min(len(one), len(other)))
