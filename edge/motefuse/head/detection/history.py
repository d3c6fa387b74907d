"""What a cluster's nodes have reported lately, placed at the ticks in which it really happened.

A report may be held up, or be sent again after an outage. It carries its node's own count of ticks, and the
smallest lag between that count and the head's shows when each change was made. Whenever that differs from
what the live engine saw, the history is marked as unjudged, and `late_alarms.py` replays it.
"""

from collections.abc import Iterator
from typing import NamedTuple

from motefuse.head.detection.report import Report
from motefuse.head.storage.history_state import HistoryState, Span, Stream
from motefuse.site.node_clock import CLOCK_ERROR
from motefuse_node.frame import COMPLETE, COUNTER_MASK, WANTS_RECEIPT

UNKNOWN_WORDS = b""  # in place of a change's words, for a time of which nothing is known
FOR_EVER = 1 << 62

_PHASE_TICKS = 1  # nodes and the head do not tick at the same moments
_MOST_CHANGES, _MOST_STREAMS, _MOST_SPANS = 48, 6, 16
_SEQUENCE_WINDOW = 64  # a format 1 report that is further behind is from a new boot that drew the same number


class Receipt(NamedTuple):
    """What the head tells a node about its reports."""

    rules: int
    boot: int
    tick: int  # the head has every change up to this one
    gap: bool  # it has missed a later one


