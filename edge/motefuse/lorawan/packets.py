"""Reading uplinks and writing downlinks. `motefuse_node.lorawan.packets` is the other end.

An uplink's port says what it is, and is one higher if the node wants an answer:
- 2: the length of the progress (see `rules_transfer`), the progress, and the status (see `status`). It goes
  out daily, and three times after a boot or new rules.
- 4: the progress, three times after each piece of rules.
- 64 to 191: a report. Added to 64 are 2 for an earlier boot or earlier rules, 4 for the first transmission of
  news, 8 if it has readings, and 16 times the number of the latest `accept`.

A report has these parts:
- The rule id (3 bytes), the boot number (2), and a count of packets (1).
- A varint with twice the node's tick. It is one more if a varint follows with the ticks since the report was
  first due.
- A byte with the number of channels, plus 64 if they send values, plus 128 if all are known and have no other
  flag.
- Half a byte of flags for each channel, unless 128 has said what they are.
- If they send values, a byte with a width, and that many bits for each channel, lowest first. The codes stand
  for 0, -1, 1, -2 and so on.
- The readings, as in a report over MQTT, in a first transmission that has room.
- For each earlier change, varints with how many ticks ago it began and for how many it held, and then its
  channels, flags and values as above.

News is any change that the rule reports, or a heartbeat whose summed evidence has risen by over a nat. It is
repeated at doubling intervals until a receipt: first after one slot for a flag, two for a value, or 16 if it
is for the better. A packet carries the most alarming unconfirmed earlier change, others if they are short,
and one that has gone out only once. A heartbeat also carries the latest change while that is alarming and
unconfirmed, to say since when it has held. A report that is two ticks late, by the node's count or by 30 s or
more of the server's time, is marked `late`, so it can only raise an alarm.

A downlink is on port 1. Its first byte is the number of receipts (up to 3), plus 4 for an outage and 8 for a
piece of rules, which follow in that order. A receipt is a rule id, a boot and a varint tick. An outage is a
boot, and varints with its last tick and the ticks since. An empty piece asks for the progress.

The head gives no receipt for a first transmission of news, and keeps a tenth of its downlinks for rules and
for gaps that may hide an event. A node asks for an answer at least daily. After 30 hours with none it joins
again, and then waits twice as long, up to 10 days.
"""

import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from motefuse_node import frame
from motefuse_node.lorawan import packets as layout
from motefuse_node.lorawan.packets import Reader

_VALUE_BITS = 8 * frame.VALUE_BYTES
_LAST_PORT = layout.REPORT_PORT + ((frame.EPOCH_MASK + 1) << layout.EPOCH_SHIFT) - 1
_MOST_EARLIER = (frame.EARLIER_MASK - 1) // 2  # so that their starts and ends fit in a report of format 2


class Change(NamedTuple):
    tick: int
    end_tick: int  # the first in which it no longer held
    words: bytes


class ReportPacket(NamedTuple):
    """Its words and readings are as `motefuse_node.frame` has them."""

    marks: int  # from the port
    rule_id: int
    boot: int
    sequence: int  # it counts packets, in one byte
    tick: int  # in which it was sent
    report_tick: int  # in which its words were first due
    words: bytes
    readings: bytes
    earlier: list[Change]  # the most alarming first

    @property
    def epoch(self) -> int:
        return self.marks >> layout.EPOCH_SHIFT

    def as_report(self, marks: int, sequence: int, delivery: int) -> bytes:
        """In format 2. Between the changes that it carries, the channels are unknown."""
        starts = {one.tick: one.words for one in self.earlier} | {self.report_tick: self.words}
        changes = dict.fromkeys((one.end_tick for one in self.earlier), bytes(len(self.words))) | starts
        earlier = sorted(each for each in changes.items() if each[0] < self.tick)
        numbers = (self.rule_id, self.boot, sequence & frame.COUNTER_MASK, self.tick)
        return frame.encode(marks, numbers, delivery, self.words, earlier, self.readings)


def decode_report_packet(port: int, payload: bytes) -> ReportPacket:
    """Raises ValueError if it is not a report."""
    if not layout.REPORT_PORT <= port <= _LAST_PORT:
        raise ValueError("no node sends on that LoRaWAN port")
    marks, reader = port - layout.REPORT_PORT, Reader(payload)
    rule_id, boot, sequence = reader.number(3), reader.number(2), reader.number(1)
    tick, has_age = divmod(reader.varint(), 2)
    report_tick = tick - reader.varint() if has_age else tick
    words, readings, earlier = _read_words(reader), b"", []
    if marks & layout.HAS_READINGS:
        start = reader.place
        reader.take(reader.varint() >> 1)
        readings = payload[start : reader.place]
    while reader.left:
        first = tick - reader.varint()
        earlier.append(Change(first, first + reader.varint(), _read_words(reader)))
    if (
        not 0 <= report_tick <= tick <= frame.TICK_MASK
        or len(earlier) > _MOST_EARLIER
        or any(not 0 <= one.tick <= one.end_tick <= report_tick for one in earlier)
        or any(len(one.words) != len(words) for one in earlier)
    ):
        raise ValueError("a LoRaWAN report contradicts itself")
    return ReportPacket(marks, rule_id, boot, sequence, tick, report_tick, words, readings, earlier)


def _read_words(reader: Reader) -> bytes:
    shape = reader.number(1)
    if not (channels := shape & layout.MOST_CHANNELS):
        raise ValueError("a LoRaWAN report has no channels")
    flags = (
        layout.known_flags(channels) if shape & layout.ALL_KNOWN else reader.take(frame.flag_bytes(channels))
    )
    if not shape & layout.HAS_VALUES:
        return flags
    if (width := reader.number(1)) > _VALUE_BITS:
        raise ValueError("a LoRaWAN report's values are too wide")
    return flags + _unpack_values(reader.number((channels * width + 7) // 8), channels, width)


@lru_cache(64)  # repeats have the same values
def _unpack_values(packed: int, channels: int, width: int) -> bytes:
    codes = (packed >> channel * width & ((1 << width) - 1) for channel in range(channels))
    values = (~(code >> 1) if code & 1 else code >> 1 for code in codes)
    return b"".join(value.to_bytes(frame.VALUE_BYTES, "little", signed=True) for value in values)


def encode_downlink(
    receipts: Sequence[tuple[int, int, int]], outage: tuple[int, int, int] | None, has_piece: bool
) -> bytes:
    """All of a downlink but its piece of rules, which follows. `read_downlink` describes the arguments."""
    marks = len(receipts) | (layout.HAS_OUTAGE if outage else 0) | (layout.HAS_PIECE if has_piece else 0)
    payload = bytes([marks])
    for rule_id, boot, tick in receipts:
        payload += layout.stream_name(rule_id, boot) + frame.varint(tick)
    if outage:
        payload += struct.pack("<H", outage[0]) + frame.varint(outage[1]) + frame.varint(outage[2])
    return payload
