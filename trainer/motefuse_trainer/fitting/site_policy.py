"""The alarm policy that a site file asks for, in place of a fitted one."""

import dataclasses
import math

from msgspec.structs import replace

from motefuse.codes import CERTAIN
from motefuse.errors import MotefuseError
from motefuse.models import MODELS, model_class
from motefuse.network import Network
from motefuse_node.rule.counts import COUNT_LIMIT


def with_site_policy(network: Network) -> Network:
    site, rules = network.site, list(network.rules)
    if (wanted := site.policy) is None:
        return network
    policy = replace(
        network.policy,
        high=max(round(wanted.alarm_at * CERTAIN), round(wanted.clear_at * CERTAIN) + 1),
        low=round(wanted.clear_at * CERTAIN),
        confirm_ticks=max(1, site.ticks(wanted.confirm_seconds)),
        clear_ticks=max(1, site.ticks(wanted.clear_seconds)),
    )
    if wanted.confirm_above is not None:
        if not network.model_class.separates_classes:
            raise MotefuseError(
                f"confirm_channel needs a model that takes readings ({' or '.join(_value_models())}), "
                f"not {network.model}."
            )
        position = list(site.channels).index(wanted.confirm_channel)
        level = wanted.confirm_above / site.channels[wanted.confirm_channel].resolution
        above = max(-COUNT_LIMIT, min(COUNT_LIMIT, math.floor(level + 1e-6)))
        policy = replace(policy, confirm_channel=position, confirm_above=above)
        # The head compares the last value sent, which must not lag the level by much.
        margin = abs(above - rules[position].guard_home) // 20
        rules[position] = replace(rules[position], step=min(rules[position].step, margin))
    return dataclasses.replace(network, policy=policy, rules=tuple(rules))


def _value_models() -> list[str]:
    return [name for name, entry in MODELS.items() if entry.trainable and model_class(name).separates_classes]
