"""The flight recorder: a ring of recent readings, and when to upload it.

An upload is the channels' names as a line of JSON, then a row of little-endian 32-bit floats for each tick
since the last upload, oldest first. A failed read is NaN.
"""

import json
import struct
from binascii import a2b_base64, b2a_base64

from motefuse_node.config import WANTED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

READING_BYTES = 4
COLLECTING_ROWS = 20  # the ring's size with no flight recorder; it is filled only while the head collects
_FAILED = float("nan")


def is_due(rows: int, ring_rows: int, every_ticks: int, quiet_ticks: int, wanted: bool) -> bool:
    """Whether to upload the `rows` that are waiting. Half the ring is kept spare for a slow network."""
    return 0 < every_ticks <= quiet_ticks or (wanted and 2 * rows >= ring_rows)


class Recorder:
    def __init__(self, names: "Sequence[str]", ring_rows: int, every_ticks: int) -> None:
        self.settings = (names, ring_rows, every_ticks)
        self.due = False
        self.signal = b""  # the head's latest record signal; any change in it asks for an upload
        self._row_bytes = READING_BYTES * len(names)
        self._ring = bytearray(self._row_bytes * (ring_rows or COLLECTING_ROWS))
        self._next = 0  # where in the ring the next row goes
        self._held = self._sent = 0  # bytes that are not acknowledged, and how many of those are sent
        self._quiet_ticks = 0
        self._asked = self._wanted = False

    def set_signal(self, signal: bytes) -> None:
        self._wanted = signal.startswith(WANTED)
        if signal != self.signal and (self.signal or self._wanted):
            self._asked = True
        self.signal = signal

    def add(self, readings: "Mapping[str, float | None]") -> None:
        names, ring_rows, every_ticks = self.settings
        if not (ring_rows or self._wanted or self._asked or self._held):
            return
        for name in names:
            struct.pack_into(
                "<f", self._ring, self._next, _FAILED if readings[name] is None else readings[name]
            )
            self._next = (self._next + READING_BYTES) % len(self._ring)
        if self._held < len(self._ring):
            self._held += self._row_bytes
        elif self._sent:
            self._sent -= self._row_bytes
        if ring_rows and not self.due:
            self._quiet_ticks += 1
        rows = (self._held - self._sent) // self._row_bytes
        if self._asked or is_due(
            rows, ring_rows or COLLECTING_ROWS, every_ticks, self._quiet_ticks, self._wanted
        ):
            self.due, self._asked = True, False

    def upload(self) -> bytes:
        return json.dumps(self.settings[0]).encode() + b"\n" + self._latest(self._held - self._sent)

    def mark_sent(self) -> None:
        self._sent, self._quiet_ticks, self.due = self._held, 0, False

    def confirm(self) -> None:
        self._held -= self._sent
        self._sent = 0

    def send_again(self) -> None:
        if self._sent:
            self._sent, self.due = 0, True

    def save(self) -> "list[Any]":
        """The state and the unacknowledged rows, for JSON."""
        rows = b2a_base64(self._latest(self._held)).decode()
        return [self.signal.decode(), self._asked or self.due or self._sent > 0, self._quiet_ticks, rows]

    def restore(self, saved: "list[Any]") -> None:
        self.set_signal(saved[0].encode())
        self._asked, self._quiet_ticks = saved[1:3]
        rows = a2b_base64(saved[3])
        if len(rows) <= len(self._ring):
            self._ring[: len(rows)] = rows
            self._held, self._next = len(rows), len(rows) % len(self._ring)

    def _latest(self, size: int) -> bytes:
        start, ring = self._next - size, memoryview(self._ring)
        return (bytes(ring[start:]) if start < 0 else b"") + bytes(ring[max(0, start) : self._next])
