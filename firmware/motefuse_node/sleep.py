"""Battery mode: asleep between ticks, with the radio on only until the news is acknowledged."""

import json

import machine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from motefuse_node.clock import Clock
    from motefuse_node.mqtt import Client
    from motefuse_node.node import Node
    from motefuse_node.persistence import Keeper
    from motefuse_node.wifi import Radio

_RADIO_MS = 30_000  # for one try at the broker
_LINGER_MS = 300  # after the last acknowledgement, for retained rules to arrive
_MOST_SKIPPED_TICKS = 8  # between tries, while the broker is away
_RTC_BYTES = 2048
_NAP_MS = 4000  # well within the watchdog's time


def woke_with() -> "dict[str, Any] | None":
    """What was put in the RTC's memory, if this boot ends a deep sleep."""
    if machine.reset_cause() != getattr(machine, "DEEPSLEEP_RESET", None):
        return None
    try:
        return dict(json.loads(machine.RTC().memory()))
    except ValueError:
        return None


class Sleeper:
    def __init__(
        self,
        node: "Node",
        client: "Client",
        radio: "Radio",
        keeper: "Keeper",
        clock: "Clock",
        asleep: "dict[str, Any] | None",
    ) -> None:
        self._node, self._client, self._radio, self._keeper, self._clock = node, client, radio, keeper, clock
        backoff: list[int] = asleep["backoff"] if asleep else [0, 0]
        self._skip_ticks, self._backoff_ticks = backoff
        # Booting is part of the period. The clock starts again at each boot.
        self._boot_ms = min(clock.ticks_ms(), node.period_ms // 2) if asleep else 0
        self._radio_since = self._busy_at = 0
        radio.wanted = False

    def tend(self, ticked: bool, left_ms: int, feed: "Callable[[], None]") -> None:
        clock, now = self._clock, self._clock.ticks_ms()
        if ticked and self._node.has_news and not self._node.muted_ticks and not self._radio.wanted:
            if self._skip_ticks:
                self._skip_ticks -= 1
            else:
                self._radio.wanted, self._radio_since, self._busy_at = True, now, now
        if self._radio.wanted:
            delivered = self._client.idle and (self._node.muted_ticks or not self._node.has_news)
            if not delivered:
                self._busy_at = now
            if (
                clock.ticks_diff(now, self._busy_at) < _LINGER_MS
                and clock.ticks_diff(now, self._radio_since) < _RADIO_MS
            ):
                return
            self._backoff_ticks = 0 if delivered else min(2 * self._backoff_ticks + 1, _MOST_SKIPPED_TICKS)
            self._skip_ticks = self._backoff_ticks
            self._client.hang_up()
            self._radio.wanted = False
            self._radio.leave()
        self._sleep(left_ms - clock.ticks_diff(clock.ticks_ms(), now), feed)

    def _sleep(self, duration_ms: int, feed: "Callable[[], None]") -> None:
        rtc = machine.RTC()
        if hasattr(rtc, "memory") and duration_ms > self._boot_ms:
            snapshot = self._keeper.snapshot()
            snapshot["backoff"] = [self._skip_ticks, self._backoff_ticks]
            snapshot["recorder"] = self._node.recorder and self._node.recorder.save()
            if len(content := json.dumps(snapshot, separators=(",", ":")).encode()) <= _RTC_BYTES:
                rtc.memory(content)
                machine.deepsleep(duration_ms - self._boot_ms)
        # With nowhere to keep the state but RAM, the sleep is light.
        while duration_ms > 0:
            machine.lightsleep(min(duration_ms, _NAP_MS))
            feed()
            duration_ms -= _NAP_MS
