"""A small network whose every decision can be worked out by hand."""

import numpy as np

from motefuse.alarm_policy import Policy
from motefuse.network import Network
from motefuse.rules import Rule, node_rules
from motefuse.site.schema import Channel, Site
from motefuse_node import frame

TANK_AND_PIPE = {"ph": "tank", "chlorine": "tank", "flow": "pipe"}


def hand_network(nodes=TANK_AND_PIPE, high=100, **site_settings):
    """A reading above 10 sets a bit, and any bit is an alarm at 0.9; no bit is clear at 0.01.

    Above 50 is a hard limit, and above 1,000 is invalid. `nodes` gives each channel's node.
    """
    channels = {name: Channel(node=node, resolution=0.1) for name, node in nodes.items()}
    site = Site(
        **{"period_seconds": 1, "heartbeat_ticks": 10, "grace_ticks": 2} | site_settings, channels=channels
    )
    tables = {
        "weights": np.tile(np.int32([0, 32]), (len(nodes), 1)),
        "bias": np.int32([0]),
        "sigmoid": np.int32([100, 9000]),
    }
    rules = (Rule(high=high, limit_high=500, valid_high=10_000),) * len(nodes)
    return Network(site, rules, "logistic", tables, Policy(high=5000, low=4000, reliance=[0] * len(nodes)))


def report(network, node, *words, boot=0, sequence=0):
    rules = node_rules(network.site, network.rules)[node]
    table = [channel.rule for channel in rules.channels]
    content = bytearray(frame.frame_bytes(table))
    frame.encode(content, rules.id, boot, sequence, table, [[word] for word in words])
    return bytes(content)
