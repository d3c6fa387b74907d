"""When to call a person: on an alarm, on a lasting `unknown`, and again until they acknowledge it."""

import math
import time
from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec

from motefuse.codes import ALARM, UNKNOWN
from motefuse.durations import duration
from motefuse.head.decisions.alarm_history import Episodes
from motefuse.head.detection.cluster import Cores
from motefuse.head.notify.config import Notice, Notifications
from motefuse.head.notify.webhooks import Courier

_MOST_NAMES = 10


class Alerts:
    def __init__(
        self,
        notifications: Notifications,
        couriers: Sequence[Courier],
        cores: Cores,
        episodes: Episodes,
        clusters: Sequence[str],
        head_name: str,
    ) -> None:
        self._settings, self._couriers, self._cores, self._episodes = notifications, couriers, cores, episodes
        self._names, self._head_name = clusters, head_name
        # When each is due, on the monotonic clock. An alarm is at once, as a crash may have come before its
        # notice.
        self._alarms = {at: 0.0 for at, alarm in enumerate(episodes.latest) if alarm and alarm.unacknowledged}
        self._unknowns: dict[int, float] = {}
        self._unknown_since: dict[int, float] = {}
        self._called: set[int] = set()  # the clusters whose present `unknown` has been notified
        self._tripped: dict[
            int, set[str]
        ] = {}  # for each cluster in alarm, the limits and guards that are known of
        for cluster, core in enumerate(cores.running):
            self._watch(cluster, core.head.decisions[cluster])

    def follow(self, cluster: int, decision: int) -> None:
        """For each change of decision."""
        self._watch(cluster, decision)
        if self._couriers and decision == ALARM:
            self._send_alarm(cluster, repeat=False)

    def acknowledge(self, cluster: int) -> None:
        self._episodes.acknowledge(cluster)
        if cluster in self._called:
            self._called.remove(cluster)
            self._unknowns[cluster] = math.inf

    def is_unacknowledged(self, cluster: int) -> bool:
        alarm = self._episodes.latest[cluster]
        return cluster in self._called or bool(self._couriers and alarm and alarm.unacknowledged)

    def tend(self) -> None:
        now = time.monotonic()
        # An alarm that lasts must hide neither the next one nor the death of its sensors.
        for cluster, known in self._tripped.items():
            head = self._cores.running[cluster].head
            if more := head.tripped(cluster) - known:
                known |= more
                self._episodes.widen(cluster, sorted(more))
                self._send_alarm(cluster, repeat=False)
            if not head.is_blind(cluster):
                self._stop_waiting(cluster)
            elif cluster not in self._unknowns:
                self._wait_again(cluster)
        for cluster in [cluster for cluster, due in self._alarms.items() if due <= now]:
            self._send_alarm(cluster, repeat=True)
        for cluster in [cluster for cluster, due in self._unknowns.items() if due <= now]:
            missing = self._cores.running[cluster].head.missing(cluster)
            if set(missing) <= set(self._cores.paused(cluster)):
                self._wait_again(cluster)
                continue
            since = self._unknown_since[cluster]
            text = (
                f"{self._names[cluster]} has been blind for {duration(time.time() - since)}, without "
                f"{_listed(missing)}."
            )
            self._send("unknown", cluster, since, text, missing, None, cluster in self._called)
            self._called.add(cluster)
            self._cores.shifted.add(cluster)
            self._unknowns[cluster] = now + self._settings.repeat_seconds

    def _watch(self, cluster: int, decision: int) -> None:
        self._stop_waiting(cluster)
        self._tripped.pop(cluster, None)
        if self._couriers and decision == ALARM:
            alarm = self._episodes.latest[cluster]
            self._tripped[cluster] = (
                self._cores.running[cluster].head.tripped(cluster).union(alarm.because if alarm else ())
            )
        elif self._couriers and decision == UNKNOWN:
            self._wait_again(cluster)

    def _stop_waiting(self, cluster: int) -> None:
        self._unknowns.pop(cluster, None)
        self._called.discard(cluster)

    def _wait_again(self, cluster: int) -> None:
        self._unknown_since[cluster] = time.time()
        self._unknowns[cluster] = time.monotonic() + self._settings.unknown_seconds

    def _send_alarm(self, cluster: int, repeat: bool) -> None:
        self._cores.shifted.add(cluster)
        if not ((alarm := self._episodes.latest[cluster]) and alarm.unacknowledged):
            self._alarms.pop(cluster, None)
            return
        text = f"Alarm in {self._names[cluster]}" + (f": {_listed(alarm.because)}." if alarm.because else ".")
        if repeat:
            text += (
                f" It began {duration(max(0, time.time() - alarm.start))} ago, is "
                f"{'over' if alarm.end else 'in force'}, and is not acknowledged."
            )
        self._send("alarm", cluster, alarm.start, text, alarm.because, alarm.number, repeat)
        self._alarms[cluster] = time.monotonic() + self._settings.repeat_seconds

    def _send(
        self,
        kind: str,
        cluster: int,
        since: float,
        text: str,
        channels: list[str],
        number: int | None,
        repeat: bool,
    ) -> None:
        moment = datetime.fromtimestamp(since, UTC)
        notice = Notice(kind, self._names[cluster], self._head_name, moment, text, channels, number, repeat)
        for courier in self._couriers:
            # Repeats must not push news out of the queue of a webhook that is down.
            if not (repeat and len(courier.waiting) >= 2 * len(self._names)):
                courier.send(msgspec.json.encode(notice))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMES]) + (
        f" and {len(names) - _MOST_NAMES} more" if names[_MOST_NAMES:] else ""
    )
