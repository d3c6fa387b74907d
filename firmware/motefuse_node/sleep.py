"""Battery mode: the node sleeps between ticks, and connects only until its messages are acknowledged."""

import json

import machine

from motefuse_node.backlog import RECEIPT_MS
from motefuse_node.config import RTC_BYTES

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
_LIGHT_SLEEP_MS = 4000  # well within the watchdog's timeout


def load_snapshot() -> "dict[str, Any] | None":
    """The snapshot in the RTC's memory, if this boot ends a deep sleep."""
    if machine.reset_cause() != getattr(machine, "DEEPSLEEP_RESET", None):
        return None
    try:
        return dict(json.loads(machine.RTC().memory()))
    except ValueError:
        return None


class SleepSchedule:
    def __init__(
        self,
        node: "Node",
        transport: "Transport",
        persistence: "Persistence",
        clock: "Clock",
        snapshot: "dict[str, Any] | None",
    ) -> None:
        self._node, self._outbox, self._transport = node, node.outbox, transport
        self._persistence, self._clock = persistence, clock
        backoff: list[int] = snapshot["backoff"] if snapshot else [0, 0]
        self._skip_ticks, self._backoff_ticks = backoff
        # Booting takes part of the period. The clock starts at 0 with each boot, so it says how much.
        self._boot_ms = min(clock.ticks_ms(), node.period_ms // 2) if snapshot else 0
        self._radio_on = False
        self._radio_since = self._busy_at = 0
        transport.disconnect()

    def after_step(self, ticked: bool, left_ms: int, feed_watchdog: "Callable[[], None]") -> None:
        """Sleep for the `left_ms` until the next tick, unless there is something to deliver first."""
        clock, now = self._clock, self._clock.ticks_ms()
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
        self._sleep(left_ms - clock.ticks_diff(clock.ticks_ms(), now), feed_watchdog)

    def _sleep(self, duration_ms: int, feed_watchdog: "Callable[[], None]") -> None:
        self._persistence.save_unconfirmed()
        rtc = machine.RTC()
        if hasattr(rtc, "memory") and duration_ms > self._boot_ms:
            if len(content := self._snapshot()) > RTC_BYTES:
                for backlog in self._outbox.backlogs:
                    backlog.drop_routine()
                content = self._snapshot()
            if len(content) <= RTC_BYTES:
                rtc.memory(content)
                machine.deepsleep(duration_ms - self._boot_ms)
        # A deep sleep loses the RAM, so the sleep is light if the RTC's memory cannot hold the state.
        while duration_ms > 0:
            machine.lightsleep(min(duration_ms, _LIGHT_SLEEP_MS))
            feed_watchdog()
            duration_ms -= _LIGHT_SLEEP_MS

    def _snapshot(self) -> bytes:
        snapshot = self._persistence.snapshot()
        snapshot["backoff"] = [self._skip_ticks, self._backoff_ticks]
        return json.dumps(snapshot, separators=(",", ":")).encode()
