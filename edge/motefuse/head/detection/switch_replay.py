"""Replaying a history in which the bundle has changed.

Each time is judged by the bundle that ran then, and a node that was away by its own rules. A node that has
gone over to the new rules says no more under the old ones, so its last words under those do not hold on.
"""

from collections.abc import Sequence
from typing import NamedTuple

from motefuse.head.detection.history import UNKNOWN_WORDS
from motefuse.head.detection.late_alarms import PastEvent, Replayer, StreamKey
from motefuse.head.storage.history_state import HistoryState, Stream


class Findings(NamedTuple):
    events: list[PastEvent]
    is_open: bool  # an event that began under earlier rules may yet last long enough to be an alarm


def replay_history(
    history: HistoryState, running: Replayer, earlier: Sequence[Replayer], since: int, now: int
) -> Findings:
    """`earlier` is for the bundles that ran before, latest first."""
    events, is_open = running.events(history, max(since, history.switched), now, {}), False
    stops: dict[StreamKey, int] = {}
    behind: dict[StreamKey, int] = {}  # the streams under earlier rules, with how far each is known
    for node, streams in history.streams.items():
        for stream in (one for one in streams if not running.reads(node, one.rule_id)):
            key = (node, stream.boot, stream.rule_id)
            if (stop := _stop_of(history, running, node, stream, now)) is not None:
                stops[key] = stop
            if stream.known_until >= since or stops.get(key, since) > since:
                behind[key] = stream.known_until
    if since < history.switched and earlier:
        before = earlier[0].events(history, since, now, stops)
        events += [event for event in before if event.span.start < history.switched]
    for replayer in earlier:
        if own := [key for key in behind if replayer.reads(key[0], key[2])]:
            last = max(map(behind.pop, own)) + replayer.bundle.network.policy.confirm_ticks
            events += [one for one in replayer.events(history, since, now, stops) if one.span.start <= last]
            is_open |= now < last and any(stops.get(key, now) > now for key in own)
    return Findings(events, is_open)


def end_last_words(
    history: HistoryState, running: Replayer, staged: Replayer, earlier: Sequence[Replayer], now: int
) -> None:
    """Where a staged bundle brings back rules that a node has left, write down when it left them.

    Its reports will go on in the old stream, whose last words would otherwise seem to have held in between.
    """
    for node, streams in history.streams.items():
        for stream in (one for one in streams if staged.reads(node, one.rule_id)):
            ran_before = any(one.reads(node, stream.rule_id) for one in earlier)
            if not ran_before or running.reads(node, stream.rule_id) or _has_end(history, stream):
                continue
            if (stop := _stop_of(history, running, node, stream, now)) is not None:
                stream.changes.append((stop - round(stream.offset), UNKNOWN_WORDS))


def _has_end(history: HistoryState, stream: Stream) -> bool:
    """A head that restarts stages its bundle again, and by then the node may be back on those rules."""
    return any(
        words == UNKNOWN_WORDS and tick + round(stream.offset) >= history.switched
        for tick, words in stream.changes
    )


def _stop_of(history: HistoryState, running: Replayer, node: str, old: Stream, now: int) -> int | None:
    """The tick at which a stream's last words end, or None if its boot has not gone over to the new rules."""
    for new in history.streams[node]:
        if new.boot == old.boot and new.changes and running.reads(node, new.rule_id):
            began = new.changes[0][0] + round(new.offset)
            stop = max(began, history.switched, old.confirmed + round(old.offset) + 1)
            if began < history.switched or stop > now:
                return stop
            # The running bundle missed the start of any event, so the old words count while it lasts.
            return running.first_calm_tick(history, stop, now)
    return None
