"""A hard vote on one-bit reports."""

import numpy as np

from motefuse.arrays import Flags, Ints, Tables
from motefuse.codes import CERTAIN
from motefuse.jit import kernel
from motefuse.models.base import checked
from motefuse.models.bits import SCORE_LIMIT, BitModel

_PROBABILITIES = np.array([[CERTAIN, 0], [0, CERTAIN]], np.int32)


class Vote(BitModel):
    """An alarm when the score is outside `band` and `pattern[score mod its length]` is 1."""

    gives_probability = False

    def __init__(self, tables: Tables, channels: int, classes: int) -> None:
        super().__init__(tables, channels, classes)
        self._band = checked(tables, "band", (2,), -SCORE_LIMIT, SCORE_LIMIT)
        self._pattern = checked(tables, "pattern", (None,), 0, 1)

    def infer(self, held: Ints, state: Tables) -> Ints:
        return _PROBABILITIES.take(self.alarms(self.scores(held)), axis=0)

    @classmethod
    def alarm_condition(cls, tables: Tables) -> str:
        low, high = tables["band"]
        if len(tables["pattern"]) > 1:
            return "certain patterns of bits"
        if (tables["weights"] != [0, 1]).any():
            below = f"less than {low} or " if low > tables["weights"].clip(max=0).min(axis=1).sum() else ""
            return f"a weighted vote of the bits that adds up to {below}more than {high}"
        enough = "any channel" if high == 0 else f"at least {high + 1} channels"
        return f"a 1 from {enough}, or from fewer than {low}" if low > 0 else f"a 1 from {enough}"

    def alarms(self, scores: Ints) -> Flags:
        alarms = np.empty(scores.shape, np.bool_)
        _vote(scores.ravel(), self._band, self._pattern, alarms.ravel())
        return alarms


@kernel
def _vote(scores: Ints, band: Ints, pattern: Ints, alarms: Flags) -> None:
    for place, score in enumerate(scores):
        alarms[place] = not band[0] <= score <= band[1] and pattern[score % len(pattern)] == 1
