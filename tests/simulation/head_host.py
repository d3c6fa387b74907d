"""The machine that runs the head. The process can be stopped, killed or frozen, and the clock can jump."""

import math

from motefuse.head.control.start_plan import plan_start
from motefuse.head.daemon import Daemon
from motefuse.head.parts import Parts, Resources
from motefuse.head.storage.recordings_db import RecordingsDb
from motefuse.head.storage.state_db import StateDb
from motefuse.head.tick_loop import TickLoop
from motefuse.mqtt import topics
from simulation.disks import Disk, Fuse
from simulation.head import AtOnce
from simulation.head_network import VirtualNetwork
from simulation.links import Route
from simulation.sites import CLUSTER

LATENCY_SECONDS = 0.003
# Between steps when no packet comes: while connected, while it cannot connect, and while it connects.
_IDLE_TICKS, _CUT_OFF_TICKS, _BUSY_SECONDS = 0.5, 0.2, 2.0


class HostClock:
    """A wait passes on this clock alone, as the rest of the world cannot run during a step."""

    def __init__(self, clock):
        self._clock, self._slept_seconds = clock, 0.0
        self._offsets = [(0.0, clock.wall_offset)]  # each with the true time from which it held

    def monotonic(self):
        return self._clock.now + self._slept_seconds

    def time(self):
        return self._clock.now + self._offsets[-1][1]

    def sleep(self, seconds):
        self._slept_seconds += seconds

    def jump(self, seconds):
        self._offsets.append((self._clock.now, self._offsets[-1][1] + seconds))

    def true_time(self, shown):
        """When the wall clock showed this. Each jump is longer than a run, so there is one answer."""
        return min((shown - offset for _, offset in self._offsets), key=abs)


class HeadHost:
    name = "head"

    def __init__(self, bundle, broker, folder, other_broker=None):
        """`other_broker` is a LoRaWAN network server's. The same route leads to both."""
        self.bundle = bundle  # on the command line
        self.wake_at = math.inf
        self.route, self.fuse, self.clock = Route(self._on_mail), Fuse(), HostClock(broker.clock)
        self.disk = Disk(self.fuse)
        self.decisions = []  # each payload that the head tried to publish
        self._broker, self._other_broker, self._folder = broker, other_broker, folder
        self._daemon, self._frozen_until = None, 0.0

    @property
    def is_on(self):
        return self._daemon is not None

    @property
    def cluster(self):
        return self._daemon.parts.clusters.by_name[CLUSTER]

    @property
    def running(self):
        return self.cluster.bundle

    def start(self):
        with self.disk.mounted():
            self._state = state = StateDb(self._folder)
            recordings = RecordingsDb(self._folder, 1 << 24, self.clock)
        resources = Resources("pi", self.clock, state, recordings, AtOnce())
        parts = Parts(resources, {CLUSTER: plan_start(CLUSTER, self.bundle, state, {})})
        other = self._other_broker and VirtualNetwork(
            self._other_broker, self.route, self.clock, self._before_publish
        )
        self._network = VirtualNetwork(self._broker, self.route, self.clock, self._before_publish, other)
        self._daemon, self._loop = Daemon(parts, self._network), None
        self.wake_at, self._frozen_until = self._broker.clock.now, 0.0

    def stop(self):
        self.fuse.steps_left = None
        self._daemon.close()
        self._end()

    def kill(self):
        for connection in self._daemon.connections:
            connection.drop("the process was killed")
        self._daemon.servers.drop("the process was killed")
        self._end()

    def lose_power(self):
        for broker in filter(None, [self._broker, self._other_broker]):
            broker.deliver()
            broker.sever(self.route)
        self._end()

    def freeze(self, seconds):
        self.wake_at = self._frozen_until = max(self._frozen_until, self._broker.clock.now + seconds)

    def step(self):
        daemon, now = self._daemon, self._broker.clock.now
        self.wake_at = math.inf
        daemon.listen(0)
        connected = all(connection.up for connection in daemon.connections)
        if self._loop:
            self._loop.tick_if_due()
        elif connected:  # as `Daemon.start` waits for
            self._loop = TickLoop(daemon)
        if connected:
            wait_seconds = _IDLE_TICKS * daemon.period_seconds
        elif self._broker.running and self.route.is_open:
            wait_seconds = _BUSY_SECONDS
        else:
            wait_seconds = _CUT_OFF_TICKS * daemon.period_seconds
        if self._loop:
            wait_seconds = min(wait_seconds, max(0.0, self._loop.next_tick - self.clock.monotonic()) + 1e-6)
        self.wake_at = min(self.wake_at, now + wait_seconds)

    def _end(self):
        self._state.close()
        self._daemon, self.wake_at, self.fuse.steps_left = None, math.inf, None

    def _before_publish(self, topic, payload):
        if topic == topics.decision(CLUSTER):
            self.decisions.append(payload)
        self.fuse.step()

    def _on_mail(self):
        if self.is_on:
            self.wake_at = max(
                self._frozen_until, min(self.wake_at, self._broker.clock.now + LATENCY_SECONDS)
            )
