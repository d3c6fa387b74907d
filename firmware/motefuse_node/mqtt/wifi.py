"""Joining a Wi-Fi network and finding the broker on it, without blocking."""

import os

from motefuse_node import flash_files
from motefuse_node.mqtt import dns
from motefuse_node.mqtt.problems import LinkError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from motefuse_node.loop import Clock

_JOIN_MS = 20_000
# With other networks to try, a refusal ends a join after this long. At first it may be the last network's.
_REFUSED_JOIN_MS = 8000
_REJOIN_AFTER_FAILURES = 3
_QUICK_QUERIES = 2  # before the broker's last address is tried, unless that has just failed
# What `WLAN.status()` gives. A Pico W's codes are negative, and the others are an ESP32's.
_NOT_FOUND = (-2, 201, 210, 211, 212)
_WRONG_PASSWORD = (-3, 15, 202, 204)


def _in_order(settings: "dict[str, Any]") -> "list[list[str]]":
    networks = [[settings["wifi"], settings["wifi_password"]]]
    networks += settings.get("other_wifi", [])
    if len(networks) == 1:
        return networks
    kept = flash_files.load(flash_files.NETWORK)
    first = [one for one in networks if one[0].encode() == kept] or networks[:1]
    others = [one for one in networks if one not in first]
    # A node that sleeps deeply starts again in each attempt, and has time for only a few in each.
    start = os.urandom(1)[0] % len(others) if settings["sleep"] else 0
    return first + others[start:] + others[:start]


class Wifi:
    def __init__(self, station: "Any", settings: "dict[str, Any]", clock: "Clock") -> None:
        self.enabled = True
        self.problem: str | None = None  # why the station has not joined, as soon as it says so
        self._station, self._settings, self._clock = station, settings, clock
        self._networks = _in_order(settings)  # each name and password, with the present one first
        self._refusals: list[str] = []  # of the networks that could not be joined, in a row
        self._refusal = ""  # of the present one
        self._has_led_to_broker = False  # since it was joined
        self._joining_since: int | None = None
        self._failures = 0
        self._powered = False
        self._lookup: dns.Lookup | None = None
        self._found: str | None = None  # the address that the broker's name last led to

    def route(self, failures: int) -> "tuple[Any, ...] | None":
        """The broker's address, or None for not yet. `failures` is the client's count of them in a row.

        Raises LinkError if joining or the look-up fails, so that the client's back-off paces the next try.
        """
        if not self.enabled:
            return None
        self._failures = min(self._failures, failures)
        # A station can report that it is connected and pass nothing, so repeated failures make it rejoin.
        is_only_one = len(self._networks) == 1
        most_failures = _REJOIN_AFTER_FAILURES if is_only_one or self._has_led_to_broker else 1
        if failures - self._failures >= most_failures:
            self._failures = failures
            self._move_on()
        if self._joining_since is None:
            self._joining_since, self._powered = self._clock.ticks_ms(), True
            self._station.active(True)
            self._station.connect(*self._networks[0])
        if not self._station.isconnected():
            name, status = self._networks[0][0], self._station.status()
            # The station goes on trying, so these are not yet the end of the attempt.
            if status in _NOT_FOUND:
                self._refusal = f"The Wi-Fi network {name} was not found."
            elif status in _WRONG_PASSWORD:
                self._refusal = f"The Wi-Fi network {name} refused the password."
            if is_only_one:
                self.problem = self._refusal or self.problem
            longest_ms = _REFUSED_JOIN_MS if self._refusal and not is_only_one else _JOIN_MS
            if not 0 <= self._clock.ticks_diff(self._clock.ticks_ms(), self._joining_since) < longest_ms:
                self._give_up_joining(failures)
            return None
        self.problem, self._refusal, self._refusals = None, "", []
        address = self._broker_address(failures)
        return dns.address_info(address, self._settings["port"]) if address else None

    def keep_route(self) -> None:
        """The broker has answered, so its address is worth keeping for when no name server does."""
        self._has_led_to_broker, name = True, self._networks[0][0].encode()
        if len(self._networks) > 1 and name != flash_files.load(flash_files.NETWORK):
            flash_files.save(flash_files.NETWORK, name)
        if self._found and self._found != self._kept_address():
            flash_files.save(flash_files.BROKER, f"{self._settings['host']} {self._found}".encode())

    def leave(self) -> None:
        """Turn the radio off."""
        self._disjoin()
        # An ESP32's radio is now off, and it has no `deinit`. A Pico W's chip has its power until then.
        # Almost any later call, even `disconnect`, powers it again, as `active(True)` does for a join.
        if self._powered and hasattr(self._station, "deinit"):
            self._station.deinit()
        self._powered = False

    def signal_dbm(self) -> "int | None":
        try:
            return int(self._station.status("rssi")) if self._powered else None
        except (OSError, ValueError):
            return None

    def _give_up_joining(self, failures: int) -> None:
        """The next network is tried at once. Raises LinkError after the last."""
        name = self._networks[0][0]
        self._refusals.append(self._refusal or f"The node could not join the Wi-Fi network {name}.")
        self._failures = failures
        self._move_on()
        if len(self._refusals) == len(self._networks):
            refusals, self._refusals = self._refusals, []
            self._failures += 1  # this failure is not the next network's
            raise LinkError(" ".join(refusals))

    def _move_on(self) -> None:
        self._disjoin()
        self._networks.append(self._networks.pop(0))

    def _broker_address(self, failures: int) -> "str | None":
        host: str = self._settings["host"]
        if dns.is_address(host):
            return host
        if host == "localhost":
            return "127.0.0.1"
        if self._lookup is None:
            _, _, router, name_server = self._station.ifconfig()
            servers = dns.servers_for(host, name_server, router)
            if not failures and self._kept_address():
                servers = servers[:_QUICK_QUERIES]
            self._lookup = dns.Lookup(host, servers, self._clock)
        if not self._lookup.is_over():
            return None
        self._found = self._lookup.address or self._kept_address() or self._found
        self._end_lookup()
        if not self._found:
            raise LinkError(f"The broker's name {host} was not found.")
        return self._found

    def _kept_address(self) -> "str | None":
        # The name is checked, because the node may since have been flashed for another broker.
        start = f"{self._settings['host']} ".encode()
        kept = flash_files.load(flash_files.BROKER) or b""
        return kept[len(start) :].decode() if kept.startswith(start) else None

    def _end_lookup(self) -> None:
        if self._lookup:
            self._lookup.close()
            self._lookup = None

    def _disjoin(self) -> None:
        self._end_lookup()
        self._refusal, self._has_led_to_broker = "", False
        if self._joining_since is not None:
            self._joining_since = None
            try:
                self._station.disconnect()
            except OSError:
                pass  # an ESP32 that never joined has nothing to leave
            self._station.active(False)
