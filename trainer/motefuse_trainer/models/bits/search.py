"""Gauss-Seidel search: each sensor in turn takes its best rule, given the others and the fusion rule."""

from typing import Protocol

import numpy as np

from motefuse.arrays import Flags, Floats
from motefuse_trainer.models.bits.samples import Samples
from motefuse_trainer.models.bits.sensor import Cut

_RATES = np.concatenate([0.5 ** np.arange(12, 4, -1), np.arange(2, 23) / 32, [0.047]])


class Fusion(Protocol):
    """A fusion rule that is being fitted, holding what it needs of the sensors' current bits."""

    benefit: float  # after `refit`; the more the better

    def refit(self, bits: Flags) -> None:
        """Fit the fusion rule to the bits `[sensors, samples]`."""

    def withdraw(self, sensor: int, bits: Flags) -> Floats:
        """Take a sensor's bits out, and return what each sample gains if it sends 1 and not 0."""

    def restore(self, sensor: int, bits: Flags) -> None:
        """Put the sensor's new bits back in."""


def own_best_cuts(samples: Samples, miss_cost: float | None = None) -> list[Cut]:
    """Return the best rule for each sensor on its own. With no miss cost, the classes are balanced."""
    if (key := ("alone", miss_cost)) not in samples.starting_cuts:
        gain = samples.gain(miss_cost or samples.normal.sum() / samples.event.sum())
        samples.starting_cuts[key] = [sensor.best_cut(gain) for sensor in samples.sensors]
    return samples.starting_cuts[key]


def common_rate_cuts(samples: Samples, fusion: Fusion) -> list[Cut]:
    """The best of the designs in which every sensor has the same false-alarm rate."""

    def benefit(cuts: tuple[Cut, ...]) -> float:
        fusion.refit(all_bits(samples, list(cuts)))
        return fusion.benefit

    by_sensor = [sensor.cuts_at(_RATES, samples.normal, samples.event) for sensor in samples.sensors]
    designs: list[tuple[Cut, ...]] = list(dict.fromkeys(zip(*by_sensor, strict=True)))
    best = max(designs, key=benefit)
    return list(best)


def all_bits(samples: Samples, cuts: list[Cut]) -> Flags:
    rows = (sensor.bits(cut) for sensor, cut in zip(samples.sensors, cuts, strict=True))
    return np.fromiter(rows, np.dtype((np.bool_, samples.normal.shape)), len(cuts))


def sweep(samples: Samples, start: list[Cut], fusion: Fusion, most_sweeps: int) -> list[Cut]:
    """Sweep until no rule changes. `fusion` is left fitted to the cuts that are returned."""
    cuts = list(start)
    bits = all_bits(samples, cuts)
    fusion.refit(bits)
    for _ in range(most_sweeps):
        before = list(cuts)
        for position, sensor in enumerate(samples.sensors):
            cuts[position] = sensor.best_cut(fusion.withdraw(position, bits[position]), cuts[position])
            bits[position] = sensor.bits(cuts[position])
            fusion.restore(position, bits[position])
        fusion.refit(bits)
        if cuts == before:
            break
    return cuts
