"""The site file: what the user says about their period, nodes and channels.

Where a default is 0 or empty, the trainer works the value out.
"""

from collections import Counter
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from motefuse.errors import suggest
from motefuse.files.toml import Section, convert_section, read_toml
from motefuse.lorawan.link_settings import Link, link_settings
from motefuse.site.channel import TOPIC_NAME, Chance, Seconds
from motefuse.site.channel import Channel as Channel  # a site and its channels are imported together
from motefuse.site.lorawan import Lorawan, Modem
from motefuse.site.outputs import MOST_OUTPUTS, Output
from motefuse.site.sensors import Adc, Number
from motefuse.site.sources import LorawanSensor
from motefuse_node.config import MOST_RECORDED

MAX_CHANNELS = 2000
MAX_TICKS = 1 << 28  # of any duration in a rule, so that counting up to it stays within 31 bits

# The default heartbeat and grace. With a slow period they are cut to these seconds, but never below a tick.
USUAL_HEARTBEAT_TICKS, _LONGEST_HEARTBEAT_SECONDS = 60, 7200
USUAL_GRACE_TICKS, _LONGEST_GRACE_SECONDS = 5, 600
_USUAL_PERIOD_SECONDS = 60  # of a node that is flashed before its site has a period
# A long outage. The ticks are bounded because a replayed log spends that many on each of its long gaps.
_LONG_OUTAGE_TICKS, _LONG_OUTAGE_SECONDS, _LONG_OUTAGE_TIMEOUTS = 3600, 6 * 3600, 4

Ticks = Annotated[int, Meta(ge=1, le=MAX_TICKS)]
RecorderTicks = Annotated[int, Meta(ge=0, le=MOST_RECORDED)]


class Node(Section, frozen=True):
    heartbeat_ticks: Ticks = 0
    keepalive_seconds: Annotated[int, Meta(ge=5, le=65_535)] = 0
    recorder_ticks: RecorderTicks | None = None
    sleep: bool = False
    battery: Adc | None = None
    low_battery_volts: Annotated[float, Meta(ge=0, le=1000)] | None = None
    lorawan: Modem | None = None


