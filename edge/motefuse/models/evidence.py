"""The sum of the channels' evidence, as a probability."""

import numpy as np

from motefuse.arrays import Floats, Ints, Tables
from motefuse.jit import kernel
from motefuse.models.base import Model
from motefuse.models.sigmoid import Sigmoid, least_sum
from motefuse_node.rule.counts import clip
from motefuse_node.rule.evidence import EVIDENCE_LIMIT, NAT
from motefuse_node.rule.word import FLAG_BITS, KNOWN

SCORE_SHIFT = 2  # evidence to one entry of the sigmoid table, as a power of two


class EvidenceSum(Model):
    """`sigmoid[(bias + sum) >> SCORE_SHIFT]`. Evidence is 0 in usual times, and for an unknown channel."""

    takes_values = True
    adds_channels = True
    weighs_words_alone = True
    separates_classes = False

    def __init__(self, tables: Tables, channels: int, classes: int) -> None:
        self._sigmoid = Sigmoid(tables, SCORE_SHIFT)

    def infer(self, held: Ints, state: Tables) -> Ints:
        scores = np.empty(held.shape[:2], np.int32)
        _add_up(held, scores)
        return self._sigmoid.probabilities(scores)

    @classmethod
    def sum_needed(cls, tables: Tables, probability: int) -> str:
        least = least_sum(tables, probability, SCORE_SHIFT)
        return "" if least is None else f"the channels' evidence adds up to {least / NAT:.3g} nats or more"

    def contributions(self, held: Ints, alarm_classes: list[int]) -> Floats:
        return np.where(held & KNOWN, held >> FLAG_BITS, 0).astype(float)


@kernel
def _add_up(held: Ints, scores: Ints) -> None:
    ticks, clusters, channels = held.shape
    for tick in range(ticks):
        for cluster in range(clusters):
            score = 0
            for channel in range(channels):
                word = held[tick, cluster, channel]
                if word & KNOWN:
                    score += clip(word >> FLAG_BITS, EVIDENCE_LIMIT)
            scores[tick, cluster] = score
