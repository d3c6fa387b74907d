"""Choosing among validated candidates."""

import numpy as np

from motefuse.arrays import Floats
from motefuse_trainer.goal import Goal
from motefuse_trainer.scoring import FALSE_ALARMS, FALSE_TICKS, MISSES, TALLY_SIZE, TICKS, f1
from motefuse_trainer.validation import Trials

_MOVE_ERRORS = 2
_F1_NOISE = (0.005, 0.02)  # the least and the most F1 that is given up as noise


def choose(trials: Trials, goal: Goal, period_seconds: float) -> int:
    """The position of the best candidate. With nothing to go on, that is the first and simplest."""
    if not trials.blocks.size:
        return 0
    if goal.miss_cost is not None:
        return simplest_of_cheapest(
            goal.miss_cost * trials.tallies[..., MISSES] + trials.tallies[..., FALSE_TICKS]
        )
    totals = trials.tallies.sum(axis=1)
    false_alarms = totals[:, FALSE_ALARMS]
    if goal.false_alarms_per_day is not None:
        allowed = goal.false_alarms_per_day * totals[0, TICKS] * period_seconds / 86_400
        return int(np.argmax(np.where(false_alarms <= max(allowed, false_alarms.min()), f1(totals), -1)))
    scores = f1(totals)
    without_one = f1(totals[:, None] - trials.tallies)
    # A threshold that suited a few events seldom suits the next, so only a clear gain moves it.
    own = trials.own_thresholds()
    scores = np.where(
        scores - scores[own] >= _MOVE_ERRORS * _jackknife_error(without_one - without_one[own]), scores, -1
    )
    best = int(np.argmax(scores))
    noise = np.clip(_jackknife_error(without_one - without_one[best]), *_F1_NOISE)
    return int(np.lexsort((-scores, false_alarms, scores < scores[best] - noise))[0])


def held_out_tally(trials: Trials, goal: Goal, period_seconds: float) -> Floats:
    """The sum over blocks, each scored by the candidate chosen on the blocks before it."""
    total = np.zeros(TALLY_SIZE)
    for block in np.unique(trials.blocks):
        chosen = choose(trials.before(block), goal, period_seconds)
        total += trials.tallies[chosen, trials.blocks == block].sum(axis=0)
    return total


def simplest_of_cheapest(costs: Floats) -> int:
    """The first candidate within one paired standard error of the least cost."""
    excess = costs - costs[np.argmin(costs.sum(axis=1))]
    return int(np.argmax(excess.sum(axis=1) <= excess.std(axis=1, ddof=1) * np.sqrt(costs.shape[1])))


def _jackknife_error(without_one: Floats) -> Floats:
    return np.asarray(without_one.std(axis=-1) * np.sqrt(without_one.shape[-1] - 1))
