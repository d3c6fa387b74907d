"""Logistic fusion of one-bit reports."""

import numpy as np

from motefuse.arrays import Ints, Tables
from motefuse.codes import CERTAIN
from motefuse.models.base import checked, least_sum
from motefuse.models.bits import BitModel

SCORE_SHIFT = 5  # scores to one entry of the sigmoid table, as a power of two


class Logistic(BitModel):
    """`sigmoid[(bias + score) >> SCORE_SHIFT]`, where the bias includes the offset to the table's middle."""

    def __init__(self, tables: Tables, channels: int, classes: int) -> None:
        super().__init__(tables, channels, classes)
        self._bias = checked(tables, "bias", (1,), -(1 << 29), 1 << 29)
        sigmoid = checked(tables, "sigmoid", (None,), 0, CERTAIN)
        self._probabilities = np.stack([CERTAIN - sigmoid, sigmoid], axis=1)

    def infer(self, held: Ints, state: Tables) -> Ints:
        return self._probabilities.take((self.scores(held) + self._bias) >> SCORE_SHIFT, axis=0, mode="clip")

    @classmethod
    def sum_needed(cls, tables: Tables, probability: int) -> str:
        least = least_sum(tables, probability, SCORE_SHIFT)
        return "" if least is None else f"the weights add up to {least} or more"
