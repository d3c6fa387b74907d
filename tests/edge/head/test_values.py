"""A cluster's readings, from the real node code through a whole head, in virtual time."""

import dataclasses
import json
import struct
from datetime import UTC, datetime, timedelta

import jinja2
import msgspec
import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from hand_network import hand_network, report
from memory_node import Files, MemoryNode
from motefuse.head.detection.batch import Batch
from motefuse.head.detection.report import decode_report
from motefuse.head.integrations.home_assistant import HomeAssistant
from motefuse.head.integrations.home_assistant_sensors import MOST_SENSORS, reading_sensors
from motefuse.head.prometheus_metrics import HeadMetrics
from motefuse.head.values.publisher import MOST_AT_ONCE
from motefuse.head.values.value import Value, describe_value
from motefuse.limits_bundle import limits_bundle
from motefuse.mqtt import topics
from motefuse.rules import given_checks, node_rules
from motefuse.site.schema import Channel, Site
from motefuse_node.config import READ_SIGNAL
from motefuse_node.rule.word import KNOWN
from simulation.head import VirtualHead

NETWORK = hand_network({"ph": "tank"})
VALUES, REPORT = topics.values("main"), topics.report("main", "tank")
HOSTILE = [
    "a'b\"c",
    "{{ 7 * 7 }}",
    "{% raw %}",
    "back\\slash\\",
    "line\nbreak",
    "get",
    "items",
    "🌡 é",
    "a b",
    "a_b",
]


def site_bundle(period_seconds=1, **channels):
    channels = {name: msgspec.convert(one, Channel) for name, one in channels.items()}
    return limits_bundle(
        Site(period_seconds=period_seconds, heartbeat_ticks=10, grace_ticks=2, channels=channels)
    )


def node_of(network, reading):
    rules = msgspec.json.encode(node_rules(network.site, network.rules)["tank"])
    return MemoryNode(Files({"rules.json": rules}), reading)


def known(head):
    """Each channel's value, its age in seconds, and whether it is stale."""
    return {
        name: (one.value, round(head.clock.time() - one.time.timestamp()), one.stale)
        for name, one in head.parts.values.latest(head.cluster).items()
    }


def retained(head):
    return json.loads(head.broker.retained(VALUES))


def send_reading(head, reading, name="ph", cluster="main"):
    head.send(topics.reading(cluster, name), str(reading).encode())


@pytest.mark.parametrize(
    ("settings", "reading", "shown"),
    [
        ({"resolution": 0.01}, 21.559999465942383, 21.56),
        ({"resolution": 0.25}, -3.3, -3.25),
        ({"resolution": 0.1}, None, None),
        ({"resolution": 0.1, "valid_max": 14}, 15.0, None),
        ({}, 95.37, 95.37),  # far beyond the counts of the resolution that it is given
        ({}, 1e300, None),
        ({"resolution": 0.01, "kind": "total"}, 123456.78, 123456.78),
        ({"resolution": 1, "kind": "angle"}, 359.0, 359),
    ],
)
def test_a_report_gives_the_true_reading_at_its_resolution(settings, reading, shown):
    bundle = site_bundle(ph={"node": "tank", "unit": "°C", **settings})
    network = bundle.network
    if "kind" in settings:
        network = dataclasses.replace(network, rules=(given_checks(network.site.channels["ph"], 1),))
    head, node = VirtualHead(network), node_of(network, reading)
    node.node.tick()
    head.send(REPORT, node.link.reports[-1])
    moment = f"{datetime.fromtimestamp(head.clock.time(), UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
    head.tick(6)
    assert retained(head) == {"ph": {"value": shown, "unit": "°C", "time": moment}}


def test_a_sum_is_shown_from_a_report_and_from_bare_readings():
    bundle = site_bundle(
        a={"node": "tank", "resolution": 0.1},
        b={"node": "tank", "resolution": 0.1},
        gap={"sum": {"a": 1, "b": -1}},
    )
    head = VirtualHead(bundle)
    send_reading(head, 0.3, "a")
    assert "gap" not in known(head)
    head.tick(2)
    send_reading(head, 0.1, "b")
    assert known(head)["gap"] == (0.2, 2, False)
    head.send(REPORT, report(bundle.network, "tank", 0, 0, 0, tick=1, readings=[7.5, 8.6]))
    assert known(head)["gap"] == (-1.1, 0, False)
    head.send(REPORT, report(bundle.network, "tank", 0, 0, 0, tick=2, readings=[7.5, None]))
    assert known(head)["gap"] == (None, 0, False)


