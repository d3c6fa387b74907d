"""A log once it has been understood."""

from dataclasses import dataclass

import polars as pl

from motefuse.arrays import Flags, Floats, Ints, Longs
from motefuse.errors import MotefuseError, suggest

MICROSECONDS = 1_000_000


@dataclass(frozen=True, eq=False)
class Series:
    """One channel's column."""

    readings: Floats  # one for each row; NaN is a failed read
    logged: Flags | None = None  # where rows belong to single channels, those that are this one's
    unit: str = ""


@dataclass(frozen=True, eq=False)
class Labels:
    names: tuple[str, ...]
    codes: Ints  # for each row, a position in `names`, or -1 where the row has no label


@dataclass(frozen=True, eq=False)
class Log:
    """One recording, with a row for each distinct time, in order."""

    name: str
    times: Longs  # microseconds
    channels: dict[str, Series]
    labels: Labels | None = None
    dated: bool = False  # times count from 1970; otherwise from the logger's own zero
    zone: str | None = None  # with a zone, times are UTC; without, they are the clock's as written
    notes: tuple[str, ...] = ()  # what was left out or assumed

    def series(self, channel: str) -> Series:
        if channel not in self.channels:
            raise MotefuseError(f"{self.name} has no channel {channel!r}. {suggest(channel, self.channels)}")
        return self.channels[channel]

    def time_column(self) -> pl.Series:
        """Dates, in the log's zone if it has one, or else seconds."""
        times = pl.Series("time", self.times)
        if not self.dated:
            return times / MICROSECONDS if (self.times % MICROSECONDS).any() else times // MICROSECONDS
        dates = times.cast(pl.Datetime("us"))
        return dates.dt.replace_time_zone("UTC").dt.convert_time_zone(self.zone) if self.zone else dates
