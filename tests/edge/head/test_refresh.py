"""A live head keeps its retained messages alive, and a dead head's are gone within 3 minutes."""

import dataclasses
import json
from datetime import datetime

import msgspec
import pytest

from hand_network import hand_network
from motefuse.head.integrations.home_assistant import HomeAssistant
from simulation.head import VirtualHead

HOURLY = hand_network({"ph": "tank"}, period_seconds=3600)


def run_for(head, seconds):
    for _ in range(seconds):
        head.clock.sleep(1)
        head.loop.tick_if_due()
        head.serve()
        yield


def cleared(network, clusters, **settings):
    head = VirtualHead(network, clusters=clusters, **settings)
    for name in clusters:
        head.send(f"motefuse/{name}/reading/ph", b"7")
    assert head.tick() == ["clear"]
    return head


@pytest.mark.parametrize("count", [1, 17])
def test_retained_messages_last_while_the_head_lives_and_no_longer(count, monkeypatch):
    head = cleared(HOURLY, [f"c{number}" for number in range(count)])
    retained = ["motefuse/c0/decision", f"motefuse/c{count - 1}/status", "motefuse/head/pi/status"]
    monkeypatch.setattr(head.state, "save", lambda *_: pytest.fail("a refresh wrote to the disk"))
    before = len(head.decisions("c0"))
    for _ in run_for(head, 300):
        assert all(map(head.broker.retained, retained))
        last = json.loads(head.broker.retained(retained[0]))
        assert last["decision"] == "clear"
        assert 0 < datetime.fromisoformat(last["expires"]).timestamp() - head.clock.time() <= 85
    assert len(head.decisions("c0")) - before == 10
    head.clock.sleep(86)
    assert not any(map(head.broker.retained, retained))


def test_an_alarm_does_not_expire_at_the_broker():
    head = cleared(HOURLY, ["main"])
    head.send("motefuse/main/reading/ph", b"60")
    head.clock.sleep(1e6)
    assert json.loads(head.broker.retained("motefuse/main/decision"))["decision"] == "alarm"


def test_every_sensor_in_home_assistant_expires():
    components = json.loads(HomeAssistant("problem").configs("main", HOURLY.site, "pi")[0])["components"]
    assert {one["expire_after"] for one in components.values() if "state_topic" in one} == {85, 86}


@pytest.mark.parametrize("clock_error_seconds", [0, -7200])
def test_a_slow_tier_above_drops_a_dead_heads_clear_between_its_ticks(clock_error_seconds):
    last = cleared(HOURLY, ["east"]).broker.retained("motefuse/east/decision")
    channels = {"ph": msgspec.structs.replace(HOURLY.site.channels["ph"], cluster="east")}
    site = msgspec.structs.replace(HOURLY.site, channels=channels)
    upper = VirtualHead(dataclasses.replace(HOURLY, site=site))
    upper.clock.wall_offset += clock_error_seconds
    upper.clock.sleep(3600)
    upper.send("motefuse/east/decision", last)
    assert upper.tick() == ["clear"]
    seen = [upper.decisions()[-1]["decision"] for _ in run_for(upper, 100)]
    assert seen == ["clear"] * 84 + ["unknown"] * 16
