"""What makes a daemon tick."""

import time
from collections.abc import Callable
from typing import Protocol

from motefuse.engine import Outcome

_SHORTEST_STALL_SECONDS = 1.0
_GATHER_SECONDS = 0.1


class Clocked(Protocol):
    """A connected daemon, as its clock sees it."""

    period_seconds: float
    grace_seconds: float
    stopping: bool

    @property
    def reports(self) -> int:
        """How many have arrived."""

    def listen(self, seconds: float) -> bool:
        """Serve the broker, waiting at most this long for it. Call it at least once a second.

        Returns whether to call again at once. Otherwise nothing that comes can matter before the next tick.
        """

    def distrust_inputs(self) -> None:
        """After a stall, in which messages waited for an unknown time."""

    def tick(self) -> Outcome: ...


Clock = Callable[[Clocked], None]  # drives the daemon, and returns when it is to stop


def monotonic_clock(daemon: Clocked) -> None:
    """Ticks missed in a short stall are made up, so that inputs age by the time that really passed."""
    due = time.monotonic() + daemon.period_seconds
    reports = daemon.reports
    while not daemon.stopping:
        streaming, reports = daemon.reports > reports, daemon.reports
        pressed = daemon.listen(0 if streaming else max(0.0, due - time.monotonic()))
        if not pressed and (left_seconds := due - time.monotonic()) > 0:
            # Waking costs more than a message does, so while they keep coming they are left to gather.
            time.sleep(min(left_seconds, _GATHER_SECONDS))
            daemon.listen(0)
        if (late_seconds := time.monotonic() - due) > max(daemon.grace_seconds, _SHORTEST_STALL_SECONDS):
            daemon.distrust_inputs()
            due += late_seconds
        if late_seconds >= 0:
            daemon.tick()
            due += daemon.period_seconds
