"""What outlasts a change of the site, in a whole head in virtual time."""

import dataclasses
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from hand_network import hand_network, report
from motefuse.bundle import Bundle
from motefuse.errors import MotefuseError
from motefuse.head.integrations.home_assistant_sensors import reading_sensors
from motefuse.limits_bundle import limits_bundle
from motefuse.mqtt import topics
from motefuse.rules import Rule, node_rules
from motefuse.site.schema import Channel, Site
from motefuse.site.sensors import Adc
from motefuse_node import frame
from motefuse_node.rule.word import KNOWN
from simulation.head import VirtualHead

PROBE = Adc(pin=27, offset=0.3)


def network(name="ph", rule=None, sent=False, **settings):
    found = hand_network({name: "tank"})
    channels = {name: replace(found.site.channels[name], **settings)}
    site = replace(found.site, channels=channels, rewired_channels=[name] if sent else [])
    return dataclasses.replace(found, site=site, rules=(rule,) if rule else found.rules)


def offer(head, pushed):
    head.daemon._dispatcher.dispatch(
        head.parts.rollout.offer(head.cluster, Bundle.of(pushed).content(), True).events
    )


def hold(head, ticks, reading, name="ph"):
    """The decision after these ticks."""
    for _ in range(ticks):
        head.send(topics.reading("main", name), str(reading).encode())
        (decision,) = head.tick()
    return decision


def push(head, pushed, reading):
    offer(head, pushed)
    hold(head, 16, reading)
    assert head.cluster.bundle.id == Bundle.of(pushed).id


def restarted(head, given, folder):
    head.close()
    return VirtualHead(given, folder, broker=head.broker)


def sent_sensor(head):
    wiring = head.cluster.node_rules()["tank"].wiring
    return wiring and (wiring.channels[0][2]["pin"], wiring.channels[0][2]["offset"])


def limits_only(**settings):
    channels = {"ph": Channel(node="tank", alarm_above=9, sensor=PROBE)}
    return limits_bundle(
        Site(period_seconds=1, heartbeat_ticks=10, grace_ticks=2, channels=channels, **settings)
    )


@pytest.mark.parametrize("given", [network(rule=Rule(high=90), sensor=PROBE), limits_only()])
def test_a_start_on_another_file_goes_on_sending_the_wiring(given, tmp_path):
    head = VirtualHead(network(sensor=Adc(pin=26)), tmp_path)
    push(head, network(sensor=Adc(pin=27, offset=0.1), sent=True), 7)
    for _ in range(2):
        head = restarted(head, given, tmp_path)
        assert sent_sensor(head) == (27, 0.3) and hold(head, 8, 7) == "clear"


def test_a_start_on_a_file_with_no_wiring_is_not_clear_if_wiring_was_sent(tmp_path):
    head = VirtualHead(network(sensor=Adc(pin=26)), tmp_path)
    push(head, network(sensor=PROBE, sent=True), 7)
    for _ in range(2):
        head = restarted(head, network(), tmp_path)
        assert hold(head, 8, 7) == "unknown" and "the sensor of 'ph'" in head.ask("status")["problem"]
    head.ask("rollback", force=True)
    assert hold(restarted(head, network(), tmp_path), 8, 7) == "clear"


def test_a_head_with_no_state_is_not_clear_if_limits_that_sent_wiring_ran_before():
    old = VirtualHead(limits_only(rewired_channels=["ph"]))
    head = restarted(old, limits_only(), None)
    assert hold(head, 8, 7) == "unknown" and "motefuse restore" in head.ask("status")["problem"]
    with pytest.raises(MotefuseError, match="had sent nodes new wiring"):
        head.parts.rollout.offer(head.cluster, limits_only().content(), False)


