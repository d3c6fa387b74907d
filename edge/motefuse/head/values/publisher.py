"""When each cluster's readings are published, and when its nodes are asked for theirs."""

import math
from itertools import islice

import msgspec

from motefuse.head.clock import Clock
from motefuse.head.detection.cluster import Cluster
from motefuse.head.detection.cluster_group import ClusterGroup
from motefuse.head.values.latest import LatestValues
from motefuse.head.values.value import Values
from motefuse.mqtt import topics
from motefuse.mqtt.interface import Connection
from motefuse_node.config import READ_SIGNAL, record_topic

ROUTINE_GAP_SECONDS = 5.0  # the least time between a cluster's messages, and between its calls to nodes
PROMPT_GAP_SECONDS = 0.5  # the same while it is hurried
HURRY_SECONDS = 3.0  # long enough for nodes to answer a `read`
MOST_AT_ONCE = 50  # clusters; this bounds the work of a large head, and keeps its alarms from waiting
_ROUND_SECONDS = 1.0  # between searches for routine news


class ValuesPublisher:
    def __init__(
        self, values: LatestValues, clusters: ClusterGroup, connection: Connection, clock: Clock
    ) -> None:
        self.published: dict[Cluster, Values] = {}  # another thread may read a copy of this
        self._values, self._clusters, self._connection, self._clock = values, clusters, connection, clock
        self._published_at = dict.fromkeys(clusters, -math.inf)
        self._asked_at: dict[Cluster, float] = {}
        self._stale_at: dict[Cluster, float] = {}
        self._hurried_until: dict[Cluster, float] = {}
        self._round_at = -math.inf
        self._has_subscribed = self._has_restored = False

    def take_connected(self) -> None:
        """Call this after subscribing and publishing on a new connection. The broker may have lost all."""
        self._has_subscribed = True
        for cluster in self._clusters:
            self.renew(cluster)
            self.hurry(cluster)

    def renew(self, cluster: Cluster) -> None:
        """Publish the cluster's readings in their turn, even if none is new."""
        self._values.changed[cluster] = None

    def hurry(self, cluster: Cluster) -> None:
        """Publish the cluster's news promptly for a little while."""
        self._hurried_until[cluster] = self._clock.monotonic() + HURRY_SECONDS

    def ask_nodes(self, cluster: Cluster) -> None:
        """Nodes that have just been asked are not asked again."""
        self.hurry(cluster)
        now = self._clock.monotonic()
        if now - self._asked_at.get(cluster, -math.inf) >= ROUTINE_GAP_SECONDS:
            self._asked_at[cluster] = now
            self._connection.publish(record_topic(cluster.name), READ_SIGNAL, retain=False)

    def publish_due(self, now: float) -> None:
        """Call this often. `now` is on the monotonic clock."""
        if not self._has_restored:
            # What an earlier run left at the broker comes before the acknowledgements, and must not be lost.
            self._has_restored = self._has_subscribed and self._connection.up and self._connection.flushed
            if not self._has_restored:
                return
        changed = self._values.changed
        if self._hurried_until:
            self._publish([one for one in self._hurried_until if one in changed], PROMPT_GAP_SECONDS, now)
        if now >= self._round_at:
            self._round_at = now + _ROUND_SECONDS
            self._hurried_until = {one: until for one, until in self._hurried_until.items() if until > now}
            changed |= {one: None for one, stale_at in self._stale_at.items() if stale_at <= now}
            self._publish(list(changed), ROUTINE_GAP_SECONDS, now)

    def _publish(self, clusters: list[Cluster], gap_seconds: float, now: float) -> None:
        due = (cluster for cluster in clusters if now - self._published_at[cluster] >= gap_seconds)
        with self._connection.one_send():
            for cluster in islice(due, MOST_AT_ONCE):
                del self._values.changed[cluster]
                self.published[cluster] = values = self._values.latest(cluster)
                self._published_at[cluster] = now
                self._stale_at[cluster] = self._values.next_stale_at(cluster, now)
                self._connection.publish(topics.values(cluster.name), msgspec.json.encode(values))
