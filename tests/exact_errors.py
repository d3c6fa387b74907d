"""Exact errors by quadrature, written without the trainer's code."""

import numpy as np
from scipy import stats

NOISE_SPREAD = 0.6**0.5
SIGNALS = np.linspace(1 - 8 * 0.4**0.5, 1 + 8 * 0.4**0.5, 800)


def gaussian_densities(sensors):
    noise = 0.6 * np.eye(sensors)
    return stats.multivariate_normal(np.zeros(sensors), noise), stats.multivariate_normal(
        np.ones(sensors), noise + 0.4
    )


def vote_error(intervals, tables, flips=0.0, gains=1.0):
    """(Pf + 1 - Pd) / 2. Given the signal the sensors are independent, so their laws convolve."""
    low, high, inside = np.array(intervals, float).T
    means = np.append(0, SIGNALS)[:, None] * np.ones(len(low)) * gains
    within = stats.norm.cdf(high, means, NOISE_SPREAD) - stats.norm.cdf(low, means, NOISE_SPREAD)
    sent = np.where(inside, within, 1 - within)
    heard = sent * (1 - flips) + (1 - sent) * flips
    weights = tables["weights"].astype(int)
    least = weights.min(axis=1)
    law = np.zeros((len(means), np.abs(np.diff(weights)).sum() + 1))
    law[:, 0] = 1
    for (zero, one), chance in zip(weights - least[:, None], heard.T[:, :, None], strict=True):
        law = (1 - chance) * np.roll(law, zero, axis=1) + chance * np.roll(law, one, axis=1)
    scores = np.arange(law.shape[1]) + least.sum()
    band, pattern = tables["band"], tables["pattern"]
    alarm = law @ (((scores < band[0]) | (scores > band[1])) * pattern[scores % len(pattern)])
    return (alarm[0] + 1 - np.trapezoid(alarm[1:] * stats.norm.pdf(SIGNALS, 1, 0.4**0.5), SIGNALS)) / 2


def target_count_laws(power, reporting):
    """The chance of each number of ones among the reporting sensors, with no target and with one."""
    sensors, targets = ((np.arange(n) + 0.5) * side / n for n, side in ((200, 50), (20, 25)))
    across = (sensors - targets[:, None]) ** 2
    squared = across[:, None, :, None] + across[None, :, None, :]
    fires = stats.norm.sf(1.6449 - np.sqrt(power / (1 + squared))).mean(axis=(2, 3)).ravel()
    ones = np.arange(101)
    return np.array(
        [
            (stats.binom.pmf(ones, m, 0.05), stats.binom.pmf(ones, m, fires[:, None]).mean(axis=0))
            for m in reporting
        ]
    ).transpose(1, 0, 2) / len(reporting)
