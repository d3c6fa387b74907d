"""Whether a sleeping node's state fits in the real-time clock's memory, as a deep sleep needs."""

from motefuse.network import Network
from motefuse.site.schema import Node, Site, with_nodes
from motefuse_node.config import RTC_BYTES
from motefuse_node.recorder import READING_BYTES

# A snapshot is text, so its size depends on the readings. These allow for readings of millions of counts.
_NODE_BYTES = 380
_CHANNEL_BYTES, _EVIDENCE_CHANNEL_BYTES = 135, 395  # without the channel's name


def light_sleep_warning(node: str, site: Site, network: Network | None) -> str | None:
    """What to tell the user, if the node is to sleep and may be unable to sleep deeply."""
    if not site.nodes.get(node, Node()).sleep:
        return None
    timing = with_nodes(network.site if network else site)
    names, places = list(timing.channels), timing.node_channels()[node]
    free_bytes = RTC_BYTES - _NODE_BYTES
    for fitting, place in enumerate(places):
        # With no bundle yet, expect evidence, which training gives by default.
        has_evidence = network is None or network.rules[place].evidence is not None
        free_bytes -= len(names[place].encode()) + (
            _EVIDENCE_CHANNEL_BYTES if has_evidence else _CHANNEL_BYTES
        )
        if free_bytes < 0:
            return (
                f"Node {node} has {len(places)} channels, and a deep sleep has room for {fitting} of them. "
                "Expect a light sleep, which saves far less, unless you split the node."
            )
    sensors = sum(not timing.channels[names[place]].sum for place in places)
    # The recorder's readings are stored as text, which takes 4 bytes for every 3.
    most_ticks = free_bytes * 3 // (4 * READING_BYTES * sensors)
    if timing.node_recorder_ticks(node) > most_ticks:
        return (
            f"A deep sleep has room for {most_ticks} ticks of node {node}'s flight recorder. Expect a light "
            f"sleep, which saves far less, unless you lower recorder_ticks under [nodes.{node}] and "
            "train again."
        )
    return None
