"""The tables that turn a sum of log-odds into a probability."""

import numpy as np
from scipy.special import expit

from motefuse.arrays import Tables
from motefuse.codes import CERTAIN

_REACH_NATS = 10  # beyond this the probability rounds to 0 or 1


def sigmoid_tables(bias: float, scores_per_nat: int, shift: int) -> Tables:
    """The probability is `sigmoid[(bias + score) >> shift]`."""
    entry, reach = 1 << shift, _REACH_NATS * scores_per_nat
    middles = np.arange(-reach, reach, entry) + entry / 2
    return {
        "bias": np.array([round(bias * scores_per_nat) + reach], np.int32),
        "sigmoid": np.round(CERTAIN * expit(middles / scores_per_nat)).astype(np.int32),
    }
