"""The one-bit rules that a channel could use, and the search for the one with the most gain."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from motefuse.arrays import Flags, Floats, Longs
from motefuse.jit import inlined, kernel
from motefuse.rules import NEVER, Rule

Bins = NDArray[np.uint8]

_HISTOGRAMS = 8
_SECOND_SIDE_GAIN = 1.02  # a second threshold must add this much, or it is fitted to a few samples in a tail
# A rule that sends 1 inside an interval needs this share of the normal samples on each side of it.
# Otherwise an extreme reading could fall on the quiet side.
_LEAST_FLANK = 0.1


class Cut(NamedTuple):
    """Send 1 on the bins from `first` up to but not `end`, or on all the others."""

    first: int
    end: int
    inside: bool


_NEVER_ONE = Cut(0, 0, True)


@dataclass(frozen=True, eq=False)
class Sensor:
    """A channel's readings, in bins. Bin b holds the values above `edges[b - 1]`, up to `edges[b]`."""

    checks: Rule  # all of its rule but the thresholds
    bins: Bins  # of each sample
    edges: Longs
    flanks: tuple[int, int]  # the bins within which an interval may lie
    known: Flags

    def bits(self, cut: Cut) -> Flags:
        # Bins below `first` wrap round to large numbers, so one comparison tests both ends.
        offsets, width = self.bins - np.uint8(cut.first), cut.end - cut.first
        return np.asarray((offsets < width if cut.inside else offsets >= width) & self.known)

    def cuts_at(self, rates: Floats, normal: Floats, event: Floats) -> list[Cut]:
        """For each false-alarm rate, the threshold on the side to which events move the reading."""
        bins = len(self.edges) + 1
        quiet, loud = (
            np.cumsum(np.bincount(self.bins, weights * self.known, bins))
            / max(float(weights @ self.known), 1e-300)
            for weights in (normal, event)
        )
        upward = loud.sum() <= quiet.sum()
        places = np.abs((1 - quiet if upward else np.append(0, quiet[:-1])) - rates[:, None]).argmin(axis=1)
        return [Cut(0, at + 1, False) if upward else Cut(at, bins, False) for at in places.tolist()]

    def best_cut(self, gain: Floats, current: Cut | None = None) -> Cut:
        """Return the cut that maximises the total gain of the samples on which it sends 1.

        A tie keeps `current`.
        """
        below = _gain_below(self.bins, len(self.edges) + 1, gain * self.known)
        first, end, inside, collected = best_interval(below, *self.flanks, _SECOND_SIDE_GAIN)
        if current:
            within = below[current.end] - below[current.first]
            if (within if current.inside else below[-1] - within) >= max(0, collected) * (1 - 1e-9):
                return current
        return Cut(first, end, inside) if collected > 0 else _NEVER_ONE

    def rule(self, cut: Cut) -> Rule:
        if cut.first == cut.end:
            return replace(self.checks, low=-NEVER, high=NEVER, inside=not cut.inside, hysteresis=0)
        bounds = [-NEVER - 1, *self.edges.tolist(), NEVER]
        low, high = bounds[cut.first] + 1, bounds[cut.end]
        hysteresis = self.checks.hysteresis if cut.inside else min(self.checks.hysteresis, (high - low) // 4)
        return replace(self.checks, low=low, high=high, inside=cut.inside, hysteresis=hysteresis)


def flanks(bins: Bins, normal_weights: Floats) -> tuple[int, int]:
    share = np.cumsum(np.bincount(bins, normal_weights)) / max(normal_weights.sum(), 1e-300)
    return int(np.searchsorted(share, _LEAST_FLANK)) + 1, int(np.searchsorted(share, 1 - _LEAST_FLANK))


def _gain_below(bins: Bins, count: int, gain: Floats) -> Floats:
    """The total gain of the samples below each bin, and then of them all."""
    below = np.zeros(count + 1)
    _accumulate(bins, gain, np.zeros((_HISTOGRAMS, count)), below)
    return below


@kernel
def _accumulate(bins: Bins, gain: Floats, sums: Floats, below: Floats) -> None:
    # Neighbouring samples share a bin, so with one histogram each addition would wait for the last.
    for sample in range(len(gain)):
        sums[np.uint8(sample % _HISTOGRAMS), bins[sample]] += gain[sample]
    for place in range(len(below) - 1):
        within = 0.0
        for histogram in range(_HISTOGRAMS):
            within += sums[histogram, place]
        below[place + 1] = below[place] + within


@kernel
def best_interval(
    below: Floats, lowest: int, highest: int, second_side_gain: float
) -> tuple[int, int, bool, float]:
    """Return the best cut's `first`, `end`, `inside` and gain, given the cumulative gain below each bin.

    A cut that sends 1 inside an interval must lie between the bins `lowest` and `highest`. If both are
    negative, the only cuts tried are those that send 1 above a single threshold.
    """
    count, total = len(below) - 1, below[-1]
    place, least = _middle_of_extreme(below, 1 if highest < 0 else 0, count + 1, -1)
    best = (0, place, False, total - least)
    if lowest < 0:
        return best
    place, most = _middle_of_extreme(below, 0, count, 1)
    if most > best[3]:
        best = (place, count, False, most)
    at_stake = 0.0
    for place in range(count):
        at_stake += abs(below[place + 1] - below[place])
    needed = best[3] + (second_side_gain - 1) * (at_stake / 2)
    for first in range(1, count - 1):
        for end in range(first + 1, count):
            within = below[end] - below[first]
            if total - within > needed:
                needed = total - within
                best = (first, end, False, needed)
            if within > needed and first >= lowest and end <= highest:
                needed = within
                best = (first, end, True, needed)
    return best


@inlined
def _middle_of_extreme(values: Floats, start: int, end: int, sign: int) -> tuple[int, float]:
    """The place and size of the largest of some values, or of the smallest if `sign` is -1.

    The place is the middle one of those that tie, which leaves a threshold a margin on both sides.
    """
    most = -np.inf
    for place in range(start, end):
        if sign * values[place] > most:
            most = sign * values[place]
    tying, ties = most - 1e-12 * abs(most), 0
    for place in range(start, end):
        if sign * values[place] >= tying:
            ties += 1
    to_pass = ties // 2
    for place in range(start, end):
        if sign * values[place] >= tying:
            if not to_pass:
                break
            to_pass -= 1
    return place, sign * most
