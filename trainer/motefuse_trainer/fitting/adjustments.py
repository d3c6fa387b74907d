"""Changes to a fitted network that need no new fit. The report scores them, and `tune` applies them."""

import dataclasses
import math

from msgspec.structs import replace

from motefuse.codes import CERTAIN
from motefuse.errors import MotefuseError
from motefuse.features import feature_of
from motefuse.network import Network
from motefuse.rules import Rule, check_rules_length
from motefuse.site.schema import MAX_TICKS, Node
from motefuse_node.rule.counts import FEATURE_LIMIT


def adjusted(
    network: Network, threshold: float | None, threshold_factor: float | None, message_factor: float | None
) -> Network:
    """Apply each setting that is given, after checking that it suits the model."""
    if not network.is_trained:
        raise MotefuseError("This bundle has only hard limits. Change them in its site file.")
    if not all(
        0 < value < math.inf for value in (threshold, threshold_factor, message_factor) if value is not None
    ):
        raise MotefuseError("A threshold or a factor must be a number above 0.")
    if threshold:
        if not network.model_class.gives_probability:
            raise MotefuseError(f"The {network.model} model gives no probability. Use --threshold-factor.")
        network = alarming_above(network, round(threshold * CERTAIN) - 1)
    if threshold_factor:
        if network.model_class.gives_probability:
            raise MotefuseError(f"The {network.model} model gives a probability. Use --threshold.")
        network = with_scaled_thresholds(network, threshold_factor)
    if message_factor:
        if message_factor < 1 and not can_send_more(network):
            raise MotefuseError(
                "A LoRaWAN node is fitted to its airtime, so a factor below 1 would change no node. To send "
                "more, raise airtime_seconds_a_day or lower the spreading_factor, and train again."
            )
        network = with_fewer_messages(network, message_factor)
    check_rules_length(network.site, network.rules)
    return network


def alarming_above(network: Network, low: int) -> Network:
    policy = network.policy
    return dataclasses.replace(
        network, policy=replace(policy, low=low, high=min(CERTAIN + 1, policy.high - policy.low + low))
    )


def with_scaled_thresholds(network: Network, reach: float) -> Network:
    def moved(rule: Rule, bound: int) -> int:
        home = feature_of(rule).usual_value(rule)
        far = round(home + (bound - home) * reach)
        return bound if abs(bound) > FEATURE_LIMIT else max(-FEATURE_LIMIT, min(FEATURE_LIMIT, far))

    rules = tuple(
        replace(rule, low=moved(rule, rule.low), high=moved(rule, rule.high)) for rule in network.rules
    )
    return dataclasses.replace(network, rules=rules)


def can_send_more(network: Network) -> bool:
    return bool(network.site.node_channels().keys() - network.site.modems().keys())


def with_fewer_messages(network: Network, factor: float) -> Network:
    """A factor below 1 leaves LoRaWAN nodes as they are, because they are fitted to their airtime."""
    site = network.site
    kept = site.modems() if factor < 1 else {}
    scaled = {at for at, one in enumerate(site.channels.values()) if one.node not in kept}
    scaled.intersection_update(network.columns)
    nodes = {
        node: replace(
            site.nodes.get(node, Node()),
            heartbeat_ticks=min(MAX_TICKS, max(1, round(site.node_heartbeat_ticks(node) * factor))),
        )
        for node in site.node_channels()
        if node not in kept
    }
    rules = tuple(
        replace(rule, step=min(FEATURE_LIMIT, int(rule.step * factor))) if at in scaled else rule
        for at, rule in enumerate(network.rules)
    )
    return dataclasses.replace(network, site=replace(site, nodes=site.nodes | nodes), rules=rules)
