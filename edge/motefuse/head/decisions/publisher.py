"""The connections that carry decisions. They make sure that a dead head leaves no `clear` at the broker."""

import math
from collections.abc import Iterable
from functools import partial
from itertools import groupby

from motefuse.codes import CLEAR
from motefuse.head.clock import Clock
from motefuse.head.decisions.outbox import Numbered
from motefuse.head.decisions.payload import life_seconds, write_decision
from motefuse.head.detection.cluster import Cluster
from motefuse.head.detection.cluster_group import ClusterGroup
from motefuse.mqtt import topics
from motefuse.mqtt.interface import Broker, Connection

MOST_WILLS = 16  # with more clusters than this, they share a connection and rely on expiry alone


class Publisher:
    def __init__(self, broker: Broker, clusters: ClusterGroup, head_name: str, clock: Clock) -> None:
        self._head_name, self._clock = head_name, clock
        self.needs_expiry = len(clusters) > MOST_WILLS
        self.connections: dict[Connection, list[Cluster]] = {}  # each with the clusters that it carries
        if self.needs_expiry:
            identity = " ".join(["decisions", head_name, *sorted(clusters.by_name)])
            self.connections[broker.connect(identity)] = list(clusters)
        else:
            for cluster in clusters:
                identity = f"{topics.decision(cluster.name)} {head_name}"
                self.connections[broker.connect(identity, partial(self._will, cluster))] = [cluster]
        self._by_cluster = {cluster: one for one, carried in self.connections.items() for cluster in carried}
        self.refused: set[Cluster] = set()  # the broker has refused a decision of each since its last replay
        self._by_topic = {topics.decision(cluster.name): cluster for cluster in clusters}

    def publish_together(self, decisions: Iterable[Numbered]) -> None:
        for connection, own in groupby(decisions, lambda one: self._by_cluster[one.cluster]):
            with connection.one_send():
                for one in own:
                    self.publish(one)

    def publish(self, numbered: Numbered) -> None:
        """Only a `clear` expires, because an alarm must still reach a subscriber that is away for long."""
        cluster = numbered.cluster
        # Brokers count expiry in whole seconds of their own clock, so it can come a second early.
        expiry_seconds = (
            math.ceil(life_seconds(cluster.running.site)) + 1 if numbered.decision == CLEAR else 0
        )
        self._by_cluster[cluster].publish(
            topics.decision(cluster.name), numbered.payload, True, expiry_seconds
        )

    def replay(self, cluster: Cluster, payload: bytes) -> None:
        """Publish an old change. If it were retained, a new subscriber would take it for the present one."""
        self._by_cluster[cluster].publish(topics.decision(cluster.name), payload, retain=False)

    def take_refusal(self, topic: str) -> None:
        if topic in self._by_topic:
            self.refused.add(self._by_topic[topic])

    def has_delivered(self, cluster: Cluster, echoed: bool) -> bool:
        """Whether the broker has taken all of a cluster's decisions.

        MQTT 3.1.1 acknowledges even a forbidden message, so there the broker must also have `echoed` one.
        """
        connection = self._by_cluster[cluster]
        accepted = cluster not in self.refused and (connection.has_mqtt5 or echoed)
        return connection.up and connection.flushed and accepted

    def _will(self, cluster: Cluster) -> tuple[str, bytes]:
        verdict = cluster.running.parting_verdict()
        payload = write_decision(cluster.bundle, self._head_name, verdict, None, self._clock.time())
        return topics.decision(cluster.name), payload
