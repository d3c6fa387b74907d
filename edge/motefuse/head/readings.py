"""Bare readings, from sensors that do not run the firmware. The head applies each channel's rule for them."""

import numpy as np

from motefuse.arrays import Ints
from motefuse.compiled import kernel
from motefuse.network import Network
from motefuse.rules import rule_table
from motefuse.words import OFF
from motefuse_node.rule import FAILED, STATE_SIZE, TRIPPED, WORD, step_channel, to_counts

MAX_READING_BYTES = 64


def parse_reading(payload: bytes) -> float:
    """NaN for anything but a number."""
    try:
        return float(payload) if len(payload) <= MAX_READING_BYTES and b"_" not in payload else np.nan
    except ValueError:
        return np.nan


class Readings:
    """Holds each channel's last reading until its timeout, and samples it each tick as a node would."""

    def __init__(self, network: Network, clusters: int) -> None:
        channels = network.site.channels.values()
        self._resolutions = [channel.resolution for channel in channels]
        self._rules = network.rules
        self._rule_table = rule_table(network.rules)
        self._timeouts = np.array([network.site.reading_timeout_ticks(c) for c in channels], np.int32)
        self._counts = np.full((clusters, len(channels)), OFF, np.int32)
        self._ages = np.zeros_like(self._counts)
        self._states = np.zeros((*self._counts.shape, STATE_SIZE), np.int32)

    def take(self, cluster: int, channel: int, reading: float) -> bool:
        """Returns whether the reading is beyond a hard limit."""
        counts = to_counts(reading, self._resolutions[channel])
        self._counts[cluster, channel] = counts
        self._ages[cluster, channel] = 0
        rule = self._rules[channel]
        return rule.valid_low <= counts <= rule.valid_high and not rule.limit_low <= counts <= rule.limit_high

    def state(self, cluster: int, channel: int) -> list[int]:
        """Empty for a channel that has had no reading."""
        return list(self._states[cluster, channel].tolist()) if self._states[cluster, channel].any() else []

    def resume(self, cluster: int, channel: int, state: list[int]) -> None:
        if len(state) == STATE_SIZE:
            self._states[cluster, channel] = state
            self._states[cluster, channel, WORD] &= TRIPPED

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
