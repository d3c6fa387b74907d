"""Cutting a dataset into blocks for validation, and blocks into stretches. No cut splits an event."""

from itertools import pairwise

import numpy as np

from motefuse.arrays import Longs
from motefuse_trainer.dataset.dataset import Dataset

_BLOCKS = 4
_STRETCHES = 6  # in each block; their spread shows how noisy a score is


def validation_blocks(dataset: Dataset) -> list[Longs]:
    """Return the edges of each block's stretches. Data before the first block is used only for fitting."""
    events = dataset.events
    blocks = []
    for start, end in pairwise([*dataset.cuts_between_events(_BLOCKS + 1), dataset.ticks]):
        cuts = np.linspace(start, end, _STRETCHES + 1).astype(np.int64)
        latest = events[np.maximum(np.searchsorted(events[:, 0], cuts) - 1, 0)]
        blocks.append(np.unique(np.where((latest[:, 0] < cuts) & (cuts < latest[:, 1]), latest[:, 1], cuts)))
    return blocks
