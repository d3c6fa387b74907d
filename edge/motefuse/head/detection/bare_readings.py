"""Bare readings, from sensors that do not run the firmware. The head applies each channel's rule for them."""

import numpy as np

from motefuse.arrays import Ints
from motefuse.codes import OFF
from motefuse.jit import kernel
from motefuse.network import Network
from motefuse.rules import rule_table
from motefuse_node.rule import (
    FAILED,
    STATE_SIZE,
    TRIPPED,
    WORD,
    pad_state,
    start_afresh,
    step_channel,
    to_counts,
)


class BareReadings:
    """Holds each channel's last reading until its timeout, and samples it each tick as a node would."""

    def __init__(self, network: Network, slots: int) -> None:
        channels = network.site.channels.values()
        self._resolutions = [channel.resolution for channel in channels]
        self._on_change = [channel.on_change for channel in channels]
        self._rules = network.rules
        self.latest: dict[tuple[int, int], float] = {}  # by slot and channel
        self._rule_table = rule_table(network.rules)
        self._timeouts = np.array([network.site.reading_timeout_ticks(c) for c in channels], np.int32)
        self._counts = np.full((slots, len(channels)), OFF, np.int32)
        self._ages = np.zeros_like(self._counts)
        self._states = np.zeros((*self._counts.shape, STATE_SIZE), np.int32)

    def take(self, slot: int, channel: int, reading: float) -> bool:
        """Returns whether the reading is an alarm at once: past a hard limit that has no delay."""
        self.latest[slot, channel] = reading
        counts = to_counts(reading, self._resolutions[channel])
        self._counts[slot, channel] = counts
        self._ages[slot, channel] = 0
        rule = self._rules[channel]
        if rule.limit_delay_ticks:
            return False
        return rule.valid_low <= counts <= rule.valid_high and not rule.limit_low <= counts <= rule.limit_high

    def states(self, slot: int) -> list[list[int]]:
        """Each channel's rule state, which is all zero if it has had no reading."""
        return list(self._states[slot].tolist())

    def restore(self, slot: int, channel: int, state: list[int]) -> None:
        if state:
            self._states[slot, channel] = pad_state(state)
            self._states[slot, channel, WORD] &= TRIPPED

    def take_over(self, slot: int, channel: int, other: "BareReadings", other_channel: int) -> None:
        """Take the reading that `other` holds, and keep its age."""
        if other._counts[slot, other_channel] != OFF:
            self.take(slot, channel, other.latest[slot, other_channel])
            expired = other._ages[slot, other_channel] > other._timeouts[other_channel]
            self._ages[slot, channel] = other._ages[slot, other_channel] + expired * self._timeouts[channel]

    def drop(self, slot: int, channel: int) -> None:
        if self.latest.pop((slot, channel), None) is not None:
            self._counts[slot, channel] = OFF

    def clear(self, slot: int) -> None:
        self._counts[slot], self._states[slot] = OFF, 0

    def start_afresh(self, slot: int, channel: int) -> None:
        """Forget the baseline. The last reading stays only if its source would have sent any change."""
        start_afresh(self._states[slot, channel])
        if not self._on_change[channel]:
            self.drop(slot, channel)

    def expire(self) -> None:
        self._ages[:] = self._timeouts + 1

    def sample(self, reports: Ints) -> None:
        """Write the word of each channel that has a reading into a block of one tick."""
        _sample(self._rule_table, self._timeouts, self._counts, self._ages, self._states, reports)


@kernel
def _sample(rules: Ints, timeouts: Ints, counts: Ints, ages: Ints, states: Ints, reports: Ints) -> None:
    slots, channels = counts.shape
    for slot in range(slots):
        for channel in range(channels):
            now = counts[slot, channel]
            if now == OFF:
                continue
            if ages[slot, channel] > timeouts[channel]:
                now, counts[slot, channel] = FAILED, OFF
            ages[slot, channel] += 1
            step_channel(rules[channel], states[slot, channel], now)
            reports[0, slot, channel] = states[slot, channel, WORD]
