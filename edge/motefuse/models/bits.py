"""The base of the models that decide on a weighted sum of one-bit reports."""

import numpy as np

from motefuse.arrays import Floats, Ints, Tables
from motefuse.jit import kernel
from motefuse.models.base import Model, checked
from motefuse_node.rule.word import BIT, KNOWN

WEIGHT_LIMIT = 1 << 19  # so that a sum over the most channels allowed fits 31 bits
SCORE_LIMIT = 1 << 30


class BitModel(Model):
    """Has `weights[channel, bit]`. An unknown channel is left out of the sum."""

    takes_values = False
    adds_channels = True
    weighs_words_alone = True
    separates_classes = False

    def __init__(self, tables: Tables, channels: int, classes: int) -> None:
        self._weights = checked(tables, "weights", (channels, 2), -WEIGHT_LIMIT, WEIGHT_LIMIT)

    def scores(self, held: Ints) -> Ints:
        scores = np.empty(held.shape[:2], np.int32)
        _sum_weights(held, self._weights, scores)
        return scores

    @classmethod
    def bit_weights(cls, tables: Tables, channel: int) -> tuple[int, int]:
        zero, one = tables["weights"][channel].tolist()
        return zero, one

    def contributions(self, held: Ints, alarm_classes: list[int]) -> Floats:
        return np.where(held & BIT, self._weights[:, 1] - self._weights[:, 0], 0).astype(float)


@kernel
def _sum_weights(held: Ints, weights: Ints, scores: Ints) -> None:
    ticks, clusters, channels = held.shape
    for tick in range(ticks):
        for cluster in range(clusters):
            score = 0
            for channel in range(channels):
                word = held[tick, cluster, channel]
                score += (word & KNOWN) * weights[channel, 1 if word & BIT else 0]
            scores[tick, cluster] = score
