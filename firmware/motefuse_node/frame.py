"""The bytes of a report, as docs/formats.md describes them. `motefuse.head.detection.report` reads them.

    format (1)  rule id (3)  boot (2)  sequence (2)  tick (4)  delivery flags (1)
    the readings, if the delivery flags say so
    the present words
    for each earlier change: its tick (4), and its words

Words are each channel's flags (half a byte, the first channel in the low half), and then each value channel's
value (3, two's complement). Numbers are little-endian.

The readings are varints, which have seven bits in each byte and the eighth set in all but the last. The first
is twice the length of the rest, plus one if the seconds since the tick come next. Then each channel but the
sums has a code: FAILED_READ, FLOAT with a 32-bit float after it, or its counts in zigzag from FIRST_COUNT.
"""

import struct

from motefuse_node.rule.counts import COUNT_LIMIT
from motefuse_node.rule.fields import KIND, SENDS_VALUE, TOTAL, WORD
from motefuse_node.rule.kinds import TOTAL_FOLD, channel_counts
from motefuse_node.rule.word import FLAG_BITS, FLAG_MASK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

FORMAT = 2
HEADER = "<IHHIB"  # the first number holds the first byte and the rule id
VALUE_BYTES = 3
COUNTER_MASK = 0xFFFF  # boot and sequence numbers wrap
TICK_MASK = 0xFFFFFFFF

# In the first byte.
LATE = 0x80  # the words are no longer in force: they are from an earlier boot, or under earlier rules
EPOCH_SHIFT, EPOCH_MASK = 4, 7  # the number of the latest `accept` that the node has carried out

# The delivery flags.
EARLIER_MASK = 0x1F  # how many earlier changes follow
WANTS_RECEIPT = 0x20
COMPLETE = 0x40  # the earlier changes are all that the node has kept
HAS_READINGS = 0x80

FAILED_READ, FLOAT, FIRST_COUNT = range(3)  # the codes of a reading
_LARGEST_FLOAT = 3.4e38


def flag_bytes(channels: int) -> int:
    return (channels + 1) >> 1


def report_bytes(rules: "Sequence[Sequence[int]]") -> int:
    """The length of a report that carries no readings and no earlier change."""
    return struct.calcsize(HEADER) + words_bytes(rules)


def words_bytes(rules: "Sequence[Sequence[int]]") -> int:
    return flag_bytes(len(rules)) + VALUE_BYTES * sum(rule[SENDS_VALUE] for rule in rules)


def encode_words(
    packed: bytearray, rules: "Sequence[Sequence[int]]", states: "Sequence[Sequence[int]]"
) -> None:
    """Fill `packed`, which is `words_bytes(rules)` long, without allocating."""
    place = flag_bytes(len(rules))
    for channel in range(len(rules)):
        word = states[channel][WORD]
        if channel & 1:
            packed[channel >> 1] |= (word & FLAG_MASK) << FLAG_BITS
        else:
            packed[channel >> 1] = word & FLAG_MASK
        if rules[channel][SENDS_VALUE]:
            for byte in range(VALUE_BYTES):
                packed[place] = word >> (FLAG_BITS + 8 * byte) & 0xFF
                place += 1


def encode_readings(
    channels: "Iterable[tuple[Sequence[int], float, float | None]]", waited_seconds: int = 0
) -> bytes:
    """Each channel is its rule, its resolution and its reading, which was taken `waited_seconds` ago."""
    packed = varint(waited_seconds) if waited_seconds else b""
    for rule, resolution, reading in channels:
        packed += _encode_reading(rule, resolution, reading)
    return varint(2 * len(packed) + (1 if waited_seconds else 0)) + packed


def _encode_reading(rule: "Sequence[int]", resolution: float, reading: "float | None") -> bytes:
    if reading is None or not abs(reading) < _LARGEST_FLOAT:
        return varint(FAILED_READ)
    counts = channel_counts(rule, reading, resolution)
    if rule[KIND] == TOTAL and counts >= TOTAL_FOLD:
        counts = int(reading / resolution + 0.5)  # the whole total, which the rule has folded
    elif abs(counts) >= COUNT_LIMIT:
        return varint(FLOAT) + struct.pack("<f", reading)
    return varint(FIRST_COUNT + (2 * counts if counts >= 0 else -2 * counts - 1))


def varint(number: int) -> bytes:
    packed = []
    while number > 0x7F:
        packed.append(number & 0x7F | 0x80)
        number >>= 7
    packed.append(number)
    return bytes(packed)


def encode(
    marks: int,
    numbers: "tuple[int, int, int, int]",
    delivery: int,
    words: bytes,
    earlier: "Sequence[tuple[int, bytes]]" = (),
    readings: bytes = b"",
) -> bytes:
    """`marks` go in the first byte. `numbers` are the rule id, the boot, the sequence number and the tick."""
    rule_id, boot, sequence, tick = numbers
    first = rule_id << 8 | marks | FORMAT
    delivery |= len(earlier) | (HAS_READINGS if readings else 0)
    report = struct.pack(HEADER, first, boot, sequence, tick & TICK_MASK, delivery) + readings + words
    for change_tick, change in earlier:
        report += struct.pack("<I", change_tick & TICK_MASK) + change
    return report
