"""Operations on time series: trailing minimum and maximum, and runs of true flags."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from motefuse.arrays import Flags, Longs

Scalar = TypeVar("Scalar", bound=np.generic)


def trailing_max(values: NDArray[Scalar], ticks: int) -> NDArray[Scalar]:
    return _trailing(np.maximum, values, ticks)


def trailing_min(values: NDArray[Scalar], ticks: int) -> NDArray[Scalar]:
    return _trailing(np.minimum, values, ticks)


def _trailing(pick: np.ufunc, values: NDArray[Scalar], ticks: int) -> NDArray[Scalar]:
    # Doubling the window takes a few vector passes, which beats a running filter at these lengths.
    result = values.copy()
    covered = 1
    while covered < ticks:
        shift = min(covered, ticks - covered)
        result[shift:] = pick(result[shift:], result[:-shift])
        covered += shift
    return result


def joined(spans: Longs, breaks: Longs) -> Longs:
    """Merge consecutive spans `[spans, 2]`, except after the positions that are listed in `breaks`."""
    if not len(spans):
        return spans
    return np.stack([spans[np.append(0, breaks + 1), 0], spans[np.append(breaks, -1), 1]], axis=1)


def runs(flags: Flags) -> Longs:
    """The start and end of each run of true flags, `[runs, 2]`."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
