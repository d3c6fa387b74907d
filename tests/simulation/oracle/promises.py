"""The promises that every run must keep. Each check yields a sentence for each breach.

An event is owed an alarm if `predict` alarms on the readings that its nodes took. An alarm must be in force
during the event. Failing that, one must be in force before the faults around the event have settled, at a
moment when the head has just read a message that one of those nodes sent since, or has just come back with
one on its disk.

These readings are exempt:

1. Those that a board took in the 3 s before it lost power: it waits for a receipt before it wears its flash.
   Readings before and after a power cut are replayed apart, because it cannot know how long it was off.
2. Those that a swapped board had not been able to deliver, and those that a new one took before it had rules.
3. Those of a paused channel, and those that were still on their way when the pause began. An `accept` counts
   as a pause until the node has warmed up again, and it ends a guard's event.
4. Bare readings that were published while the head was away, or in the tick before. Nobody keeps them.

A head that starts from a site file runs only its hard limits until it switches to the pushed bundle. A staged
bundle decides nothing, so any other event is owed an alarm only from that switch on.

Nodes tick out of phase, so an event on two nodes is owed an alarm only if it would have one with either node
a tick earlier. It is owed none if one of them lost power before the head had its part, which erases its
timing.

A node's clock drifts against the head's. Where its tick slips behind the head's during an event, the head
sees the event for one more tick than the node did, and may alarm just before the report that ends it.

A twin's first reports look like those of a board that has restarted. So it may cause a `clear` for a
heartbeat, or for as long as a fault keeps the other board from the head.
"""

import json
import struct
from itertools import pairwise

import numpy as np

from motefuse import recordings
from motefuse.mqtt import topics
from motefuse_trainer.replay.network import replay
from simulation.applying import NEW_NAMES
from simulation.faults import OUTAGES
from simulation.oracle import truth
from simulation.oracle.history import History
from simulation.sites import BARE, BOARDS, CLUSTER, PERIOD_SECONDS, RAISED, bundle_of
from simulation.updates.file_system import release
from simulation.world import QUIET_TICKS

DEAD_HEAD_SECONDS = 180
_ROUNDING_SECONDS = 0.001  # a decision's time is published to the microsecond
_SLIP_SECONDS = 0.02  # a board's clock loses no more while an alarm is being confirmed
_SLACK_SECONDS = 2 * PERIOD_SECONDS  # a node's tick, and then the head's


def breaches(world):
    history = History(world)
    owed = [(event, span) for event in world.scenario.events for span in truth.owed_alarms(history, event)]
    return [
        *lost_events(history, owed),
        *false_clears(history, owed),
        *false_alarms(history),
        *lost_decisions(history),
        *lost_requests(history),
        *lost_rows(history),
        *needless_messages(history),
        *torn_updates(world),
    ]


def lost_events(history, owed):
    world = history.world
    response_seconds = world.design.confirm_ticks * PERIOD_SECONDS + _SLACK_SECONDS
    for event, (start, end) in owed:
        nodes = truth.nodes_of(world, event)
        deadline = max(history.delivered_by(time, nodes) for time in (start, end + _SLACK_SECONDS))
        inputs = [
            topics.reading(CLUSTER, BARE) if one == BARE else topics.report(CLUSTER, one) for one in nodes
        ]
        heard = [time for one in inputs for time, sent, _ in history.arrivals(one) if sent >= event.start]
        heard += [time for time in history.comebacks() if heard and time > min(heard)]
        in_time = any(raised <= end + _SLACK_SECONDS and start <= ended for raised, ended in history.alarms)
        if not in_time and not any(
            raised <= min(time + response_seconds, deadline + _SLACK_SECONDS)
            and time <= min(ended + _ROUNDING_SECONDS, deadline)
            for raised, ended in history.alarms
            for time in heard
        ):
            yield f"lost event: {event} was owed an alarm from {start:.0f} s, but none by {deadline:.0f} s"


def false_clears(history, owed):
    world, site = history.world, history.world.site
    bound = (site.heartbeat_ticks + site.grace_ticks) * PERIOD_SECONDS + _SLACK_SECONDS
    outages = [fault for fault in history.faults if fault.kind in (*OUTAGES, "freeze")]
    twins = [fault for fault in history.faults if fault.kind == "twin"]
    forbidden = [
        (fault.start + bound, fault.end, f"{fault.target} was dead")
        for fault in outages
        if fault.target in BOARDS
        and not any(twin.target == fault.target and twin.end > fault.start for twin in twins)
    ]
    confirm_seconds = world.design.confirm_ticks * PERIOD_SECONDS
    for event, (start, end) in owed:
        # A head that has only just begun to hear of an event needs the confirmation time again.
        troubles = history.troubles(truth.nodes_of(world, event))
        troubled = any(low <= end and start <= high for low, high in troubles)
        if not (troubled and confirm_seconds > PERIOD_SECONDS and event.level == RAISED):
            spans = [(start + (bound if troubled else _SLACK_SECONDS), end)]
            for twin in twins:
                if twin.target in truth.nodes_of(world, event):
                    spans = truth.without(spans, twin.start, (twin.end if troubled else twin.start) + bound)
            forbidden += [(low, high, f"{event} lasted") for low, high in spans]
    claims = [decision.time for decision in history.published if decision.name == "clear"]
    head_troubles = history.troubles([])
    for time, payload in world.retained_decisions:
        if payload and json.loads(payload)["decision"] == "clear":
            if not any(start <= time <= end + DEAD_HEAD_SECONDS for start, end in head_troubles):
                claims.append(time)
            if any(
                one.target == "head" and one.start + DEAD_HEAD_SECONDS < time < one.end for one in outages
            ):
                yield f"false clear: the broker had a dead head's clear at {time:.0f} s"
                break
    for start, end, reason in forbidden:
        if wrong := [time for time in claims if start < time < end]:
            yield f"false clear: at {min(wrong):.0f} s, while {reason}"
    if (last := history.published[-2]).name != "clear":  # the very last is the head's parting word
        yield f"no recovery: the run ended on {last.fields}"


