"""Deciding when a cluster can switch to a pushed bundle with no gap in detection.

A pushed bundle is first *staged*: it gets a detector of its own, nodes report under both bundles' rules, and
each report goes to the detector whose rule id it carries. The cluster switches only when the staged detector
has seen all that the running one sees, for long enough to have raised an alarm.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property, partial

import msgspec

from motefuse.changes.renames import same_channels
from motefuse.changes.units import factor_between
from motefuse.codes import ALARM, UNKNOWN
from motefuse.head.detection.corrections import Recorrection
from motefuse.head.detection.detector import Detector
from motefuse.lorawan.rules_transfer import estimate
from motefuse_node.rule.warm_up import WARM_UP_READINGS

_MOST_SETTLING_TICKS = 60
# In the days that a push takes, lost packets may well make a live LoRaWAN node time out. A switch then would
# leave it unknown until all its rules had come, so it counts as away only after this many more timeouts.
_LORAWAN_TIMEOUTS = 3


@dataclass
class Staging:
    running: Detector
    detector: Detector
    forced: bool
    heard: set[str] = field(default_factory=set)  # the nodes that have reported under the staged rules
    ready_ticks: int = 0  # in a row, in which no node was awaited

    def __post_init__(self) -> None:
        # Of the channels that both bundles have: the running one's names by the staged one's, and back.
        self._running_names = same_channels(self.detector.site, self.running.site)
        self._staged_names = {running: staged for staged, running in self._running_names.items()}
        self._known_at: dict[str, int] = {}  # the last tick in which each LoRaWAN node was known
        self.detector.take_over(self.running, self._staged_names)
        self._recorrection = Recorrection(self.running.site, self.detector.site)
        for name, old_name in self._recorrection.changed.items():
            self.detector.recorrect(name, partial(self._recorrection.convert, old_name))

    @cached_property
    def pieces(self) -> dict[str, int]:
        """How many downlinks each LoRaWAN node needs for the staged rules, if they are new to it."""
        site, pieces = self.running.site, {}
        running, staged = (one.batch.replayer.node_rules for one in (self.running, self.detector))
        for node in site.modems().keys() & running.keys() & staged.keys():
            if (old := running[node]).id != staged[node].id:
                before, during = map(msgspec.json.encode, (old, old.with_next(staged[node])))
                pieces[node] = estimate(site, node, before, during).pieces
        return pieces

    def take_reading(self, name: str, reading: float) -> tuple[str, float]:
        """Returns what `as_running` does."""
        if shared := self._shared(name):
            staged, _, factor = shared
            self.detector.take_reading(staged, reading if name == staged else reading * factor)
        else:
            self.detector.take_reading(name, self._recorrection.convert(name, reading))
        return self.as_running(name, reading)

    def as_running(self, name: str, reading: float) -> tuple[str, float]:
        """The reading by the running bundle's name, and in its unit."""
        if (shared := self._shared(name)) is None:
            return name, reading
        staged, running, factor = shared
        return running, reading / factor if name == staged else reading

    def _shared(self, name: str) -> tuple[str, str, float] | None:
        """For a reading of both bundles: its staged and running names, and the factor between its units."""
        channels = self.detector.site.channels
        staged = name if name in channels else self._staged_names.get(name, name)
        running = self._running_names.get(staged)
        # A renamed source is heard under each of its names, and a new correction includes any new unit.
        if (
            running is None
            or staged in self._recorrection.changed
            or (running != staged and channels[staged].source)
        ):
            return None
        return staged, running, factor_between(self.running.site.channels[running], channels[staged])

    def with_other_names(self, names: Collection[str]) -> set[str]:
        """These channels, under their names in both bundles."""
        pairs = [pair for pair in self._running_names.items() if any(name in names for name in pair)]
        return set(names).union(*pairs)

    def known_before(self) -> set[str]:
        """The staged channels that the running bundle knows."""
        missing = set(self.running.missing())
        return {name for name, running in self._running_names.items() if running not in missing}

    def awaited(self, paused: Collection[str], gone: Collection[str], connected_ticks: int) -> list[str]:
        """The nodes that delay the switch. One that is known to be away does not: both bundles lack it."""
        site, missing = self.detector.site, set(self.detector.missing())
        known_before = self.known_before()
        own_nodes, awaited = site.own_nodes(), []
        for node, names in site.node_channel_names().items():
            own = names.difference(paused)
            patience_ticks = self.running.site.node_timeout_ticks(node)
            is_on_air = False
            if node in self.pieces and not self.forced:
                patience_ticks *= _LORAWAN_TIMEOUTS
                now = self.running.batch.ticks
                if own & known_before:
                    self._known_at[node] = now
                is_on_air = node in self._known_at and now - self._known_at[node] < patience_ticks
            may_be_asleep = (
                connected_ticks <= patience_ticks
                and node not in gone
                and not own.isdisjoint(self._running_names)
            )
            unheard = node in own_nodes and node not in self.heard and own <= missing
            if own and unheard and (own & known_before or may_be_asleep or is_on_air):
                awaited.append(node)
        return awaited

    def objection(self) -> str | None:
        """What a switch would get wrong, even with every node ready."""
        old, new = self.running.decision, self.detector.decision
        if self.forced or old == new:
            return None
        if new == ALARM and not self.detector.sees_event():
            return "the new bundle has yet to clear its alarm for an event that is over"
        missing = self.detector.missing()
        if self.detector.bundle.origin.is_change_of(self.running.bundle.id):
            # `apply` has said that a new limit keeps the cluster from `clear` until its channel reports.
            known_before = self.known_before()
            missing = [name for name in missing if name in known_before]
        if new == UNKNOWN and missing:
            return f"the new bundle would be unknown, without {', '.join(missing[:10])}"
        return "an alarm is in force that the new bundle does not raise" if old == ALARM else None

    def is_ready(self) -> bool:
        return self.is_settled() and not self.objection()

    def is_settled(self) -> bool:
        """Whether the staged detector has had the time to warm up. Until then, its decision says nothing."""
        network = self.detector.bundle.network
        ticks = max(rule.rise_ticks for rule in network.rules) + network.policy.confirm_ticks
        if self.detector.missing():
            ticks += WARM_UP_READINGS
        return self.ready_ticks >= min(ticks, _MOST_SETTLING_TICKS)
