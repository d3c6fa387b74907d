"""The network between a host and the broker, and the TCP connections that cross it."""

import math
from collections import deque

from motefuse.mqtt.interface import Message

ACKNOWLEDGED, CLOSED = "acknowledged", "closed"


class Route:
    """One host's path to the broker. Each fault is a count, because faults can overlap."""

    def __init__(self, on_mail=lambda: None):
        self.on_mail = on_mail  # wakes the host
        self.stalls_up = self.stalls_down = 0  # packets wait, in order
        self.blackouts = 0  # packets vanish
        self.drops = self.duplicates = 0  # by the broker, of messages for this host
        self.delivered = []  # each message that the host has read: when, when it was published, and itself

    @property
    def is_open(self):
        return not (self.stalls_up or self.stalls_down or self.blackouts)


class Link:
    """One connection. Either end can give it up without the other knowing, which leaves it half open."""

    def __init__(self, broker, route, identity, will, keepalive_seconds):
        self.broker, self.route, self.identity, self.will = broker, route, identity, will
        self.keepalive_seconds = keepalive_seconds
        self.filters, self.inbound, self.outbound = [], deque(), deque()
        self.closed = False  # by the broker
        self.severed = False  # nothing will cross it again
        self.unanswered = 0
        self.sent_at = self.heard_at = self._waiting_since = broker.clock.now
        broker.attach(self)

    def send(self, action, *arguments):
        """Send a packet, which makes the broker call `action` and then acknowledge it."""
        self.sent_at = self.broker.clock.now
        if not self.unanswered:
            self._waiting_since = self.sent_at
        self.unanswered += 1
        self.outbound.append((action, arguments))

    def ping(self):
        self.send(lambda: None)

    def hang_up(self, send_will):
        """What was sent before can still arrive, as the host's TCP stack goes on trying."""
        self.send(self.broker.detach, self, send_will)

    def overdue_at(self, timeout_seconds):
        """When the client gives up waiting for an acknowledgement that the network is withholding."""
        if self.unanswered and (self.severed or not self.route.is_open or not self.broker.running):
            return self._waiting_since + timeout_seconds
        return math.inf

    def carry(self):
        """Take the client's packets to the broker."""
        if self.severed or self.route.stalls_up or not self.broker.running:
            return
        while self.outbound:
            action, arguments = self.outbound.popleft()
            if self.closed:
                self.reply(CLOSED)
            else:
                self.heard_at = self.broker.clock.now
                action(*arguments)
                self.reply(ACKNOWLEDGED)

    def reply(self, packet):
        if not self.severed:
            self.inbound.append((self.broker.clock.now, packet))
            self.route.on_mail()

    def receive(self):
        """Yield each message that has reached the client, and CLOSED if the broker has hung up."""
        while self.inbound and not (self.severed or self.route.stalls_down):
            sent_at, packet = self.inbound.popleft()
            if packet is ACKNOWLEDGED:
                self.unanswered -= 1
                self._waiting_since = self.broker.clock.now
                continue
            if isinstance(packet, Message):
                self.route.delivered.append((self.broker.clock.now, sent_at, packet))
            yield packet
