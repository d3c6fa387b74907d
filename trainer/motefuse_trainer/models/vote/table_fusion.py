"""Fusion on the whole pattern of bits, for a few sensors. It is exact for any links."""

from functools import reduce

import numpy as np

from motefuse.arrays import Flags, Floats
from motefuse_trainer.models.bits.links import Links
from motefuse_trainer.models.bits.samples import Samples
from motefuse_trainer.models.vote.rule import VoteRule

_PRIOR_SAMPLES = 5  # the weight of the guess that sensors are independent, which decides unseen patterns


class TableFusion:
    def __init__(
        self, samples: Samples, miss_cost: float, links: Links, rule: VoteRule | None = None
    ) -> None:
        self._samples, self._miss_cost, self._given = samples, miss_cost, rule
        self._gain = samples.gain(miss_cost)
        # [sensor, bit sent, bit received]
        self._channels = np.stack([1 - links.delivers_one, links.delivers_one], axis=2)
        self._places = 1 << np.arange(len(samples.sensors))
        self._patterns = np.arange(2 * self._places[-1])[:, None] & self._places > 0

    def refit(self, bits: Flags) -> None:
        self._sent = self._places @ bits
        by_sent = np.bincount(self._sent, self._gain, len(self._patterns)).astype(float)
        self.rule = self._given or VoteRule.table(
            (self._through(by_sent + self._prior(bits), self._channels.transpose(0, 2, 1)) > 0).tolist()
        )
        self._chance = self._through(self.rule.decide(self._patterns).astype(float), self._channels)
        self.benefit = float(by_sent @ self._chance)

    def withdraw(self, sensor: int, bits: Flags) -> Floats:
        self._sent &= ~(1 << sensor)
        return np.asarray(self._gain * (self._chance[self._sent | 1 << sensor] - self._chance[self._sent]))

    def restore(self, sensor: int, bits: Flags) -> None:
        self._sent += bits * (1 << sensor)

    def _prior(self, bits: Flags) -> Floats:
        def spread(weights: Floats) -> Floats:
            rates = np.clip(bits @ weights / weights.sum(), 1e-4, 1 - 1e-4)
            return np.asarray(weights.sum() * reduce(np.kron, np.stack([1 - rates, rates], axis=1)[::-1]))

        gain = self._miss_cost * spread(self._samples.event) - spread(self._samples.normal)
        return gain * _PRIOR_SAMPLES / len(self._gain)

    @staticmethod
    def _through(by_pattern: Floats, matrices: Floats) -> Floats:
        """Apply each link's 2 by 2 matrix along its own axis."""
        for sensor, matrix in enumerate(matrices):
            by_pattern = (matrix @ by_pattern.reshape(-1, 2, 1 << sensor)).ravel()
        return by_pattern
