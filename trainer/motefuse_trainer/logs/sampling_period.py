"""How often a log's channels are written: on a period, or only on change."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from motefuse.arrays import Floats
from motefuse.site.schema import Channel
from motefuse_trainer.logs.log import MICROSECONDS, Log

_MAX_GAPS = 200_000  # only this many gaps between rows are examined, from the start of a log
_MIN_ROWS = 20  # fewer rows cannot tell a pattern from chance


def is_on_change(log: Log, channel: str) -> bool:
    """Whether a channel is logged only on change: its rows come at uneven times and never repeat a value."""
    series = log.series(channel)
    gaps = _gaps(log, channel)
    if series.on_change or (len(gaps) < _MIN_ROWS and series.logged is None):
        return series.on_change
    if len(gaps) >= _MIN_ROWS and np.mean(gaps > 1.6 * np.quantile(gaps, 0.25)) < 0.1:
        return False
    # Noisy periodic readings never repeat either, so also require gaps that lost rows could not explain.
    if len(gaps) >= 2 and np.quantile(gaps, 0.99) <= 10 * np.quantile(gaps, 0.25):
        return False
    # In a wide log a row is written when any of its channels changes.
    together = (
        [channel] if series.logged is not None else [n for n, s in log.channels.items() if s.logged is None]
    )
    repeats = np.arange(len(gaps))  # the rows that the next one repeats, in every channel so far
    for name in together:
        readings = log.own_rows(name)[1]
        repeats = repeats[readings[repeats] == readings[repeats + 1]]
        if not repeats.size:
            break
    return len(repeats) <= (0 if series.logged is None else len(gaps) // 50)


def shortest_period(logs: Sequence[Log], channels: Mapping[str, Channel]) -> float | None:
    """The period in seconds of the channel that is logged most often, or None if there are too few rows."""
    periods = []
    for log in logs:
        # Channels that are logged in every row have the same period, so measure only one of them.
        paces = {
            (name if log.series(name).logged is not None else None, bool(channel.on_change)): name
            for name, channel in channels.items()
            if log.has(name)
        }
        most_rows = max((len(log.own_rows(name)[0]) for name in paces.values()), default=0)
        periods += [
            channel_period(log, name, on_change)
            for (_, on_change), name in paces.items()
            if not on_change or 10 * len(log.own_rows(name)[0]) >= most_rows
        ]
    return min((period for period in periods if period), default=None)


def channel_period(log: Log, channel: str, on_change: bool) -> float | None:
    """The usual time between rows, with the clock's jitter averaged out."""
    gaps = _gaps(log, channel)
    if not gaps.size:
        return None
    # For a sensor that reports on change, the shorter gaps are the ones that show its sampling period.
    usual = np.quantile(gaps, 0.25 if on_change else 0.5, method="lower")
    mean = max(1 if on_change else 0.001, float(gaps[np.abs(gaps - usual) <= 0.4 * usual].mean()))
    for unit in (3600, 60, 1):
        if math.isclose(mean, round(mean / unit) * unit, rel_tol=0.003):
            return float(round(mean / unit) * unit)
    return float(f"{mean:.3g}")


def _gaps(log: Log, channel: str) -> Floats:
    return np.diff(log.own_rows(channel)[0][: _MAX_GAPS + 1]) / MICROSECONDS
