"""The largest and smallest of each value and those just before it."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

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
