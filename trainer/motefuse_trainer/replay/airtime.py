"""The airtime that a LoRaWAN node uses in a day of steady running, at the loss that its site expects."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from motefuse.arrays import Floats, Ints
from motefuse.codes import OFF, SILENT
from motefuse.lorawan.regions import airtime_seconds
from motefuse.rules import Rule
from motefuse.site.schema import Site
from motefuse_node.rule.warm_up import WARM_UP_READINGS
from motefuse_trainer.replay.network import Nodes
from motefuse_trainer.replay.traffic import node_traffic

_DAY_SECONDS = 86_400
_READING_BYTES = 2
_START_SLOTS = 8  # in which a node that has just started sends its statuses, and repeats its first reports


@dataclass(frozen=True)
class Airtime:
    seconds_a_day: float
    packets_a_day: float
    downlinks_a_day: float


def packet_seconds(site: Site, node: str, payload_bytes: int) -> float:
    assert site.lorawan is not None
    return airtime_seconds(payload_bytes, site.lorawan.spreading_factor_of(site.modems()[node]))


def every_reading_seconds_a_day(site: Site, node: str) -> float:
    """The airtime of one packet in each tick, with two bytes for each reading and nothing else."""
    readings = sum(channel.node == node for channel in site.measured_channels().values())
    return packet_seconds(site, node, _READING_BYTES * readings) * _DAY_SECONDS / site.period_seconds


def site_airtime(site: Site, rules: Sequence[Rule], recordings: Sequence[Ints]) -> dict[str, Airtime]:
    """Each LoRaWAN node's, over the counts of some recordings."""
    return _count(site, rules, recordings, dict.fromkeys(site.modems(), math.inf))


def nodes_within(
    site: Site, rules: Sequence[Rule], recordings: Sequence[Ints], nodes: Sequence[str], seconds_a_day: float
) -> set[str]:
    """Those of the nodes that use no more airtime than this. A node's count stops once it is past that."""
    counted = _count(site, rules, recordings, dict.fromkeys(nodes, seconds_a_day))
    return {node for node, airtime in counted.items() if airtime.seconds_a_day <= seconds_a_day}


def _count(
    site: Site, rules: Sequence[Rule], recordings: Sequence[Ints], most_seconds_a_day: Mapping[str, float]
) -> dict[str, Airtime]:
    if not most_seconds_a_day:
        return {}
    channels = site.node_channels()
    totals, days = {node: np.zeros(3) for node in most_seconds_a_day}, {}
    for node in totals:
        ticks = sum(int((counts[channels[node]] > OFF).any(axis=0).sum()) for counts in recordings)
        days[node] = max(1, ticks) * site.period_seconds / _DAY_SECONDS
    for seed, counts in enumerate(recordings):
        reports = np.concatenate([block for _, block, _ in Nodes(site, rules).run(counts)])
        for node, total in totals.items():
            if (seconds_left := most_seconds_a_day[node] * days[node] - total[0]) >= 0:
                total += _steady_totals(site, rules, node, counts, reports, seed, seconds_left)
    return {node: Airtime(*(total / days[node]).tolist()) for node, total in totals.items()}


def _steady_totals(
    site: Site, rules: Sequence[Rule], node: str, counts: Ints, reports: Ints, seed: int, most_seconds: float
) -> Floats:
    """One recording's airtime, packets and downlinks.

    A node starts once, however many recordings a log has and however short they are. So the packets of the
    start are left out, and the time after the last report pays its share of a heartbeat.
    """
    channels, link = site.node_channels()[node], site.node_link(node)
    assert site.lorawan is not None and link is not None
    running = np.flatnonzero((counts[channels] > OFF).any(axis=0))
    report_ticks = np.flatnonzero(reports[:, channels[0]] != SILENT)
    if not report_ticks.size:
        return np.zeros(3)
    start_ticks = WARM_UP_READINGS + _START_SLOTS * link.slot_ticks
    most_start_seconds = (WARM_UP_READINGS + _START_SLOTS + 1) * packet_seconds(site, node, link.packet_bytes)
    traffic = node_traffic(
        site, rules, node, counts, reports, site.lorawan.loss, seed, most_seconds + most_start_seconds
    )
    steady = traffic.packet_seconds[bisect_left(traffic.packet_ticks, running[0] + start_ticks) :]
    last_report = min(bisect_left(traffic.packet_ticks, report_ticks[-1]), len(traffic.packet_ticks) - 1)
    heartbeat_ticks = max(site.node_heartbeat_ticks(node), link.slot_ticks)
    owed = np.count_nonzero(running > report_ticks[-1]) / heartbeat_ticks
    seconds = sum(steady) + owed * traffic.packet_seconds[last_report]
    return np.array([seconds, len(steady) + owed, traffic.downlinks])
