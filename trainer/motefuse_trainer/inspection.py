"""The summary of a log that `inspect` prints."""

from dataclasses import dataclass

import numpy as np

from motefuse.site.schema import Channel
from motefuse_trainer.logs.log import Log, time_text
from motefuse_trainer.logs.sampling_period import is_on_change, shortest_period


@dataclass(frozen=True)
class ChannelSummary:
    first: float | None
    min: float | None
    max: float | None
    readings: int
    missing: int
    unit: str
    on_change: bool


@dataclass(frozen=True)
class LogSummary:
    rows: int
    start: str | float
    end: str | float
    period_seconds: float | None
    channels: dict[str, ChannelSummary]
    labels: dict[str, int]  # the rows of each class
    notes: tuple[str, ...]


def summarise(log: Log) -> LogSummary:
    channels = {name: _summarise_channel(log, name) for name in log.channels}
    start, end = time_text(log.time_column(log.times[[0, -1]]))
    period = shortest_period(
        [log], {name: Channel(on_change=one.on_change) for name, one in channels.items()}
    )
    labels = {}
    if log.labels:
        counts = np.bincount(log.labels.codes + 1, minlength=len(log.labels.names) + 1)[1:]
        labels = dict(zip(log.labels.names, counts.tolist(), strict=True))
    return LogSummary(len(log.times), start, end, period, channels, labels, log.notes)


def _summarise_channel(log: Log, name: str) -> ChannelSummary:
    readings = log.own_rows(name)[1]
    read = ~np.isnan(readings)
    count = int(np.count_nonzero(read))
    ends = (readings[read.argmax()], np.fmin.reduce(readings), np.fmax.reduce(readings)) if count else ()
    first, least, most = map(float, ends) if count else (None,) * 3
    return ChannelSummary(
        first,
        least,
        most,
        count,
        len(readings) - count,
        log.channels[name].unit,
        is_on_change(log, name),
    )
