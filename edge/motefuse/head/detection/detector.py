"""One bundle at work on one cluster: reports, wills and readings go in, and verdicts come out.

Inputs wait for the next tick, in which the last word of each channel counts. Only a hard limit gives a
verdict as soon as it arrives.
"""

from collections.abc import Collection, Mapping

import numpy as np

from motefuse.arrays import Floats
from motefuse.codes import ALARM, CERTAIN, CLEAR, LOST, SILENT, UNKNOWN
from motefuse.head.detection.batch import Batch, ReportLayout, without_source
from motefuse.head.detection.report_order import ReportOrder
from motefuse.head.detection.verdict import Verdict
from motefuse.head.storage.state_db import ChannelState
from motefuse_node.frame import EPOCH_MASK, EPOCH_SHIFT, LATE, decode_header, decode_words
from motefuse_node.rule import KNOWN, LIMIT, TRIPPED

FreshStarts = Mapping[str, Mapping[str, int]]  # by node and channel, the number of its last fresh start

_RESPONSE_TICKS = 8  # for a model with memory to respond to a late report
_MOST_CONFIRM_TICKS = 1000


class OtherRulesError(ValueError):
    def __init__(self) -> None:
        super().__init__("a report was made under other rules")


class Detector:
    def __init__(self, batch: Batch, slot: int, order: ReportOrder) -> None:
        self.batch, self.bundle, self.site = batch, batch.bundle, batch.bundle.network.site
        self._slot, self._order, self._engine = slot, order, batch.engine
        self._has_pauses = False
        self._fresh: FreshStarts = {}
        self._early_alarm: Verdict | None = None  # raised since the last tick

    @property
    def decision(self) -> int:
        return self.batch.decisions[self._slot]

    def reads(self, node: str, rule_id: int) -> bool:
        """Whether it can read a node's reports that carry this rule id."""
        return node in self.batch.layouts and self.batch.layouts[node].rule_id == rule_id

    def take_report(self, node: str, frame: bytes) -> Verdict | None:
        """Raises ValueError if the frame is old, or cannot be read under this bundle's rules."""
        batch = self.batch
        rule_id, rules, channels = self._layout(node)
        found_id, boot, sequence = decode_header(frame)
        if found_id != rule_id:
            # The node has moved on, so its last readable report no longer stands.
            self.take_will(node)
            raise OtherRulesError
        words = decode_words(frame, rules)
        self._order.admit(node, boot, sequence)
        if self._has_pauses or self._fresh:
            words = self._without_ignored(node, words, frame[0] >> EPOCH_SHIFT)
        if batch.bare_readings.latest:
            for channel in channels:
                batch.bare_readings.drop(self._slot, channel)  # the node has rules now, and speaks for it
        if frame[0] & LATE:
            return self._take_late(channels, words)
        first, flags = self._slot * len(batch.names), 0
        for place, word in enumerate(words):
            batch.arrived_cells[first + channels[place]] = word
            flags |= word
        if flags & LIMIT:
            return self._raise_alarm(
                [batch.names[channels[at]] for at, word in enumerate(words) if word & LIMIT]
            )
        return None

    def take_will(self, node: str) -> None:
        cells = (0, self._slot, self._layout(node).channels)
        self.batch.arrived[cells] = without_source(self.batch.arrived[cells])

    def take_reading(self, name: str, reading: float) -> Verdict | None:
        """A channel that this bundle does not have is ignored."""
        batch = self.batch
        if (channel := batch.positions.get(name)) is None:
            return None
        self.watch_for_drift(name, reading)
        if batch.bare_readings.take(self._slot, channel, reading) and not batch.paused[self._slot, channel]:
            return self._raise_alarm([name])
        return None

    def kept_reading(self, name: str) -> float | None:
        """The bare reading that the coming tick will take in place of any later one, if there is one."""
        channel = self.batch.positions.get(name)
        return None if channel is None else self.batch.bare_readings.kept_reading(self._slot, channel)

    def watch_for_drift(self, name: str, readings: float | Floats) -> None:
        batch, channel = self.batch, self.batch.positions.get(name)
        if batch.drift and channel is not None and not batch.paused[self._slot, channel]:
            batch.drift.see(self._slot, channel, readings)

    def pause(self, names: Collection[str], fresh: FreshStarts) -> Verdict | None:
        """Make these channels, and no others, unknown from now. Those that were paused before start afresh.

        A word from before a channel's latest fresh start is not read.
        """
        batch, slot = self.batch, self._slot
        paused = np.array([name in names for name in batch.names])
        for channel in np.flatnonzero(batch.paused[slot] & ~paused).tolist():
            batch.bare_readings.start_afresh(slot, channel)
        batch.paused[slot], self._has_pauses, self._fresh = paused, bool(paused.any()), fresh
        if not self._has_pauses:
            return None
        batch.arrived[0, slot, paused] = 0
        self._engine.forget(slot, paused)
        if self.decision == CLEAR and self.is_blind():
            batch.decisions[slot] = UNKNOWN
            return self.verdict()
        return None

    def withdraw_clear(self, name: str) -> Verdict | None:
        """End a `clear` that needs a channel which is now unknown, without waiting for the tick."""
        if self.decision != CLEAR:
            return None
        self._engine.forget(self._slot, np.array([each == name for each in self.batch.names]))
        if not self.is_blind():
            return None
        self.batch.decisions[self._slot] = UNKNOWN
        return self.verdict()

    def verdict(self) -> Verdict:
        """The decision in force."""
        batch, slot = self.batch, self._slot
        if self._early_alarm and self._early_alarm.tick == batch.ticks:
            return self._early_alarm
        return Verdict(
            batch.ticks - 1 if batch.ticks else None,
            self.decision,
            int(batch.probability[0, slot]),
            self.missing(),
            self._engine.because(slot),
            batch.class_probabilities[0, slot].tolist() if self.bundle.network.graded_classes else (),
        )

    def parting_verdict(self) -> Verdict:
        """What is true once the head has stopped."""
        return Verdict(None, UNKNOWN, 0, self.batch.names, [])

    def missing(self) -> list[str]:
        return self._engine.missing(self._slot)

    def is_blind(self) -> bool:
        """Whether too few channels are known for a `clear`."""
        return self._engine.is_blind(self._slot)

    def tripped(self) -> set[str]:
        """The channels that are past a hard limit or a guard."""
        return {name for name, state in self.channel_states().items() if state.tripped}

    def drifted(self) -> dict[str, str]:
        findings = self.batch.drift.findings(self._slot) if self.batch.drift else {}
        return {self.batch.names[channel]: finding for channel, finding in findings.items()}

    def take_over(self, other: "Detector") -> None:
        """Start from the baselines and bare readings that another bundle's detector has for this cluster."""
        batch, slot = self.batch, self._slot
        batch.ticks = other.batch.ticks
        batch.arrived[0, slot], batch.paused[slot], batch.decisions[slot] = SILENT, False, UNKNOWN
        batch.bare_readings.clear(slot)
        if batch.drift:
            batch.drift.forget(slot)
        self.restore(False, other.channel_states())
        for name in batch.positions.keys() & other.batch.positions.keys():
            batch.bare_readings.take_over(
                slot, batch.positions[name], other.batch.bare_readings, other.batch.positions[name]
            )

    def channel_states(self) -> dict[str, ChannelState]:
        """What a restart must not lose: the limit and guard flags, and the baselines of bare readings."""
        arrived = self.batch.arrived[0, self._slot]
        tripped = (np.where(arrived > LOST, arrived, self._engine.words(self._slot)) & TRIPPED).tolist()
        each = zip(
            self.site.channels.items(), tripped, self.batch.bare_readings.states(self._slot), strict=True
        )
        return {
            name: ChannelState(channel.resolution, flags, state if any(state) else [])
            for (name, channel), flags, state in each
            if flags or any(state)
        }

    def restore(self, alarm: bool, channels: Mapping[str, ChannelState]) -> None:
        """Channels are matched by name, so a baseline outlasts a new bundle that has the same resolution."""
        batch, slot = self.batch, self._slot
        tripped = [0] * len(batch.names)
        for at, (name, channel) in enumerate(self.site.channels.items()):
            if saved := channels.get(name):
                tripped[at] = saved.tripped
                if saved.resolution == channel.resolution:
                    batch.bare_readings.restore(slot, at, saved.rule_state)
        self._engine.resume(slot, alarm, tripped)
        if alarm:
            batch.decisions[slot], batch.probability[0, slot] = ALARM, CERTAIN

    def _layout(self, node: str) -> ReportLayout:
        if (layout := self.batch.layouts.get(node)) is None:
            raise ValueError("the bundle has no such node")
        return layout

    def _without_ignored(self, node: str, words: list[int], epoch: int) -> list[int]:
        """Make unknown each word that is paused, or that is from before its channel's latest fresh start."""
        batch, fresh = self.batch, self._fresh.get(node, {})
        latest = max(fresh.values(), default=0)
        reached = max(0, latest - ((latest - epoch) & EPOCH_MASK))
        return [
            0 if batch.paused[self._slot, channel] or fresh.get(batch.names[channel], 0) > reached else word
            for channel, word in zip(batch.layouts[node].channels, words, strict=True)
        ]

    def _take_late(self, channels: list[int], words: list[int]) -> Verdict | None:
        """Replay a delayed report on a scratch engine, and raise a late alarm if it fires there."""
        ticks = min(self.bundle.network.policy.confirm_ticks, _MOST_CONFIRM_TICKS) + _RESPONSE_TICKS
        reports = np.tile(self._engine.words(self._slot), (ticks, 1, 1))
        reports[:, 0, channels] = words
        scratch = self._engine.fresh()
        if not (scratch.advance(reports).decisions == ALARM).any():
            return None
        return self._raise_alarm(scratch.because(0), late=True)

    def _raise_alarm(self, because: list[str], late: bool = False) -> Verdict | None:
        """Alarm now, without waiting for the tick. There is no verdict if an alarm is in force already."""
        batch, slot = self.batch, self._slot
        self._engine.raise_alarm(slot)
        if self.decision == ALARM:
            return None
        batch.decisions[slot] = ALARM
        arrived = batch.arrived[0, slot]
        heard = {batch.names[at] for at in np.flatnonzero((arrived > LOST) & arrived & KNOWN)}.union(because)
        missing = [name for name in self.missing() if name not in heard]
        self._early_alarm = Verdict(batch.ticks, ALARM, CERTAIN, missing, because, late=late)
        return self._early_alarm
