"""What makes a daemon tick."""

import time
from collections.abc import Callable
from typing import Protocol

from motefuse.engine import Outcome


class Clocked(Protocol):
    """A connected daemon, as its clock sees it."""

    period_seconds: float
    stopping: bool

    @property
    def reports(self) -> int:
        """How many have arrived."""

    def listen(self, seconds: float) -> None:
        """Serve the broker, waiting at most this long for it. Call it at least once a second."""

    def tick(self) -> Outcome: ...


Clock = Callable[[Clocked], None]  # drives the daemon, and returns when it is to stop


def monotonic_clock(daemon: Clocked) -> None:
    """Ticks missed in a stall are made up, so that inputs age by the time that really passed."""
    due = time.monotonic() + daemon.period_seconds
    while not daemon.stopping:
        daemon.listen(max(0.0, due - time.monotonic()))
        if time.monotonic() >= due:
            daemon.tick()
            due += daemon.period_seconds
