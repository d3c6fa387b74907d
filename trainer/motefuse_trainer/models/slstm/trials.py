"""Trying trained weights on the head's integer kernel, and choosing the head's gate for them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from motefuse.arrays import Ints, Tables
from motefuse.models.slstm import SparseLstm
from motefuse_trainer.logs.log import UNLABELLED
from motefuse_trainer.models.class_correlation import class_correlation
from motefuse_trainer.models.slstm.cell import TrainState
from motefuse_trainer.models.slstm.tables import quantised
from motefuse_trainer.models.value_features import ValueFeatures

_THRESHOLD_TOLERANCE = 0.003  # the MCC that the head's gate may cost


def tables_of(train_state: TrainState, values: ValueFeatures, threshold: int) -> Tables:
    matrix, bias = (np.asarray(part, float) for part in train_state.averaged)
    return quantised(matrix, bias, values, threshold)


@dataclass(frozen=True, eq=False)
class Trial:
    """Some labelled ticks, as the head would hold them."""

    words: Ints  # [ticks, channels]
    labels: Ints
    values: ValueFeatures
    classes: int

    def probabilities(self, train_state: TrainState, threshold: int) -> Ints:
        model = SparseLstm(tables_of(train_state, self.values, threshold), self.words.shape[1], self.classes)
        return model.infer(self.words[:, None], model.new_state(1))[:, 0]

    def mcc(self, train_state: TrainState, threshold: int) -> float:
        found, labelled = self.probabilities(train_state, threshold).argmax(axis=1), self.labels != UNLABELLED
        return class_correlation(self.labels[labelled], found[labelled])

    def largest_threshold(self, train_state: TrainState, thresholds: Sequence[int]) -> int:
        """The first of these falling thresholds that costs almost no MCC, or else 0."""
        needed = self.mcc(train_state, 0) - _THRESHOLD_TOLERANCE
        return next((one for one in thresholds if self.mcc(train_state, one) >= needed), 0)
