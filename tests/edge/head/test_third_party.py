import json
from math import isnan

import msgspec
import pytest

from motefuse.head.inputs.third_party import Listener
from motefuse.site.schema import Channel
from simulation.broker import VirtualClock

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
        return "failed" if reading is not None and isnan(reading) else reading

    take.lose = listener.lose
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
    assert take("zigbee2mqtt/bridge/state", {"state": "offline"}) == "failed"
    assert take("zigbee2mqtt/bridge/state", {"state": "online"}) is None
    assert take("zigbee2mqtt/den", {"temperature": 20}, now=101) is None
    assert take("zigbee2mqtt/den/availability", {"state": "offline"}, now=102) == "failed"
    assert take("zigbee2mqtt/den", {"temperature": 20, "last_seen": 5}, now=500) is None
    assert take("zigbee2mqtt/den/availability", {"state": "online"}, now=600) == 20


def test_tasmota_nests_its_fields_and_leaves_a_lost_sensor_out():
    take = listen(TASMOTA)
    assert take("tele/attic/SENSOR", {"PMS5003": {"PM2": 1, "PM2.5": 12}}) == 12
    for broken in (
        {"PMS5003": {"PM2.5": None}},
        {"Time": "2026-01-01"},
        '{"PMS5003": {"PM2.5": nan',
        "",
        "[" * 9999,
    ):
        assert take("tele/attic/SENSOR", broken) == "failed"
    assert take("tele/attic/LWT", "Offline", retained=True) == "failed"


def test_a_retained_value_of_a_sensor_with_a_period_is_never_used():
    take = listen(MOTION | {"component": "sensor"})
    assert take("hall/sensor/motion/state", "3", retained=True) is None
    assert take("hall/status", "online") is None
    assert take("hall/sensor/other/state", "1") is None
    assert [take("hall/sensor/motion/state", word) for word in ("3", "nan", "None")] == [
        3,
        "failed",
        "failed",
    ]


def test_a_retained_state_holds_only_once_its_publisher_is_heard_live():
    take = listen(MOTION)
    for _ in range(2):
        assert take("hall/binary_sensor/motion/state", "ON", retained=True) is None
        assert take("hall/status", "online", retained=True) is None
        assert take("hall/sensor/light/state", "40", retained=True) is None
        assert take("hall/sensor/light/state", "41") == 1
        assert take("hall/sensor/light/state", "42") is None
        take.lose()


@pytest.mark.parametrize(("value", "reading"), [(True, 0), ("OFF", 1), ([1], "failed"), ("0.25", 0.75)])
def test_any_topic_and_field_can_be_read_for_each_cluster(value, reading):
    take = listen({"kind": "mqtt", "topic": "plant/{cluster}", "field": "doors.1", "invert": True})
    assert take("plant/east", {"doors": [None, value]}) == reading


def test_other_traffic_does_not_bring_back_a_publisher_that_is_offline():
    take = listen(MOTION)
    assert take("hall/binary_sensor/motion/state", "OFF") == 0
    assert take("hall/status", "offline") == "failed"
    assert take("hall/sensor/light/state", "41") is None
    assert take("hall/status", "online") == 0


@pytest.mark.parametrize("seen", ["2020-01-01T00:00:00Z", 1_577_836_800_000])
def test_an_old_last_seen_shows_the_cache_unless_a_limit_is_passed(seen):
    assert listen(ZIGBEE, alarm_above=50)("zigbee2mqtt/den", {"temperature": 20, "last_seen": seen}) is None
    assert listen(ZIGBEE, alarm_above=50)("zigbee2mqtt/den", {"temperature": 70, "last_seen": seen}) == 70
