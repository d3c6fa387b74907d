"""Counting how decisions compare with labels."""

from dataclasses import dataclass

import numpy as np

from motefuse.arrays import Codes, Flags, Floats, Longs
from motefuse.codes import ALARM, UNKNOWN
from motefuse.jit import kernel
from motefuse_trainer.windows import EVENT_GAP_TICKS

EPISODE_GAP_TICKS = 5  # alarms at most this far apart are one episode

# A tally is an array of counts with these positions on its last axis. Tallies can be summed.
HITS, MISSES, FALSE_TICKS, QUIET_TICKS, TICKS, UNKNOWN_TICKS = range(6)
EVENTS, CAUGHT, DELAY_TICKS, FALSE_ALARMS, MESSAGES = range(6, 11)
TALLY_SIZE = 11


def tally(decisions: Codes, event: Flags, labelled: Flags, scored: Flags, edges: Longs) -> Floats:
    """A tally for each stretch between `edges` of one recording. MCC and F1 count only `scored` ticks."""
    tallies = np.zeros((len(edges) - 1, TALLY_SIZE))
    _tally(decisions, event, labelled, scored, edges, tallies)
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
    false_alarm_share: float  # of the time, which shows an alarm that never ends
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
            unknown_share=float(total[UNKNOWN_TICKS] / max(1, total[TICKS])),
            days=float(days),
            messages=int(total[MESSAGES]),
        )


@kernel
def _tally(
    decisions: Codes, event: Flags, labelled: Flags, scored: Flags, edges: Longs, tallies: Floats
) -> None:
    last_alarm = -EPISODE_GAP_TICKS - 2
    false_in = -1  # the stretch in which the current episode was counted as false, until it meets an event
    justified = in_event = caught = False
    event_start = last_labelled = 0
    for stretch in range(len(edges) - 1):
        hits = misses = false_ticks = quiet_ticks = ticks = unknown_ticks = 0
        for tick in range(edges[stretch], edges[stretch + 1]):
            if not labelled[tick]:
                continue
            in_event = in_event and tick - last_labelled <= EVENT_GAP_TICKS + 1
            last_labelled = tick
            alarm = decisions[tick] == ALARM
            ticks += 1
            unknown_ticks += decisions[tick] == UNKNOWN
            if alarm:
                if tick - last_alarm > EPISODE_GAP_TICKS + 1:
                    false_in, justified = -1, False
                last_alarm = tick
            if event[tick]:
                if not in_event:
                    tallies[stretch, EVENTS] += 1
                    event_start, caught = tick, False
                if alarm:
                    if not caught:
                        tallies[stretch, CAUGHT] += 1
                        tallies[stretch, DELAY_TICKS] += tick - event_start
                    if false_in >= 0:
                        tallies[false_in, FALSE_ALARMS] -= 1
                    false_in, justified, caught = -1, True, True
                    hits += scored[tick]
                else:
                    misses += scored[tick]
            elif alarm:
                false_ticks += scored[tick]
                if not justified and false_in < 0:
                    false_in = stretch
                    tallies[stretch, FALSE_ALARMS] += 1
            else:
                quiet_ticks += scored[tick]
            in_event = event[tick]
        tallies[stretch, HITS], tallies[stretch, MISSES] = hits, misses
        tallies[stretch, FALSE_TICKS], tallies[stretch, QUIET_TICKS] = false_ticks, quiet_ticks
        tallies[stretch, TICKS], tallies[stretch, UNKNOWN_TICKS] = ticks, unknown_ticks
