"""No edit of a valid input makes a parser fail with anything but a clear refusal."""

import contextlib
import io
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import parsers
import radio_parsers
from motefuse.errors import MotefuseError
from motefuse.head.backup.archive import Archive
from simulation.updates.workstation import sealer_of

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


def test_the_valid_reports_and_packets_are_read_to_their_ends():
    """An input that is refused at its first byte would leave the rest of a parser untested."""
    head = radio_parsers.report(*parsers.seeds(radio_parsers.report))
    assert not head.parts.router.faults and sum(one["late"] for one in head.decisions()) == 2
    assert head.published("motefuse/main/values")[-1]["ph"]["value"] == 7.5

    for seed in parsers.seeds(radio_parsers.uplink):
        assert "alarm" in [one["decision"] for one in radio_parsers.uplink(seed).decisions()]

    head = radio_parsers.packets(*parsers.seeds(radio_parsers.packets))
    assert "alarm" in [one["decision"] for one in head.decisions()]
    assert head.published("motefuse/main/node/n/status")[-1]["faults"] == {"b": "EIO"}

    for parser in (radio_parsers.downlink, radio_parsers.pieces):
        for seed in parsers.seeds(parser):
            assert parser(seed).node.channels.ruleset.id == radio_parsers.NEW_RULES.id


@given(st.data(), st.integers(1, 255))
def test_a_backup_with_a_damaged_byte_is_refused_or_gives_the_same_records(data, flipped_bits):
    def records(content):
        backup = Archive(io.BytesIO(content), "it")
        backup.check()
        return backup.manifest, list(backup.state()), list(backup.recordings())

    whole = (parsers.STORED / "2" / "backup.zip").read_bytes()
    damaged = bytearray(whole)
    # The zip's directory, which no checksum covers, is in the last few hundred bytes.
    damaged[data.draw(st.integers(0, len(whole) - 1) | st.integers(-400, -1))] ^= flipped_bits
    with contextlib.suppress(MotefuseError):
        assert records(damaged) == records(whole)


@given(st.binary(max_size=100), st.data(), st.integers(1, 255))
def test_an_update_opens_whole_and_never_with_a_changed_byte(body, data, flipped_bits):
    workstation, node = (sealer_of("tank", is_node, random.Random(0)) for is_node in (False, True))
    sealed = bytearray(workstation.seal(bytes(16), {"do": "write"}, body))
    assert node.open(bytes(16), bytes(sealed)) == ({"do": "write"}, body)
    sealed[data.draw(st.integers(0, len(sealed) - 1))] ^= flipped_bits
    assert node.open(bytes(16), bytes(sealed)) is None
