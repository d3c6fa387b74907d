"""What lost packets did to a rehearsal's alarms, beside those of a perfect link."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from motefuse.arrays import Codes, Flags, Ints, Longs
from motefuse.codes import ALARM, DECISION_NAMES, UNKNOWN
from motefuse.site.schema import Site
from motefuse_trainer.replay.matching import alarm_episodes, match_alarms
from motefuse_trainer.windows import runs

_NEVER = -1


@dataclass(frozen=True)
class Outcomes:
    """What became of a perfect link's alarms, or of the labelled events that it catches."""

    on_perfect_link: int
    in_time: int
    late: int  # the alarm came only after it was over
    missed: int
    first_missed_tick: int | None
    mean_delay_seconds: float  # that the losses added, to those in time and those that were late
    worst_delay_seconds: float


@dataclass(frozen=True)
class Losses:
    alarms: Outcomes
    extra_alarms: int  # that a perfect link does not raise
    unknown_seconds: float
    perfect_unknown_seconds: float
    labelled_events: int | None = None
    events: Outcomes | None = None

    @property
    def first_missed_tick(self) -> int | None:
        ticks = (one.first_missed_tick for one in (self.alarms, self.events) if one)
        return min((tick for tick in ticks if tick is not None), default=None)


def compare_links(
    site: Site,
    perfect: Codes,
    lossy: Ints,
    published: Sequence[Mapping[str, Any]],
    labels: tuple[Flags, Flags] | None = None,
) -> Losses:
    """Compare each tick's decision on the two links.

    `published` has the lossy head's messages. `labels` flags the ticks in an event, and those with a label.
    """
    alarm = np.zeros(len(lossy) + 1, np.bool_)  # the last tick may publish a late alarm for the next
    alarm[:-1] = lossy == ALARM
    told = [one for one in published if one["decision"] == DECISION_NAMES[ALARM]]
    alarm[[one["tick"] for one in told]] = True
    late_ticks = sorted({one["tick"] for one in told if one["late"]})
    present = alarm.copy()  # a late alarm is for an event that is over, and not for one in its own tick
    present[late_ticks] = False
    present[:-1] |= alarm[:-1] & (perfect == ALARM)
    patience_ticks = max(map(site.node_timeout_ticks, site.modems()))
    episodes = alarm_episodes(perfect == ALARM)
    raised_at = _raised_at(episodes, present, late_ticks, patience_ticks)

    def outcomes(spans: Longs, ticks: Longs) -> Outcomes:
        # A lost alarm at the very end of the log has had no time to be repeated.
        counted = (ticks != _NEVER) | (spans[:, 0] + patience_ticks < len(lossy))
        return _outcomes(spans[counted], ticks[counted], site.period_seconds)

    explained = np.append(perfect == ALARM, False)
    explained[raised_at[raised_at != _NEVER]] = True
    labelled_events = events = None
    if labels:
        matches = match_alarms(perfect == ALARM, *labels)
        caught = matches.caught_at >= 0
        spans = np.stack([matches.caught_at[caught], matches.events[caught, 1]], axis=1)
        own = np.searchsorted(episodes[:, 1], spans[:, 0], "right")
        ticks = _first_ticks(np.stack([spans[:, 0], episodes[own, 1]], axis=1), present)
        ticks = np.where((ticks == _NEVER) & (raised_at[own] >= spans[:, 0]), raised_at[own], ticks)
        labelled_events, events = len(caught), outcomes(spans, ticks)
    return Losses(
        alarms=outcomes(episodes, raised_at),
        extra_alarms=sum(not explained[start:end].any() for start, end in alarm_episodes(alarm)),
        unknown_seconds=int(np.count_nonzero(lossy == UNKNOWN)) * site.period_seconds,
        perfect_unknown_seconds=int(np.count_nonzero(perfect == UNKNOWN)) * site.period_seconds,
        labelled_events=labelled_events,
        events=events,
    )


def _first_ticks(spans: Longs, flags: Flags) -> Longs:
    """The first flagged tick in each span."""
    flagged = np.append(np.flatnonzero(flags), len(flags))
    first = flagged[np.searchsorted(flagged, spans[:, 0])]
    return np.where(first < spans[:, 1], first, _NEVER)


def _raised_at(episodes: Longs, present: Flags, late_ticks: Sequence[int], patience_ticks: int) -> Longs:
    """The tick in which the lossy link raised each of the perfect link's alarms.

    Where it had no alarm at the time, a later one counts: one that began soon after and before the next was
    due, or else one that is marked as late. Each of those stands for only one of the perfect link's.
    """
    raised_at = _first_ticks(episodes, present)
    rises, spare = runs(present)[:, 0], list(late_ticks)
    rises = rises[~np.isin(rises - 1, late_ticks)]  # these only prolong a late alarm
    next_starts = np.append(episodes[1:, 0], len(present))
    for place in np.flatnonzero(raised_at == _NEVER):
        end = episodes[place, 1]
        soon = rises[(rises >= end) & (rises < min(end + patience_ticks, next_starts[place]))]
        if candidates := [*soon[:1], *(tick for tick in spare if tick >= episodes[place, 0])]:
            raised_at[place] = min(candidates)
            spare = [tick for tick in spare if tick > raised_at[place]]
    return raised_at


def _outcomes(spans: Longs, raised_at: Longs, period_seconds: float) -> Outcomes:
    missed = raised_at == _NEVER
    delays = (raised_at - spans[:, 0])[~missed] * period_seconds
    late = int(np.count_nonzero(raised_at >= spans[:, 1]))
    return Outcomes(
        on_perfect_link=len(spans),
        in_time=len(delays) - late,
        late=late,
        missed=int(missed.sum()),
        first_missed_tick=int(spans[missed][0, 0]) if missed.any() else None,
        mean_delay_seconds=float(delays.mean()) if len(delays) else 0.0,
        worst_delay_seconds=float(delays.max(initial=0)),
    )
