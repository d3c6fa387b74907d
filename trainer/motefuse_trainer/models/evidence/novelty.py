"""Fitting the bounds of normal data, past which a channel gives evidence of an event of any kind."""

from collections.abc import Sequence

import numpy as np
import scipy
from msgspec.structs import replace

from motefuse.arrays import Flags, Ints
from motefuse.codes import ABSENT
from motefuse.evidence_rule import Bounds, Evidence
from motefuse.rules import Rule
from motefuse_node.rule.counts import FAILED
from motefuse_node.rule.evidence import BOUND, DISTANCES, READING, SWING
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.fitting.features import wander
from motefuse_trainer.models.evidence import constants
from motefuse_trainer.models.evidence.features import (
    LASTING_LEVEL,
    run_features,
    sample,
    size,
    with_evidence,
    without_events,
)
from motefuse_trainer.parallel import map_on_cores
from motefuse_trainer.quantiles import quantiles
from motefuse_trainer.windows import near, trailing_min

_TAIL = 0.001  # the share of normal time that is past a bound
_SETTLING_STEPS = 64  # around an outage or a start, as equipment that stops or starts is not in normal use
_SUSPECT_STEPS = 16  # on each side of an outlier
_BULK = (0.25, 0.06)  # shares of the time, from the top, which are taken to be below any unmarked events
_OUTLIER_SHARES = (1e-3, 1e-5)  # with no labels, and where a label says that the time is normal
_LEAST_GROWTH = 1.5  # between those two quantiles; it is 1.6 for a normal distribution


def ordinary_ticks(
    dataset: Dataset, checks: Sequence[Rule], clips: Sequence[Evidence], quanta: Sequence[int]
) -> Flags:
    """Normal ticks, less those near an outage and those that look like events that nobody marked."""
    if dataset.reviewed:
        return dataset.normal  # or an alarm that was marked as false would be raised again
    stride = clips[0].stride
    exists = dataset.counts != ABSENT
    outage = 2 * (exists & (dataset.counts <= FAILED)).sum(axis=0) > exists.sum(axis=0)
    outage[dataset.starts] = True
    ordinary = _unless_most(dataset.normal, near(outage, _SETTLING_STEPS * stride))
    power = np.log(_BULK[1] / _OUTLIER_SHARES[len(dataset.events) > 0]) / np.log(_BULK[0] / _BULK[1])

    def outliers(channel: int) -> Flags:
        rule = with_evidence(checks[channel], clips[channel])
        (distances,), known = run_features(dataset, dataset.counts[channel], rule, [DISTANCES + 2])
        sizes = trailing_min(np.abs(distances), 3 * stride)
        # An outlier is too large even for the power-law tail that fits the bulk of the sizes.
        low, high = quantiles(sample(sizes, known & ordinary), 1 - np.array(_BULK)) + quanta[channel]
        return np.asarray(sizes > high * max(high / low, _LEAST_GROWTH) ** power)

    suspect = ordinary & np.logical_or.reduce(map_on_cores(outliers, range(len(checks))))
    return _unless_most(ordinary, near(suspect, _SUSPECT_STEPS * stride))


def _unless_most(usable: Flags, doubtful: Flags) -> Flags:
    rest = usable & ~doubtful
    return rest if 2 * rest.sum() > usable.sum() else usable


def fit_bounds(
    dataset: Dataset, channel: int, checks: Rule, clips: Evidence, ordinary: Flags, least: int
) -> Evidence:
    """`least` is the channel's `quantum`."""
    wanted = (READING, LASTING_LEVEL, SWING, DISTANCES, DISTANCES + 2)
    features, known = run_features(
        dataset, without_events(dataset, channel), with_evidence(checks, clips), wanted
    )
    usable = known & ordinary if (known & ordinary).any() else known & dataset.normal
    if dataset.reviewed:
        # All of its normal time must be within the bounds. The median leaves out only lone outliers.
        features = scipy.ndimage.median_filter(features, (1, 2 * clips.stride + 1))
    readings, levels, swings, distances, _ = (
        features[:, usable] if dataset.reviewed and usable.any() else sample(features, usable)
    )

    def bound(reach: float) -> int:
        """The smallest change is never new, as it may be only rounding."""
        return size((reach + least) // BOUND)

    def tails(values: Ints, drift: float = 0.0) -> Bounds:
        low, high = quantiles(values, (0, 1) if dataset.reviewed else (_TAIL, 1 - _TAIL))
        margin = constants.LEVEL_MARGIN * drift
        return bound(max(0, -low) + margin), bound(max(0, high) + margin)

    reading, level, _, _, slow_distance = features
    shifts = level - (reading - slow_distance)
    shift, drift = bound(np.abs(shifts[usable]).max(initial=clips.usual_change // 2)), wander(readings)
    return replace(
        clips,
        swing_bounds=(0, tails(swings - clips.usual_swing, wander(swings))[1]),
        distance_bounds=tails(distances),
        reading_bounds=tails(readings - clips.home, drift),
        level_bounds=tails(levels - clips.home, drift),
        shift_bounds=(shift, shift),
    )
