"""The loop that ticks a daemon once in each period, and serves the broker in between."""

from motefuse.head.daemon import Daemon

_SHORTEST_STALL_SECONDS = 1.0
_GATHER_SECONDS = 0.1


class TickLoop:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._clock = daemon, daemon.clock
        self.next_tick = self._clock.monotonic() + daemon.period_seconds

    def run(self) -> None:
        """Run until the daemon is told to stop."""
        daemon, clock = self._daemon, self._clock
        reports = daemon.reports
        while not daemon.stopping:
            streaming, reports = daemon.reports > reports, daemon.reports
            urgent = daemon.listen(0 if streaming else max(0.0, self.next_tick - clock.monotonic()))
            if not urgent and (left_seconds := self.next_tick - clock.monotonic()) > 0:
                # Waking up costs more than a message does, so a stream of messages is read in batches.
                clock.sleep(min(left_seconds, _GATHER_SECONDS))
                daemon.listen(0)
            self.tick_if_due()

    def tick_if_due(self) -> None:
        """Ticks that a short stall missed are made up, so that inputs age by the time that really passed."""
        late_seconds = self._clock.monotonic() - self.next_tick
        if late_seconds > max(self._daemon.grace_seconds, _SHORTEST_STALL_SECONDS):
            self._daemon.recover_from_stall()
            self.next_tick, late_seconds = self._clock.monotonic(), 0.0
        if late_seconds >= 0:
            self._daemon.tick()
            self.next_tick += self._daemon.period_seconds
        if late_seconds < self._daemon.period_seconds:
            self._daemon.refresh()


def run_ticks(daemon: Daemon) -> None:
    TickLoop(daemon).run()
