"""Runs on MicroPython: some of a rehearsal's LoRaWAN nodes, each with its driver on a fake modem.

Time is virtual, and passes only when a node waits. For each packet on the air this process writes
`tick, length` and that much JSON, and then waits for a line of JSON with the downlink, if there is one.
A join is a packet with no port. After the last tick it writes what each modem has measured.
"""

import binascii
import json
import sys
from array import array

from motefuse_deploy.rehearsal.fake_modem import FakeModem
from motefuse_deploy.rehearsal.node_process import notify, sensors_of, tick_unless_off
from motefuse_node import VERSION
from motefuse_node.flash_files import RULES
from motefuse_node.lorawan.join_backoff import JoinBackoff
from motefuse_node.lorawan.node import LorawanNode
from motefuse_node.lorawan.rui3 import Rui3Modem

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_JOIN_MS = 600_000  # that a node has for its join, before the first tick
_BOOT = 1
# As much as a healthy node on a battery says, so that its status takes as long on the air.
_HEALTH = {"firmware": VERSION, "battery_volts": 4.0, "signal_dbm": -100, "free_bytes": 100_000}


class _Clock:
    def __init__(self) -> None:
        self.now_ms = 0

    def ticks_ms(self) -> int:
        return self.now_ms

    def ticks_diff(self, later: int, earlier: int) -> int:
        return later - earlier

    def sleep_ms(self, duration: int) -> None:
        self.now_ms += duration


class _Flash:
    def __init__(self) -> None:
        self._files: dict[str, bytes] = {}

    def load(self, name: str) -> "bytes | None":
        return self._files.get(name)

    def save(self, name: str, content: bytes) -> bool:
        self._files[name] = content
        return True

    def save_json(self, name: str, document: object) -> bool:
        return self.save(name, json.dumps(document).encode())


class _Board:
    """A node that was flashed with its rules, and has joined."""

    def __init__(
        self, name: str, channels: "list[Any]", own: "dict[str, Any]", row: "array[int]", first: int
    ) -> None:
        self.name, self._tick, self._running_ticks = name, 0, 0
        self._row, self._places = row, range(first, first + len(channels))
        self._clock = clock = _Clock()
        flash, settings, rules = _Flash(), own["modem"], own["rules"].encode()
        flash.save(RULES, rules)
        self._fake = FakeModem(clock, self._join, self._uplink, own["receive_delay_ms"])
        joins = JoinBackoff(
            settings["join_airtime_ms"], clock, flash, lambda: clock.now_ms // 1000, lambda: 0
        )
        self._modem = Rui3Modem(self._fake, clock, settings, joins)
        sensors = sensors_of(channels, row, first)
        self._node = node = LorawanNode(
            lambda: self._modem, sensors, _BOOT, own["period_ms"], own["link"], flash, clock, _log
        )
        node.health = lambda: _HEALTH
        node.on_rules(rules, True)
        while not node.transport.ready and clock.now_ms < _JOIN_MS:
            node.transport.serve(1000)
        if not (node.sets and node.transport.ready):
            raise RuntimeError(f"node {name} did not start: {node.transport.problem or 'it has no rules'}")
        self._period_ms = node.period_ms

    def run_tick(self, tick: int, off: int) -> None:
        """Run from the start of a tick to the start of the next."""
        node, clock, self._tick = self._node, self._clock, tick
        end_ms = clock.now_ms + self._period_ms
        if is_running := tick_unless_off(node, self._row, self._places, off):
            self._running_ticks += 1
        while clock.now_ms < end_ms and (self._modem.busy or not self._modem.ready):
            node.transport.serve(end_ms - clock.now_ms)
            if is_running:
                node.send((clock.now_ms + self._period_ms - end_ms) // 1000)
        clock.now_ms = end_ms

    def measured(self) -> "dict[str, Any]":
        fake = self._fake
        return {"ticks": self._running_ticks, "airtime_ms": fake.airtime_ms, "violations": fake.violations}

    def _join(self, dev_eui: str, join_eui: str, app_key: str) -> bool:
        self._transmit({})
        return True

    def _uplink(self, port: int, payload: bytes, data_rate: int, airtime_ms: float) -> None:
        packet = {"port": port, "payload": binascii.hexlify(payload).decode(), "data_rate": data_rate}
        if answer := self._transmit(packet):
            self._fake.downlink(
                answer["port"], binascii.unhexlify(answer["payload"]), more_pending=answer["more_pending"]
            )

    def _transmit(self, packet: "dict[str, Any]") -> "Any":
        packet["node"] = self.name
        _write(self._tick, packet)
        if not (line := sys.stdin.readline()):
            sys.exit(1)
        return json.loads(line)


def _log(message: str) -> None:
    """Not all that a LoRaWAN node logs is an error. On a bad link, it says that it joins again."""
    print(message, file=sys.stderr)


def _write(tick: int, document: object) -> None:
    content = json.dumps(document).encode()
    notify(tick, len(content))
    sys.stdout.buffer.write(content)


def _play(plan: "dict[str, Any]") -> None:
    row = array("i", [0] * sum(len(channels) for _, channels in plan["nodes"]) + [0])
    boards, first, off = [], 0, plan["off"]
    for name, channels in plan["nodes"]:
        boards.append(_Board(name, channels, plan["radios"][name], row, first))
        first += len(channels)
    with open(plan["counts"], "rb") as counts:  # noqa: PTH123
        for tick in range(plan["ticks"]):
            counts.readinto(row)
            for board in boards:
                board.run_tick(tick, off)
    _write(plan["ticks"], {board.name: board.measured() for board in boards})


if __name__ == "__main__":
    with open(sys.argv[1]) as file:  # noqa: PTH123
        _play(json.load(file))
