"""The head's rule for a vote."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from motefuse.arrays import Flags, Ints, Tables
from motefuse.errors import MotefuseError
from motefuse.models.bits import SCORE_LIMIT
from motefuse.models.vote import Vote
from motefuse_node.rule.word import BIT, KNOWN

MOST_TABLE_SENSORS = 16
_FRACTION_STEPS = 10_000


@dataclass(frozen=True, eq=False)
class VoteRule:
    """A rule that combines the sensors' bits. The class methods build the usual ones.

    Args:
        weights: An int32 array `[sensors, 2]`: what each sensor's 0 and 1 add to the sum.
        low: The lowest sum that is normal.
        high: The highest sum that is normal.
        pattern: A sum outside that range alarms only if `pattern[sum % len(pattern)]` is 1.

    Example:
        >>> from motefuse_trainer.research import VoteRule
        >>> VoteRule.at_least(2, sensors=3).decide([[1, 0, 0], [1, 0, 1]]).tolist()
        [False, True]
    """

    weights: Ints
    low: int = -SCORE_LIMIT
    high: int = -SCORE_LIMIT
    pattern: tuple[int, ...] = (1,)  # indexed by the sum, modulo its length

    @classmethod
    def at_least(cls, count: int, sensors: int) -> "VoteRule":
        """Alarm when at least `count` of the `sensors` send 1. A count of 1 is OR, and of all is AND."""
        return cls(_alike(sensors, 0, 1), high=count - 1)

    @classmethod
    def outside(cls, fewest: int, most: int, sensors: int) -> "VoteRule":
        """Alarm when fewer than `fewest` or more than `most` of the `sensors` send 1."""
        return cls(_alike(sensors, 0, 1), fewest, most)

    @classmethod
    def parity(cls, sensors: int) -> "VoteRule":
        """Alarm when an odd number of the `sensors` send 1, which is XOR."""
        return cls(_alike(sensors, 0, 1), pattern=(0, 1))

    @classmethod
    def fraction(cls, share: float, sensors: int) -> "VoteRule":
        """Alarm when at least `share` of those `sensors` that report send 1."""
        needed = int(share * _FRACTION_STEPS + 1e-9)
        return cls(_alike(sensors, -needed, _FRACTION_STEPS - needed), high=-1)

    @classmethod
    def table(cls, alarms: Sequence[int]) -> "VoteRule":
        """Look the bits up in `alarms`, with the first sensor as the lowest bit. A missing report is a 0."""
        sensors = len(alarms).bit_length() - 1
        if len(alarms) != 1 << sensors or not 0 < sensors <= MOST_TABLE_SENSORS:
            raise MotefuseError(
                f"A table has 2 to the power L entries, for up to {MOST_TABLE_SENSORS} sensors."
            )
        return cls(
            np.outer(1 << np.arange(sensors), [0, 1]).astype(np.int32), pattern=tuple(map(int, alarms))
        )

    @property
    def counts_ones(self) -> bool:
        return bool((self.weights == [0, 1]).all())

    def tables(self) -> Tables:
        return {
            "weights": self.weights,
            "band": np.array([self.low, self.high], np.int32),
            "pattern": np.array(self.pattern, np.int32),
        }

    def decide(self, bits: Flags) -> Flags:
        """Return whether each row of `bits`, `[samples, sensors]`, alarms when every sensor reports."""
        return self.decide_words(np.where(bits, KNOWN | BIT, KNOWN).astype(np.int32))

    def decide_words(self, words: Ints) -> Flags:
        model = self._model()
        return model.alarms(model.scores(words[:, None])[:, 0])

    def decide_counts(self) -> Flags:
        """Return whether each number of ones alarms, if all sensors report and have equal weights."""
        zero, one = self.weights[0]
        ones = np.arange(len(self.weights) + 1, dtype=np.int32)
        return self._model().alarms(ones * one + ones[::-1] * zero)

    def _model(self) -> Vote:
        return Vote(self.tables(), len(self.weights), 2)


def _alike(sensors: int, zero: int, one: int) -> Ints:
    return np.tile(np.array([zero, one], np.int32), (sensors, 1))
