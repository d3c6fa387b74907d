"""From MQTT messages to the core's inputs. What cannot be used is counted and dropped."""

import logging
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from math import isfinite, nan
from typing import Annotated

import msgspec

from motefuse.errors import MotefuseError
from motefuse.head import topics
from motefuse.head.core import Head, Verdict
from motefuse.head.readings import parse_reading
from motefuse.site import Site
from motefuse_node.config import OFFLINE, REPORT, STATUS

RIVAL = "another head also publishes this cluster's decision; give each head its own clusters"
_MOST_DECISION_BYTES = 1 << 16
_READINGS = {"alarm": 1.0, "clear": 0.0}


class _Heard(msgspec.Struct):
    decision: str
    expires: Annotated[datetime, msgspec.Meta(tz=True)]
    head: str
    seq: int | None


_log = logging.getLogger(__name__)


class Inbox:
    def __init__(self, head: Head, clusters: Sequence[str], site: Site, head_name: str) -> None:
        self.reports = 0  # all that arrived, usable or not
        self.faults: Counter[str] = Counter()  # by cause, of which there are a fixed few
        self._head, self._head_name = head, head_name
        self._clusters = {name: position for position, name in enumerate(clusters)}
        self._channels = {name: position for position, name in enumerate(site.channels)}
        self._lower_tier = {one.cluster: at for at, one in enumerate(site.channels.values()) if one.cluster}
        if own := self._lower_tier.keys() & self._clusters.keys():
            raise MotefuseError(
                f"The cluster {min(own)} cannot be one of its own channels. Give this head another --cluster."
            )
        self.filters = [topic for cluster in clusters for topic in topics.inputs(cluster)]
        self.filters += map(topics.decision, self._lower_tier)

    def take(self, topic: str, payload: bytes, retained: bool) -> Verdict | None:
        """`topic` matches one of `filters`."""
        cluster_name, kind, source = topics.parse_input(topic)
        try:
            if kind == topics.DECISION:
                self._take_decision(topic, cluster_name, payload, retained)
                return None
            cluster = self._clusters[cluster_name]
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

    def _take_decision(self, topic: str, cluster: str, payload: bytes, retained: bool) -> None:
        try:
            heard = (
                msgspec.json.decode(payload, type=_Heard) if len(payload) <= _MOST_DECISION_BYTES else None
            )
        except (ValueError, RecursionError):
            heard = None
        if (channel := self._lower_tier.get(cluster)) is not None:
            # A bridge replays what it queued in an outage, which says nothing about now.
            fresh = heard is not None and heard.expires > datetime.now(UTC)
            reading = _READINGS.get(heard.decision, nan) if heard and fresh else nan
            for upper in self._clusters.values():
                self._head.take_reading(upper, channel, reading)
        elif heard and heard.head != self._head_name and heard.seq is not None and not retained:
            self._count(RIVAL, f"{topic} from {heard.head}")

    def _count(self, cause: str, topic: str) -> None:
        self.faults[cause] += 1
        # Logging at powers of two keeps a flood from filling the disk.
        if (count := self.faults[cause]).bit_count() == 1:
            _log.warning("%.200r: %s (%d so far)", topic, cause, count)
