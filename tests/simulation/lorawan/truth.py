"""Which events `predict` alarms on, whatever the phase of a node's slots. `promises` lists the exemptions."""

import numpy as np

from motefuse_node.rule.warm_up import WARM_UP_READINGS
from simulation.board import STORING_SECONDS
from simulation.oracle.truth import alarm_ticks, counts_taken, nodes_of, pause_end, window, without


def owed_alarms(history, event):
    """For each alarm that the event is owed, the span in which every phase has it. That may be empty."""
    world, period_seconds = history.world, history.world.design.period_seconds
    pieces = [_window(world, event)]
    for start, end in exempt_spans(history, nodes_of(world, event), event):
        pieces = without(pieces, start, end)
    spans = []
    for start, end in pieces:
        every = _replays(world, event, start, end)
        if all(map(len, every)):
            first, last = max(ticks[0] for ticks in every), min(ticks[-1] for ticks in every)
            spans.append((start + (first + 1) * period_seconds, start + last * period_seconds))
    return spans


def could_alarm(world, event):
    return any(len(ticks) for ticks in _replays(world, event, *_window(world, event)))


def exempt_spans(history, nodes, event=None):
    """With no event, these are the spans for any channel of the nodes."""
    world, period_seconds = history.world, history.world.design.period_seconds
    slot_seconds = world.slot_ticks * period_seconds
    for fault in history.faults:
        if fault.target in nodes and fault.kind == "power cut":
            start = history.undelivered_since(fault.start, nodes) if len(nodes) > 1 else fault.start
            yield start - (slot_seconds - period_seconds) - STORING_SECONDS, fault.end
    for time, request in history.taken("pause", "accept"):
        if event is None or request.fields["channel"] in ("", *event.channels):
            start = history.undelivered_since(time, nodes) - period_seconds - slot_seconds
            if request.verb == "pause":
                yield start, pause_end(history, time, request.fields["seconds"])
            else:
                end = max([history.delivered_by(time, nodes), *world.accepting_times])
                end += (WARM_UP_READINGS + 1 + world.site.heartbeat_ticks) * period_seconds
                yield start, max(end, event.end) if event and event.level < 0 and event.start < end else end


def _window(world, event):
    start, end = window(world, event)
    return start, end + world.slot_ticks * world.design.period_seconds


def _replays(world, event, start, end):
    """The ticks that are alarms, for each phase of the slots and each way in which two nodes can line up."""
    counts, slot_ticks = counts_taken(world, event, start, end), world.slot_ticks
    if not counts.any():
        return [[]]
    variants = [counts]
    if len(nodes_of(world, event)) > 1:
        row, ticks = list(world.site.channels).index(event.channels[1]), counts.shape[1]
        padded = np.pad(counts[row], slot_ticks)
        for shifted in padded[:ticks], padded[-ticks:]:
            variants.append(counts.copy())
            variants[-1][row] = shifted
    return [
        np.flatnonzero(alarm_ticks(world.design, np.pad(one, ((0, 0), (phase, 0))).tobytes())) - phase
        for one in variants
        for phase in range(slot_ticks)
    ]
