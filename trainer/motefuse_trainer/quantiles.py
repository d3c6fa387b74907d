"""Quantiles of whole numbers, by sorting. That is several times as quick as numpy's own selection."""

import numpy as np
from numpy.typing import ArrayLike

from motefuse.arrays import Floats, Ints


def quantiles(values: Ints, shares: ArrayLike) -> Floats:
    """The linearly interpolated quantiles of the last axis, which is replaced by the axes of `shares`."""
    ordered, last = np.sort(values), values.shape[-1] - 1
    places = last * np.asarray(shares, float)
    below = places.astype(np.int64)
    low, high = (ordered.take(at, -1).astype(float) for at in (below, np.minimum(below + 1, last)))
    past = places - below
    # Measuring from the nearer value keeps the result between the two.
    return np.asarray(np.where(past < 0.5, low + (high - low) * past, high - (high - low) * (1 - past)))


def quantile(values: Ints, share: float) -> float:
    return float(quantiles(values, share))
