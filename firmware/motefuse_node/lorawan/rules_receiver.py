"""Putting new rules together from downlinks. `motefuse.lorawan.rules_transfer` has the format."""

import io
import struct
import sys
from binascii import crc32

from motefuse_node.config import MAX_PACKET_BYTES
from motefuse_node.flash_files import RULES
from motefuse_node.lorawan.rules_progress import LAST, PIECES, PROGRESS_BYTES, checksum

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from motefuse_node.flash_files import FileStore

PIECE_HEADER, PIECE_HEADER_BYTES = "<HH", 4  # the transfer's tag, and the piece's offset in it
TRANSFER_HEADER, _TRANSFER_HEADER_BYTES = "<HI", 6  # the length of the new rules, and their CRC-32
STEP, _STEP_BYTES = "<HHH", 6  # how many new bytes follow; then where to copy from the old rules, how many
MOST_TRANSFER_BYTES = 16_384
WINDOW_BITS = 12
SHORTEST_COPY = 16  # in all steps but the last. It bounds their number, and so the time that they take


def tag_of(transfer: bytes, old_checksum: bytes) -> int:
    crc: int = crc32(transfer, crc32(old_checksum))
    return crc & 0xFFFF


def take_piece(files: "FileStore", piece: bytes) -> "bytes | None":
    """Keep a piece, and return the new rules if it is the last. A piece that is of no use is ignored.

    Raises ValueError if a whole transfer gives no rules, which is a refusal for the node's status. The
    pieces stay until other rules are stored, so the head can ask for another try with one downlink.
    """
    if len(piece) < PIECE_HEADER_BYTES:
        return None
    try:
        transfer = _add(files, piece)
        return _rebuild(transfer, files.load(RULES) or b"") if transfer else None
    except MemoryError:
        raise ValueError("too little memory")  # noqa: B904


def _add(files: "FileStore", piece: bytes) -> "bytes | None":
    """Returns the transfer if this piece ends it."""
    tag, marked_offset = struct.unpack_from(PIECE_HEADER, piece)
    offset, is_last = marked_offset & ~LAST, marked_offset & LAST
    own, kept = checksum(files.load(RULES) or b""), files.load(PIECES) or b""
    transfer = kept[PROGRESS_BYTES:] if kept.startswith(own + piece[:2]) else b""
    end = offset + len(piece) - PIECE_HEADER_BYTES
    if offset > len(transfer) or end > MOST_TRANSFER_BYTES or (end <= len(transfer) and not is_last):
        return None
    transfer = transfer[:offset] + piece[PIECE_HEADER_BYTES:]
    if is_last and tag_of(transfer, own) != tag:
        if offset:  # the pieces are damaged, so the head must start again
            files.save(PIECES, b"")
        return None
    files.save(PIECES, own + struct.pack(PIECE_HEADER, tag, end | is_last) + transfer)
    return transfer if is_last else None


def _rebuild(transfer: bytes, old: bytes) -> bytes:
    if len(transfer) < _TRANSFER_HEADER_BYTES:
        raise ValueError("they are damaged")
    length, crc = struct.unpack_from(TRANSFER_HEADER, transfer)
    if length > MAX_PACKET_BYTES:
        raise ValueError("they are too long")
    rules: Any = bytearray(length)  # it is returned as it is, since a board may have no room for a copy
    try:
        _follow_steps(_inflated(transfer[_TRANSFER_HEADER_BYTES:]), memoryview(old), memoryview(rules))
    except MemoryError:
        raise
    except Exception:  # noqa: BLE001 (the two Pythons raise several kinds for a bad stream)
        raise ValueError("they are damaged")  # noqa: B904
    if crc32(rules) != crc:
        raise ValueError("they are damaged")
    return rules  # type: ignore[no-any-return]


def _follow_steps(steps: "Any", old: memoryview, rules: "Any") -> None:
    place = 0
    while place < len(rules):
        added, start, copied = struct.unpack(STEP, steps.read(_STEP_BYTES))
        end = place + added + copied
        if end > len(rules) or start + copied > len(old) or (copied < SHORTEST_COPY and end < len(rules)):
            raise ValueError
        if added:
            steps.readinto(rules[place : place + added])
        rules[place + added : end] = old[start : start + copied]
        place = end


def _inflated(deflated: bytes) -> "Any":
    """A stream. Each Python has only its own module for this, and a rehearsal may run a node on either."""
    if sys.implementation.name == "micropython":
        deflate = __import__("deflate")
        return deflate.DeflateIO(io.BytesIO(deflated), deflate.RAW, WINDOW_BITS)
    inflater = __import__("zlib").decompressobj(-WINDOW_BITS)
    return io.BytesIO(inflater.decompress(deflated, 2 * MAX_PACKET_BYTES))
