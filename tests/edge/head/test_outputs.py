"""Sirens and valves: the real node code and a whole head, joined by a broker in virtual time."""

import json
from pathlib import Path

import msgspec
import pytest
from jinja2 import Template
from msgspec.structs import replace

from memory_node import Files
from motefuse.changes.site_edit import apply_edit, apply_file
from motefuse.head.integrations.home_assistant import HomeAssistant
from motefuse.limits_bundle import limits_bundle
from motefuse.mqtt import topics
from motefuse.mqtt.address import parse_address
from motefuse.site.outputs import Output
from motefuse.site.schema import Channel, Node, Site
from motefuse.site.sensors import Adc
from motefuse_deploy.flashing.node_files import Access, node_image
from motefuse_deploy.provisioning.users import permissions
from motefuse_node.config import OFFLINE, Config
from motefuse_node.loop import Loop
from motefuse_node.mqtt.transport import MqttTransport
from motefuse_node.node import Node as FirmwareNode
from motefuse_node.outputs.control import Outputs
from motefuse_node.persistence import Persistence
from simulation.broker import matches
from simulation.head import VirtualHead

SIREN_PIN, VALVE_PIN = 14, 15
QUIET, SOUNDING, SILENCED = (False, False), (True, True), (False, True)  # the siren, and the valve


def site_with(node="tank", level=None, **settings):
    """`level` is on the node `tank`, and `far` is a bare reading. Each alarms above 10."""
    own = Channel(node="tank", resolution=0.1, alarm_above=10, hysteresis=2, sensor=Adc(pin=26))
    channels = {"level": replace(own, **level or {}), "far": replace(own, node="other")}
    outputs = {
        "horn": Output(node=node, kind="siren", pin=SIREN_PIN, **settings),
        "inlet": Output(node=node, kind="valve", pin=VALVE_PIN, active="low", **settings),
    }
    return Site(period_seconds=1, heartbeat_ticks=5, grace_ticks=2, channels=channels, outputs=outputs)


class Client:
    """In place of the node's MQTT client."""

    idle = connected = False

    def __init__(self, broker):
        self._broker, self._topics, self._read, self._kept = broker, [], 0, []

    def connect(self):
        self.idle = self.connected = True
        self._topics, self._read = [], len(self._broker.log)
        self.on_connect()

    def subscribe(self, topic):
        self._topics.append(topic.decode())
        if payload := self._broker.retained(topic.decode()):
            self._kept.append((topic, payload))

    def publish(self, topic, payload, retain=False, tail=b""):
        if self.connected:
            self._broker.publish(topic.decode(), payload + tail, retain)
        return self.connected

    def serve(self):
        while self.connected and self._kept:
            self.on_message(*self._kept.pop(0), True)
        news, self._read = self._broker.log[self._read :], len(self._broker.log)
        for _, topic, payload in news:
            if self.connected and topic in self._topics:
                self.on_message(topic.encode(), payload, False)


