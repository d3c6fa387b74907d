"""Drinking water, read each minute, with daily cycles, drift, lone spikes, dropouts and contamination."""

import numpy as np
import polars as pl

from motefuse_trainer.scenarios.signals import clock, spaced_starts, wander

_DAY_ROWS = 1440
# Level, daily swing, slow drift, noise, decimals.
_CHANNELS = {
    "temperature": (9.0, 0.3, 0.6, 0.04, 1),
    "chlorine": (0.4, 0.01, 0.015, 0.006, 3),
    "pH": (7.8, 0.02, 0.05, 0.012, 2),
    "redox": (720.0, 2.0, 5.0, 1.2, 0),
    "conductivity": (410.0, 3.0, 8.0, 1.5, 0),
    "turbidity": (0.12, 0.004, 0.01, 0.005, 3),
}
# What each kind of contamination does, in multiples of a channel's noise.
_KINDS = (
    {"chlorine": -16, "redox": -12},
    {"turbidity": 18, "chlorine": -9},
    {"pH": -15, "conductivity": 13, "redox": 8},
)


def water(rows: int = 21 * _DAY_ROWS, seed: int = 0) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    day = np.sin(2 * np.pi * np.arange(rows) / _DAY_ROWS)
    readings = {}
    for name, (level, swing, drift, noise, _) in _CHANNELS.items():
        spikes = (random.random(rows) < 0.0005) * random.normal(0, 20, rows)
        slow = swing * day + drift * wander(random, rows, 10 * _DAY_ROWS)
        readings[name] = level + slow + noise * (wander(random, rows, 2) + spikes)
    event = np.zeros(rows, np.int8)
    for number, start in enumerate(spaced_starts(random, rows, _DAY_ROWS)):
        length = random.integers(20, 60)
        shape = np.minimum(1, np.minimum(np.arange(1, length + 1), np.arange(length, 0, -1)) / 3)
        for name, size in _KINDS[number % len(_KINDS)].items():
            readings[name][start : start + length] += (
                random.uniform(0.7, 1.5) * size * _CHANNELS[name][3] * shape
            )
        event[start : start + length] = 1
    for start in spaced_starts(random, rows, 5 * _DAY_ROWS):
        readings[random.choice(list(_CHANNELS))][start : start + random.integers(3, 30)] = np.nan
    columns = {name: readings[name].round(_CHANNELS[name][4]) for name in _CHANNELS}
    return pl.DataFrame({"time": clock(rows, 60), **columns, "event": event}, nan_to_null=True)
