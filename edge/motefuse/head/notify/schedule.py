"""When to notify a person: of an alarm, of a lasting `unknown`, and again until they acknowledge it."""

import math
from dataclasses import dataclass

from motefuse.codes import ALARM, UNKNOWN
from motefuse.head.clock import Clock
from motefuse.head.decisions.alarm_history import AlarmHistory
from motefuse.head.detection.cluster import Cluster
from motefuse.head.detection.cluster_group import ClusterGroup
from motefuse.head.events import Event, StatusChanged
from motefuse.head.health.monitor import HealthMonitor
from motefuse.head.notify.all_clear import AllClears
from motefuse.head.notify.config import Notifications
from motefuse.head.notify.sender import NoticeQueue, NoticeSender
from motefuse.head.notify.warning_notices import WarningNotices
from motefuse.head.notify.wording import alarm_text, outage_text
from motefuse.head.storage.alarm import Alarm
from motefuse.head.storage.state_db import StateDb
from motefuse.models.class_probabilities import alarm_probability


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
        sender: NoticeSender,
        state: StateDb,
        clusters: ClusterGroup,
        alarms: AlarmHistory,
        health: HealthMonitor,
        clock: Clock,
    ) -> None:
        queues = sender.queues
        self._settings, self._queues, self._clusters, self._alarms = settings, queues, clusters, alarms
        self._sender, self._clock = sender, clock
        self._all_clears = AllClears(settings, sender, state, clusters, alarms, clock)
        self._warnings = WarningNotices(sender, health, clock) if queues and settings.warnings else None
        # When each alarm's next repeat is due. At a start that is now, as the webhooks may be new ones.
        self._alarm_due = {
            cluster: -math.inf
            for cluster in clusters
            if queues and (alarm := alarms.latest(cluster)) and alarm.unacknowledged
        }
        self._outages: dict[Cluster, _Outage] = {}
        # For each alarm in force, the causes that have been notified, and when each last held.
        self._known_causes: dict[Cluster, dict[str, float]] = {}
        for cluster in clusters:
            self._watch(cluster, cluster.running.decision)

    def follow(self, cluster: Cluster, decision: int) -> list[Event]:
        """Call this on each change of decision, and `send_new` after the last of a round."""
        self._watch(cluster, decision)
        return [StatusChanged(cluster)] if self._queues or decision == ALARM else []

    def follow_renames(self, cluster: Cluster) -> None:
        """Call this when another bundle runs."""
        self._alarms.follow_renames(cluster)
        if known := self._known_causes.get(cluster):
            self._known_causes[cluster] = {cluster.present_name(name): time for name, time in known.items()}

    def send_new(self) -> None:
        """Queue a notice of each alarm that has had none, all in one write to the disk."""
        if self._queues:
            with self._alarms.one_write():
                for cluster, alarm in self._alarms.take_owed(self._clusters.by_name):
                    self._send_alarm(cluster, alarm, repeat=False)

    def acknowledge(self, cluster: Cluster) -> None:
        self._alarms.acknowledge(cluster)
        if (outage := self._outages.get(cluster)) and outage.unacknowledged:
            outage.unacknowledged, outage.notice_due = False, math.inf

    def is_unacknowledged(self, cluster: Cluster) -> bool:
        alarm, outage = self._alarms.latest(cluster), self._outages.get(cluster)
        return bool((outage and outage.unacknowledged) or (alarm and alarm.unacknowledged))

    def send_due(self) -> list[Event]:
        now = self._clock.monotonic()
        with self._alarms.one_write():
            changed = [cluster for cluster in self._known_causes if self._follow_alarm(cluster, now)]
            self.send_new()
            repeated = [cluster for cluster, due in self._alarm_due.items() if due <= now]
            for cluster in repeated:
                if (alarm := self._alarms.latest(cluster)) and alarm.unacknowledged:
                    self._send_alarm(cluster, alarm, repeat=True)
                else:
                    del self._alarm_due[cluster]
            events: list[Event] = [StatusChanged(cluster) for cluster in changed + repeated]
            for cluster in [cluster for cluster, outage in self._outages.items() if outage.notice_due <= now]:
                events += self._send_outage(cluster)
            self._all_clears.send_due()
            if self._warnings:
                self._warnings.send_due()
        return events

    def _follow_alarm(self, cluster: Cluster, now: float) -> bool:
        """An alarm that lasts must hide neither the next one nor the death of its sensors.

        Returns whether it has a new cause. One that comes back within `repeat_seconds` is not new.
        """
        if not (self._queues and cluster.running.is_blind()):
            self._outages.pop(cluster, None)
        elif cluster not in self._outages:
            self._start_outage(cluster)
        known, causes, alarm = self._known_causes[cluster], _causes(cluster), self._alarms.latest(cluster)
        if not (causes and alarm):
            return False
        recently = now - self._settings.repeat_seconds
        is_news = alarm.late or any(
            name not in known or (known[name] < recently and name not in alarm.because) for name in causes
        )
        known |= dict.fromkeys(causes, now)
        self._alarms.set_causes(cluster, causes, is_news)
        return is_news

    def _watch(self, cluster: Cluster, decision: int) -> None:
        self._outages.pop(cluster, None)
        self._known_causes.pop(cluster, None)
        if decision == ALARM:
            alarm = self._alarms.latest(cluster)
            self._known_causes[cluster] = dict.fromkeys(
                alarm.because if alarm else (), self._clock.monotonic()
            )
        elif self._queues and decision == UNKNOWN:
            self._start_outage(cluster)

    def _start_outage(self, cluster: Cluster) -> None:
        due = self._clock.monotonic() + self._settings.unknown_seconds
        self._outages[cluster] = _Outage(self._clock.time(), due)

    def _send_outage(self, cluster: Cluster) -> list[Event]:
        outage, missing = self._outages[cluster], cluster.running.missing()
        if set(missing) <= set(cluster.paused()) and not cluster.problem:
            self._start_outage(cluster)
            return []
        text = outage_text(cluster.name, self._clock.time() - outage.since, missing, cluster.problem)
        repeat = outage.unacknowledged
        queues = self._queues_with_room(repeat)
        self._sender.send(
            "unknown", cluster, outage.since, text, missing, queues, channels=missing, repeat=repeat
        )
        self._all_clears.follow_outage(cluster, outage.since, missing)
        outage.unacknowledged = True
        outage.notice_due = self._clock.monotonic() + self._settings.repeat_seconds
        return [StatusChanged(cluster)]

    def _send_alarm(self, cluster: Cluster, alarm: Alarm, repeat: bool) -> None:
        is_news = repeat or self._all_clears.follow_alarm(cluster, alarm)
        # A program gets every alarm. A person hears of one that flaps only in its repeats.
        queues = [one for one in self._queues_with_room(repeat) if is_news or not one.is_for_people]
        text = alarm_text(cluster.name, alarm, repeat, self._clock.time())
        text += self._all_clears.flapping_text(cluster)
        fields = {"channels": alarm.because, "alarm": alarm.number, "repeat": repeat, "ending": alarm.ending}
        self._sender.send(
            "alarm", cluster, alarm.start, text, [*alarm.because, *alarm.former], queues, **fields
        )
        if is_news or cluster not in self._alarm_due:
            self._alarm_due[cluster] = self._clock.monotonic() + self._settings.repeat_seconds

    def _queues_with_room(self, repeat: bool) -> list[NoticeQueue]:
        """Repeats must not push news out of the queue of a receiver that is down."""
        return [one for one in self._queues if not (repeat and len(one.waiting) >= 2 * len(self._clusters))]


def _causes(cluster: Cluster) -> set[str]:
    """The channels past a limit or guard, and those that the model blames while it is not calm."""
    detector, network = cluster.running, cluster.bundle.network
    chances = detector.batch.class_probabilities[0, cluster.slot]  # empty before the first tick
    if chances.size and alarm_probability(chances, network.outputs.alarms) > network.policy.low:
        return detector.tripped().union(detector.batch.engine.because(cluster.slot))
    return detector.tripped()
