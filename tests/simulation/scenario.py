"""What a seed draws: a site, its events, and what goes wrong. All times are in seconds."""

import random
from typing import NamedTuple

from simulation.sites import (
    BARE,
    BOARDS,
    PAST_GUARD,
    PAST_LIMIT,
    PERIOD_SECONDS,
    RAISED,
    Design,
    site_of,
)

FIRST_EVENT_TICKS = 16  # the nodes have their rules and have warmed up by then
_NETWORK_FAULTS = ("stall", "stall up", "stall down", "blackout", "drops", "duplicates")
_FAULTS = {
    "head": (*_NETWORK_FAULTS, "restart", "kill", "kill", "power cut", "power cut", "freeze", "clock jump"),
    "broker": ("restart", "power cut", "site power cut"),
    "board": (*_NETWORK_FAULTS, "stall up", "blackout", "power cut", "power cut", "swap", "twin"),
    "operator": ("pause", "pause", "accept", "push", "push", "rollback", "label"),
}


class Event(NamedTuple):
    start: float
    end: float
    channels: tuple[str, ...]
    level: float


class Fault(NamedTuple):
    """A fault, or an operator's request."""

    start: float
    end: float
    kind: str
    target: str  # "head", "broker", "operator" or a node

    @property
    def can_delay(self):
        return self.kind not in ("clock jump", "duplicates")


class Scenario(NamedTuple):
    seed: int
    design: Design
    events: list[Event]
    faults: list[Fault]
    persistent_broker: bool
    has_quiet_end: bool  # the run goes on after all has settled, to count messages

    @classmethod
    def draw(cls, seed):
        draws = random.Random(seed)
        design = Design.draw(draws)
        events = draw_events(draws, design)
        faults = [
            _draw_fault(draws, design, events) for _ in range(draws.choice([0, 1, 1, 2, 2, 3, 4, 6, 9]))
        ]
        applies = random.Random(f"apply {seed}")  # of its own, so that a seed keeps its other faults
        for _ in range(applies.choice([0, 0, 0, 1, 1, 2])):
            faults.append(_draw_fault(applies, design, events)._replace(kind="apply", target="operator"))
        faults += _draw_update(random.Random(f"update {seed}"), events, faults)
        return cls(seed, design, events, sorted(faults), draws.random() < 0.7, draws.random() < 0.1)


def draw_events(draws, design):
    """Events are far enough apart that, with no fault, each has an alarm of its own."""
    channels, period_seconds, events = site_of(design).channels, design.period_seconds, []
    start = (FIRST_EVENT_TICKS + draws.uniform(0, 6)) * period_seconds
    for number in range(draws.choice([1, 1, 2, 3])):
        # Each guard event has a level of its own, so that accepting one does not hide the next.
        level = draws.choice([RAISED, RAISED, RAISED, PAST_LIMIT, PAST_GUARD * (number + 1)])
        chosen = [draws.choice(list(channels))]
        if level == RAISED and design.model == "two bits" and draws.random() < 0.85:
            chosen.append(draws.choice([one for one in channels if one not in chosen]))
        ticks = draws.choice([(0.3, 3), (2, 9), (2, 9), (5, 12), (12, 22 + design.heartbeat_ticks)])
        events.append(Event(start, start + draws.uniform(*ticks) * period_seconds, tuple(chosen), level))
        start = events[-1].end + draws.uniform(12, 20) * period_seconds
    return events


def _draw_update(draws, events, faults):
    """An update takes about 20 s, and is timed to meet an event or another fault."""
    if draws.random() > 0.15:
        return []
    other = draws.choice([*events, *faults])
    start = max(other.start - draws.uniform(-5, 25), (FIRST_EVENT_TICKS - 3) * PERIOD_SECONDS)
    target = other.target if isinstance(other, Fault) and other.target in BOARDS else draws.choice(BOARDS)
    return [Fault(start, start, "update", target)]


def _draw_fault(draws, design, events):
    """Faults gather around the edges of events, where they can do most harm."""
    part = draws.choice(["head", "head", "broker", "board", "board", "board", "operator", "operator"])
    event = draws.choice(events)
    seconds = draws.uniform(*draws.choice([(0.5, 10), (10, 60), (30, 150), (150, 330)]))
    edge = draws.choice([event.start, event.start, event.end, draws.uniform(event.start, event.end + 100)])
    start = edge + draws.choice([draws.uniform(-12, 12), -draws.uniform(0, seconds)])
    start = max(start, (FIRST_EVENT_TICKS - 3 + draws.random()) * PERIOD_SECONDS)
    witnesses = [site_of(design).channels[channel].node for channel in event.channels if channel != BARE]
    target = draws.choice([*BOARDS, *witnesses * 2]) if part == "board" else part
    return Fault(start, start + seconds, draws.choice(_FAULTS[part]), target)
