"""Passing each MQTT message to the cluster that it is for. A message that cannot be used is counted."""

import logging
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from math import isfinite, nan
from typing import Annotated

import msgspec

from motefuse.head.clock import Clock
from motefuse.head.detection.cluster import Cluster, UnknownNodeError
from motefuse.head.detection.cluster_group import ClusterGroup
from motefuse.head.events import (
    AcceptanceHeard,
    Event,
    NodeStatusHeard,
    ReceiptDue,
    Requested,
    RivalHeard,
    StatusChanged,
    StrangerHeard,
    decided,
)
from motefuse.head.inputs.source_routes import SourceRoutes
from motefuse.head.inputs.third_party import text_reader
from motefuse.head.storage.batch_writer import BatchWriter
from motefuse.head.values.latest import LatestValues
from motefuse.mqtt import topics
from motefuse.readings.reading_text import TextReader
from motefuse.recordings import Upload
from motefuse_node.config import OFFLINE, REPORT, STATUS, UPLOAD

RIVAL = "another head also publishes this cluster's decision; give each head its own clusters"
_OTHER_RULES = "ignored: a report was made under other rules"
_TWINS = "two boards report under this name, so its channels are never clear; flash one as another node"
_FAILED_READ = "it is not a number, so its channel is unknown"
_READINGS = {"alarm": 1.0, "clear": 0.0}  # of a channel that follows another cluster's decision


class _HeardDecision(msgspec.Struct):
    decision: str
    expires: Annotated[datetime, msgspec.Meta(tz=True)]
    head: str
    seq: int | None
    time: Annotated[datetime, msgspec.Meta(tz=True)] | None = None

    def seconds_left(self, now: float) -> float:
        """A clock that is behind the sender's does not lengthen a decision's life."""
        return self.expires.timestamp() - max(now, self.time.timestamp() if self.time else now)


class _UploadHeader(msgspec.Struct):
    names: list[str]
    boot: int
    tick: int  # the node's, in the last row
    age: Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)]  # the ticks since then
    waited: Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)] = 0  # the seconds since the node's latest tick


class _Restart(msgspec.Struct):
    """In a node's first status: its earlier boot, and the last tick that this can have reached."""

    ran_until: tuple[int, Annotated[int, msgspec.Meta(ge=0, lt=1 << 40)]]


_log = logging.getLogger(__name__)
_decode_upload_header = msgspec.json.Decoder(_UploadHeader | list[str]).decode  # firmware 0.1.0 sends a list
_decode_restart = msgspec.json.Decoder(_Restart).decode
_decode_decision = msgspec.json.Decoder(_HeardDecision).decode


