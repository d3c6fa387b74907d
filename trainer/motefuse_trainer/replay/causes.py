"""The channels that the head would name as the cause of each alarm."""

from bisect import bisect_right

import numpy as np

from motefuse.arrays import Flags, Ints
from motefuse.engine import Engine


class Causes:
    """The cause at each tick of alarm. It is worked out, and stored, only where a word changes."""

    def __init__(self) -> None:
        self.ticks = [0]  # from which each of `channels` holds
        self.channels: list[tuple[str, ...]] = [()]
        self._was_alarm = False

    def add(self, engine: Engine, first_tick: int, alarm: Flags, held: Ints) -> None:
        """Add the next block of ticks, with the words that the model saw, `[ticks, channels]`."""
        ticks = np.flatnonzero(alarm)
        words = held[ticks]
        begins = ~np.append(self._was_alarm, alarm)[ticks]
        changed = begins.copy()
        changed[:1] = True
        changed[1:] |= (words[1:] != words[:-1]).any(axis=1)
        causes = map(tuple, engine.causes_by_tick(words[changed]))
        for tick, is_new, channels in zip(ticks[changed].tolist(), begins[changed], causes, strict=True):
            # An alarm that is only waiting to clear keeps the cause that it had.
            if channels != self.channels[-1] and (channels or is_new):
                self.ticks.append(first_tick + tick)
                self.channels.append(channels)
        self._was_alarm = bool(alarm[-1])

    def at(self, tick: int) -> tuple[str, ...]:
        """The cause in a tick of alarm, strongest first."""
        return self.channels[bisect_right(self.ticks, tick) - 1]
