import dataclasses
import json
from math import isnan

import msgspec
import polars as pl
import pytest

from hand_network import hand_network
from motefuse.head.inputs.third_party import Listener, Presence
from motefuse.site.schema import Channel, Site
from motefuse_trainer.dataset.infer_site import infer_site
from motefuse_trainer.logs.options import LogOptions
from motefuse_trainer.logs.reading import read_logs
from simulation.broker import VirtualClock
from simulation.head import VirtualHead

ZIGBEE = {"kind": "zigbee2mqtt", "device": "den", "field": "temperature"}
TASMOTA = {"kind": "tasmota", "device": "attic", "field": "PMS5003.PM2.5"}
MOTION = {"kind": "esphome", "device": "hall", "sensor": "motion", "component": "binary_sensor"}


def listen(source, **settings):
    channel = msgspec.convert({"source": source} | settings, Channel)
    listener = Listener(
        msgspec.structs.replace(channel, on_change=channel.is_on_change), "east", clock := VirtualClock()
    )

    def take(topic, payload, retained=False, now=100):
        content = payload if isinstance(payload, str) else json.dumps(payload)
        clock.now = now
        reading = listener.take(topic, content.encode(), retained)
        if reading is Presence.GONE:
            return "gone"
        return "failed" if reading is not None and isnan(reading) else reading

    return take


def test_zigbee_repeats_of_the_cache_renew_nothing():
    take = listen(ZIGBEE)
    assert take("zigbee2mqtt/den", {"temperature": 20, "linkquality": 80}) == 20
    assert take("zigbee2mqtt/den", {"temperature": 20, "linkquality": 80}) is None
    assert take("zigbee2mqtt/den", {"temperature": 20, "linkquality": 81}) == 20
    assert take("zigbee2mqtt/den", {"battery": 50}) is None
    assert take("zigbee2mqtt/den", {"temperature": None}) == "failed"


def test_a_zigbee_field_that_should_move_is_fresh_only_when_it_does():
    take = listen(ZIGBEE, on_change=False)
    assert take("zigbee2mqtt/den", {"temperature": 20, "battery": 90}) == 20
    assert take("zigbee2mqtt/den", {"temperature": 20, "battery": 89}) is None
    assert take("zigbee2mqtt/den", {"temperature": 20.1, "battery": 89}) == 20.1


def test_a_bridge_that_starts_replays_a_dead_device_in_vain():
    take = listen(ZIGBEE)
    assert take("zigbee2mqtt/bridge/state", {"state": "offline"}) == "gone"
    assert take("zigbee2mqtt/bridge/state", {"state": "online"}) is None
    assert take("zigbee2mqtt/den", {"temperature": 20}, now=101) is None
    assert take("zigbee2mqtt/den/availability", {"state": "offline"}, now=102) == "gone"
    assert take("zigbee2mqtt/den", {"temperature": 20, "last_seen": 5}, now=500) is None
    assert take("zigbee2mqtt/den/availability", {"state": "online"}, now=600) is None
    assert take("zigbee2mqtt/den", {"temperature": 20, "linkquality": 80}, now=600) == 20


def test_tasmota_nests_its_fields_and_a_broken_message_is_a_failed_read():
    take = listen(TASMOTA)
    assert take("tele/attic/SENSOR", {"PMS5003": {"PM2": 1, "PM2.5": 12}}) == 12
    for broken in (
        {"PMS5003": {"PM2.5": None}},
        '{"PMS5003": {"PM2.5": nan',
        "",
        "[" * 9999,
    ):
        assert take("tele/attic/SENSOR", broken) == "failed"
    assert take("tele/attic/LWT", "Offline", retained=True) == "gone"


def test_a_retained_value_of_a_sensor_with_a_period_is_never_used():
    take = listen(MOTION | {"component": "sensor"})
    assert take("hall/sensor/motion/state", "3", retained=True) is None
    assert take("hall/status", "online") is None
    assert [take("hall/sensor/motion/state", word) for word in ("3", "nan", "None")] == [
        3,
        "failed",
        "failed",
    ]


@pytest.mark.parametrize(("value", "reading"), [(True, 0), ("OFF", 1), ([1], "failed"), ("0.25", 0.75)])
def test_any_topic_and_field_can_be_read_for_each_cluster(value, reading):
    take = listen({"kind": "mqtt", "topic": "plant/{cluster}", "field": "doors.1", "invert": True})
    assert take("plant/east", {"doors": [None, value]}) == reading


@pytest.mark.parametrize("seen", ["2020-01-01T00:00:00Z", 1_577_836_800_000])
def test_an_old_last_seen_shows_the_cache_unless_a_limit_is_passed(seen):
    assert listen(ZIGBEE, alarm_above=50)("zigbee2mqtt/den", {"temperature": 20, "last_seen": seen}) is None
    assert listen(ZIGBEE, alarm_above=50)("zigbee2mqtt/den", {"temperature": 70, "last_seen": seen}) == 70


# For each kind: its source, topic, a message with a place for the value, and its publisher's status topic.
KINDS = {
    "tasmota": (TASMOTA, "tele/attic/SENSOR", '{"PMS5003": {"PM2.5": %s}}', "tele/attic/LWT"),
    "esphome": (MOTION, "hall/binary_sensor/motion/state", "%s", "hall/status"),
    "mqtt": ({"kind": "mqtt", "topic": "pump", "availability": "up"}, "pump", "%s", "up"),
    "zigbee2mqtt": (ZIGBEE, "zigbee2mqtt/den", '{"temperature": %s}', "zigbee2mqtt/bridge/state"),
    "home_assistant": (
        {"kind": "home_assistant", "entity": "sensor.leak"},
        "homeassistant/sensor/leak/state",
        "%s",
        "homeassistant/status",
    ),
}
DEVICE_OFFLINE = {kind: (status, b"offline") for kind, (*_, status) in KINDS.items()} | {
    "zigbee2mqtt": ("zigbee2mqtt/den/availability", b"offline"),
    "home_assistant": ("homeassistant/sensor/leak/state", b"unavailable"),
}
each_kind = pytest.mark.parametrize("kind", KINDS)


