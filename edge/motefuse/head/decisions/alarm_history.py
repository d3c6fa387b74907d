"""Each cluster's recent alarms, for a person to acknowledge and to review."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from motefuse.codes import ALARM
from motefuse.errors import MotefuseError
from motefuse.head.detection.detector import Verdict
from motefuse.head.storage.batch_writer import Scribe
from motefuse.head.storage.state_db import Alarm, Store
from motefuse.recordings import Mark
from motefuse.reviews import Review

_MOST_REASONS = 5


class Episodes:
    def __init__(self, store: Store, scribe: Scribe, clusters: Sequence[str], notifying: bool) -> None:
        self.latest = [store.latest_alarms.get(name) for name in clusters]
        self._store, self._scribe, self._names, self._notifying = store, scribe, clusters, notifying

    def follow(self, change: Verdict) -> list[tuple[str, Alarm]]:
        """The alarm that a change of decision starts or ends, to be saved together with it."""
        cluster, now = change.cluster, time.time()
        alarm = self.latest[cluster]
        if change.decision == ALARM:
            alarm = Alarm(alarm.number + 1 if alarm else 1, now, change.because, True)
        elif alarm and alarm.end is None:
            alarm = replace(
                alarm, end=max(now, alarm.start), unacknowledged=alarm.unacknowledged and self._notifying
            )
            if alarm.review:
                self._scribe.note(cluster, Mark(alarm.start, now, alarm.review))
        else:
            return []
        self.latest[cluster] = alarm
        return [(self._names[cluster], alarm)]

    def recent(self, cluster: int) -> list[Alarm]:
        alarms = {alarm.number: alarm for alarm in self._store.alarms(self._names[cluster])}
        latest = self.latest[cluster]
        return list((alarms | {latest.number: latest} if latest else alarms).values())

    def acknowledge(self, cluster: int) -> None:
        if (alarm := self.latest[cluster]) and alarm.unacknowledged:
            self._save(cluster, [replace(alarm, unacknowledged=False)])

    def widen(self, cluster: int, channels: list[str]) -> None:
        """More has gone wrong during the latest alarm, which must be acknowledged anew."""
        if alarm := self.latest[cluster]:
            self._save(
                cluster,
                [replace(alarm, because=[*channels, *alarm.because][:_MOST_REASONS], unacknowledged=True)],
            )

    def review(self, cluster: int, numbers: Sequence[int], review: Review) -> None:
        """With no numbers, the latest alarm. To review one is to acknowledge it."""
        alarms = {alarm.number: alarm for alarm in self.recent(cluster)}
        if not alarms:
            raise MotefuseError("There has been no alarm. To mark other time, give its start and end.")
        if strange := set(numbers) - alarms.keys():
            raise MotefuseError(
                f"There is no alarm {min(strange)}. Those kept are {min(alarms)} to {max(alarms)}."
            )
        chosen = [
            replace(alarms[number], review=review, unacknowledged=False)
            for number in numbers or [max(alarms)]
        ]
        self.mark(cluster, *(Mark(alarm.start, alarm.end or time.time(), review) for alarm in chosen))
        self._save(cluster, chosen)

    def mark(self, cluster: int, *marks: Mark) -> None:
        if not self._scribe.note(cluster, *marks):
            raise MotefuseError("The head cannot save the label. Check that its disk has room.")

    def _save(self, cluster: int, alarms: list[Alarm]) -> None:
        for alarm in alarms:
            if (latest := self.latest[cluster]) and latest.number == alarm.number:
                self.latest[cluster] = alarm
        self._store.save(alarms=[(self._names[cluster], alarm) for alarm in alarms])
