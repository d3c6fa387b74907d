"""Numbering decisions, and keeping each change of one until the broker has it."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from motefuse.codes import ALARM, DECISION_NAMES, UNKNOWN
from motefuse.head.decisions.alarm_history import Episodes
from motefuse.head.decisions.payload import write_decision
from motefuse.head.detection.cluster import Cores
from motefuse.head.detection.detector import Verdict
from motefuse.head.storage.state_db import Alarm, Change, ClusterState, Store

MOST_UNDELIVERED = 100_000  # then the oldest go
_RESERVED_SEQS = 1000  # at each save, so that heartbeats need no write

_log = logging.getLogger(__name__)


class Journal:
    def __init__(
        self, store: Store, cores: Cores, episodes: Episodes, clusters: Sequence[str], head_name: str
    ) -> None:
        self.dropped = 0
        self._store, self._cores, self._episodes, self._names = store, cores, episodes, clusters
        self._head_name = head_name
        saved = [store.clusters.get(name, store.new_cluster) for name in clusters]
        for cluster, state in enumerate(saved):
            cores.running[cluster].head.restore(cluster, state.alarm, state.channels)
        self._seqs = [state.seq_ceiling for state in saved]
        self._ceilings = list(self._seqs)
        self._decisions = [ALARM if state.alarm else UNKNOWN for state in saved]
        self._positions = {name: position for position, name in enumerate(clusters)}
        self._undelivered = deque(change for change in store.undelivered if change.cluster in self._positions)

    def record(self, verdicts: Sequence[Verdict], parting: bool = False) -> list[tuple[bytes, bool]]:
        """Each one's payload and whether it is a change, once those are on disk. `parting` is no change."""
        written, changes, stale = [], [], set()
        alarms: list[tuple[str, Alarm]] = []
        for verdict in verdicts:
            cluster = verdict.cluster
            self._seqs[cluster] += 1
            bundle = self._cores.running[cluster].bundle
            payload = write_decision(bundle, self._head_name, verdict, self._seqs[cluster])
            if changed := not parting and verdict.decision != self._decisions[cluster]:
                self._decisions[cluster] = verdict.decision
                changes.append(Change(self._names[cluster], self._seqs[cluster], payload))
                alarms += self._episodes.follow(verdict)
            if changed or self._seqs[cluster] > self._ceilings[cluster]:
                stale.add(cluster)
            written.append((payload, changed))
        if stale:
            self.save(stale, changes, alarms)
        for change in changes:
            decision = DECISION_NAMES[self._decisions[self._positions[change.cluster]]]
            _log.info("Cluster %s is %s (seq %d).", change.cluster, decision, change.seq)
        self._undelivered += changes
        if (excess := len(self._undelivered) - MOST_UNDELIVERED) > 0:
            if not self.dropped:
                _log.error(
                    "Over %d changes of decision are undelivered, so the oldest are dropped.",
                    MOST_UNDELIVERED,
                )
            self.dropped += excess
            self._store.forget([self._undelivered.popleft() for _ in range(excess)])
        return written

    def save(
        self,
        clusters: Iterable[int],
        changes: Iterable[Change] = (),
        alarms: Iterable[tuple[str, Alarm]] = (),
    ) -> None:
        states = []
        for cluster in clusters:
            self._ceilings[cluster] = self._seqs[cluster] + _RESERVED_SEQS
            lasting = self._cores.running[cluster].head.lasting(cluster)
            state = ClusterState(self._ceilings[cluster], self._decisions[cluster] == ALARM, lasting)
            states.append((self._names[cluster], state))
        self._store.save(states, changes, alarms)

    def undelivered(self) -> list[tuple[int, bytes]]:
        """Each one's cluster and payload, oldest first."""
        return [(self._positions[change.cluster], change.payload) for change in self._undelivered]

    def confirm(self, delivered: Callable[[int], bool]) -> None:
        """Forget the oldest changes, for as long as the broker has everything of their clusters'."""
        taken = []
        while self._undelivered and delivered(self._positions[self._undelivered[0].cluster]):
            taken.append(self._undelivered.popleft())
        if taken:
            self._store.forget(taken)
