"""Replaying a cluster's history on a scratch engine, to find the events that the live engine missed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from motefuse.arrays import Ints, Longs
from motefuse.bundle import Bundle
from motefuse.codes import ALARM
from motefuse.engine import Engine
from motefuse.head.detection.report import decode_words
from motefuse.head.storage.history_state import HistoryState, Span, Stream
from motefuse.rules import node_rules

_RESPONSE_TICKS = 8  # for a model with memory to respond
_MOST_POLICY_TICKS = 10_000

StreamKey = tuple[str, int, int]  # the node, its boot and the rule id


class ReportLayout(NamedTuple):
    """What it takes to read one node's reports."""

    rule_id: int
    rules: list[list[int]]
    channels: list[int]


class PastEvent(NamedTuple):
    span: Span
    because: list[str]
    over: bool


class _Stretch(NamedTuple):
    """Some channels' words from one tick up to, but not including, another."""

    start: int
    stop: int
    channels: list[int]
    words: Sequence[int]


class Replayer:
    """For one bundle. It never touches the state of a live engine."""

    def __init__(self, bundle: Bundle) -> None:
        network, site = bundle.network, bundle.network.site
        self.bundle = bundle
        self.positions = {name: position for position, name in enumerate(site.channels)}
        self.node_rules = node_rules(site, network.rules)
        channels_by_node = site.node_channels()
        self.layouts = {
            node: ReportLayout(rules.id, [channel.rule for channel in rules.channels], channels_by_node[node])
            for node, rules in self.node_rules.items()
        }
        # Words that stay the same for longer than this change nothing more.
        policy_ticks = max(network.policy.confirm_ticks, network.policy.clear_ticks)
        self._settling_ticks = min(policy_ticks, _MOST_POLICY_TICKS) + _RESPONSE_TICKS

    def reads(self, node: str, rule_id: int) -> bool:
        """Whether a node's reports that carry this rule id are under this bundle's rules."""
        return node in self.layouts and self.layouts[node].rule_id == rule_id

    def causes_if_held(self, words: Ints) -> list[str] | None:
        """The causes of the alarm that these words would raise if they lasted, or None if they would not."""
        outcome = self._engine.fresh().advance(np.tile(words, (self._settling_ticks, 1, 1)))
        return self._engine.causes(words) if (outcome.decisions == ALARM).any() else None

    def events(
        self, history: HistoryState, since: int, now: int, stops: Mapping[StreamKey, int]
    ) -> list[PastEvent]:
        """Each time from `since` to `now` in which the history's words call for an alarm.

        `stops` has the tick from which a stream's words no longer hold, where that is known.
        """
        first, events = since - self._settling_ticks, []
        # Where a node's boots seem to overlap, neither may hide what the other saw, so each gets a turn.
        rebooted = any(len({one.boot for one in streams}) > 1 for streams in history.streams.values())
        for newest_counts in (False, True) if rebooted else (False,):
            every = self._stretches(history, first, now, newest_counts, stops)
            if stretches := [one for one in every if one.stop > first and one.start <= now]:
                events += self._events_in(stretches, since, now)
        return events

    def first_calm_tick(self, history: HistoryState, start: int, now: int) -> int:
        """The first tick from `start` that does not count towards an alarm, or the one after `now`."""
        stretches = [_Stretch(start, now + 1, [], []), *self._stretches(history, start, now, True, {})]
        ticks, words = self._lay_out(stretches, start, now + 1)
        probability = self._engine.fresh().advance(words[:, None]).probability[:, 0]
        return int(ticks[np.append(probability <= self.bundle.network.policy.low, True).argmax()])

    def _events_in(self, stretches: list[_Stretch], since: int, now: int) -> list[PastEvent]:
        first = since - self._settling_ticks
        ticks, words = self._lay_out(stretches, first, now + 1 + self._settling_ticks)
        outcome = self._engine.fresh().advance(words[:, None])
        raised = (outcome.decisions[:, 0] == ALARM) & (
            outcome.probability[:, 0] > self.bundle.network.policy.low
        )
        edges = np.flatnonzero(np.diff(raised, prepend=False, append=False)).reshape(-1, 2).tolist()
        events = []
        for start, stop in edges:
            if (last := int(ticks[stop]) - 1) >= since:
                span = Span(min(int(ticks[start]), now), min(last, now))
                events.append(PastEvent(span, self._engine.causes(words[start]), over=last != now))
        return events

    @cached_property
    def _engine(self) -> Engine:
        return Engine(self.bundle.network)

    def _stretches(
        self, history: HistoryState, first: int, now: int, newest_counts: bool, stops: Mapping[StreamKey, int]
    ) -> Iterator[_Stretch]:
        """Where two overlap, the later one counts."""
        bare_stops = [*(tick for tick, _ in history.bare_words[1:]), now + 1]
        for (start, by_name), stop in zip(history.bare_words, bare_stops, strict=False):
            names = [name for name in by_name if name in self.positions]
            yield _Stretch(
                start, stop, [self.positions[name] for name in names], [by_name[name] for name in names]
            )
        for node, streams in history.streams.items():
            for place in sorted(range(len(streams)), reverse=not newest_counts):
                if self.reads(node, (stream := streams[place]).rule_id):
                    known_stop = stops.get((node, stream.boot, stream.rule_id))
                    later = streams[place + 1 :]
                    yield from self._stream_stretches(node, stream, later, first, now, known_stop)
        for pause in history.pauses:
            channels = [at for name, at in self.positions.items() if pause.channel in ("", name)]
            yield _Stretch(pause.start, pause.end + 1, channels, [0] * len(channels))

    def _stream_stretches(
        self, node: str, stream: Stream, later: list[Stream], first: int, now: int, known_stop: int | None
    ) -> Iterator[_Stretch]:
        site, layout, offset = self.bundle.network.site, self.layouts[node], round(stream.offset)
        changes, stop = stream.changes, stream.confirmed + offset + 1
        successors = [one for one in later if one.boot != stream.boot and one.changes]
        if stream.ended or successors:
            # Nobody knows when the board lost power, so its last words are given the time to raise an alarm.
            stop += self._settling_ticks
            if successors and not stream.ended:
                next_start = successors[0].changes[0][0] + round(successors[0].offset)
                stop = max(stream.confirmed + offset + 1, min(stop, next_start))
        elif stream.current:
            stop = min(stop + site.node_timeout_ticks(node), now + 1)
        if known_stop is not None:
            stop = min(stop, known_stop)
        stops = [*(tick + offset for tick, _ in changes[1:]), stop]
        for (tick, packed), until in zip(changes, stops, strict=False):
            if until <= first:
                continue
            with suppress(ValueError):  # words that cannot be read are unknown
                yield _Stretch(tick + offset, until, layout.channels, decode_words(packed, layout.rules))

    def _lay_out(self, stretches: list[_Stretch], first: int, stop: int) -> tuple[Longs, Ints]:
        """Rows of words, with each long calm shortened, and the tick at which each row starts and all end."""
        edges = np.unique(np.clip([(one.start, one.stop) for one in stretches], first, stop))
        rows = np.zeros((len(edges) - 1, len(self.positions)), np.int32)
        for one in stretches:
            start, end = np.searchsorted(edges, [one.start, one.stop])
            rows[start:end, one.channels] = one.words
        lengths = np.minimum(np.diff(edges), self._settling_ticks)
        within = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        return np.append(np.repeat(edges[:-1], lengths) + within, edges[-1]), np.repeat(rows, lengths, axis=0)
