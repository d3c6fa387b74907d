"""A node's channels under one set of rules: their counts, their states, and their unreported peaks."""

from array import array

from motefuse_node import frame, rule
from motefuse_node.rule import BIT, FAILED, FLAG_BITS, FLAG_MASK, KNOWN, TRIPPED, WORD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from motefuse_node.ruleset import Ruleset

RAISED = BIT | TRIPPED


class Channels:
    def __init__(self, ruleset: "Ruleset", saved: "dict[str, Any] | None" = None) -> None:
        """A channel keeps its baseline and alarms from `saved` if its name and resolution are the same."""
        self.ruleset = ruleset
        self.counts = array("i", [FAILED] * len(ruleset.names))
        self.states = [array("i", [0] * rule.STATE_SIZE) for _ in ruleset.names]
        # Each channel's most alarming word since the last acknowledged report. Each is in an array of
        # its own, so that `frame.encode` can take it in place of a state.
        self.peaks = [array("i", [0]) for _ in ruleset.names]
        self.quiet_ticks = ruleset.heartbeat_ticks
        self.sampled = False  # whether there has been a tick under these rules
        self._frame = bytearray(frame.frame_bytes(ruleset.rules))
        if saved is None:
            return
        same_rules = saved["rules"] == ruleset.id
        if same_rules:
            self.quiet_ticks = saved["quiet_ticks"] if saved["fresh"] == ruleset.fresh else self.quiet_ticks
        for name, resolution, peak, state in saved["channels"]:
            place = ruleset.names.index(name) if name in ruleset.names else -1
            if place < 0:
                continue
            if name in ruleset.fresh and ruleset.fresh[name] != saved["fresh"].get(name):
                rule.start_afresh(self.states[place])
            elif f"{ruleset.resolutions[place]:.5e}" == resolution:
                self.states[place] = array("i", rule.pad_state(state))
                self.peaks[place][WORD] = peak if same_rules else peak & TRIPPED
                if not same_rules:
                    self.states[place][WORD] &= TRIPPED

    def save(self) -> "dict[str, Any]":
        """The state, for JSON. A resolution is text, as a float may not come back from JSON the same."""
        each = zip(self.ruleset.names, self.ruleset.resolutions, self.peaks, self.states)
        channels = [
            [name, f"{resolution:.5e}", peak[WORD], list(state)] for name, resolution, peak, state in each
        ]
        return {
            "rules": self.ruleset.id,
            "fresh": self.ruleset.fresh,
            "quiet_ticks": self.quiet_ticks,
            "channels": channels,
        }

    def sample(self, readings: "Mapping[str, float | None]") -> None:
        ruleset = self.ruleset
        self.sampled = True
        for channel in range(len(self.counts)):
            reading = readings[ruleset.names[channel]]
            self.counts[channel] = (
                FAILED if reading is None else rule.to_counts(reading, ruleset.resolutions[channel])
            )

    def report(self, boot: int, sequence: int, late: bool) -> bytearray:
        """A frame of the present words, or of the peaks if `late`. The next call overwrites it."""
        ruleset = self.ruleset
        frame.encode(
            self._frame, ruleset.id, boot, sequence, ruleset.rules, self.peaks if late else self.states
        )
        self._frame[0] |= (ruleset.epoch & frame.EPOCH_MASK) << frame.EPOCH_SHIFT | (
            frame.LATE if late else 0
        )
        return self._frame

    def decide(self) -> bool:
        """Apply the rules to the counts, and return whether a report is due. It allocates nothing."""
        ruleset = self.ruleset
        self.quiet_ticks = rule.step_node(
            ruleset.rules, self.states, self.counts, self.quiet_ticks, ruleset.heartbeat_ticks
        )
        if self.quiet_ticks:
            return False
        for channel in range(len(self.counts)):
            word, peak = self.states[channel][WORD], self.peaks[channel][WORD]
            further = word if self._excursion(channel, word) >= self._excursion(channel, peak) else peak
            self.peaks[channel][WORD] = further | (word | peak) & FLAG_MASK
        return True

    def confirm(self) -> None:
        """Forget the peaks, once every report is acknowledged."""
        for channel in range(len(self.counts)):
            self.peaks[channel][WORD] = self.states[channel][WORD]

    def has_passed_peak(self) -> bool:
        """Whether an event has ended before any report of it was acknowledged."""
        for channel in range(len(self.counts)):
            word, peak = self.states[channel][WORD], self.peaks[channel][WORD]
            if peak & ~word & RAISED or self._excursion(channel, peak) > self._excursion(channel, word) >= 0:
                return True
        return False

    def _excursion(self, channel: int, word: int) -> int:
        """How far a value is from its usual level: 0 for a bit, and -1 if unknown."""
        own = self.ruleset.rules[channel]
        if not word & KNOWN:
            return -1
        home = own[rule.GUARD_HOME] if own[rule.SENDS_VALUE] and own[rule.FEATURE] == rule.LEVEL else 0
        return abs((word >> FLAG_BITS) - home)
