import pytest

from hand_network import hand_network, hand_station, report
from motefuse.codes import CLEAR, UNKNOWN
from motefuse.mqtt import topics
from motefuse_node.rule import KNOWN, LIMIT

NAMES = ["flow l/min", "NH4+", "NH4%2B", "probe #2", "RH %", "°C", "a/status", "/"]
NETWORK = hand_network({"ph": "tank"})


def inbox_of(network=NETWORK):
    station = hand_station(network)
    station.inbox.alarms = []
    station.inbox.on_alarm = station.inbox.alarms.append
    return station.cores.running[0].head, station.inbox


@pytest.mark.parametrize("name", NAMES)
def test_any_channel_name_has_a_topic(name):
    topic = topics.reading("main", name)
    assert not {"+", "#"} & set(topic)
    _, inbox = inbox_of(hand_network(dict.fromkeys(NAMES, "tank")))
    inbox.take(topic, b"60", False)
    assert inbox.alarms[0].because == [name]


@pytest.mark.parametrize("name", ["flow l/min", "RH %", "°C"])
def test_a_name_without_wildcards_works_as_written(name):
    _, inbox = inbox_of(hand_network(dict.fromkeys(NAMES, "tank")))
    inbox.take(f"motefuse/main/reading/{name}", b" 6e1\n", False)
    assert inbox.alarms[0].because == [name]


@pytest.mark.parametrize("payload", [b"nan", b"inf", b"None", b"", b"{", b"\xff", b"1_0", b"1\0", b"0" * 999])
def test_anything_but_a_number_is_a_failed_read(payload):
    head, inbox = inbox_of()
    inbox.take("motefuse/main/reading/ph", b"7", False)
    assert head.tick()[0].decisions.item() == CLEAR
    inbox.take("motefuse/main/reading/ph", payload, False)
    assert head.tick()[0].decisions.item() == UNKNOWN
    assert inbox.faults.total() == 1


@pytest.mark.parametrize(
    ("topic", "payload", "retained"),
    [
        ("reading/ph", b"60", True),
        ("reading/pH", b"60", False),
        ("reading", b"60", False),
        ("node/tank/report", report(NETWORK, "tank", KNOWN | LIMIT), True),
        ("node/tank/report", report(NETWORK, "tank", KNOWN | LIMIT) + b"\0", False),
        ("node/tank/report", b"", False),
        ("node/pond/report", report(NETWORK, "tank", KNOWN | LIMIT), False),
        ("node//status", b"offline", False),
    ],
)
def test_what_cannot_be_trusted_is_counted_and_seldom_logged(topic, payload, retained, caplog):
    head, inbox = inbox_of()
    for _ in range(100):
        inbox.take(f"motefuse/main/{topic}", payload, retained)
    assert head.tick()[0].decisions.item() == UNKNOWN
    assert (inbox.faults.total(), len(caplog.records)) == (100, 7)
