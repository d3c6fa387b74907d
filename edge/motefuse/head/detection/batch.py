"""One bundle's engine, which ticks all the clusters that use the bundle together.

Each cluster has a slot, which is its position in the batch's arrays. `Detector` is the view of one slot.
"""

import numpy as np

from motefuse.arrays import Ints
from motefuse.bundle import Bundle
from motefuse.codes import CLEAR, LOST, SILENT, UNKNOWN
from motefuse.drift import Drift
from motefuse.engine import Engine, Outcome
from motefuse.head.detection.bare_readings import BareReadings
from motefuse.head.detection.late_alarms import Replayer
from motefuse_node.rule.word import TRIPPED


class Batch:
    def __init__(self, bundle: Bundle, slots: int) -> None:
        """This is slow, because it compiles the kernels. It is safe in another thread."""
        network, site = bundle.network, bundle.network.site
        self.bundle = bundle
        self.names = list(site.channels)
        self.replayer = Replayer(bundle)
        self.positions, self.layouts = self.replayer.positions, self.replayer.layouts
        self.timeouts = {node: site.node_timeout_ticks(node) for node in self.layouts}
        self.engine = Engine(network, slots)
        self.bare_readings = BareReadings(network, slots)
        self.drift = Drift(network.habits, slots) if network.habits else None
        self.ticks = 0

        # The inputs that wait for the next tick.
        self.arrived = np.full((1, slots, len(self.names)), SILENT, np.int32)
        self.arrived_cells = self.arrived.reshape(
            -1
        ).data  # a memoryview sets one cell faster than numpy does
        self.paused = np.zeros(self.arrived.shape[1:], np.bool_)

        # The results of the last tick.
        self.decisions = bytearray([UNKNOWN] * slots)
        self.probability = np.zeros((1, slots), np.int32)
        self.class_probabilities = np.zeros((1, slots, 0), np.int32)

        self._held = np.zeros(self.arrived.shape[1:], np.int32)
        self._known = self.engine.known()
        self._drifted: set[int] = set()
        # With neither a model nor a limit, nothing could have raised an alarm.
        self._can_clear = network.is_trained or any(rule.has_limits for rule in network.rules)
        self.never_clear = np.zeros(slots, np.bool_)
        self._compile(slots)

    def tick(self) -> tuple[Outcome, list[int]]:
        """Also returns the slots in which the decision or any word changed, or all of them on a heartbeat."""
        self.bare_readings.sample(self.arrived)
        outcome = self.engine.advance(self.arrived)
        if not self._can_clear:
            outcome.decisions[outcome.decisions == CLEAR] = UNKNOWN
        outcome.decisions[(outcome.decisions == CLEAR) & self.never_clear] = UNKNOWN
        if self.drift:
            self._drifted |= self.drift.advance(outcome.held)
        self.arrived.fill(SILENT)
        self.ticks += 1
        self.probability, self.class_probabilities = outcome.probability, outcome.class_probabilities
        before, self.decisions = self.decisions, bytearray(outcome.decisions)
        held, self._held = self._held, outcome.held[0]
        if self.is_heartbeat:
            return outcome, list(range(len(before)))
        changed = (held != self._held).any(axis=1) | (np.frombuffer(before, np.int8) != outcome.decisions[0])
        return outcome, np.flatnonzero(changed).tolist()

    @property
    def is_heartbeat(self) -> bool:
        """Whether the last tick was one in which every decision is published."""
        return self.ticks % self.bundle.network.site.heartbeat_ticks == 0

    def lose_inputs(self) -> None:
        """Call this when messages may have been missed, so that silence no longer means no change."""
        self.arrived[:] = without_source(self.arrived)
        self.bare_readings.expire()

    def take_changed_slots(self) -> set[int]:
        """The slots whose missing or drifted channels have changed since the last call."""
        known, self._known = self._known, self.engine.known()
        drifted, self._drifted = self._drifted, set()
        return drifted.union(np.flatnonzero((known != self._known).any(axis=1)).tolist())

    def _compile(self, slots: int) -> None:
        """Compiling takes seconds on a first run, and a connected head could not spare them."""
        network = self.bundle.network
        self.bare_readings.sample(self.arrived)
        held = Engine(network, slots).advance(self.arrived).held
        if network.habits:
            Drift(network.habits, slots).advance(held)


def without_source(arrived: Ints) -> Ints:
    """What remains of some inputs once their source is gone. Its last report may have tripped a limit."""
    return np.where(arrived > LOST, arrived & TRIPPED, LOST)
