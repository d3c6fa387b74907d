"""Each cluster's recent alarms, for a person to acknowledge and to label."""

from collections.abc import Sequence

from msgspec.structs import replace

from motefuse.codes import ALARM
from motefuse.errors import MotefuseError
from motefuse.head.clock import Clock
from motefuse.head.detection.cluster import Cluster
from motefuse.head.detection.verdict import Verdict
from motefuse.head.storage.batch_writer import BatchWriter
from motefuse.head.storage.state_db import Alarm, StateDb
from motefuse.recordings import Mark
from motefuse.reviews import Review

_MOST_REASONS = 5


class AlarmHistory:
    def __init__(self, state: StateDb, writer: BatchWriter, clock: Clock, notifying: bool) -> None:
        self._state, self._writer, self._clock, self._notifying = state, writer, clock, notifying
        self._latest = dict(state.latest_alarms)

    def latest(self, cluster: Cluster) -> Alarm | None:
        return self._latest.get(cluster.name)

    def recent(self, cluster: Cluster) -> list[Alarm]:
        """Oldest first."""
        alarms = {alarm.number: alarm for alarm in self._state.alarms(cluster.name)}
        if latest := self.latest(cluster):
            alarms[latest.number] = latest
        return list(alarms.values())

    def follow(self, cluster: Cluster, change: Verdict) -> Alarm | None:
        """Returns the alarm that a change of decision starts or ends. The caller saves it with the change."""
        alarm, now = self.latest(cluster), self._clock.time()
        if change.decision == ALARM:
            alarm = Alarm(alarm.number + 1 if alarm else 1, now, change.because, True)
        elif alarm and alarm.end is None:
            alarm = replace(
                alarm, end=max(now, alarm.start), unacknowledged=alarm.unacknowledged and self._notifying
            )
            if alarm.review:
                self._writer.write_now(cluster.name, Mark(alarm.start, now, alarm.review))
        else:
            return None
        self._latest[cluster.name] = alarm
        return alarm

    def acknowledge(self, cluster: Cluster) -> None:
        if (alarm := self.latest(cluster)) and alarm.unacknowledged:
            self._save(cluster, [replace(alarm, unacknowledged=False)])

    def add_causes(self, cluster: Cluster, channels: list[str]) -> None:
        """More channels have gone wrong during the latest alarm, so it must be acknowledged again."""
        if alarm := self.latest(cluster):
            because = [*channels, *alarm.because][:_MOST_REASONS]
            self._save(cluster, [replace(alarm, because=because, unacknowledged=True)])

    def label_alarms(self, cluster: Cluster, numbers: Sequence[int], review: Review) -> None:
        """Label these alarms, or the latest if there are no numbers. That also acknowledges them."""
        alarms = {alarm.number: alarm for alarm in self.recent(cluster)}
        if not alarms:
            raise MotefuseError("There has been no alarm. To mark other time, give its start and end.")
        if unknown := set(numbers) - alarms.keys():
            raise MotefuseError(
                f"There is no alarm {min(unknown)}. Those kept are {min(alarms)} to {max(alarms)}."
            )
        chosen = [
            replace(alarms[number], review=review, unacknowledged=False)
            for number in numbers or [max(alarms)]
        ]
        self.label_spans(cluster, *(Mark(one.start, one.end or self._clock.time(), review) for one in chosen))
        self._save(cluster, chosen)

    def label_spans(self, cluster: Cluster, *marks: Mark) -> None:
        if not self._writer.write_now(cluster.name, *marks):
            raise MotefuseError("The head cannot save the label. Check that its disk has room.")

    def _save(self, cluster: Cluster, alarms: list[Alarm]) -> None:
        for alarm in alarms:
            if (latest := self.latest(cluster)) and latest.number == alarm.number:
                self._latest[cluster.name] = alarm
        self._state.save(alarms=[(cluster.name, alarm) for alarm in alarms])
