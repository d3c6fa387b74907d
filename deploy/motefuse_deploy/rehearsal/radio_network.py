"""A rehearsal's LoRaWAN network: the air, which may lose packets, and a fake server on the real broker."""

import random
import socket
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion

from motefuse.errors import MotefuseError
from motefuse.lorawan.regions import REGIONS
from motefuse.site.schema import Site
from motefuse_deploy.local.mosquitto import HOST, Broker
from motefuse_deploy.rehearsal.fake_network_server import FakeNetworkServer, Heard
from motefuse_deploy.rehearsal.head_process import tick_time
from motefuse_deploy.rehearsal.result import RadioUse

_ECHO_TOPIC = "rehearsal/server/echo"
_ECHO_SECONDS = 30
_DAY_SECONDS = 86_400
_MODEM_VIOLATIONS = {
    "not_joined": "sent before it had joined",
    "busy": "sent while its modem was busy",
    "size": "sent a packet that is too long for its data rate",
    "duty_cycle": "broke the duty cycle",
    "join_backoff": "tried to join too often",
    "downlink_size": "was sent a downlink that is too long for its receive window",
}


class RadioNetwork:
    def __init__(self, site: Site, client: mqtt.Client, loss: float, seed: int) -> None:
        assert site.lorawan is not None
        self.uplinks = 0  # that have been published
        self._site, self._client, self._loss = site, client, loss
        self._server, self._modems = FakeNetworkServer(site.lorawan), site.modems()
        self._most_downlinks = site.lorawan.downlinks_a_day
        rates = REGIONS[site.lorawan.region].data_rates
        self._spreading_factors = {rate.number: factor for factor, rate in rates.items()}
        self._randoms = {node: random.Random(f"{seed} {node}") for node in self._modems}
        self._downlink_times: dict[str, deque[float]] = {node: deque() for node in self._modems}
        self._violations: dict[str, None] = {}
        self._unpublished: list[Heard] = []
        self._echoed = False
        client.on_message = self._take
        client.subscribe([(self._server.command_filter, 0), (_ECHO_TOPIC, 0)])

    def hear(self, tick: int, packet: Mapping[str, Any]) -> dict[str, Any] | None:
        """Take a packet of `radio_process`, and return the downlink that reaches its node, if any."""
        node, now = packet["node"], tick_time(tick, self._site.period_seconds)
        dev_eui = self._modems[node].eui
        if "port" not in packet:
            self._server.join(dev_eui)
            return None
        if self._is_lost(node):
            return None
        payload, factor = bytes.fromhex(packet["payload"]), self._spreading_factors[packet["data_rate"]]
        try:
            heard = self._server.uplink(dev_eui, packet["port"], payload, factor, now)
        except ValueError as error:
            self._violations[f"The network server refused a packet of node {node}: {error}."] = None
            return None
        self._unpublished.append(heard)
        if heard.downlink is None:
            return None
        self._count_downlink(node, now)
        if self._is_lost(node):
            return None
        return {
            "port": heard.downlink.port,
            "payload": heard.downlink.payload.hex(),
            "more_pending": bool(self._server.queued(dev_eui)),
        }

    def publish_uplinks(self) -> bool:
        """Publish what has been heard since the last call. Returns whether there was anything."""
        heard, self._unpublished = self._unpublished, []
        for one in heard:
            self._client.publish(one.topic, one.message)
        self.uplinks += len(heard)
        return bool(heard)

    def take_commands(self) -> None:
        """Queue every downlink that the broker has by now. It sends them before it sends the echo."""
        self._echoed, deadline = False, time.monotonic() + _ECHO_SECONDS
        self._client.publish(_ECHO_TOPIC)
        while not self._echoed:
            if self._client.loop(1) != mqtt.MQTT_ERR_SUCCESS or time.monotonic() > deadline:
                raise MotefuseError(
                    "The rehearsal's broker stopped answering. Try again on a less busy machine."
                )

    def use(self, node: str, measured: Mapping[str, Any]) -> RadioUse:
        """`measured` is what the node's modem has counted. Days in which the node was off do not count."""
        days = max(1, measured["ticks"]) * self._site.period_seconds / _DAY_SECONDS
        downlinks = self._server.downlinks[self._modems[node].eui]
        return RadioUse(node, measured["airtime_ms"] / 1000 / days, downlinks / days)

    def violations(self, measured: Mapping[str, Mapping[str, Any]]) -> tuple[str, ...]:
        """Each rule of the network that was broken, as a sentence. `measured` is by node."""
        at_modems = [
            f"Node {node} {_MODEM_VIOLATIONS[kind]} ({count:,} in all)."
            for node, own in measured.items()
            for kind, count in sorted(own["violations"].items())
        ]
        refused = (f"The network server refused a downlink: {why}." for why in self._server.refused)
        return (*at_modems, *self._violations, *dict.fromkeys(refused))

    def _is_lost(self, node: str) -> bool:
        return self._randoms[node].random() < self._loss

    def _count_downlink(self, node: str, now: float) -> None:
        times = self._downlink_times[node]
        times.append(now)
        while now - times[0] >= _DAY_SECONDS:
            times.popleft()
        if len(times) > self._most_downlinks:
            self._violations[f"Node {node} was sent over {self._most_downlinks} downlinks in a day."] = None

    def _take(self, client: mqtt.Client, _: Any, message: mqtt.MQTTMessage) -> None:
        if message.topic == _ECHO_TOPIC:
            self._echoed = True
        else:
            self._server.take_command(message.topic, bytes(message.payload))


@contextmanager
def serving_radios(site: Site, broker: Broker, loss: float, seed: int) -> Iterator[RadioNetwork]:
    """`loss` is the chance that any one uplink or downlink is lost."""
    client = mqtt.Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
    client.connect(HOST, broker.port, keepalive=0)  # it has no thread that could ping
    try:
        connected = client.socket()
        assert isinstance(connected, socket.socket)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        network = RadioNetwork(site, client, loss, seed)
        network.take_commands()
        yield network
    finally:
        client.disconnect()
