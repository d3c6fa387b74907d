"""Runs on MicroPython: some of a rehearsal's nodes, with a file of counts for sensors.

Nodes tick as fast as they can, but their reports are held back until the head is at the same tick.
For each tick with reports this process writes `tick, reports` to its output, and it sends them when a
byte arrives on its input. It first writes `0, 0`, when its nodes have their rules, and last `ticks, 0`.

The nodes run ahead of the head, so its record signal would reach them too late. Instead, the last number in
each row of counts says whether the head wants uploads in that tick.
"""

import json
import os
import socket
import struct
import sys
import time
from array import array

from motefuse_node.config import REPORT, RULES, WANTED, Config
from motefuse_node.mqtt.client import Client
from motefuse_node.mqtt.transport import MqttTransport
from motefuse_node.node import Node
from motefuse_node.rule.counts import FAILED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from motefuse_node.node import Sensors

NOTICE = "<Bii"  # it starts with a zero, unlike a traceback, which MicroPython writes to the same output
_AHEAD = 2  # ticks with reports: the conductor can then plan the next while the first is being sent
_PATIENCE_MS = 60_000
_clock: "Any" = time


class _HeldClient(Client):
    """A client that keeps reports and uploads in `held` until they are released."""

    def __init__(
        self, config: Config, broker: "tuple[Any, ...]", held: "list[tuple[_HeldClient, bytes, bytes]]"
    ) -> None:
        super().__init__(config, _clock, lambda failures: broker, log=_fail)
        self._held = held

    def subscribe(self, topic: bytes, is_optional: bool = False) -> None:
        if topic.endswith(RULES.encode()):
            super().subscribe(topic)

    def publish(self, topic: bytes, payload: bytes, retain: bool = False, tail: bytes = b"") -> bool:
        if retain:  # a status, which belongs to no tick
            return super().publish(topic, payload, retain, tail)
        self._held.append((self, topic, payload + tail))
        return True

    def release(self, topic: bytes, payload: bytes) -> None:
        super().publish(topic, payload)
        self.serve(0)


def _fail(message: str) -> None:
    """A node logs only errors, so any message ends the rehearsal."""
    raise RuntimeError(message)


def _sensor(row: "array[int]", place: int, resolution: float) -> "Callable[[], float | None]":
    # A quarter of a count rounds away, and keeps a reading such as -999.02 from becoming a no-data code.
    return lambda: (row[place] + 0.25) * resolution if row[place] > FAILED else None


def sensors_of(channels: "list[Any]", row: "array[int]", first: int) -> "Sensors":
    """`channels` has each one's name and resolution. Their counts are in `row`, from the place `first` on."""
    return {pair[0]: _sensor(row, first + place, pair[1]) for place, pair in enumerate(channels)}


def tick_unless_off(node: Node, row: "array[int]", places: range, off: int) -> bool:
    """Returns whether the node ticked. It does not in a gap of the log."""
    for place in places:
        if row[place] != off:
            node.tick()
            return True
    node.outbox.tick += 1
    if node.channels:
        node.channels.miss_ticks(1)
    return False


def _start(
    plan: "dict[str, Any]", row: "array[int]", held: "list[tuple[_HeldClient, bytes, bytes]]"
) -> "list[tuple[Node, range]]":
    """Each node, once it has its rules, and its channels' places in a row of counts."""
    broker = socket.getaddrinfo(plan["host"], plan["port"], socket.AF_INET, socket.SOCK_STREAM)[0]
    nodes = []
    first = 0
    for name, channels in plan["nodes"]:
        # No keepalive, as a process that waits for its turn cannot ping.
        config = Config(name, plan["cluster"], keepalive_seconds=0, max_packet_bytes=1 << 24)
        client = _HeldClient(config, broker, held)
        sensors = sensors_of(channels, row, first)
        node = Node(MqttTransport(config, client), sensors, int.from_bytes(os.urandom(2), "big"), log=_fail)
        started = _clock.ticks_ms()
        while node.channels is None or client.unanswered:
            client.serve(100)
            if _clock.ticks_diff(_clock.ticks_ms(), started) > _PATIENCE_MS:
                _fail(f"node {name} got no rules")
        nodes.append((node, range(first, first + len(channels))))
        first += len(channels)
    return nodes


def _confirm(node: Node) -> None:
    """Stand in for the head's receipts, which would come too late for a node that runs ahead of it."""
    outbox = node.outbox
    outbox.take_receipt(outbox.backlogs[0].rule_id, outbox.boot, outbox.tick, False)
    if node.recorder and node.recorder.unconfirmed:
        node.recorder.take_receipt(node.recorder.unconfirmed[0])


def notify(tick: int, count: int) -> None:
    sys.stdout.buffer.write(struct.pack(NOTICE, 0, tick, count))


def _send_when_told(reports: "list[tuple[_HeldClient, bytes, bytes]]") -> None:
    if not sys.stdin.buffer.read(1):
        sys.exit(1)
    for client, topic, payload in reports:
        client.release(topic, payload)
    for client, _, _ in reports:
        while client.unanswered:
            client.serve(100)


def _play(plan: "dict[str, Any]") -> None:
    row = array("i", [0] * sum(len(channels) for _, channels in plan["nodes"]) + [0])
    held: list[tuple[_HeldClient, bytes, bytes]] = []
    waiting = []
    nodes = _start(plan, row, held)
    off, wanted = plan["off"], 0
    notify(0, 0)
    with open(plan["counts"], "rb") as counts:  # noqa: PTH123
        for tick in range(plan["ticks"]):
            counts.readinto(row)
            for node, places in nodes:
                if row[-1] != wanted and node.recorder:
                    node.recorder.set_signal(WANTED if row[-1] else b"off")
                if tick_unless_off(node, row, places, off):
                    _confirm(node)
            wanted = row[-1]
            if held:
                notify(tick, sum(topic.endswith(REPORT.encode()) for _, topic, _ in held))
                waiting.append(held[:])
                held.clear()
                if len(waiting) == _AHEAD:
                    _send_when_told(waiting.pop(0))
    notify(plan["ticks"], 0)
    for reports in waiting:
        _send_when_told(reports)
    # Leaving sooner would send the nodes' wills while the head is still ticking.
    sys.stdin.buffer.read(1)


if __name__ == "__main__":
    with open(sys.argv[1]) as file:  # noqa: PTH123
        _play(json.load(file))
