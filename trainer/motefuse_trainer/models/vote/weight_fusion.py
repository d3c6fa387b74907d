"""Fusion on a weighted sum, for unlike sensors: Chair and Varshney's weights, as small integers."""

import numpy as np

from motefuse.arrays import Flags, Floats, Ints
from motefuse.jit import kernel
from motefuse_trainer.models.bits.links import Links
from motefuse_trainer.models.bits.samples import Samples
from motefuse_trainer.models.vote.rule import VoteRule

_LARGEST_WEIGHT = 127
_SWEEP_SMOOTHING = 0.25  # of the weights' length
_THRESHOLDS = 400


class WeightFusion:
    """Approximates the links' noise as Gaussian. That is optimistic, so `benefit` is never reported."""

    def __init__(self, samples: Samples, gain: Floats, links: Links, rule: VoteRule | None = None) -> None:
        self._known = samples.known
        self._classes = np.stack([samples.normal, samples.event], axis=1).astype(np.float32)
        self._known_mass = np.array([known @ self._classes for known in self._known])
        self._gain = gain.astype(np.float32)
        self._links, self._given = links, rule

    def refit(self, bits: Flags) -> None:
        weights = self._given.weights if self._given else self._chair_varshney(bits)
        one = self._links.reads_one
        # [sensor, bit sent]: the mean and the variance of what the sensor adds to the sum.
        mean, square = (
            self._links.arrives[:, None] * (w[:, :1] * (1 - one) + w[:, 1:] * one)
            for w in (weights, weights**2.0)
        )
        self._means, self._variances = mean.astype(np.float32), (square - mean**2).astype(np.float32)
        self._sum, self._variance = np.zeros((2, len(self._gain)), np.float32)
        for sensor, own in enumerate(bits):
            self.restore(sensor, own)
        self._smoothing = np.float32(_SWEEP_SMOOTHING**2 * np.sum(np.diff(weights) ** 2.0))
        self.rule = self._given or VoteRule(weights, high=self._best_threshold())
        self.benefit = float(self._gain @ _chance(self._sum - self.rule.high, self._variance))

    def withdraw(self, sensor: int, bits: Flags) -> Floats:
        self._add(sensor, bits, -1)
        zero, one = (
            _chance(self._sum + (mean - self.rule.high), self._variance + (variance + self._smoothing))
            for mean, variance in zip(self._means[sensor], self._variances[sensor], strict=True)
        )
        return np.asarray(self._gain * (one - zero), float)

    def restore(self, sensor: int, bits: Flags) -> None:
        self._add(sensor, bits, 1)

    def _add(self, sensor: int, bits: Flags, sign: int) -> None:
        _add_bits(self._sum, sign * self._means[sensor], self._known[sensor], bits)
        if not self._links.perfect:
            _add_bits(self._variance, sign * self._variances[sensor], self._known[sensor], bits)

    def _chair_varshney(self, bits: Flags) -> Ints:
        # Half a sample of each bit keeps a rate off 0 and 1, where one sensor would outweigh all the rest.
        half = 0.5 * self._classes.sum(axis=0) / np.maximum(np.count_nonzero(self._classes, axis=0), 1)
        sent = (np.array([own @ self._classes for own in bits]) + half) / (self._known_mass + 2 * half)
        heard = np.clip(self._links.reads_one[:, :1] + sent * np.diff(self._links.reads_one), 1e-9, 1 - 1e-9)
        weights = np.stack([np.diff(np.log(1 - heard))[:, 0], np.diff(np.log(heard))[:, 0]], axis=1)
        return np.asarray(np.round(weights * _LARGEST_WEIGHT / max(np.abs(weights).max(), 1e-9)), np.int32)

    def _best_threshold(self) -> int:
        """Samples with much the same sum are taken together, at their mean sum and variance."""
        low, high = float(self._sum.min()) - 1, float(self._sum.max()) + 1
        groups = ((self._sum - low) * (_THRESHOLDS / (high - low))).astype(np.int64)
        sizes = np.maximum(np.bincount(groups), 1)
        sums, variances = (np.bincount(groups, each) / sizes for each in (self._sum, self._variance))
        tried = np.unique(np.linspace(low, high, _THRESHOLDS).round())
        benefits = _chance(sums - tried[:, None], variances) @ np.bincount(groups, self._gain)
        ties = np.flatnonzero(benefits >= benefits.max() - 1e-6 * abs(benefits.max()))
        return int(tried[ties[len(ties) // 2]])


@kernel
def _add_bits(total: np.ndarray, parts: np.ndarray, known: Flags, bits: Flags) -> None:
    zero, rise = parts[0], parts[1] - parts[0]
    for sample in range(len(total)):
        total[sample] += zero * np.float32(known[sample]) + rise * np.float32(bits[sample])


def _chance(excess: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Return the probability that an integer with this mean and variance is above 0.

    It uses tanh, which is within 0.02 of the normal distribution function.
    """
    return np.asarray(0.5 + 0.5 * np.tanh(0.8 * (excess - 0.5) / np.sqrt(np.maximum(variance, 1e-3))))
