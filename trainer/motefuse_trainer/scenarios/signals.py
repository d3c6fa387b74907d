"""The parts from which simulated sensor signals are made."""

from datetime import datetime

import numpy as np
import polars as pl
from scipy.signal import lfilter

from motefuse.arrays import Flags, Floats, Longs


def wander(random: np.random.Generator, rows: int, memory_rows: float) -> Floats:
    """Return autocorrelated noise with a standard deviation of 1 and a time constant of `memory_rows`."""
    keep = np.exp(-1 / memory_rows)
    return np.asarray(lfilter([np.sqrt(1 - keep**2)], [1, -keep], random.normal(size=rows)))


def spaced_starts(random: np.random.Generator, rows: int, every_rows: int) -> Longs:
    """About one start in each `every_rows`, never close to the next or to the log's ends."""
    slots = np.arange(0, rows - every_rows + 1, every_rows)
    return slots + random.integers(every_rows // 4, every_rows // 2, len(slots))


def clock(rows: int, period_seconds: int) -> pl.Series:
    start = np.datetime64(datetime(2025, 1, 1), "us")
    return pl.Series("time", start + np.arange(rows) * np.timedelta64(period_seconds, "s"))


def trials(readings: Floats, event: Flags) -> pl.DataFrame:
    """A log of `[sensors, rows]`, with a trial each second."""
    columns = {f"s{number}": column for number, column in enumerate(readings, 1)}
    return pl.DataFrame(
        {"time": np.arange(len(event)), **columns, "event": event.astype(np.int8)}, nan_to_null=True
    )
