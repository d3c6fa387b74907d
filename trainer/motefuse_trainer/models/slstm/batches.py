"""Sampling training batches from the words that the head would hold."""

from dataclasses import dataclass

import numpy as np

from motefuse.arrays import Flags, Floats, Ints, Longs
from motefuse_node.rule.word import KNOWN
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.models.slstm.cell import WINDOW_TICKS, Batch
from motefuse_trainer.models.slstm.tables import float_inputs
from motefuse_trainer.models.value_features import ValueFeatures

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


@dataclass(frozen=True, eq=False)
class Examples:
    """An augmented copy of a dataset."""

    words: Ints  # [ticks, channels]
    labels: Ints
    weights: Floats  # each tick's weight in the loss


def draw_batch(
    examples: Examples, real_events: Longs, values: ValueFeatures, random: np.random.Generator
) -> Batch:
    length = len(examples.labels)
    starts = random.integers(-STRETCH_TICKS // 2, length - STRETCH_TICKS // 2, BATCH_SIZE)
    if real_events.size:
        before = random.integers(_SPLICE_TICKS, STRETCH_TICKS // 2, _AT_EVENTS)
        starts[:_AT_EVENTS] = random.choice(real_events[:, 0], _AT_EVENTS) - before
    ticks = (np.arange(STRETCH_TICKS)[:, None] + starts) % length
    words = examples.words[ticks]
    running = (words & KNOWN).any(axis=-1)
    counted = running & (np.arange(STRETCH_TICKS) >= _SPLICE_TICKS)[:, None]
    parts = (
        float_inputs(words, values),
        running.astype(np.float32),
        examples.labels[ticks].clip(0),
        np.where(counted, examples.weights[ticks], 0).astype(np.float32),
    )
    return Batch(*(part.reshape(WINDOWS, WINDOW_TICKS, *part.shape[1:]) for part in parts))