def head_of(kind, broker=None, **settings):
    """A head with one channel. Above 10 its model alarms, and above 50 its hard limit does."""
    network = hand_network({"x": "x"})
    fields = {"source": KINDS[kind][0], "node": "x", "resolution": 0.1, "alarm_above": 50} | settings
    channel = msgspec.convert(fields, Channel)
    channel = msgspec.structs.replace(channel, on_change=channel.is_on_change)
    site = msgspec.structs.replace(network.site, channels={"x": channel})
    return VirtualHead(dataclasses.replace(network, site=site), broker=broker)


def publish(head, kind, value, retain=False):
    _, topic, message, _ = KINDS[kind]
    head.send(topic, (message % value).encode(), retain)


@pytest.mark.parametrize("on_change", [False, True])
def test_another_sensors_message_does_not_blind_tasmota_until_900_seconds_have_passed(on_change):
    head, decisions = head_of("tasmota", on_change=on_change), []
    publish(head, "tasmota", 5)
    for _ in range(10):
        head.send("tele/attic/SENSOR", b'{"HX711": {"Weight": 1.2}}')
        decisions += head.tick(100)
    assert set(decisions[:900]) == {"clear"} and set(decisions[901:]) == {"unknown"}


@each_kind
@pytest.mark.parametrize(("value", "decision"), [(5, "clear"), (20, "alarm")])
def test_a_reading_is_decided_on_once_though_offline_follows_at_once(kind, value, decision):
    head = head_of(kind)
    publish(head, kind, value)
    head.send(*DEVICE_OFFLINE[kind])
    assert head.tick() == [decision]
    assert head.tick() != ["clear"] and head.cluster.running.missing() == ["x"]


@each_kind
def test_a_reading_that_follows_offline_in_the_same_tick_holds(kind):
    head = head_of(kind)
    publish(head, kind, 5)
    head.send(*DEVICE_OFFLINE[kind])
    publish(head, kind, 6)
    assert head.tick(3) == ["clear"] * 3


@each_kind
def test_a_reading_holds_through_a_sleep_for_its_timeout(kind):
    head = head_of(kind, timeout_seconds=30)
    for value in (5, 6, 7):
        publish(head, kind, value)
        head.send(*DEVICE_OFFLINE[kind])
        assert head.tick(25) == ["clear"] * 25
    assert head.tick(8) == ["clear"] * 6 + ["unknown"] * 2


@each_kind
@pytest.mark.parametrize(("settings", "readings"), [({}, 1), ({"timeout_seconds": 30}, 4)])
def test_a_mains_device_that_dies_is_unknown_in_the_next_tick(kind, settings, readings):
    head = head_of(kind, **settings)
    for value in range(readings):
        publish(head, kind, value)
        assert head.tick(10) == ["clear"] * 10
    head.send(*DEVICE_OFFLINE[kind])
    assert head.tick() == ["unknown"]


def test_a_timeout_that_comes_from_a_slow_log_does_not_make_a_dead_device_a_sleeping_one():
    logs = read_logs([pl.DataFrame({"time": range(0, 36_000, 600), "x": [1.5, 2.5] * 30})], LogOptions())
    given = Site(period_seconds=1, channels={"x": msgspec.convert({"source": TASMOTA}, Channel)})
    channel = infer_site(logs, given).channels["x"]
    assert channel.timeout_seconds > 900
    head = head_of("tasmota", **json.loads(msgspec.json.encode(channel)))
    publish(head, "tasmota", 5)
    head.send(*DEVICE_OFFLINE["tasmota"])
    assert head.tick(2) == ["clear", "unknown"]


@pytest.mark.parametrize("kind", ["zigbee2mqtt", "home_assistant"])
def test_a_gateway_is_never_taken_to_be_asleep(kind):
    head = head_of(kind, timeout_seconds=30)
    publish(head, kind, 5)
    head.send(KINDS[kind][-1], b"offline")
    assert head.tick(2) == ["clear", "unknown"]


@each_kind
@pytest.mark.parametrize("statuses", [(b"offline", b"online"), (b"online",)])
def test_after_a_restart_only_the_entity_itself_brings_its_state_back(kind, statuses):
    head = head_of(kind, on_change=True)
    publish(head, kind, 5, retain=True)
    assert head.tick() == ["clear"]
    for status in statuses:
        head.send(KINDS[kind][-1], status)
    head.send("hall/sensor/light/state", b"41")
    head.send("zigbee2mqtt/den/availability", b"online")
    assert set(head.tick(20)) == {"unknown"}
    publish(head, kind, 6)
    assert head.tick() == ["clear"]


@each_kind
@pytest.mark.parametrize(("value", "decision"), [(5, "unknown"), (60, "alarm")])
def test_a_head_that_restarts_uses_a_retained_state_only_if_it_is_past_a_limit(kind, value, decision):
    first = head_of(kind, on_change=True)
    first.close()
    _, topic, message, status = KINDS[kind]
    first.broker.publish(topic, (message % value).encode(), True)
    first.broker.publish(status, b"online", True)
    head = head_of(kind, first.broker, on_change=True)
    head.serve()
    head.send(status, b"online")
    assert head.tick(3) == [decision] * 3
