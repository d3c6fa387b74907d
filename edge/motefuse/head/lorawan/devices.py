"""Passing each uplink to the node or sensor that sent it."""

import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from motefuse.durations import duration
from motefuse.head.clock import Clock
from motefuse.head.control.lorawan_checks import DeviceOwners
from motefuse.head.detection.cluster import Cluster
from motefuse.head.events import Event
from motefuse.head.inputs.router import Router
from motefuse.head.lorawan.arrivals import Arrival, Arrivals
from motefuse.head.lorawan.nodes import RadioNode
from motefuse.head.lorawan.sensors import Sensor
from motefuse.head.lorawan.servers import Server, Uplink, server_of
from motefuse.head.storage.state_db import StateDb
from motefuse.mqtt.address import Address
from motefuse.mqtt.interface import Message
from motefuse.site.schema import Site

_USUAL_DELAY_SECONDS = 10  # from the server to the head, with the difference of their clocks

_log = logging.getLogger(__name__)


@dataclass
class _Device:
    cluster: Cluster
    server: Server
    dev_eui: str
    node: str = ""  # empty for another maker's sensor
    sensor: Sensor = field(default_factory=Sensor)
    arrivals: Arrivals = field(default_factory=Arrivals)
    unreadable: str = ""  # why its last uplink could not be used, if it could not
    logged: frozenset[str] = frozenset()  # its problems after its last uplink, without their figures

    def problems(self) -> Iterator[str]:
        who = f"node {self.node}" if self.node else f"the sensor {self.dev_eui}"
        if self.unreadable:
            yield f"The head cannot use the last uplink of {who}: {self.unreadable}."
        if seconds := self.arrivals.held_up_seconds:
            yield (
                f"The last uplink of {who} was {duration(seconds)} old when it came, so it gives no "
                "clear. If that goes on, set the clocks of the head and of the network server."
            )
        yield from self.sensor.problems(self.dev_eui)


