"""Timers that are counted in ticks, so that a jump of the wall clock cannot change them."""

import math
from collections.abc import Hashable
from typing import Generic, TypeVar

from motefuse.head.clock import Clock

Key = TypeVar("Key", bound=Hashable)


class Countdown(Generic[Key]):
    def __init__(self, period_seconds: float, clock: Clock) -> None:
        self.ticks: dict[Key, int] = {}  # that are left of each timer
        self._period_seconds, self._clock = period_seconds, clock

    def start(self, key: Key, start: float, end: float) -> None:
        """Time what is left of a span of wall-clock time, which is never more than the whole span."""
        left_seconds = min(max(0.0, end - self._clock.time()), end - start)
        # The next tick may be a moment away, so one more is added.
        self.ticks[key] = math.ceil(left_seconds / self._period_seconds) + 1

    def tick(self) -> list[Key]:
        """Returns the timers that end in this tick."""
        if not self.ticks:
            return []
        ended = [key for key, ticks in self.ticks.items() if ticks <= 1]
        self.ticks = {key: ticks - 1 for key, ticks in self.ticks.items() if ticks > 1}
        return ended
