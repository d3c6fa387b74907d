"""Runs on MicroPython for `node.py`: one node's ticks over a log, as fast as they go, on a simulated clock.

Each tick waits for the broker's answers, as it would with a minute to spare. Prints the µs spent in a tick.
"""

import json
import socket
import sys
import time

from motefuse_node.config import Config
from motefuse_node.mqtt import packets
from motefuse_node.mqtt.client import Client
from motefuse_node.mqtt.transport import MqttTransport
from motefuse_node.node import Node
from motefuse_node.ruleset import load_rules


class LogClock:
    now = 0

    def ticks_ms(self) -> int:
        return self.now

    def ticks_diff(self, later: int, earlier: int) -> int:
        return later - earlier


class PlainNode:
    """The usual hand-written node, which publishes each reading as JSON at QoS 0."""

    def __init__(self, client: Client, sensors: dict) -> None:
        self._client, self._sensors = client, sensors

    def tick(self) -> None:
        for name, read in self._sensors.items():
            body = packets._sized(f"sensors/{name}".encode()) + json.dumps({"value": read()}).encode()
            self._client._stream.write(packets.packet(0x30, body))
        self._client._last_sent = self._client._clock.now + 1  # so that no ping is needed


def main(plan: dict) -> None:
    broker, clock, row = socket.getaddrinfo("127.0.0.1", plan["port"])[0], LogClock(), []
    sensors = {name: lambda at=at: row[at] for at, name in enumerate(plan["names"])}
    config = Config("node", keepalive_seconds=plan["keepalive"])
    client = Client(config, clock, lambda failures: broker)
    node = (
        Node(MqttTransport(config, client), sensors, boot=0) if plan["rules"] else PlainNode(client, sensors)
    )
    if plan["rules"]:
        node.use_rules(load_rules(plan["rules"]), [])

    def settle() -> None:
        client.serve(0)
        while not client.idle:
            client.serve(100)

    spent = 0
    for readings in plan["rows"]:
        settle()
        row[:] = readings
        started = time.ticks_us()
        node.tick()
        spent += time.ticks_diff(time.ticks_us(), started)
        settle()
        clock.now += plan["period_ms"]
    print(spent / len(plan["rows"]))


with open(sys.argv[1]) as file:  # noqa: PTH123
    main(json.load(file))