class Rig:
    """A head, and one node with the files that `flash --site` gives it."""

    def __init__(self, site, node="tank", online=True, bundle=None):
        self.name, self.readings, self.pins, self._boots = node, {"level": 5, "far": 5}, {}, 0
        self._bundle = bundle or limits_bundle(site)
        self.head = VirtualHead(self._bundle)
        self.broker, self.head_runs = self.head.broker, True
        access = Access(parse_address("mqtt://127.0.0.1"), "main", "home", "")
        self.files = Files(node_image(node, site, Path(), None, access))
        self.boot(online)

    def ticks_ms(self):
        return round(self.broker.clock.now * 1000)

    def ticks_diff(self, later, earlier):
        return later - earlier

    def boot(self, online=True, safe_mode=False):
        settings, self._boots = json.loads(self.files["node.json"]), self._boots + 1
        self.client = Client(self.broker)
        transport = MqttTransport(Config(self.name, raw_topics=settings["topics"]), self.client)
        sensors = {} if safe_mode else dict.fromkeys(settings["sensors"], lambda: self.readings["level"])
        node = FirmwareNode(transport, sensors, self._boots, settings["period_ms"])
        node.outputs = Outputs(node.outbox, settings, self.files, self, self.pins.__setitem__, safe_mode)
        persistence = Persistence(node, self.files)
        if not safe_mode:
            persistence.restore()
        self.loop = Loop(node, self, persistence.after_step)
        if online:
            self.client.connect()

    def unplug_network(self, will=True):
        self.client.connected = self.client.idle = False
        if will:
            self.broker.publish(topics.node_status("main", self.name), OFFLINE, True)

    def stop_head(self):
        self.head.close()
        self.head_runs = False

    def start_head(self):
        self.head, self.head_runs = VirtualHead(self._bundle, broker=self.broker), True

    def run(self, seconds=3, **readings):
        """Returns whether the siren sounds, and whether the valve is shut."""
        self.readings |= readings
        for _ in range(seconds):
            if self.head_runs:
                for name in ["far"] if self.name == "tank" else self.readings:
                    self.head.send(topics.reading("main", name), str(self.readings[name]).encode())
                self.head.tick()
            else:
                self.broker.clock.now += 1
            for _ in range(3):
                self.client.serve()
                self.loop.step()
                if self.head_runs:
                    self.head.serve()
        return self.pins[SIREN_PIN], not self.pins[VALVE_PIN]

    def ask(self, verb, **fields):
        self.head.ask(verb, **fields)
        return self.run()

    def status(self):
        return self.head.published(topics.status("main"))[-1]

    def states(self):
        return [one["state"] for one in self.status()["outputs"].values()]


@pytest.mark.parametrize(("node", "cause"), [("tank", "far"), ("tank", "level"), ("hall", "far")])
def test_outputs_follow_an_alarm_and_acknowledging_silences_only_the_siren(node, cause):
    rig = Rig(site_with(node), node)
    assert rig.run(5) == QUIET
    assert (rig.states(), rig.status()["nodes"][node]) == (["off", "off"], "ok")
    for _ in range(2):
        assert rig.run(**{cause: 20}) == SOUNDING
        assert rig.states() == ["on", "on"] and rig.status()["unacknowledged"]
        assert rig.ask("acknowledge") == rig.run(40) == SILENCED
        assert rig.states() == ["silenced", "on"] and not rig.status()["unacknowledged"]
        assert rig.run(**{cause: 5}) == QUIET


@pytest.mark.parametrize(("first", "second"), [("far", "level"), ("level", "far")])
def test_a_new_cause_sounds_a_silenced_siren(first, second):
    rig = Rig(site_with())
    rig.run(5, **{first: 20})
    assert rig.ask("acknowledge") == SILENCED
    assert rig.run(**{second: 20}) == SOUNDING
    assert rig.ask("label", review="real") == SILENCED


def test_an_acknowledgement_reaches_a_node_that_was_away_but_not_for_a_limit_passed_meanwhile():
    rig = Rig(site_with())
    rig.run(5, far=20)
    rig.unplug_network()
    assert rig.ask("acknowledge") == SOUNDING
    rig.client.connect()
    assert rig.run() == SILENCED
    rig.unplug_network()
    assert rig.run(level=20) == SOUNDING
    rig.client.connect()
    assert {rig.run(1) for _ in range(5)} == {SOUNDING}


def test_unacknowledged_needs_no_webhook_and_no_output_and_outlasts_the_alarm():
    head = VirtualHead(limits_bundle(replace(site_with(), outputs={})))
    seen = []
    for reading in (5, 20, 5):
        for name in ("level", "far"):
            head.send(topics.reading("main", name), str(reading).encode())
        head.tick(2)
        seen.append(head.published(topics.status("main"))[-1]["unacknowledged"])
    assert seen == [False, True, True]
    assert not head.ask("acknowledge")["unacknowledged"]
    assert not any(b"receipt" in payload for _, _, payload in head.broker.log)


