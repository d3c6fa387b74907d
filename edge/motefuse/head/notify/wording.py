"""What notices say."""

from collections import Counter
from collections.abc import Sequence

from motefuse.durations import duration
from motefuse.head.notify.config import Summary
from motefuse.head.storage.state_db import Alarm

MOST_NAMES = 10

_ENDINGS = {
    "recovered": "is over",
    "paused": "ended only because its channel was paused",
    "unknown": "ended only because its readings became unknown",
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


def summary(notices: Sequence[Summary]) -> Summary:
    """One notice that stands for these, of which some may be summaries."""
    counts, clusters = Counter[str](), dict[str, None]()
    for notice in notices:
        counts.update(notice.counts or {notice.kind: 1})
        clusters |= dict.fromkeys(notice.clusters or [notice.cluster])
    kinds = " and ".join(f"{count} of kind {kind}" for kind, count in sorted(counts.items()))
    text = (
        f"Some notices could not be sent in full: {kinds}, in {_listed(list(clusters))}. "
        "See `motefuse watch` and `motefuse label`."
    )
    first = min(notices, key=lambda notice: notice.time)
    return Summary("summary", "", first.head, first.time, text, counts=dict(counts), clusters=list(clusters))


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMES} more" if names[MOST_NAMES:] else ""
    return ", ".join(names[:MOST_NAMES]) + more
