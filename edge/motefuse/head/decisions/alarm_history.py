"""Each cluster's recent alarms, for a person to acknowledge and to label."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

from msgspec.structs import replace

from motefuse.codes import ALARM, UNKNOWN
from motefuse.errors import MotefuseError
from motefuse.head.clock import Clock
from motefuse.head.detection.cluster import Cluster
from motefuse.head.detection.verdict import Verdict
from motefuse.head.requests import Ending
from motefuse.head.storage.alarm import Alarm
from motefuse.head.storage.batch_writer import BatchWriter
from motefuse.head.storage.state_db import KEPT_ALARMS, StateDb
from motefuse.recordings import Mark
from motefuse.reviews import Review


class AlarmHistory:
    def __init__(self, state: StateDb, writer: BatchWriter, clock: Clock, notifying: bool) -> None:
        self._state, self._writer, self._clock, self._notifying = state, writer, clock, notifying
        self._latest = dict(state.latest_alarms)
        self._owed = {(name, alarm.number): alarm for name, alarm in state.owed_alarms}

    def one_write(self) -> AbstractContextManager[None]:
        """All that is stored inside this, notices too, is stored in one transaction."""
        return self._state.one_write()

    def latest(self, cluster: Cluster) -> Alarm | None:
        return self._latest.get(cluster.name)

    def recent(self, cluster: Cluster, last: int = KEPT_ALARMS) -> list[Alarm]:
        """Oldest first."""
        alarms = {alarm.number: alarm for alarm in self._state.alarms(cluster.name, last)}
        if latest := self.latest(cluster):
            alarms[latest.number] = latest
        return list(alarms.values())[-last:]

    def follow(self, cluster: Cluster, change: Verdict) -> Alarm | None:
        """Returns the alarm that a change of decision starts or ends. The caller saves it with the change."""
        alarm, now = self.latest(cluster), self._clock.time()
        if change.decision == ALARM:
            number = alarm.number + 1 if alarm else 1
            alarm = Alarm(
                number,
                now,
                change.because,
                True,
                late=change.late,
                notice_owed=self._notifying,
                bundle=cluster.bundle.id,
            )
        elif alarm and alarm.end is None:
            alarm = replace(alarm, end=max(now, alarm.start), ending=_ending(cluster, alarm, change))
            if alarm.review:
                self._writer.write_now(cluster.name, Mark(alarm.start, now, alarm.review))
        else:
            return None
        self._remember(cluster, alarm)
        return alarm

    def take_owed(self, clusters: Mapping[str, Cluster]) -> list[tuple[Cluster, Alarm]]:
        """The alarms that need a notice. Queue those inside the same `one_write`, so a crash loses none."""
        owed, self._owed = self._owed, {}
        taken = [(clusters[name], alarm) for (name, _), alarm in owed.items() if name in clusters]
        for cluster, alarm in taken:
            self._save(cluster, [replace(alarm, notice_owed=False)])
        return taken

    def acknowledge(self, cluster: Cluster) -> None:
        if (alarm := self.latest(cluster)) and alarm.unacknowledged:
            self._save(cluster, [replace(alarm, unacknowledged=False)])

    def follow_accept(self, cluster: Cluster, channel: str) -> None:
        """Call this when one channel's level is accepted, or with no name when all are."""
        alarm, channels = self.latest(cluster), cluster.running.site.channels
        if alarm and alarm.ending in (None, "paused", "unknown") and not alarm.accepted:
            inputs = [one for name in alarm.because if name in channels for one in channels[name].sum]
            if not alarm.because or channel in ("", *alarm.because, *inputs):
                self._save(cluster, [replace(alarm, accepted=True)])

    def follow_renames(self, cluster: Cluster) -> None:
        """Call this when another bundle runs, so that a renamed cause is not taken for a new one."""
        if (alarm := self.latest(cluster)) and alarm.end is None:
            because, former = (list(map(cluster.present_name, one)) for one in (alarm.because, alarm.former))
            if (because, former) != (alarm.because, alarm.former):
                self._save(cluster, [replace(alarm, because=because, former=former)])

    def set_causes(self, cluster: Cluster, causes: set[str], is_news: bool) -> None:
        """Record what keeps the latest alarm in force now. News must be notified and acknowledged again."""
        alarm = self.latest(cluster)
        if alarm and alarm.bundle != cluster.bundle.id and causes.difference(cluster.running.missing()):
            # A new bundle finds it too, so its end will be a recovery.
            alarm = replace(alarm, bundle=cluster.bundle.id)
            self._save(cluster, [alarm])
        if not alarm or (causes == set(alarm.because) and not is_news):
            return
        because = sorted(causes - set(alarm.because)) + [name for name in alarm.because if name in causes]
        former = [name for name in (*alarm.because, *alarm.former) if name not in causes]
        alarm = replace(alarm, because=because, former=former, late=False)
        if is_news:
            alarm = replace(alarm, unacknowledged=True, notice_owed=self._notifying)
        self._save(cluster, [alarm])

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
            self._remember(cluster, alarm)
        self._state.save(alarms=[(cluster.name, alarm) for alarm in alarms])

    def _remember(self, cluster: Cluster, alarm: Alarm) -> None:
        if not (latest := self.latest(cluster)) or alarm.number >= latest.number:
            self._latest[cluster.name] = alarm
        if alarm.notice_owed:
            self._owed[cluster.name, alarm.number] = alarm


def _ending(cluster: Cluster, alarm: Alarm, change: Verdict) -> Ending:
    """An alarm's end shows a recovery only if the channels that caused it are still judged as before."""
    causes = set(alarm.because or cluster.running.site.channels)
    if not causes.isdisjoint(cluster.paused()):
        return "paused"
    if alarm.accepted:
        return "accepted"
    if alarm.bundle not in ("", cluster.bundle.id):
        return "replaced"
    if change.decision == UNKNOWN or not causes.isdisjoint(change.missing):
        return "unknown"
    return "recovered"
