"""The entry point on a board: puts the node together from its files, and keeps it alive."""

import gc
import json
import sys
import time

import machine
import network

from motefuse_node import VERSION, drivers, flash_files
from motefuse_node.config import Config
from motefuse_node.loop import run
from motefuse_node.mqtt import Client
from motefuse_node.node import Node
from motefuse_node.persistence import Keeper
from motefuse_node.wifi import Radio

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

GRACE_MS = 3000  # after a reset, before the watchdog and sleep can lock a programmer out
WATCHDOG_MS = 8000  # an RP2040 allows no more than 8,388
SAFE_AFTER_CRASHES = 3
STEADY_MS = 600_000  # of running, after which crashes are forgotten; safe mode then tries again
_STATUS_MS = 86_400_000
_CAUSES = ("PWRON_RESET", "HARD_RESET", "WDT_RESET", "DEEPSLEEP_RESET", "SOFT_RESET")
_clock: "Any" = time  # the stubs give ticks a type of their own


def main() -> None:
    cause = next((name for name in _CAUSES if getattr(machine, name, None) == machine.reset_cause()), "OTHER")
    if cause != "DEEPSLEEP_RESET":
        _clock.sleep_ms(GRACE_MS)
    watchdog = machine.WDT(timeout=WATCHDOG_MS)
    try:
        _Board(cause, watchdog.feed).run()
    except Exception as error:  # noqa: BLE001 (whatever it was, a reset is the way back)
        sys.print_exception(error)
        machine.reset()


def _count_crashes(cause: str) -> int:
    """Resets in a row that were neither for power nor for sleep."""
    before = len(flash_files.load(flash_files.CRASHES) or b"")
    crashes = 0 if cause == "PWRON_RESET" else min(before + (cause != "DEEPSLEEP_RESET"), SAFE_AFTER_CRASHES)
    if crashes != before:
        flash_files.save(flash_files.CRASHES, b"x" * crashes)
    return crashes


def _secure(settings: "dict[str, Any]") -> "Callable[[Any], Any]":
    import tls

    # A board wakes up in 1970 or 2000, when no certificate is valid. The day of flashing is near enough.
    if tuple(time.gmtime()[:3]) < tuple(settings["flashed"]):
        year, month, day = settings["flashed"]
        machine.RTC().datetime((year, month, day, 0, 23, 59, 59, 0))
    context: Any = tls.SSLContext(tls.PROTOCOL_TLS_CLIENT)
    context.verify_mode = tls.CERT_REQUIRED
    context.load_verify_locations(flash_files.load(flash_files.AUTHORITY))
    return lambda plain: context.wrap_socket(
        plain, server_hostname=settings["host"], do_handshake_on_connect=False
    )


class _Board:
    def __init__(self, cause: str, feed: "Callable[[], None]") -> None:
        self._cause, self._feed = cause, feed
        self._crashes = _count_crashes(cause)
        self._safe = self._crashes >= SAFE_AFTER_CRASHES
        self._up_ms = 0
        self._settings = settings = json.loads(flash_files.load(flash_files.CONFIG) or b"")
        wiring = {} if self._safe else settings["sensors"]
        config = Config(
            settings["node"],
            settings["cluster"],
            settings["user"],
            settings["password"],
            settings["keepalive_seconds"],
            raw_period_ms=settings["period_ms"],
            raw_topics=[(name, settings["topics"][name].encode()) for name in wiring],
        )
        self._radio = Radio(network.WLAN(network.STA_IF), settings, _clock)
        self._client = Client(
            config, _clock, self._radio.route, _secure(settings) if settings["tls"] else None
        )
        self._node = Node(config, self._client, drivers.sensors(wiring, feed))
        self._node.health = self._health
        self._keeper = Keeper(self._node)
        self._sleeper = None
        if self._safe:
            self._node.on_rules = self._rules_in_safe_mode
        elif settings["sleep"]:
            from motefuse_node.sleep import Sleeper, woke_with

            asleep = woke_with()
            self._keeper.restore(asleep)
            self._sleeper = Sleeper(self._node, self._client, self._radio, self._keeper, _clock, asleep)
        else:
            self._keeper.restore(None)

    def run(self) -> None:
        run(self._node, self._client, _clock, self._tend)

    def _tend(self, ticked: bool, left_ms: int) -> None:
        self._feed()
        if ticked:
            self._up_ms += min(self._node.period_ms, _STATUS_MS)
            if not self._safe:
                self._keeper.after_tick()
            # A deep sleep ends the run, so waking from one shows that the last went well.
            if self._crashes and (self._up_ms > STEADY_MS or self._cause == "DEEPSLEEP_RESET"):
                self._forget_crashes()
            if self._up_ms > _STATUS_MS:
                self._up_ms = 0
                self._node.publish_status()
        if self._sleeper:
            self._sleeper.tend(ticked, left_ms, self._feed)

    def _forget_crashes(self) -> None:
        self._crashes = 0
        flash_files.save(flash_files.CRASHES, b"")
        if self._safe:
            machine.reset()

    def _rules_in_safe_mode(self, payload: bytes) -> None:
        """Other rules may be the cure, so they get a try at once."""
        if payload != flash_files.load(flash_files.RULES) and flash_files.save(flash_files.RULES, payload):
            self._forget_crashes()

    def _health(self) -> "dict[str, Any]":
        gc.collect()
        battery = self._settings["battery"]
        return {
            "firmware": VERSION,
            "reset": self._cause.replace("_RESET", "").lower(),
            "safe_mode": self._safe,
            "stored": self._keeper.stored,
            "signal_dbm": self._radio.strength(),
            "battery_volts": drivers.read_once(battery) if battery and not self._safe else None,
            "free_bytes": gc.mem_free(),
        }
