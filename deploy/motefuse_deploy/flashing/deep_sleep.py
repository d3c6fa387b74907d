"""Whether a sleeping node's state fits in the real-time clock's memory, as a deep sleep needs."""

from motefuse.network import Network
from motefuse.site.default_nodes import with_nodes
from motefuse.site.schema import Node, Site
from motefuse.site.sleeping import most_channels, most_recorder_ticks
from motefuse_node.sleep.costs import deep_sleep_pays


def light_sleep_warning(node: str, site: Site, network: Network | None) -> str | None:
    """What to tell the user, if the node would gain by a deep sleep and may have no room for one."""
    if not site.nodes.get(node, Node()).sleep:
        return None
    timing = with_nodes(network.site if network else site)
    places = timing.node_channels()[node]
    if not deep_sleep_pays(round(timing.period_seconds * 1000), len(places)):
        return None
    # With no bundle yet, expect evidence, which training gives by default.
    has_evidence = network is None or any(network.rules[place].evidence is not None for place in places)
    if len(places) > (fitting := most_channels(has_evidence)):
        return (
            f"Node {node} has {len(places)} channels, and a deep sleep has room for {fitting} of them. "
            "Expect a light sleep, which saves less, unless you split the node."
        )
    if timing.node_recorder_ticks(node) > (most_ticks := most_recorder_ticks(timing, node, has_evidence)):
        return (
            f"A deep sleep has room for {most_ticks} ticks of node {node}'s flight recorder. Expect a light "
            f"sleep, which saves less, unless you lower recorder_ticks under [nodes.{node}] and train again."
        )
    return None
