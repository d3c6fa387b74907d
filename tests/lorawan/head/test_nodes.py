"""A LoRaWAN node beside one on Wi-Fi, through a whole head in virtual time."""

import base64
import dataclasses
import hashlib
import io
import json

import pytest
from msgspec.structs import replace

from hand_network import hand_network, report
from motefuse.bundle import Bundle
from motefuse.head.backup.archive import Archive
from motefuse.head.backup.restore import restore
from motefuse.mqtt import topics
from motefuse.rules import node_rules
from motefuse.site.lorawan import Modem
from motefuse.site.schema import Node
from motefuse_deploy.rehearsal.fake_network_server import FakeNetworkServer
from motefuse_node.lorawan import packets
from motefuse_node.lorawan.rules_progress import checksum
from motefuse_node.lorawan.status import pack_status
from motefuse_node.rule.word import BIT, KNOWN
from simulation.head import VirtualHead

EUI, BOOT, STATUS = "70b3d57ed00000ab", 7, topics.node_status("main", "tank")


class Rig:
    def __init__(self, lorawan, folder=None):
        nodes = {"tank": Node(lorawan=Modem(dev_eui=EUI, tx=0, rx=1))}
        self.network = _network(lorawan, nodes)
        self.rule_id = node_rules(self.network.site, self.network.rules)["tank"].id
        self.head, self.fake = VirtualHead(self.network, folder), FakeNetworkServer(lorawan)
        self.sequence, self.received, self.boot = 0, [], BOOT

    @property
    def node_tick(self):
        return round(self.head.clock.now / 60)

    def uplink(self, port, payload, spreading_factor=9, age=0):
        heard = self.fake.uplink(EUI, port, payload, spreading_factor, self.head.clock.time() - age)
        self.received += filter(None, [heard.downlink])
        start = len(self.head.broker.log)
        self.head.send(heard.topic, heard.message)
        for _, topic, command in self.head.broker.log[start + 1 :]:
            if not topic.startswith("motefuse/"):
                self.fake.take_command(topic, command)
        assert self.fake.refused == []

    def report(self, word=KNOWN, marks=0, **settings):
        header = packets.report_header(self.rule_id, self.boot, self.sequence, self.node_tick, 0)
        self.sequence += 1
        payload = header + packets.pack_words(bytes([KNOWN << 4 | word]))
        self.uplink(packets.REPORT_PORT | marks, payload, **settings)
        return self.tick()

    def tick(self):
        frame = report(self.network, "pipe", KNOWN, sequence=self.node_tick, tick=self.node_tick)
        self.head.send(topics.report("main", "pipe"), frame)
        return self.head.tick()[0]

    def status(self):
        return self.head.published(topics.status("main"))[-1]


def _network(lorawan, nodes):
    network = hand_network(period_seconds=60)
    return dataclasses.replace(network, site=replace(network.site, nodes=nodes, lorawan=lorawan))


def test_its_reports_decide_and_a_receipt_follows_the_next_uplink(lorawan):
    rig = Rig(lorawan)
    assert [rig.tick(), rig.report(), rig.report(KNOWN | BIT, packets.ASKS)] == ["unknown", "clear", "alarm"]
    assert rig.received == []
    rig.report()
    assert [packets.read_downlink(one.payload)[0] for one in rig.received] == [[(rig.rule_id, BOOT, 2)]]


def test_no_receipt_is_sent_for_what_is_not_on_the_disk(chirpstack, monkeypatch):
    rig = Rig(chirpstack)
    monkeypatch.setattr(rig.head.state, "save", lambda *_: False)
    rig.report(KNOWN | BIT, packets.ASKS)
    assert rig.fake.queued(EUI) == []


@pytest.mark.parametrize("age", [200, 4000])
def test_a_late_report_gives_no_clear_and_the_status_says_why(chirpstack, age):
    rig = Rig(chirpstack)
    assert rig.report(age=age) == "unknown"
    assert "set the clocks" in rig.status()["broker_problems"][0]


def test_the_head_publishes_its_status_and_its_death(chirpstack):
    rig = Rig(chirpstack)
    rig.report()
    assert json.loads(rig.head.broker.retained(STATUS)) == {"state": "online", "rules": rig.rule_id}
    decisions = [rig.tick() for _ in range(rig.network.site.node_timeout_ticks("tank") + 1)]
    assert (decisions[-4], decisions[-1], rig.head.broker.retained(STATUS)) == (
        "clear",
        "unknown",
        b"offline",
    )
    assert rig.report() == "clear"
    assert json.loads(rig.head.broker.retained(STATUS))["state"] == "online"
    rig.head.send(STATUS, b"offline")  # an echo that was held up
    assert rig.tick() == "clear"


