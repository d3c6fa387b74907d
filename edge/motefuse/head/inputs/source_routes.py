"""Which channels need each message from another maker's sensor, or from a cluster in the tier below."""

from collections import defaultdict
from collections.abc import Iterator

from paho.mqtt.matcher import MQTTMatcher

from motefuse.head.clock import Clock
from motefuse.head.detection.cluster import Cluster
from motefuse.head.inputs.third_party import Listener
from motefuse.mqtt import topics

Channels = dict[tuple[Cluster, str], None]  # an ordered set, each as its cluster and its name


class SourceRoutes:
    def __init__(self, clock: Clock) -> None:
        self.by_lower_cluster: dict[str, Channels] = {}  # the channels that read each cluster's decision
        self._clock = clock
        self._listeners: dict[Cluster, dict[str, Listener]] = {}
        self._by_filter: dict[str, Channels] = {}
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
                kept = name in before and before[name].channel.source == channel.source
                listeners[name] = before[name] if kept else Listener(channel, cluster.name, self._clock)
                listeners[name].channel = channel
            elif channel.cluster:
                self.by_lower_cluster.setdefault(channel.cluster, {})[cluster, name] = None
                filters.append(topics.decision(channel.cluster))
        self._listeners[cluster] = listeners
        for topic, name in _subscriptions(listeners):
            self._matcher[topic] = self._by_filter.setdefault(topic, {})
            self._by_filter[topic][cluster, name] = None
            filters.append(topic)
        return filters

    def take(self, topic: str, payload: bytes, retained: bool) -> Iterator[tuple[Cluster, str, float]]:
        """The readings that a message gives, each with its cluster and channel."""
        matched: Channels = {}
        for channels in self._matcher.iter_match(topic):  # type: ignore[no-untyped-call]
            matched |= channels
        for cluster, name in matched:
            if (reading := self._listeners[cluster][name].take(topic, payload, retained)) is not None:
                yield cluster, name, reading

    def lose(self) -> None:
        """Call this when messages may have been missed."""
        for listeners in self._listeners.values():
            for listener in listeners.values():
                listener.lose()


def _subscriptions(listeners: dict[str, Listener]) -> Iterator[tuple[str, str]]:
    """Each filter with a channel that must hear it: its own topics, and its publisher's other readings."""
    by_publisher = defaultdict(list)
    for listener in listeners.values():
        by_publisher[listener.route.publisher].append(listener.route.topic)
    for name, listener in listeners.items():
        others = by_publisher[listener.route.publisher] if listener.route.publisher else []
        yield from ((topic, name) for topic in (*listener.route.filters, *others))
