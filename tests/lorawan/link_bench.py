"""A real node and a real cluster, joined by a modem in memory, in virtual time."""

import dataclasses
import json
import random

import msgspec
import numpy as np
from msgspec.structs import replace

from hand_network import hand_network
from memory_node import Clock, Files
from motefuse.bundle import Bundle
from motefuse.evidence_rule import Evidence
from motefuse.head.detection.cluster_group import ClusterGroup
from motefuse.limits_bundle import limits_bundle
from motefuse.lorawan.node_link import NodeLink
from motefuse.rules import Rule, node_rules
from motefuse.site.lorawan import Lorawan, Modem
from motefuse.site.schema import Channel, Node
from motefuse_node.flash_files import RULES
from motefuse_node.lorawan.node import LorawanNode
from motefuse_node.persistence import Persistence
from motefuse_node.rule.counts import FRACTION_BITS
from motefuse_node.rule.evidence import NAT, READING
from motefuse_node.rule.fields import EVIDENCE
from motefuse_node.sleep.snapshot import decode, encode
from motefuse_trainer.replay.network import Nodes
from motefuse_trainer.replay.traffic import node_traffic


def radio_network(kind="bits", period_seconds=60, names="ab", high=100, **network_settings):
    """Readings above 10 are an alarm, and above 50 are past a limit. Those above 1,000 are invalid."""
    network = hand_network(
        dict.fromkeys(names, "n"),
        high,
        period_seconds=period_seconds,
        heartbeat_ticks=60,
        lorawan=Lorawan(server="chirpstack", application="a", region="EU868", **network_settings),
    )
    site = replace(network.site, nodes={"n": Node(lorawan=Modem(dev_eui="0" * 16, tx=0, rx=1))})
    if kind == "limits":
        channel = Channel(node="n", resolution=0.1, alarm_above=10, valid_max=1000)
        return limits_bundle(replace(site, channels=dict.fromkeys(names, channel))).network
    if kind == "bits":
        return dataclasses.replace(network, site=site)
    steps = [(10, NAT // 8), (high, 5 * NAT), (3 * high, 5 * NAT)]
    evidence = Evidence(thresholds=tuple((READING, at << FRACTION_BITS, weight) for at, weight in steps))
    rule = Rule(sends_value=True, feature=EVIDENCE, step=NAT, evidence=evidence, valid_high=10_000)
    tables = {"bias": np.int32([0]), "sigmoid": np.int32([100] * NAT + [9000])}  # an alarm from 4 nats
    return dataclasses.replace(
        network, site=site, rules=(rule,) * len(names), model="evidence", tables=tables
    )


class MemoryModem:
    ready, busy, problem = True, False, None

    def __init__(self):
        self.packet, self.rejoins = None, 0

    def attach(self, listener):
        self.listener = listener

    def send(self, port, payload):
        assert self.packet is None
        self.packet = (port, payload)

    def rejoin(self):
        self.rejoins += 1

    def serve(self, timeout_ms):
        pass


class Bench:
    """Each of `copies()` is the delay in ticks of one copy of an uplink."""

    def __init__(self, network, loss=0.0, seed=0, has_rules=True):
        self.network, self.site, self.loss, self.random = network, network.site, loss, random.Random(seed)
        self.readings = dict.fromkeys(self.site.channels, 0.0)
        self.files, self.modem, self.refuses = Files(), MemoryModem(), False
        if has_rules:
            self.files[RULES] = msgspec.json.encode(node_rules(self.site, network.rules)["n"])
        self.group = ClusterGroup({"main": Bundle.of(network)})
        self.cluster = self.group.by_name["main"]
        self.link = NodeLink(self.site, "n")
        self.link.want_rules(self.cluster.node_rules()["n"])
        self.ticks, self.queued, self.on_the_way = 0, None, []
        self.packets, self.downlink_ticks, self.statuses, self.decisions = [], [], [], []
        self.copies = lambda: [0] if self.random.random() >= self.loss else []
        self.boot(1)

    def boot(self, boot, snapshot=None):
        sensors = {name: lambda name=name: self.readings[name] for name in self.readings}
        period_ms, link = round(1000 * self.site.period_seconds), self.site.node_link("n")
        self.node = LorawanNode(lambda: self.modem, sensors, boot, period_ms, link, self.files, Clock(), str)
        self.persistence = Persistence(self.node, self.files)
        self.persistence.restore(snapshot)
        self.node.transport.serve(0)

    def sleep_deeply(self):
        self.boot(0, decode(encode(self.persistence.snapshot())))

    def run(self, ticks, **readings):
        """Returns the decisions."""
        self.readings |= readings
        for _ in range(ticks):
            self.node.tick()
            self._transmit()
            self.persistence.after_step(True, 0)
            self.persistence.save_unconfirmed()
            for _, port, payload in [one for one in self.on_the_way if one[0] == self.ticks]:
                self._take(port, payload)
            self.on_the_way = [one for one in self.on_the_way if one[0] > self.ticks]
            self.group.tick(True)
            self.decisions.append(self.cluster.running.decision)
            self.ticks += 1
        return self.decisions[-ticks:]

    def _transmit(self):
        packet, self.modem.packet = self.modem.packet, None
        if packet and not self.refuses:
            self.packets.append((self.ticks, *packet))
            delays = self.copies()
            self.on_the_way += [(self.ticks + delay, *packet) for delay in delays]
            if delays and self.queued:
                if self.random.random() >= self.loss:
                    self.node.on_downlink(*self.queued, -100)
                self.queued = None
        if packet:
            self.node.on_sent(not self.refuses)

    def _take(self, port, payload):
        now = self.ticks * self.site.period_seconds
        report, status = self.link.take_uplink(port, payload, now)
        if status:
            self.statuses.append(json.loads(status))
        if report and (receipt := self.cluster.take_report("n", report).receipt):
            self.link.take_receipt(*receipt)
        if downlink := self.link.next_downlink(now):
            self.queued = downlink
            self.downlink_ticks.append(self.ticks)


def site_traffic(site, rules, counts, loss=0.0, seed=0):
    """Each LoRaWAN node's traffic, as the trainer counts it."""
    reports = np.concatenate([block for _, block, _ in Nodes(site, rules).run(counts)])
    return {node: node_traffic(site, rules, node, counts, reports, loss, seed) for node in site.modems()}
