"""Saying how an alarm or an `unknown` that was notified has ended, and keeping a flapping alarm quiet.

Only a recovery is an all-clear, of the kind `clear`. Any other end is of the kind `ended`. After a pause or
lost readings, the all-clear follows once the channels are read again and are calm.
"""

from dataclasses import dataclass, field

from msgspec.structs import replace

from motefuse.codes import ALARM, CLEAR
from motefuse.head.clock import Clock
from motefuse.head.decisions.alarm_history import AlarmHistory
from motefuse.head.detection.cluster import Cluster
from motefuse.head.detection.cluster_group import ClusterGroup
from motefuse.head.notify import wording
from motefuse.head.notify.config import Notifications
from motefuse.head.notify.sender import NoticeSender
from motefuse.head.storage.alarm import Alarm
from motefuse.head.storage.state_db import StateDb, Told

_LONGEST_CALM_SECONDS = 900.0
_FLAPPING_RETURNS = 2


@dataclass
class _Run:
    """Alarms of one cluster that followed each other with little calm between them."""

    number: int  # of the latest
    in_force_at: float  # when one last was, on the monotonic clock
    returns: int = 0
    causes: set[str] = field(default_factory=set)


class AllClears:
    def __init__(
        self,
        settings: Notifications,
        sender: NoticeSender,
        state: StateDb,
        clusters: ClusterGroup,
        alarms: AlarmHistory,
        clock: Clock,
    ) -> None:
        self._sender, self._state, self._alarms, self._clock = sender, state, alarms, clock
        self._queues = sender.queues if settings.all_clear else ()
        self._calm_seconds = min(settings.repeat_seconds, _LONGEST_CALM_SECONDS)
        self._told = {one: told for one in clusters if (told := state.told.get(one.name, Told())) != Told()}
        self._runs: dict[Cluster, _Run] = {}
        self._clear_since: dict[Cluster, int] = {}  # in ticks

    def follow_alarm(self, cluster: Cluster, alarm: Alarm) -> bool:
        """Call this for each notice of an alarm but its repeats. Returns whether it is news to a person."""
        now, run = self._clock.monotonic(), self._runs.get(cluster)
        if run is None or now - run.in_force_at >= self._calm_seconds:
            run = self._runs[cluster] = _Run(alarm.number, now)
        told, has_returned = self._told.get(cluster, Told()), alarm.number != run.number
        if has_returned:
            run.returns += 1
        is_known = told.alarm and not told.ending and run.causes.issuperset(alarm.because)
        run.number, run.in_force_at = alarm.number, now
        run.causes.update(alarm.because)
        self._remember(cluster, replace(told, alarm=True, ending=None))
        return not (has_returned and is_known and run.returns > _FLAPPING_RETURNS)

    def follow_outage(self, cluster: Cluster, since: float, missing: list[str]) -> None:
        """Call this for each notice of an `unknown`."""
        told = self._told.get(cluster, Told())
        if told.unknown_since is None:
            self._remember(cluster, replace(told, unknown_since=since, missing=missing[: wording.MOST_NAMES]))

    def flapping_text(self, cluster: Cluster) -> str:
        """A sentence to add to an alarm's notice, while the alarm keeps coming back."""
        run = self._runs.get(cluster)
        if run and run.returns >= _FLAPPING_RETURNS and self._may_return(cluster):
            return wording.flapping_text(run.returns, self._calm_seconds)
        return ""

    def send_due(self) -> None:
        for cluster, told in list(self._told.items()):
            alarm = self._alarms.latest(cluster) if told.alarm else None
            if cluster.running.decision == ALARM:
                self._clear_since.pop(cluster, None)
                if run := self._runs.get(cluster):
                    run.in_force_at = self._clock.monotonic()
            elif not (alarm and self._may_return(cluster)):
                self._send_ending(cluster, told, alarm)

    def _may_return(self, cluster: Cluster) -> bool:
        run = self._runs.get(cluster)
        return bool(run and run.returns and self._clock.monotonic() - run.in_force_at < self._calm_seconds)

    def _send_ending(self, cluster: Cluster, told: Told, alarm: Alarm | None) -> None:
        is_clear = cluster.running.decision == CLEAR
        ending = alarm and ("accepted" if alarm.accepted else alarm.ending)
        if alarm and ending not in ("recovered", told.ending):
            self._send_of_alarm("ended", cluster, replace(alarm, ending=ending))
            may_recover = ending in ("paused", "unknown")
            told = replace(told, alarm=may_recover, ending=ending if may_recover else None)
            self._remember(cluster, told)
        elif not is_clear:
            self._clear_since.pop(cluster, None)
        elif alarm and set(alarm.because).isdisjoint(cluster.running.missing()):
            if ending == "recovered" or self._is_confirmed(cluster):
                self._send_of_alarm("clear", cluster, alarm)
                self._remember(cluster, Told())
        elif told.unknown_since is None:
            self._clear_since.pop(cluster, None)
        elif self._is_confirmed(cluster):
            # While the cause of an alarm is still unknown, this is no all-clear.
            text = wording.outage_over_text(cluster.name, not alarm, cluster.running.missing())
            kind, since, channels = "ended" if alarm else "clear", told.unknown_since, told.missing
            self._sender.send(kind, cluster, since, text, channels, self._queues, channels=channels)
            self._remember(cluster, replace(told, unknown_since=None, missing=[]))

    def _is_confirmed(self, cluster: Cluster) -> bool:
        """Readings that have just come back may still be on their way to confirming an alarm."""
        clear_ticks = cluster.now - self._clear_since.setdefault(cluster, cluster.now)
        return clear_ticks >= cluster.bundle.network.policy.confirm_ticks

    def _send_of_alarm(self, kind: str, cluster: Cluster, alarm: Alarm) -> None:
        text = wording.ending_text(cluster.name, alarm, kind == "clear", self._clock.time())
        fields = {"channels": alarm.because, "alarm": alarm.number, "ending": alarm.ending}
        shown = [*alarm.because, *alarm.former]
        self._sender.send(kind, cluster, alarm.start, text, shown, self._queues, **fields)

    def _remember(self, cluster: Cluster, told: Told) -> None:
        self._clear_since.pop(cluster, None)
        if told != self._told.pop(cluster, Told()):
            self._state.save_told(cluster.name, told)
        if told != Told():
            self._told[cluster] = told
