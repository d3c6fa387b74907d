"""A head's `Broker` and `Connection`, over the virtual network."""

from contextlib import nullcontext

from motefuse.mqtt.interface import Connected, Disconnected
from motefuse.mqtt.session import KEEPALIVE_SECONDS
from simulation.links import CLOSED, Link, Route


class VirtualConnection:
    has_mqtt5, oversized = True, 0

    def __init__(self, network, identity, will):
        self._network, self._broker, self._identity, self._will = network, network.broker, identity, will
        self._link, self._events = None, []

    @property
    def up(self):
        return self._link is not None

    @property
    def subscribed(self):
        return self.up and self.flushed

    @property
    def busy(self):
        return not self.up

    @property
    def flushed(self):
        return not (self._link and self._link.unanswered)

    def publish(self, topic, payload, retain=True, expiry_seconds=0):
        self._network.before_publish(topic, payload)
        if self._link:
            self._link.send(self._broker.publish, topic, payload, retain, expiry_seconds)

    def one_send(self):
        return nullcontext()

    def subscribe(self, filters):
        if self._link:
            self._link.send(self._broker.subscribe, self._link, list(filters))

    def take_events(self):
        events, self._events = self._events, []
        return events

    def maintain(self):
        link, route, now = self._link, self._network.route, self._broker.clock.now
        if link is None:
            if self._broker.running and route.is_open:
                will = self._will and self._will()
                self._link = Link(self._broker, route, self._identity, will, KEEPALIVE_SECONDS)
                self._events.append(Connected())
        elif now >= link.overdue_at(KEEPALIVE_SECONDS):
            self.drop("it did not answer")
        elif not link.unanswered and now - link.sent_at >= KEEPALIVE_SECONDS - 2:
            link.ping()

    def receive(self):
        for packet in self._link.receive() if self._link else ():
            if packet is CLOSED:
                self.drop("it closed the connection")
                return
            self._events.append(packet)

    def explain_failure(self):
        return "The broker is not running."

    def drop(self, reason):
        if self._link:
            self._hang_up(send_will=True)
            self._events.append(Disconnected())

    def close(self):
        if self._link:
            self._hang_up(send_will=not self.flushed)

    def _hang_up(self, send_will):
        self._link.hang_up(send_will)
        self._link.carry()
        self._link = None


class VirtualNetwork:
    """`other` is the network in which a guest's connections are made, whatever their address."""

    def __init__(
        self, broker, route=None, clock=None, before_publish=lambda topic, payload: None, other=None
    ):
        self.other = other
        self.broker, self.route, self.before_publish = broker, route or Route(), before_publish
        self._clock, self._connections = clock or broker.clock, []

    def __str__(self):
        return "the virtual broker"

    def connect(self, identity, will=None):
        self._connections.append(VirtualConnection(self, identity, will))
        return self._connections[-1]

    def connect_as_guest(self, address):
        return self.other.connect("guest")

    def exchange(self, seconds):
        if self.other:
            self.other.exchange(0)
        self.broker.deliver()
        for connection in self._connections:
            connection.receive()
        self._clock.sleep(seconds)
        return False

    def interrupt(self):
        pass

    def close(self):
        if self.other:
            self.other.close()
        for connection in self._connections:
            connection.close()
