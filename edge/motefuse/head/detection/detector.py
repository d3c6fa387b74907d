"""The head without its plumbing: reports, wills, readings and ticks go in, and verdicts come out.

Inputs wait for the next tick, where the last word of each channel counts. Only a hard limit gives a
verdict on arrival. Clusters and channels are positions here; names belong to the topics.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from motefuse.arrays import Floats
from motefuse.codes import ALARM, CERTAIN, CLEAR, LOST, SILENT, UNKNOWN
from motefuse.drift import Drift
from motefuse.engine import Engine, Outcome
from motefuse.head.detection.bare_readings import Readings
from motefuse.head.detection.report_order import ReportOrder
from motefuse.head.storage.state_db import ChannelState
from motefuse.network import Network
from motefuse.rules import node_rules
from motefuse_node.frame import EPOCH_MASK, EPOCH_SHIFT, LATE, decode_header, decode_words
from motefuse_node.rule import KNOWN, LIMIT, TRIPPED

OTHER_RULES = "a report was made under other rules"
_LATE_TICKS, _MOST_LATE_TICKS = 8, 1000  # for a model with memory to respond, and for a confirmation


class Verdict(NamedTuple):
    """A cluster's decision, with its grounds, when there is cause to publish it."""

    cluster: int
    tick: int | None  # counted from 0 at the head's start; None if no tick stands behind it
    decision: int
    probability: int  # out of CERTAIN
    missing: list[str]
    because: list[str]
    classes: Sequence[int] = ()  # each one's probability, where a tick stands behind the verdict
    late: bool = False  # an alarm for something that was over by the time that its node could report it


class _Layout(NamedTuple):
    rule_id: int
    rules: list[list[int]]
    channels: list[int]


