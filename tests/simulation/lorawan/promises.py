"""The promises of a site on LoRaWAN. Each check yields a sentence for each breach.

An event is owed an alarm if `predict` alarms on the readings that its nodes took, in every phase of their
slots. One must be in force during the event, or else be raised before the faults around it have settled.

These readings are exempt:

1. Those since a board's last slot, or in the last 3 s, before it lost power. If the event is on two nodes, so
   are all that the head may have lacked then, as the cut erases their timing.
2. Those of a paused channel, and those that were still on their way when the pause began. An `accept` counts
   as a pause until the node has had it by downlink and has warmed up again, and it ends a guard's event.
"""

from bisect import bisect_right
from itertools import pairwise

from motefuse.lorawan.regions import REGIONS
from simulation.faults import OUTAGES
from simulation.lorawan import truth
from simulation.lorawan.scenario import RULE_CHANGES
from simulation.oracle.history import History
from simulation.oracle.promises import lost_decisions, lost_requests
from simulation.oracle.truth import nodes_of
from simulation.scenario import FIRST_EVENT_TICKS
from simulation.sites import BOARDS, RAISED

_DAY_SECONDS = 86_400
_LATE_TICKS, _LEAST_LATE_SECONDS = 2, 30  # as motefuse.lorawan.packets states them
_NOTICE_SECONDS = 25  # the longest that a head takes to notice a dead connection
_FORBIDDEN = ("size", "downlink_size", "duty_cycle", "join_backoff")


def breaches(world):
    history = History(world)
    owed = [(event, span) for event in world.scenario.events for span in truth.owed_alarms(history, event)]
    return [
        *lost_events(history, owed),
        *clears_in_events(history, owed),
        *unfounded_clears(history),
        *needless_unknowns(history),
        *false_alarms(history),
        *lost_decisions(history),
        *lost_requests(history),
        *broken_radio_rules(world),
        *overspent_downlinks(world),
        *unsettled_end(history),
    ]


def lost_events(history, owed):
    world = history.world
    slack_seconds = _slack_seconds(world)
    for event, (start, end) in owed:
        nodes, end = nodes_of(world, event), max(start, end) + slack_seconds
        deadline = max(history.delivered_by(time, nodes) for time in (event.start, start, end))
        if not any(raised <= deadline and event.start <= ended for raised, ended in history.alarms):
            yield f"lost event: {event} was owed an alarm from {start:.0f} s, but none by {deadline:.0f} s"


def clears_in_events(history, owed):
    """A fault can hide an event, but for no longer than its nodes' timeout."""
    world = history.world
    for event, (start, end) in owed:
        nodes = nodes_of(world, event)
        if any(low <= end and event.start <= high for low, high in history.troubles(nodes)):
            if world.design.confirm_ticks > 1 and event.level == RAISED:
                continue  # a head that has only just begun to hear of it needs the confirmation time again
            start += max(_timeout_seconds(world, node) for node in nodes) + _late_seconds(world)
        if wrong := [time for time in _clears(history) if start + _slack_seconds(world) < time < end]:
            yield f"false clear: at {wrong[0]:.0f} s, while {event} lasted"


def unfounded_clears(history):
    """A `clear` needs a report from each node that came in time, within its timeout, and since the head was
    last deaf. So none comes from a dead node, and none from a late packet.
    """
    world, period_seconds = history.world, history.world.design.period_seconds
    deaf_since = [
        fault.start
        for fault in history.faults
        if fault.target in ("head", "broker", "server") and fault.kind in OUTAGES
    ]
    for node in world.design.on_lorawan:
        heard = [
            time
            for time, _, message in world.head.route.delivered
            if (packet := world.network.published.get(message.payload))
            and (packet.node == node and packet.is_report and time - packet.time < _late_seconds(world))
        ]
        for time in _clears(history):
            last = max(heard[: bisect_right(heard, time + 0.001)], default=-float("inf"))
            if time - last > _timeout_seconds(world, node) + 2 * period_seconds:
                yield f"false clear: at {time:.0f} s, with no timely report from {node} since {last:.0f} s"
                break
            if any(last < start < time - _NOTICE_SECONDS - 2 * period_seconds for start in deaf_since):
                yield f"false clear: at {time:.0f} s, with no timely report from {node} since it was deaf"
                break


def needless_unknowns(history):
    """With no fault, pause or `accept`, the cluster is known. That holds all through a push."""
    world = history.world
    excused = [(0, FIRST_EVENT_TICKS * world.design.period_seconds), *history.troubles(BOARDS)]
    excused += [(start, end + _slack_seconds(world)) for start, end in truth.exempt_spans(history, BOARDS)]
    for decision in history.published:
        is_blind = decision.name == "unknown" and decision.fields["tick"] is not None  # no parting word
        if is_blind and not any(start <= decision.time <= end for start, end in excused):
            yield f"needless unknown: at {decision.time:.0f} s, for {decision.fields['missing']}"
            break


def false_alarms(history):
    """A fault can prolong or delay what a node saw. With none, `predict` must agree with each alarm."""
    world = history.world
    linger_seconds = (world.design.hold_ticks + 1) * world.design.period_seconds + _slack_seconds(world)
    for raised, _ in history.alarms:
        since = history.undelivered_since(raised, BOARDS)
        if not any(
            event.start <= raised + 0.001
            and since <= event.end + linger_seconds
            and (since < raised or truth.could_alarm(world, event))
            for event in world.scenario.events
        ):
            yield f"false alarm: at {raised:.0f} s"


def broken_radio_rules(world):
    """The modem lets a burst pass, so the off time after each packet of a session is checked as well."""
    network, duty_cycle = world.network, REGIONS[world.site.lorawan.region].duty_cycle
    for refusal in network.server.refused:
        yield f"broken rule: the server refused {refusal}"
    for board in world.radios:
        for kind in board.modem.violations.keys() & _FORBIDDEN:
            yield f"broken rule: the modem of {board.name} counted {kind}"
        packets = sorted(one for one in (*network.joins, *network.uplinks) if one.node == board.name)
        for before, packet in pairwise(packets):
            if packet.payload and packet.time - before.time < before.airtime_seconds / duty_cycle:
                yield f"broken rule: {board.name} sent at {packet.time:.0f} s, in its off time"


def overspent_downlinks(world):
    most = world.site.lorawan.downlinks_a_day
    for node in world.design.on_lorawan:
        times = [one.time for one in world.network.downlinks if one.node == node]
        if any(last - first < _DAY_SECONDS for first, last in zip(times, times[most:], strict=False)):
            yield f"overspent: {node} had over {most} downlinks in a day"


def unsettled_end(history):
    for awaited in history.world.unsettled:
        yield f"no recovery: the run ended while it waited for {awaited}"
    if (last := history.published[-2]).name != "clear":  # the very last is the head's parting word
        yield f"no recovery: the run ended on {last.fields}"


def _clears(history):
    return [decision.time for decision in history.published if decision.name == "clear"]


def _timeout_seconds(world, node):
    return world.site.node_timeout_ticks(node) * world.design.period_seconds


def _late_seconds(world):
    return max(_LATE_TICKS * world.design.period_seconds, _LEAST_LATE_SECONDS)


def _slack_seconds(world):
    """A node's tick, its slot and the head's tick. In a push, a report may wait for two more slots."""
    slots = 3 if any(fault.kind in RULE_CHANGES for fault in world.scenario.faults) else 1
    return (2 + slots * world.slot_ticks) * world.design.period_seconds