class Devices:
    def __init__(
        self,
        given: Mapping[Cluster, Site],
        address: Address | None,
        owners: DeviceOwners,
        state: StateDb,
        router: Router,
        clock: Clock,
    ) -> None:
        """`given` has the sites on the command line, and `address` is the server's broker that they name."""
        self.address = address
        self.uplinks = 0  # from its own devices, usable or not
        self._given, self._owners, self._router, self._clock = given, owners, router, clock
        self._state = state
        self._nodes: dict[Cluster, dict[str, RadioNode]] = {}
        # The latest fresh uplink of each node that has not been answered yet, with its device and topic.
        self._unanswered: dict[RadioNode, tuple[_Device, str, Uplink]] = {}
        self._by_server: dict[Server, dict[str, _Device]] = {}
        self._by_cluster: dict[Cluster, list[_Device]] = {}
        self._connection_problems = {False: "", True: ""}  # by whether the broker is another one
        self._changed: set[Cluster] = set()
        self._unreadable = 0  # messages whose device is not known
        for cluster in given:
            self.follow(cluster)
            for device in self._by_cluster.get(cluster, ()):
                self._log_problems(device)

    def follow(self, cluster: Cluster) -> None:
        """Route to the devices that a cluster's running and staged bundles have now."""
        before = {(one.server, one.dev_eui): one for one in self._by_cluster.pop(cluster, ())}
        for server, dev_eui in before:
            self._by_server[server].pop(dev_eui, None)
        devices: dict[tuple[Server, str], _Device] = {}
        for site in (detector.site for detector in cluster.detectors):
            nodes = {modem.eui: node for node, modem in site.modems().items()}
            for dev_eui in site.dev_euis():
                key = self._server(cluster, site), dev_eui
                if key not in devices:
                    devices[key] = before.get(key) or _Device(cluster, *key)
                    devices[key].node, devices[key].sensor.fields = nodes.get(dev_eui, ""), {}
            for name, source in site.lorawan_sensors().items():
                devices[self._server(cluster, site), source.eui].sensor.fields[name] = source.field
        for (server, dev_eui), device in devices.items():
            self._by_server.setdefault(server, {})[dev_eui] = device
            self._by_cluster.setdefault(cluster, []).append(device)
        self._owners.release(cluster.name, {key[1] for key in before} - {key[1] for key in devices})
        earlier = self._nodes.pop(cluster, {})
        for name in dict.fromkeys(one.node for one in devices.values() if one.node):
            if node := earlier.get(name):
                node.follow()
            else:
                node = RadioNode(cluster, name, self._state, self._router, self._clock)
            self._nodes.setdefault(cluster, {})[name] = node

    def nodes(self, cluster: Cluster) -> Mapping[str, RadioNode]:
        return self._nodes.get(cluster, {})

    def filters(self, is_elsewhere: bool) -> set[str]:
        return {server.uplink_filter for server in self._servers(is_elsewhere)}

    def take(self, is_elsewhere: bool, message: Message) -> list[Event]:
        for server in self._servers(is_elsewhere) if message.payload else ():
            try:
                device = self._by_server[server].get(server.sender(message.topic, message.payload))
            except ValueError as error:
                self._unreadable += 1
                if self._unreadable.bit_count() == 1:
                    _log.warning("%.200r: ignored: %s (%d so far)", message.topic, error, self._unreadable)
                continue
            if device:
                return self._take_from(device, message)
        return []

    def take_downlinks(self) -> Iterator[tuple[bool, str, bytes]]:
        """Each command to publish, after whether it is for the other broker, and its topic.

        An uplink takes one downlink from the server's queue. It gets at most one answer, so no queue grows.
        """
        unanswered, self._unanswered = self._unanswered, {}
        for node, (device, topic, uplink) in unanswered.items():
            if downlink := node.answer(uplink):
                server = device.server
                yield (
                    server.is_elsewhere,
                    server.downlink_topic(topic),
                    server.command(device.dev_eui, downlink),
                )

    def tick(self, is_connected: bool) -> list[Event]:
        is_listening = is_connected and not any(self._connection_problems.values())
        every = (node for nodes in self._nodes.values() for node in nodes.values())
        return [event for node in every for event in node.tick(is_listening)]

    def lose(self, is_elsewhere: bool) -> list[Event]:
        """Call this when uplinks may have been missed."""
        events: list[Event] = []
        for cluster, devices in self._by_cluster.items():
            if lost := [one for one in devices if one.server.is_elsewhere == is_elsewhere]:
                nodes = dict.fromkeys(one.node for one in lost if one.node)
                sourced = [name for one in lost for name in one.sensor.fields]
                events += self._router.lose_channels(cluster, nodes, sourced)
                for name in nodes:
                    self._nodes[cluster][name].link.lose_inputs()
        return events

    def forget_reports(self) -> None:
        """Call this when the router has dropped all inputs, so that even a node's repeat is passed on."""
        for nodes in self._nodes.values():
            for node in nodes.values():
                node.link.lose_inputs()

    def note_connection(self, is_elsewhere: bool, problem: str) -> None:
        if problem != self._connection_problems[is_elsewhere]:
            self._connection_problems[is_elsewhere] = problem
            self._changed.update(self._by_cluster)

    def problems(self, cluster: Cluster) -> list[str]:
        """Why the cluster's devices are not heard or understood, a sentence or two each."""
        if not (devices := self._by_cluster.get(cluster)):
            return []
        places = sorted({one.server.is_elsewhere for one in devices})
        problems = [self._connection_problems[place] for place in places]
        return [*filter(None, problems), *(problem for one in devices for problem in self._problems_of(one))]

    def take_changed(self) -> set[Cluster]:
        """The clusters whose status may have changed since the last call."""
        changed, self._changed = self._changed, set()
        return changed

    def _server(self, cluster: Cluster, site: Site) -> Server:
        """Another broker is always as the command line has it, even for a bundle that is older than that."""
        if (given := self._given[cluster].lorawan) and given.broker:
            return server_of(given, is_elsewhere=True)
        assert site.lorawan is not None
        return server_of(site.lorawan, is_elsewhere=False)

    def _servers(self, is_elsewhere: bool) -> list[Server]:
        return [one for one, used in self._by_server.items() if used and one.is_elsewhere == is_elsewhere]

    def _take_from(self, device: _Device, message: Message) -> list[Event]:
        self.uplinks += 1
        self._changed.add(device.cluster)
        try:
            events = self._take_uplink(device, device.server.read(message.payload), message)
            device.unreadable = ""
        except ValueError as error:
            events, device.unreadable = [], str(error)
        self._log_problems(device)
        return events

    def _problems_of(self, device: _Device) -> Iterator[str]:
        if device.node and (problem := self._nodes[device.cluster][device.node].problem()):
            yield problem
        yield from device.problems()

    def _log_problems(self, device: _Device) -> None:
        problems = {re.sub(r"[\d.]+", "", problem): problem for problem in self._problems_of(device)}
        for key in sorted(problems.keys() - device.logged):
            _log.warning("Cluster %s: %s", device.cluster.name, problems[key])
        device.logged = frozenset(problems)

    def _take_uplink(self, device: _Device, uplink: Uplink, message: Message) -> list[Event]:
        arrival = device.arrivals.judge(uplink, message.retained, self._clock.time())
        if arrival is Arrival.DUPLICATE:
            return []
        is_fresh, sensor = arrival is Arrival.FRESH, device.sensor
        if device.node:
            node = self._nodes[device.cluster][device.node]
            if is_fresh:
                self._unanswered[node] = device, message.topic, uplink
            late_before, events = node.link.late_packets, node.take(uplink, is_fresh)
            age_seconds = self._clock.time() - uplink.seconds
            if (
                is_fresh
                and uplink.seconds
                and node.link.late_packets > late_before
                and age_seconds > _USUAL_DELAY_SECONDS
            ):
                device.arrivals.held_up_seconds = age_seconds  # a node's link allows less than a sensor does
            return events
        sensor.take(uplink)
        if not uplink.fields:
            return []
        return self._router.take_fields(device.cluster, sensor.fields, uplink.fields, is_fresh, message.topic)