def test_a_node_with_no_rules_gets_pieces_that_fit_its_data_rate(chirpstack):
    rig, progress = Rig(chirpstack), checksum(b"")
    rig.uplink(packets.STATUS_PORT, bytes([len(progress)]) + progress + b"\0\0\0\2\0", spreading_factor=12)
    rig.tick()
    assert json.loads(rig.head.broker.retained(STATUS))["firmware"] == "0.2.0"
    assert [len(one.payload) for one in rig.fake.queued(EUI)] == [51]
    assert rig.status()["lorawan"]["tank"]["pieces_left"] > 1


def test_spent_downlinks_outlast_a_backup_and_a_restart(chirpstack, tmp_path):
    rig = Rig(replace(chirpstack, downlinks_a_day=2), tmp_path / "old")
    for _ in range(6):
        rig.report(marks=packets.ASKS)
    assert (len(rig.received), rig.status()["lorawan"]["tank"]["downlinks_left"]) == (2, 0)
    restore(Archive(io.BytesIO(rig.head.backup()), "it"), tmp_path / "new", rig.head.clock.time())
    for folder in ("old", "new"):
        rig.head.close()
        rig.head = VirtualHead(rig.network, tmp_path / folder, broker=rig.head.broker)
        assert [rig.report(marks=packets.ASKS) for _ in range(4)][-1] == "clear"
        assert len(rig.received) == 2
    rig.head.close()


def test_a_second_set_of_rules_that_the_head_has_forgotten_does_not_make_a_node_unknown(chirpstack):
    rig = Rig(chirpstack)
    rig.tick()
    assert rig.report() == "clear"
    rig.rule_id += 1
    assert rig.report() == "clear"
    decisions = [rig.report() for _ in range(rig.network.site.node_timeout_ticks("tank"))]
    assert decisions[-1] == "unknown"


def test_warnings_of_airtime_and_of_another_spreading_factor(chirpstack):
    rig = Rig(replace(chirpstack, airtime_seconds_a_day=1))

    def kinds_after(reports, **settings):
        for _ in range(reports):
            rig.report(**settings)
        rig.tick()
        return [one["kind"] for one in rig.status()["warnings"]]

    assert kinds_after(2) == []
    assert kinds_after(4, spreading_factor=10) == ["airtime", "spreading_factor"]
    rig.head.clock.wall_offset += 90_000
    assert kinds_after(1) == []


def with_other_rules(network):
    changed = dataclasses.replace(
        network, rules=tuple(replace(one, high=one.high + 10) for one in network.rules)
    )
    return changed, node_rules(changed.site, changed.rules)["tank"].id


def push(rig, network):
    content = Bundle.of(network).content()
    digest, part = hashlib.sha256(content).hexdigest(), base64.b64encode(content).decode()
    rig.head.ask("push", digest=digest, size=len(content), offset=0, part=part)


def test_a_node_that_still_holds_both_sets_of_rules_stays_known_after_a_restart(chirpstack, tmp_path):
    rig = Rig(chirpstack, tmp_path)
    first, old_id = rig.network, rig.rule_id
    rig.report()
    changed, new_id = with_other_rules(first)
    push(rig, changed)
    rig.network, rig.rule_id = changed, new_id
    for _ in range(20):
        rig.report()
    assert rig.head.cluster.staging is None
    rig.head.close()
    rig.head = VirtualHead(first, tmp_path, broker=rig.head.broker)
    assert rig.report() == "clear"
    rig.rule_id = old_id
    assert rig.report() == "clear"
    rig.head.close()


def test_a_node_that_says_it_is_in_safe_mode_is_unknown_at_once(chirpstack):
    rig, progress = Rig(chirpstack), checksum(b"")
    decisions = [rig.report()]
    for safe_mode in (False, True):
        status = pack_status({"safe_mode": safe_mode}, 40)
        rig.uplink(packets.STATUS_PORT, bytes([len(progress)]) + progress + status)
        decisions.append(rig.tick())
    assert [*decisions, rig.report()] == ["clear", "clear", "unknown", "clear"]


def test_a_node_that_is_flashed_with_the_staged_bundle_leaves_no_clear_behind(chirpstack):
    rig = Rig(chirpstack)
    assert rig.report() == "clear"
    changed, rig.rule_id = with_other_rules(rig.network)
    push(rig, changed)
    rig.boot += 1
    assert rig.report(KNOWN | BIT) == "unknown"
    assert rig.status()["broker_problems"] == []


def test_a_restart_on_other_rules_says_at_once_that_the_node_lacks_them(chirpstack, tmp_path, caplog):
    rig = Rig(chirpstack, tmp_path)
    rig.report()
    rig.head.close()
    changed, rig.rule_id = with_other_rules(rig.network)
    rig.head = VirtualHead(changed, tmp_path, broker=rig.head.broker)
    rig.head.tick()
    (problem,) = rig.status()["broker_problems"]
    assert "Node tank was last heard on other rules" in problem and problem in caplog.text
    rig.report()
    assert rig.status()["broker_problems"] == []
    rig.head.close()
