"""Data augmentation: adding synthetic events, drift, spikes and sensor dropouts to a dataset."""

from dataclasses import replace

import numpy as np

from motefuse.arrays import Floats
from motefuse.features import feature_of
from motefuse_node.rule.counts import COUNT_LIMIT, FAILED
from motefuse_node.rule.fields import TOTAL
from motefuse_node.rule.kinds import TOTAL_FOLD
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.fitting.features import unseen_drift
from motefuse_trainer.models.value_features import ValueFeatures

_EVENT_EVERY_TICKS = 200
_EVENT_TICKS = (8, 40)  # longer ones would be absorbed by the baseline while still labelled
_EVENT_UNITS = (1.2, 8.0)  # so that each is beyond what normal data does
_SPIKE_EVERY_TICKS = 300
_DROPOUT_EVERY_TICKS = 400
_DROPOUT_TICKS = 100


def augmented(dataset: Dataset, values: ValueFeatures, random: np.random.Generator) -> Dataset:
    valid = dataset.signals > FAILED
    counts, labels = dataset.counts.astype(np.float32), dataset.labels.copy()
    tracked = [channel for channel, rule in enumerate(values.rules) if feature_of(rule).follows_drift]
    if dataset.persistent:
        for channel in sorted(set(range(len(counts))) - set(tracked)):
            counts[channel] += unseen_drift(dataset.signals[channel], dataset.normal & valid[channel], random)
    # A few real events show only a few shapes, so synthetic ones are added to help the model generalise.
    if tracked and dataset.rare_events:
        for slot in range(0, dataset.ticks - _EVENT_EVERY_TICKS, _EVENT_EVERY_TICKS):
            start = slot + int(random.integers(_EVENT_EVERY_TICKS // 4, _EVENT_EVERY_TICKS // 2))
            span = slice(start, start + int(_log_uniform(random, *_EVENT_TICKS)))
            chosen = random.choice(tracked, min(len(tracked), int(random.integers(1, 4))), replace=False)
            if dataset.calm[span].all() and valid[chosen, span].all():
                for channel in chosen:
                    size = (
                        random.choice([-1, 1]) * _log_uniform(random, *_EVENT_UNITS) * values.units[channel]
                    )
                    counts[channel, span] += size * _shape(random, span.stop - start)
                labels[span] = dataset.classes.alarms[0]
        for tick in random.integers(0, dataset.ticks, dataset.ticks // _SPIKE_EVERY_TICKS):
            channel = random.choice(tracked)
            counts[channel, tick] += random.normal(0, 4) * values.units[channel]
    for channel, rule in enumerate(values.rules):
        if rule.kind == TOTAL:  # what was added belongs to its increase
            increase = (dataset.signals[channel] + counts[channel] - dataset.counts[channel]).clip(0)
            total = np.cumsum(np.rint(increase), dtype=np.int64)
            counts[channel] = np.minimum(total, TOTAL_FOLD + total % TOTAL_FOLD)
    noisy = np.where(valid, np.rint(counts).clip(-COUNT_LIMIT, COUNT_LIMIT).astype(np.int32), dataset.signals)
    dropouts = dataset.ticks // _DROPOUT_EVERY_TICKS if len(counts) > 1 else 0
    for start in random.integers(0, dataset.ticks, dropouts):
        noisy[random.integers(len(counts)), start : start + random.integers(1, _DROPOUT_TICKS)] = FAILED
    return replace(dataset, counts=noisy, labels=labels)


def _log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _shape(random: np.random.Generator, ticks: int) -> Floats:
    """A step, a ramp or a bump."""
    along = np.arange(1, ticks + 1) / (ticks + 1)
    shapes = (np.ones(ticks), 0.3 + along, 0.3 + np.sin(np.pi * along))
    return shapes[random.integers(len(shapes))]
