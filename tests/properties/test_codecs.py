from itertools import pairwise
from math import isnan

from hypothesis import given
from hypothesis import strategies as st

from motefuse.head.detection.report import decode_readings, decode_report, decode_words
from motefuse_node import frame
from motefuse_node.mqtt import packets
from motefuse_node.rule.counts import COUNT_LIMIT, FEATURE_LIMIT
from motefuse_node.rule.fields import pad_rule
from motefuse_node.rule.word import FLAG_BITS

channels = st.lists(
    st.tuples(st.booleans(), st.integers(0, 15), st.integers(-FEATURE_LIMIT, FEATURE_LIMIT)),
    min_size=1,
    max_size=40,
)


@given(
    channels,
    st.tuples(
        st.integers(0, 2**24 - 1), st.integers(0, 65_535), st.integers(0, 65_535), st.integers(0, 2**32 - 1)
    ),
    st.integers(0, 255),
)
def test_a_frame_gives_back_what_was_put_in_whatever_its_buffer_held(channels, header, stale):
    rules = [[int(sends_value)] for sends_value, _, _ in channels]
    words = [flags | (value * sends_value) << FLAG_BITS for sends_value, flags, value in channels]
    frame.encode_words(
        packed := bytearray([stale] * frame.words_bytes(rules)), rules, [[word] for word in words]
    )
    earlier = [(tick, bytes(packed[::-1])) for tick in range(stale & frame.EARLIER_MASK)]
    report = decode_report(frame.encode(0, header, 0, bytes(packed), earlier))
    assert (report[1:5], decode_words(report.words, rules), report.earlier) == (header, words, earlier)


@given(
    st.lists(st.none() | st.integers(1 - COUNT_LIMIT, COUNT_LIMIT - 1), min_size=1, max_size=40),
    st.sampled_from([0.25, 1, 8]),
    st.integers(0, 2**31),
)
def test_a_report_gives_back_its_readings_and_their_age(counts, resolution, waited_seconds):
    readings = [None if one is None else one * resolution for one in counts]
    packed = frame.encode_readings([(pad_rule([]), resolution, one) for one in readings], waited_seconds)
    report = decode_report(frame.encode(0, (1, 2, 3, 4), 0, b"\x11", [(3, b"\x13")], packed))
    waited, decoded = decode_readings(report.readings, [resolution] * len(counts))
    assert (waited, [None if isnan(one) else one for one in decoded]) == (waited_seconds, readings)
    assert (report.words, report.earlier) == (b"\x11", [(3, b"\x13")])


@given(
    st.lists(st.tuples(st.integers(1, 15), st.sampled_from([0, 1, 127, 128, 300, 301, 16_384])), max_size=8),
    st.data(),
)
def test_a_stream_gives_the_same_packets_wherever_it_is_cut(sizes, data):
    sent = [(kind, bytes([kind * 17] * size)) for kind, size in sizes]
    stream = b"".join(packets.packet(kind << 4, body) for kind, body in sent)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)), max_size=20)))
    reader, found = packets.Reader(300), []
    for start, end in pairwise([0, *cuts, len(stream)]):
        reader.feed(stream[start:end])
        found += iter(reader.take, None)
    assert found == [(kind, body) if len(body) <= 300 else (packets.OVERSIZED, b"") for kind, body in sent]
