"""Logistic fusion of one-bit reports."""

from motefuse.arrays import Ints, Tables
from motefuse.models.bits import BitModel
from motefuse.models.sigmoid import Sigmoid, least_sum

SCORE_SHIFT = 5  # scores to one entry of the sigmoid table, as a power of two


class Logistic(BitModel):
    """`sigmoid[(bias + score) >> SCORE_SHIFT]`."""

    def __init__(self, tables: Tables, channels: int, classes: int) -> None:
        super().__init__(tables, channels, classes)
        self._sigmoid = Sigmoid(tables, SCORE_SHIFT)

    def infer(self, held: Ints, state: Tables) -> Ints:
        return self._sigmoid.probabilities(self.scores(held))

    @classmethod
    def sum_needed(cls, tables: Tables, probability: int) -> str:
        least = least_sum(tables, probability, SCORE_SHIFT)
        return "" if least is None else f"the weights add up to {least} or more"
