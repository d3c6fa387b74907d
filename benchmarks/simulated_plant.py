"""A simulated plant of any size, on which nothing in the product was tuned."""

from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter

from motefuse_trainer.logs.writing import write_csv


def plant(rows: int, channels: int, seed: int) -> pl.DataFrame:
    """Return a log with a row every 10 s.

    Each fault shifts a third of the channels, each by its own amount, for 15 to 40 rows.
    """
    random = np.random.default_rng([rows, channels, seed])
    sizes = np.random.default_rng(channels).uniform(3, 8, channels) * (np.arange(channels) % 3 == 0)
    spacing = min(1500, rows // 8)
    event = np.zeros(rows, np.int8)
    for start in range(spacing // 2, rows - spacing // 2, spacing):
        start += random.integers(spacing // 4)
        event[start : start + random.integers(15, 40)] = 1
    columns = {"time": np.datetime64("2025-06-01", "us") + np.arange(rows) * np.timedelta64(10, "s")}
    for number, size in enumerate(sizes):
        wander = lfilter([0.03], [1, -0.999], random.normal(size=rows))
        columns[f"sensor{number}"] = (40 + number + wander + random.normal(size=rows) + size * event).round(2)
    return pl.DataFrame(columns | {"event": event})


def plant_files(folder: Path, rows: int, channels: int) -> tuple[Path, Path]:
    """Write two logs: one to train on, and one to score on."""
    paths = folder / f"{rows}x{channels}.csv", folder / f"{rows}x{channels}-later.csv"
    for seed, path in enumerate(paths):
        if not path.exists():
            write_csv(plant(rows, channels, seed), path)
    return paths