def test_a_report_between_ticks_has_the_age_of_the_last_tick():
    network = hand_network({"ph": "tank"}, period_seconds=60)
    head, node = VirtualHead(network), node_of(network, 7.0)
    node.loop.step()
    node.reading, node.clock.now = 8.0, 45_000
    node.node.on_read()
    node.loop.step()
    head.send(REPORT, node.link.reports[-1])
    assert (len(node.link.reports), known(head)) == (2, {"ph": (7.0, 45, False)})


def test_a_report_that_waited_for_the_network_has_the_present_reading_and_a_late_one_has_none():
    node = node_of(NETWORK, 20.0)
    node.link.connected = False
    node.node.tick()
    other = hand_network({"ph": "tank"}, high=99)
    node.node.on_rules(msgspec.json.encode(node_rules(other.site, other.rules)["tank"]), True)
    node.reading, node.link.connected = 7.0, True
    node.node.tick()
    late, present = map(decode_report, node.link.reports)
    assert (late.late, late.readings, present.late) == (True, b"", False)
    head = VirtualHead(other)
    head.send(REPORT, node.link.reports[1])
    assert known(head) == {"ph": (7.0, 0, False)}


def test_a_report_that_the_network_held_up_has_its_true_age():
    head = VirtualHead(NETWORK)
    head.send(REPORT, report(NETWORK, "tank", KNOWN, tick=1, readings=[7.0]))
    head.tick(9)
    head.send(REPORT, report(NETWORK, "tank", KNOWN, tick=2, sequence=1, readings=[7.1]))
    assert known(head) == {"ph": (7.1, 8, False)}


def test_a_message_that_waited_for_a_stalled_head_is_as_old_as_the_stall():
    head = VirtualHead(NETWORK)
    head.broker.publish(topics.reading("main", "ph"), b"7")
    head.clock.now += 100
    head.serve()
    assert known(head) == {"ph": (7.0, 100, True)}


def test_during_a_push_the_readings_are_sent_once_and_outlast_the_new_rules():
    node, other = node_of(NETWORK, 7.0), hand_network({"ph": "tank"}, high=99)
    first, second = (node_rules(one.site, one.rules)["tank"] for one in (NETWORK, other))
    node.node.tick()
    node.node.on_rules(msgspec.json.encode(msgspec.structs.replace(first, next=second)), False)
    node.node.send()
    node.node.report_again()
    node.node.tick()
    assert [decode_report(one).readings.hex() for one in node.link.reports] == ["048e01"] * 3 + [""]


def test_a_push_keeps_the_readings_of_channels_that_stay_the_same():
    before = site_bundle(a={"unit": "V"}, b={"unit": "V"}, c={})
    head = VirtualHead(before)
    for name in "abc":
        send_reading(head, 1, name)
    head.tick(6)
    assert list(retained(head)) == ["a", "b", "c"]
    after = site_bundle(a={"unit": "V"}, b={"unit": "mV"}, d={})
    batch = Batch(after, 1)
    head.parts.clusters.stage(head.cluster, batch, forced=True)
    head.parts.router.update(head.cluster)
    send_reading(head, 2, "d")
    head.parts.clusters.switch(head.cluster)
    assert known(head) == {"a": (1, 6, False), "d": (2, 0, False)}


def test_an_upload_gives_its_last_row_unless_a_later_reading_is_known():
    head = VirtualHead(site_bundle(ph={"node": "tank"}))

    def upload(reading, **header):
        first_line = json.dumps({"names": ["ph"], "boot": 1} | header).encode()
        head.send(topics.upload("main", "tank"), first_line + b"\n" + struct.pack("<2f", 1, reading))

    upload(21.56, tick=5, age=3, waited=1)
    assert known(head) == {"ph": (21.56, 4, False)}
    upload(30, tick=2, age=9)
    assert known(head) == {"ph": (21.56, 4, False)}


