import pytest

from motefuse.rules import Rule, rule_table
from motefuse_node import frame
from motefuse_node.rule import BIT, FEATURE_LIMIT, FLAG_BITS, GUARD, KNOWN, LIMIT

RULES = rule_table([Rule(), Rule(sends_value=True), Rule()]).tolist()
FRAME = bytes.fromhex("01 563412 cdab 0201 93 04 feffff")


def encoded(words):
    content = bytearray(b"\xff" * frame.frame_bytes(RULES))
    frame.encode(content, 0x123456, 0xABCD, 0x0102, RULES, [[word] for word in words])
    return bytes(content)


def test_a_frame_has_the_documented_bytes():
    words = [KNOWN | BIT, KNOWN | LIMIT | -2 << FLAG_BITS, GUARD]
    assert encoded(words) == FRAME
    assert frame.decode_header(FRAME) == (0x123456, 0xABCD, 0x0102)
    assert frame.decode_words(FRAME, RULES) == words


@pytest.mark.parametrize("value", [-FEATURE_LIMIT, -1, 0, FEATURE_LIMIT])
def test_every_feature_fits(value):
    words = [0, KNOWN | value << FLAG_BITS, 0]
    assert frame.decode_words(encoded(words), RULES) == words


@pytest.mark.parametrize("content", [FRAME[:size] for size in range(len(FRAME))] + [FRAME + b"\0"])
def test_a_frame_of_another_length_is_refused(content):
    with pytest.raises(ValueError, match="length"):
        frame.decode_words(content, RULES)


def test_a_frame_of_another_format_is_refused():
    with pytest.raises(ValueError, match="not a report"):
        frame.decode_header(b"\x02" + FRAME[1:])
