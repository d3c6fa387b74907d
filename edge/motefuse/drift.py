"""Noticing that a channel no longer behaves as it did in training.

Time is cut into windows. A channel has drifted if, in the last window, its bit was 1 or its word changed far
more often than in any window of training. It has also drifted if most of its raw readings were outside the
range that training saw.
"""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from motefuse.arrays import Floats, Ints
from motefuse.jit import kernel
from motefuse.rules import Duration, Threshold
from motefuse.site.schema import Ticks
from motefuse.site.sensors import Number
from motefuse_node.rule.word import BIT, FLAG_BITS, KNOWN

RAISED, CHANGES = range(2)
_LEAST_READINGS = 20
_OUTSIDE_SHARE = 0.75


class Habit(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How one channel behaved in training."""

    low: Number  # the range of its readings, in its unit
    high: Number
    value_low: Threshold  # the range of the values that it sent; one outside it counts as raised
    value_high: Threshold
    most_raised: Duration  # ticks in a window
    most_changes: Duration


class Habits(Struct, frozen=True, forbid_unknown_fields=True):
    window_ticks: Ticks
    channels: Annotated[tuple[Habit, ...], Meta(min_length=1)]


class Drift:
    def __init__(self, habits: Habits, clusters: int) -> None:
        self._habits = habits
        self._bounds = np.array([(one.value_low, one.value_high) for one in habits.channels], np.int32)
        self._most = np.array([(one.most_raised, one.most_changes) for one in habits.channels], np.int32)
        self._last = np.zeros((clusters, len(habits.channels)), np.int32)
        self._tallies = np.zeros((*self._last.shape, 2), np.int32)
        self._levels: dict[tuple[int, int], list[int]] = {}  # counts of readings: all, too low, too high
        self._by_words: dict[tuple[int, int], str] = {}
        self._by_level: dict[tuple[int, int], str] = {}
        self._ticks = 0

    def see(self, cluster: int, channel: int, reading: float | Floats) -> None:
        habit, tally = self._habits.channels[channel], self._levels.setdefault((cluster, channel), [0, 0, 0])
        for place, flags in enumerate((reading == reading, reading < habit.low, reading > habit.high)):
            tally[place] += flags if isinstance(flags, bool) else int(flags.sum())

    def advance(self, held: Ints) -> set[int]:
        """Count one tick's held words. Returns the clusters whose findings changed."""
        count_activity(held, self._bounds, self._last, self._tallies)
        self._ticks += 1
        if self._ticks % self._habits.window_ticks:
            return set()
        before = self._by_words | self._by_level
        self._by_words = {
            (cluster, channel): "is raised far more of the time"
            if kind == RAISED
            else "changes far more often"
            for cluster, channel, kind in np.argwhere(self._tallies > self._most).tolist()
        }
        self._tallies.fill(0)
        # A channel with few readings keeps them for the next window.
        for cell in [cell for cell, tally in self._levels.items() if tally[0] >= _LEAST_READINGS]:
            readings, below, above = self._levels.pop(cell)
            self._by_level.pop(cell, None)
            if below + above > _OUTSIDE_SHARE * readings:
                self._by_level[cell] = "reads lower" if below > above else "reads higher"
        return {cluster for (cluster, _), _ in before.items() ^ (self._by_words | self._by_level).items()}

    def findings(self, cluster: int) -> dict[int, str]:
        found = (
            (at, self._by_level.get((cluster, at)) or self._by_words.get((cluster, at)))
            for at in range(len(self._most))
        )
        return {channel: f"{how} than in training" for channel, how in found if how}

    def forget(self, cluster: int) -> None:
        self._tallies[cluster] = 0
        for channel in range(len(self._most)):
            for findings in (self._levels, self._by_words, self._by_level):
                findings.pop((cluster, channel), None)


@kernel
def count_activity(held: Ints, bounds: Ints, last: Ints, tallies: Ints) -> None:
    """Add to `tallies[cluster, channel]` each tick in which a channel is raised, and in which it changes."""
    ticks, clusters, channels = held.shape
    for tick in range(ticks):
        for cluster in range(clusters):
            for channel in range(channels):
                word, before = held[tick, cluster, channel], last[cluster, channel]
                last[cluster, channel] = word
                if word & KNOWN:
                    usual = bounds[channel, 0] <= word >> FLAG_BITS <= bounds[channel, 1]
                    tallies[cluster, channel, RAISED] += word & BIT != 0 or not usual
                    tallies[cluster, channel, CHANGES] += word != before and before & KNOWN != 0
