"""A clock and an MQTT broker in memory, with the rules of MQTT 5 that motefuse relies on."""

import math
import random
from functools import lru_cache

from paho.mqtt.client import topic_matches_sub

from motefuse.mqtt.interface import Message
from simulation.links import CLOSED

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

    def __init__(self, clock, seed=0):
        self.clock, self.running = clock, True
        self.log = []
        self.links = {}  # by identity
        self._wires = []  # every link that a client may still send on, even if the broker has forgotten it
        self._retained = {}  # by topic: the payload, and when it expires
        self._saved = {}  # the retained messages on its disk
        self._random = random.Random(seed)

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
                for _ in range(self._copies(link.route, retain)):
                    link.reply(Message(topic, payload, False))

    def subscribe(self, link, filters):
        link.filters += filters
        for topic in self._retained:
            if (payload := self.retained(topic)) and any(matches(each, topic) for each in filters):
                link.reply(Message(topic, payload, True))

    def attach(self, link):
        if link.identity in self.links:
            self.detach(self.links[link.identity], send_will=True)
        self.links[link.identity] = link
        self._wires.append(link)

    def detach(self, link, send_will):
        if self.links.get(link.identity) is link:
            del self.links[link.identity]
            link.closed = True
            link.reply(CLOSED)
            self._wires.remove(link)
            if send_will and link.will:
                self.publish(*link.will, retain=True)

    def deliver(self):
        for link in [link for link in self._wires if link.outbound]:
            link.carry()

    def drop_silent_clients(self):
        for link in list(self.links.values()):
            if self.clock.now - link.heard_at > 1.5 * link.keepalive_seconds:
                self.detach(link, send_will=True)

    def sever(self, route):
        """End a route's connections, and tell neither end."""
        for link in self._wires:
            if link.route is route:
                link.severed = True

    def save(self):
        self._saved = dict(self._retained)

    def stop(self):
        for link in list(self.links.values()):
            self.detach(link, send_will=True)
        self.save()
        self.lose_power()

    def lose_power(self):
        """A client learns of it only when it sends to the restarted broker, or tires of waiting."""
        for link in self.links.values():
            link.closed = True
        self.running, self.links, self._retained = False, {}, {}

    def start(self, persistent):
        self.running, self._retained = True, dict(self._saved) if persistent else {}

    def _copies(self, route, retain):
        """A broker whose queue is full drops messages that it has acknowledged. Retained ones get through."""
        if route.drops and not retain and self._random.random() < 0.7:
            return 0
        return 2 if route.duplicates else 1
