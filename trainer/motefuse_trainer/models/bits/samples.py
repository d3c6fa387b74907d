"""Preparing a dataset for the one-bit searches: sample weights, and each channel's binned readings."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from motefuse.arrays import Flags, Floats, Ints, Longs
from motefuse.jit import kernel
from motefuse.rules import Rule
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.fitting.features import feature
from motefuse_trainer.models.bits.sensor import Bins, Cut, Sensor, flanks
from motefuse_trainer.parallel import map_on_cores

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


def bit_samples(whole: Dataset, all_checks: Sequence[Rule]) -> Samples:
    dataset = whole.thinned
    weights = dataset.weights / dataset.weights.sum()
    normal, event = weights * dataset.normal, weights * dataset.event

    def sensor(channel: int) -> Sensor:
        level, known = feature(dataset, channel, checks := all_checks[channel])
        rule = replace(checks, hysteresis=_noise(level[known])) if whole.persistent else checks
        return binned_sensor(rule, level, known, normal, event)

    return Samples(map_on_cores(sensor, range(len(all_checks))), normal, event)


def binned_sensor(rule: Rule, values: Ints, known: Flags, normal: Floats, event: Floats) -> Sensor:
    edges = _edges(values, normal * known, event * known)
    bins: Bins = np.empty(len(values), np.uint8)
    _find_bins(np.pad(edges, (0, 256 - len(edges)), constant_values=np.iinfo(np.int64).max), values, bins)
    return Sensor(rule, bins, edges, flanks(bins, normal * known), known)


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


@kernel
def _find_bins(padded_edges: Longs, values: Ints, bins: Bins) -> None:
    """Find each value's bin by a branch-free binary search, as noisy values defeat branch prediction."""
    for sample, value in enumerate(values):
        place = 0
        for step in (128, 64, 32, 16, 8, 4, 2, 1):
            place += step * (padded_edges[place + step - 1] < value)
        bins[sample] = place
