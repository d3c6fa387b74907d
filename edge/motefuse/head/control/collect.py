"""Telling nodes when the head wants their raw readings: while it collects, around alarms, and on request."""

import secrets
import time
from collections.abc import Callable, Sequence

from motefuse.codes import ALARM
from motefuse.head.control.countdown import Countdown
from motefuse.head.detection.cluster import Cores
from motefuse.head.storage.state_db import Collection, Store
from motefuse_node.config import WANTED


class Collector:
    def __init__(self, store: Store, cores: Cores, clusters: Sequence[str]) -> None:
        self.on_signal: Callable[[int, bytes], None] = lambda cluster, signal: None
        self.collections = {
            at: store.collections[name] for at, name in enumerate(clusters) if name in store.collections
        }
        self._store, self._cores, self._names = store, cores, clusters
        period_seconds = cores.bundles[0].network.site.period_seconds
        self._collecting, self._after_alarm = Countdown[int](period_seconds), Countdown[int](period_seconds)
        self._alarmed: set[int] = set()
        self._serials = [""] * len(clusters)
        self._sent: dict[int, bytes] = {}
        for cluster, collection in self.collections.items():
            self._collecting.start(cluster, collection.start, collection.end)
        for cluster, core in enumerate(cores.running):
            self.follow(cluster, core.head.decisions[cluster])

    def signal(self, cluster: int) -> bytes:
        """A node uploads whenever this changes, and goes on doing so while it starts with WANTED."""
        wanted = (
            cluster in self._alarmed
            or cluster in self._after_alarm.ticks
            or cluster in self.collections
            or not self._cores.running[cluster].bundle.network.is_trained
        )
        return (WANTED if wanted else b"off") + self._serials[cluster].encode()

    def collect(self, cluster: int, seconds: float) -> None:
        """Nodes upload what they hold at once, and all that they read for this long."""
        collection = self.collections[cluster] = Collection(now := time.time(), now + seconds)
        self._store.save_collection(self._names[cluster], collection)
        self._collecting.start(cluster, collection.start, collection.end)
        self._serials[cluster] = f" {secrets.token_hex(4)}"
        self._cores.shifted.add(cluster)
        self._send(cluster)

    def follow(self, cluster: int, decision: int) -> None:
        """For each change of decision, or of bundle."""
        site = self._cores.running[cluster].bundle.network.site
        ticks = site.after_alarm_ticks() if site.recorder_ticks or site.nodes else 0
        if decision == ALARM and ticks:
            self._alarmed.add(cluster)
        elif cluster in self._alarmed:
            self._alarmed.remove(cluster)
            self._after_alarm.ticks[cluster] = ticks
        self._send(cluster)

    def tick(self) -> None:
        for cluster in self._collecting.tick():
            del self.collections[cluster]
            self._cores.shifted.add(cluster)
            self._send(cluster)
        for cluster in self._after_alarm.tick():
            self._send(cluster)

    def _send(self, cluster: int) -> None:
        if (signal := self.signal(cluster)) != self._sent.get(cluster):
            self._sent[cluster] = signal
            self.on_signal(cluster, signal)
