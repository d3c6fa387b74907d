"""What a seed draws for a site on LoRaWAN."""

import random

from motefuse.site.lorawan import Lorawan
from simulation.scenario import FIRST_EVENT_TICKS, Fault, Scenario, draw_events
from simulation.sites import BOARDS, Design, site_of

LONG_PERIOD_SECONDS = 900  # with this a run lasts for days, so a spent budget of downlinks comes back
RULE_CHANGES = ("push", "apply", "rollback", "accept")
_AMPLE_DOWNLINKS = 1000
_FAULTS = {
    "head": ("restart", "kill", "power cut", "freeze", "stall", "blackout", "drops", "duplicates"),
    "broker": ("restart", "power cut", "site power cut"),
    "server": ("gateway outage", "gateway outage", "late", "late", "repeats", "restart", "power cut"),
    "radio": ("loss", "loss", "no downlinks", "modem restart", "modem silence", "forgotten session"),
    "board": ("power cut",),
    "operator": ("push", "push", "apply", "rollback", "accept", "pause"),
}


def draw_scenario(seed):
    draws = random.Random(f"lorawan {seed}")
    design = _draw_design(draws)
    events = draw_events(draws, design)
    faults = [_draw_fault(draws, design, events) for _ in range(draws.choice([0, 1, 2, 2, 3, 4, 6]))]
    faults = [fault for fault in faults if _can_end_in_a_run(fault, design)]
    for push in [fault for fault in faults if fault.kind == "push" and draws.random() < 0.6]:
        start = push.start + draws.uniform(0, 3 * design.heartbeat_ticks) * design.period_seconds
        kind, target = draws.choice([("restart", "head"), ("kill", "head"), ("rollback", "operator")])
        faults.append(Fault(start, start + draws.uniform(0, 3) * design.period_seconds, kind, target))
    return Scenario(seed, design, events, sorted(faults), draws.random() < 0.7, has_quiet_end=False)


def _draw_design(draws):
    """At a period of 10 s a slot has several ticks, and at the others it has one."""
    period_seconds = draws.choice([10, 60, 60, LONG_PERIOD_SECONDS])
    is_long = period_seconds == LONG_PERIOD_SECONDS
    lorawan = Lorawan(
        server=draws.choice(["chirpstack", "things_stack"]),
        application="river",
        region=draws.choice(["EU868", "EU868", "US915"]),
        broker=draws.choice(["", "mqtt://localhost:1884"]),
        spreading_factor=draws.choice([7, 9]),
        downlinks_a_day=10 if is_long else draws.choice([3, _AMPLE_DOWNLINKS, _AMPLE_DOWNLINKS]),
    )
    return Design.draw(draws)._replace(
        heartbeat_ticks=draws.choice([6, 6, 10]),
        recorder_ticks=0,
        has_bare_channel=False,
        runs_site_file=False,
        period_seconds=period_seconds,
        lorawan=lorawan,
        on_lorawan=draws.choice([("tank",), ("tank",), ("pipe",), BOARDS]),
    )


def _draw_fault(draws, design, events):
    """Faults gather around the edges of events. The longest outlast a node's timeout."""
    part = draws.choice(["head", "broker", "board", *["server", "radio", "operator"] * 2])
    event, period_seconds = draws.choice(events), design.period_seconds
    timeout_ticks = site_of(design).node_timeout_ticks(design.on_lorawan[0])
    ticks = draws.uniform(*draws.choice([(0.1, 2), (2, 8), (8, 20), (timeout_ticks, 2 * timeout_ticks)]))
    edge = draws.choice([event.start, event.start, event.end, draws.uniform(event.start, event.end)])
    start = edge + draws.choice([draws.uniform(-2, 2), -draws.uniform(0, ticks)]) * period_seconds
    start = max(start, (FIRST_EVENT_TICKS - 3 + draws.random()) * period_seconds)
    target = {"radio": draws.choice(design.on_lorawan), "board": draws.choice(design.on_lorawan)}.get(
        part, part
    )
    return Fault(start, start + ticks * period_seconds, draws.choice(_FAULTS[part]), target)


def _can_end_in_a_run(fault, design):
    """It takes days to find that a session is lost, or to send rules with few downlinks."""
    if design.period_seconds == LONG_PERIOD_SECONDS:
        return True
    if fault.kind in RULE_CHANGES:
        return design.lorawan.downlinks_a_day == _AMPLE_DOWNLINKS
    return fault.kind != "forgotten session"