class History:
    def __init__(self) -> None:
        self.state = HistoryState()
        self.lost = 0  # reports that did not come in their turn
        self._twins_until: dict[str, int] = {}  # by node
        self._interrupted_at: int | None = None  # after this tick, the head may have missed counting some
        self._last_interruption = -FOR_EVER
        # Of the streams with late reports in the tick `_late_at`: the node's tick from which those tell.
        self._late_since: dict[tuple[str, int, int], int] = {}
        self._late_at = -FOR_EVER

    def restore(self, saved: HistoryState) -> None:
        """The next tick is taken to follow the saved one, until a report shows how many were missed."""
        self.state = saved
        self._mark_unjudged(saved.tick)
        self.interrupt(saved.tick)

    def interrupt(self, now: int) -> None:
        """Call this when messages, and perhaps ticks, may have been missed."""
        self._last_interruption = now
        earlier = self._interrupted_at
        if earlier is None or any(stream.heard > earlier for stream in self._every_stream()):
            self._interrupted_at = now
        for node in self.state.streams:
            self.lose_node(node)

    def lose_node(self, node: str) -> None:
        for stream in self.state.streams.get(node, ()):
            stream.current = False

    def take(self, node: str, report: Report, now: int, timeout_ticks: int) -> Receipt | None:
        """Add a report, and return any receipt that it calls for. Raises ValueError if it is out of date."""
        streams = self.state.streams.setdefault(node, [])
        stream = self._find(streams, report, now, timeout_ticks)
        if stream is None:
            stream = self._start(streams, report, now)
        elif report.late:
            stream.ended = True
            self._place_in_past(stream, report, now)
            self._keep_unjudged(node, stream, now)
        else:
            stream.ended = False
            if stream is not streams[-1] and (
                stream.sequence != report.sequence or (report.tick or 0) > stream.tick
            ):
                self._check_for_twin(node, stream, now, timeout_ticks)
            self._follow_clock(stream, report, now)
        tick = now - stream.lag if report.tick is None else report.tick
        if report.late:
            stream.current = False
            whole = True
        else:
            ahead = (report.sequence - stream.sequence) & COUNTER_MASK
            if 1 < ahead <= COUNTER_MASK // 2:
                self.lost += ahead - 1
            in_turn = ahead <= 1 and stream.confirmed == stream.tick
            whole = in_turn or report.delivery & COMPLETE != 0 or report.tick is None
            stream.sequence, stream.tick, stream.words = report.sequence, tick, report.words
            stream.current = whole and stream.lag - stream.offset < 2
        if whole and tick >= stream.confirmed:
            self._add_changes(stream, report, tick)
        if report.delivery & WANTS_RECEIPT or not whole:
            return Receipt(report.rule_id, report.boot, stream.confirmed, not whole)
        return None

    def twins(self, node: str, now: int, timeout_ticks: int) -> list[Stream]:
        """If two boards report under this node's name, the streams of all that were heard lately."""
        if self._twins_until.get(node, -1) < now:
            return []
        heard = [
            one for one in self.state.streams[node] if not one.ended and now - one.heard <= timeout_ticks
        ]
        if len({one.boot for one in heard}) > 1:
            return heard
        del self._twins_until[node]
        return []

    def has_twin(self, node: str, now: int) -> bool:
        return self._twins_until.get(node, -1) >= now

    def add_bare_words(self, now: int, words: dict[str, int]) -> None:
        changes = self.state.bare_words
        if not changes or changes[-1][1] != words:
            changes[:] = [*changes[-_MOST_CHANGES:], (now, words)]

    def follow_decision(self, now: int, alarm: bool) -> None:
        alarms = self.state.alarms
        in_force = [span for span in alarms if span.end == FOR_EVER]
        if alarm and not in_force:
            # If its reports were held up, the event began that much earlier.
            delays = (one.lag - one.offset for one in self._every_stream() if not one.current)
            self.add_alarm(Span(now - round(max(delays, default=0)), FOR_EVER))
        elif not alarm:
            for span in in_force:
                span.end = now - 1

    def follow_late_alarm(self, now: int) -> None:
        """An alarm for an event that is over does not stand for another one that has only just ended."""
        if not any(span.end == FOR_EVER for span in self.state.alarms):
            self.add_alarm(Span(now + _PHASE_TICKS, FOR_EVER))

    def has_alarmed(self, event: Span) -> bool:
        return any(
            event.start <= span.end + _PHASE_TICKS and span.start - _PHASE_TICKS <= event.end
            for span in self.state.alarms
        )

    def add_alarm(self, span: Span) -> None:
        self.state.alarms = [*self.state.alarms[-_MOST_SPANS:], span]

    def pause(self, channel: str, now: int, ticks: int) -> None:
        """Ignore what happens in a channel for this many ticks from now."""
        self.state.pauses = [*self.state.pauses[-_MOST_SPANS:], Span(now, now + ticks - 1, channel)]

    def resume(self, channel: str, now: int) -> None:
        for span in self.state.pauses:
            if span.channel == channel:
                span.end = min(span.end, now - 1)

    def _find(self, streams: list[Stream], report: Report, now: int, timeout_ticks: int) -> Stream | None:
        for stream in reversed(streams):
            if stream.boot == report.boot and stream.rule_id == report.rule_id:
                break
        else:
            return None
        if report.tick is None:
            behind = (report.sequence - stream.sequence) & COUNTER_MASK > COUNTER_MASK - _SEQUENCE_WINDOW
        else:
            behind = report.tick < stream.tick and not report.late
        if not behind:
            return stream
        if now - stream.heard <= timeout_ticks:
            raise ValueError("a newer report has come already")
        streams.remove(stream)  # a new boot has drawn the same number
        return None

    def _start(self, streams: list[Stream], report: Report, now: int) -> Stream:
        tick = report.tick or 0
        stream = Stream(
            report.rule_id, report.boot, report.sequence, tick, now - tick, now - tick, report.words
        )
        if report.tick is not None and report.sequence == 0 and not report.earlier:
            stream.confirmed = tick  # it is the first report, so none can have been missed
        if report.late or (report.earlier and self._interrupted_at is not None):
            self._forget_the_past(now)
        others = [] if report.late else [one for one in streams if one.boot != report.boot]
        for other in others:
            other.current = False
            # Across an interruption, the new boot does not show how soon the old one ended.
            other.ended |= other.heard <= self._last_interruption
        if others:
            # Only the board's last words were cut short. Those under earlier rules have been judged.
            self._mark_unjudged(max(other.confirmed + other.offset for other in others))
        if not report.late and any(one.boot == report.boot for one in streams):
            self._mark_unjudged(now)  # an event may have begun under the node's earlier rules
        stream.ended = report.late
        streams.insert(0 if report.late else len(streams), stream)
        if len(streams) > _MOST_STREAMS:
            streams.remove(min(streams, key=lambda one: one.heard))
        return stream

    def _forget_the_past(self, now: int) -> None:
        """Call this for changes that cannot be placed beside earlier alarms, pauses and switches of bundle.

        Those must not excuse the new changes. What they did excuse goes too, or it would alarm again.
        """
        state = self.state
        over = [span.end for span in (*state.alarms, *state.pauses) if span.end < now]
        excused = min(max(over, default=-FOR_EVER) + 1 + _PHASE_TICKS, now)
        settled = excused if state.unjudged is None else min(excused, state.unjudged)
        for span in state.alarms:
            if span.start <= settled <= span.end < now:  # nothing in an alarm's own time calls for another
                settled = min(span.end + 1 + _PHASE_TICKS, now)
        for stream in self._every_stream():
            while len(stream.changes) > 1 and stream.changes[1][0] + round(stream.offset) <= settled:
                del stream.changes[0]
        while len(state.bare_words) > 1 and state.bare_words[1][0] <= excused:
            del state.bare_words[0]  # the live engine saw these in their own ticks
        for streams in state.streams.values():
            for superseded in streams[:-1]:
                if superseded.known_until < settled:
                    superseded.changes.clear()
        state.alarms = [span for span in state.alarms if span.end == FOR_EVER]
        state.pauses = [span for span in state.pauses if span.end >= now]
        state.switched = -FOR_EVER

    def _check_for_twin(self, node: str, stream: Stream, now: int, timeout_ticks: int) -> None:
        """A board that has restarted never reports under its earlier boot again, so this is another board."""
        streams = self.state.streams[node]
        later = [
            one for one in streams[streams.index(stream) + 1 :] if one.boot != stream.boot and not one.ended
        ]
        if any(now - one.heard <= timeout_ticks for one in later):
            self._twins_until[node] = now + timeout_ticks

    def _follow_clock(self, stream: Stream, report: Report, now: int) -> None:
        if report.tick is None:
            if not stream.current:
                stream.changes.append((stream.confirmed + 1, UNKNOWN_WORDS))
            return
        lag = now - report.tick
        if self._catch_up(stream, lag):
            self._interrupted_at = None
        drift = CLOCK_ERROR * (report.tick - stream.tick)
        stream.offset = min(lag, stream.offset + drift)
        if not stream.current or abs(lag - stream.lag) > drift:
            self._mark_unjudged(stream.confirmed + stream.offset)
        stream.lag = lag

    def _place_in_past(self, stream: Stream, report: Report, now: int) -> None:
        """If a late report's last change seems yet to come, the head has missed at least that many ticks."""
        lag = now - (report.tick or 0)
        self._catch_up(stream, lag)
        stream.offset = min(lag, stream.offset)

    def _keep_unjudged(self, node: str, stream: Stream, now: int) -> None:
        """After a stall, late reports come together, and each moves those before it further into the past."""
        if self._late_at != now:
            self._late_at, self._late_since = now, {}
        if (key := (node, stream.boot, stream.rule_id)) in self._late_since:
            self._mark_unjudged(self._late_since[key] + stream.offset)
        elif stream.changes:
            self._late_since[key] = max(stream.confirmed, stream.changes[0][0])

    def _catch_up(self, stream: Stream, lag: int) -> bool:
        """If a stream was last heard before an interruption, count the ticks that were missed in it."""
        if self._interrupted_at is None or stream.heard > self._interrupted_at:
            return False
        self._count_missed_ticks(max(0, round(stream.offset - lag)), self._interrupted_at)
        return True

    def _count_missed_ticks(self, missed: int, last_before: int) -> None:
        """Move everything from before an interruption back, by the ticks that the head did not count."""
        state = self.state
        if not missed:
            return
        if state.unjudged is not None:
            state.unjudged -= missed
        for stream in self._every_stream():
            if stream.heard <= last_before:
                stream.offset -= missed
                stream.lag -= missed
        state.bare_words = [
            (tick - missed if tick <= last_before else tick, words) for tick, words in state.bare_words
        ]
        if state.switched <= last_before:
            state.switched -= missed
        for span in state.pauses:
            if span.start <= last_before:
                span.start, span.end = span.start - missed, span.end - missed
        for span in state.alarms:
            span.start -= missed if span.start <= last_before else 0
            span.end -= missed if span.end <= last_before else 0

    def _add_changes(self, stream: Stream, report: Report, tick: int) -> None:
        changes = stream.changes
        if stream.held_up and changes and changes[-1][1] != report.words:
            # The live engine saw the last words for too short a time, and only now is their length known.
            self._mark_unjudged(changes[-1][0] + stream.offset)
            stream.held_up = False
        stream.held_up |= not stream.current
        for change in report.earlier:
            if change[0] > stream.confirmed:
                changes.append(change)
                stream.held_up = True
                self._mark_unjudged(change[0] + stream.offset)
        if not changes or changes[-1][1] != report.words:
            changes.append((tick, report.words))
            del changes[:-_MOST_CHANGES]
        if not stream.current:
            self._mark_unjudged(min(tick, max(stream.confirmed, changes[0][0])) + stream.offset)
        stream.confirmed = tick

    def _mark_unjudged(self, tick: float) -> None:
        if self.state.unjudged is None or tick < self.state.unjudged:
            self.state.unjudged = round(tick)

    def _every_stream(self) -> Iterator[Stream]:
        return (stream for streams in self.state.streams.values() for stream in streams)
