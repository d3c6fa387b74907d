"""The head's reader and the fake server, against each other and against ChirpStack's own types."""

import contextlib
import json

import pytest
from chirpstack_api import integration
from google.protobuf import json_format
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from motefuse.head.lorawan.servers import ChirpStack, Downlink, ThingsStack, Uplink, server_of
from motefuse.site.lorawan import Lorawan
from motefuse_deploy.rehearsal.fake_network_server import FakeNetworkServer

EUI, NOW = "70b3d57ed00000ab", 1_800_000_000.0
CHIRPSTACK, THINGS_STACK = ChirpStack("app", False), ThingsStack("app@ttn", True)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=4,
)


def test_the_head_reads_what_the_fake_writes(lorawan):
    server = server_of(lorawan, False)
    topic, message, _ = FakeNetworkServer(lorawan).uplink(EUI, 7, b"\xfb\xff", 9, NOW, {"t": 0}, -101)
    assert topic_matches_sub(server.uplink_filter, topic)
    assert server.sender(topic, message) == EUI
    assert server.read(message) == Uplink(7, b"\xfb\xff", b'{"t": 0}', "26000001", 0, NOW, 9, -101)


def test_an_uplink_may_have_no_port_and_no_payload(lorawan):
    message = FakeNetworkServer(lorawan).uplink(EUI, 0, b"", 12, NOW).message
    assert server_of(lorawan, False).read(message)[:3] == (0, b"", b"")


def test_the_fake_writes_an_event_as_chirpstacks_types_do(chirpstack):
    fake = FakeNetworkServer(chirpstack)
    for arguments in ((0, b"", 12, NOW), (7, b"\xfb\xff", 9, NOW, {"a": {"b": 1.5}})):
        message = fake.uplink(EUI, *arguments).message
        event = json_format.Parse(message, integration.UplinkEvent())
        assert json_format.MessageToDict(event) == json.loads(message.replace(b"+00:00", b"Z"))


def test_chirpstacks_types_read_a_command():
    message = CHIRPSTACK.command(EUI, Downlink(9, b"\xfb\xff\x00", NOW))
    command = json_format.Parse(message, integration.DownlinkCommand())
    assert (command.dev_eui, command.f_port, command.data) == (EUI, 9, b"\xfb\xff\x00")
    assert (command.confirmed, command.expires_at.seconds) == (False, NOW)


@given(st.integers(0, 223), st.binary(max_size=222), st.integers(0, 2**32 - 1), st.booleans())
def test_the_head_reads_what_chirpstacks_types_write(port, payload, count, with_defaults):
    event = integration.UplinkEvent(f_port=port, data=payload, f_cnt=count, dev_addr="01020304")
    event.device_info.dev_eui = EUI
    event.time.FromNanoseconds(1_800_000_000_123_456_789)
    event.object.update({"t": 21})
    event.rx_info.add(rssi=-110)
    event.rx_info.add(rssi=-90)
    event.tx_info.modulation.lora.spreading_factor = 10
    message = json_format.MessageToJson(event, always_print_fields_with_no_presence=with_defaults)
    uplink = CHIRPSTACK.read(message.encode())
    assert json.loads(uplink.fields) == {"t": 21}
    assert uplink == (port, payload, uplink.fields, "01020304", count, pytest.approx(NOW, abs=1), 10, -90)
    with pytest.raises(ValueError, match="Protobuf, set json = true"):
        CHIRPSTACK.read(event.SerializeToString())


def places(document):
    for key, value in document.items() if isinstance(document, dict) else enumerate(document):
        yield document, key
        if isinstance(value, dict | list):
            yield from places(value)


@given(st.sampled_from(["chirpstack", "things_stack"]), st.data())
def test_an_uplink_with_any_value_in_any_place_is_read_or_refused(kind, data):
    network = Lorawan(server=kind, application="app", region="EU868")
    topic, message, _ = FakeNetworkServer(network).uplink(EUI, 7, b"ab", 9, NOW, {"t": 1})
    document, server = json.loads(message), server_of(network, False)
    parent, key = data.draw(st.sampled_from(list(places(document))))
    parent[key] = data.draw(JSON | st.sampled_from(["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59Z"]))
    with contextlib.suppress(ValueError):
        server.sender(topic, json.dumps(document).encode())
        uplink = server.read(json.dumps(document).encode())
        assert 0 <= uplink.port < 256
        assert 0 <= uplink.seconds < 1 << 33
        assert uplink.fields[:1] in (b"", b"{")


def test_another_applications_topic_or_a_wildcard_names_no_device():
    message = json.dumps({"end_device_ids": {"dev_eui": EUI.upper()}}).encode()
    assert THINGS_STACK.sender("v3/app@ttn/devices/tank/up", message) == EUI
    for topic in ("v3/app/devices/tank/up", "v3/app@ttn/devices/+/up", "v3/app@ttn/devices/tank/join"):
        assert THINGS_STACK.sender(topic, message) == ""
    assert CHIRPSTACK.sender(f"application/other/device/{EUI}/event/up", message) == ""


def queue(fake, lorawan, *downlinks):
    server, topic = server_of(lorawan, False), fake.uplink(EUI, 1, b"a", 9, NOW).topic
    assert topic_matches_sub(fake.command_filter, server.downlink_topic(topic))
    assert topic_matches_sub(server.downlink_filter, server.downlink_topic(topic))
    for downlink in downlinks:
        fake.take_command(server.downlink_topic(topic), server.command(EUI, downlink))


def test_a_stale_downlink_does_not_go_out_before_a_newer_one(lorawan):
    fake = FakeNetworkServer(lorawan)
    queue(fake, lorawan, Downlink(1, b"old", NOW + 10), Downlink(2, b"new", NOW + 100))
    assert [fake.uplink(EUI, 1, b"a", 9, NOW + 50).downlink for _ in "ab"] == [(2, b"new"), None]
    assert (fake.downlinks, fake.refused) == ({EUI: 1}, [])


def test_the_fake_gives_one_downlink_for_each_uplink(chirpstack):
    fake = FakeNetworkServer(chirpstack)
    queue(fake, chirpstack, Downlink(1, b"a", NOW), Downlink(1, b"b", NOW))
    assert [fake.uplink(EUI, 1, b"a", 9, NOW).downlink for _ in "abc"] == [(1, b"a"), (1, b"b"), None]


@pytest.mark.parametrize(
    ("port", "size", "factor", "fits"), [(1, 51, 10, True), (1, 52, 10, False), (0, 1, 9, False)]
)
def test_the_fake_enforces_the_size_and_port_of_a_downlink(lorawan, port, size, factor, fits):
    fake = FakeNetworkServer(lorawan)
    queue(fake, lorawan, Downlink(port, bytes(size), NOW))
    assert bool(fake.uplink(EUI, 1, b"a", factor, NOW).downlink) == fits
    assert bool(fake.refused) != fits
    with pytest.raises(ValueError, match="no uplink of 52 bytes"):
        fake.uplink(EUI, 1, bytes(52), 12, NOW)