class Class(Section, frozen=True):
    alarm: bool | None = None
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
    """The content of a site file. Every parameter is optional, and `train` works out the rest from the log.

    Args:
        period_seconds: The time between ticks. By default the log's.
        heartbeat_ticks: The longest that a node stays silent. By default 60, but at most two hours.
        grace_ticks: How much longer the head waits before a silent node is unknown. By default 5, but at most
            10 minutes.
        recorder_ticks: The length of each node's flight recorder. 0 turns it off.
        upload_ticks: The time between a flight recorder's uploads when there is no alarm. By default a day.
        nodes: The settings of single nodes, by name.
        channels: Each `Channel`, by the name of its column in the log.
        classes: Which classes are alarms, and the intervals of readings that they cover, by name.
        policy: When a probability becomes an alarm. By default the trainer chooses.
        relations: Whether the trainer may add a sum where one channel closely follows others.
        outputs: The sirens and valves on the nodes' pins, by name.
        rewired_channels, rewired_outputs: The channels whose sensor, and the nodes whose outputs, go to the
            node with its rules, in place of what was flashed. `apply` sets these in a bundle.
        lorawan: The LoRaWAN network, if any node or source is on one.

    Example:
        >>> site = Site(period_seconds=60, channels={"pH": Channel(node="tank", alarm_below=6.5)})
        >>> site.node_channel_names()
        {'tank': {'pH'}}
    """

    period_seconds: Annotated[float, Meta(ge=0.001, le=31 * 86_400)] = 0.0
    heartbeat_ticks: Ticks = 0
    grace_ticks: Ticks = 0
    recorder_ticks: RecorderTicks = 0
    upload_ticks: Ticks = 0
    nodes: dict[str, Node] = {}
    channels: Annotated[dict[str, Channel], Meta(max_length=MAX_CHANNELS)] = {}
    classes: dict[str, Class] = {}
    policy: DecisionRule | None = None
    relations: bool = True
    outputs: Annotated[dict[str, Output], Meta(max_length=MOST_OUTPUTS)] = {}
    rewired_channels: list[str] = []
    rewired_outputs: list[str] = []
    lorawan: Lorawan | None = None

    def __post_init__(self) -> None:
        self._check_outputs()
        self._check_modems()
        used = {channel.node or name for name, channel in self.channels.items()}
        if idle := self.nodes.keys() - used.union(self.output_nodes()):
            raise ValueError(f"no channel is on node {min(idle)!r}; set `node` in a channel, or remove it")
        if self.channels and (strange := self.level_channels() - self.channels.keys()):
            raise ValueError(f"there is no channel {min(strange)!r}. {suggest(min(strange), self.channels)}")
        for name in sorted(self.level_channels() & self.channels.keys()):
            if not self.channels[name].is_level:
                raise ValueError(f"an interval or the policy names {name!r}, so its kind must be level")
        self._check_renames()
        measured = self.measured_channels()
        for name, channel in self.channels.items():
            if strange := channel.sum.keys() - measured.keys():
                raise ValueError(
                    f"the sum {name!r} needs {min(strange)!r} to be a listed channel that is not itself a "
                    f"sum. {suggest(min(strange), measured)}"
                )
        for node, channels in Counter(channel.node for channel in measured.values()).items():
            if node and self.node_recorder_ticks(node) * channels > MOST_RECORDED:
                raise ValueError(
                    f"node {node!r} has {channels} channels, so its recorder_ticks can be at most "
                    f"{MOST_RECORDED // channels}"
                )

    def _check_renames(self) -> None:
        owners = {name: name for name in self.channels}
        for name, channel in self.channels.items():
            for earlier in channel.earlier_names:
                if owners.setdefault(earlier, name) != name or earlier == name:
                    raise ValueError(
                        f"{name!r} is renamed_from {earlier!r}, but the channel {owners[earlier]!r} has or "
                        "had that name; a name must mean one channel in logs of any age"
                    )

    def _check_outputs(self) -> None:
        for name, output in self.outputs.items():
            if not (TOPIC_NAME.fullmatch(name) and TOPIC_NAME.fullmatch(output.node)):
                raise ValueError(
                    f"the names of output {name!r} and of its node must be up to 64 letters, digits, '-' "
                    "or '_'"
                )
            if self.nodes.get(output.node, Node()).sleep:
                raise ValueError(
                    f"node {output.node!r} sleeps, so it could neither hear an alarm nor hold the output "
                    f"{name!r}; remove its `sleep`, or move the output"
                )

    def _check_modems(self) -> None:
        owners: dict[str, str] = {}
        for node, modem in self.modems().items():
            if self.lorawan is None:
                raise ValueError(f"node {node!r} is on LoRaWAN, so the site needs a [lorawan] table")
            self.lorawan.data_rate(modem)
            if owners.setdefault(modem.eui, node) != node:
                raise ValueError(f"nodes {owners[modem.eui]!r} and {node!r} have the same dev_eui")
            if node in self.output_nodes():
                raise ValueError(
                    f"node {node!r} is on LoRaWAN, which carries too few downlinks to command an output; "
                    "move the output to a node on Wi-Fi"
                )
            if self.nodes[node].recorder_ticks:
                raise ValueError(
                    f"node {node!r} is on LoRaWAN, which cannot carry a flight recorder's uploads; remove "
                    "its recorder_ticks"
                )
        for name, sensor in self.lorawan_sensors().items():
            if self.lorawan is None:
                raise ValueError(f"the source of {name!r} is on LoRaWAN, so the site needs a [lorawan] table")
            if sensor.eui in owners:
                raise ValueError(f"the source of {name!r} has the dev_eui of node {owners[sensor.eui]!r}")

    def lorawan_sensors(self) -> dict[str, LorawanSensor]:
        """The source of each channel that another maker's LoRaWAN sensor gives."""
        sources = {name: channel.source for name, channel in self.channels.items()}
        return {name: source for name, source in sources.items() if isinstance(source, LorawanSensor)}

    def dev_euis(self) -> list[str]:
        """The DevEUI of each LoRaWAN node and sensor."""
        if self.lorawan is None:
            return []
        modems, sensors = self.modems().values(), self.lorawan_sensors().values()
        return list(dict.fromkeys([*(one.eui for one in modems), *(one.eui for one in sensors)]))

    def modems(self) -> dict[str, Modem]:
        """The modem of each node that is on LoRaWAN."""
        return {name: node.lorawan for name, node in self.nodes.items() if node.lorawan}

    def output_nodes(self) -> list[str]:
        return list(dict.fromkeys(output.node for output in self.outputs.values()))

    def node_outputs(self, node: str) -> dict[str, Output]:
        return {name: output for name, output in self.outputs.items() if output.node == node}

    def measured_channels(self) -> dict[str, Channel]:
        """The channels that have readings of their own, which is all but the sums."""
        return {name: channel for name, channel in self.channels.items() if not channel.sum}

    def renames(self) -> dict[str, str]:
        """Each channel's present name, by any of its earlier ones."""
        return {earlier: name for name, one in self.channels.items() for earlier in one.earlier_names}

    def units(self) -> dict[str, str]:
        return {name: channel.unit for name, channel in self.measured_channels().items()}

    def as_stored(self) -> "Site":
        """The site without `alarm = false` and `may_sleep = true`, which only training tells from unset.

        Writing them must not change a bundle's id, or look like an edit to the head.
        """
        classes = {name: replace(one, alarm=one.alarm or None) for name, one in self.classes.items()}
        sleeping = {
            name: replace(one, source=replace(one.source, may_sleep=None))
            for name, one in self.channels.items()
            if one.source and one.source.may_sleep
        }
        return replace(self, classes=classes, channels=self.channels | sleeping)

    def sum_inputs(self) -> dict[int, list[int]]:
        """The positions of each sum's inputs, by the sum's own position."""
        positions = {name: position for position, name in enumerate(self.channels)}
        return {
            position: [positions[name] for name in channel.sum]
            for position, channel in enumerate(self.channels.values())
            if channel.sum
        }

    def level_channels(self) -> set[str]:
        """The channels that an interval or the policy names. Their nodes must send the level itself."""
        confirming = {self.policy.confirm_channel} - {""} if self.policy else set()
        return confirming.union(*(one.intervals for one in self.classes.values()))

    def node_channels(self) -> dict[str, list[int]]:
        """The positions of each node's channels, in the order in which it reports them."""
        positions: dict[str, list[int]] = {}
        for position, channel in enumerate(self.channels.values()):
            positions.setdefault(channel.node, []).append(position)
        return positions

    def node_channel_names(self) -> dict[str, set[str]]:
        names = list(self.channels)
        return {node: {names[at] for at in positions} for node, positions in self.node_channels().items()}

    def node_heartbeat_ticks(self, node: str) -> int:
        return self.nodes.get(node, Node()).heartbeat_ticks or self._heartbeat_or_default()

    def with_default_times(self) -> "Site":
        """The site, with the heartbeat and the grace that suit its period wherever the user gave none."""
        return replace(
            self, heartbeat_ticks=self._heartbeat_or_default(), grace_ticks=self._grace_or_default()
        )

    def _heartbeat_or_default(self) -> int:
        return self.heartbeat_ticks or self._ticks_within(USUAL_HEARTBEAT_TICKS, _LONGEST_HEARTBEAT_SECONDS)

    def _grace_or_default(self) -> int:
        return self.grace_ticks or self._ticks_within(USUAL_GRACE_TICKS, _LONGEST_GRACE_SECONDS)

    def _ticks_within(self, ticks: int, seconds: float) -> int:
        if ticks * self.period_seconds <= seconds:
            return ticks
        return max(1, int(seconds / self.period_seconds))

    def own_nodes(self) -> list[str]:
        """The nodes that may run the firmware, as opposed to other makers' sensors."""
        measured = self.measured_channels().values()
        return list(dict.fromkeys(channel.node for channel in measured if not channel.is_foreign))

    def node_recorder_ticks(self, node: str) -> int:
        own = self.nodes.get(node, Node())
        if own.lorawan:
            return 0
        return self.recorder_ticks if own.recorder_ticks is None else own.recorder_ticks

    def node_upload_ticks(self, node: str) -> int:
        """The ticks between a flight recorder's uploads when there is no alarm; 0 if it is off."""
        ring_ticks = self.node_recorder_ticks(node)
        return ring_ticks and (self.upload_ticks or max(ring_ticks, self.ticks(86_400)))

    def after_alarm_ticks(self) -> int:
        """How long the flight recorders go on uploading after an alarm; 0 if none is on."""
        return (max(map(self.node_recorder_ticks, self.own_nodes()), default=0) + 1) // 2

    def node_timeout_ticks(self, node: str) -> int:
        """How long the head trusts a node's last report."""
        ticks = self.node_heartbeat_ticks(node)
        if self.lorawan and (link := self.node_link(node)):
            # A heartbeat may have to wait for its slot.
            ticks = self.lorawan.heartbeats_to_miss * max(ticks, link.slot_ticks) + link.slot_ticks - 1
        return min(MAX_TICKS, ticks) + self._grace_or_default()

    def node_link(self, node: str) -> Link | None:
        """How often a node may send and how much, if it is on LoRaWAN."""
        if self.lorawan is None or node not in self.nodes or (modem := self.nodes[node].lorawan) is None:
            return None
        channels = sum((channel.node or name) == node for name, channel in self.channels.items())
        return link_settings(self.lorawan, modem, self.period_seconds or _USUAL_PERIOD_SECONDS, channels)

    def report_timeout_ticks(self, channel: Channel) -> int:
        return self.node_timeout_ticks(channel.node)

    def reading_timeout_ticks(self, channel: Channel) -> int:
        """How long one reading, in a log or from another maker's sensor, holds when no other follows."""
        if channel.timeout_seconds:
            return max(1, self.ticks(channel.timeout_seconds))
        usual = self.node_heartbeat_ticks(channel.node) + self._grace_or_default()
        if channel.source:
            usual = max(usual, self.ticks(channel.source.timeout_seconds))
        return max(usual, self.ticks(7 * 86_400)) if channel.on_change else usual

    def long_outage_ticks(self, channel: Channel) -> int:
        """How long a channel must be unknown before its earlier readings say nothing about its next ones."""
        # A channel that is written on change has already held its reading for the whole of its timeout.
        timeout = self.report_timeout_ticks if channel.on_change else self.reading_timeout_ticks
        usual = self._ticks_within(_LONG_OUTAGE_TICKS, _LONG_OUTAGE_SECONDS)
        return min(MAX_TICKS, max(usual, _LONG_OUTAGE_TIMEOUTS * timeout(channel)))

    def dead_node_seconds(self) -> float:
        """The longest that the head takes to notice a source that falls silent with no last will."""
        timeouts = (self.report_timeout_ticks, self.reading_timeout_ticks)
        return max(ticks(one) for one in self.channels.values() for ticks in timeouts) * self.period_seconds

    def ticks(self, seconds: float) -> int:
        return min(MAX_TICKS, round(seconds / self.period_seconds))


def load_site(path: Path) -> Site:
    document = read_toml(path)
    # Tables are checked one at a time, because msgspec does not name the key of a table that is wrong.
    for key, kind in (("channels", Channel), ("nodes", Node), ("classes", Class), ("outputs", Output)):
        if isinstance(tables := document.get(key), dict):
            for name, table in tables.items():
                convert_section(table, kind, f"{path}, [{key}.{name}]")
    convert_section(document.get("policy", {}), DecisionRule, f"{path}, [policy]")
    if "lorawan" in document:
        convert_section(document["lorawan"], Lorawan, f"{path}, [lorawan]")
    return convert_section(document, Site, str(path))