def false_alarms(history):
    """A fault can prolong or delay what a node saw. With none, `predict` must agree with each alarm."""
    world = history.world
    for raised, _ in history.alarms:
        since = history.undelivered_since(raised, BOARDS)
        if not any(
            event.start <= raised + _ROUNDING_SECONDS
            and since <= event.end + (world.design.hold_ticks + 1) * PERIOD_SECONDS + _SLACK_SECONDS
            and (since < raised or truth.could_alarm(world, event, _has_slipped(history, event, raised)))
            for event in world.scenario.events
        ):
            yield f"false alarm: at {raised:.0f} s"


def _has_slipped(history, event, raised):
    reports = (topics.report(CLUSTER, node) for node in truth.nodes_of(history.world, event))
    return any(0 <= time - raised <= _SLIP_SECONDS for one in reports for time, _, _ in history.arrivals(one))


def lost_decisions(history):
    made = history.decisions(history.world.head.decisions)
    published = {decision.seq for decision in history.published}
    for before, decision in pairwise(one for one in made if one.fields["tick"] is not None):
        if decision.name == "alarm" != before.name and decision.seq not in published:
            if not any(start <= decision.time < end for start, end in history.alarms):
                yield f"lost decision: {decision.fields}"
        elif decision.name == "clear" != before.name and decision.seq not in published:
            yield f"lost decision: {decision.fields}"


def lost_requests(history):
    entries = _recorded(history.world)
    for _, request in history.taken("label"):
        start = request.fields["start"].timestamp()
        marks = [entry for entry in entries if isinstance(entry, recordings.Mark)]
        if history.granted(request) and not any(mark.start == start for mark in marks):
            yield f"lost request: the label {request.fields}"
    pauses, period_seconds = history.taken("pause"), history.world.design.period_seconds
    jumped = any(fault.kind == "clock jump" for fault in history.faults)
    for time, request in pauses:
        channel = request.fields["channel"]
        moved = [later for later, other in pauses if later > time and other.fields["channel"] == channel]
        end = min([time + request.fields["seconds"], *moved])
        during = [one for one in history.published if time + period_seconds < one.time < end]
        names = {channel or "ph", NEW_NAMES.get(channel)}
        heeded = all(names.intersection(one.fields["missing"]) or one.fields["late"] for one in during)
        if history.granted(request) and not (heeded or jumped):
            yield f"lost request: the pause {request.fields}"
    allowed = {bundle_of(history.world.design).id}
    for _, request in history.taken("push", "rollback"):
        if history.granted(request):
            allowed = {request.bundle_id}
        elif request.id not in history.answers:
            allowed.add(request.bundle_id)
    if (model := history.published[-1].fields["model"]) not in allowed:
        yield f"lost request: the head ended on bundle {model}, and not on {sorted(allowed)}"


def lost_rows(history):
    """A row that a node has uploaded must be recorded, unless the node lost it before the faults ended."""
    world = history.world
    batches = [entry for entry in _recorded(world) if isinstance(entry, recordings.Batch)]
    stored = b"".join(upload.rows for batch in batches for upload in batch.uploads)
    ring_seconds = world.design.recorder_ticks * PERIOD_SECONDS
    for board in world.boards if ring_seconds else ():
        sent = b"".join(board.uploads)
        for time, channel, reading in board.readings:
            if (packed := struct.pack("<f", reading)) not in stored and packed in sent:
                safe_at = history.delivered_by(time + ring_seconds / 4 + _SLACK_SECONDS, [board.name])
                powered = any(start <= time and safe_at < end for start, end in board.lives)
                if powered and safe_at < min(time + ring_seconds, world.clock.now):
                    yield f"lost row: {channel} at {time:.0f} s"
                    break


def needless_messages(history):
    """Each upload may have one receipt. Nothing else is allowed beyond what `predict` counts."""
    world = history.world
    if not world.scenario.has_quiet_end:
        return
    network = bundle_of(world.design).network
    predicted = replay(network, np.zeros((len(network.rules), QUIET_TICKS + 1), np.int32)).node_messages
    since = world.clock.now - QUIET_TICKS * PERIOD_SECONDS
    quiet = [topic for time, topic, _ in world.broker.log if time > since]
    for node, allowed in zip(BOARDS, predicted, strict=False):
        uploads = quiet.count(topics.upload(CLUSTER, node))
        sent, received = (
            uploads + quiet.count(topics.report(CLUSTER, node)),
            quiet.count(topics.rules(CLUSTER, node)),
        )
        # The count of uploads in a span depends on their phase, by one.
        if sent > allowed + bool(uploads) or received > uploads + bool(uploads):
            yield f"needless messages: {node} sent {sent} and got {received}, and predict counts {allowed}"


def torn_updates(world):
    """A board ends wholly old or wholly new. An update that works is kept, unless another fault meets it."""
    for update in world.faults.updates:
        board = next(one for one in reversed(world.boards) if one.name == update.node)
        if update.crashes:
            allowed = [release(0)]
        else:
            allowed = [update.files, release(0)] if len(world.scenario.faults) > 1 else [update.files]
        if not any(map(board.firmware.holds, allowed)):
            yield f"torn update: {board.name} ended with {sorted(board.firmware.files)}"


def _recorded(world):
    rows = world.head.disk.databases[recordings.FILE_NAME].execute("SELECT content FROM entries")
    return [recordings.unpack(content) for (content,) in rows]
