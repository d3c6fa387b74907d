"""Fusion on the number of ones received. Its cost does not grow exponentially with the sensors."""

import math
from functools import lru_cache

import numpy as np
import scipy

from motefuse.arrays import Flags, Floats, Longs
from motefuse_trainer.models.bits.links import Links
from motefuse_trainer.models.bits.sensor import best_interval
from motefuse_trainer.models.vote.rule import VoteRule

COUNT_FAMILIES = ("k-of-l", "fraction", "band")

# Smoothing widths, as multiples of the square root of the number of sensors. Without smoothing, only the few
# samples exactly at the threshold would guide the search.
_FIT_SMOOTHING = 0.1
_SWEEP_SMOOTHING = 0.25


class CountFusion:
    """It is exact if all links have the same error rates. Otherwise it uses their average."""

    def __init__(self, known: Flags, gain: Floats, links: Links, rule: str | VoteRule) -> None:
        self._sensors, self._gain = len(known), gain
        self._given = rule
        by_share = rule == "fraction"
        # A fraction is a count scaled up to all the sensors, which a lost report leaves as it was.
        self._scale = self._sensors / np.maximum(known.sum(axis=0), 1) if by_share else None
        rates = (links.reads_one if by_share else links.delivers_one).mean(axis=0)
        self._received = _received_counts(self._sensors, *rates.tolist())
        self._ones = np.zeros(len(gain), np.int16)

    def refit(self, bits: Flags) -> None:
        self._ones = bits.sum(axis=0, dtype=np.int16)
        by_sent = np.bincount(self._scaled(), self._gain, self._sensors + 1)
        self.rule = self._given if isinstance(self._given, VoteRule) else self._fit(by_sent @ self._received)
        chance = self._received @ self.rule.decide_counts()
        self.benefit = float(by_sent @ chance)
        if len(self.rule.pattern) == 1:
            chance = self._smoothed(chance, _SWEEP_SMOOTHING)
        self._influence = np.diff(chance, append=chance[-1])

    def withdraw(self, sensor: int, bits: Flags) -> Floats:
        self._ones -= bits
        return np.asarray(self._gain * self._influence.take(self._scaled()))

    def restore(self, sensor: int, bits: Flags) -> None:
        self._ones += bits

    def _scaled(self) -> Longs:
        return (self._ones if self._scale is None else np.rint(self._ones * self._scale)).astype(np.int64)

    def _smoothed(self, by_count: Floats, width: float) -> Floats:
        if self._sensors <= 4:
            return by_count
        return np.asarray(
            scipy.ndimage.gaussian_filter1d(by_count, width * math.sqrt(self._sensors), mode="nearest")
        )

    def _fit(self, by_count: Floats) -> VoteRule:
        below = np.concatenate([[0], np.cumsum(self._smoothed(by_count, _FIT_SMOOTHING))])
        first, end, _, _ = best_interval(below, len(below) if self._given == "band" else -1, -1, 1.0)
        if self._given == "fraction":
            return VoteRule.fraction((end - 0.5) / self._sensors, self._sensors)
        return (
            VoteRule.outside(first, end - 1, self._sensors)
            if first
            else VoteRule.at_least(end, self._sensors)
        )


@lru_cache(maxsize=4)
def _received_counts(sensors: int, one_from_zero: float, one_from_one: float) -> Floats:
    """`[ones sent, ones received]`: the convolution of two binomials."""
    kept, gained = (_binomials(sensors, rate) for rate in (one_from_one, one_from_zero))
    return np.array([np.convolve(ones, zeros) for ones, zeros in zip(kept, gained[::-1], strict=True)])


def _binomials(most_trials: int, rate: float) -> list[Floats]:
    laws: list[Floats] = [np.ones(1)]
    for _ in range(most_trials):
        laws.append(np.convolve(laws[-1], [1 - rate, rate]))
    return laws