class Router:
    def __init__(
        self, clusters: ClusterGroup, writer: BatchWriter, values: LatestValues, head_name: str, clock: Clock
    ) -> None:
        self.reports = 0  # all that arrived, usable or not
        self.faults: Counter[str] = Counter()  # by cause, of which there are a fixed few
        self.unechoed = set(clusters.by_name)  # the clusters whose decision the broker has not sent back yet
        self.filters = dict.fromkeys(topic for name in clusters.by_name for topic in topics.inputs(name))
        self._clusters, self._writer, self._head_name, self._clock = clusters, writer, head_name, clock
        self._values = values
        self._channels = {cluster: cluster.channels() for cluster in clusters}
        self._readers: dict[Cluster, dict[str, TextReader]] = {}
        self._last_uploads: dict[tuple[Cluster, str], dict[str, int]] = {}  # each node's, as its receipt
        self._sources = SourceRoutes(clock)
        self._lower_expiries: dict[str, float] = {}  # by cluster in the tier below, on the monotonic clock
        for cluster in clusters:
            self.update(cluster)

    def update(self, cluster: Cluster) -> list[str]:
        """Route to the channels that a cluster has now. Returns the topic filters that are new."""
        self._channels[cluster] = cluster.channels()
        self._readers[cluster] = {name: text_reader(one) for name, one in self._channels[cluster].items()}
        new = [topic for topic in dict.fromkeys(self._sources.update(cluster)) if topic not in self.filters]
        self.filters |= dict.fromkeys(new)
        return new

    def lose_inputs(self) -> None:
        """Call this when messages may have been missed."""
        self._clusters.lose_inputs()
        self._writer.add_gap()
        self._values.lose_inputs()
        self._sources.lose()

    def after_tick(self) -> list[Event]:
        """Make unknown the channels whose source went offline after a reading that the tick has now used."""
        return [event for each in self._sources.after_tick() for event in self._take_reading(*each)]

    def expire_lower_decisions(self) -> list[Event]:
        """Make unknown each channel that follows a decision which has now expired."""
        now = self._clock.monotonic()
        expired = [name for name, expiry in self._lower_expiries.items() if expiry <= now]
        return [event for name in expired for event in self._lose_lower(name)]

    def take(self, topic: str, payload: bytes, retained: bool) -> list[Event]:
        try:
            if (parts := topics.parse_input(topic)) is None:
                readings = self._sources.take(topic, payload, retained)
                return [
                    event
                    for owner, channel, reading, fresh in readings
                    for event in self._take_reading(owner, channel, reading, topic, fresh)
                ]
            name, kind, source = parts
            if kind == topics.DECISION:
                return self._take_decision(topic, name, payload, retained)
            if (cluster := self._clusters.by_name.get(name)) is None:
                return []
            if kind == STATUS:
                heard = NodeStatusHeard(cluster, source, payload, retained)
                if source in cluster.running.site.output_nodes() and not cluster.has_channels_on(source):
                    return [heard]
                if source in cluster.running.site.nodes and cluster.running.site.nodes[source].lorawan:
                    return [heard]  # the head published it, and may have heard the node since
                return [*self._take_node_status(cluster, source, payload), heard]
            if kind == topics.VALUES:
                if retained:  # a live one is this head's own
                    self._values.restore(cluster, payload)
                return []
            if retained:
                raise ValueError("a retained message may be of any age")
            return self._take_live(topic, cluster, kind, source, payload)
        except ValueError as error:
            self._count(f"ignored: {error}", topic)
            if isinstance(error, UnknownNodeError) and cluster:
                heard = NodeStatusHeard(cluster, source, payload, retained)
                return [heard if kind == STATUS else StrangerHeard(cluster, source)]
            return []

    def take_fields(
        self, cluster: Cluster, names: Iterable[str], fields: bytes, is_fresh: bool, topic: str
    ) -> list[Event]:
        """Take the decoded object of the LoRaWAN sensor that gives these channels."""
        events: list[Event] = []
        for name in names:
            if (reading := self._sources.take_fields(cluster, name, fields, is_fresh)) is not None:
                events += self._take_reading(cluster, name, reading, topic, is_fresh)
        return events

    def take_radio_status(self, cluster: Cluster, node: str, payload: bytes) -> list[Event]:
        """Take a status that has just come by LoRaWAN."""
        heard = NodeStatusHeard(cluster, node, payload, False)
        return [*self._take_node_status(cluster, node, payload), heard]

    def lose_channels(self, cluster: Cluster, nodes: Iterable[str], sourced: Iterable[str]) -> list[Event]:
        """Make some nodes, and some channels that have a source, unknown without waiting for the tick."""
        events: list[Event] = []
        lost = set(sourced)
        for name in sorted(lost):
            events += self._take_reading(cluster, name, nan, "")
        for node in nodes:
            if cluster.has_channels_on(node):
                events += self._take_node_status(cluster, node, OFFLINE)
                lost |= cluster.running.site.node_channel_names().get(node, set())
        for name in sorted(lost):
            events += decided(cluster, cluster.running.withdraw_clear(name))
        return events

    def _take_live(self, topic: str, cluster: Cluster, kind: str, source: str, payload: bytes) -> list[Event]:
        if kind == REPORT:
            return self._take_report(topic, cluster, source, payload)
        if kind == topics.REQUEST:
            return [Requested(cluster, source, payload)]
        if kind == UPLOAD:
            return self._take_upload(cluster, source, payload)
        if (name := topics.find_channel(source, self._channels[cluster])) is None:
            renames = cluster.running.site.renames()
            if (earlier := topics.find_channel(source, renames)) is None:
                raise ValueError("the bundle has no such channel")
            name = renames[earlier]
        return self._take_reading(cluster, name, self._readers[cluster][name].read_bytes(payload), topic)

    def _take_node_status(self, cluster: Cluster, node: str, payload: bytes) -> list[Event]:
        if payload == OFFLINE:
            cluster.take_will(node)
            self._values.changed[cluster] = None
            return [StatusChanged(cluster)]
        if b'"ran_until"' not in payload:
            return []
        try:
            boot, last_tick = _decode_restart(payload).ran_until
        except (ValueError, RecursionError):
            raise ValueError("it is not a node's status") from None
        if not (off_ticks := cluster.long_outage_ticks(node, boot, last_tick)):
            return []
        return [ReceiptDue(cluster, node, {"boot": boot, "tick": last_tick, "off_ticks": off_ticks})]

    def _take_report(self, topic: str, cluster: Cluster, node: str, frame: bytes) -> list[Event]:
        self.reports += 1
        trouble_before = _trouble(cluster, node)
        verdict, receipt, epoch, present = cluster.take_report(node, frame)
        if present and present.readings:
            self._values.take_report(cluster, node, present)
        self._writer.reports[cluster.name, node] = frame
        events = decided(cluster, verdict)
        if receipt:
            events.append(ReceiptDue(cluster, node, receipt._asdict()))
        if node in cluster.accepting:
            events.append(AcceptanceHeard(cluster, node, epoch))
        if trouble := _trouble(cluster, node):
            self._count(trouble, topic)
        if trouble != trouble_before:
            events.append(StatusChanged(cluster))
        return events

    def _take_reading(
        self, cluster: Cluster, name: str, reading: float, topic: str, fresh: bool = True
    ) -> list[Event]:
        """A reading that is not `fresh` is of unknown age. It can raise an alarm, but is not shown."""
        if fresh:
            self._values.take_reading(cluster, name, reading)
        if not isfinite(reading) and topic:
            self._count(_FAILED_READ, topic)
        verdict = cluster.take_reading(name, reading)
        if cluster.staging:  # recordings are in the names and units of the running bundle
            name, reading = cluster.staging.as_running(name, reading)
        self._writer.add_reading(cluster.name, name, reading, cluster.running.kept_reading(name))
        return decided(cluster, verdict)

    def _take_upload(self, cluster: Cluster, node: str, payload: bytes) -> list[Event]:
        first_line, _, rows = payload.partition(b"\n")
        period_seconds = self._clusters.period_seconds
        try:
            header = _decode_upload_header(first_line)
            names, age = (header, 0) if isinstance(header, list) else (header.names, header.age)
            upload = Upload(self._clock.time() - age * period_seconds, period_seconds, names, rows)
            columns = upload.columns()
        except (ValueError, RecursionError):
            raise ValueError("it is not an upload") from None
        events: list[Event] = []
        if isinstance(header, _UploadHeader):
            receipt = {"boot": header.boot, "tick": header.tick}
            events.append(ReceiptDue(cluster, node, receipt, for_upload=True))
            if self._last_uploads.get((cluster, node)) == receipt:
                return events
        own = [cluster.may_upload(node, name) for name in names]
        if not all(own):
            self._count(
                "ignored: an upload has a channel that is not its node's", topics.upload(cluster.name, node)
            )
            return events if any(own) else []
        if isinstance(header, _UploadHeader):
            self._last_uploads[cluster, node] = receipt
        for name, column in zip(names, columns, strict=True):
            cluster.running.watch_for_drift(name, column)
        if rows:
            waited_seconds = header.waited if isinstance(header, _UploadHeader) else 0
            last_row = dict(zip(names, columns[:, -1].tolist(), strict=True))
            self._values.take_upload(cluster, node, last_row, age * period_seconds + waited_seconds)
        self._writer.add_upload(cluster.name, upload)
        return events

    def _take_decision(self, topic: str, name: str, payload: bytes, retained: bool) -> list[Event]:
        """Take the decision of a cluster in the tier below, an echo of one of ours, or another head's."""
        try:
            heard = _decode_decision(payload)
        except (ValueError, RecursionError):
            heard = None
        if (channels := self._sources.by_lower_cluster.get(name)) is not None:
            # A bridge replays what it queued in an outage, and that says nothing about now.
            left_seconds = heard.seconds_left(self._clock.time()) if heard else 0.0
            if heard is None or left_seconds <= 0 or heard.decision not in _READINGS:
                return self._lose_lower(name)
            self._lower_expiries[name] = self._clock.monotonic() + left_seconds
            reading = _READINGS[heard.decision]
            return [event for each in channels for event in self._take_reading(*each, reading, topic)]
        if heard and heard.head == self._head_name:
            self.unechoed.discard(name)
        elif heard and heard.seq is not None and not retained:
            self._count(RIVAL, f"{topic} from {heard.head}")
            if cluster := self._clusters.by_name.get(name):
                return [RivalHeard(cluster, heard.head)]
        return []

    def _lose_lower(self, name: str) -> list[Event]:
        self._lower_expiries.pop(name, None)
        events: list[Event] = []
        for cluster, channel in self._sources.by_lower_cluster[name]:
            events += self._take_reading(cluster, channel, nan, topics.decision(name))
            events += decided(cluster, cluster.running.withdraw_clear(channel))
        return events

    def _count(self, cause: str, topic: str) -> None:
        self.faults[cause] += 1
        # Logging only at powers of two keeps a flood from filling the disk.
        if (count := self.faults[cause]).bit_count() == 1:
            _log.warning("%.200r: %s (%d so far)", topic, cause, count)


def _trouble(cluster: Cluster, node: str) -> str:
    if node in cluster.on_other_rules:
        return _OTHER_RULES
    return _TWINS if cluster.has_twin(node) else ""
