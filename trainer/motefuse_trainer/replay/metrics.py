"""Counting how decisions compare with labels."""

from dataclasses import dataclass

import numpy as np

from motefuse.arrays import Codes, Flags, Floats, Longs
from motefuse.codes import ALARM, UNKNOWN
from motefuse.jit import kernel
from motefuse_trainer.replay.matching import match_alarms

# A tally is an array of counts with these positions on its last axis. Tallies can be summed.
HITS, MISSES, FALSE_TICKS, QUIET_TICKS, TICKS, UNKNOWN_TICKS = range(6)
EVENTS, CAUGHT, DELAY_TICKS, FALSE_ALARMS, MESSAGES = range(6, 11)
TALLY_SIZE = 11


def tally(decisions: Codes, event: Flags, labelled: Flags, scored: Flags, edges: Longs) -> Floats:
    """A tally for each stretch between `edges` of one recording. MCC and F1 count only `scored` ticks."""
    tallies = np.zeros((len(edges) - 1, TALLY_SIZE))
    _count_ticks(decisions, event, labelled, scored, edges, tallies)
    part = slice(edges[0], edges[-1])
    matches = match_alarms(decisions[part] == ALARM, event[part], labelled[part])
    starts, caught = matches.events[:, 0], matches.caught_at >= 0
    for position, ticks, amounts in (
        (EVENTS, starts, None),
        (CAUGHT, starts[caught], None),
        (DELAY_TICKS, starts[caught], (matches.caught_at - starts)[caught]),
        (FALSE_ALARMS, matches.false_alarms[:, 0], None),
    ):
        stretches = np.searchsorted(edges, edges[0] + ticks, "right") - 1
        tallies[:, position] = np.bincount(stretches, amounts, len(tallies))
    return tallies


def mcc(tallies: Floats) -> Floats:
    """The Matthews correlation of alarms with events. It is 0 if either is always on, or never."""
    hits, misses, false, quiet = (tallies[..., at] for at in (HITS, MISSES, FALSE_TICKS, QUIET_TICKS))
    spread = np.sqrt((hits + misses) * (hits + false) * (quiet + misses) * (quiet + false))
    return np.asarray((hits * quiet - misses * false) / np.maximum(spread, 1))


def f1(tallies: Floats) -> Floats:
    hits = 2 * tallies[..., HITS]
    return np.asarray(hits / np.maximum(hits + tallies[..., MISSES] + tallies[..., FALSE_TICKS], 1))


@dataclass(frozen=True)
class Score:
    mcc: float  # by row, like F1, with no credit for the rest of a caught event
    f1: float
    precision: float
    recall: float
    events: int
    caught: int
    mean_delay_seconds: float | None
    false_alarms: int
    false_alarms_per_day: float
    false_alarm_share: float  # the time wrongly in alarm, as a share of all the time
    quiet_time_alarmed: float  # the same as a share of normal time, which is 1 for an alarm that never ends
    unknown_share: float
    days: float
    messages: int

    @classmethod
    def of(cls, total: Floats, period_seconds: float) -> "Score":
        days = total[TICKS] * period_seconds / 86_400
        return cls(
            mcc=float(mcc(total)),
            f1=float(f1(total)),
            precision=float(total[HITS] / max(1, total[HITS] + total[FALSE_TICKS])),
            recall=float(total[HITS] / max(1, total[HITS] + total[MISSES])),
            events=int(total[EVENTS]),
            caught=int(total[CAUGHT]),
            mean_delay_seconds=float(total[DELAY_TICKS] * period_seconds / total[CAUGHT])
            if total[CAUGHT]
            else None,
            false_alarms=int(total[FALSE_ALARMS]),
            false_alarms_per_day=float(total[FALSE_ALARMS] / days) if days else 0.0,
            false_alarm_share=float(total[FALSE_TICKS] / max(1, total[TICKS])),
            quiet_time_alarmed=float(total[FALSE_TICKS] / max(1, total[FALSE_TICKS] + total[QUIET_TICKS])),
            unknown_share=float(total[UNKNOWN_TICKS] / max(1, total[TICKS])),
            days=float(days),
            messages=int(total[MESSAGES]),
        )


@kernel
def _count_ticks(
    decisions: Codes, event: Flags, labelled: Flags, scored: Flags, edges: Longs, tallies: Floats
) -> None:
    for stretch in range(len(edges) - 1):
        hits = misses = false_ticks = quiet_ticks = ticks = unknown_ticks = 0
        for tick in range(edges[stretch], edges[stretch + 1]):
            if not labelled[tick]:
                continue
            alarm = decisions[tick] == ALARM
            ticks += 1
            unknown_ticks += decisions[tick] == UNKNOWN
            if event[tick] and alarm:
                hits += scored[tick]
            elif event[tick]:
                misses += scored[tick]
            elif alarm:
                false_ticks += scored[tick]
            else:
                quiet_ticks += scored[tick]
        tallies[stretch, HITS], tallies[stretch, MISSES] = hits, misses
        tallies[stretch, FALSE_TICKS], tallies[stretch, QUIET_TICKS] = false_ticks, quiet_ticks
        tallies[stretch, TICKS], tallies[stretch, UNKNOWN_TICKS] = ticks, unknown_ticks
