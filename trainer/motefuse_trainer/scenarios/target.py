"""Independent trials of a target whose signal decays with distance, among sensors scattered on a square."""

import numpy as np
import polars as pl

from motefuse.errors import MotefuseError
from motefuse_trainer.scenarios.signals import trials

SIDE = 50.0
LOCAL_THRESHOLD = 1.6449  # a false-alarm rate of 5% in unit noise


def target(
    rows: int = 20_000,
    seed: int = 0,
    sensors: int = 100,
    power: float = 200.0,
    fewest_reporting: int | None = None,
    bits: bool = False,
) -> pl.DataFrame:
    """Target and sensors are placed afresh in each trial. With `bits`, sensors apply the local threshold."""
    if (fewest_reporting or 0) > sensors:
        raise MotefuseError(f"{fewest_reporting} sensors cannot report when there are {sensors}.")
    random = np.random.default_rng(seed)
    event = random.random(rows) < 0.5
    place = random.uniform(0, SIDE, (2, rows))
    readings = np.empty((sensors, rows))
    for own in readings:
        squared_distance = ((random.uniform(0, SIDE, (2, rows)) - place) ** 2).sum(axis=0)
        own[:] = event * np.sqrt(power / (1 + squared_distance)) + random.normal(size=rows)
    readings = (readings > LOCAL_THRESHOLD).astype(float) if bits else readings.round(3)
    if fewest_reporting is not None:
        silent = np.arange(sensors)[:, None] >= random.integers(fewest_reporting, sensors + 1, rows)
        readings[random.permuted(silent, axis=0)] = np.nan
    return trials(readings, event)
