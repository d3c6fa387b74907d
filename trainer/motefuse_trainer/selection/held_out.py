"""The held-out score of the chosen candidate, and the range in which its MCC on later data is likely."""

from dataclasses import asdict, dataclass
from statistics import NormalDist

import numpy as np

from motefuse.arrays import Floats, Longs
from motefuse_trainer.fitting.goal import Goal
from motefuse_trainer.replay.metrics import Score, mcc
from motefuse_trainer.selection.cross_validation import Trials
from motefuse_trainer.selection.select import held_out_tallies, mcc_error

_COVERAGE = 0.8  # if later data is like the log


@dataclass(frozen=True)
class HeldOut(Score):
    mcc_low: float
    mcc_high: float


def held_out_score(trials: Trials, goal: Goal, chosen: int) -> HeldOut:
    """Score the chosen candidate on the blocks.

    The same blocks chose it, which flatters it. So the range reaches down as far as that of the candidates
    that were each chosen on earlier blocks alone.
    """
    score = Score.of(trials.tallies[chosen].sum(axis=0), trials.period_seconds)
    low, high = likely_range(trials.tallies[chosen], trials.blocks)
    unflattered, _ = likely_range(held_out_tallies(trials, goal), trials.blocks)
    return HeldOut(**asdict(score), mcc_low=min(low, unflattered, score.mcc), mcc_high=max(high, score.mcc))


def caught_range(caught: int, events: int) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval for the share of events that are caught."""
    return _least_share(caught, events), 1 - _least_share(events - caught, events)


def _least_share(count: int, trials: int) -> float:
    """The share at which the binomial chance of `count` or more is 2.5%, by bisection."""
    counts = np.arange(trials + 1)
    log_factorials = np.log(counts.clip(1)).cumsum()
    log_ways = log_factorials[-1] - log_factorials - log_factorials[::-1]
    low, high = 0.0, 1.0
    while high - low > 1e-9:
        share = (low + high) / 2
        chances = np.exp(log_ways + counts * np.log(share) + counts[::-1] * np.log1p(-share))
        low, high = (share, high) if chances[count:].sum() < 0.025 else (low, share)
    return low


def likely_range(tallies: Floats, blocks: Longs) -> tuple[float, float]:
    """A prediction interval for the MCC of a later period that is as long as these stretches together."""
    # A block counts in proportion to the parts of the log that its network was fitted to, because the bundle
    # is fitted to all of them.
    weighted = tallies * (blocks[:, None] + 1)
    centre = float(mcc(weighted.sum(axis=0)))
    # The later period's score is as noisy as this estimate, which doubles the variance.
    reach = NormalDist().inv_cdf((1 + _COVERAGE) / 2) * np.sqrt(2) * mcc_error(weighted)
    low, high = np.clip([centre - reach, centre + reach], 0, 1).tolist()
    return low, high
