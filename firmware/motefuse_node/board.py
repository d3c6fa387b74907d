"""The entry point on a board: puts the node together from its files, and keeps it alive."""

from motefuse_node import VERSION, waking

if waking.woke_from_deep_sleep():
    waking.speed_up_imports()
else:
    from motefuse_node import heap

    heap.collect_often(True)  # before the imports, which make most of what lasts

import gc
import json
import os
import sys
import time

import machine

from motefuse_node import crashes, drivers, flash_files
from motefuse_node.loop import Loop
from motefuse_node.node import Node
from motefuse_node.persistence import Persistence

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from motefuse_node.lorawan.modem import Modem
    from motefuse_node.node import Sensors
    from motefuse_node.transport import Transport
    from motefuse_node.update.updater import Updater

GRACE_MS = 3000  # the wait after a reset, so that `flash` can get in before the watchdog or a sleep starts
WATCHDOG_MS = 8000  # an RP2040 allows no more than 8,388
STEADY_MS = 600_000  # after running for this long, a board forgets its crashes and leaves safe mode
_STATUS_MS = 86_400_000
_clock: "Any" = time  # the stubs give ticks a type of their own


def main() -> None:
    if not waking.woke_from_deep_sleep():
        _clock.sleep_ms(GRACE_MS)
    watchdog = machine.WDT(timeout=WATCHDOG_MS)
    try:
        _Board(watchdog.feed).run()
    except Exception as error:  # noqa: BLE001 (a reset is the only recovery from an unexpected error)
        crashes.reset_after(error)


def _build_transport(settings: "dict[str, Any]") -> "Transport":
    """The network's modules are imported only here, so a wake with nothing to send loads none of them."""
    from motefuse_node.mqtt import over_wifi

    return over_wifi.build_transport(settings, _clock)


def _draw_boot() -> int:
    return int.from_bytes(os.urandom(2), "big")


def _drive_pin(pin: int, high: bool) -> None:
    machine.Pin(pin, machine.Pin.OUT, value=high)


