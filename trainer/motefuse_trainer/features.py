"""A channel's feature in every tick of a study, as the firmware works it out."""

import numpy as np
from msgspec.structs import replace

from motefuse.arrays import Flags, Ints
from motefuse.compiled import kernel
from motefuse.rules import Rule, rule_table
from motefuse.words import OFF
from motefuse_node.rule import COUNT_LIMIT, FLAG_BITS, KNOWN, STATE_SIZE, WORD, step_channel
from motefuse_trainer.study import Study

_CLIP_FACTOR = 2  # times the usual distance from the baseline


def channel_words(study: Study, channel: int, rule: Rule) -> Ints:
    words = np.zeros(study.ticks, np.int32)
    row = rule_table([rule])[0]
    for part in study.recordings:
        _run_channel(row, study.counts[channel, part], words[part])
    return words


def feature(study: Study, channel: int, rule: Rule) -> tuple[Ints, Flags]:
    """The feature, which is 0 where unknown, and where it is known."""
    words = channel_words(study, channel, replace(rule, sends_value=True, step=0))
    return words >> FLAG_BITS, (words & KNOWN) != 0


def with_baseline(study: Study, channel: int, rule: Rule, shift: int) -> Rule:
    """The rule on a baseline whose steps are clipped, so that an event drags it no faster than noise does."""
    rule = replace(rule, from_baseline=True, baseline_shift=shift, baseline_clip=COUNT_LIMIT)
    distance, known = feature(study, channel, rule)
    usual = np.abs(distance[known & ~study.event])
    clip = _CLIP_FACTOR * np.quantile(usual, 0.9) if usual.size else 0
    return replace(rule, baseline_clip=int(np.clip(clip, 2, COUNT_LIMIT)))


@kernel
def _run_channel(rule: Ints, counts: Ints, words: Ints) -> None:
    state = np.zeros(STATE_SIZE, np.int32)
    for tick in range(len(counts)):
        if counts[tick] != OFF:
            step_channel(rule, state, counts[tick])  # type: ignore[arg-type]
            words[tick] = state[WORD]
