"""The one-bit rules that a channel could use, and the search for the one with the most gain."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from motefuse.arrays import Flags, Floats, Longs
from motefuse.jit import kernel
from motefuse.rules import NEVER, Rule

Bins = NDArray[np.uint8]

_HISTOGRAMS = 8
_SECOND_SIDE_GAIN = 1.02  # a second threshold must add this much, or it is fitted to a few samples in a tail
# A rule that sends 1 inside an interval needs this share of the normal samples on each side of it.
# Otherwise an extreme reading could fall on the quiet side.
_LEAST_FLANK = 0.1


@dataclass(frozen=True, eq=False)
class View:
    """One feature of a channel, in bins. Bin b holds the values above `edges[b - 1]`, up to `edges[b]`."""

    rule: Rule  # all but the thresholds
    bins: Bins  # of each sample
    edges: Longs
    flanks: tuple[int, int] | None  # the bins within which an interval may lie; None for one threshold only
    sign: int = 1  # the values are the feature times this, or with 0 its size
    handicap: float = 1.0  # multiplies its gain, so that a plainer view wins a near tie
    hysteresis: int = 0


class Cut(NamedTuple):
    """Send 1 on the view's bins from `first` up to but not `end`, or on all the others."""

    view: int
    first: int
    end: int
    inside: bool


_NO_CUT = Cut(-1, 0, 0, True)


class Sensor:
    def __init__(self, views: list[View], known: Flags) -> None:
        self.known = known
        self._bins = np.array([view.bins for view in views])
        self.views = [
            dataclasses.replace(view, bins=bins) for view, bins in zip(views, self._bins, strict=True)
        ]
        self._shapes = np.array([(len(view.edges), *(view.flanks or (-1, -1))) for view in views])
        self._handicaps = np.array([view.handicap for view in views], float)

    def bits(self, cut: Cut) -> Flags:
        # Bins below `first` wrap round to large numbers, so one comparison tests both ends.
        offsets, width = self.views[cut.view].bins - np.uint8(cut.first), cut.end - cut.first
        return np.asarray((offsets < width if cut.inside else offsets >= width) & self.known)

    def cuts_at(self, rates: Floats, normal: Floats, event: Floats) -> list[Cut]:
        """For each false-alarm rate, the threshold on the side to which events move the reading."""
        view = self.views[0]
        bins = len(view.edges) + 1
        quiet, loud = (
            np.cumsum(np.bincount(view.bins, weights * self.known, bins))
            / max(float(weights @ self.known), 1e-300)
            for weights in (normal, event)
        )
        upward = loud.sum() <= quiet.sum()
        places = np.abs((1 - quiet if upward else np.append(0, quiet[:-1])) - rates[:, None]).argmin(axis=1)
        return [Cut(0, 0, at + 1, False) if upward else Cut(0, at, bins, False) for at in places.tolist()]

    def best_cut(self, gain: Floats, current: Cut | None = None) -> Cut:
        """Return the cut that maximises the total gain of the samples on which it sends 1.

        A tie keeps `current`.
        """
        return Cut(
            *_best_cut(
                self._bins, self._shapes, self._handicaps, gain * self.known, tuple(current or _NO_CUT)
            )
        )

    def rule(self, cut: Cut) -> Rule:
        view = self.views[cut.view]
        bounds = [-NEVER - 1, *view.edges.tolist(), NEVER]
        low, high = bounds[cut.first] + 1, bounds[cut.end]
        if cut.first == cut.end:
            return replace(view.rule, low=-NEVER, high=NEVER, inside=not cut.inside)
        if view.sign != 1:
            low, high = -high, -low if view.sign else high
        hysteresis = view.hysteresis if cut.inside else min(view.hysteresis, (high - low) // 4)
        return replace(view.rule, low=low, high=high, inside=cut.inside, hysteresis=hysteresis)


def flanks(bins: Bins, normal_weights: Floats) -> tuple[int, int]:
    share = np.cumsum(np.bincount(bins, normal_weights)) / max(normal_weights.sum(), 1e-300)
    return int(np.searchsorted(share, _LEAST_FLANK)) + 1, int(np.searchsorted(share, 1 - _LEAST_FLANK))


@kernel
def _best_cut(
    bins: Bins, shapes: Longs, handicaps: Floats, gain: Floats, current: tuple[int, ...]
) -> tuple[int, int, int, bool]:
    """Search every view. Each row of `shapes` holds a view's number of edges, and then its two flanks."""
    best, best_gain, current_gain = (0, 0, 0, True), 0.0, -np.inf
    for view, (edges, lowest, highest) in enumerate(shapes):
        # Neighbouring samples share a bin, so with one histogram each addition would wait for the last.
        sums, below, own = np.zeros((_HISTOGRAMS, edges + 2)), np.zeros(edges + 2), bins[view]
        for sample in range(len(gain)):
            sums[np.uint8(sample % _HISTOGRAMS), own[sample]] += gain[sample]
        below[1:] = np.cumsum(sums.sum(axis=0))[:-1]
        first, end, inside, collected = best_interval(below, lowest, highest, _SECOND_SIDE_GAIN)
        if collected * handicaps[view] > best_gain:
            best, best_gain = (view, first, end, inside), collected * handicaps[view]
        if current[0] == view:
            within = below[current[2]] - below[current[1]]
            current_gain = (within if current[3] else below[-1] - within) * handicaps[view]
    return (
        (current[0], current[1], current[2], bool(current[3]))
        if current_gain >= best_gain * (1 - 1e-9)
        else best
    )


@kernel
def best_interval(
    below: Floats, lowest: int, highest: int, second_side_gain: float
) -> tuple[int, int, bool, float]:
    """Return the best cut's `first`, `end`, `inside` and gain, given the cumulative gain below each bin.

    A cut that sends 1 inside an interval must lie between the bins `lowest` and `highest`. If both are
    negative, the only cuts tried are those that send 1 above a single threshold.
    """
    count, total = len(below) - 1, below[-1]
    # One threshold, in the middle of the places that tie for it, which leaves a margin on both sides.
    start = 1 if highest < 0 else 0
    least = below[start:].min()
    ties = np.flatnonzero(below[start:] <= least + 1e-12 * abs(least)) + start
    best = (0, int(ties[len(ties) // 2]), False, total - least)
    if lowest < 0:
        return best
    most = below[:-1].max()
    if most > best[3]:
        ties = np.flatnonzero(below[:-1] >= most - 1e-12 * abs(most))
        best = (int(ties[len(ties) // 2]), count, False, most)
    needed = best[3] + (second_side_gain - 1) * (np.abs(np.diff(below)).sum() / 2)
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
