"""The held-out score of the chosen candidate, and the range in which its MCC on later data is likely."""

from dataclasses import asdict, dataclass

import numpy as np
from scipy.special import ndtri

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


def likely_range(tallies: Floats, blocks: Longs) -> tuple[float, float]:
    """A prediction interval for the MCC of a later period that is as long as these stretches together."""
    # A block counts in proportion to the parts of the log that its network was fitted to, because the bundle
    # is fitted to all of them.
    weighted = tallies * (blocks[:, None] + 1)
    centre = float(mcc(weighted.sum(axis=0)))
    # The later period's score is as noisy as this estimate, which doubles the variance.
    reach = ndtri((1 + _COVERAGE) / 2) * np.sqrt(2) * mcc_error(weighted)
    low, high = np.clip([centre - reach, centre + reach], 0, 1).tolist()
    return low, high
