"""A model that never alarms, for a head that collects a site's first readings under hard limits alone."""

import numpy as np

from motefuse.arrays import Floats, Ints, Tables
from motefuse.codes import CERTAIN
from motefuse.models.base import Model


class LimitsOnly(Model):
    takes_values = False
    separates_classes = False
    is_trained = False

    def __init__(self, tables: Tables, channels: int, classes: int) -> None:
        pass

    def infer(self, held: Ints, state: Tables) -> Ints:
        return np.full((*held.shape[:2], 2), (CERTAIN, 0), np.int32)

    def contributions(self, held: Ints, alarm_classes: list[int]) -> Floats:
        return np.zeros(len(held))
