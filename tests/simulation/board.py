"""A board in virtual time: the real node, put together as `motefuse_node.board` does it."""

import math
import sys
from functools import partial
from types import ModuleType
from unittest.mock import patch

from motefuse.mqtt import topics
from motefuse_node.config import Config
from motefuse_node.loop import Loop
from motefuse_node.mqtt.transport import MqttTransport
from motefuse_node.node import Node
from motefuse_node.persistence import Persistence
from motefuse_node.update import switch
from motefuse_node.update.updater import Updater
from simulation.disks import Flash, Fuse
from simulation.links import Route
from simulation.node_client import VirtualClient
from simulation.sites import CLUSTER
from simulation.updates.bench import Restart
from simulation.updates.file_system import FileSystem, release
from simulation.updates.workstation import sealer_of

with patch.dict(sys.modules, machine=ModuleType("machine")):
    from motefuse_node.sleep import schedule as sleep

# At the simulation's short period a board would sleep lightly, and deep sleep has more that can go wrong.
sleep.deep_sleep_pays = lambda period_ms, channels: True

LATENCY_SECONDS = 0.004
STORING_SECONDS = 3.1  # a node waits 2 s for a receipt before it writes to its flash, and steps once a second


class _DeepSleep(BaseException):
    pass


class Machine:
    """MicroPython's `machine` and `time`, from one boot to the next."""

    DEEPSLEEP_RESET = 4

    def __init__(self, clock, rate, rtc_memory=b""):
        self.slept_ms = 0  # in this step
        self.rtc_memory = rtc_memory
        self._clock, self._rate, self._booted_at = clock, rate, clock.now

    def ticks_ms(self):
        return int((self._clock.now - self._booted_at) * self._rate * 1000) + self.slept_ms

    def ticks_diff(self, later, earlier):
        return later - earlier

    def reset_cause(self):
        return self.DEEPSLEEP_RESET if self.rtc_memory else 1

    def RTC(self):
        return self

    def memory(self, content=None):
        self.rtc_memory = content or self.rtc_memory
        return self.rtc_memory

    def lightsleep(self, duration_ms):
        self.slept_ms += duration_ms

    sleep_ms = lightsleep

    def deepsleep(self, duration_ms):
        self.slept_ms += duration_ms
        raise _DeepSleep


class Board:
    def __init__(self, name, site, broker, random, read, on_restart=None):
        """`read(channel)` gives a sensor's reading now. Only a board with `on_restart` takes updates."""
        self.name, self.wake_at = name, math.inf
        self.route, self.fuse = Route(self._on_mail), Fuse()
        self.readings = []  # all that it took under rules: the time, the channel and the reading
        self.uploads = []  # all that it sent
        self.lives = []  # when each time with power began and ended
        self.firmware, self.updater, self._on_restart = FileSystem(release(0), self.fuse), None, on_restart
        self._site, self._broker, self._clock, self._random = site, broker, broker.clock, random
        self._flash, self._rate = Flash(self.fuse), random.uniform(0.9995, 1.0005)
        channels = [channel for channel in site.channels if site.channels[channel].node == name]
        self._sensors = {channel: partial(self._read, read, channel) for channel in channels}
        self._config = Config(
            name,
            CLUSTER,
            keepalive_seconds=(site.heartbeat_ticks + 1) * site.period_seconds,
            raw_topics={channel: topics.reading(CLUSTER, channel) for channel in channels},
            takes_updates=bool(on_restart),
        )
        self._node, self._rtc_memory, self._asleep = None, b"", False

    @property
    def is_on(self):
        return self.wake_at < math.inf

    def start(self):
        self.wake_at = self._clock.now
        self.lives.append([self._clock.now, math.inf])

    def lose_power(self):
        self._broker.deliver()
        self._broker.sever(self.route)
        self.wake_at, self._node, self._rtc_memory, self.fuse.steps_left = math.inf, None, b"", None
        self.lives[-1][1], self.updater = self._clock.now, None

    def step(self):
        if self._node is None:
            self._boot()
        sleep.machine = machine = self._machine
        machine.slept_ms = 0
        try:
            self._serve()
            self._loop.step()
        except _DeepSleep:
            self._node, self._rtc_memory = None, machine.rtc_memory
        except Restart:
            self._on_restart(self)
            return
        self._asleep = machine.slept_ms > 0
        wake_at = self._after(machine.slept_ms) if self._asleep else self._next_step_at()
        self.wake_at = max(wake_at, self._clock.now + 0.001)

    def _serve(self):
        self._transport.serve(0)

    def _next_step_at(self):
        if self._schedule or self.updater or (self._node.awaits_receipt() and self._is_just_after_tick()):
            return min(self._after(min(self._left_ms, 1000)), self._client.due_at)
        return min(self._after(self._left_ms), self._client.due_at)

    def _build_node(self, period_ms):
        client = VirtualClient(self._config, self._broker, self.route, self._random, self._before_publish)
        self._client, transport = client, MqttTransport(self._config, client, client)
        return transport, Node(transport, self._sensors, self._random.getrandbits(16), period_ms, str)

    def _boot(self):
        on_trial = self.firmware.boot()
        sleep.machine = self._machine = Machine(self._clock, self._rate, self._rtc_memory)
        self._transport, node = self._build_node(round(self._site.period_seconds * 1000))
        self._node = node
        self._persistence, self._schedule = Persistence(node, self._flash), None
        snapshot = sleep.load_snapshot()
        self._persistence.restore(snapshot)
        if self.name in self._site.nodes and self._site.nodes[self.name].sleep:
            self._schedule = sleep.SleepSchedule(
                node, self._transport, self._persistence, self._machine, snapshot, lambda: None
            )
        self._loop = Loop(node, self._machine, self._after_step)
        node.take_update = self._take_update
        node.health = lambda: {"update": self.updater.status()} if self.updater else {}
        if switch.FOLDER in self.firmware.folders:
            self._take_update(b"", on_trial)

    def _take_update(self, message, on_trial=False):
        if self.updater is None:
            sealer = sealer_of(self.name, True, self._random)
            self.updater = Updater(
                self._node, self._transport, sealer, self._machine, self._restart, on_trial
            )
        self.updater.take(message)

    def _restart(self):
        self._persistence.save_now()
        raise Restart

    def _after_step(self, ticked, left_ms):
        self._left_ms = left_ms
        self._persistence.after_step(ticked, left_ms)
        if self.updater:
            if self._schedule:
                self._schedule.stay_awake()
            with self.firmware.mounted():
                if not self.updater.step():
                    self.updater = None
        elif self._schedule:
            self._schedule.after_step(ticked, left_ms)

    def _is_just_after_tick(self):
        """A real board steps every second. Here it does so only where that can matter, to save time."""
        return self._node.period_ms - self._left_ms < STORING_SECONDS * 1000

    def _after(self, duration_ms):
        return self._clock.now + (duration_ms + 0.01) / 1000 / self._rate

    def _read(self, read, channel):
        for time, name, reading in self.readings[-len(self._sensors) :]:
            if (time, name) == (self._clock.now, channel):
                return reading  # during a rename, it is read under both names
        reading = read(channel)
        if self._node.channels:
            self.readings.append((self._clock.now, channel, reading))
        return reading

    def _before_publish(self, topic, payload):
        self.fuse.step()
        if topic == topics.upload(CLUSTER, self.name):
            self.uploads.append(payload)

    def _on_mail(self):
        if self.is_on and not self._asleep:
            self.wake_at = min(self.wake_at, self._clock.now + LATENCY_SECONDS)
