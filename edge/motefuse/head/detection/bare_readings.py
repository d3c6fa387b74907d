"""Bare readings, from sensors that do not run the firmware. The head applies each channel's rule for them."""

import numpy as np

from motefuse.arrays import Ints
from motefuse.codes import OFF
from motefuse.jit import kernel
from motefuse.network import Network
from motefuse.rules import rule_table
from motefuse_node.rule import FAILED, STATE_SIZE, TRIPPED, WORD, start_afresh, step_channel, to_counts


class Readings:
    """Holds each channel's last reading until its timeout, and samples it each tick as a node would."""

    def __init__(self, network: Network, clusters: int) -> None:
        channels = network.site.channels.values()
        self._resolutions = [channel.resolution for channel in channels]
        self._on_change = [channel.on_change for channel in channels]
        self._rules = network.rules
        self.latest: dict[tuple[int, int], float] = {}  # by cluster and channel
        self._rule_table = rule_table(network.rules)
        self._timeouts = np.array([network.site.reading_timeout_ticks(c) for c in channels], np.int32)
        self._counts = np.full((clusters, len(channels)), OFF, np.int32)
        self._ages = np.zeros_like(self._counts)
        self._states = np.zeros((*self._counts.shape, STATE_SIZE), np.int32)

    def take(self, cluster: int, channel: int, reading: float) -> bool:
        """Returns whether the reading is beyond a hard limit."""
        self.latest[cluster, channel] = reading
        counts = to_counts(reading, self._resolutions[channel])
        self._counts[cluster, channel] = counts
        self._ages[cluster, channel] = 0
        rule = self._rules[channel]
        return rule.valid_low <= counts <= rule.valid_high and not rule.limit_low <= counts <= rule.limit_high

    def states(self, cluster: int) -> list[list[int]]:
        """All zero for a channel that has had no reading."""
        return list(self._states[cluster].tolist())

    def resume(self, cluster: int, channel: int, state: list[int]) -> None:
        if len(state) == STATE_SIZE:
            self._states[cluster, channel] = state
            self._states[cluster, channel, WORD] &= TRIPPED

    def take_over(self, cluster: int, channel: int, other: "Readings", other_channel: int) -> None:
        """The reading that `other` holds, at its age."""
        if other._counts[cluster, other_channel] != OFF:
            self.take(cluster, channel, other.latest[cluster, other_channel])
            expired = other._ages[cluster, other_channel] > other._timeouts[other_channel]
            self._ages[cluster, channel] = (
                other._ages[cluster, other_channel] + expired * self._timeouts[channel]
            )

    def drop(self, cluster: int, channel: int) -> None:
        if self.latest.pop((cluster, channel), None) is not None:
            self._counts[cluster, channel] = OFF

    def clear(self, cluster: int) -> None:
        self._counts[cluster], self._states[cluster] = OFF, 0

    def start_afresh(self, cluster: int, channel: int) -> None:
        """The last reading still stands only if a change in it would have been sent."""
        start_afresh(self._states[cluster, channel])
        if not self._on_change[channel]:
            self.drop(cluster, channel)

    def expire(self) -> None:
        self._ages[:] = self._timeouts + 1

    def sample(self, reports: Ints) -> None:
        """Write the word of each channel that has a reading into a block of one tick."""
        _sample(self._rule_table, self._timeouts, self._counts, self._ages, self._states, reports)


@kernel
def _sample(rules: Ints, timeouts: Ints, counts: Ints, ages: Ints, states: Ints, reports: Ints) -> None:
    clusters, channels = counts.shape
    for cluster in range(clusters):
        for channel in range(channels):
            now = counts[cluster, channel]
            if now == OFF:
                continue
            if ages[cluster, channel] > timeouts[channel]:
                now, counts[cluster, channel] = FAILED, OFF
            ages[cluster, channel] += 1
            step_channel(rules[channel], states[cluster, channel], now)
            reports[0, cluster, channel] = states[cluster, channel, WORD]
