"""When to notify a person: of an alarm, of a lasting `unknown`, and again until they acknowledge it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec

from motefuse.codes import ALARM, UNKNOWN
from motefuse.durations import duration
from motefuse.head.clock import Clock
from motefuse.head.decisions.alarm_history import AlarmHistory
from motefuse.head.detection.cluster import Cluster
from motefuse.head.detection.cluster_group import ClusterGroup
from motefuse.head.events import Event, StatusChanged
from motefuse.head.notify.config import Notice, Notifications
from motefuse.head.notify.webhooks import WebhookQueue

_MOST_NAMES = 10


@dataclass
class _Outage:
    """A time in which too few of a cluster's channels are known for a `clear`."""

    since: float  # on the wall clock
    notice_due: float  # on the monotonic clock
    unacknowledged: bool = False


class NoticeSchedule:
    def __init__(
        self,
        settings: Notifications,
        queues: Sequence[WebhookQueue],
        clusters: ClusterGroup,
        alarms: AlarmHistory,
        head_name: str,
        clock: Clock,
    ) -> None:
        self._settings, self._queues, self._clusters, self._alarms = settings, queues, clusters, alarms
        self._head_name, self._clock = head_name, clock
        # When each alarm's next notice is due. At a start that is now, as a crash may have lost the last.
        self._alarm_due = {
            cluster: -math.inf
            for cluster in clusters
            if (alarm := alarms.latest(cluster)) and alarm.unacknowledged
        }
        self._outages: dict[Cluster, _Outage] = {}
        self._notified_causes: dict[Cluster, set[str]] = {}  # of each alarm in force
        for cluster in clusters:
            self._watch(cluster, cluster.running.decision)

    def follow(self, cluster: Cluster, decision: int) -> list[Event]:
        """Call this on each change of decision."""
        self._watch(cluster, decision)
        if self._queues and decision == ALARM:
            return self._send_alarm(cluster, repeat=False)
        return []

    def acknowledge(self, cluster: Cluster) -> None:
        self._alarms.acknowledge(cluster)
        if (outage := self._outages.get(cluster)) and outage.unacknowledged:
            outage.unacknowledged, outage.notice_due = False, math.inf

    def is_unacknowledged(self, cluster: Cluster) -> bool:
        alarm, outage = self._alarms.latest(cluster), self._outages.get(cluster)
        return bool((outage and outage.unacknowledged) or (self._queues and alarm and alarm.unacknowledged))

    def send_due(self) -> list[Event]:
        now, events = self._clock.monotonic(), []
        # An alarm that lasts must hide neither the next one nor the death of its sensors.
        for cluster, causes in self._notified_causes.items():
            if more := cluster.running.tripped() - causes:
                causes |= more
                self._alarms.add_causes(cluster, sorted(more))
                events += self._send_alarm(cluster, repeat=False)
            if not cluster.running.is_blind():
                self._outages.pop(cluster, None)
            elif cluster not in self._outages:
                self._start_outage(cluster)
        for cluster in [cluster for cluster, due in self._alarm_due.items() if due <= now]:
            events += self._send_alarm(cluster, repeat=True)
        for cluster in [cluster for cluster, outage in self._outages.items() if outage.notice_due <= now]:
            events += self._send_outage(cluster)
        return events

    def _watch(self, cluster: Cluster, decision: int) -> None:
        self._outages.pop(cluster, None)
        self._notified_causes.pop(cluster, None)
        if self._queues and decision == ALARM:
            alarm = self._alarms.latest(cluster)
            self._notified_causes[cluster] = cluster.running.tripped().union(alarm.because if alarm else ())
        elif self._queues and decision == UNKNOWN:
            self._start_outage(cluster)

    def _start_outage(self, cluster: Cluster) -> None:
        due = self._clock.monotonic() + self._settings.unknown_seconds
        self._outages[cluster] = _Outage(self._clock.time(), due)

    def _send_outage(self, cluster: Cluster) -> list[Event]:
        outage, missing = self._outages[cluster], cluster.running.missing()
        if set(missing) <= set(cluster.paused()):
            self._start_outage(cluster)
            return []
        text = (
            f"Cluster {cluster.name} has had too few readings to decide for "
            f"{duration(self._clock.time() - outage.since)}. Nothing is known of {_listed(missing)}."
        )
        self._send("unknown", cluster, outage.since, text, missing, None, outage.unacknowledged)
        outage.unacknowledged = True
        outage.notice_due = self._clock.monotonic() + self._settings.repeat_seconds
        return [StatusChanged(cluster)]

    def _send_alarm(self, cluster: Cluster, repeat: bool) -> list[Event]:
        if not ((alarm := self._alarms.latest(cluster)) and alarm.unacknowledged):
            self._alarm_due.pop(cluster, None)
            return [StatusChanged(cluster)]
        text = f"Alarm in {cluster.name}" + (f": {_listed(alarm.because)}." if alarm.because else ".")
        if repeat:
            text += (
                f" It began {duration(max(0, self._clock.time() - alarm.start))} ago, is "
                f"{'over' if alarm.end else 'in force'}, and is not acknowledged."
            )
        self._send("alarm", cluster, alarm.start, text, alarm.because, alarm.number, repeat)
        self._alarm_due[cluster] = self._clock.monotonic() + self._settings.repeat_seconds
        return [StatusChanged(cluster)]

    def _send(
        self,
        kind: str,
        cluster: Cluster,
        since: float,
        text: str,
        channels: list[str],
        number: int | None,
        repeat: bool,
    ) -> None:
        moment = datetime.fromtimestamp(since, UTC)
        notice = Notice(kind, cluster.name, self._head_name, moment, text, channels, number, repeat)
        for queue in self._queues:
            # Repeats must not push news out of the queue of a webhook that is down.
            if not (repeat and len(queue.waiting) >= 2 * len(self._clusters)):
                queue.send(msgspec.json.encode(notice))


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if names[_MOST_NAMES:] else ""
    return ", ".join(names[:_MOST_NAMES]) + more
