"""A channel's rule by field name, and its forms for kernels, for nodes and for a bundle's manifest."""

import hashlib
import math
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct

from motefuse.arrays import Ints
from motefuse.errors import MotefuseError
from motefuse.evidence_rule import Evidence
from motefuse.lorawan.link_settings import Link
from motefuse.site.schema import MAX_TICKS, Channel, Site, Ticks
from motefuse.site.sums import sum_terms
from motefuse.site.wiring import NodeWiring, node_wirings
from motefuse_node.config import BOARD_BYTES, MAX_RULES_BYTES
from motefuse_node.frame import VALUE_BYTES
from motefuse_node.lorawan.packets import most_report_bytes
from motefuse_node.recorder import COLLECTING_ROWS, READING_BYTES
from motefuse_node.rule import fields as firmware
from motefuse_node.rule.counts import COUNT_LIMIT, FEATURE_LIMIT
from motefuse_node.rule.evidence import EVIDENCE_LIMIT
from motefuse_node.rule.fields import (
    ANGLE,
    BASE_RULE_SIZE,
    DISTANCE,
    FEATURE_COUNT,
    KIND_COUNT,
    LEVEL,
    PLAIN,
    TOTAL,
)
from motefuse_node.rule.kinds import TOTAL_FOLD
from motefuse_node.ruleset import WIRED_FORMAT

NODE_RULES_FORMAT = 1
NEVER = 2 * FEATURE_LIMIT  # a threshold that no feature crosses, whatever the hysteresis
EVIDENCE_BITS, VALUE_BITS = (2 * EVIDENCE_LIMIT).bit_length(), 8 * VALUE_BYTES  # at most, in a packet
_TURN_SECONDS = 6 * 86_400  # an angle's centre follows it by at most 60 degrees a day,
_LEAST_TURN_TICKS = 144  # and by at most 2.5 degrees a tick
_LEAST_TURN_COUNTS = 4
_SLACK = 1e-6  # 8.5 / 0.01 is not quite 850 in floating point
# Of a board's heap, as measured on the emulator: a channel's sensor and name, its state under two sets
# of rules, and a copy of that state while it is saved or handed on.
_CHANNEL_HEAP_BYTES = 2000
_OUTPUTS_HEAP_BYTES = 7000  # the code and the state of a node that has a few outputs
_REWIRING_HEAP_BYTES, _REWIRED_CHANNEL_HEAP_BYTES = 5000, 1000  # its code; a second sensor and its wiring
_NUMBER_BYTES = 4
# A node that ignores these errs towards an alarm, which is better than a node that has no rules.
_OPTIONAL_FIELDS = {firmware.LIMIT_RELEASE, firmware.LIMIT_DELAY_TICKS, firmware.FORGET_TICKS}

Counts = Annotated[int, Meta(ge=-COUNT_LIMIT, le=COUNT_LIMIT)]
Threshold = Annotated[int, Meta(ge=-NEVER, le=NEVER)]
Distance = Annotated[int, Meta(ge=0, le=FEATURE_LIMIT)]
Duration = Annotated[int, Meta(ge=0, le=MAX_TICKS)]


