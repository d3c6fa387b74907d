"""Reading the bytes of a node's report. `motefuse_node.frame` writes them, and describes them."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from motefuse_node import frame
from motefuse_node.rule.fields import SENDS_VALUE
from motefuse_node.rule.word import FLAG_BITS, FLAG_MASK

_HEADER = struct.Struct(frame.HEADER)
_FIRST_HEADER = struct.Struct("<IHH")  # of format 1, which has no tick and no delivery flags
_TICK_BYTES = 4


class Report(NamedTuple):
    marks: int  # the first byte
    rule_id: int
    boot: int
    sequence: int
    tick: int | None  # None in format 1
    delivery: int
    words: bytes
    earlier: Sequence[tuple[int, bytes]]  # changes, each as its tick and its words

    @property
    def late(self) -> bool:
        return bool(self.marks & frame.LATE)

    @property
    def epoch(self) -> int:
        return self.marks >> frame.EPOCH_SHIFT & frame.EPOCH_MASK


def decode_report(content: bytes) -> Report:
    """Raises ValueError if it is not a report."""
    version = content[0] & FLAG_MASK if content else 0
    if version == 1 and len(content) > _FIRST_HEADER.size:
        first, boot, sequence = _FIRST_HEADER.unpack_from(content)
        return Report(content[0], first >> 8, boot, sequence, None, 0, content[_FIRST_HEADER.size :], ())
    if version != frame.FORMAT or len(content) <= _HEADER.size:
        raise ValueError("it is not a report")
    first, boot, sequence, tick, delivery = _HEADER.unpack_from(content)
    words, earlier = content[_HEADER.size :], []
    if changes := delivery & frame.EARLIER_MASK:
        size, rest = divmod(len(words) - changes * _TICK_BYTES, changes + 1)
        if rest or size < 1:
            raise ValueError("a report's length does not match its number of changes")
        for start in range(size + _TICK_BYTES, len(words), size + _TICK_BYTES):
            earlier.append(
                (int.from_bytes(words[start - _TICK_BYTES : start], "little"), words[start : start + size])
            )
        words = words[:size]
    return Report(content[0], first >> 8, boot, sequence, tick, delivery, words, earlier)


def decode_words(packed: bytes, rules: Sequence[Sequence[int]]) -> list[int]:
    """Each channel's word, given the rules that the report's rule id stands for."""
    words, place = [], frame.flag_bytes(len(rules))
    if len(packed) >= place:
        for channel, rule in enumerate(rules):
            word = packed[channel >> 1] >> (FLAG_BITS * (channel & 1)) & FLAG_MASK
            if rule[SENDS_VALUE]:
                value = int.from_bytes(packed[place : place + frame.VALUE_BYTES], "little", signed=True)
                word, place = word | value << FLAG_BITS, place + frame.VALUE_BYTES
            words.append(word)
    if len(packed) != place:
        raise ValueError("a report's length does not match its rules")
    return words