def test_another_makers_retained_value_is_not_shown_though_it_raises_an_alarm():
    source = {"kind": "mqtt", "topic": "plant/flow"}
    bundle = site_bundle(flow={"source": source, "alarm_above": 5}, east={"cluster": "east"})
    head = VirtualHead(bundle)
    head.parts.router.take("plant/flow", b"9", True)
    assert (head.tick(), known(head)) == (["alarm"], {})
    head.send("plant/flow", b"8.5")
    lower = {"decision": "alarm", "expires": "2030-01-01T00:00:00Z", "head": "east", "seq": 1}
    head.send(topics.decision("east"), json.dumps(lower).encode())
    assert known(head) == {"flow": (8.5, 0, False), "east": (1, 0, False)}


def test_values_are_published_at_a_bounded_rate_and_only_with_news():
    head = VirtualHead(NETWORK)
    send_reading(head, 7)
    head.tick(5)
    before = len(head.published(VALUES))
    for step in range(20):
        send_reading(head, step / 10)
        head.tick()
    assert len(head.published(VALUES)) - before == 4
    head.tick(20)
    assert retained(head)["ph"] | {"time": 0} == {"value": 1.9, "unit": "", "time": 0, "stale": True}
    before = len(head.published(VALUES))
    head.tick(100)
    assert len(head.published(VALUES)) == before


def test_a_change_of_decision_publishes_the_values_at_once():
    head = VirtualHead(NETWORK)
    for _ in range(7):
        send_reading(head, 7)
        head.tick()
    send_reading(head, 60)
    assert (head.decisions()[-1]["decision"], retained(head)["ph"]["value"]) == ("alarm", 60)


def test_a_large_head_publishes_every_clusters_values_in_turn():
    names = [f"c{number}" for number in range(2 * MOST_AT_ONCE + 1)]
    head = VirtualHead(site_bundle(ph={}), clusters=names)
    head.tick(10)
    for name in names:
        send_reading(head, 1, cluster=name)
    counts = []
    for _ in range(3):
        head.tick()
        counts.append(sum(b"ph" in head.broker.retained(topics.values(name)) for name in names))
    assert counts == [MOST_AT_ONCE, 2 * MOST_AT_ONCE, len(names)]


def test_read_calls_the_nodes_at_a_bounded_rate_and_their_answer_is_published_at_once():
    head = VirtualHead(NETWORK)
    head.tick(10)
    for tick in range(10):
        for _ in range(3):
            head.ask("read")
        head.send(REPORT, report(NETWORK, "tank", KNOWN, tick=tick, sequence=tick, readings=[tick]))
        assert retained(head)["ph"]["value"] == tick
        head.tick()
    assert [payload for _, _, payload in head.broker.log].count(READ_SIGNAL) == 2
    assert head.broker.retained("motefuse/main/record") == b"off"


def test_a_read_awaits_the_last_tick_of_a_node_that_is_awake(tmp_path):
    def is_up_to_date():
        return datetime.fromisoformat(retained(head)["ph"]["time"]) >= datetime.fromisoformat(awaited["ph"])

    head = VirtualHead(NETWORK, tmp_path)
    head.send(REPORT, report(NETWORK, "tank", KNOWN, tick=0, sequence=0, readings=[1]))
    head.tick(10)
    head.clock.now += 0.25
    awaited = head.ask("read")["awaited"]
    last_tick = head.clock.time() - NETWORK.site.period_seconds
    assert datetime.fromisoformat(awaited["ph"]) == datetime.fromtimestamp(last_tick, UTC)
    assert retained(head)["ph"]["value"] == 1 and not is_up_to_date()
    head.send(REPORT, report(NETWORK, "tank", KNOWN, tick=10, sequence=1, readings=[2]))
    head.tick()
    assert retained(head)["ph"]["value"] == 2 and is_up_to_date()


def test_a_nodes_last_will_makes_its_readings_stale():
    head = VirtualHead(NETWORK)
    head.send(REPORT, report(NETWORK, "tank", KNOWN, tick=1, readings=[7.0]))
    head.tick(5)
    head.send(topics.node_status("main", "tank"), b"offline")
    head.tick(2)
    assert retained(head)["ph"]["stale"]