class Rule(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How a channel's readings become its word. Sizes are in counts, and times in ticks.

    With the defaults a channel is known, and its bit is always 0. The fields are in the order of their
    indexes in `motefuse_node.rule.fields`. A new one goes last, with the default 0.
    """

    sends_value: bool = False  # otherwise a bit
    feature: Annotated[int, Meta(ge=0, lt=FEATURE_COUNT)] = LEVEL  # see `motefuse.features`
    # Each tick the baseline moves by 2^-shift of its distance from the reading, which is clipped first.
    baseline_shift: Annotated[int, Meta(ge=0, le=20)] = 6
    baseline_clip: Annotated[int, Meta(ge=1, le=COUNT_LIMIT)] = COUNT_LIMIT

    low: Threshold = -NEVER  # the bit is 1 while the feature is below `low` or above `high`,
    high: Threshold = NEVER
    inside: bool = False  # or, with this, from `low` to `high`
    hysteresis: Distance = 0
    rise_ticks: Ticks = 1  # in a row, before the bit rises
    hold_ticks: Duration = 0  # before it falls
    step: Distance = 0  # a value is sent when it has moved by more than this

    valid_low: Counts = -COUNT_LIMIT
    valid_high: Counts = COUNT_LIMIT
    flat_ticks: Duration = 0  # a reading unchanged for this long is unknown; 0 is never
    limit_low: Counts = -COUNT_LIMIT
    limit_high: Counts = COUNT_LIMIT
    guard_home: Counts = 0  # the usual level in training
    guard_width: Distance = FEATURE_LIMIT
    guard_ticks: Ticks = 1
    drift_counts: Distance = 0  # the guard's anchor follows the reading by this much
    drift_ticks: Ticks = MAX_TICKS  # in this time
    # A limit's alarm ends once this many counts, less one, are between it and the reading. With 0 the node
    # works out a hysteresis from the channel's noise.
    limit_release: Distance = 0
    limit_delay_ticks: Duration = 0  # for which a reading may be past a limit with no alarm
    forget_ticks: Duration = 0  # with no valid reading, after which the channel warms up again; 0 is never
    kind: Annotated[int, Meta(ge=0, lt=KIND_COUNT)] = PLAIN  # see `motefuse_node.rule.kinds`
    turn_counts: Annotated[int, Meta(ge=0, le=COUNT_LIMIT)] = 0  # an angle's full circle
    turn_ticks: Duration = 0  # the least time in which an angle's centre can go round it
    evidence: Evidence | None = None  # with the feature EVIDENCE; its numbers follow the other fields

    def __post_init__(self) -> None:
        if (self.feature == firmware.EVIDENCE) != (self.evidence is not None):
            raise ValueError("a rule has evidence tables if, and only if, its feature is the evidence")
        if self.kind == ANGLE and not (self.turn_counts and self.turn_ticks):
            raise ValueError("an angle's rule lacks its turn")

    @property
    def has_limits(self) -> bool:
        return self.limit_low > -COUNT_LIMIT or self.limit_high < COUNT_LIMIT

    @property
    def can_fire(self) -> bool:
        """Whether the channel's bit or value depends on its reading."""
        if self.sends_value:
            return self.step < FEATURE_LIMIT
        return min(abs(self.low), abs(self.high)) <= FEATURE_LIMIT


def to_manifest(rule: Rule) -> dict[str, Any]:
    """A rule as a bundle stores it. Unused new fields are left out, so that they change no bundle id."""
    stored: dict[str, Any] = {}
    for index, (name, value) in enumerate(msgspec.structs.asdict(rule).items()):
        if name == "feature" and value <= DISTANCE:
            stored["from_baseline"] = value == DISTANCE  # the format's key for the first two features
        elif index < BASE_RULE_SIZE or value:
            stored[name] = value
    return stored


def from_manifest(stored: dict[str, Any]) -> Rule:
    """The inverse of `to_manifest`. Raises ValueError for a field that is unknown or out of range."""
    fields = dict(stored)
    if msgspec.convert(fields.pop("from_baseline", False), bool):
        fields["feature"] = DISTANCE
    return msgspec.convert(fields, Rule)


def given_checks(channel: Channel, period_seconds: float) -> Rule:
    """What the site says of a channel: its valid range, its hard limits and its kind."""
    valid_low, valid_high = _counts_range(channel.valid_min, channel.valid_max, channel.resolution)
    if channel.kind == "total" and valid_high >= TOTAL_FOLD:
        valid_high = COUNT_LIMIT  # folded counts cannot be compared with it
    limit_low, limit_high = _counts_range(channel.alarm_below, channel.alarm_above, channel.resolution)
    release = 0
    if channel.hysteresis is not None:
        release = min(FEATURE_LIMIT, math.ceil(channel.hysteresis / channel.resolution - _SLACK) + 1)
    rule = Rule(
        valid_low=valid_low,
        valid_high=valid_high,
        limit_low=limit_low,
        limit_high=limit_high,
        # Rounding to counts must not leave the channel without a reading that ends its alarm.
        limit_release=min(release, max(0, limit_high - limit_low) // 2 + 1),
        limit_delay_ticks=min(MAX_TICKS, math.ceil(channel.alarm_after_seconds / period_seconds - _SLACK)),
    )
    if channel.kind == "angle":
        ticks = min(MAX_TICKS, max(_LEAST_TURN_TICKS, round(_TURN_SECONDS / period_seconds)))
        turn_counts = round(channel.full_turn / channel.resolution)
        return msgspec.structs.replace(rule, kind=ANGLE, turn_counts=turn_counts, turn_ticks=ticks)
    return msgspec.structs.replace(rule, kind=TOTAL) if channel.kind == "total" else rule


def _counts_range(low: float | None, high: float | None, resolution: float) -> tuple[int, int]:
    """The counts from `low` to `high`, both included."""
    bounds = (
        -COUNT_LIMIT if low is None else math.ceil(low / resolution - _SLACK),
        COUNT_LIMIT if high is None else math.floor(high / resolution + _SLACK),
    )
    first, last = (max(-COUNT_LIMIT, min(COUNT_LIMIT, bound)) for bound in bounds)
    return first, last


def check_reach(name: str, channel: Channel, usual_reading: float = 0.0) -> None:
    """Raise MotefuseError if the channel's limits or usual reading do not fit in counts of its resolution."""
    most_counts, size = COUNT_LIMIT, usual_reading
    if channel.kind == "total":  # its readings may go on for ever, but can be compared only below the fold
        most_counts, size = TOTAL_FOLD - 1, channel.valid_min or 0
    elif channel.kind == "angle":
        size = channel.full_turn
        if size < _LEAST_TURN_COUNTS * channel.resolution:
            raise MotefuseError(f"Channel {name!r} needs a finer resolution for a turn of {size:g}.")
    largest = max(abs(one or 0) for one in (channel.alarm_below, channel.alarm_above, size))
    if largest >= (reach := most_counts * channel.resolution):
        raise MotefuseError(
            f"Channel {name!r} has readings or a limit near {largest:g}, but at a resolution of "
            f"{channel.resolution:g} a node counts only to {reach:g}. Give it a coarser resolution."
        )


def rule_table(rules: Sequence[Rule]) -> Ints:
    """A row for each channel, as the firmware indexes it."""
    evidence = [rule.evidence.numbers() if rule.evidence else [] for rule in rules]
    table = np.zeros((len(rules), firmware.RULE_SIZE + max(map(len, evidence), default=0)), np.int32)
    if rules:
        places = [getattr(firmware, field.upper()) for field in Rule.__struct_fields__[: firmware.RULE_SIZE]]
        table[:, places] = [msgspec.structs.astuple(rule)[: firmware.RULE_SIZE] for rule in rules]
    for row, numbers in zip(table[:, firmware.RULE_SIZE :], evidence, strict=True):
        row[: len(numbers)] = numbers
    return table


def _without_defaults(row: list[int]) -> list[int]:
    """A rule as a node gets it. Unused new fields are left out, so that they change no rule id."""
    shortest = BASE_RULE_SIZE
    if row[firmware.FEATURE] > DISTANCE:
        # Firmware 0.1.0 would take any later feature for DISTANCE. One more field makes it refuse the rule.
        shortest += 1
    while len(row) > shortest and row[-1] == 0:
        row = row[:-1]
    return row


class NodeChannel(Struct, frozen=True, omit_defaults=True):
    name: str
    resolution: float
    rule: list[int]
    optional: list[int] = []  # the rule's next fields, which firmware 0.1.0 can safely ignore
    evidence: list[int] = []
    sum: list[int] = []  # the terms of a channel that the node computes; see `motefuse_node.rule.sums`


def _node_channel(site: Site, name: str, rule: Rule, row: list[int]) -> NodeChannel:
    channel, fields = site.channels[name], _without_defaults(row)
    if channel.sum and all(site.channels[one].node == channel.node for one in channel.sum):
        own = [one for one, other in site.channels.items() if other.node == channel.node]
        terms = sum_terms(name, site.channels, [own.index(one) for one in channel.sum])
        # Firmware 0.1.0 would look for a sensor. The length of the rule makes it refuse.
        fields = row[: max(len(fields), firmware.KIND + 1)]
        evidence = rule.evidence.numbers() if rule.evidence else []
        return NodeChannel(name, channel.resolution, fields, evidence=evidence, sum=terms)
    if rule.evidence:
        return NodeChannel(name, channel.resolution, fields, evidence=rule.evidence.numbers())
    used = {index for index in range(BASE_RULE_SIZE, len(row)) if row[index]}
    if not used <= _OPTIONAL_FIELDS:
        return NodeChannel(name, channel.resolution, fields)
    return NodeChannel(name, channel.resolution, fields[:BASE_RULE_SIZE], fields[BASE_RULE_SIZE:])


class NodeRules(Struct, frozen=True, omit_defaults=True):
    """What one node needs from a bundle. Its JSON is the payload of the node's `rules` topic."""

    format: int
    id: int  # 24 bits of a hash of the rest, repeated in each report
    period_ms: int
    heartbeat_ticks: int
    channels: list[NodeChannel]
    recorder_ticks: int = 0
    upload_ticks: int = 0
    wiring: NodeWiring | None = None
    link: Link | None = None  # of a node on LoRaWAN
    # The head sets these two for each cluster. They are not part of the id.
    fresh: dict[str, int] = {}  # a channel starts afresh when its number changes
    next: "NodeRules | None" = None  # during a push, the node also reports under these

    def with_next(self, rules: "NodeRules") -> "NodeRules":
        """A node checks only the first format, so that is the later of the two."""
        return msgspec.structs.replace(self, format=max(self.format, rules.format), next=rules)

    def is_trained(self) -> bool:
        """Whether any channel has a bit, a value or a guard, which hard limits alone never give it."""
        fields = (firmware.SENDS_VALUE, firmware.LOW, firmware.HIGH, firmware.GUARD_WIDTH)
        untrained = rule_table([Rule()])[0]
        return any(one.rule[at : at + 1] != [untrained[at]] for one in self.channels for at in fields)


def board_bytes(rules: NodeRules, has_outputs: bool = False) -> int:
    """The most memory that a node needs for these rules: in a push of others like them, during an upload."""
    numbers = sum(firmware.RULE_SIZE + len(one.evidence) + len(one.sum) for one in rules.channels)
    one_set = len(msgspec.json.encode(rules)) + _NUMBER_BYTES * numbers  # as it arrives, and as it runs
    recorder = _recorder_bytes_a_tick(rules) * (rules.recorder_ticks or COLLECTING_ROWS)
    outputs = _OUTPUTS_HEAP_BYTES if has_outputs else 0
    wiring = 0
    if rules.wiring:
        wiring = _REWIRING_HEAP_BYTES + _REWIRED_CHANNEL_HEAP_BYTES * len(rules.wiring.channels)
    return _CHANNEL_HEAP_BYTES * len(rules.channels) + 2 * one_set + recorder + outputs + wiring


def _recorder_bytes_a_tick(rules: NodeRules) -> int:
    """A reading is in the ring, and in the upload that awaits its receipt."""
    return 2 * READING_BYTES * sum(not channel.sum for channel in rules.channels)


def _check_memory(node: str, rules: NodeRules, has_outputs: bool) -> None:
    if (needed := board_bytes(rules, has_outputs)) <= BOARD_BYTES:
        return
    count = len(rules.channels)
    most_ticks = rules.recorder_ticks - math.ceil((needed - BOARD_BYTES) / _recorder_bytes_a_tick(rules))
    if most_ticks >= COLLECTING_ROWS:
        problem = f"a longer flight recorder than a board has memory for beside its {count} channels: they"
        remedy = f"Lower its recorder_ticks to {most_ticks}, or split it in the site file"
    else:
        problem = f"more channels than a board has memory for: its {count}"
        own_bytes = board_bytes(rules)
        most = count * (BOARD_BYTES - (needed - own_bytes)) // own_bytes
        remedy = f"Split it in the site file into nodes of at most {most} channels"
    raise MotefuseError(
        f"Node {node} has {problem} need {needed:,} bytes, and the limit is {BOARD_BYTES:,}. {remedy}, and "
        "train again."
    )


def check_packet(node: str, rules: NodeRules) -> None:
    """Raise MotefuseError if a LoRaWAN node's longest report would not fit in a packet."""
    if rules.link:
        check_report_size(node, rules.link, len(rules.channels), max(map(_value_bits, rules.channels)))


def check_report_size(node: str, link: Link, count: int, value_bits: int) -> None:
    """As `check_packet`, for `count` channels that have no rules yet."""
    limit = link.packet_bytes
    if (needed := most_report_bytes(count, value_bits)) > limit:
        most = max(fewer for fewer in range(count) if most_report_bytes(fewer, value_bits) <= limit)
        raise MotefuseError(
            f"Node {node} has more channels than fit in a LoRaWAN packet: a report of its {count} can take "
            f"{needed} bytes, and the limit is {limit}. Give it a lower spreading_factor, or split it in the "
            f"site file into nodes of at most {most} channels."
        )


def _value_bits(channel: NodeChannel) -> int:
    if not channel.rule[firmware.SENDS_VALUE]:
        return 0
    return EVIDENCE_BITS if channel.evidence else VALUE_BITS


def _encoded(node: str, rules: NodeRules) -> bytes:
    check_packet(node, rules)
    if len(content := msgspec.json.encode(rules)) > MAX_RULES_BYTES:
        raise MotefuseError(
            f"Node {node} has more channels than a board can take rules for: its {len(rules.channels)} need "
            f"{len(content):,} bytes, and the limit is {MAX_RULES_BYTES:,}. Split it in the site file."
        )
    return content


def rules_for_board(node: str, rules: NodeRules, has_outputs: bool = False) -> bytes:
    """The rules as JSON. Raises MotefuseError if they are too large for a board."""
    _check_memory(node, rules, has_outputs)
    return _encoded(node, rules)


def check_boards(site: Site, rules: Sequence[Rule]) -> None:
    """Raise MotefuseError if the rules of a node that may run the firmware are too large for a board."""
    by_node = node_rules(site, rules)
    for node in site.own_nodes():
        rules_for_board(node, by_node[node], node in site.output_nodes())


def check_rules_length(site: Site, rules: Sequence[Rule]) -> None:
    """The part of `check_boards` for a change to a bundle, which may be older than the limit on memory."""
    by_node = node_rules(site, rules)
    for node in site.own_nodes():
        _encoded(node, by_node[node])


def node_rules(site: Site, rules: Sequence[Rule]) -> dict[str, NodeRules]:
    rows = rule_table(rules)[:, : firmware.RULE_SIZE].tolist()
    channels = [
        _node_channel(site, name, rule, row)
        for name, rule, row in zip(site.channels, rules, rows, strict=True)
    ]
    by_node, wirings = {}, node_wirings(site)
    for node, positions in site.node_channels().items():
        content = (
            round(site.period_seconds * 1000),
            site.node_heartbeat_ticks(node),
            [channels[position] for position in positions],
            site.node_recorder_ticks(node),
            site.node_upload_ticks(node),
        )
        wiring, link = wirings.get(node), site.node_link(node)
        digest = hashlib.sha256(msgspec.json.encode((*content, *filter(None, (wiring, link))))).digest()
        version = WIRED_FORMAT if wiring else NODE_RULES_FORMAT
        by_node[node] = NodeRules(version, int.from_bytes(digest[:3]), *content, wiring, link)
    return by_node
