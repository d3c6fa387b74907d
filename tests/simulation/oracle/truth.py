"""When `predict` would alarm on the readings that were really taken. It uses nothing of the head's code.

The docstring of `promises` explains each exemption that is applied here.
"""

import math
from functools import lru_cache

import numpy as np

from motefuse.codes import ALARM
from motefuse_node.rule.counts import to_counts
from motefuse_node.rule.warm_up import WARM_UP_READINGS
from motefuse_trainer.replay.network import replay
from simulation.board import STORING_SECONDS
from simulation.faults import OUTAGES
from simulation.sites import BARE, PAST_LIMIT, PERIOD_SECONDS, RESOLUTION, bundle_of

_LEAD_TICKS, _TRAIL_TICKS = WARM_UP_READINGS + 2, 5
_RECONNECT_SECONDS = 25  # the longest that a head takes to notice a dead connection, and to replace it


def nodes_of(world, event):
    return sorted({world.site.channels[channel].node for channel in event.channels})


def owed_alarms(history, event):
    """The spans of time for which the event must have its alarm."""
    pieces = [window(history.world, event)]
    for start, end in _exempt_spans(history, event):
        pieces = without(pieces, start, end)
    spans = []
    for start, end in pieces:
        ticks = np.flatnonzero(np.all(_replays(history.world, event, start, end), axis=0))
        if len(ticks):
            spans.append((start + (ticks[0] + 1) * PERIOD_SECONDS, start + ticks[-1] * PERIOD_SECONDS))
    if event.level == PAST_LIMIT:
        return spans
    return [(max(start, history.trained_since), end) for start, end in spans if end >= history.trained_since]


def without(spans, start, end):
    cut = [part for low, high in spans for part in ((low, min(high, start)), (max(low, end), high))]
    return [(low, high) for low, high in cut if low < high]


def could_alarm(world, event, one_tick_longer=False):
    return np.any(_replays(world, event, *window(world, event), one_tick_longer))


def window(world, event):
    period_seconds = world.design.period_seconds
    return event.start - _LEAD_TICKS * period_seconds, event.end + _TRAIL_TICKS * period_seconds


def counts_taken(world, event, start, end):
    """The event's readings in a span, with a row for each of the site's channels."""
    names = list(world.site.channels)
    counts = np.zeros((len(names), math.ceil((end - start) / world.design.period_seconds)), np.int32)
    readings = [one for board in world.boards for one in board.readings] + world.bare_readings
    lengths = []
    for channel in event.channels:
        own = [reading for time, name, reading in readings if name == channel and start <= time < end]
        own = own[: counts.shape[1]]
        counts[names.index(channel), : len(own)] = [to_counts(reading, RESOLUTION) for reading in own]
        lengths.append(len(own))
    return counts[:, : min(lengths)]


def _replays(world, event, start, end, one_tick_longer=False):
    """Whether each tick is an alarm, for each way in which the ticks of two nodes can line up."""
    names, nodes = list(world.site.channels), nodes_of(world, event)
    counts = counts_taken(world, event, start, end)
    if not counts.any():
        return [[False]]
    if one_tick_longer:
        last = np.flatnonzero(counts.any(axis=0))[-1]
        counts = np.insert(counts, last, counts[:, last], axis=1)
    variants = [counts]
    if len(nodes) > 1:
        row = names.index(event.channels[1])
        for shifted in (np.append(0, counts[row, :-1]), np.append(counts[row, 1:], 0)):
            variants.append(counts.copy())
            variants[-1][row] = shifted
    return [alarm_ticks(world.design, one.tobytes()) for one in variants]


@lru_cache(4096)
def alarm_ticks(design, counts):
    network = bundle_of(design).network
    return replay(network, np.frombuffer(counts, np.int32).reshape(len(network.rules), -1)).decisions == ALARM


def _exempt_spans(history, event):
    nodes = nodes_of(history.world, event)
    for fault in history.faults:
        if fault.target in nodes and fault.kind in OUTAGES:
            erases = fault.kind == "swap" or len(nodes) > 1
            start = history.undelivered_since(fault.start, nodes) if erases else fault.start
            margin_seconds = 2 * PERIOD_SECONDS if fault.kind == "swap" else STORING_SECONDS
            yield start - margin_seconds, _first_reading_after(history.world, fault)
        elif BARE in nodes and fault.target in ("head", "broker") and fault.can_delay:
            yield fault.start - PERIOD_SECONDS, fault.end + _RECONNECT_SECONDS
    for time, request in history.taken("pause", "accept"):
        if request.fields["channel"] in ("", *event.channels):
            start = history.undelivered_since(time, nodes) - 2 * PERIOD_SECONDS
            if request.verb == "pause":
                yield start, pause_end(history, time, request.fields["seconds"])
            else:
                end = history.delivered_by(time, nodes) + _accepting_seconds(history.world)
                yield start, max(end, event.end) if event.level < 0 and event.start < end else end


def _first_reading_after(world, fault):
    boards = [board for board in world.boards if board.name == fault.target]
    times = (time for board in boards for time, _, _ in board.readings if time >= fault.end)
    return min(times, default=math.inf)


def _accepting_seconds(world):
    """A sleeping node hears of an `accept` only when it next reports."""
    return (WARM_UP_READINGS + 1 + (world.site.heartbeat_ticks if world.design.has_sleeper else 0)) * (
        PERIOD_SECONDS
    )


def pause_end(history, start, seconds):
    """A pause is counted in the head's ticks, so it can last longer if the head stops."""
    end = start + seconds + 2 * history.world.design.period_seconds
    for fault in sorted(history.faults):
        if fault.target == "head" and fault.kind in (*OUTAGES, "freeze") and start <= fault.start <= end:
            end = max(end, history.delivered_by(fault.end, []) + seconds)
    return end
