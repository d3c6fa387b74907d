"""How long to wait between joins. It is kept in the flash, so a deep sleep or a crash does not shorten it.

LoRaWAN allows joins 36 s on the air in the first hour, 36 s in the next ten hours, and then 8.7 s a day. It
also asks for random waits, so that nodes that lost their gateway together do not return together.
"""

import json

from motefuse_node.flash_files import JOINS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from motefuse_node.flash_files import FileStore
    from motefuse_node.loop import Clock

# A wait is this many times a join's airtime, and up to half as much again. It doubles after each join.
_FIRST_FACTOR, _LAST_FACTOR = 100, 12_000
# Whoever restarts a board wants a join soon. With this much, joins stay under 30 s a day in any crash loop.
_RESTART_FACTOR = 3000
_MOST_ATTEMPTS = 8  # by then the wait is the longest


class JoinBackoff:
    def __init__(
        self,
        airtime_ms: int,
        clock: "Clock",
        files: "FileStore",
        running_seconds: "Callable[[], int]",
        random_byte: "Callable[[], int]",
    ) -> None:
        """`running_seconds` counts from the board's start. Unlike `clock`, it goes on through deep sleeps."""
        self.attempts = 0  # since the last uplink
        self._airtime_ms, self._clock, self._files = airtime_ms, clock, files
        self._running_seconds, self._random_byte = running_seconds, random_byte
        self._since = self._wait_ms = 0

    def restore(self) -> None:
        try:
            self.attempts, saved_seconds, wait_ms = map(int, json.loads(self._files.load(JOINS) or b""))
        except (ValueError, TypeError):
            return
        if (passed_seconds := self._running_seconds() - saved_seconds) > 0:
            self._since, self._wait_ms = self._clock.ticks_ms(), wait_ms - 1000 * passed_seconds
        elif self.attempts:
            self._start_wait(_RESTART_FACTOR)

    def left_ms(self) -> int:
        passed_ms = self._clock.ticks_diff(self._clock.ticks_ms(), self._since)
        if not 0 <= passed_ms < self._wait_ms:
            self._wait_ms = passed_ms = 0
        return self._wait_ms - passed_ms

    def count_attempt(self) -> None:
        """Call this first, as the current that a join draws may reset the board."""
        self.attempts = min(self.attempts + 1, _MOST_ATTEMPTS)
        self._start_wait(_LAST_FACTOR)

    def forget(self) -> None:
        """The session has carried an uplink."""
        if self.attempts:
            self.attempts = self._wait_ms = 0
            self._files.save_json(JOINS, [0, 0, 0])

    def _start_wait(self, most_factor: int) -> None:
        wait_ms = self._airtime_ms * min(_FIRST_FACTOR << (self.attempts - 1), most_factor)
        self._since, self._wait_ms = self._clock.ticks_ms(), wait_ms + wait_ms // 512 * self._random_byte()
        self._files.save_json(JOINS, [self.attempts, self._running_seconds(), self._wait_ms])
