"""The world with a LoRaWAN network in it. A run goes on until every node has joined and has its rules."""

import msgspec

from motefuse.rules import node_rules
from simulation.lorawan.board import RadioBoard
from simulation.lorawan.faults import RadioFaults
from simulation.lorawan.network import Network
from simulation.scenario import FIRST_EVENT_TICKS, Fault
from simulation.sites import BOARDS
from simulation.world import World

MOST_WAITING_TICKS = 1000  # after the scenario's last fault, for joins and rules


class RadioWorld(World):
    def __init__(self, scenario, folder):
        super().__init__(scenario, folder)
        self.network = Network(self, self.other_broker or self.broker)
        self.faults = RadioFaults(self)
        self.radios = []  # the boards on LoRaWAN
        self.slot_ticks = max(self.site.node_link(name).slot_ticks for name in self.design.on_lorawan)
        self.accepting_times = []  # each tick at which the head was asking a node to accept a level
        self.unsettled = []  # what the run was still waiting for at its end

    @property
    def settle_seconds(self):
        """Two heartbeats, as one set of rules may have to wait for the other, and a sleeping node's pause."""
        return (2 * (self.site.heartbeat_ticks + self.slot_ticks) + 12) * self.design.period_seconds

    def add_board(self, name):
        if name not in self.design.on_lorawan:
            return super().add_board(name)
        rules = node_rules(self.site, self.head.bundle.network.rules)[name]
        board = RadioBoard(name, self.site, self.broker, self.random, self._read, self.network, rules)
        for boards in self.hosts, self.boards, self.radios:
            boards.append(board)
        return board

    def run(self):
        scenario, period_seconds = self.scenario, self.design.period_seconds
        self.head.start()
        for name in BOARDS:
            self.at(self.random.uniform(0, period_seconds), self.add_board(name).start)
        self._every(period_seconds, self._watch)
        for fault in scenario.faults:
            self.at(fault.start, self.faults.begin, fault)
        self._run_until(max(one.end for one in (*scenario.events, *scenario.faults)))
        busy_at, limit = self.clock.now, self.clock.now + MOST_WAITING_TICKS * period_seconds
        while self.clock.now < min(
            max(busy_at, self.faults.last_end()) + self.settle_seconds + 6 * period_seconds, limit
        ):
            self._run_until(self.clock.now + period_seconds)
            self.unsettled = list(self._awaited())
            if self.unsettled:
                busy_at = self.clock.now
        self.head.stop()

    def _awaited(self):
        if not self.head.is_on:
            yield "the head to start"
            return
        cluster = self.head.cluster
        if cluster.paused():
            yield "the end of a pause"
        if cluster.staging:
            yield "the switch to the staged bundle"
        for board in self.radios:
            if not board.is_joined:
                yield f"{board.name} to join"
            if board.stored_rules != msgspec.json.encode(
                cluster.running.batch.replayer.node_rules[board.name]
            ):
                yield f"{board.name} to have the running rules alone"

    def _watch(self):
        """The wait for a join has no fixed length, so it is noted as a fault for as long as it lasts."""
        now, period_seconds = self.clock.now, self.design.period_seconds
        for board in self.radios:
            if not board.is_joined and now > (FIRST_EVENT_TICKS - 3) * period_seconds:
                self.faults.happened.append(Fault(now, now + period_seconds, "not joined", board.name))
        if self.head.is_on and self.head.cluster.accepting:
            self.accepting_times.append(now)
