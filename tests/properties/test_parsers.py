"""No edit of a valid input makes a parser fail with anything but a clear refusal."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import parsers

EXTREMES = [
    b"0",
    b"-1",
    b"1e308",
    b"1e-320",
    b"2147483647",
    b"-2147483648",
    b"9" * 30,
    b"nan",
    b"null",
    b"true",
    b"[]",
    b"{}",
    b'""',
]


@st.composite
def edited(draw, parser):
    content = draw(st.sampled_from(parsers.seeds(parser)))
    for _ in range(draw(st.integers(1, 3))):
        tokens = [match.span() for match in re.finditer(rb'-?\d[\d.]*|"\w*"', content[:4000])]
        if tokens and draw(st.booleans()):
            (start, end), new = draw(st.sampled_from(tokens)), draw(st.sampled_from(EXTREMES))
        else:
            start = draw(st.integers(0, len(content)))
            end, new = start + draw(st.integers(0, 8)), draw(st.binary(max_size=4))
        content = content[:start] + new + content[end:]
    return content


@pytest.mark.parametrize("parser", parsers.PARSERS, ids=lambda parser: parser.__name__)
@settings(max_examples=200)
@given(data=st.data())
def test_an_edited_input_is_read_or_refused(parser, data):
    parser(data.draw(edited(parser)))


def test_rules_with_a_known_id_and_other_channels_do_not_crash_a_node():
    (seed,) = parsers.seeds(parsers.node)
    parsers.node(seed[:-800] + seed[9:].replace(b"chlorine", b"nitrogen").replace(b'"next"', b'"none"'))
