"""All between the modems and a broker: the air, the gateway, and the fake network server."""

from collections import defaultdict
from typing import NamedTuple

from motefuse_deploy.rehearsal.fake_network_server import FakeNetworkServer
from motefuse_node.lorawan.packets import REPORT_PORT
from simulation.broker import matches

FAULTS = ("gateway outage", "loss", "no downlinks", "late", "repeats")
_LOST_SHARE = 0.5


class Packet(NamedTuple):
    time: float
    node: str
    port: int
    payload: bytes
    airtime_seconds: float = 0.0

    @property
    def is_report(self):
        return self.port >= REPORT_PORT


class Network:
    def __init__(self, world, broker):
        self.server, self.broker = FakeNetworkServer(world.site.lorawan), broker
        self.sessions = set()  # the nodes that the server knows
        self.joins, self.uplinks, self.downlinks = [], [], []  # every `Packet` that went on the air
        self.published = {}  # the uplinks that the server took, by its message
        self._world, self._clock, self._random = world, world.clock, world.random
        self._modems = world.site.modems()
        self._fault_ends = defaultdict(float)  # by kind and target
        self._read_messages = 0  # of the broker's log

    def disturb(self, fault):
        key = fault.kind, fault.target
        self._fault_ends[key] = max(self._fault_ends[key], fault.end)

    def join(self, node):
        """Returns whether the modem hears that it is accepted."""
        self._take_commands()
        self.joins.append(Packet(self._clock.now, node, 0, b""))
        if self._is_lost(node):
            return False
        self.server.join(self._modems[node].eui)
        self.sessions.add(node)
        return not self._is_lost(node)

    def carry(self, packet):
        """Returns the downlink that reaches the modem in answer, if any."""
        self._take_commands()
        self.uplinks.append(packet)
        if self._is_lost(packet.node) or packet.node not in self.sessions:
            return None
        modem, now = self._modems[packet.node], self._clock.now
        factor = self._world.site.lorawan.spreading_factor_of(modem)
        topic, message, downlink = self.server.uplink(
            modem.eui, packet.port, packet.payload, factor, self._clock.time()
        )
        self.published[message] = packet
        # Each late message has a delay of its own, so they also come out of order.
        due = self._random.uniform(now, max(now, self._fault_ends["late", "server"]))
        self._world.at(due, self.broker.publish, topic, message)
        if now < (end := self._fault_ends["repeats", "server"]):
            self._world.at(self._random.uniform(now, end), self.broker.publish, topic, message)
        if downlink is None:
            return None
        self.downlinks.append(Packet(now, packet.node, *downlink))
        is_lost = self._is_lost(packet.node) or self._has("no downlinks", packet.node)
        return None if is_lost else downlink

    def _has(self, kind, target):
        return self._clock.now < self._fault_ends[kind, target]

    def _is_lost(self, node):
        if self._has("gateway outage", "server"):
            return True
        return self._has("loss", node) and self._random.random() < _LOST_SHARE

    def _take_commands(self):
        """A command has no effect until the next packet, so the server reads them only then."""
        for _, topic, payload in self.broker.log[self._read_messages :]:
            if matches(self.server.command_filter, topic):
                self.server.take_command(topic, payload)
        self._read_messages = len(self.broker.log)