class Head:
    def __init__(self, network: Network, clusters: int, order: ReportOrder | None = None) -> None:
        site = network.site
        self.node_rules = node_rules(site, network.rules)
        channels_by_node = site.node_channels()
        self._layouts = {
            node: _Layout(rules.id, [channel.rule for channel in rules.channels], channels_by_node[node])
            for node, rules in self.node_rules.items()
        }
        self.order = order or ReportOrder()
        self.served = set(range(clusters))  # the clusters that it gives verdicts on
        self.ticks = 0
        self.positions = {name: position for position, name in enumerate(site.channels)}
        self._network = network
        self._names = list(site.channels)
        self._heartbeat_ticks = site.heartbeat_ticks
        self._engine = Engine(network, clusters)
        self._readings = Readings(network, clusters)
        self._arrived = np.full((1, clusters, len(self._names)), SILENT, np.int32)
        self._cells = self._arrived.reshape(-1).data  # a memoryview sets one cell faster than numpy does
        self._decisions = bytearray([UNKNOWN] * clusters)
        self._probability = np.zeros((1, clusters), np.int32)
        self._graded = bool(network.graded_classes)
        self._class_probabilities = np.zeros((1, clusters, 0), np.int32)
        self._early_alarms: dict[int, Verdict] = {}
        self._paused = np.zeros(self._arrived.shape[1:], np.bool_)
        self._pausing: set[int] = set()
        self._fresh: dict[int, Mapping[str, Mapping[str, int]]] = {}
        self._known = self._engine.known()
        self._drift = network.habits and Drift(network.habits, clusters)
        self._shifted: set[int] = set()
        # With neither a model nor a limit, nothing could have raised an alarm.
        self._can_clear = network.is_trained or any(rule.has_limits for rule in network.rules)
        # Compiling takes seconds on a first run, which a connected head could not spare.
        self._readings.sample(self._arrived)
        held = Engine(network, clusters).advance(self._arrived).held
        if network.habits:
            Drift(network.habits, clusters).advance(held)

    def take_report(self, cluster: int, node: str, frame: bytes) -> Verdict | None:
        """Raises ValueError if the frame is old, or cannot be read under this head's rules."""
        rule_id, rules, channels = self._layout(node)
        found_id, boot, sequence = decode_header(frame)
        if found_id != rule_id:
            # The node has moved on, so its last readable report no longer stands.
            self._lose((0, cluster, channels))
            raise ValueError(OTHER_RULES)
        words = decode_words(frame, rules)
        self.order.admit(cluster, node, boot, sequence)
        if cluster in self._pausing or cluster in self._fresh:
            words = self._muffled(cluster, node, words, frame[0] >> EPOCH_SHIFT)
        if self._readings.latest:
            for channel in channels:
                self._readings.drop(cluster, channel)  # the node has rules now, and speaks for it
        if frame[0] & LATE:
            return self._take_late(cluster, channels, words)
        first = cluster * len(self._names)
        flags = 0
        for place, word in enumerate(words):
            self._cells[first + channels[place]] = word
            flags |= word
        if flags & LIMIT:
            return self._raise_alarm(cluster, [channels[at] for at, word in enumerate(words) if word & LIMIT])
        return None

    def take_will(self, cluster: int, node: str) -> None:
        self._lose((0, cluster, self._layout(node).channels))

    def take_reading(self, cluster: int, channel: int, reading: float) -> Verdict | None:
        self.see(cluster, channel, reading)
        if self._readings.take(cluster, channel, reading) and not self._paused[cluster, channel]:
            return self._raise_alarm(cluster, [channel])
        return None

    def see(self, cluster: int, channel: int, readings: float | Floats) -> None:
        """Raw readings, to tell drift by."""
        if self._drift and not self._paused[cluster, channel]:
            self._drift.see(cluster, channel, readings)

    def pause(
        self, cluster: int, names: Collection[str], fresh: Mapping[str, Mapping[str, int]]
    ) -> Verdict | None:
        """These channels, and no others, are unknown from now. Those that were paused before start afresh.

        `fresh` numbers each node's fresh starts by channel; words from before the latest are not read.
        """
        paused = np.array([name in names for name in self._names])
        for channel in np.flatnonzero(self._paused[cluster] & ~paused).tolist():
            self._readings.start_afresh(cluster, channel)
        self._paused[cluster] = paused
        self._fresh.pop(cluster, None)
        if fresh:
            self._fresh[cluster] = fresh
        if not paused.any():
            self._pausing.discard(cluster)
            return None
        self._pausing.add(cluster)
        self._arrived[0, cluster, paused] = 0
        self._engine.forget(cluster, paused)
        if self._decisions[cluster] == CLEAR and self.is_blind(cluster):
            self._decisions[cluster] = UNKNOWN
            return self.verdict(cluster)
        return None

    def lose_inputs(self) -> None:
        """For when messages may have been missed, so that silence no longer means no change."""
        self._lose((0,))
        self._readings.expire()

    def tick(self) -> tuple[Outcome, list[Verdict]]:
        """Verdicts are for the clusters whose decision changed, and for all on a heartbeat."""
        self._readings.sample(self._arrived)
        if self._pausing:
            self._arrived[0, self._paused] = 0
        outcome = self._engine.advance(self._arrived)
        if not self._can_clear:
            outcome.decisions[outcome.decisions == CLEAR] = UNKNOWN
        if self._drift:
            self._shifted |= self._drift.advance(outcome.held)
        self._arrived.fill(SILENT)
        self._early_alarms.clear()
        self.ticks += 1
        self._probability, self._class_probabilities = outcome.probability, outcome.class_probabilities
        before, self._decisions = self._decisions, bytearray(outcome.decisions)
        heartbeat = self.ticks % self._heartbeat_ticks == 0
        if before == self._decisions and not heartbeat:
            return outcome, []
        return outcome, [
            self.verdict(cluster)
            for cluster, decision in enumerate(self._decisions)
            if (heartbeat or decision != before[cluster]) and cluster in self.served
        ]

    @property
    def decisions(self) -> Sequence[int]:
        """Each cluster's, as it stands."""
        return self._decisions

    def verdict(self, cluster: int) -> Verdict:
        """The decision in force."""
        return self._early_alarms.get(cluster) or Verdict(
            cluster,
            self.ticks - 1 if self.ticks else None,
            self._decisions[cluster],
            int(self._probability[0, cluster]),
            self._engine.missing(cluster),
            self._engine.because(cluster),
            self._class_probabilities[0, cluster].tolist() if self._graded else (),
        )

    def missing(self, cluster: int) -> list[str]:
        return self._engine.missing(cluster)

    def is_blind(self, cluster: int) -> bool:
        return self._engine.is_blind(cluster)

    def tripped(self, cluster: int) -> set[str]:
        """The channels that are past a hard limit or a guard."""
        return {name for name, state in self.lasting(cluster).items() if state.tripped}

    def drifted(self, cluster: int) -> dict[str, str]:
        findings = self._drift.findings(cluster) if self._drift else {}
        return {self._names[channel]: finding for channel, finding in findings.items()}

    def take_shifts(self) -> set[int]:
        """The clusters whose missing or drifted channels have changed since the last call."""
        known, self._known = self._known, self._engine.known()
        shifted, self._shifted = self._shifted, set()
        return shifted.union(np.flatnonzero((known != self._known).any(axis=1)).tolist())

    def take_over(self, cluster: int, other: "Head") -> None:
        """Start a cluster from the baselines and bare readings that another bundle's head has of it."""
        self._arrived[0, cluster], self._paused[cluster] = SILENT, False
        self._decisions[cluster] = UNKNOWN
        self._early_alarms.pop(cluster, None)
        self._readings.clear(cluster)
        if self._drift:
            self._drift.forget(cluster)
        self.restore(cluster, False, other.lasting(cluster))
        for name in self.positions.keys() & other.positions.keys():
            self._readings.take_over(cluster, self.positions[name], other._readings, other.positions[name])

    def lasting(self, cluster: int) -> dict[str, ChannelState]:
        """What a restart must not lose of a cluster's channels: their alarms, and the baselines kept here."""
        arrived = self._arrived[0, cluster]
        tripped = (np.where(arrived > LOST, arrived, self._engine.words(cluster)) & TRIPPED).tolist()
        each = zip(self._network.site.channels.items(), tripped, self._readings.states(cluster), strict=True)
        return {
            name: ChannelState(channel.resolution, flags, state if any(state) else [])
            for (name, channel), flags, state in each
            if flags or any(state)
        }

    def restore(self, cluster: int, alarm: bool, channels: Mapping[str, ChannelState]) -> None:
        """A channel is matched by name, so its baseline outlasts a new bundle with the same resolution."""
        tripped = [0] * len(self._names)
        for at, (name, channel) in enumerate(self._network.site.channels.items()):
            if saved := channels.get(name):
                tripped[at] = saved.tripped
                if saved.resolution == channel.resolution:
                    self._readings.resume(cluster, at, saved.rule_state)
        self._engine.resume(cluster, alarm, tripped)
        if alarm:
            self._decisions[cluster], self._probability[0, cluster] = ALARM, CERTAIN

    def parting_verdict(self, cluster: int) -> Verdict:
        """What holds once this head is gone."""
        return Verdict(cluster, None, UNKNOWN, 0, self._names, [])

    def _layout(self, node: str) -> _Layout:
        if (layout := self._layouts.get(node)) is None:
            raise ValueError("the bundle has no such node")
        return layout

    def _muffled(self, cluster: int, node: str, words: list[int], epoch: int) -> list[int]:
        fresh = self._fresh.get(cluster, {}).get(node, {})
        latest = max(fresh.values(), default=0)
        reached = max(0, latest - ((latest - epoch) & EPOCH_MASK))
        return [
            0 if self._paused[cluster, channel] or fresh.get(self._names[channel], 0) > reached else word
            for channel, word in zip(self._layouts[node].channels, words, strict=True)
        ]

    def _lose(self, cells: tuple[int | list[int], ...]) -> None:
        # A node's dying report may be the one that trips a limit or a guard.
        arrived = self._arrived[cells]
        self._arrived[cells] = np.where(arrived > LOST, arrived & TRIPPED, LOST)

    def _take_late(self, cluster: int, channels: list[int], words: list[int]) -> Verdict | None:
        """Late words are never held. They alarm if they would have, beside the others' present ones."""
        reports = np.tile(
            self._engine.words(cluster),
            (min(self._network.policy.confirm_ticks, _MOST_LATE_TICKS) + _LATE_TICKS, 1, 1),
        )
        reports[:, 0, channels] = words
        trial = self._engine.fresh()
        if not (trial.advance(reports).decisions == ALARM).any():
            return None
        return self._raise_alarm(cluster, [self._names.index(name) for name in trial.because(0)], late=True)

    def _raise_alarm(self, cluster: int, channels: list[int], late: bool = False) -> Verdict | None:
        self._engine.raise_alarm(cluster)
        if self._decisions[cluster] == ALARM:
            return None
        self._decisions[cluster] = ALARM
        because = [self._names[channel] for channel in channels]
        arrived = self._arrived[0, cluster]
        heard = {self._names[at] for at in np.flatnonzero((arrived > LOST) & arrived & KNOWN)}.union(because)
        missing = [name for name in self._engine.missing(cluster) if name not in heard]
        self._early_alarms[cluster] = Verdict(
            cluster, self.ticks, ALARM, CERTAIN, missing, because, late=late
        )
        return self._early_alarms[cluster]
