"""Describes a bundle in words and in the sensors' own units, for `inspect` and the report."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from motefuse.bundle import Bundle
from motefuse.codes import CERTAIN
from motefuse.durations import duration
from motefuse.evidence_rule import Evidence
from motefuse.features import feature_of, signal_name
from motefuse.network import Network
from motefuse.rules import Rule
from motefuse.site.schema import Channel
from motefuse.site.sums import formula
from motefuse_node.rule.counts import COUNT_LIMIT, FEATURE_LIMIT, FRACTION_BITS
from motefuse_node.rule.evidence import BASELINE_SHIFTS, BOUND, MEAN_SHIFTS, NAT, SWING_SHIFT
from motefuse_node.rule.fields import ANGLE, TOTAL

_MOST_INFLUENCES = 4


@dataclass(frozen=True)
class ChannelDescription:
    node: str
    unit: str
    rule: str
    checks: str
    intervals: dict[str, list[tuple[float, float]]]  # by class, in the channel's unit; empty for most models
    evidence: list[str]  # what raises the channel's evidence most, if its rule has any
    weights: tuple[int, int] | None  # what its 0 and its 1 add to the sum, if the model is a sum of bits


@dataclass(frozen=True)
class Description:
    id: str
    model: str
    period_seconds: float
    dead_node_seconds: float
    classes: list[str]
    alarm_classes: list[str]
    policy: str
    channels: dict[str, ChannelDescription]
    threshold: str  # the policy in terms of the inputs, if the model is a sum that gives a probability


def describe(bundle: Bundle) -> Description:
    network = bundle.network
    site = network.site
    return Description(
        bundle.id,
        network.model,
        site.period_seconds,
        site.dead_node_seconds(),
        list(network.classes.names),
        [network.classes.names[position] for position in network.classes.alarms],
        _policy(network),
        {name: _describe_channel(network, at, one) for at, (name, one) in enumerate(site.channels.items())},
        _threshold(network),
    )


def _describe_channel(network: Network, position: int, channel: Channel) -> ChannelDescription:
    rule, period = network.rules[position], network.site.period_seconds
    is_used, evidence, weights = _affects_decision(network, position), [], None
    if rule.evidence and rule.can_fire and is_used:
        evidence = _evidence(rule.evidence, signal_name(rule), channel, period) + _boxes(network, position)
    if rule.can_fire:
        weights = network.model_class.bit_weights(network.tables, network.columns[position])
    return ChannelDescription(
        channel.node,
        channel.unit,
        _rule(rule, channel, period) if is_used else "only its checks count",
        _checks(rule, channel, period),
        {} if rule.evidence or position not in network.columns else _intervals(network, position, channel),
        evidence,
        weights,
    )


def amount(counts: float, channel: Channel) -> str:
    return f"{counts * channel.resolution:.7g} {channel.unit}".strip()


def _affects_decision(network: Network, position: int) -> bool:
    """False for a channel whose rule sends a bit that makes no difference to the decision."""
    if position not in network.columns:
        return False
    weights = network.model_class.bit_weights(network.tables, network.columns[position])
    return weights is None or weights[0] != weights[1] or not network.rules[position].can_fire


def _threshold(network: Network) -> str:
    policy, needed = network.policy, partial(network.model_class.sum_needed, network.tables)
    at_once, waiting = needed(policy.high), needed(policy.low + 1)
    if policy.confirm_channel >= 0 or not waiting or waiting == at_once:
        return at_once and f"alarm when {at_once}"
    wait = duration(policy.confirm_ticks * network.site.period_seconds)
    return f"alarm when {waiting} for {wait}" + (at_once and f", or at once when {at_once}")


def _policy(network: Network) -> str:
    policy, period = network.policy, network.site.period_seconds
    clear = f"clear after {duration(policy.clear_ticks * period)}"
    if not network.model_class.gives_probability:
        return f"alarm on {network.model_class.alarm_condition(network.tables)}; {clear} without that"
    alarm = f"alarm from a probability of {policy.high / CERTAIN:g}"
    if policy.low + 1 < policy.high:
        above = f"{policy.low / CERTAIN:g}"
        alarm = (
            f"alarm above a probability of {above}" if policy.high > CERTAIN else f"{alarm}, or above {above}"
        )
        if policy.confirm_channel >= 0:
            name, channel = list(network.site.channels.items())[policy.confirm_channel]
            alarm += f" with {name} above {amount(policy.confirm_above, channel)}"
        alarm += f" for {duration(policy.confirm_ticks * period)}"
    return f"{alarm}; {clear} at {policy.low / CERTAIN:g} or less"


def _class_intervals(network: Network, position: int) -> dict[int, list[tuple[float, float]]]:
    return network.model_class.class_intervals(network.tables, network.columns[position])


def _intervals(network: Network, position: int, channel: Channel) -> dict[str, list[tuple[float, float]]]:
    def reading(counts: float) -> float:
        return float(f"{round(counts, 1) * channel.resolution:.7g}")

    return {
        network.classes.names[label]: [(reading(low), reading(high)) for low, high in intervals]
        for label, intervals in _class_intervals(network, position).items()
    }


def _boxes(network: Network, position: int) -> list[str]:
    """Each class's intervals on a channel that sends evidence, if the model has any."""
    return [
        f"class {network.classes.names[label]}: {low / NAT:.2g} to {high / NAT:.2g} nats"
        for label, intervals in _class_intervals(network, position).items()
        for low, high in intervals
    ]