def test_a_push_keeps_the_wiring_of_a_suspended_bundle(tmp_path):
    head = VirtualHead(network(sensor=Adc(pin=26)), tmp_path)
    push(head, network(sensor=PROBE, sent=True), 7)
    head = restarted(head, network(), tmp_path)
    with pytest.raises(MotefuseError, match="`apply` has changed the sensor"):
        head.parts.rollout.offer(head.cluster, Bundle.of(network(sensor=Adc(pin=26))).content(), False)
    offer(head, network(rule=Rule(high=90), sensor=PROBE))
    assert hold(head, 16, 7) == "clear" and sent_sensor(head) == (27, 0.3)


@pytest.mark.parametrize(("limit", "ending"), [(400, "recovered"), (700, "replaced")])
def test_an_alarm_recovers_after_a_change_only_if_the_new_bundle_raised_it_too(limit, ending):
    head = VirtualHead(network(rule=Rule(limit_high=500)))
    hold(head, 3, 60)
    push(head, network(rule=Rule(limit_high=limit)), 60)
    hold(head, 10, 5)
    assert [one["ending"] for one in head.ask("alarms")["alarms"]] == [ending]


@pytest.mark.parametrize("batches", [0, 4, 40])
def test_a_chart_has_earlier_readings_in_the_present_unit(batches, tmp_path):
    watts, kilowatts = network(unit="W"), network(unit="kW", resolution=0.0001)
    head = VirtualHead(watts, tmp_path)
    start = head.clock.time()

    def record(present, reading):
        for _ in range(batches):
            hold(head, 1, reading)
            head.parts.writer.flush()
        head.send(topics.report("main", "tank"), report(present, "tank", KNOWN, tick=1, readings=[reading]))
        hold(head, 2, reading)

    record(watts, 7)
    push(head, kilowatts, 0.007)
    record(kilowatts, 0.007)
    for points in (1, 300):
        span = {"start": start, "end": head.clock.time()}
        span = {key: datetime.fromtimestamp(at, UTC).isoformat() for key, at in span.items()}
        trace = head.ask("history", points=points, **span)["channels"]["ph"]
        assert set(trace["low"]) == set(trace["high"]) == {0.007}
    assert trace["time"][0] <= start + 1


def test_a_renamed_channel_keeps_its_latest_reading():
    head = VirtualHead(network())
    hold(head, 8, 7)
    offer(head, network("acid", renamed_from="ph"))
    head.tick(8)
    assert head.parts.values.latest(head.cluster)["acid"].value == 7


def test_the_status_has_no_missing_channel_once_the_decision_has_none():
    head = VirtualHead(network())
    head.tick(3)
    head.send(topics.reading("main", "ph"), b"7")
    head.daemon.tick()  # with no round of upkeep after it
    head.serve()
    assert head.decisions()[-1]["decision"] == "clear"
    assert head.published(topics.status("main"))[-1]["missing"] == []


@pytest.mark.parametrize("key", ["ran_until", "outputs", "trial", "rules"])
def test_a_deeply_nested_status_does_not_stop_the_head(key):
    head = VirtualHead(network())
    nested = "[" * 20_000 + "]" * 20_000
    head.send(topics.node_status("main", "tank"), f'{{"x":{nested},"{key}":[1,2]}}'.encode())
    assert hold(head, 8, 7) == "clear"


def test_a_renamed_channel_keeps_its_entity_in_home_assistant():
    sites = [
        network().site,
        network("acid", renamed_from="ph").site,
        network("x", renamed_from=["ph", "acid"]).site,
    ]
    first, *later = (reading_sensors("main", site, "pi") for site in sites)
    assert [{key: one["name"] for key, one in each.items()} for each in later] == [
        dict.fromkeys(first, name) for name in ("acid", "x")
    ]


def test_a_late_alarm_under_old_rules_names_its_channel_as_it_is_now():
    head, old = VirtualHead(network()), network()
    push(head, network("acidity", renamed_from="ph"), 7)
    rule_id = node_rules(old.site, old.rules)["tank"].id
    missed = frame.encode(frame.LATE, (rule_id, 1, 2, 9), frame.COMPLETE, b"\x01", [(7, b"\x03")])
    head.send(topics.report("main", "tank"), missed)
    head.tick()
    assert [one["because"] for one in head.decisions() if one["late"]] == [["acidity"]]
