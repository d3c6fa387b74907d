"""A bundle in the sensors' own units, for people."""

from dataclasses import dataclass

from motefuse.bundle import Bundle
from motefuse.rules import Rule
from motefuse.site import Channel
from motefuse.words import CERTAIN
from motefuse_node.rule import COUNT_LIMIT, FEATURE_LIMIT


@dataclass(frozen=True)
class ChannelDescription:
    node: str
    unit: str
    rule: str
    checks: str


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


def describe(bundle: Bundle) -> Description:
    network = bundle.network
    site, policy, period = network.site, network.policy, network.site.period_seconds
    alarm = f"alarm from a probability of {policy.high / CERTAIN:g}"
    if policy.low + 1 < policy.high:
        alarm += f", or above {policy.low / CERTAIN:g} for {duration(policy.confirm_ticks * period)}"
    return Description(
        bundle.id,
        network.model,
        period,
        site.dead_node_seconds(),
        list(network.classes.names),
        [network.classes.names[position] for position in network.classes.alarms],
        f"{alarm}; clear after {duration(policy.clear_ticks * period)} at {policy.low / CERTAIN:g} or less",
        {
            name: ChannelDescription(
                channel.node, channel.unit, _rule(rule, channel, period), _checks(rule, channel, period)
            )
            for (name, channel), rule in zip(site.channels.items(), network.rules, strict=True)
        },
    )


def duration(seconds: float) -> str:
    for unit, size, least in (("days", 86_400, 2), ("h", 3600, 2), ("min", 60, 1)):
        if seconds >= least * size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{seconds:.3g} s"


def amount(counts: float, channel: Channel) -> str:
    return f"{counts * channel.resolution:.7g} {channel.unit}".strip()


def _rule(rule: Rule, channel: Channel, period: float) -> str:
    if not rule.can_fire:
        return "sends only its checks"
    feature = "the reading"
    if rule.from_baseline:
        feature += f" less its {duration(period * 2**rule.baseline_shift)} baseline"
    if rule.sends_value:
        return f"sends {feature} when it moves by more than {amount(rule.step, channel)}"
    words = ("at least", "at most", " and ") if rule.inside else ("below", "above", " or ")
    sides = [
        f"{word} {amount(bound, channel)}"
        for word, bound in zip(words, (rule.low, rule.high), strict=False)
        if abs(bound) <= FEATURE_LIMIT
    ]
    text = f"sends 1 when {feature} is {words[2].join(sides)}"
    if rule.rise_ticks > 1:
        text += f" for {duration(rule.rise_ticks * period)}"
    return text + (f", and for {duration(rule.hold_ticks * period)} after" if rule.hold_ticks else "")


def _checks(rule: Rule, channel: Channel, period: float) -> str:
    bounds = (
        ("alarm below", rule.limit_low),
        ("alarm above", rule.limit_high),
        ("valid from", rule.valid_low),
        ("valid up to", rule.valid_high),
    )
    checks = [f"{words} {amount(bound, channel)}" for words, bound in bounds if abs(bound) < COUNT_LIMIT]
    if rule.guard_width < FEATURE_LIMIT:
        checks.append(f"guard at {amount(rule.guard_width, channel)} from its usual level")
    if rule.flat_ticks:
        checks.append(f"unknown once flat for {duration(rule.flat_ticks * period)}")
    return "; ".join(checks)
