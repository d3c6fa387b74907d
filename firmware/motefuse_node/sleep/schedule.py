"""The node sleeps between ticks, and connects only until its messages are acknowledged."""

import machine

from motefuse_node.backlog import RECEIPT_MS
from motefuse_node.config import RTC_BYTES
from motefuse_node.sleep.costs import deep_sleep_pays
from motefuse_node.sleep.snapshot import decode, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from motefuse_node.loop import Clock
    from motefuse_node.node import Node
    from motefuse_node.persistence import Persistence
    from motefuse_node.transport import Transport

_ATTEMPT_MS = 30_000  # the longest that the radio stays on for one attempt to deliver
_LINGER_MS = 300  # it stays on for this long after the last acknowledgement, so that rules can arrive
_MAX_SKIPPED_TICKS = 8  # between attempts, while they fail
# Neither chip's `lightsleep` feeds the watchdog, so each call stays well within its timeout.
_LIGHT_SLEEP_MS = 4000
_SHORTEST_SLEEP_MS = 3  # a shorter sleep is not worth stopping and starting the clocks


def load_snapshot() -> "dict[str, Any] | None":
    """The snapshot in the RTC's memory, if this boot ends a deep sleep."""
    if machine.reset_cause() != getattr(machine, "DEEPSLEEP_RESET", None):
        return None
    return decode(machine.RTC().memory())


class SleepSchedule:
    def __init__(
        self,
        node: "Node",
        transport: "Transport",
        persistence: "Persistence",
        clock: "Clock",
        snapshot: "dict[str, Any] | None",
        feed_watchdog: "Callable[[], None]",
    ) -> None:
        self._node, self._outbox, self._transport = node, node.outbox, transport
        self._persistence, self._clock, self._feed_watchdog = persistence, clock, feed_watchdog
        backoff: list[int] = snapshot["backoff"] if snapshot else [0, 0]
        self._skip_ticks, self._backoff_ticks = backoff
        self._boot_ms: int | None = None if snapshot else 0  # from a wake to its tick, once that is known
        self._radio_on = False
        self._radio_since = self._busy_at = 0
        transport.disconnect()

    def wait(self, duration_ms: int) -> None:
        """Pass time, and feed the watchdog. It is a light sleep unless the radio is on."""
        clock, feed_watchdog = self._clock, self._feed_watchdog
        pause = clock.sleep_ms if self._radio_on or duration_ms < _SHORTEST_SLEEP_MS else machine.lightsleep
        began, left_ms = clock.ticks_ms(), duration_ms
        feed_watchdog()
        # Any interrupt ends a light sleep, as lwIP's timer does every 64 ms on a Pico W. The clock runs on.
        while left_ms > 0:
            pause(min(left_ms, _LIGHT_SLEEP_MS))
            feed_watchdog()
            left_ms = duration_ms - clock.ticks_diff(clock.ticks_ms(), began)

    def stay_awake(self) -> None:
        """Call this in place of `after_step`, to keep the radio on."""
        self._radio_on = True
        self._radio_since = self._busy_at = self._clock.ticks_ms()
        self._transport.connect()

    def after_step(self, ticked: bool, left_ms: int) -> None:
        """Sleep for the `left_ms` until the next tick, unless there is something to deliver first."""
        clock, now = self._clock, self._clock.ticks_ms()
        if self._boot_ms is None:
            # Booting takes part of the period. The clock starts at 0 with each boot, so it says how much.
            period_ms = self._node.period_ms
            self._boot_ms = min(now - (period_ms - left_ms), period_ms // 2)
        if ticked and self._outbox.needs_transport and not self._radio_on:
            if self._skip_ticks:
                self._skip_ticks -= 1
            else:
                self._radio_on, self._radio_since, self._busy_at = True, now, now
                self._transport.connect()
        if self._radio_on:
            delivered = self._transport.idle and not self._outbox.needs_transport
            if not delivered:
                self._busy_at = now
            linger_ms = RECEIPT_MS if self._node.awaits_receipt() else _LINGER_MS
            if (
                clock.ticks_diff(now, self._busy_at) < linger_ms
                and clock.ticks_diff(now, self._radio_since) < _ATTEMPT_MS
            ):
                return
            self._backoff_ticks = 0 if delivered else min(2 * self._backoff_ticks + 1, _MAX_SKIPPED_TICKS)
            self._skip_ticks = self._backoff_ticks
            self._radio_on, self._outbox.left_in_order = False, delivered
            self._transport.disconnect()
        self._persistence.save_unconfirmed()
        if left_ms > self._boot_ms and self._should_sleep_deeply() and self._store_snapshot():
            duration_ms = left_ms - self._boot_ms - clock.ticks_diff(clock.ticks_ms(), now)
            if duration_ms > 0:
                machine.deepsleep(duration_ms)
        self.wait(left_ms - clock.ticks_diff(clock.ticks_ms(), now))

    def _should_sleep_deeply(self) -> bool:
        """A deep sleep loses the RAM, so the rules must be in the flash, and the RTC must have a memory."""
        can_resume = hasattr(machine.RTC(), "memory") and self._persistence.rules_stored
        if not can_resume or self._node.needs_ram():
            return False
        return deep_sleep_pays(self._node.period_ms, sum([len(one.states) for one in self._node.sets]))

    def _store_snapshot(self) -> bool:
        """Returns whether the state fits in the RTC's memory."""
        if len(content := self._snapshot()) > RTC_BYTES:
            for backlog in self._outbox.backlogs:
                backlog.drop_routine()
            if len(content := self._snapshot()) > RTC_BYTES:
                return False
        machine.RTC().memory(content)
        return True

    def _snapshot(self) -> bytes:
        snapshot = self._persistence.snapshot()
        snapshot["backoff"] = [self._skip_ticks, self._backoff_ticks]
        return encode(snapshot)
