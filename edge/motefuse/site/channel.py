"""One measured quantity: a `[channels.NAME]` table of a site file."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from motefuse.files.toml import Section
from motefuse.site.sensors import Number, Sensor
from motefuse.site.sources import Source
from motefuse_node.config import ROOT_TOPIC
from motefuse_node.rule.sums import MOST_INPUTS

TOPIC_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")

Seconds = Annotated[float, Meta(ge=0, le=1e9)]
Chance = Annotated[float, Meta(ge=0, le=1)]


class Channel(Section, frozen=True):
    """One measured quantity: a `[channels.NAME]` table of a site file. Every parameter is optional.

    Args:
        node: The node that reads it. By default it has a node of its own.
        unit: The unit of its readings and limits. By default the log's.
        resolution: The size of one count, in that unit. By default it is worked out from the log.
        valid_min, valid_max: A reading outside these is a failed read.
        alarm_below, alarm_above: Hard limits. A reading past one is an alarm, whatever the model says.
        hysteresis: How far inside its limit a reading must come to end the alarm. By default this follows
            the channel's noise.
        alarm_after_seconds: How long a reading must stay past a limit before that is an alarm.
        on_change: Whether its source writes only when the reading changes. By default the log decides.
        timeout_seconds: How long a logged or bare reading holds when no other follows.
        flip_to_one, flip_to_zero, loss: The chances that its link turns a 0 into a 1, turns a 1 into a 0,
            or loses a report.
        sensor: How its sensor is wired to the node, for `flash`.
        source: Where another maker's sensor publishes it.
        cluster: The cluster whose decision is its reading. Give only one of these last three.
        kind: "level", a running "total", or an "angle". By default the log decides.
        turn: An angle's full circle, in its unit. By default 360, or 2π if the log is in radians.
        sum: The weights of other channels, by name, if it is their weighted sum and has no sensor.
        renamed_from: Its earlier name, or a list of them, oldest first. `earlier_names` is always a list.

    Example:
        >>> Channel(node="tank", resolution=0.01, valid_min=0, valid_max=14, alarm_below=6.5).has_limits
        True
    """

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
    source: Source | None = None
    cluster: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{0,64}\Z")] = ""
    hysteresis: Annotated[float, Meta(ge=0, le=1e30)] | None = None
    alarm_after_seconds: Seconds = 0.0
    kind: Literal["level", "total", "angle"] | None = None
    turn: Annotated[float, Meta(gt=0, le=1e30)] = 0.0
    sum: Annotated[dict[str, Number], Meta(max_length=MOST_INPUTS)] = {}
    renamed_from: str | list[str] = []

    def __post_init__(self) -> None:
        if self.node and not TOPIC_NAME.fullmatch(self.node):
            raise ValueError(f"node {self.node!r} must be up to 64 letters, digits, '-' or '_'")
        if sum(map(bool, (self.sensor, self.source, self.cluster))) > 1:
            raise ValueError("give only one of sensor, source and cluster")
        if self.source and any(topic.startswith(f"{ROOT_TOPIC}/") for topic in self.source.route().filters):
            raise ValueError(f"the topics under {ROOT_TOPIC}/ are motefuse's own, and need no source")
        for low, high in (("valid_min", "valid_max"), ("alarm_below", "alarm_above")):
            bounds = getattr(self, low), getattr(self, high)
            if None not in bounds and bounds[0] > bounds[1]:
                raise ValueError(f"{low} must not be above {high}")
        if self.alarm_above is not None and self.valid_max is not None and self.alarm_above >= self.valid_max:
            raise ValueError("alarm_above must be below valid_max, or no valid reading could pass it")
        if self.alarm_below is not None and self.valid_min is not None and self.alarm_below <= self.valid_min:
            raise ValueError("alarm_below must be above valid_min, or no valid reading could pass it")
        if (self.hysteresis is not None or self.alarm_after_seconds) and not self.has_limits:
            raise ValueError("hysteresis and alarm_after_seconds need alarm_below or alarm_above")
        if self.sum and (self.sensor or self.is_foreign or not all(self.sum.values())):
            raise ValueError("a sum has no sensor, source or cluster, and no weight of 0")
        if self.turn and self.kind != "angle":
            raise ValueError('turn needs kind = "angle"')
        if self.hysteresis:
            lowest = self.valid_min if self.alarm_below is None else self.alarm_below + self.hysteresis
            highest = self.valid_max if self.alarm_above is None else self.alarm_above - self.hysteresis
            if lowest is not None and highest is not None and lowest > highest:
                raise ValueError("hysteresis is so wide that no valid reading could end an alarm")

    @property
    def earlier_names(self) -> list[str]:
        return [self.renamed_from] if isinstance(self.renamed_from, str) else self.renamed_from

    @property
    def has_limits(self) -> bool:
        return self.alarm_below is not None or self.alarm_above is not None

    @property
    def is_level(self) -> bool:
        return self.kind in (None, "level")

    @property
    def full_turn(self) -> float:
        return self.turn or 360.0

    def is_past_limit(self, reading: float) -> bool:
        below, above = self.alarm_below, self.alarm_above
        return (below is not None and reading < below) or (above is not None and reading > above)

    @property
    def is_on_change(self) -> bool:
        """Whether it is written only on change, by its own `on_change` or else by its source's kind."""
        return bool(self.source and self.source.on_change) if self.on_change is None else self.on_change

    @property
    def is_foreign(self) -> bool:
        """Whether its readings can only come from something other than a node."""
        return bool(self.source or self.cluster)
