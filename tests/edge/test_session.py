"""The head's MQTT client, against other brokers' limits and against any bytes at all."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import parsers
from fake_broker import REFUSE_VERSION, relay
from hand_network import hand_network
from motefuse.bundle import Bundle
from motefuse.errors import MotefuseError
from motefuse.head.service import run_head
from motefuse.mqtt.address import parse_address
from motefuse.mqtt.interface import Message
from motefuse.mqtt.session import Session
from motefuse_deploy.local.mosquitto import loopback_broker
from motefuse_deploy.operating.connection import Connection
from motefuse_node.mqtt.packets import PUBLISH, Reader, packet

BUNDLE = Bundle.of(hand_network())


def accepted(properties=b""):
    session = Session("head", (None, None), None, True, 100)
    session.receive(packet(0x20, bytes([0, 0, len(properties)]) + properties), [])
    session.outgoing.clear()
    return session


def sent(session):
    reader = Reader(1 << 20)
    reader.feed(bytes(session.outgoing))
    session.outgoing.clear()
    return list(iter(reader.take, None))


def test_it_keeps_within_the_brokers_receive_maximum():
    session = accepted(b"\x21\0\x0a")
    for _ in range(30):
        session.publish("a", b"", False, 0)
    assert [kind for kind, _ in sent(session)] == [PUBLISH] * 10
    session.receive(b"\x40\x02\0\x01", [])
    assert len(sent(session)) == 1


def test_subscriptions_go_out_together_in_packets_of_eight():
    session = accepted()
    session.subscribe(["x"] * 100)
    assert [body[3:].count(b"x") for _, body in sent(session)] == [8] * 12 + [4]


@pytest.mark.parametrize("answer", [None, REFUSE_VERSION, b""], ids=["5", "3.1.1", "3.1.1, which hangs up"])
def test_an_oversized_message_is_skipped_and_the_next_is_read(answer, broker, subscribe, monkeypatch):
    monkeypatch.setattr("motefuse_deploy.operating.connection._MOST_BYTES", 1000)
    with relay(broker, answer) as old, Connection(parse_address(old.url), ["a/#"]) as connection:
        assert connection.link.has_mqtt5 == (answer is None)
        connection.settle()
        client = subscribe(broker, "nothing")
        client.publish("a/large", b"7" * 100_000)
        connection.link.publish("a/small", b"7", False, 60)
        assert connection.wait(lambda: connection.latest, 60)
        assert connection.latest == {"a/small": b"7"}
        # An MQTT 5 broker is told the limit, and does not send the message at all.
        assert connection.link.oversized == (answer is not None)


def test_an_oversized_message_from_a_broker_that_ignores_the_limit_is_skipped():
    session, events = accepted(), []
    session.receive(packet(0x30, b"\0\x01a\0" + b"7" * 200) + packet(0x30, b"\0\x01a\x008"), events)
    assert (session.oversized, events) == (1, [Message("a", b"8", False)])


def test_a_head_runs_on_mqtt_3_with_few_clusters_and_refuses_many(broker, subscribe):
    client = subscribe(broker, "motefuse/main/decision")

    def drive(daemon):
        client.publish("motefuse/main/reading/ph", "60")
        while daemon.parts.clusters.by_name["main"].running.verdict().because != ["ph"]:
            daemon.listen(1)

    with relay(broker, REFUSE_VERSION) as old:
        run_head(BUNDLE, old.url, ["main"], "pi", drive)
        assert client.next_decision("alarm")["because"] == ["ph"]
        with pytest.raises(MotefuseError, match="does not speak MQTT 5"):
            run_head(BUNDLE, old.url, [f"c{number}" for number in range(17)], "pi", drive)


@pytest.mark.parametrize("setting", ["retain_available false", "max_qos 0"])
def test_a_broker_that_lacks_a_feature_is_named(setting):
    with loopback_broker(settings=setting) as broker, pytest.raises(MotefuseError, match=setting):
        run_head(BUNDLE, broker.url, ["main"])


@settings(max_examples=500)
@given(
    st.integers(0, 255),
    st.sampled_from([b"", b"\x20\x03\0\0\0"]),
    st.lists(
        st.builds(packet, st.sampled_from([0x20, 0x30, 0x31, 0x40, 0x90, 0xE0]), st.binary(max_size=12))
        | st.binary(max_size=6)
    ),
)
def test_no_bytes_raise_anything_but_the_stated_errors(choice, connack, packets):
    parsers.session(bytes([choice]) + connack + b"".join(packets))
