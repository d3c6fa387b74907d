"""The packets of a LoRaWAN node over a timeline: the firmware's schedule against the head's end of the link.

Only the ticks in which a packet goes out are run, so this is quick enough to fit a design to its airtime.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from motefuse.arrays import Ints
from motefuse.codes import OFF, SILENT
from motefuse.head.detection.history import History
from motefuse.head.detection.report import decode_report
from motefuse.lorawan.node_link import NodeLink
from motefuse.lorawan.regions import airtime_seconds
from motefuse.rules import Rule, node_rules, rule_table
from motefuse.site.schema import Site
from motefuse_node import VERSION, frame
from motefuse_node.lorawan.rules_progress import CHECKSUM_BYTES
from motefuse_node.lorawan.schedule import Schedule
from motefuse_node.lorawan.status import pack_status
from motefuse_node.rule.counts import FAILED

_DAY_SECONDS = 86_400


@dataclass
class Traffic:
    """Ticks are the timeline's, from 0."""

    days: float
    reports: int = 0  # that the rule made
    packet_ticks: list[int] = field(default_factory=list)
    packet_seconds: list[float] = field(default_factory=list)  # each packet's airtime
    downlinks: int = 0
    arrived: list[tuple[int, bytes]] = field(default_factory=list)  # what the router gets, in format 2

    @property
    def packets_a_day(self) -> float:
        return len(self.packet_ticks) / self.days

    @property
    def airtime_seconds_a_day(self) -> float:
        return sum(self.packet_seconds) / self.days

    @property
    def downlinks_a_day(self) -> float:
        return self.downlinks / self.days


def node_traffic(
    site: Site,
    rules: Sequence[Rule],
    node: str,
    counts: Ints,
    reports: Ints,
    loss: float = 0.0,
    seed: int = 0,
    most_seconds: float = math.inf,
) -> Traffic:
    """`reports` are the blocks of `Nodes.run`, joined. Uplinks and downlinks are each lost with `loss`.

    A downlink reaches the node after the next uplink that arrives. `days` leaves out the node's outages.
    The run stops early once its airtime is past `most_seconds`.
    """
    channels = site.node_channels()[node]
    running = np.flatnonzero((counts[channels] > OFF).any(axis=0))
    run = _Run(site, rules, node, counts, loss, seed)
    run.traffic.days = max(1, len(running)) * site.period_seconds / _DAY_SECONDS
    slots = running[running % run.schedule.slot_ticks == 0]
    report_ticks = np.flatnonzero(reports[:, channels[0]] != SILENT)
    report_slots = np.searchsorted(slots, report_ticks).tolist()
    place = 0  # of the first slot that is still free
    for report_slot, words in zip(
        [*report_slots, len(slots)], [*reports[report_ticks][:, channels].tolist(), None], strict=True
    ):
        while (place := max(place, int(slots.searchsorted(run.schedule.due_tick() - 1)))) < report_slot:
            run.send(int(slots[place]))
            place += 1
        if words is not None:
            run.send(int(slots[report_slot]), words)
        place = report_slot + 1
        if run.seconds > most_seconds:
            break
    return run.traffic


class _Run:
    def __init__(
        self, site: Site, rules: Sequence[Rule], node: str, counts: Ints, loss: float, seed: int
    ) -> None:
        own, channels = node_rules(site, rules)[node], site.node_channels()[node]
        assert own.link is not None and site.lorawan is not None
        self.traffic, self.seconds = Traffic(0.0), 0.0
        self.schedule = Schedule(0, own.link, own.period_ms)
        self.schedule.use_link(own.link, own.period_ms, own.heartbeat_ticks)
        self.schedule.use_rules([own.id])
        self._sender = self.schedule.sender(self.schedule.backlogs[0])
        self._rules = rule_table(rules)[channels].tolist()
        self._words = [0] * len(channels)
        measured = [place for place, one in enumerate(own.channels) if not one.sum]
        self._measured_rules = [self._rules[place] for place in measured]
        self._counts = counts[[channels[place] for place in measured]]
        self._head, self._history, self._queued = NodeLink(site, node), History(), b""
        self._node, self._period_seconds = node, site.period_seconds
        self._timeout_ticks = site.node_timeout_ticks(node)
        self._spreading_factor = site.lorawan.spreading_factor_of(site.modems()[node])
        self._loss, self._random = loss, random.Random(f"{seed} {node}")

    def send(self, tick: int, words: list[int] | None = None) -> None:
        schedule, traffic = self.schedule, self.traffic
        schedule.tick = tick + 1
        if words is not None:
            packed = bytearray(frame.words_bytes(self._rules))
            frame.encode_words(packed, self._rules, [[word] for word in words])
            self._sender.take_report(schedule.tick, bytes(packed), self._rules, self._words, words)
            self._words = words
            traffic.reports += 1
        port, payload = schedule.next_packet(self)
        traffic.packet_ticks.append(tick)
        traffic.packet_seconds.append(airtime_seconds(len(payload), self._spreading_factor))
        self.seconds += traffic.packet_seconds[-1]
        if self._random.random() >= self._loss:
            self._deliver(tick, port, payload)

    def packed_readings(self, place: int) -> bytes:
        each = zip(self._measured_rules, self._counts[:, self.schedule.tick - 1].tolist(), strict=True)
        return frame.encode_readings(
            (rule, 1.0, counts if counts > FAILED else None) for rule, counts in each
        )

    def packed_status(self, room: int) -> bytes:
        """As long as that of a healthy node on a battery."""
        status = {"firmware": VERSION, "rules": 0, "battery_volts": 0, "signal_dbm": 0, "free_bytes": 0}
        return pack_status(status, room)

    def rules_progress(self) -> bytes:
        return bytes(CHECKSUM_BYTES)

    def _deliver(self, tick: int, port: int, payload: bytes) -> None:
        if self._queued and self._random.random() >= self._loss:
            self.schedule.take_downlink(self._queued)
        now = tick * self._period_seconds
        if report := self._head.take_uplink(port, payload, now).report:
            self.traffic.arrived.append((tick, report))
            if receipt := self._history.take(self._node, decode_report(report), tick, self._timeout_ticks):
                self._head.take_receipt(*receipt)
        downlink = self._head.next_downlink(now)
        self._queued = downlink.payload if downlink else b""
        self.traffic.downlinks += downlink is not None
