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
    for start, end in pairwise([*_block_starts(dataset, events), dataset.ticks]):
        cuts = np.linspace(start, end, _STRETCHES + 1).astype(np.int64)
        latest = events[np.maximum(np.searchsorted(events[:, 0], cuts) - 1, 0)]
        blocks.append(np.unique(np.where((latest[:, 0] < cuts) & (cuts < latest[:, 1]), latest[:, 1], cuts)))
    return blocks


def _block_starts(dataset: Dataset, events: Longs) -> list[int]:
    """Cuts that share the events out evenly, each at the end of a recording or midway between events."""
    parts = min(_BLOCKS + 1, len(events))
    starts = []
    for part in range(1, parts):
        following = len(events) * part // parts
        quiet_from, quiet_to = events[following - 1, 1], events[following, 0]
        borders = dataset.starts[(dataset.starts >= quiet_from) & (dataset.starts <= quiet_to)]
        start = int(borders[0] if borders.size else (quiet_from + quiet_to + 1) // 2)
        if dataset.normal[:start].any():
            starts.append(start)
    return starts
