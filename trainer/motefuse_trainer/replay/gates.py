"""The same LSTM behind wider or narrower gates."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from motefuse.models.slstm import VALUE_LIMIT
from motefuse.network import Network
from motefuse_node.rule import FEATURE_LIMIT


def scale_gates(network: Network, steps: float, thresholds: float) -> Network:
    """With the nodes' steps and the head's thresholds multiplied by these. 0 opens a gate wholly."""
    rules = tuple(
        structs.replace(rule, step=min(int(rule.step * steps), FEATURE_LIMIT - 1)) for rule in network.rules
    )
    scaled = np.minimum(network.tables["thresholds"] * thresholds, 2 * VALUE_LIMIT).astype(np.int32)
    return replace(network, rules=rules, tables=network.tables | {"thresholds": scaled}, graph=b"")
