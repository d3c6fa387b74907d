import pytest

from hand_network import hand_network, report
from motefuse.mqtt import topics
from motefuse_node.rule.word import KNOWN, LIMIT
from simulation.head import VirtualHead

NAMES = ["flow l/min", "NH4+", "NH4%2B", "probe #2", "RH %", "°C", "a/status", "/"]
NETWORK = hand_network({"ph": "tank"})


@pytest.mark.parametrize("name", NAMES)
def test_any_channel_name_has_a_topic(name):
    topic = topics.reading("main", name)
    assert not {"+", "#"} & set(topic)
    head = VirtualHead(hand_network(dict.fromkeys(NAMES, "tank")))
    head.send(topic, b"60")
    assert head.decisions()[-1]["because"] == [name]


@pytest.mark.parametrize("name", ["flow l/min", "RH %", "°C"])
def test_a_name_without_wildcards_works_as_written(name):
    head = VirtualHead(hand_network(dict.fromkeys(NAMES, "tank")))
    head.send(f"motefuse/main/reading/{name}", b" 6e1\n")
    assert head.decisions()[-1]["because"] == [name]


@pytest.mark.parametrize("payload", [b"nan", b"inf", b"None", b"", b"{", b"\xff", b"1_0", b"1\0", b"0" * 999])
def test_anything_but_a_number_is_a_failed_read(payload):
    head = VirtualHead(NETWORK)
    head.send("motefuse/main/reading/ph", b"7")
    assert head.tick() == ["clear"]
    head.send("motefuse/main/reading/ph", payload)
    assert head.tick() == ["unknown"]
    assert head.parts.router.faults.total() == 1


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
    head = VirtualHead(NETWORK)
    for _ in range(100):
        head.parts.router.take(f"motefuse/main/{topic}", payload, retained)
    assert head.tick() == ["unknown"]
    assert (head.parts.router.faults.total(), len(caplog.records)) == (100, 7)
