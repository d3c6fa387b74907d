"""The real daemon, run as a script, which takes its ticks from a pipe and not from the clock.

It writes a byte when it is connected. An ORDER says how many reports by Wi-Fi and how many LoRaWAN uplinks
must have arrived in all, and how many ticks to run then. New uplinks and new reports never share an order.
The answer is a COUNT of the reports that have come by LoRaWAN, and a RESULT for each tick. By then the broker
has the downlinks. The daemon stops when the pipe closes.
"""

import os
import select
import struct
import sys
import time
from collections.abc import Callable

from motefuse.bundle import Bundle
from motefuse.errors import MotefuseError
from motefuse.head.clock import SYSTEM_CLOCK
from motefuse.head.daemon import Daemon
from motefuse.head.service import run_head

ORDER = struct.Struct("<qqq")
COUNT = struct.Struct("<q")
RESULT = struct.Struct("<ii")  # decision, probability
REPORT_SECONDS = 30
_TICKS_A_LISTEN = 16  # so that decisions leave as fast as they are made, also while no node reports
_START_TIME = 1_800_000_000  # any fixed time would do, so that every rehearsal is the same
_FIRST_TICK_SECONDS = 86_400  # from the start, which leaves the head any time that it needs to connect


def tick_time(tick: int, period_seconds: float) -> float:
    """The virtual time, in seconds since 1970, at which a tick's uplinks arrive."""
    return _START_TIME + _FIRST_TICK_SECONDS + tick * period_seconds


class _TickClock:
    """The clock of a head with LoRaWAN nodes, whose links go by the time. It stands still between ticks."""

    def __init__(self) -> None:
        self._time = float(_START_TIME)
        self._running_since: float | None = time.monotonic()

    def stand_at(self, seconds: float) -> None:
        self._time, self._running_since = seconds, None

    def run(self) -> None:
        self._running_since = time.monotonic()

    def monotonic(self) -> float:
        return self.time() - _START_TIME

    def time(self) -> float:
        if self._running_since is None:
            return self._time
        return self._time + time.monotonic() - self._running_since

    def sleep(self, seconds: float, /) -> None:
        time.sleep(seconds)


def tick_on_orders(daemon: Daemon) -> None:
    clock = daemon.clock
    if not isinstance(clock, _TickClock):
        _obey(daemon, lambda tick: None)
        return
    _listen_until(daemon, lambda: daemon.servers.is_listening(False), "it could not subscribe to uplinks")
    try:
        _obey(daemon, lambda tick: clock.stand_at(tick_time(tick, daemon.period_seconds)))
    finally:
        clock.run()  # the daemon's last steps have deadlines


def _obey(daemon: Daemon, before_tick: Callable[[int], None]) -> None:
    tick = taken_uplinks = by_radio = 0
    before_tick(tick)
    _answer(b"\n")
    while order := _next_order(daemon):
        reports, uplinks, ticks = ORDER.unpack(order)
        if uplinks > taken_uplinks:
            _await_uplinks(daemon, uplinks)
            taken_uplinks, by_radio = uplinks, daemon.reports - reports
        _await_reports(daemon, reports + by_radio)
        results = [COUNT.pack(by_radio)]
        for done in range(1, ticks + 1):
            outcome = daemon.tick()
            results.append(RESULT.pack(outcome.decisions.item(), outcome.probability.item()))
            before_tick(tick := tick + 1)
            if done % _TICKS_A_LISTEN == 0:
                daemon.listen(0)
        _answer(b"".join(results))


def _await_reports(daemon: Daemon, reports: int) -> None:
    _listen_until(daemon, lambda: daemon.reports >= reports, f"of {reports} reports, some did not arrive")


def _await_uplinks(daemon: Daemon, uplinks: int) -> None:
    connection = daemon.servers.listeners[False].connection
    _listen_until(
        daemon,
        lambda: daemon.parts.lorawan.uplinks >= uplinks and connection.flushed,
        f"of {uplinks} uplinks, some did not arrive",
    )


def _listen_until(daemon: Daemon, is_done: Callable[[], bool], problem: str) -> None:
    deadline = time.monotonic() + REPORT_SECONDS
    while not is_done():
        if time.monotonic() > deadline:
            raise MotefuseError(f"{problem}.")
        daemon.listen(1)


def _next_order(daemon: Daemon) -> bytes:
    """Empty when it is time to stop. An order is too short for a pipe to split."""
    while not daemon.stopping:
        if select.select([sys.stdin], [], [], 0.5)[0]:
            return os.read(sys.stdin.fileno(), ORDER.size)
        # While its clock stands still, the daemon does not keep its connections alive.
        for connection in (
            *daemon.connections,
            *(one.connection for one in daemon.servers.listeners.values()),
        ):
            connection.maintain()
        daemon.listen(0)
    return b""


def _answer(content: bytes) -> None:
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    bundle_path, broker_url, cluster = sys.argv[1:]
    try:
        bundle = Bundle.load(bundle_path)
        own_clock = _TickClock() if bundle.network.site.modems() else SYSTEM_CLOCK
        run_head(bundle, broker_url, [cluster], "rehearsal", tick_on_orders, clock=own_clock)
    except MotefuseError as error:
        sys.exit(str(error))
