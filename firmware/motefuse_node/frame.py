"""The bytes of a report. Every frame carries the node's whole state, so the next one makes up for a lost one.

    format (1)  rule id (3)  boot (2)  sequence (2)
    each channel's flags (half a byte, the first channel in the low half)
    each value channel's value (3, two's complement)

Numbers are little-endian.
"""

from motefuse_node.rule import FLAG_BITS, FLAG_MASK, SENDS_VALUE, WORD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

FORMAT = 1
LATE = 0x80  # in the first byte: the frame has the most alarming words from a time with no connection
EPOCH_SHIFT, EPOCH_MASK = 4, 7  # also in the first byte: the number of the node's latest fresh start
HEADER_BYTES = 8
COUNTER_MASK = 0xFFFF  # boot and sequence numbers wrap
_VALUE_BYTES = 3
_VALUE_SIGN = 1 << 23


def frame_bytes(rules: "Sequence[Sequence[int]]") -> int:
    return _values_start(rules) + _VALUE_BYTES * sum(rule[SENDS_VALUE] for rule in rules)


def encode(
    frame: bytearray,
    rule_id: int,
    boot: int,
    sequence: int,
    rules: "Sequence[Sequence[int]]",
    states: "Sequence[Sequence[int]]",
) -> None:
    """Fill `frame`, which is `frame_bytes(rules)` long, without allocating."""
    frame[0] = FORMAT
    _put(frame, 1, 3, rule_id)
    _put(frame, 4, 2, boot)
    _put(frame, 6, 2, sequence)
    place = _values_start(rules)
    for channel in range(len(rules)):
        word = states[channel][WORD]
        if channel & 1:
            frame[HEADER_BYTES + (channel >> 1)] |= (word & FLAG_MASK) << FLAG_BITS
        else:
            frame[HEADER_BYTES + (channel >> 1)] = word & FLAG_MASK
        if rules[channel][SENDS_VALUE]:
            _put(frame, place, _VALUE_BYTES, word >> FLAG_BITS)
            place += _VALUE_BYTES


def decode_header(frame: bytes) -> "tuple[int, int, int]":
    """The rule id, boot number and sequence number."""
    if len(frame) <= HEADER_BYTES or frame[0] & FLAG_MASK != FORMAT:
        raise ValueError("not a report")
    return frame[1] | frame[2] << 8 | frame[3] << 16, frame[4] | frame[5] << 8, frame[6] | frame[7] << 8


def decode_words(frame: bytes, rules: "Sequence[Sequence[int]]") -> "list[int]":
    """Each channel's word, given the rules that the frame's rule id stands for."""
    words = []
    place = _values_start(rules)
    if len(frame) >= place:
        for channel, rule in enumerate(rules):
            word = frame[HEADER_BYTES + (channel >> 1)] >> (FLAG_BITS * (channel & 1)) & FLAG_MASK
            if rule[SENDS_VALUE]:
                unsigned = int.from_bytes(frame[place : place + _VALUE_BYTES], "little")
                word |= ((unsigned ^ _VALUE_SIGN) - _VALUE_SIGN) << FLAG_BITS
                place += _VALUE_BYTES
            words.append(word)
    if len(frame) != place:
        raise ValueError("a report's length does not match its rules")
    return words


def _values_start(rules: "Sequence[Sequence[int]]") -> int:
    return HEADER_BYTES + ((len(rules) + 1) >> 1)


def _put(frame: bytearray, start: int, size: int, number: int) -> None:
    for byte in range(size):
        frame[start + byte] = number >> (8 * byte) & 0xFF
