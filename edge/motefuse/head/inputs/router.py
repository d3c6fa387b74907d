"""From MQTT messages to the cores' inputs. What cannot be used is counted and dropped."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from math import isfinite, nan
from typing import Annotated

import msgspec
from paho.mqtt.matcher import MQTTMatcher

from motefuse.errors import MotefuseError
from motefuse.head.detection.cluster import Cores
from motefuse.head.detection.detector import Verdict
from motefuse.head.inputs.json_payloads import parse_reading
from motefuse.head.inputs.third_party import Listener
from motefuse.head.storage.batch_writer import Scribe
from motefuse.mqtt import topics
from motefuse.recordings import Upload
from motefuse.site.schema import Site
from motefuse_node.config import OFFLINE, REPORT, STATUS, UPLOAD

RIVAL = "another head also publishes this cluster's decision; give each head its own clusters"
_FAILED_READ = "no number, so its channel is unknown"
_READINGS = {"alarm": 1.0, "clear": 0.0}


class _Heard(msgspec.Struct):
    decision: str
    expires: Annotated[datetime, msgspec.Meta(tz=True)]
    head: str
    seq: int | None


_log = logging.getLogger(__name__)
_decode_heard = msgspec.json.Decoder(_Heard).decode


def check_tiers(site: Site, clusters: Sequence[str]) -> None:
    if own := {channel.cluster for channel in site.channels.values()}.intersection(clusters):
        raise MotefuseError(
            f"The cluster {min(own)} cannot be one of its own channels. Give this head another --cluster."
        )


def _subscriptions(listeners: dict[str, Listener]) -> Iterator[tuple[str, str]]:
    """Each filter with a channel that must hear it: its own, and other readings from its publisher."""
    shared = defaultdict(list)
    for listener in listeners.values():
        shared[listener.route.publisher].append(listener.route.topic)
    for name, listener in listeners.items():
        others = shared[listener.route.publisher] if listener.route.publisher else []
        yield from ((topic, name) for topic in (*listener.route.filters, *others))


class Inbox:
    def __init__(self, cores: Cores, scribe: Scribe, clusters: Sequence[str], head_name: str) -> None:
        self.reports = 0  # all that arrived, usable or not
        self.faults: Counter[str] = Counter()  # by cause, of which there are a fixed few
        self.unechoed = set(clusters)  # those whose decision the broker has yet to send back
        self.on_request: Callable[[int, str, bytes], None] = lambda cluster, verb, payload: None
        self.on_alarm: Callable[[Verdict], None] = lambda verdict: None
        self.filters: dict[str, None] = dict.fromkeys(
            topic for name in clusters for topic in topics.inputs(name)
        )
        self._cores, self._scribe, self._head_name, self._names = cores, scribe, head_name, clusters
        self._clusters = {name: position for position, name in enumerate(clusters)}
        self._channels = [cores.channels(cluster) for cluster in range(len(clusters))]
        self._listeners: list[dict[str, Listener]] = [{} for _ in clusters]
        self._by_filter = MQTTMatcher()  # type: ignore[no-untyped-call]
        self._lower_tier: dict[str, set[tuple[int, str]]] = {}
        self._routed: dict[str, set[tuple[int, str]]] = {}
        for bundle in cores.bundles:
            check_tiers(bundle.network.site, clusters)
        for cluster in range(len(clusters)):
            self.follow(cluster)

    def follow(self, cluster: int) -> list[str]:
        """Take up the channels that a cluster has now. Returns the filters that are new."""
        before = self._listeners[cluster]
        for topic, name in _subscriptions(before):
            self._routed[topic].discard((cluster, name))
        self._channels[cluster], self._listeners[cluster] = self._cores.channels(cluster), {}
        filters = []
        for name, channel in self._channels[cluster].items():
            if channel.source:
                kept = name in before and before[name].channel.source == channel.source
                listener = before[name] if kept else Listener(channel, self._names[cluster])
                listener.channel, self._listeners[cluster][name] = channel, listener
            elif channel.cluster:
                self._lower_tier.setdefault(channel.cluster, set()).add((cluster, name))
                filters.append(topics.decision(channel.cluster))
        for topic, name in _subscriptions(self._listeners[cluster]):
            self._by_filter[topic] = self._routed.setdefault(topic, set())
            self._routed[topic].add((cluster, name))
            filters.append(topic)
        new = [topic for topic in dict.fromkeys(filters) if topic not in self.filters]
        self.filters |= dict.fromkeys(new)
        return new

    def lose(self) -> None:
        """For when messages may have been missed."""
        self._cores.lose_inputs()
        self._scribe.note_gap()
        for listeners in self._listeners:
            for listener in listeners.values():
                listener.lose()

    def take(self, topic: str, payload: bytes, retained: bool) -> None:
        try:
            if (parts := topics.parse_input(topic)) is None:
                self._take_foreign(topic, payload, retained)
            elif parts[1] == topics.DECISION:
                self._take_decision(topic, parts[0], payload, retained)
            elif (cluster := self._clusters.get(parts[0])) is not None:
                self._take_own(cluster, parts[1], parts[2], payload, retained)
        except ValueError as error:
            self._count(f"ignored: {error}", topic)

    def _take_own(self, cluster: int, kind: str, source: str, payload: bytes, retained: bool) -> None:
        if kind == STATUS:
            if payload == OFFLINE:
                self._cores.take_will(cluster, source)
        elif retained:
            raise ValueError("a retained message may be of any age")
        elif kind == REPORT:
            self.reports += 1
            verdict = self._cores.take_report(cluster, source, payload)
            self._scribe.reports[cluster, source] = payload
            if verdict:
                self.on_alarm(verdict)
        elif kind == topics.REQUEST:
            self.on_request(cluster, source, payload)
        elif kind == UPLOAD:
            self._take_upload(cluster, source, payload)
        elif (name := topics.find_channel(source, self._channels[cluster])) is None:
            raise ValueError("the bundle has no such channel")
        else:
            self._take_reading(cluster, name, parse_reading(payload))

    def _take_reading(self, cluster: int, name: str, reading: float, topic: str = "") -> None:
        if not isfinite(reading):
            self._count(_FAILED_READ, topic or topics.reading(self._names[cluster], name))
        self._scribe.readings[cluster, name] = reading
        if verdict := self._cores.take_reading(cluster, name, reading):
            self.on_alarm(verdict)

    def _take_foreign(self, topic: str, payload: bytes, retained: bool) -> None:
        now = time.monotonic()
        for cluster, name in set().union(*self._by_filter.iter_match(topic)):  # type: ignore[no-untyped-call]
            if (reading := self._listeners[cluster][name].take(topic, payload, retained, now)) is not None:
                self._take_reading(cluster, name, reading, topic)

    def _take_upload(self, cluster: int, node: str, payload: bytes) -> None:
        header, _, rows = payload.partition(b"\n")
        channels = self._channels[cluster]
        try:
            names = msgspec.json.decode(header, type=list[str])
            upload = Upload(
                time.time(), self._cores.running[cluster].bundle.network.site.period_seconds, names, rows
            )
            columns = upload.columns()
        except ValueError:
            raise ValueError("not an upload") from None
        if any(name not in channels or channels[name].node != node for name in names):
            raise ValueError("an upload has a channel that is not its node's")
        for name, column in zip(names, columns, strict=True):
            self._cores.see(cluster, name, column)
        self._scribe.add_upload(cluster, upload)

    def _take_decision(self, topic: str, lower: str, payload: bytes, retained: bool) -> None:
        try:
            heard = _decode_heard(payload)
        except (ValueError, RecursionError):
            heard = None
        if lower in self._lower_tier:
            # A bridge replays what it queued in an outage, which says nothing about now.
            fresh = heard is not None and heard.expires > datetime.now(UTC)
            reading = _READINGS.get(heard.decision, nan) if heard and fresh else nan
            for cluster, name in self._lower_tier[lower]:
                if name in self._channels[cluster] and self._channels[cluster][name].cluster == lower:
                    self._take_reading(cluster, name, reading, topic)
        elif heard and heard.head == self._head_name:
            self.unechoed.discard(lower)
        elif heard and heard.seq is not None and not retained:
            self._count(RIVAL, f"{topic} from {heard.head}")

    def _count(self, cause: str, topic: str) -> None:
        self.faults[cause] += 1
        # Logging at powers of two keeps a flood from filling the disk.
        if (count := self.faults[cause]).bit_count() == 1:
            _log.warning("%.200r: %s (%d so far)", topic, cause, count)
