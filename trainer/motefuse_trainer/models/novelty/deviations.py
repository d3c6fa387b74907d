"""How far each channel is from its baseline in every tick, and which ticks look ordinary."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from motefuse.arrays import Flags, Ints
from motefuse.rules import Rule
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.fitting.features import feature, with_baseline
from motefuse_trainer.models.novelty.peaks import Peaks
from motefuse_trainer.windows import trailing_min

USUAL_SHIFT = 6  # by default a baseline averages over 2 to this power ticks
RISE_TICKS = 3  # a deviation must last this long, because a lone outlier is not an event


@dataclass(frozen=True, eq=False)
class Deviations:
    rules: list[Rule]  # with their baselines
    sizes: Ints  # [channels, ticks]: the distance from the baseline that has lasted for the rise time
    ordinary: Flags  # normal ticks, less those that look like events that nobody marked
    peaks: Peaks


def fit_deviations(dataset: Dataset, checks: Sequence[Rule], shift: int) -> Deviations:
    rules = [with_baseline(dataset, channel, rule, shift) for channel, rule in enumerate(checks)]
    sizes = np.empty_like(dataset.counts)
    for channel, rule in enumerate(rules):
        sizes[channel] = trailing_min(np.abs(feature(dataset, channel, rule)[0]), RISE_TICKS)
    usable = dataset.calm
    ordinary = usable & ~Peaks(sizes, usable).outliers()
    if 2 * ordinary.sum() < usable.sum():
        ordinary = usable
    return Deviations(rules, sizes, ordinary, Peaks(sizes, ordinary))
