"""Running a scenario: the boards, the broker and the head take turns in the order of virtual time."""

import heapq
import itertools
import random
from operator import attrgetter

from motefuse.mqtt import topics
from simulation.board import Board
from simulation.broker import VirtualBroker, VirtualClock
from simulation.disks import Crash
from simulation.faults import Faults
from simulation.head_host import HeadHost
from simulation.operating import Operator
from simulation.sites import BARE, BOARDS, CLUSTER, PERIOD_SECONDS, bundle_of, site_file_bundle, site_of

QUIET_TICKS = 48
_AUTOSAVE_SECONDS = 130
_WAKE_AT = attrgetter("wake_at")


class World:
    def __init__(self, scenario, folder):
        self.scenario, self.design, self.site = scenario, scenario.design, site_of(scenario.design)
        self.random = random.Random(f"world {scenario.seed}")
        self.clock = VirtualClock()
        self.broker = VirtualBroker(self.clock, scenario.seed)
        given = site_file_bundle(self.design, 0) if self.design.runs_site_file else bundle_of(self.design)
        has_other = self.site.lorawan and self.site.lorawan.broker
        self.other_broker = VirtualBroker(self.clock, scenario.seed) if has_other else None
        self.head = HeadHost(given, self.broker, folder, self.other_broker)
        self.operator = Operator(self.design, self.broker, self.head.clock, self.random)
        self.hosts = [self.head]
        self.boards = []  # all that have been wired to the sensors, with the latest last
        self.bare_readings = []  # the time, the channel and the reading
        self.retained_decisions = []  # what a new subscriber would have been given, with the time
        self.faults = Faults(self)
        self._agenda, self._order = [], itertools.count()

    @property
    def settle_seconds(self):
        """How long after a fault all must be well: a heartbeat, and a node's longest pause between tries."""
        return (self.site.heartbeat_ticks + self.site.grace_ticks + 12) * PERIOD_SECONDS

    def at(self, time, action, *arguments):
        heapq.heappush(self._agenda, (time, next(self._order), action, arguments))

    def add_board(self, name, is_twin=False):
        """A twin was flashed with the same name by mistake. It is somewhere else, where all is calm."""
        read, on_restart = (self._noise, None) if is_twin else (self._read, self.faults.restart)
        board = Board(name, self.site, self.broker, self.random, read, on_restart)
        self.hosts.append(board)
        if not is_twin:
            self.boards.append(board)
        return board

    def run(self):
        scenario = self.scenario
        self.head.start()
        for name in BOARDS:
            self.at(self.random.uniform(0, PERIOD_SECONDS), self.add_board(name).start)
        if self.design.runs_site_file:
            self.at(2 * PERIOD_SECONDS, self.operator.push, 0)
        if self.design.has_bare_channel:
            self._every(PERIOD_SECONDS, self._publish_bare_reading)
        self._every(PERIOD_SECONDS / 2, self._watch_broker)
        self._every(_AUTOSAVE_SECONDS, self._autosave)
        for fault in scenario.faults:
            self.at(fault.start, self.faults.begin, fault)
        self._run_until(max(one.end for one in (*scenario.events, *scenario.faults)))
        while self.clock.now < (calm_at := self.faults.last_end() + self.settle_seconds):
            self._run_until(calm_at)
        self._run_until(max(self.clock.now, scenario.events[-1].end + self.settle_seconds) + 60)
        if any(fault.kind == "twin" for fault in scenario.faults):
            # Only a missed heartbeat shows that a twin has gone.
            self._run_until(self.clock.now + self.site.heartbeat_ticks * PERIOD_SECONDS)
        if any(fault.kind == "clock jump" for fault in scenario.faults):
            # A head that restarts with its clock set back can only count a pause again from its start.
            pauses = [fault.end - fault.start for fault in scenario.faults if fault.kind == "pause"]
            self._run_until(self.clock.now + max(pauses, default=0))
        if scenario.has_quiet_end:
            self._run_until(self.clock.now + (self.design.recorder_ticks + QUIET_TICKS) * PERIOD_SECONDS)
        self.head.stop()

    def _run_until(self, end):
        while True:
            host = min(self.hosts, key=_WAKE_AT)
            if (time := min(host.wake_at, self._agenda[0][0])) > end:
                self.clock.now = end
                return
            self.clock.now = time
            if host.wake_at > time:
                _, _, action, arguments = heapq.heappop(self._agenda)
                action(*arguments)
            else:
                try:
                    host.step()
                except Crash:
                    self.faults.crash(host)
            self.broker.deliver()
            if self.other_broker:
                self.other_broker.deliver()

    def _every(self, seconds, action):
        def repeat():
            action()
            self.at(self.clock.now + seconds, repeat)

        self.at(self.random.uniform(0, seconds), repeat)

    def _noise(self, channel):
        """It rounds to no counts, and makes each reading recognisable in an upload."""
        return self.random.uniform(-0.04, 0.04)

    def _read(self, channel):
        for event in self.scenario.events:
            if event.start <= self.clock.now < event.end and channel in event.channels:
                return event.level + self._noise(channel)
        return self._noise(channel)

    def _publish_bare_reading(self):
        self.bare_readings.append((self.clock.now, BARE, reading := self._read(BARE)))
        self.broker.publish(topics.reading(CLUSTER, BARE), f"{reading:.3f}".encode())

    def _watch_broker(self):
        self.broker.drop_silent_clients()
        self.retained_decisions.append((self.clock.now, self.broker.retained(topics.decision(CLUSTER))))

    def _autosave(self):
        if self.broker.running:
            self.broker.save()
