"""A room's temperature, smoke and carbon monoxide, read every 5 s, with fires, cooking, steam and dust."""

import numpy as np
import polars as pl

from motefuse.site.schema import Channel, DecisionRule, Site
from motefuse_trainer.scenarios.signals import clock, spaced_starts, wander

_PERIOD_SECONDS = 5
_EPISODE_ROWS = 720
_CLEARING_ROWS = 3  # of an episode's end, once the room is aired
# Level, slow wander and noise.
_CHANNELS = {"temperature": (21.0, 1.0, 0.1), "smoke": (2.0, 0.5, 0.3), "CO": (1.5, 0.4, 0.2)}
# The label, how many rows it takes to build up, and what it then adds to each channel.
_KINDS = (
    ("smouldering", 40, (3, 80, 55)),
    ("none", 30, (7, 22, 5)),  # cooking
    ("open fire", 10, (70, 55, 28)),
    ("none", 8, (5, 45, 0)),  # steam
    ("none", 4, (0, 35, 0)),  # dust
)

SITE = Site(
    channels={"temperature": Channel(unit="°C"), "smoke": Channel(unit="ppm"), "CO": Channel(unit="ppm")},
    policy=DecisionRule(confirm_channel="smoke", confirm_above=30),
)


def fire(rows: int = 45 * _EPISODE_ROWS, seed: int = 0) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    readings = np.array(
        [
            level + slow * wander(random, rows, 2000) + noise * random.normal(size=rows)
            for level, slow, noise in _CHANNELS.values()
        ]
    )
    labels = np.full(rows, "none", dtype=object)
    for number, start in enumerate(spaced_starts(random, rows, _EPISODE_ROWS)):
        label, building_rows, sizes = _KINDS[number % len(_KINDS)]
        length = int(random.integers(150, 300))
        along = np.arange(length)
        shape = -np.expm1(-along / building_rows) * np.minimum(1, along[::-1] / _CLEARING_ROWS)
        readings[:, start : start + length] += np.outer(sizes * random.uniform(0.8, 1.25, len(sizes)), shape)
        labels[start : start + length][shape > 0.25] = label
    columns = dict(zip(_CHANNELS, readings.clip(0).round(1), strict=True))
    return pl.DataFrame({"time": clock(rows, _PERIOD_SECONDS), **columns, "event": labels.tolist()})
