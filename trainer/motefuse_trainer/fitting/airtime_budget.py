"""Keeping each LoRaWAN node within its airtime, and its reports within a packet."""

import dataclasses
import math
from collections.abc import Mapping

from msgspec.structs import replace

from motefuse.durations import duration
from motefuse.errors import MotefuseError
from motefuse.lorawan.heartbeat_airtime import every_tick_seconds_a_day
from motefuse.lorawan.link_settings import link_settings
from motefuse.network import Network
from motefuse.rules import Rule, check_report_size
from motefuse.site.schema import MAX_TICKS, Site
from motefuse_node.lorawan.packets import most_report_bytes
from motefuse_node.rule.counts import FEATURE_LIMIT
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.progress import OnMessage
from motefuse_trainer.replay.airtime import nodes_within

FITTED_SHARE = 0.85  # of the budget; the rest is for joins, for pushes, and for data that is unlike the log
_HEARTBEAT_SHARE = 0.5  # of the fitted airtime, at most; news needs the rest, as it is repeated
# At each level a node's steps and hold times are this many times those of the level before.
_LEVEL_FACTOR, _FIRST_LEVEL, _LAST_LEVEL = 1.2, 4, 128


def with_airtime_heartbeats(site: Site, is_default: bool, on_note: OnMessage) -> Site:
    """Lengthen each LoRaWAN node's heartbeat as its airtime needs, unless the user set it.

    `is_default` says that the user did not set the site's own heartbeat.
    """
    for node in site.modems():
        link, every_tick_seconds = site.node_link(node), every_tick_seconds_a_day(site, node)
        assert site.lorawan is not None and link is not None
        allowed_seconds = FITTED_SHARE * site.lorawan.airtime_seconds_a_day
        needed = min(MAX_TICKS, math.ceil(every_tick_seconds / (_HEARTBEAT_SHARE * allowed_seconds)))
        ticks = max(site.node_heartbeat_ticks(node), link.slot_ticks)
        if is_default and not site.nodes[node].heartbeat_ticks and ticks < needed:
            site = replace(site, nodes=site.nodes | {node: replace(site.nodes[node], heartbeat_ticks=needed)})
            on_note(
                f"To fit its airtime, node {node} has a heartbeat of {duration(needed * site.period_seconds)}"
                f", so its death can take {duration(site.node_timeout_ticks(node) * site.period_seconds)} to "
                "notice."
            )
        elif every_tick_seconds / ticks >= allowed_seconds:
            raise MotefuseError(
                f"The heartbeats of node {node} alone take about {every_tick_seconds / ticks:,.0f} s of "
                f"airtime a day, and {_budget_text(site)}. Remove heartbeat_ticks from the site file, or set "
                f"the node's to {needed}, or give it a lower spreading_factor."
            )
    return site


def check_packets(site: Site, value_bits: int) -> None:
    """Raise MotefuseError if a LoRaWAN node's reports would not fit in a packet with values this wide."""
    for node, channels in site.node_channels().items():
        if link := site.node_link(node):
            check_report_size(node, link, len(channels), value_bits)


def has_room(site: Site, node: str, value_bits: int, more_channels: int) -> bool:
    """Whether a node can take more channels with no longer a slot, and still fit a report in a packet."""
    if site.lorawan is None or (link := site.node_link(node)) is None:
        return True
    count = len(site.node_channels()[node]) + more_channels
    grown = link_settings(site.lorawan, site.modems()[node], site.period_seconds, count)
    return grown.slot_ticks == link.slot_ticks and most_report_bytes(count, value_bits) <= grown.packet_bytes


def within_airtime(network: Network, dataset: Dataset, must_fit: bool = True) -> Network:
    """Widen the steps, or lengthen the hold times, of each LoRaWAN node by as little as its airtime needs.

    A node that no change can fit is refused or, without `must_fit`, left at its quietest.
    """
    site = network.site
    if site.lorawan is None:
        return network
    allowed_seconds = FITTED_SHARE * site.lorawan.airtime_seconds_a_day
    recordings = [dataset.counts[:, part] for part in dataset.recordings]
    # The level doubles until the node fits, and then the gap between these two is halved.
    too_low, enough = dict.fromkeys(site.modems(), -1), dict[str, int]()
    trying = dict.fromkeys(site.modems(), 0)
    while trying:
        fitting = nodes_within(site, _at_levels(network, trying), recordings, list(trying), allowed_seconds)
        for node, level in list(trying.items()):
            (enough if node in fitting else too_low)[node] = level
            if too_low[node] == _LAST_LEVEL:
                if must_fit:
                    raise _cannot_fit(site, node)
                enough[node] = _LAST_LEVEL
            if node not in enough:
                trying[node] = max(_FIRST_LEVEL, 2 * level)
            elif enough[node] - too_low[node] > 1:
                trying[node] = (enough[node] + too_low[node]) // 2
            else:
                del trying[node]
    return dataclasses.replace(network, rules=_at_levels(network, enough))


def _at_levels(network: Network, levels: Mapping[str, int]) -> tuple[Rule, ...]:
    channels = network.site.channels.values()
    return tuple(
        _quieter(rule, _LEVEL_FACTOR ** levels.get(channel.node, 0))
        for channel, rule in zip(channels, network.rules, strict=True)
    )


def _quieter(rule: Rule, factor: float) -> Rule:
    if rule.sends_value:
        return replace(rule, step=min(FEATURE_LIMIT, round((rule.step + 1) * factor) - 1))
    return replace(rule, hold_ticks=min(MAX_TICKS, round((rule.hold_ticks + 1) * factor) - 1))


def _budget_text(site: Site) -> str:
    assert site.lorawan is not None
    budget = site.lorawan.airtime_seconds_a_day
    return f"training may use {FITTED_SHARE * budget:.3g} s of the budget of {budget:g} s"


def _cannot_fit(site: Site, node: str) -> MotefuseError:
    return MotefuseError(
        f"Node {node} needs too much airtime for its heartbeat, limits, guards and failed reads alone: "
        f"{_budget_text(site)} a day. Give it a lower spreading_factor or a longer heartbeat_ticks or, on a "
        "network of your own, raise airtime_seconds_a_day under [lorawan]."
    )
