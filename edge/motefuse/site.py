"""The site file: what the user says about their period, nodes and channels."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from motefuse.errors import MotefuseError, suggest
from motefuse.wiring import Adc, Number, Sensor

MAX_CHANNELS = 2000
MAX_SITE_BYTES = 4 << 20
MAX_TICKS = 1 << 28  # of any duration in a rule, so that counting up to it stays within 31 bits
TOPIC_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")

Ticks = Annotated[int, Meta(ge=1, le=MAX_TICKS)]
Seconds = Annotated[float, Meta(ge=0, le=1e9)]
Chance = Annotated[float, Meta(ge=0, le=1)]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A table of the site file. Where a default is 0 or empty, the trainer works the value out."""


class Channel(Section, frozen=True):
    node: str = ""
    unit: str = ""
    resolution: Annotated[float, Meta(ge=1e-30, le=1e30)] = 0.0
    valid_min: Number | None = None
    valid_max: Number | None = None
    alarm_below: Number | None = None
    alarm_above: Number | None = None
    on_change: bool | None = None
    timeout_seconds: Annotated[float, Meta(gt=0, le=1e9)] = 0.0
    flip_to_one: Chance = 0.0
    flip_to_zero: Chance = 0.0
    loss: Chance = 0.0
    sensor: Sensor | None = None
    cluster: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{0,64}\Z")] = (
        ""  # whose decision is this channel's reading
    )

    def __post_init__(self) -> None:
        if self.node and not TOPIC_NAME.fullmatch(self.node):
            raise ValueError(f"node {self.node!r} must be up to 64 letters, digits, '-' or '_'")
        for low, high in (("valid_min", "valid_max"), ("alarm_below", "alarm_above")):
            bounds = getattr(self, low), getattr(self, high)
            if None not in bounds and bounds[0] > bounds[1]:
                raise ValueError(f"{low} must not be above {high}")
        if self.alarm_above is not None and self.valid_max is not None and self.alarm_above >= self.valid_max:
            raise ValueError("alarm_above must be below valid_max, or no valid reading could pass it")
        if self.alarm_below is not None and self.valid_min is not None and self.alarm_below <= self.valid_min:
            raise ValueError("alarm_below must be above valid_min, or no valid reading could pass it")

    @property
    def has_limits(self) -> bool:
        return self.alarm_below is not None or self.alarm_above is not None


class Node(Section, frozen=True):
    heartbeat_ticks: Ticks = 0
    keepalive_seconds: Annotated[int, Meta(ge=5, le=65_535)] = 0
    sleep: bool = False
    battery: Adc | None = None


class Class(Section, frozen=True):
    alarm: bool = False
    intervals: dict[str, tuple[Number, Number]] = {}

    def __post_init__(self) -> None:
        if backwards := [name for name, (low, high) in self.intervals.items() if low > high]:
            raise ValueError(f"the interval of {backwards[0]!r} must go from low to high")


class DecisionRule(Section, frozen=True):
    alarm_at: Chance = 0.7
    clear_at: Chance = 0.3
    confirm_seconds: Seconds = 30.0
    confirm_channel: str = ""
    confirm_above: Number | None = None
    clear_seconds: Seconds = 0.0

    def __post_init__(self) -> None:
        if self.clear_at >= self.alarm_at:
            raise ValueError("clear_at must be below alarm_at")
        if bool(self.confirm_channel) != (self.confirm_above is not None):
            raise ValueError("confirm_channel and confirm_above go together")


class Site(Section, frozen=True):
    period_seconds: Annotated[float, Meta(ge=0.001, le=31 * 86_400)] = 0.0
    heartbeat_ticks: Ticks = 60
    grace_ticks: Ticks = 5
    nodes: dict[str, Node] = {}
    channels: Annotated[dict[str, Channel], Meta(max_length=MAX_CHANNELS)] = {}
    classes: dict[str, Class] = {}
    policy: DecisionRule | None = None

    def __post_init__(self) -> None:
        if idle := self.nodes.keys() - {channel.node or name for name, channel in self.channels.items()}:
            raise ValueError(f"no channel is on node {min(idle)!r}; set `node` in a channel, or remove it")
        if self.channels and (strange := self.level_channels() - self.channels.keys()):
            raise ValueError(f"there is no channel {min(strange)!r}. {suggest(min(strange), self.channels)}")

    def level_channels(self) -> set[str]:
        """Those whose levels the user has written something about, so that the head must hear levels."""
        confirming = {self.policy.confirm_channel} - {""} if self.policy else set()
        return confirming.union(*(one.intervals for one in self.classes.values()))

    def node_channels(self) -> dict[str, list[int]]:
        """The positions of each node's channels, in the order in which it reports them."""
        positions: dict[str, list[int]] = {}
        for position, channel in enumerate(self.channels.values()):
            positions.setdefault(channel.node, []).append(position)
        return positions

    def node_heartbeat_ticks(self, node: str) -> int:
        return self.nodes.get(node, Node()).heartbeat_ticks or self.heartbeat_ticks

    def report_timeout_ticks(self, channel: Channel) -> int:
        """How long the head trusts a node's last report."""
        return self.node_heartbeat_ticks(channel.node) + self.grace_ticks

    def reading_timeout_ticks(self, channel: Channel) -> int:
        """How long one reading, in a log or from another maker's sensor, stands for the next ones."""
        if channel.timeout_seconds:
            return max(1, self.ticks(channel.timeout_seconds))
        usual = self.report_timeout_ticks(channel)
        return max(usual, self.ticks(7 * 86_400)) if channel.on_change else usual

    def dead_node_seconds(self) -> float:
        """The longest that the head takes to notice a source that falls silent with no last will."""
        timeouts = (self.report_timeout_ticks, self.reading_timeout_ticks)
        return max(ticks(one) for one in self.channels.values() for ticks in timeouts) * self.period_seconds

    def ticks(self, seconds: float) -> int:
        return min(MAX_TICKS, round(seconds / self.period_seconds))


def load_site(path: Path) -> Site:
    with path.open("rb") as file:
        content = file.read(MAX_SITE_BYTES + 1)
    if len(content) > MAX_SITE_BYTES:
        raise MotefuseError(f"{path} is over {MAX_SITE_BYTES >> 20} MB, the limit for a site file.")
    try:
        document = tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise MotefuseError(f"{path} is not a TOML file saved as UTF-8: {error}.") from error
    # Tables are checked one at a time, because msgspec does not name the key of a table that is wrong.
    for key, kind in (("channels", Channel), ("nodes", Node), ("classes", Class)):
        if isinstance(tables := document.get(key), dict):
            for name, table in tables.items():
                _check(table, kind, f"{path}, [{key}.{name}]")
    _check(document.get("policy", {}), DecisionRule, f"{path}, [policy]")
    _check(document, Site, str(path))
    return msgspec.convert(document, Site)


def _check(table: dict[str, Any], kind: type[Section], place: str) -> None:
    if isinstance(table, dict) and (unknown := [key for key in table if key not in kind.__struct_fields__]):
        raise MotefuseError(
            f"{place}: unknown key {unknown[0]!r}. {suggest(unknown[0], kind.__struct_fields__)}"
        )
    try:
        msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise MotefuseError(f"{place}: {str(error).replace('$.', '')}.") from error
