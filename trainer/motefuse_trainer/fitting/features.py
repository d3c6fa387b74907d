"""Computing a channel's feature in every tick of a dataset, with the firmware's own code."""

import numpy as np
from msgspec.structs import replace

from motefuse.arrays import Flags, Ints
from motefuse.rules import Rule, rule_table
from motefuse_node.rule.counts import COUNT_LIMIT
from motefuse_node.rule.fields import DISTANCE, WORD
from motefuse_node.rule.word import FLAG_BITS, KNOWN
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.quantiles import quantile
from motefuse_trainer.replay.rule_state import record_state

_CLIP_FACTOR = 4  # times the usual distance from the baseline
_DRIFT_FACTOR = 2  # times the spread of the usual level between parts of the log
_DRIFT_PARTS = 6
_DRIFT_TICKS = 50  # for which each offset lasts


def channel_words(dataset: Dataset, channel: int, rule: Rule) -> Ints:
    """The words of a channel on a node of its own, with normal ones for any time when it was absent."""
    words, known = np.zeros(dataset.ticks, np.int32), np.empty(dataset.ticks, np.bool_)
    row, fields, heartbeat_ticks = rule_table([rule])[0], np.array([WORD]), dataset.site.heartbeat_ticks
    for part in dataset.recordings:
        record_state(
            row, dataset.counts[channel, part], fields, words[part, None], known[part], heartbeat_ticks
        )
    dataset.fill_absence(channel, words)
    return words


def feature(dataset: Dataset, channel: int, rule: Rule) -> tuple[Ints, Flags]:
    """Return the feature, which is 0 where it is unknown, and a flag for where it is known."""
    words = channel_words(dataset, channel, replace(rule, sends_value=True, step=0))
    return words >> FLAG_BITS, (words & KNOWN) != 0


def with_baseline(dataset: Dataset, channel: int, rule: Rule, shift: int) -> Rule:
    """Give the rule a baseline whose steps are clipped, so an event moves it no faster than noise does."""
    rule = replace(rule, feature=DISTANCE, baseline_shift=shift, baseline_clip=COUNT_LIMIT)
    distance, known = feature(dataset, channel, rule)
    usual = np.abs(distance[known & ~dataset.event])
    clip = _CLIP_FACTOR * np.quantile(usual, 0.9) if usual.size else 0
    return replace(rule, baseline_clip=int(np.clip(clip, 2, COUNT_LIMIT)))


def wander(levels: Ints) -> float:
    """How far a usual level moves between parts of the log."""
    parts = np.array_split(levels, min(_DRIFT_PARTS, len(levels)))
    return float(np.std([quantile(part, 0.5) for part in parts]))


def unseen_drift(level: Ints, normal: Flags, random: np.random.Generator) -> Ints:
    """Return random offsets to add to a level in training, to imitate future drift.

    A channel's usual level will move further than one log shows. With the offsets, a threshold that works
    only at the log's own level scores as badly as it would later.
    """
    usual = level[normal]
    if len(usual) < 2 * _DRIFT_PARTS:
        return np.zeros_like(level)
    spread = _DRIFT_FACTOR * wander(usual)
    offsets = random.normal(0, spread, len(level) // _DRIFT_TICKS + 1).round().clip(-COUNT_LIMIT, COUNT_LIMIT)
    return np.repeat(offsets.astype(np.int32), _DRIFT_TICKS)[: len(level)]
