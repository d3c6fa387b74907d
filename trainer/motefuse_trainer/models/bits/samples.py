"""Preparing a dataset for the one-bit searches: sample weights, and each channel's binned features."""

import dataclasses
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from motefuse.arrays import Flags, Floats, Ints, Longs
from motefuse.jit import kernel
from motefuse.rules import Rule
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.fitting.features import feature, unseen_drift, with_baseline
from motefuse_trainer.models.bits.sensor import Bins, Cut, Sensor, View, flanks
from motefuse_trainer.parallel import map_on_cores
from motefuse_trainer.windows import trailing_max, trailing_min

_BASELINE_SHIFTS = (6, 9)
_TIMINGS = ((3, 0), (1, 10), (3, 10), (1, 30))  # rise and hold ticks
_HANDICAP = 0.99  # multiplies a view's gain for each complication, so that simpler views win ties
_BULK = np.linspace(0, 1, 33)[:-1]
_TAILS = 0.5 ** np.arange(6, 15)


@dataclass(frozen=True, eq=False)
class Samples:
    sensors: list[Sensor]
    normal: Floats  # each sample's weight as normal time; with `event`, the weights sum to 1
    event: Floats
    # The starting points that searches have found on these samples, which later searches reuse.
    starting_cuts: dict[Hashable, list[Cut]] = field(default_factory=dict, init=False)

    @cached_property
    def known(self) -> Flags:
        return np.array([sensor.known for sensor in self.sensors])

    def gain(self, miss_cost: float) -> Floats:
        """Return how much the expected cost falls if each sample raises an alarm."""
        return miss_cost * self.event - self.normal


def bit_samples(whole: Dataset, all_checks: Sequence[Rule], drifting: bool, seed: int) -> Samples:
    """Bin each channel's candidate features. With `drifting`, add drift to levels and offer baselines."""
    dataset = whole.thinned
    weights = dataset.weights / dataset.weights.sum()
    normal, event = weights * dataset.normal, weights * dataset.event

    def sensor(channel: int) -> Sensor:
        level, known = feature(dataset, channel, checks := all_checks[channel])
        if drifting:
            level = level + unseen_drift(
                level, dataset.normal & known, np.random.default_rng([seed, channel])
            )
        views = [instant_view(checks, level, normal * known, event * known)]
        if whole.persistent:
            views = [dataclasses.replace(views[0], hysteresis=_noise(level[known]))]
            views += _timed_views(views[0], known)
            for shift in _BASELINE_SHIFTS if drifting else ():
                views += _baseline_views(dataset, channel, checks, shift, normal, event)
        return Sensor(views, known)

    return Samples(map_on_cores(sensor, range(len(all_checks))), normal, event)


def instant_view(rule: Rule, values: Ints, normal: Floats, event: Floats) -> View:
    """Bin the values with no rise or hold time. The search may choose any interval of them."""
    edges = _edges(values, normal, event)
    bins: Bins = np.empty(len(values), np.uint8)
    _find_bins(edges, values, bins)
    return View(rule, bins, edges, flanks(bins, normal))


def _noise(values: Ints) -> int:
    """Return the median change between ticks. This much hysteresis stops noise from causing messages."""
    return int(np.median(np.abs(np.diff(values)))) if len(values) > 1 else 0


def _edges(values: Ints, normal: Floats, event: Floats) -> Longs:
    """Return bin edges at quantiles of each class and of the normal tails, placed midway between values."""
    order = np.flatnonzero(normal + event)
    if not order.size:
        return np.zeros(1, np.int64)
    # Sorting values with their positions in the low bits is several times quicker than argsort.
    keys = np.sort(values[order].astype(np.int64) << 32 | order)
    ordered, order = keys >> 32, keys & 0xFFFFFFFF
    quantiles = []
    for weights, shares in (
        (normal, np.concatenate([_BULK, _TAILS, 1 - _TAILS, [1 - 1e-9]])),
        (event, _BULK),
    ):
        mass = np.cumsum(weights[order])
        if mass[-1] > 0:
            members = ordered[np.searchsorted(mass, shares * mass[-1], side="right")]
            quantiles += [members, members[:1] - 1]
    distinct = ordered[np.diff(ordered, prepend=ordered[0] - 1) > 0]
    places = np.unique(np.searchsorted(distinct, np.concatenate(quantiles), side="right"))
    places = places[(places > 0) & (places < len(distinct))]
    return (distinct[places - 1] + distinct[places] - 1) // 2 if places.size else distinct[-1:]


def _timed_views(instant: View, known: Flags, signs: tuple[int, ...] = (1, -1)) -> Iterator[View]:
    """Yield views with rise and hold times, computed as a trailing minimum and then a trailing maximum."""
    for sign in signs:
        bins, edges = instant.bins, instant.edges
        if sign < 0:
            bins, edges = len(edges) - bins, -edges[::-1] - 1
        for rise_ticks, hold_ticks in _TIMINGS:
            yield View(
                replace(instant.rule, rise_ticks=rise_ticks, hold_ticks=hold_ticks),
                trailing_max(trailing_min(bins * known, rise_ticks), hold_ticks + 1),
                edges,
                None,
                sign,
                instant.handicap * _HANDICAP,
            )


def _baseline_views(
    dataset: Dataset, channel: int, checks: Rule, shift: int, normal: Floats, event: Floats
) -> Iterator[View]:
    rule = with_baseline(dataset, channel, checks, shift)
    distance, known = feature(dataset, channel, rule)
    # A two-sided threshold is preferred here, because the next event may move the other way.
    for values, signs, handicap in ((np.abs(distance), (0,), _HANDICAP), (distance, (1, -1), _HANDICAP**3)):
        view = instant_view(rule, values, normal * known, event * known)
        view = View(rule, view.bins, view.edges, view.flanks if signs[0] else None, signs[0], handicap)
        yield view
        yield from _timed_views(view, known, signs)


@kernel
def _find_bins(edges: Longs, values: Ints, bins: Bins) -> None:
    """Find each value's bin by a branch-free binary search, as noisy values defeat branch prediction."""
    padded = np.full(256, np.iinfo(np.int64).max)
    padded[: len(edges)] = edges
    for sample, value in enumerate(values):
        place = 0
        for step in (128, 64, 32, 16, 8, 4, 2, 1):
            place += step * (padded[place + step - 1] < value)
        bins[sample] = place