@pytest.mark.parametrize("has_rules", [False, True])
def test_a_hard_limit_needs_no_network_and_only_a_good_reading_ends_it(has_rules):
    rig = Rig(site_with(level={"alarm_after_seconds": 3}), online=has_rules)
    rig.run()
    rig.unplug_network()
    assert ("rules.json" in rig.files) == has_rules
    assert rig.run(3, level=20) == QUIET
    assert rig.run(1) == SOUNDING
    rig.boot(online=False)
    assert {rig.run(1, level=reading) for reading in (None, 20, 9, None, 9)} == {SOUNDING}
    rig.boot(online=False, safe_mode=True)
    assert rig.run(level=5) == SOUNDING
    rig.boot(online=False)
    assert rig.run(1) == QUIET


def test_the_first_tick_acts_on_a_limit_and_the_first_rules_take_it_over():
    rig = Rig(site_with(), online=False)
    assert rig.run(1, level=20) == SOUNDING
    rig.readings["level"] = 9
    rig.client.connect()
    assert {rig.run(1) for _ in range(5)} == {SOUNDING}
    assert "rules.json" in rig.files
    assert rig.run(level=5) == QUIET


def test_nothing_but_a_fresh_clear_releases_an_alarm():
    rig = Rig(site_with())
    rig.run(5)
    rules = topics.rules("main", "tank")
    old_clears = [payload for _, topic, payload in rig.broker.log if b'"clear"' in payload and topic == rules]
    assert old_clears
    assert rig.run(far=20) == SOUNDING
    rig.stop_head()
    assert rig.run(200) == SOUNDING
    for payload in old_clears:
        rig.broker.publish(rules, payload, retain=True)
    assert rig.run() == SOUNDING
    rig.boot()
    assert rig.run() == SOUNDING
    rig.start_head()  # it has lost its state, and so knows of no alarm
    assert rig.run(far="nan") == SOUNDING
    assert rig.head.decisions()[-1]["decision"] == "unknown" and rig.status()["unacknowledged"]
    assert rig.ask("acknowledge") == SILENCED
    rig.boot(online=False)
    assert rig.run() == SILENCED
    rig.client.connect()
    assert rig.run(far=5) == QUIET


def test_a_pause_keeps_a_limit_from_acting_until_it_ends_or_the_head_is_lost():
    rig = Rig(site_with())
    rig.run(5)
    rig.ask("pause", channel="level")
    assert rig.run(100, level=20) == QUIET
    rig.stop_head()
    assert rig.run(30) == QUIET
    assert rig.run(60) == SOUNDING


def test_renaming_a_paused_channel_that_is_past_its_limit_turns_nothing_on():
    rig = Rig(site := site_with())
    rig.run(5)
    rig.ask("pause", channel="level")
    assert rig.run(5, level=20) == QUIET
    channels = {"depth": replace(site.channels["level"], renamed_from="level"), "far": site.channels["far"]}
    renamed = apply_file(limits_bundle(site), replace(site, channels=channels)).bundle
    offered = rig.head.parts.rollout.offer(rig.head.cluster, renamed.content(), True)
    rig.head.daemon._dispatcher.dispatch(offered.events)
    assert {rig.run(1) for _ in range(30)} == {QUIET}
    assert rig.status()["model"] == renamed.id


def test_a_pause_does_not_reopen_a_valve_even_if_the_head_never_saw_the_limit():
    rig = Rig(site_with())
    rig.run(5)
    rig.unplug_network()
    rig.ask("pause")
    assert rig.run(level=20) == SOUNDING
    rig.client.connect()
    assert rig.run(level=5, seconds=1) == rig.run(5) == SOUNDING
    assert "alarm" not in {one["decision"] for one in rig.head.decisions()}
    assert rig.ask("resume") == QUIET


def test_a_site_can_have_outputs_on_at_boot_and_after_a_lasting_unknown():
    rig = Rig(site_with(at_boot="on", on_after_unknown_seconds=90), online=False)
    assert rig.run() == SOUNDING
    rig.client.connect()
    assert rig.run(100) == QUIET
    rig.ask("pause")
    assert rig.run(100) == QUIET
    rig.ask("resume")
    assert rig.run(80, far="nan") == QUIET
    assert rig.run(15) == SOUNDING
    assert rig.ask("acknowledge") == SILENCED
    assert rig.run(far=5) == QUIET
    rig.stop_head()
    assert rig.run(95) == SOUNDING


