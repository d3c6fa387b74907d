"""Making a scenario's faults happen, and noting when each really did."""

from simulation.scenario import Fault
from simulation.sites import BOARDS, site_file_bundle
from simulation.updates.workstation import Workstation

OUTAGES = ("restart", "kill", "power cut", "swap", "update")
_ROUTE_COUNTS = {
    "stall": ("stalls_up", "stalls_down"),
    "stall up": ("stalls_up",),
    "stall down": ("stalls_down",),
    "blackout": ("blackouts",),
    "drops": ("drops",),
    "duplicates": ("duplicates",),
}
_FUSE_TICKS = 2  # a crash waits this long for a write or a message to interrupt
_RESTART_SECONDS = 6  # for an update: to exchange the files, and to boot


class Faults:
    def __init__(self, world):
        self.happened = []
        self.updates = []  # each `Workstation`
        self._world, self._clock = world, world.clock
        self._coming = {}  # by host, the crash that its fuse is burning for
        self._site_edits = 0

    def last_end(self):
        if any(one.is_busy for one in self.updates) or any(board.updater for board in self._world.boards):
            return self._clock.now
        return max((fault.end for fault in (*self.happened, *self._coming.values())), default=0.0)

    def begin(self, fault):
        """A fault is left out if its target is down already."""
        world = self._world
        if fault.kind == "apply":
            if world.head.is_on and world.head.running.network.is_trained:
                may_collect = not (world.scenario.has_quiet_end or world.design.lorawan)
                world.operator.apply(world.head.running, may_collect)
                self.happened.append(fault._replace(end=fault.start))
        elif fault.target == "operator":
            world.operator.ask(fault.kind, fault.end - fault.start)
            self.happened.append(fault if fault.kind == "pause" else fault._replace(end=fault.start))
        elif fault.kind == "update":
            self.updates.append(Workstation(world, fault.target))
        elif fault.kind == "site power cut":
            for target in ("broker", "head", *BOARDS):
                seconds = fault.end - fault.start + world.random.uniform(0, 40)
                self._cut_power(Fault(fault.start, fault.start + seconds, "power cut", target))
        elif fault.target == "broker":
            self._stop_broker(fault, world.broker)
        elif fault.kind in _ROUTE_COUNTS:
            self._disturb_route(fault, self._host(fault.target).route)
        elif (host := self._host(fault.target)).is_on and host not in self._coming:
            self._disturb_host(fault, host)

    def crash(self, host):
        fault = self._coming.pop(host)
        now = self._clock.now
        self._take_down(fault._replace(start=now, end=now + fault.end - fault.start), host)

    def restart(self, board):
        """The fault of an update is the time for which its node is down."""
        self._cut_power(Fault(self._clock.now, self._clock.now + _RESTART_SECONDS, "update", board.name))

    def _host(self, name):
        return next(host for host in reversed([self._world.head, *self._world.boards]) if host.name == name)

    def _disturb_host(self, fault, host):
        world = self._world
        if fault.kind in ("kill", "power cut"):
            self._coming[host], host.fuse.steps_left = fault, world.random.randrange(6)
            world.at(
                fault.start + _FUSE_TICKS * world.design.period_seconds, self._crash_if_waiting, host, fault
            )
            return
        if fault.kind in OUTAGES:
            self._take_down(fault, host)
            return
        if fault.kind == "freeze":
            host.freeze(fault.end - fault.start)
        elif fault.kind == "clock jump":
            host.clock.jump(world.random.choice([-1, 1]) * world.random.uniform(1e5, 1e8))
            fault = fault._replace(end=fault.start)
        else:
            twin = world.add_board(host.name, is_twin=True)
            twin.start()
            world.at(fault.end, twin.lose_power)
        self.happened.append(fault)

    def _crash_if_waiting(self, host, fault):
        if self._coming.get(host) is fault:
            self.crash(host)

    def _cut_power(self, fault):
        if fault.target == "broker":
            self._stop_broker(fault, self._world.broker)
        elif (host := self._host(fault.target)).is_on:
            self._coming.pop(host, None)
            self._take_down(fault, host)

    def _take_down(self, fault, host):
        world = self._world
        if host is world.head:
            self.happened = [
                one._replace(end=min(one.end, fault.start)) if one.kind == "freeze" else one
                for one in self.happened
            ]
        self.happened.append(fault)
        if fault.kind == "restart":
            host.stop()
        elif fault.kind == "kill":
            host.kill()
        else:
            host.lose_power()
        if fault.kind == "swap":
            host = world.add_board(host.name)
        if host is world.head and world.design.runs_site_file:
            self._site_edits += 1
            host.bundle = site_file_bundle(world.design, self._site_edits)
        world.at(fault.end, host.start)

    def _stop_broker(self, fault, broker):
        if broker.running:
            self.happened.append(fault)
            if fault.kind == "restart":
                broker.stop()
            else:
                broker.lose_power()
            self._world.at(fault.end, broker.start, self._world.scenario.persistent_broker)

    def _disturb_route(self, fault, route):
        def add(amount):
            for count in _ROUTE_COUNTS[fault.kind]:
                setattr(route, count, getattr(route, count) + amount)
            route.on_mail()

        self.happened.append(fault)
        add(1)
        if fault.kind == "blackout":
            self._world.broker.sever(route)
        self._world.at(fault.end, add, -1)