class _Board:
    def __init__(self, feed_watchdog: "Callable[[], None]") -> None:
        self._feed_watchdog = feed_watchdog
        self._crashes = crashes.Crashes()
        self._safe = self._crashes.safe_mode
        self._up_ms = 0
        self._settings = settings = json.loads(flash_files.load(flash_files.CONFIG) or b"")
        self._on_lorawan = "lorawan" in settings
        self._transport, self._node = self._build_lorawan_node() if self._on_lorawan else self._build_node()
        self._node.safe_mode, self._node.prepare_outputs = self._safe, self._prepare_outputs
        saved_outputs = (
            None if settings["sleep"] or self._on_lorawan else flash_files.load(flash_files.OUTPUTS)
        )
        if "outputs" in settings or b'"wiring"' in (saved_outputs or b""):
            self._prepare_outputs({})
        self._node.health = self._health
        self._node.take_update = self._take_update
        self._updater: Updater | None = None
        self._persistence = Persistence(self._node, flash_files)
        self._sleep = None
        if self._safe:
            self._node.store_rules = self._store_rules_in_safe_mode
        elif settings["sleep"]:
            from motefuse_node.sleep.schedule import SleepSchedule, load_snapshot

            snapshot = load_snapshot()
            self._persistence.restore(snapshot)
            self._sleep = SleepSchedule(
                self._node, self._transport, self._persistence, _clock, snapshot, feed_watchdog
            )
        else:
            self._persistence.restore()

    def _build_node(self) -> "tuple[Transport, Node]":
        settings = self._settings
        if waking.woke_from_deep_sleep() and settings["sleep"] and not self._safe:
            from motefuse_node.sleep.lazy_transport import LazyTransport

            transport: Transport = LazyTransport(lambda: _build_transport(settings), _clock)
        else:
            transport = _build_transport(settings)
        return transport, Node(transport, self._build_sensors(), _draw_boot(), settings["period_ms"])

    def _build_lorawan_node(self) -> "tuple[Transport, Node]":
        from motefuse_node.lorawan.node import LorawanNode

        settings = self._settings

        def build_modem() -> "Modem":
            from motefuse_node.lorawan import uart_modem

            modem = uart_modem.build_modem(
                settings["lorawan"], _clock, lambda: node.outbox.tick * node.period_ms // 1000
            )
            if self._crashes.cause == "flash":
                modem.rejoin()  # an old session would not show that the network knows the node
            return modem

        sensors = self._build_sensors()
        node: LorawanNode = LorawanNode(
            build_modem, sensors, _draw_boot(), settings["period_ms"], settings["link"], flash_files, _clock
        )
        return node.transport, node

    def _build_sensors(self) -> "Sensors":
        settings = self._settings
        return drivers.sensors({} if self._safe else settings["sensors"], self._wait, settings["sleep"])

    def run(self) -> None:
        loop = Loop(self._node, _clock, self._after_step)
        if not (waking.woke_from_deep_sleep() or self._on_lorawan) and flash_files.UPDATING in os.listdir():
            self._take_update(b"")  # there is a trial to run, or files to remove
        if self._crashes.cause == "flash":
            from motefuse_node.after_flash import first_run

            # Any sleep could take the console away from `flash`, which is listening.
            schedule, self._sleep = self._sleep, None
            first_run.run(loop, self._transport, _clock)
            if schedule:
                self._sleep = schedule
                self._transport.disconnect()
        loop.run(self._transport)

    def _prepare_outputs(self, settings: "dict[str, Any]") -> None:
        node = self._node
        if self._settings["sleep"] or self._on_lorawan:
            if settings:
                why = "is on LoRaWAN" if self._on_lorawan else "sleeps"
                raise ValueError("they have outputs, and this node " + why)
            return
        from motefuse_node.outputs.control import Outputs, check_settings

        check_settings(settings, machine.Pin)
        if node.outputs is None:
            node.outputs = Outputs(node.outbox, self._settings, flash_files, _clock, _drive_pin, self._safe)

    def _wait(self, duration_ms: int) -> None:
        if self._sleep:
            self._sleep.wait(duration_ms)
        else:
            self._feed_watchdog()
            _clock.sleep_ms(duration_ms)

    def _after_step(self, ticked: bool, left_ms: int) -> None:
        began = _clock.ticks_ms()
        self._feed_watchdog()
        if not self._safe:
            self._persistence.after_step(ticked, left_ms)
        if ticked:
            self._up_ms += min(self._node.period_ms, _STATUS_MS)
            # A sleeping node is never up for long, but waking from a deep sleep shows that it did not crash.
            if self._crashes.count and (self._up_ms > STEADY_MS or self._crashes.cause == "deepsleep"):
                self._crashes.forget()
            if self._up_ms > _STATUS_MS:
                self._up_ms = 0
                self._node.send_status()
        if self._updater:
            self._step_updater(self._updater)
        elif self._sleep:
            self._sleep.after_step(ticked, left_ms - _clock.ticks_diff(_clock.ticks_ms(), began))

    def _take_update(self, message: bytes) -> None:
        if self._updater is None:
            from motefuse_node import update

            key = self._settings.get("update_key", "")
            self._updater = update.load(self._node, self._transport, key, _clock, self._restart_for_update)
        self._updater.take(message)

    def _step_updater(self, updater: "Updater") -> None:
        from motefuse_node import update

        if self._sleep:
            self._sleep.stay_awake()
        if not updater.step():
            self._updater = None
            update.unload()

    def _restart_for_update(self) -> None:
        if not self._safe:
            self._persistence.save_now()
        crashes.restart(b"update")

    def _update_status(self) -> "dict[str, Any] | None":
        if "update_key" not in self._settings:
            return None
        status = dict(
            json.loads(flash_files.load(flash_files.UPDATED) or b"{}"), sleeps=self._settings["sleep"]
        )
        status.update(self._updater.status() if self._updater else {})
        return status

    def _store_rules_in_safe_mode(self, payload: bytes) -> None:
        """The old rules may have caused the crashes, so different ones end safe mode at once."""
        if payload[:] != flash_files.load(flash_files.RULES) and flash_files.save(flash_files.RULES, payload):
            self._crashes.forget()

    def _health(self) -> "dict[str, Any]":
        gc.collect()
        battery = self._settings["battery"]
        return {
            "firmware": VERSION,
            "chip": sys.implementation._machine,
            "update": self._update_status(),
            "reset": self._crashes.cause,
            "crash": crashes.last_reason(),
            "safe_mode": self._safe,
            "stored": self._persistence.stored,
            "signal_dbm": self._transport.signal_dbm(),
            "battery_volts": drivers.read_once(battery) if battery and not self._safe else None,
            "free_bytes": gc.mem_free(),
        }