def test_a_restart_keeps_each_reading_with_its_time_and_calls_it_stale():
    network = hand_network()
    head = VirtualHead(network)
    send_reading(head, 7)
    head.tick(6)
    earlier = retained(head)["ph"]
    head.close()
    before = len(head.published(VALUES))
    head = VirtualHead(network, broker=head.broker)
    send_reading(head, 3, "flow")
    head.tick(6)
    assert all(one["ph"] == earlier | {"stale": True} for one in head.published(VALUES)[before:])
    assert retained(head)["flow"]["value"] == 3
    send_reading(head, 8)
    assert known(head)["ph"] == (8, 0, False)


@pytest.mark.parametrize("junk", [b"\x02\x80", b"\x02\x01", b"\x04\x02\x02", b"\x01", b"\x16" + b"\xff" * 11])
def test_readings_that_do_not_fit_the_rules_are_left_out(junk):
    head, whole = VirtualHead(NETWORK), report(NETWORK, "tank", KNOWN, tick=1, readings=[0])
    head.send(REPORT, whole[:13] + junk + whole[15:])
    assert (head.tick(), known(head)) == (["clear"], {})


def test_a_reading_is_worded_with_its_age():
    now = datetime(2027, 1, 1, tzinfo=UTC)
    assert (
        describe_value(Value(1234567.25, "L", now - timedelta(seconds=12)), now) == "1234567.25 L, 12 s ago"
    )
    assert (
        describe_value(Value(None, "L", now - timedelta(hours=3), True), now)
        == "failed read, 3 h ago (stale)"
    )


def test_hostile_names_stay_text_in_home_assistant_and_prometheus():
    head = VirtualHead(site_bundle(**{name: {} for name in HOSTILE}), home_assistant=HomeAssistant("problem"))
    components = head.published("homeassistant/device/motefuse_main/config")[-1]["components"]
    sensors = {key: one for key, one in components.items() if one.get("state_topic") == VALUES}
    assert [one["name"] for one in sensors.values()] == HOSTILE
    assert all(key.isidentifier() and key.isascii() for key in sensors)

    def states():
        def render(part):
            return jinja2.Template(part["value_template"]).render(value_json=retained(head))

        return [(render(one["availability"][1]), render(one)) for one in sensors.values()]

    def gauges(name):
        registry = CollectorRegistry()
        registry.register(HeadMetrics([head.daemon]))
        families = {
            one.name: one for one in text_string_to_metric_families(generate_latest(registry).decode())
        }
        return {one.labels["channel"]: one.value for one in families[name].samples}

    head.tick()
    assert set(states()) == {("offline", "None")}
    for number, name in enumerate(HOSTILE):
        send_reading(head, number, name)
    read_at = head.clock.time()
    head.tick(6)
    assert states() == [("online", f"{number}.0") for number in range(len(HOSTILE))]
    assert gauges("motefuse_reading") == {name: number for number, name in enumerate(HOSTILE)}
    head.tick(20)
    assert {available for available, _ in states()} == {"offline"}
    assert gauges("motefuse_reading") == {}
    assert gauges("motefuse_reading_timestamp_seconds") == pytest.approx(
        dict.fromkeys(HOSTILE, read_at), abs=0.001
    )
    before = len(head.published(VALUES))
    head.tick(60)
    assert len(head.published(VALUES)) - before == 2  # or the sensors would expire


def test_a_sensor_has_a_device_class_only_where_its_unit_makes_that_certain():
    channels = {
        "air": Channel(unit="°C"),
        "damp": Channel(unit="%"),
        "meter": Channel(unit="kWh", kind="total"),
        "wind": Channel(unit="°", kind="angle"),
        "rise": Channel(unit="°C", sum={"air": 1}),
    }
    site = Site(channels=channels | {f"c{number}": Channel() for number in range(200)})
    sensors = list(reading_sensors("main", site, "pi").values())
    assert len(sensors) == MOST_SENSORS
    assert [(one.get("device_class"), one.get("state_class")) for one in sensors[:5]] == [
        ("temperature", "measurement"),
        (None, "measurement"),
        ("energy", "total_increasing"),
        (None, None),
        (None, "measurement"),
    ]
