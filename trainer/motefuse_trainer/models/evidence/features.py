"""Running the firmware's feature bank over a dataset, and fitting it to a channel's sizes and times."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from motefuse.arrays import Flags, Ints
from motefuse.evidence_rule import Evidence
from motefuse.rules import Rule, rule_table
from motefuse_node.rule.counts import FAILED, FRACTION_BITS
from motefuse_node.rule.evidence import (
    DISTANCES,
    FEATURE_COUNT,
    FEATURES,
    LASTING,
    READING,
    ROUGHNESS,
    SWING,
    VALUE_LIMIT,
)
from motefuse_node.rule.fields import EVIDENCE
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.quantiles import quantile, quantiles
from motefuse_trainer.replay.rule_state import record_state

LASTING_LEVEL = FEATURE_COUNT  # an extra row, which only novelty uses
_FIELDS = np.append(FEATURES + np.arange(FEATURE_COUNT), LASTING)
_ONE_COUNT = 1 << FRACTION_BITS
_MOST_SAMPLES = 20_000
_CLIP_FACTOR = 4  # times the usual size of what is clipped
_EVENT_STEPS = (4, 256)  # a typical event takes at least and at most this many steps, if the ticks allow
_LEAST_CHANGES = 200  # fewer cannot show how often a log's readings are renewed


def find_stride(dataset: Dataset) -> int:
    """The ticks in a step of the features. It is more than 1 if readings repeat, or events are very long."""
    changes = np.flatnonzero((np.diff(dataset.counts) != 0).any(axis=0))
    stride = np.quantile(np.diff(changes), 0.05) if len(changes) >= _LEAST_CHANGES else 1
    if len(dataset.events):
        stride = np.clip(stride, dataset.event_ticks / _EVENT_STEPS[1], dataset.event_ticks / _EVENT_STEPS[0])
    return int(np.clip(stride, 1, dataset.site.heartbeat_ticks))


def with_evidence(checks: Rule, evidence: Evidence) -> Rule:
    return replace(checks, sends_value=True, feature=EVIDENCE, evidence=evidence)


def run_features(dataset: Dataset, counts: Ints, rule: Rule, wanted: Sequence[int]) -> tuple[Ints, Flags]:
    """Return some of one channel's features, `[wanted, ticks]`, and a flag for where they are known."""
    features, known = np.zeros((dataset.ticks, len(wanted)), np.int32), np.zeros(dataset.ticks, np.bool_)
    fields = _FIELDS[list(wanted)]
    row = rule_table([rule])[0]
    for part in dataset.recordings:
        record_state(row, counts[part], fields, features[part], known[part])
    return features.T, known


def without_events(dataset: Dataset, channel: int) -> Ints:
    """The channel's counts with its events hidden, because at run time they stop the baselines."""
    return np.where(dataset.event, np.int32(FAILED), dataset.counts[channel])


def sample(values: Ints, usable: Flags) -> Ints:
    """Evenly spaced columns of `values` from the usable ticks, or one column of zeros if there are none."""
    ticks = np.flatnonzero(usable)
    if not ticks.size:
        return np.zeros((*values.shape[:-1], 1), np.int32)
    return np.ascontiguousarray(values.T.take(ticks[:: len(ticks) // _MOST_SAMPLES + 1], axis=0).T)


def quantum(dataset: Dataset, channel: int) -> int:
    """The smallest change that a channel makes. A sensor's own steps may be several counts, as in °F."""
    signal = dataset.signal(channel)
    changes = np.abs(np.diff(signal[(signal > FAILED) & dataset.normal]))
    return _ONE_COUNT * int(quantile(changes[changes > 0], 0.01)) if changes.any() else _ONE_COUNT


def size(value: float) -> int:
    return int(min(VALUE_LIMIT, value))


def fit_clips(dataset: Dataset, channel: int, checks: Rule, stride: int, least: int) -> Evidence:
    """Clip what goes into each mean and baseline, so that an event moves it little faster than noise does.

    `least` is the channel's `quantum`.
    """
    rule = with_evidence(checks, Evidence(stride=stride))
    wanted = (READING, ROUGHNESS + 1, SWING, *range(DISTANCES, DISTANCES + 3))
    features, known = run_features(dataset, without_events(dataset, channel), rule, wanted)
    usable = known & dataset.normal
    readings, roughness, swings, *usual_distances = sample(features, usable)
    low, home, high = quantiles(readings, [0.001, 0.5, 0.999])
    reach = 2 * max(high - low, 4 * least)
    changes = np.abs(np.diff(features[0, ::stride], prepend=np.int32(0)))
    change = quantile(sample(changes, usable[::stride] & np.roll(usable[::stride], 1)), 0.99)
    distances = quantiles(np.abs(usual_distances), 0.9)
    change_clip, fast, middle, slow = (
        size(max(2 * least, _CLIP_FACTOR * one)) for one in (change, *distances)
    )
    return Evidence(
        stride=stride,
        home=int(home),
        mean_below=size(home - low + reach),
        mean_above=size(high - home + reach),
        change_clip=change_clip,
        usual_change=size(quantile(roughness, 0.5)),
        usual_swing=size(quantile(swings, 0.5)),
        baseline_clips=(fast, middle, slow),
    )
