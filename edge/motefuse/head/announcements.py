"""What the head publishes apart from decisions: rules, upload signals, statuses, discovery and answers."""

import contextlib
import logging
from collections.abc import Iterable

import msgspec

from motefuse.head.cluster_status import cluster_status
from motefuse.head.detection.cluster import Cluster
from motefuse.head.events import NodeStatusHeard, ReceiptDue
from motefuse.head.parts import Parts
from motefuse.head.refresh import LIFE_SECONDS
from motefuse.head.requests import Answer
from motefuse.head.values.publisher import ValuesPublisher
from motefuse.mqtt import topics
from motefuse.mqtt.interface import Connection
from motefuse.site.schema import Site
from motefuse_node.config import ONLINE, record_topic

_log = logging.getLogger(__name__)


class _Trial(msgspec.Struct):
    boot: int


class _StatusOnTrial(msgspec.Struct):
    update: _Trial


class Announcer:
    def __init__(self, parts: Parts, connection: Connection) -> None:
        self.drifted: dict[Cluster, dict[str, str]] = {}  # the channels, as in the last status
        self.values = ValuesPublisher(parts.values, parts.clusters, connection, parts.resources.clock)
        self._parts, self._connection = parts, connection
        self._discovered: dict[Cluster, Site] = {}  # as Home Assistant was last told
        self._last_statuses: dict[Cluster, bytes] = {}
        self._had_missing: dict[Cluster, bool] = {}  # whether the last status listed any channel as missing

    def everything(self) -> None:
        """Publish all retained topics again, for a new connection."""
        clusters = self._parts.clusters
        for cluster in clusters:
            self.rules(cluster)
            self.signal(cluster, self._parts.collector.signal(cluster))
            for node, radio in self._parts.lorawan.nodes(cluster).items():
                if radio.status:
                    self.node_status(cluster, node, radio.status)
        self._last_statuses.clear()
        self.statuses(clusters)
        self.discovery(clusters)
        self.values.take_connected()
        self.presence(ONLINE)

    def presence(self, state: bytes) -> None:
        expiry_seconds = LIFE_SECONDS if state == ONLINE else 0
        self._connection.publish(topics.head_status(self._parts.resources.name), state, True, expiry_seconds)

    def refresh(self, clusters: Iterable[Cluster]) -> None:
        """Publish these clusters' last statuses again, and the head's presence with the first cluster's."""
        for cluster in clusters:
            if cluster in self._last_statuses:
                self._publish_status(cluster)
            if self._parts.resources.home_assistant:
                self.values.renew(cluster)  # its sensors expire, in case the head has died
            if cluster.slot == 0:
                self.presence(ONLINE)

    def rules(self, cluster: Cluster) -> None:
        trace = msgspec.json.encode(self._parts.rollout.trace(cluster))
        self._connection.publish(topics.bundle_trace(cluster.name), trace)
        for node, rules in cluster.node_rules().items():
            self._connection.publish(topics.rules(cluster.name, node), msgspec.json.encode(rules))

    def node_status(self, cluster: Cluster, node: str, payload: bytes) -> None:
        self._connection.publish(topics.node_status(cluster.name, node), payload)

    def receipt(self, due: ReceiptDue) -> None:
        topic = topics.rules(due.cluster.name, due.node)
        self._connection.publish(topic, msgspec.json.encode({"receipt": due.receipt}), retain=False)

    def confirm_trial(self, heard: NodeStatusHeard) -> None:
        """A node keeps the files of an update only once a head has answered a status that they sent."""
        if b'"trial"' in heard.payload:
            with contextlib.suppress(ValueError, RecursionError):
                boot = msgspec.json.decode(heard.payload, type=_StatusOnTrial).update.boot
                self.receipt(ReceiptDue(heard.cluster, heard.node, {"trial": boot}))

    def commands(self, cluster: Cluster) -> None:
        """Tell the nodes that have outputs what is new. A command travels as a receipt does."""
        for node, command in self._parts.outputs.take_commands(cluster):
            payload = msgspec.json.encode({"receipt": command})
            self._connection.publish(topics.rules(cluster.name, node), payload, retain=False)

    def signal(self, cluster: Cluster, signal: bytes) -> None:
        self._connection.publish(record_topic(cluster.name), signal)

    def answer(self, cluster: Cluster, verb: str, answer: Answer) -> None:
        payload = msgspec.json.encode(answer)
        self._connection.publish(topics.answer(cluster.name), payload, retain=False)
        if verb in topics.READER_VERBS:
            self._connection.publish(topics.reader_answer(cluster.name), payload, retain=False)

    def statuses(self, clusters: Iterable[Cluster], always: bool = False) -> None:
        """Publish each of these clusters' statuses, if it has changed or `always` is set."""
        for cluster in clusters:
            status = cluster_status(self._parts, cluster)
            for channel in status.drift.keys() - self.drifted.get(cluster, {}).keys():
                _log.warning("Cluster %s has drifted: %r %s.", cluster.name, channel, status.drift[channel])
            self.drifted[cluster], self._had_missing[cluster] = status.drift, bool(status.missing)
            if (payload := msgspec.json.encode(status)) != self._last_statuses.get(cluster) or always:
                self._last_statuses[cluster] = payload
                self._publish_status(cluster)

    def follow_clears(self, clusters: Iterable[Cluster]) -> None:
        """These have just become `clear`, so their statuses must not go on listing channels as missing."""
        self.statuses(cluster for cluster in clusters if self._had_missing.get(cluster))

    def discovery(self, clusters: Iterable[Cluster]) -> None:
        resources = self._parts.resources
        if (home_assistant := resources.home_assistant) and self._connection.up:
            for cluster in clusters:
                site, earlier = cluster.running.site, self._discovered.get(cluster)
                for config in home_assistant.configs(cluster.name, site, resources.name, earlier):
                    self._connection.publish(home_assistant.topic(cluster.name), config)
                self._discovered[cluster] = site

    def _publish_status(self, cluster: Cluster) -> None:
        self._connection.publish(
            topics.status(cluster.name), self._last_statuses[cluster], True, LIFE_SECONDS
        )
