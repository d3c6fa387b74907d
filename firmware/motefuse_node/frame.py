"""The bytes of a report, as docs/formats.md describes them. `motefuse.head.detection.report` reads them.

    format (1)  rule id (3)  boot (2)  sequence (2)  tick (4)  delivery flags (1)
    the present words
    for each earlier change: its tick (4), and its words

Words are each channel's flags (half a byte, the first channel in the low half), and then each value channel's
value (3, two's complement). Numbers are little-endian.
"""

import struct

from motefuse_node.rule.fields import SENDS_VALUE, WORD
from motefuse_node.rule.word import FLAG_BITS, FLAG_MASK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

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


def flag_bytes(channels: int) -> int:
    return (channels + 1) >> 1


def report_bytes(rules: "Sequence[Sequence[int]]") -> int:
    """The length of a report that carries no earlier change."""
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


def encode(
    marks: int,
    numbers: "tuple[int, int, int, int]",
    delivery: int,
    words: bytes,
    earlier: "Sequence[tuple[int, bytes]]" = (),
) -> bytes:
    """`marks` go in the first byte. `numbers` are the rule id, the boot, the sequence number and the tick."""
    rule_id, boot, sequence, tick = numbers
    first = rule_id << 8 | marks | FORMAT
    report = struct.pack(HEADER, first, boot, sequence, tick & TICK_MASK, delivery | len(earlier)) + words
    for change_tick, change in earlier:
        report += struct.pack("<I", change_tick & TICK_MASK) + change
    return report
