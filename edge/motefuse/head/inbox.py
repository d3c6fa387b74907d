"""From MQTT messages to the core's inputs. What cannot be used is counted and dropped."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from math import isfinite

from motefuse.head import topics
from motefuse.head.core import Head, Verdict
from motefuse.head.readings import parse_reading
from motefuse_node.config import OFFLINE, REPORT, STATUS

_log = logging.getLogger(__name__)


class Inbox:
    def __init__(self, head: Head, clusters: Sequence[str], channels: Iterable[str]) -> None:
        self.reports = 0  # all that arrived, usable or not
        self.faults: Counter[str] = Counter()  # by cause, of which there are a fixed few
        self._head = head
        self._clusters = {name: position for position, name in enumerate(clusters)}
        self._channels = {name: position for position, name in enumerate(channels)}

    def take(self, topic: str, payload: bytes, retained: bool) -> Verdict | None:
        """`topic` matches one of the clusters' `topics.inputs`."""
        cluster_name, kind, source = topics.parse_input(topic)
        cluster = self._clusters[cluster_name]
        try:
            if kind == STATUS:
                if payload == OFFLINE:
                    self._head.take_will(cluster, source)
                return None
            if retained:
                raise ValueError("a retained message may be of any age")
            if kind == REPORT:
                self.reports += 1
                return self._head.take_report(cluster, source, payload)
            if (channel := topics.find_channel(source, self._channels)) is None:
                raise ValueError("the bundle has no such channel")
            if not isfinite(reading := parse_reading(payload)):
                self._count("not a number, so taken as a failed read", topic)
            return self._head.take_reading(cluster, channel, reading)
        except ValueError as error:
            self._count(f"ignored: {error}", topic)
            return None

    def _count(self, cause: str, topic: str) -> None:
        self.faults[cause] += 1
        # Logging at powers of two keeps a flood from filling the disk.
        if (count := self.faults[cause]).bit_count() == 1:
            _log.warning("%.200r: %s (%d so far)", topic, cause, count)
