"""What notices say."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime

from motefuse.durations import duration
from motefuse.head.notify.config import Summary
from motefuse.head.requests import NodeWarning
from motefuse.head.storage.alarm import Alarm
from motefuse.head.values.value import Values, describe_value

MOST_NAMES = 10
TITLES = {
    "alarm": "alarm",
    "unknown": "cannot decide",
    "clear": "all clear",
    "ended": "no all-clear",
    "warning": "warning",
    "summary": "summary",
    "test": "test",
}

_MOST_WARNINGS = 5
_HELD_UP_SECONDS = 60

_ENDINGS = {
    "recovered": "is over",
    "paused": "ended only because its channel was paused",
    "unknown": "ended only because its readings became unknown",
    "accepted": "ended after its level was accepted as normal",
    "replaced": "ended after the detector was replaced",
    None: "has ended",
}


def alarm_text(cluster: str, alarm: Alarm, repeat: bool, now: float) -> str:
    text = f"Alarm in {cluster}" + (f": {_listed(alarm.because)}." if alarm.because else ".")
    age = duration(max(0, now - alarm.start))
    if alarm.former:
        text += f" Earlier in this alarm: {_listed(alarm.former)}."
    if alarm.late:
        text += " The event was reported late, and is already over."
        return f"{text} The report came {age} ago, and is not acknowledged." if repeat else text
    state = "is in force" if alarm.end is None else _ENDINGS[alarm.ending]
    if repeat:
        return f"{text} It began {age} ago, {state}, and is not acknowledged."
    return text if alarm.end is None else f"{text} It began {age} ago, and {state}."


def outage_text(cluster: str, seconds: float, missing: Sequence[str], problem: str) -> str:
    if problem:
        return f"Cluster {cluster} has been unable to decide for {duration(seconds)}. {problem}"
    return (
        f"Cluster {cluster} has had too few readings to decide for {duration(seconds)}. "
        f"Nothing is known of {_listed(missing)}."
    )


def flapping_text(returns: int, calm_seconds: float) -> str:
    return (
        f" It has come back {returns} times, so take it as in force until {duration(calm_seconds)} of calm."
    )


def ending_text(cluster: str, alarm: Alarm, is_all_clear: bool, now: float) -> str:
    subject = f"alarm of {_listed(alarm.because)}" if alarm.because else "alarm"
    subject += f" that began {duration(max(0, now - alarm.start))} ago"
    if not is_all_clear:
        return f"In {cluster}, the {subject} {_ENDINGS[alarm.ending]}. This is not an all-clear."
    again = "" if alarm.ending == "recovered" else ", and its channels are watched again"
    return f"All clear in {cluster}: the {subject} is over{again}."


def outage_over_text(cluster: str, is_all_clear: bool, missing: Sequence[str]) -> str:
    rest = f" Still nothing is known of {_listed(missing)}." if missing else ""
    if is_all_clear:
        return f"All clear in {cluster}: it can decide again, and there is no alarm.{rest}"
    return f"Cluster {cluster} can decide again.{rest} This is not an all-clear of its last alarm."


def warnings_text(cluster: str, warnings: Sequence[NodeWarning]) -> str:
    more = " There are more: see `motefuse doctor`." if warnings[_MOST_WARNINGS:] else ""
    return f"Warning in {cluster}. {' '.join(one.text for one in warnings[:_MOST_WARNINGS])}{more}"


def many_warnings_text(by_cluster: Mapping[str, Sequence[NodeWarning]]) -> str:
    cluster, warnings = next(iter(by_cluster.items()))
    return (
        f"New warnings in {_listed(list(by_cluster))}. See `motefuse watch` for all of them. "
        f"The first is in {cluster}. {warnings[0].text}"
    )


def readings_text(values: Values, now: datetime) -> str:
    each = "; ".join(f"{name} = {describe_value(value, now)}" for name, value in values.items())
    return f" Readings: {each}." if each else ""


def held_up_text(written: datetime | None, now: datetime) -> str:
    """The ages in a notice count from when it was written."""
    seconds = (now - written).total_seconds() if written else 0
    return f" This notice was written {duration(seconds)} ago." if seconds >= _HELD_UP_SECONDS else ""


def summary(notices: Sequence[Summary]) -> Summary:
    """One notice that stands for these, of which some may be summaries."""
    counts, clusters = Counter[str](), dict[str, None]()
    for notice in notices:
        counts.update(notice.counts or {notice.kind: 1})
        clusters |= dict.fromkeys(filter(None, notice.clusters or [notice.cluster]))
    kinds = " and ".join(f"{count} of kind {kind}" for kind, count in sorted(counts.items()))
    where = f", in {_listed(list(clusters))}" if clusters else ""  # a warning about many clusters names none
    advice = "See `motefuse watch` and `motefuse label`."
    text = f"Some notices could not be sent in full: {kinds}{where}. {advice}"
    first = min(notices, key=lambda notice: notice.time)
    return Summary("summary", "", first.head, first.time, text, counts=dict(counts), clusters=list(clusters))


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMES} more" if names[MOST_NAMES:] else ""
    return ", ".join(names[:MOST_NAMES]) + more