@pytest.mark.parametrize(("will", "seconds"), [(True, 2), (False, 88)])
def test_the_head_notices_the_death_of_a_node_that_has_no_sensor(will, seconds):
    rig = Rig(site_with("hall"), "hall")
    rig.run(100)
    assert rig.status()["nodes"]["hall"] == "ok"
    rig.unplug_network(will)
    rig.run(seconds)
    assert (rig.states(), rig.status()["nodes"]["hall"]) == (["unknown", "unknown"], "silent")
    assert not rig.head.parts.router.faults
    rig.stop_head()
    rig.start_head()  # a retained status does not show that its node lives
    rig.run()
    assert rig.status()["nodes"]["hall"] == "silent"


def test_a_bundle_without_the_outputs_still_drives_them():
    site = site_with("hall")
    rig = Rig(site, "hall", bundle=limits_bundle(replace(site, outputs={})))
    assert rig.run(far=20) == SOUNDING
    assert rig.states() == ["on", "on"]


def test_a_limit_that_flaps_is_seldom_written_and_never_lost():
    rig, writes = Rig(site_with(), online=False), []
    save = rig.files.save
    rig.files.save = lambda name, content: writes.append(name) or save(name, content)
    for _ in range(300):
        assert rig.run(1, level=5) == QUIET
        assert rig.run(1, level=20) == SOUNDING
        assert json.loads(rig.files["outputs.json"])["on"] == ["horn", "inlet"]
    assert len(writes) < 60


@pytest.mark.parametrize("outputs", [5, {"token": "1", "reasons": [], "states": {"<b>": ["siren", "on"]}}])
def test_a_malformed_status_leaves_outputs_unknown(outputs):
    head = VirtualHead(limits_bundle(site_with("hall")))
    head.send(topics.node_status("main", "hall"), json.dumps({"outputs": outputs}).encode())
    assert [one["state"] for one in head.ask("status")["outputs"].values()] == ["unknown", "unknown"]


def test_an_edit_of_the_site_gives_a_pushed_bundle_its_outputs():
    new = replace(site_with("hall"), nodes={"hall": Node(keepalive_seconds=20)})
    old = replace(new, outputs={}, nodes={})
    edited = apply_edit(limits_bundle(old), old, new).bundle.network.site
    assert (edited.outputs, edited.nodes) == (new.outputs, new.nodes)
    assert b"outputs" not in msgspec.json.encode(old)


def test_only_the_head_may_command_and_a_node_with_no_sensor_may_send_no_reading():
    users, rules = permissions(site_with("hall"), ["main"]), topics.rules("main", "hall")
    assert users["node.main.hall"] == [
        f"write {topics.node_status('main', 'hall')}",
        f"read {rules}",
        f"read {topics.update('main', 'hall')}",
        f"write {topics.update_answer('main', 'hall')}",
    ]
    grants = [(user, *line.split(" ", 1)) for user, lines in users.items() for line in lines]
    assert {user for user, access, topic in grants if "write" in access and matches(topic, rules)} == {"head"}


def test_home_assistant_shows_what_is_unacknowledged_and_each_output():
    site = site_with("hall")
    rig = Rig(site, "hall")
    entities = json.loads(HomeAssistant("problem").configs("main", site, "pi")[0])["components"]

    def shown():
        names = ("unacknowledged", "output_horn", "output_inlet", "node_hall")
        return [Template(entities[name]["value_template"]).render(value_json=rig.status()) for name in names]

    rig.run()
    assert shown() == ["OFF", "OFF", "ON", "OFF"]
    rig.run(far=20)
    assert shown() == ["ON", "ON", "OFF", "OFF"]
    rig.ask("acknowledge")
    rig.unplug_network()
    rig.run()
    assert shown() == ["OFF", "None", "None", "ON"]
