"""Which channels need each message from another maker's sensor, or from a cluster in the tier below."""

from collections.abc import Iterator
from math import isnan, nan

from paho.mqtt.matcher import MQTTMatcher

from motefuse.head.clock import Clock
from motefuse.head.detection.cluster import Cluster
from motefuse.head.inputs.third_party import Listener, Presence
from motefuse.mqtt import topics
from motefuse.site.sensors import correction
from motefuse.site.sources import is_same_device

Channels = dict[tuple[Cluster, str], None]  # an ordered set, each as its cluster and its name


class SourceRoutes:
    def __init__(self, clock: Clock) -> None:
        self.by_lower_cluster: dict[str, Channels] = {}  # the channels that read each cluster's decision
        self._clock = clock
        self._listeners: dict[Cluster, dict[str, Listener]] = {}
        self._by_filter: dict[str, Channels] = {}
        self._unused: set[tuple[Cluster, str]] = set()  # the channels whose reading no tick has used yet
        self._leaving: dict[tuple[Cluster, str], str] = {}  # those whose source then went, on this topic
        self._matcher = MQTTMatcher()  # type: ignore[no-untyped-call]

    def update(self, cluster: Cluster) -> list[str]:
        """Route to the channels that a cluster has now. Returns the topic filters that they need."""
        before = self._listeners.get(cluster, {})
        for topic, name in _subscriptions(before):
            self._by_filter[topic].pop((cluster, name), None)
        for channels in self.by_lower_cluster.values():
            for key in [key for key in channels if key[0] is cluster]:
                del channels[key]
        listeners, filters = {}, []
        for name, channel in cluster.channels().items():
            if channel.source:
                kept = name in before and is_same_device(before[name].channel.source, channel.source)
                listeners[name] = before[name] if kept else Listener(channel, cluster.name, self._clock)
                # During a push, readings are the running bundle's, and the cluster converts them.
                running = cluster.running.site.channels.get(name, channel).source
                shared = running if running and is_same_device(running, channel.source) else channel.source
                listeners[name].follow(channel, correction(shared))
            elif channel.cluster:
                self.by_lower_cluster.setdefault(channel.cluster, {})[cluster, name] = None
                filters.append(topics.decision(channel.cluster))
        self._listeners[cluster] = listeners
        for topic, name in _subscriptions(listeners):
            self._matcher[topic] = self._by_filter.setdefault(topic, {})
            self._by_filter[topic][cluster, name] = None
            filters.append(topic)
        return filters

    def take(self, topic: str, payload: bytes, retained: bool) -> Iterator[tuple[Cluster, str, float, bool]]:
        """The readings that a message gives, each with its cluster, its channel and whether it is fresh."""
        matched: Channels = {}
        for channels in self._matcher.iter_match(topic):  # type: ignore[no-untyped-call]
            matched |= channels
        for key in matched:
            cluster, name = key
            listener = self._listeners[cluster][name]
            reading = listener.take(topic, payload, retained)
            if reading is Presence.GONE:
                if key in self._unused:
                    self._leaving[key] = topic
                else:
                    yield cluster, name, nan, True
            elif reading is not None:
                self._leaving.pop(key, None)
                if not isnan(reading):
                    self._unused.add(key)
                yield cluster, name, reading, listener.is_fresh or isnan(reading)

    def take_fields(self, cluster: Cluster, name: str, fields: bytes, is_fresh: bool) -> float | None:
        """The reading that a LoRaWAN sensor's decoded object gives a channel, if any."""
        listener = self._listeners[cluster].get(name)
        return listener.take_fields(fields, is_fresh) if listener else None

    def after_tick(self) -> list[tuple[Cluster, str, float, str]]:
        """The failed reads that waited for a tick to use the reading before them, each with its topic."""
        leaving, self._leaving = self._leaving, {}
        self._unused.clear()
        return [(cluster, name, nan, topic) for (cluster, name), topic in leaving.items()]

    def lose(self) -> None:
        """Call this when messages may have been missed."""
        for listeners in self._listeners.values():
            for listener in listeners.values():
                listener.lose()


def _subscriptions(listeners: dict[str, Listener]) -> Iterator[tuple[str, str]]:
    """Each filter with a channel that must hear it."""
    return ((topic, name) for name, listener in listeners.items() for topic in listener.route.filters)
