"""Choosing among validated candidates. The first is the default, and stays unless the evidence is clear."""

import numpy as np

from motefuse.arrays import Floats, Longs
from motefuse_trainer.fitting.goal import Goal
from motefuse_trainer.replay.metrics import FALSE_ALARMS, FALSE_TICKS, MISSES, QUIET_TICKS, TICKS, mcc
from motefuse_trainer.selection.cross_validation import Trials

# A clear gain in MCC is at least this large, and at least this many paired standard errors.
_LEAST_GAIN, _CLEAR_ERRORS = 0.01, 2


def choose(trials: Trials, goal: Goal, among: Longs | None = None) -> int:
    """Return the position of the candidate to use, out of all of them or of those at the given positions."""
    among = np.arange(len(trials.candidates)) if among is None else among
    default = int(among[0])
    # An alarm that is always on, or never, has an MCC of 0. So has every candidate if there is no block.
    among = among[mcc(trials.tallies[among].sum(axis=1)) > 0]
    if not among.size:
        return default
    if goal.miss_cost is not None:
        costs = goal.miss_cost * trials.tallies[among, :, MISSES] + trials.tallies[among, :, FALSE_TICKS]
        return int(among[simplest_of_cheapest(costs)])
    if goal.false_alarms_per_day is not None:
        among = _within_rate(trials, among, goal.false_alarms_per_day)
    tallies = trials.tallies[among]
    scores = mcc(tallies.sum(axis=1))
    if among[0] == default:
        needed = np.maximum(_LEAST_GAIN, _CLEAR_ERRORS * _paired_error(tallies, tallies[0]))
        scores = np.where(scores - scores[0] >= needed, scores, scores[0])
    return int(among[scores.argmax()])


def _within_rate(trials: Trials, among: Longs, per_day: float) -> Longs:
    """The candidates that meet the false-alarm rate or, if none does, those that come closest.

    Each one's worst stretch is left out. It is usually a new kind of normal behaviour, which the final fit
    will have seen.
    """
    false_alarms, totals = trials.tallies[among, :, FALSE_ALARMS], trials.tallies[among].sum(axis=1)
    counted = false_alarms.sum(axis=1) - false_alarms.max(axis=1) + np.median(false_alarms, axis=1)
    # An alarm that is on for most of the normal time has few episodes, but it does not meet any rate.
    counted[totals[:, FALSE_TICKS] > totals[:, QUIET_TICKS]] = np.inf
    allowed = per_day * totals[0, TICKS] * trials.period_seconds / 86_400
    return np.asarray(among[counted <= max(allowed, counted.min())])


def held_out_tallies(trials: Trials, goal: Goal) -> Floats:
    """For each stretch, the tally of the candidate chosen on the blocks before its own."""
    chosen = [choose(trials.before(block), goal) for block in range(trials.blocks.max() + 1)]
    return np.asarray(trials.tallies[np.take(chosen, trials.blocks), np.arange(len(trials.blocks))])


def mcc_error(tallies: Floats) -> float:
    """The standard error of the MCC of some stretches."""
    return float(_paired_error(tallies, np.zeros_like(tallies)))


def simplest_of_cheapest(costs: Floats) -> int:
    """The first candidate within one paired standard error of the least cost."""
    excess = costs - costs[np.argmin(costs.sum(axis=1))]
    return int(np.argmax(excess.sum(axis=1) <= excess.std(axis=1) * np.sqrt(costs.shape[1])))


def _paired_error(tallies: Floats, other: Floats) -> Floats:
    """Return the jackknife standard error of the difference in MCC, leaving out one stretch at a time."""
    one, two = (mcc(each.sum(axis=-2, keepdims=True) - each) for each in (tallies, other))
    return np.asarray((one - two).std(axis=-1) * np.sqrt(tallies.shape[-2] - 1))
