"""Profiling each channel's behaviour in training, which the head compares with to detect drift."""

import numpy as np

from motefuse.arrays import Ints
from motefuse.drift import CHANGES, RAISED, Habit, Habits, count_activity
from motefuse.network import Network
from motefuse.site.schema import MAX_TICKS
from motefuse_node.rule.word import FLAG_BITS, KNOWN
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.fitting.features import channel_words
from motefuse_trainer.parallel import map_on_cores
from motefuse_trainer.quantiles import quantiles

_LEAST_WINDOW_TICKS, _LEAST_WINDOWS = 60, 4
_ANY_READING = (-1e30, 1e30)  # a total or an angle has no usual range
_MARGIN = 0.25  # of a range, on each side


def fit_drift_profile(network: Network, dataset: Dataset) -> Habits:
    dataset = dataset.thinned
    window = max(_LEAST_WINDOW_TICKS, min(dataset.site.ticks(86_400), dataset.ticks // _LEAST_WINDOWS))
    channels = list(dataset.site.channels.values())

    def habit(position: int) -> Habit:
        channel, rule = channels[position], network.rules[position]
        counts, words = dataset.counts[position], channel_words(dataset, position, rule)
        low, high = _usual(counts[(counts >= rule.valid_low) & (counts <= rule.valid_high)])
        reach = (low * channel.resolution, high * channel.resolution) if channel.is_level else _ANY_READING
        values = _usual(words[words & KNOWN > 0] >> FLAG_BITS)
        # The kernel counts per cluster, so each window is passed as a cluster.
        held = np.pad(words, (0, -len(words) % window)).reshape(-1, window).T[:, :, None].copy()
        tallies = np.zeros((held.shape[1], 1, 2), np.int32)
        count_activity(held, np.array([values], np.int32), np.zeros(held.shape[1:], np.int32), tallies)
        raised, changes = (int(tallies[..., kind].max()) for kind in (RAISED, CHANGES))
        return Habit(
            low=reach[0],
            high=reach[1],
            value_low=values[0],
            value_high=values[1],
            most_raised=min(2 * raised + window // 10, (raised + window + 1) // 2),
            most_changes=min(3 * changes + 10, MAX_TICKS),
        )

    return Habits(window, tuple(map_on_cores(habit, range(len(channels)))))


def _usual(samples: Ints) -> tuple[int, int]:
    low, high = quantiles(samples, [0.005, 0.995]) if samples.size else (0, 0)
    margin = _MARGIN * (high - low) + 1
    return int(low - margin), int(high + margin)
