"""Writing uplinks and reading downlinks. `motefuse.lorawan.packets` is the other end, and has the format."""

import struct

from motefuse_node.frame import VALUE_BYTES, flag_bytes, varint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

# An uplink's port is one of these three, plus ASKS. A report's also has the other marks, and its epoch.
STATUS_PORT, PROGRESS_PORT, REPORT_PORT = 2, 4, 64
ASKS = 1  # the node wants an answer
OLD = 2  # the report is of an earlier boot, or of earlier rules
NEWS = 4  # it is the first transmission of a change
HAS_READINGS = 8
EPOCH_SHIFT = 4

# The first byte of packed words is the number of channels, plus these.
MOST_CHANNELS = 0x3F
HAS_VALUES = 0x40
ALL_KNOWN = 0x80  # every channel is known and has no other flag, so the flags are left out

DOWNLINK_PORT = 1
# A downlink's first byte is its number of receipts, plus these.
MOST_RECEIPTS = 3
HAS_OUTAGE = 4
HAS_PIECE = 8  # an empty piece only asks for the node's progress

_MOST_TICKS = (1 << 21) - 1  # of an age or a duration, which then takes at most three bytes
_MOST_VARINT_BYTES = 5
_MOST_HEADER_BYTES, _MOST_TIMES_BYTES = 14, 6
_VALUE_BITS = 8 * VALUE_BYTES


class Reader:
    """Each method raises ValueError if the packet is too short."""

    def __init__(self, payload: bytes) -> None:
        self.payload, self.place = payload, 0

    @property
    def left(self) -> int:
        return len(self.payload) - self.place

    def take(self, length: int) -> bytes:
        start, self.place = self.place, self.place + length
        if self.place > len(self.payload):
            raise ValueError("a LoRaWAN packet is cut short")
        return self.payload[start : self.place]

    def number(self, length: int) -> int:
        return int.from_bytes(self.take(length), "little")

    def varint(self) -> int:
        number = 0
        for count in range(_MOST_VARINT_BYTES):
            byte = self.take(1)[0]
            number |= (byte & 0x7F) << 7 * count
            if byte < 0x80:
                return number
        raise ValueError("a LoRaWAN packet has too long a number")


def most_report_bytes(channels: int, value_bits: int) -> int:
    """The longest report with one earlier change. `value_bits` is 0 if the channels send no values."""
    words = 1 + flag_bytes(channels) + (1 + (channels * value_bits + 7) // 8 if value_bits else 0)
    return _MOST_HEADER_BYTES + _MOST_TIMES_BYTES + 2 * words


def stream_name(rule_id: int, boot: int) -> bytes:
    return struct.pack("<I", rule_id)[:3] + struct.pack("<H", boot)


def report_header(rule_id: int, boot: int, sequence: int, tick: int, age_ticks: int) -> bytes:
    header = stream_name(rule_id, boot) + bytes([sequence & 0xFF])
    if age_ticks:
        return header + varint(2 * tick + 1) + varint(min(age_ticks, _MOST_TICKS))
    return header + varint(2 * tick)


def earlier_change(ticks_before: int, held_ticks: int, words: bytes) -> bytes:
    return varint(min(ticks_before, _MOST_TICKS)) + varint(min(held_ticks, _MOST_TICKS)) + pack_words(words)


def known_flags(channels: int) -> bytes:
    return b"\x11" * (channels >> 1) + b"\x01" * (channels & 1)


def pack_words(words: bytes) -> bytes:
    """The words of `frame`, in a form that can be unpacked with no rules.

    Either all of a node's channels send values or none does. The words of an earlier boot do not say which,
    so this takes the shorter of the two forms that their length allows. Both unpack to the same bytes.
    """
    forms = []
    channels = 2 * len(words) // (2 * VALUE_BYTES + 1)
    if (start := flag_bytes(channels)) + VALUE_BYTES * channels == len(words):
        forms.append(_pack_flags(words[:start], channels, HAS_VALUES) + _pack_values(words[start:]))
    if (channels := 2 * len(words) - (0 if words[-1] >> 4 else 1)) <= MOST_CHANNELS:
        forms.append(_pack_flags(words, channels, 0))
    return min(forms, key=len)


def _pack_flags(flags: bytes, channels: int, marks: int) -> bytes:
    if flags == known_flags(channels):
        return bytes([channels | marks | ALL_KNOWN])
    return bytes([channels | marks]) + flags


def _pack_values(values: bytes) -> bytes:
    """A byte with the width in bits, and then each value in zigzag at that width, lowest bit first."""
    codes = []
    for place in range(0, len(values), VALUE_BYTES):
        value = values[place] | values[place + 1] << 8 | values[place + 2] << 16
        codes.append(2 * ((1 << _VALUE_BITS) - value) - 1 if value >> _VALUE_BITS - 1 else 2 * value)
    width, largest = 0, max(codes)
    while largest >> width:
        width += 1
    packed, spare, spare_bits = [width], 0, 0
    for code in codes:
        spare |= code << spare_bits
        spare_bits += width
        while spare_bits >= 8:
            packed.append(spare & 0xFF)
            spare, spare_bits = spare >> 8, spare_bits - 8
    return bytes(packed + [spare] if spare_bits else packed)


def read_downlink(payload: bytes) -> "tuple[Sequence[Sequence[int]], Sequence[int] | None, bytes | None]":
    """Its receipts, its outage and its piece of rules. Raises ValueError if it is malformed.

    A receipt is a rule id, a boot and a tick. An outage is a boot, its last tick, and the ticks since.
    """
    reader = Reader(payload)
    marks = reader.number(1)
    receipts = [(reader.number(3), reader.number(2), reader.varint()) for _ in range(marks & MOST_RECEIPTS)]
    outage = (reader.number(2), reader.varint(), reader.varint()) if marks & HAS_OUTAGE else None
    if marks >= 2 * HAS_PIECE or (reader.left and not marks & HAS_PIECE):
        raise ValueError("it is not the head's downlink")
    return receipts, outage, reader.take(reader.left) if marks & HAS_PIECE else None
