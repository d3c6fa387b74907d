"""Turning a sum of log-odds into the probabilities of normal time and of an event."""

import numpy as np

from motefuse.arrays import Ints, Tables
from motefuse.codes import CERTAIN
from motefuse.models.base import checked


class Sigmoid:
    """`sigmoid[(bias + sum) >> shift]`, where the bias includes the offset to the table's middle."""

    def __init__(self, tables: Tables, shift: int) -> None:
        self._shift = shift
        self._bias = checked(tables, "bias", (1,), -(1 << 29), 1 << 29)
        sigmoid = checked(tables, "sigmoid", (None,), 0, CERTAIN)
        self._probabilities = np.stack([CERTAIN - sigmoid, sigmoid], axis=1)

    def probabilities(self, sums: Ints) -> Ints:
        return self._probabilities.take((sums + self._bias) >> self._shift, axis=0, mode="clip")


def least_sum(tables: Tables, probability: int, shift: int) -> int | None:
    """The least sum at which `sigmoid[(bias + sum) >> shift]` reaches a probability, if there is one."""
    reached = tables["sigmoid"] >= probability
    if reached[0] or not reached.any():
        return None
    return (int(reached.argmax()) << shift) - int(tables["bias"][0])
