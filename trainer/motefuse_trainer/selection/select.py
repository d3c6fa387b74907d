"""Choosing among validated candidates: first each family's operating point, then the family."""

import numpy as np

from motefuse.arrays import Flags, Floats, Longs
from motefuse_trainer.fitting.goal import Goal
from motefuse_trainer.replay.metrics import (
    ALARMS_RAISED,
    EVENTS,
    FALSE_ALARMS,
    FALSE_TICKS,
    MESSAGES,
    MISSES,
    TICKS,
    f1,
)
from motefuse_trainer.selection.cross_validation import Trials

FEW_EVENTS = 10
_CLEAR_ERRORS = 2  # paired standard errors, beyond which one F1 clearly beats another
_LEAST_GAIN = 0.01
_POINT_NOISE = (0.005, 0.02)  # the least and the most F1 that is given up for fewer false alarms
_SURVIVAL_STEP = 0.05  # of F1; finer differences in survival are noise


def choose(trials: Trials, goal: Goal) -> int:
    """Return the position of the best candidate, or of the first if there was no validation block."""
    if not trials.blocks.size:
        return 0
    if goal.miss_cost is not None:
        return simplest_of_cheapest(_costs(trials, goal.miss_cost))
    points = operating_points(trials, goal)
    points = points[_within_rate(trials, points, goal)]
    tallies = trials.tallies[points]
    totals = tallies.sum(axis=1)
    best = int(f1(totals).argmax())
    tied = f1(totals) >= f1(totals[best]) - np.maximum(
        _LEAST_GAIN, _CLEAR_ERRORS * _paired_error(tallies, tallies[best])
    )
    fragile = np.array([not trials.candidates[point].recipe.robust for point in points])
    if totals[0, EVENTS] < FEW_EVENTS:
        survival = (f1(trials.without_channel[points].sum(axis=1)) / _SURVIVAL_STEP).round()
    else:
        survival = np.zeros(len(points))
    return int(points[np.lexsort((totals[:, MESSAGES], -survival, fragile, ~tied))[0]])


def operating_points(trials: Trials, goal: Goal) -> Longs:
    """The position of each family's best candidate."""
    families: dict[tuple[str, str], list[int]] = {}
    for position, candidate in enumerate(trials.candidates):
        families.setdefault((candidate.recipe.model, candidate.recipe.family), []).append(position)
    return np.array([_operating_point(trials, np.array(members), goal) for members in families.values()])


def _operating_point(trials: Trials, members: Longs, goal: Goal) -> int:
    if goal.miss_cost is not None:
        return int(members[simplest_of_cheapest(_costs(trials, goal.miss_cost)[members])])
    members = members[_within_rate(trials, members, goal)]
    tallies = trials.tallies[members]
    totals = tallies.sum(axis=1)
    scores = f1(totals)
    # A threshold tuned on a few events seldom suits the next, so the default is replaced only for a clear
    # gain.
    moved = np.array([trials.candidates[member].threshold is not None for member in members])
    scores[moved & (scores - scores[0] < _CLEAR_ERRORS * _paired_error(tallies, tallies[0]))] = -1
    best = int(scores.argmax())
    if goal.false_alarms_per_day is not None:
        return int(members[best])
    noise = np.clip(_paired_error(tallies, tallies[best]), *_POINT_NOISE)
    order = np.lexsort(
        (-scores, totals[:, ALARMS_RAISED], totals[:, FALSE_ALARMS], scores < scores[best] - noise)
    )
    return int(members[order[0]])


def _within_rate(trials: Trials, members: Longs, goal: Goal) -> Flags:
    """Flag the candidates that meet the false-alarm rate or, if none does, those that come closest.

    Each one's worst stretch is left out. It is usually a new kind of normal behaviour, which the final fit
    will have seen.
    """
    if goal.false_alarms_per_day is None:
        return np.ones(len(members), np.bool_)
    false_alarms = trials.tallies[members, :, FALSE_ALARMS]
    counted = false_alarms.sum(axis=1) - false_alarms.max(axis=1) + np.median(false_alarms, axis=1)
    allowed = goal.false_alarms_per_day * trials.tallies[0, :, TICKS].sum() * trials.period_seconds / 86_400
    return np.asarray(counted <= max(allowed, counted.min()))


def held_out_tallies(trials: Trials, goal: Goal) -> Floats:
    """For each stretch, the tally of the candidate chosen on the blocks before its own."""
    chosen = [choose(trials.before(block), goal) for block in range(trials.blocks.max() + 1)]
    return np.asarray(trials.tallies[np.take(chosen, trials.blocks), np.arange(len(trials.blocks))])


def f1_error(tallies: Floats) -> float:
    """The standard error of the F1 of some stretches."""
    return float(_paired_error(tallies, np.zeros_like(tallies)))


def simplest_of_cheapest(costs: Floats) -> int:
    """The first candidate within one paired standard error of the least cost."""
    excess = costs - costs[np.argmin(costs.sum(axis=1))]
    return int(np.argmax(excess.sum(axis=1) <= excess.std(axis=1) * np.sqrt(costs.shape[1])))


def _costs(trials: Trials, miss_cost: float) -> Floats:
    return miss_cost * trials.tallies[..., MISSES] + trials.tallies[..., FALSE_TICKS]


def _paired_error(tallies: Floats, other: Floats) -> Floats:
    """Return the jackknife standard error of the difference in F1, leaving out one stretch at a time."""
    one, two = (f1(each.sum(axis=-2, keepdims=True) - each) for each in (tallies, other))
    return np.asarray((one - two).std(axis=-1) * np.sqrt(tallies.shape[-2] - 1))
