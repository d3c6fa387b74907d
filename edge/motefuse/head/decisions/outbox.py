"""Numbering decisions, and keeping each change of decision on the disk until the broker has it."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from motefuse.codes import ALARM, DECISION_NAMES, UNKNOWN
from motefuse.head.clock import Clock
from motefuse.head.decisions.alarm_history import AlarmHistory
from motefuse.head.decisions.payload import write_decision
from motefuse.head.detection.cluster import Cluster
from motefuse.head.detection.cluster_group import ClusterGroup
from motefuse.head.events import Decided
from motefuse.head.storage.alarm import Alarm
from motefuse.head.storage.state_db import Change, ClusterState, StateDb

MOST_UNDELIVERED = 100_000  # after that, the oldest are dropped
_RESERVED_SEQS = 1000  # at each save, so that heartbeats need no write

_log = logging.getLogger(__name__)


class Numbered(NamedTuple):
    """A decision that is ready to publish."""

    cluster: Cluster
    decision: int
    payload: bytes
    changed: bool


@dataclass
class _Progress:
    decision: int  # the last one that was numbered
    seq: int
    seq_ceiling: int  # the highest that may be used before the next save


class Outbox:
    def __init__(
        self, state: StateDb, clusters: ClusterGroup, alarms: AlarmHistory, head_name: str, clock: Clock
    ) -> None:
        self.dropped = 0
        self._state, self._clusters, self._alarms = state, clusters, alarms
        self._head_name, self._clock = head_name, clock
        # If the old count is lost, the time in milliseconds is above any that it could have reached.
        new = ClusterState(seq_ceiling=int(clock.time() * 1000) if state.was_lost else 0)
        self._progress = {}
        for cluster in clusters:
            saved = state.clusters.get(cluster.name, new)
            self._progress[cluster] = _Progress(
                ALARM if saved.alarm else UNKNOWN, saved.seq_ceiling, saved.seq_ceiling
            )
        self._undelivered = deque(
            change for change in state.undelivered if change.cluster in clusters.by_name
        )

    def decision(self, cluster: Cluster) -> int:
        """The last one that was numbered. The detector may be ahead of it."""
        return self._progress[cluster].decision

    def skip_seqs(self, cluster: Cluster) -> None:
        """Go on above any `seq` that an earlier head, whose count is lost, could have reached."""
        progress = self._progress[cluster]
        progress.seq = max(progress.seq, int(self._clock.time() * 1000))

    def record(self, decisions: Sequence[Decided], parting: bool = False) -> list[Numbered]:
        """Number these, and write the changes among them in one transaction. A `parting` one is no change."""
        numbered, changes, alarms, unsaved = [], [], [], []
        for cluster, verdict in ((one.cluster, one.verdict) for one in decisions):
            progress = self._progress[cluster]
            progress.seq += 1
            payload = write_decision(
                cluster.bundle, self._head_name, verdict, progress.seq, self._clock.time()
            )
            if changed := not parting and verdict.decision != progress.decision:
                progress.decision = verdict.decision
                changes.append(Change(cluster.name, progress.seq, payload))
                if alarm := self._alarms.follow(cluster, verdict):
                    alarms.append((cluster.name, alarm))
                _log.info(
                    "Cluster %s is %s (seq %d).", cluster.name, DECISION_NAMES[verdict.decision], progress.seq
                )
            if changed or progress.seq > progress.seq_ceiling:
                unsaved.append(cluster)
            numbered.append(Numbered(cluster, verdict.decision, payload, changed))
        if unsaved:
            self.save(dict.fromkeys(unsaved), changes, alarms)
        self._undelivered += changes
        self._drop_excess()
        return numbered

    def save(
        self,
        clusters: Iterable[Cluster],
        changes: Iterable[Change] = (),
        alarms: Iterable[tuple[str, Alarm]] = (),
    ) -> bool:
        """Write these clusters' states to the disk. Returns whether that worked."""
        states = []
        for cluster in clusters:
            progress = self._progress[cluster]
            progress.seq_ceiling = progress.seq + _RESERVED_SEQS
            channels = cluster.running.channel_states()
            states.append(
                (
                    cluster.name,
                    ClusterState(
                        progress.seq_ceiling,
                        progress.decision == ALARM,
                        channels,
                        cluster.history_state(),
                        self._clock.time(),
                        cluster.lookout,
                    ),
                )
            )
        return self._state.save(states, changes, alarms)

    def undelivered(self) -> list[tuple[Cluster, bytes]]:
        """Each change's cluster and payload, oldest first."""
        return [(self._clusters.by_name[change.cluster], change.payload) for change in self._undelivered]

    def remove_delivered(self, is_delivered: Callable[[Cluster], bool]) -> None:
        """Remove the changes that the broker has acknowledged from the outbox."""
        names = {change.cluster for change in self._undelivered}
        if delivered := {name for name in names if is_delivered(self._clusters.by_name[name])}:
            self._state.forget([change for change in self._undelivered if change.cluster in delivered])
            self._undelivered = deque(
                change for change in self._undelivered if change.cluster not in delivered
            )

    def _drop_excess(self) -> None:
        if (excess := len(self._undelivered) - MOST_UNDELIVERED) <= 0:
            return
        if not self.dropped:
            _log.error(
                "Over %d changes of decision are undelivered, so the oldest are dropped.", MOST_UNDELIVERED
            )
        self.dropped += excess
        self._state.forget([self._undelivered.popleft() for _ in range(excess)])
