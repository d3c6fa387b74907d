"""The best single threshold on one channel's reading, which is what a network has to beat."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from motefuse.arrays import Flags, Floats, Ints
from motefuse.description import amount
from motefuse.site.schema import Site
from motefuse_node.rule.counts import FAILED
from motefuse_trainer.replay.metrics import FALSE_TICKS, HITS, MISSES, QUIET_TICKS, TALLY_SIZE, mcc

_MOST_SAMPLES = 20_000  # of the events' ticks, and of the normal ones


@dataclass(frozen=True)
class SimpleScore:
    rule: str
    mcc: float
    hindsight: bool  # whether the threshold was chosen on the data that it is scored on

    def __str__(self) -> str:
        chosen = "chosen with hindsight on this data" if self.hindsight else "chosen on earlier time alone"
        return f"MCC {self.mcc:.3f} for {self.rule}, {chosen}"


@dataclass(frozen=True)
class Threshold:
    channel: int
    counts: int
    above: bool

    def tally(self, counts: Ints, event: Flags, normal: Flags) -> Floats:
        """A tally with only the counts that MCC needs."""
        own = counts[self.channel]
        alarm = (own > FAILED) & (own > self.counts if self.above else own < self.counts)
        hits, false = np.count_nonzero(alarm & event), np.count_nonzero(alarm & normal)
        return _tallies(np.array(hits), np.array(false), int(event.sum()), int(normal.sum()))

    def describe(self, site: Site) -> str:
        name, channel = list(site.channels.items())[self.channel]
        return f"{name} {'above' if self.above else 'below'} {amount(self.counts, channel)}"


def best_threshold(site: Site, counts: Iterable[Ints], event: Flags, normal: Flags) -> Threshold:
    """The threshold with the highest MCC, on any channel but a sum. There must be ticks of both kinds."""
    event_ticks, normal_ticks = totals = [int(np.count_nonzero(flags)) for flags in (event, normal)]
    samples = [
        np.flatnonzero(flags)[:: -(-total // _MOST_SAMPLES)].copy()
        for flags, total in zip((event, normal), totals, strict=True)
    ]
    best, best_mcc = Threshold(0, 0, True), -np.inf
    for position, (channel, row) in enumerate(zip(site.channels.values(), counts, strict=True)):
        if channel.sum:
            continue
        valid = [np.sort(own[own > FAILED]) for own in (row[sample] for sample in samples)]
        levels = np.sort(np.concatenate(valid))
        if not levels.size:
            continue
        levels = levels[np.append(True, levels[1:] != levels[:-1])]
        up_to = [np.searchsorted(own, levels, "right") for own in valid]
        above = [len(own) - reached for own, reached in zip(valid, up_to, strict=True)]
        below = [np.append(0, reached[:-1])[::-1] for reached in up_to]
        for sign, beyond in ((1, above), (-1, below)):
            hits, false = (
                own * total / len(sample) for own, total, sample in zip(beyond, totals, samples, strict=True)
            )
            scores = mcc(_tallies(hits, false, event_ticks, normal_ticks))
            if scores[top := int(scores.argmax())] > best_mcc:
                # Midway to the next reading, which leaves the most room on both sides.
                level = int(sign * levels[::sign][top : top + 2].mean() // 1)
                best, best_mcc = Threshold(position, sign * level, sign > 0), scores[top]
    return best


def _tallies(hits: Floats, false: Floats, event_ticks: int, normal_ticks: int) -> Floats:
    tallies = np.zeros((*hits.shape, TALLY_SIZE))
    tallies[..., HITS], tallies[..., MISSES] = hits, np.maximum(event_ticks - hits, 0)
    tallies[..., FALSE_TICKS], tallies[..., QUIET_TICKS] = false, np.maximum(normal_ticks - false, 0)
    return tallies
