"""Sampling training batches from an augmented copy of a dataset, as the head would receive it."""

import numpy as np

from motefuse.arrays import Flags
from motefuse_node.rule import KNOWN
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.logs.log import UNLABELLED
from motefuse_trainer.models.slstm.augmentation import augmented
from motefuse_trainer.models.slstm.cell import WINDOW_TICKS, Batch
from motefuse_trainer.models.slstm.tables import float_inputs
from motefuse_trainer.models.value_features import ValueFeatures, all_words

BATCH_SIZE = 32
WINDOWS = 4
STRETCH_TICKS = WINDOWS * WINDOW_TICKS
_SPLICE_TICKS = 4  # ticks left out of the loss while the state is still the previous stretch's
_BLOCK_TICKS = 2 * STRETCH_TICKS
_HELD_OUT = 6  # one block in this many
_AT_EVENTS = BATCH_SIZE // 8  # sequences in each batch that start just before a real event


def held_out_ticks(dataset: Dataset) -> Flags:
    """Flag the validation ticks. They depend only on position, so a warm start has never trained on them."""
    return np.asarray(np.arange(dataset.ticks) // _BLOCK_TICKS % _HELD_OUT == _HELD_OUT - 1)


class BatchSampler:
    """Draws batches from one augmented copy of the dataset, sent with one step size."""

    def __init__(
        self, dataset: Dataset, values: ValueFeatures, step_share: float, random: np.random.Generator
    ) -> None:
        self._real_events = dataset.events[:, 0]
        self._values, self._random = values, random
        self.dataset = augmented(dataset, values, random)
        self.words = all_words(self.dataset, values.stepped(step_share))
        self._counted = (self.dataset.labels != UNLABELLED) & ~held_out_ticks(dataset)

    def batch(self) -> Batch:
        random = self._random
        starts = random.integers(-STRETCH_TICKS // 2, self.dataset.ticks - STRETCH_TICKS // 2, BATCH_SIZE)
        if self._real_events.size:
            before = random.integers(_SPLICE_TICKS, STRETCH_TICKS // 2, _AT_EVENTS)
            starts[:_AT_EVENTS] = random.choice(self._real_events, _AT_EVENTS) - before
        ticks = (np.arange(STRETCH_TICKS)[:, None] + starts) % self.dataset.ticks
        words = self.words[ticks]
        running = (words & KNOWN).any(axis=-1)
        counted = self._counted[ticks] & running & (np.arange(STRETCH_TICKS) >= _SPLICE_TICKS)[:, None]
        parts = (
            float_inputs(words, self._values),
            running.astype(np.float32),
            self.dataset.labels[ticks].clip(0),
            counted.astype(np.float32),
        )
        return Batch(*(part.reshape(WINDOWS, WINDOW_TICKS, *part.shape[1:]) for part in parts))
