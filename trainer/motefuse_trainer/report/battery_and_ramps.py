"""Estimates for the report: each node's battery life, and the slowest ramp that each channel catches."""

from dataclasses import dataclass

from motefuse.description import amount
from motefuse.durations import duration
from motefuse.features import feature_of
from motefuse.network import Network
from motefuse.rules import Rule
from motefuse.site.schema import Channel
from motefuse_node.rule.counts import FEATURE_LIMIT

BATTERY_MAH = 2000
SLEEP_MA = 0.02
SAMPLE_MA, SAMPLE_SECONDS = 30, 0.2
MESSAGE_MA, MESSAGE_SECONDS = 120, 3.0
_DAY = 86_400

ASSUMPTIONS = (
    f"Battery life is an estimate, not a measurement. It assumes {BATTERY_MAH:,} mAh and a board that sleeps "
    f"at {SLEEP_MA * 1000:g} µA, wakes for {SAMPLE_SECONDS:g} s at {SAMPLE_MA} mA in each tick, and takes "
    f"{MESSAGE_SECONDS:g} s at {MESSAGE_MA} mA to join Wi-Fi and send each message. It leaves out the "
    "sensors' own current and the battery's self-discharge."
)


@dataclass(frozen=True)
class NodeCosts:
    messages_a_day: float
    noticed_within: str
    battery: str
    battery_sending_all: str


def node_costs(network: Network, node: str, messages_a_day: float) -> NodeCosts:
    site = network.site
    samples = _DAY / site.period_seconds

    def life(messages: float) -> str:
        milliamp_seconds = SLEEP_MA * _DAY + min(_DAY, samples * SAMPLE_SECONDS) * SAMPLE_MA
        milliamp_seconds += min(_DAY, messages * MESSAGE_SECONDS) * MESSAGE_MA
        return duration(BATTERY_MAH * 3600 / milliamp_seconds * _DAY)

    noticed = (site.node_heartbeat_ticks(node) + site.grace_ticks) * site.period_seconds
    return NodeCosts(messages_a_day, duration(noticed), life(messages_a_day), life(samples))


def slowest_ramp(rule: Rule, channel: Channel, period_seconds: float) -> str:
    ticks_a_day = _DAY / period_seconds
    ways = []
    if rule.can_fire and not feature_of(rule).follows_drift:
        ways.append("The rule sees the level, so it follows a ramp of any speed.")
    elif rule.can_fire:
        speed = feature_of(rule).slowest_ramp(rule) * ticks_a_day / 24
        ways.append(f"The baseline hides ramps slower than {_roughly(speed, channel)} an hour.")
    if rule.guard_width < FEATURE_LIMIT:
        drift = _roughly(rule.drift_counts / rule.drift_ticks * ticks_a_day, channel)
        ways.append(
            f"The guard catches any faster than {drift} a day, once it has gained "
            f"{amount(rule.guard_width, channel)} on that."
        )
    return " ".join(ways) or "None is caught."


def _roughly(counts: float, channel: Channel) -> str:
    return amount(float(f"{counts:.2g}"), channel)
