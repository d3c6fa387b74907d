"""A clock and an MQTT broker in memory, with the rules of MQTT 5 that motefuse relies on."""

import math
from collections import deque
from functools import lru_cache

from paho.mqtt.client import topic_matches_sub

from motefuse.mqtt.interface import Connected, Disconnected, Message

matches = lru_cache(None)(topic_matches_sub)


class VirtualClock:
    def __init__(self):
        self.now = 0.0
        self.wall_offset = 1_800_000_000.0

    def monotonic(self):
        return self.now

    def time(self):
        return self.now + self.wall_offset

    def sleep(self, seconds):
        self.now += seconds


class VirtualBroker:
    """Nothing moves until `deliver` is called. `log` has every message that it took, with the time."""

    def __init__(self, clock):
        self.clock, self.running = clock, True
        self.log = []
        self.links = {}  # by identity
        self._retained = {}  # by topic: the payload, and when it expires

    def retained(self, topic):
        payload, expires = self._retained.get(topic, (None, math.inf))
        return payload if self.clock.now < expires else None

    def publish(self, topic, payload, retain=False, expiry_seconds=0):
        if not self.running:
            return
        self.log.append((self.clock.now, topic, payload))
        if retain:
            self._retained[topic] = (payload, self.clock.now + (expiry_seconds or math.inf))
        for link in self.links.values():
            if any(matches(each, topic) for each in link.filters):
                link.inbound.append(Message(topic, payload, False))

    def subscribe(self, link, filters):
        link.filters += filters
        for topic in self._retained:
            if (payload := self.retained(topic)) and any(matches(each, topic) for each in filters):
                link.inbound.append(Message(topic, payload, True))

    def attach(self, link):
        if link.identity in self.links:
            self.detach(self.links[link.identity], send_will=True)
        self.links[link.identity] = link

    def detach(self, link, send_will):
        if self.links.get(link.identity) is link:
            del self.links[link.identity]
            link.closed = True
            if send_will and link.will:
                self.publish(*link.will, retain=True)

    def deliver(self):
        for link in list(self.links.values()):
            link.carry()


class Link:
    """One network connection between a client and the broker."""

    def __init__(self, broker, identity, will):
        self.broker, self.identity, self.will = broker, identity, will
        self.filters, self.inbound, self.outbound = [], deque(), deque()
        self.closed = False
        broker.attach(self)

    def carry(self):
        while self.outbound and not self.closed:
            action, *arguments = self.outbound.popleft()
            action(*arguments)


class VirtualConnection:
    """A head's `Connection`."""

    has_mqtt5, oversized = True, 0

    def __init__(self, broker, identity, will):
        self._broker, self._identity, self._will = broker, identity, will
        self._link, self._events = None, []

    @property
    def up(self):
        return self._link is not None

    @property
    def busy(self):
        return not self.up

    @property
    def flushed(self):
        return not (self._link and self._link.outbound)

    def publish(self, topic, payload, retain=True, expiry_seconds=0):
        if self._link:
            self._link.outbound.append((self._broker.publish, topic, payload, retain, expiry_seconds))

    def subscribe(self, filters):
        if self._link:
            self._link.outbound.append((self._broker.subscribe, self._link, list(filters)))

    def take_events(self):
        events, self._events = self._events, []
        return events

    def maintain(self):
        if self._link is None and self._broker.running:
            self._link = Link(self._broker, self._identity, self._will and self._will())
            self._events.append(Connected())

    def receive(self):
        if self._link:
            self._events += self._link.inbound
            self._link.inbound.clear()
            if self._link.closed:
                self.drop("it closed the connection")

    def explain_failure(self):
        return "The broker is not running."

    def drop(self, reason):
        if self._link:
            self._broker.detach(self._link, send_will=True)
            self._link = None
            self._events.append(Disconnected())

    def close(self):
        if self._link:
            self._broker.detach(self._link, send_will=not self.flushed)
            self._link = None


class VirtualNetwork:
    """A head's `Broker`: its way to the virtual broker."""

    def __init__(self, broker):
        self._broker, self._connections = broker, []

    def __str__(self):
        return "the virtual broker"

    def connect(self, identity, will=None):
        self._connections.append(VirtualConnection(self._broker, identity, will))
        return self._connections[-1]

    def exchange(self, seconds):
        self._broker.deliver()
        for connection in self._connections:
            connection.receive()
        self._broker.clock.sleep(seconds)
        return False

    def interrupt(self):
        pass

    def close(self):
        for connection in self._connections:
            connection.close()
