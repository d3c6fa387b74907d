"""Independent trials in which all sensors see one Gaussian signal, or none, through their own noise."""

import numpy as np
import polars as pl

from motefuse_trainer.scenarios.signals import trials

NOISE_VARIANCE = 0.6
SIGNAL_MEAN, SIGNAL_VARIANCE = 1.0, 0.4


def gaussian(rows: int = 20_000, seed: int = 0, sensors: int = 10) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    event = random.random(rows) < 0.5
    signal = event * random.normal(SIGNAL_MEAN, np.sqrt(SIGNAL_VARIANCE), rows)
    return trials((signal + random.normal(0, np.sqrt(NOISE_VARIANCE), (sensors, rows))).round(4), event)
