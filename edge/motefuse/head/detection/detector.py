"""One bundle at work on one cluster: words, wills and readings go in, and verdicts come out.

Inputs wait for the next tick, in which the last word of each channel counts. Only a hard limit gives a
verdict as soon as it arrives.
"""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from motefuse.arrays import Floats
from motefuse.changes.units import factor_between
from motefuse.codes import ALARM, CERTAIN, CLEAR, LOST, SILENT, UNKNOWN
from motefuse.head.detection.batch import Batch, without_source
from motefuse.head.detection.report import decode_words
from motefuse.head.detection.verdict import Verdict
from motefuse.head.storage.state_db import ChannelState
from motefuse.site.sensors import correction
from motefuse_node.rule.word import KNOWN, LIMIT, TRIPPED


class Detector:
    def __init__(self, batch: Batch, slot: int) -> None:
        self.batch, self.bundle, self.site = batch, batch.bundle, batch.bundle.network.site
        self.reads = batch.replayer.reads
        self._slot, self._engine = slot, batch.engine
        self._early_alarm: Verdict | None = None  # raised since the last tick
        self._told = Verdict(None, UNKNOWN, 0, batch.names, [])  # the last verdict that was given

    @property
    def decision(self) -> int:
        return self.batch.decisions[self._slot]

    def rules(self, node: str) -> list[list[int]]:
        return self.batch.layouts[node].rules

    def take_words(self, node: str, words: list[int], timed: bool) -> Verdict | None:
        """Take a node's report. Unless it is `timed`, the history cannot replay one that it overwrites."""
        batch, channels = self.batch, self.batch.layouts[node].channels
        if batch.bare_readings.latest:
            for channel in channels:
                batch.bare_readings.drop(self._slot, channel)  # the node has rules now, and speaks for it
        cells, first, flags, verdict = batch.arrived_cells, self._slot * len(batch.names), 0, None
        if not timed:
            waiting = [cells[first + channel] for channel in channels]
            if waiting != words and all(word > LOST for word in waiting):
                verdict = self.try_words(node, waiting)
        for place, word in enumerate(words):
            cells[first + channels[place]] = word
            flags |= word
        if flags & LIMIT:
            past = [channel for channel, word in zip(channels, words, strict=True) if word & LIMIT]
            if names := [batch.names[channel] for channel in past if not batch.paused[self._slot, channel]]:
                return verdict or self.raise_alarm(names)
        return verdict

    def try_words(self, node: str, words: list[int]) -> Verdict | None:
        """Raise a late alarm if these words of a node's would raise one beside the others' present words."""
        together = self._engine.words(self._slot)
        together[self.batch.layouts[node].channels] = words
        together[self.batch.paused[self._slot]] = 0
        causes = self.batch.replayer.causes_if_held(together)
        return None if causes is None else self.raise_alarm(causes, late=True)

    def alarming_words(self, node: str, reports: list[bytes]) -> list[int]:
        """For boards that share a name: each channel's most alarming word, or unknown if none is alarming."""
        rules, channels = self.rules(node), self.batch.layouts[node].channels
        together = self._engine.words(self._slot)
        best, best_weights = np.zeros(len(channels), np.int32), np.zeros(len(channels))
        for packed in reports:
            together[channels] = decode_words(packed, rules)
            weights = self._engine.weights(together)[channels]
            best = np.where(weights > best_weights, together[channels], best)
            best_weights = np.maximum(weights, best_weights)
        return list(best.tolist())

    def lose_node(self, node: str) -> None:
        if layout := self.batch.layouts.get(node):
            cells = (0, self._slot, layout.channels)
            self.batch.arrived[cells] = without_source(self.batch.arrived[cells])

    def take_reading(self, name: str, reading: float) -> Verdict | None:
        """A channel that this bundle does not have is ignored."""
        batch = self.batch
        if (channel := batch.positions.get(name)) is None:
            return None
        self.watch_for_drift(name, reading)
        if batch.bare_readings.take(self._slot, channel, reading) and not batch.paused[self._slot, channel]:
            return self.raise_alarm([name])
        return None

    def kept_reading(self, name: str) -> float | None:
        """The bare reading that the coming tick will take in place of any later one, if there is one."""
        channel = self.batch.positions.get(name)
        return None if channel is None else self.batch.bare_readings.kept_reading(self._slot, channel)

    def watch_for_drift(self, name: str, readings: float | Floats) -> None:
        batch, channel = self.batch, self.batch.positions.get(name)
        if batch.drift and channel is not None and not batch.paused[self._slot, channel]:
            batch.drift.see(self._slot, channel, readings)

    def accept(self, name: str) -> None:
        """Take a bare reading's present level as normal. A channel that is unknown forgets its flags."""
        batch, slot = self.batch, self._slot
        if (channel := batch.positions.get(name)) is None:
            return
        batch.bare_readings.accept(slot, channel)
        if not self._engine.held_words(slot)[channel] & KNOWN:
            self._engine.forget(slot, np.arange(len(batch.names)) == channel)

    def recorrect(self, name: str, convert: Callable[[float], float]) -> None:
        self.batch.bare_readings.recorrect(self._slot, self.batch.positions[name], convert)

    def pause(self, names: Collection[str]) -> Verdict | None:
        """Treat just these channels and their sums as unknown. Their words and baselines stay up to date."""
        batch, slot = self.batch, self._slot
        batch.paused[slot] = [
            any(one in names for one in (name, *channel.sum)) for name, channel in self.site.channels.items()
        ]
        self._engine.ignore(slot, batch.paused[slot])
        if self.decision == CLEAR and self.is_blind():
            batch.decisions[slot] = UNKNOWN
            return self.verdict()
        return None

    def withdraw_clear(self, name: str) -> Verdict | None:
        """End a `clear` that needs a channel which is now unknown, without waiting for the tick."""
        if self.decision != CLEAR:
            return None
        self._engine.forget(self._slot, np.array([each == name for each in self.batch.names]))
        return self.end_clear() if self.is_blind() else None

    def end_clear(self) -> Verdict | None:
        """End a `clear` without waiting for the tick."""
        if self.decision != CLEAR:
            return None
        self.batch.decisions[self._slot] = UNKNOWN
        return self.verdict()

    def verdict(self) -> Verdict:
        """The decision in force."""
        if self._early_alarm and self._early_alarm.tick == self.batch.ticks:
            return self._early_alarm
        return self._tell(self.missing(), self._engine.because(self._slot))

    def news(self, missing: list[str], because: list[str]) -> Verdict | None:
        """After a tick: the verdict, on a heartbeat or if the decision or its grounds have changed."""
        told, verdict = self._told, self._tell(missing, because)
        same = (told.decision, told.missing, told.because) == (verdict.decision, missing, verdict.because)
        return None if same and not self.batch.is_heartbeat else verdict

    def bare_words(self) -> dict[str, int]:
        """The words of the channels that are read here, and not on a node."""
        batch, slot = self.batch, self._slot
        if not batch.bare_readings.latest:
            return {}
        each = enumerate(zip(batch.names, self._engine.held_words(slot).tolist(), strict=True))
        return {name: word for at, (name, word) in each if batch.bare_readings.reads(slot, at)}

    def parting_verdict(self) -> Verdict:
        """What is true once the head has stopped."""
        return Verdict(None, UNKNOWN, 0, self.batch.names, [])

    def missing(self) -> list[str]:
        return self._engine.missing(self._slot)

    def is_blind(self) -> bool:
        """Whether too few channels are known for a `clear`."""
        return self._engine.is_blind(self._slot)

    def sees_event(self) -> bool:
        """Whether the last tick counted towards an alarm, and not towards clearing one."""
        return bool(self.batch.probability[0, self._slot] > self.bundle.network.policy.low)

    def tripped(self) -> set[str]:
        """The channels that are past a hard limit or a guard, and are not paused."""
        paused = {self.batch.names[at] for at in np.flatnonzero(self.batch.paused[self._slot])}
        return {name for name, state in self.channel_states().items() if state.tripped and name not in paused}

    def drifted(self) -> dict[str, str]:
        findings = self.batch.drift.findings(self._slot) if self.batch.drift else {}
        return {self.batch.names[channel]: finding for channel, finding in findings.items()}

    def take_over(self, other: "Detector", names: Mapping[str, str]) -> None:
        """Start from the baselines and bare readings that another bundle's detector has for this cluster.

        `names` has this one's name for each of the other's channels that it has too.
        """
        batch, slot = self.batch, self._slot
        batch.ticks = other.batch.ticks
        batch.arrived[0, slot], batch.decisions[slot] = SILENT, UNKNOWN
        batch.bare_readings.clear(slot)
        if batch.drift:
            batch.drift.forget(slot)
        self.restore(
            False, {names[name]: one for name, one in other.channel_states().items() if name in names}
        )
        for theirs, own in names.items():
            old, new = other.site.channels[theirs], self.site.channels[own]
            is_recorrected = old.source and new.source and correction(old.source) != correction(new.source)
            factor = 1.0 if is_recorrected else factor_between(old, new)
            batch.bare_readings.take_over(
                slot, batch.positions[own], other.batch.bare_readings, other.batch.positions[theirs], factor
            )

    def channel_states(self) -> dict[str, ChannelState]:
        """What a restart must not lose: the limit and guard flags, and the baselines of bare readings."""
        arrived, held = self.batch.arrived[0, self._slot], self._engine.held_words(self._slot)
        words = zip(arrived.tolist(), held.tolist(), strict=True)
        tripped = [(new if new > LOST else old) & TRIPPED for new, old in words]
        each = zip(
            self.site.channels.items(), tripped, self.batch.bare_readings.states(self._slot), strict=True
        )
        return {
            name: ChannelState(channel.resolution, flags, state)
            for (name, channel), flags, state in each
            if flags or state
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

    def raise_alarm(self, because: list[str], late: bool = False) -> Verdict | None:
        """Alarm now, without waiting for the tick. There is no verdict if an alarm is in force already."""
        batch, slot = self.batch, self._slot
        self._engine.raise_alarm(slot)
        if self.decision == ALARM:
            return None
        batch.decisions[slot] = ALARM
        arrived = batch.arrived[0, slot]
        known = (arrived > LOST) & arrived & KNOWN & ~batch.paused[slot]
        heard = {batch.names[at] for at in np.flatnonzero(known)}.union(because)
        missing = [name for name in self.missing() if name not in heard]
        self._early_alarm = self._told = Verdict(batch.ticks, ALARM, CERTAIN, missing, because, late=late)
        return self._early_alarm

    def _tell(self, missing: list[str], because: list[str]) -> Verdict:
        batch, slot, decision = self.batch, self._slot, self.decision
        if not because and decision == self._told.decision == ALARM:
            because = self._told.because  # the alarm is only waiting for its time to clear
        self._told = Verdict(
            batch.ticks - 1 if batch.ticks else None,
            decision,
            batch.probability.item(0, slot),
            missing,
            because,
            batch.class_probabilities[0, slot].tolist() if self.bundle.network.graded_classes else (),
        )
        return self._told
