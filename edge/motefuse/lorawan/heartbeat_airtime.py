"""The airtime that a LoRaWAN node's heartbeats take, which the site alone decides."""

import math

from motefuse.lorawan.regions import airtime_seconds
from motefuse.site.schema import Site

_HEADER_BYTES, _CHANNEL_BYTES = 12, 3  # roughly; a channel has its word and its reading


def every_tick_seconds_a_day(site: Site, node: str) -> float:
    """The airtime of a heartbeat in every tick. Each channel of the site must have its node."""
    link = site.node_link(node)
    assert site.lorawan is not None and link is not None
    payload_bytes = min(link.packet_bytes, _HEADER_BYTES + _CHANNEL_BYTES * len(site.node_channels()[node]))
    spreading_factor = site.lorawan.spreading_factor_of(site.modems()[node])
    return airtime_seconds(payload_bytes, spreading_factor) * 86_400 / site.period_seconds


def airtime_warning(site: Site, node: str) -> str:
    """What to tell the user if a node's heartbeats alone are over its budget, and otherwise nothing."""
    if site.lorawan is None or (link := site.node_link(node)) is None:
        return ""
    every_tick_seconds, budget = every_tick_seconds_a_day(site, node), site.lorawan.airtime_seconds_a_day
    seconds = every_tick_seconds / max(site.node_heartbeat_ticks(node), link.slot_ticks)
    if seconds <= budget:
        return ""
    return (
        f"The heartbeats of node {node} alone take about {seconds:,.0f} s of airtime a day, and [lorawan] "
        f"allows {budget:g} s. Give the node heartbeat_ticks = {math.ceil(2 * every_tick_seconds / budget)}, "
        "which leaves half for its alarms, or a lower spreading_factor."
    )
