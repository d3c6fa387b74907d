"""Joining a Wi-Fi network without blocking."""

import socket

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from motefuse_node.loop import Clock

_JOIN_MS = 20_000
_REJOIN_AFTER_FAILURES = 3


class Wifi:
    def __init__(self, station: "Any", settings: "dict[str, Any]", clock: "Clock") -> None:
        self.enabled = True
        self._station, self._settings, self._clock = station, settings, clock
        self._joining_since: int | None = None
        self._failures = 0
        self._broker: tuple[Any, ...] | None = None

    def route(self, failures: int) -> "tuple[Any, ...] | None":
        """The broker's address, or None until joined. `failures` is the client's count of them in a row.

        Raises OSError if joining takes too long, so that the client's back-off paces the next try.
        """
        if not self.enabled:
            return None
        self._failures = min(self._failures, failures)
        # A station can report that it is connected and pass nothing, so repeated failures make it rejoin.
        if failures - self._failures >= _REJOIN_AFTER_FAILURES:
            self._failures = failures
            self.leave()
        if self._joining_since is None:
            self._joining_since = self._clock.ticks_ms()
            self._station.active(True)
            self._station.connect(self._settings["wifi"], self._settings["wifi_password"])
        if not self._station.isconnected():
            if not 0 <= self._clock.ticks_diff(self._clock.ticks_ms(), self._joining_since) < _JOIN_MS:
                self.leave()
                raise OSError(f"could not join {self._settings['wifi']}")
            return None
        if self._broker is None:
            # This blocks if the host is a name, so it is done once for each join.
            self._broker = socket.getaddrinfo(
                self._settings["host"], self._settings["port"], socket.AF_INET, socket.SOCK_STREAM
            )[0]
        return self._broker

    def leave(self) -> None:
        if self._joining_since is not None:
            self._joining_since = self._broker = None
            try:
                self._station.disconnect()
            except OSError:
                pass  # an ESP32 that never joined has nothing to leave
            self._station.active(False)

    def signal_dbm(self) -> "int | None":
        try:
            return int(self._station.status("rssi"))
        except (OSError, ValueError):
            return None
