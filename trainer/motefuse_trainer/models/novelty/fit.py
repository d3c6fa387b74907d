"""Fitting the channels' thresholds, and the number of votes needed, to a false-alarm rate."""

import math

import numpy as np
from msgspec.structs import replace

from motefuse.arrays import Floats
from motefuse.errors import MotefuseError
from motefuse_node.rule import FEATURE_LIMIT
from motefuse_trainer.models.job import Fit, Job
from motefuse_trainer.models.novelty.deviations import RISE_TICKS, Deviations
from motefuse_trainer.models.vote.fit import vote_network
from motefuse_trainer.models.vote.rule import VoteRule
from motefuse_trainer.models.vote.search import parse_fusion
from motefuse_trainer.replay.metrics import EPISODE_GAP_TICKS
from motefuse_trainer.windows import runs, trailing_max

USUAL_RATE = 1 / 7  # false alarms a day
LEAST_COUNTED = 3  # a log that should hold fewer false alarms than this cannot show their rate
_MARGIN = 0.7  # aim for this share of the allowed rate, as later data deviates more
_CHANNELS_A_VOTE = 8  # an event is taken to reach at least one channel in this many,
_FADE = 0.25  # and to fade as this power of a channel's rank


def fit(job: Job, shift: int, rate: float) -> Fit:
    found = job.deviations(shift)
    allowed = _MARGIN * rate * found.ordinary.sum() * job.dataset.site.period_seconds / 86_400
    thresholds = {count: _calibrate(found, count, allowed) for count in _counts(job, allowed)}
    count = min(thresholds, key=lambda count: np.log(thresholds[count]).mean() + _FADE * math.log(count))
    # Hysteresis makes one bit last longer and no more often, but would bring several together more often.
    rules = [
        replace(rule, low=-size, high=size, hysteresis=size // 4 if count == 1 else 0, rise_ticks=RISE_TICKS)
        for rule, size in zip(
            found.rules, np.minimum(thresholds[count], FEATURE_LIMIT).astype(int).tolist(), strict=True
        )
    ]
    return Fit(vote_network(job.dataset, rules, VoteRule.at_least(count, len(rules))))


def _counts(job: Job, allowed: float) -> list[int]:
    channels = len(job.dataset.counts)
    if job.options.fusion in ("auto", "k-of-l"):
        most = channels // _CHANNELS_A_VOTE if allowed >= LEAST_COUNTED else 1
        return [1 << power for power in range(max(1, most).bit_length())]
    rule = parse_fusion(job.options.fusion, channels)
    if not (isinstance(rule, VoteRule) and rule.counts_ones and len(rule.pattern) == 1):
        raise MotefuseError("With no labels the fusion rule is a count: give --fusion or, and, or a number.")
    return [rule.high + 1]


def _calibrate(found: Deviations, count: int, allowed: float) -> Floats:
    """Thresholds that every channel passes equally often, and that alarm at most `allowed` times on the log.

    Sensors are correlated with each other and in time, so alarms are counted, not taken from a binomial.
    """
    few = allowed / len(found.rules)
    if count == 1 and allowed < LEAST_COUNTED:
        return found.peaks.threshold(few)
    low, high = math.log(few / 100), math.log(found.peaks.blocks)
    for _ in range(12):
        middle = (low + high) / 2
        votes = np.zeros(len(found.ordinary), np.int16)
        for size, threshold in zip(found.sizes, found.peaks.threshold(math.exp(middle)), strict=True):
            votes += size > int(threshold)
        alarm = (votes >= count) & found.ordinary
        # Counting episodes alone would pass a network that is always in alarm.
        quiet = len(runs(trailing_max(alarm, EPISODE_GAP_TICKS + 1))) <= allowed and alarm.mean() < 0.1
        low, high = (middle, high) if quiet else (low, middle)
    return found.peaks.threshold(math.exp(low))
