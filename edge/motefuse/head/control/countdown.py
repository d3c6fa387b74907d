"""Things that end by themselves after some ticks."""

import math
import time
from collections.abc import Hashable
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)


class Countdown(Generic[Key]):
    def __init__(self, period_seconds: float) -> None:
        self.ticks: dict[Key, int] = {}
        self._period_seconds = period_seconds

    def start(self, key: Key, start: float, end: float) -> None:
        """Times are the wall clock's, which may have gone back. One tick more makes up for a part one."""
        left_seconds = min(max(0.0, end - time.time()), end - start)
        self.ticks[key] = math.ceil(left_seconds / self._period_seconds) + 1

    def tick(self) -> list[Key]:
        """Those that end now."""
        if not self.ticks:
            return []
        ended = [key for key, ticks in self.ticks.items() if ticks <= 1]
        self.ticks = {key: ticks - 1 for key, ticks in self.ticks.items() if ticks > 1}
        return ended
