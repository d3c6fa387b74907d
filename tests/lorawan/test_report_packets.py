import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lorawan.link_bench import radio_network
from motefuse.errors import MotefuseError
from motefuse.head.detection.report import decode_report
from motefuse.lorawan.node_link import NodeLink
from motefuse.lorawan.packets import Change, decode_report_packet, encode_downlink
from motefuse.rules import check_boards
from motefuse_node import frame
from motefuse_node.lorawan import packets

SITE = radio_network().site
TICKS = st.integers(0, (1 << 21) - 1)


@given(st.data(), st.integers(1, 32), st.sampled_from([0, 16, 24]), TICKS, TICKS, TICKS)
def test_a_report_comes_back_whole_and_within_its_bound(data, channels, bits, age, held, start):
    def words():
        size, most = frame.flag_bytes(channels), (1 << bits) // 2
        flags = data.draw(st.just(packets.known_flags(channels)) | st.binary(min_size=size, max_size=size))
        values = [data.draw(st.integers(-most, most - 1)) for _ in range(channels if bits else 0)]
        return flags + b"".join(value.to_bytes(3, "little", signed=True) for value in values)

    age, held, present, earlier = age // 2, held // 2, words(), words()
    tick = 1000 * start + held + age
    payload = packets.report_header(0xABCDEF, 0x1234, 7, tick, age) + packets.pack_words(present)
    payload += packets.earlier_change(held + age, held, earlier)
    assert len(payload) <= packets.most_report_bytes(channels, bits)
    change = Change(1000 * start, tick - age, earlier)
    expected = (0, 0xABCDEF, 0x1234, 7, tick, tick - age, present, b"", [change])
    assert decode_report_packet(packets.REPORT_PORT, payload) == expected


@given(
    st.lists(st.tuples(st.integers(0, 0xFFFFFF), st.integers(0, 0xFFFF), TICKS), max_size=3),
    st.none() | st.tuples(st.integers(0, 0xFFFF), TICKS, TICKS),
    st.none() | st.binary(),
)
def test_a_downlink_comes_back_whole(receipts, outage, piece):
    payload = encode_downlink(receipts, outage, piece is not None) + (piece or b"")
    assert packets.read_downlink(payload) == (receipts, outage, piece)


@given(st.sampled_from([0, 2, 4, 64, 67, 72, 191, 255]), st.binary(max_size=30), st.integers(0, 9))
def test_any_bytes_give_a_report_or_a_value_error(port, content, kept):
    start = packets.report_header(1, 2, 3, 500, 0) + packets.pack_words(b"\x13")
    with contextlib.suppress(ValueError):
        packets.read_downlink(content)
    try:
        report = NodeLink(SITE, "n").take_uplink(port, start[:kept] + content, 0).report
    except ValueError:
        return
    assert report is None or decode_report(report).words


def test_a_node_that_would_not_fit_a_packet_is_refused_with_the_remedy():
    fits = radio_network("evidence", names="abcde", spreading_factor=12)
    check_boards(fits.site, fits.rules)
    network = radio_network("evidence", names="abcdef", spreading_factor=12)
    with pytest.raises(MotefuseError, match=r"limit is 51.*lower spreading_factor.*at most 5 channels"):
        check_boards(network.site, network.rules)


def test_nine_channels_have_a_slot_in_each_minute_and_a_longer_slot_counts_in_the_timeout():
    site = radio_network(names="abcdefghi").site
    assert (site.node_link("n").slot_ticks, site.node_timeout_ticks("n")) == (1, 3 * 60 + 2)
    assert radio_network(period_seconds=10).site.node_timeout_ticks("n") == 3 * 60 + 3 + 2