def _rule(rule: Rule, channel: Channel, period: float) -> str:
    if not rule.can_fire:
        return "sends only its checks"
    feature = feature_of(rule).describe(rule, period)

    def size(value: int) -> str:
        return f"{value / NAT:.2g} nats" if rule.evidence else amount(value, channel)

    if rule.sends_value:
        return f"sends {feature} when it moves by more than {size(rule.step)}"
    words = ("at least", "at most", " and ") if rule.inside else ("below", "above", " or ")
    sides = [
        f"{word} {size(bound)}"
        for word, bound in zip(words, (rule.low, rule.high), strict=False)
        if abs(bound) <= FEATURE_LIMIT
    ]
    text = f"sends 1 when {feature} is {words[2].join(sides)}"
    if rule.rise_ticks > 1:
        text += f" for {duration(rule.rise_ticks * period)}"
    return text + (f", and for {duration(rule.hold_ticks * period)} after" if rule.hold_ticks else "")


def _evidence(evidence: Evidence, signal: str, channel: Channel, period: float) -> list[str]:
    def reading(value: int) -> str:
        return amount(round(value / (1 << FRACTION_BITS), 1), channel)

    names = _feature_names(signal, evidence.stride * period)
    steps: dict[tuple[int, bool], list[tuple[int, int]]] = {}
    for feature, value, weight in sorted(evidence.thresholds):
        steps.setdefault((feature, weight > 0), []).append((value, abs(weight)))
    lines = []
    for feature, rises in sorted(steps, key=lambda key: -sum(weight for _, weight in steps[key])):
        values, weights = zip(*steps[feature, rises][:: 1 if rises else -1], strict=True)
        span = f"from {reading(values[0])} to" if values[1:] else "past"
        way = "rises" if rises else "falls"
        lines.append(f"+{sum(weights) / NAT:.2g} nats as {names[feature]} {way} {span} {reading(values[-1])}")
    lines = lines[:_MOST_INFLUENCES]
    if evidence.novelty_weight:
        (down, up), (below, above) = evidence.distance_bounds, evidence.level_bounds
        home, shift = evidence.home, evidence.shift_bounds[1]
        time = duration(evidence.stride * period * 2 ** BASELINE_SHIFTS[0])
        # A bound of 0 is switched off.
        sides = [f"{reading(BOUND * far)} {side}" for far, side in ((down, "below"), (up, "above")) if far]
        if sides:
            lines.append(f"new: {' or '.join(sides)} its {time} baseline")
        levels = [
            f"{side} {reading(home + BOUND * far)}"
            for far, side in ((-below, "below"), (above, "above"))
            if far
        ]
        if levels and shift:
            lines.append(f"new: a lasting shift of {reading(BOUND * shift)} to {' or '.join(levels)}")
    return lines


def _feature_names(signal: str, step_seconds: float) -> list[str]:
    """In the order of `motefuse_node.rule.evidence`."""
    means, baselines = (
        [duration(step_seconds * 2**shift) for shift in one] for one in (MEAN_SHIFTS, BASELINE_SHIFTS)
    )
    return [
        signal,
        *(f"its {time} mean" for time in means),
        *(f"its {fast} mean less its {slow} mean" for fast, slow in pairwise(means)),
        *(f"{signal} less its {time} baseline" for time in baselines),
        f"its distance from its {baselines[1]} baseline",
        *(f"its mean change over {time}" for time in means),
        f"its mean swing over {duration(step_seconds * 2**SWING_SHIFT)}",
    ]


def _checks(rule: Rule, channel: Channel, period: float) -> str:
    bounds = (
        ("alarm below", rule.limit_low),
        ("alarm above", rule.limit_high),
        ("valid from", rule.valid_low),
        ("valid up to", rule.valid_high),
    )
    checks = [f"{words} {amount(bound, channel)}" for words, bound in bounds if abs(bound) < COUNT_LIMIT]
    if rule.kind == TOTAL:
        checks.insert(0, "a running total, judged by its increase per tick")
    elif rule.kind == ANGLE:
        speed = amount(round(rule.turn_counts * 86_400 / (rule.turn_ticks * period)), channel)
        checks.insert(0, f"an angle, judged against a direction that follows it by up to {speed} a day")
    if channel.sum:
        checks.insert(0, f"computed as {formula(channel.sum)}")
    if rule.limit_delay_ticks:
        checks.append(f"limits alarm after {duration(rule.limit_delay_ticks * period)}")
    if rule.limit_release:
        checks.append(f"limits have a hysteresis of {amount(rule.limit_release - 1, channel)}")
    if rule.guard_width < FEATURE_LIMIT:
        checks.append(f"guard at {amount(rule.guard_width, channel)} from its usual level")
    if rule.flat_ticks:
        checks.append(f"unknown once flat for {duration(rule.flat_ticks * period)}")
    return "; ".join(checks)
