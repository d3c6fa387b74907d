"""`Log`, the result of reading a log: times, channels and labels."""

from dataclasses import dataclass

import polars as pl

from motefuse.arrays import Flags, Floats, Ints, Longs
from motefuse.errors import MotefuseError, suggest
from motefuse.site.schema import Site
from motefuse_trainer.logs.table import match_name

MICROSECONDS = 1_000_000
UNLABELLED = -1
_NORMAL_LABELS = frozenset(
    {
        "0",
        "normal",
        "ok",
        "okay",
        "none",
        "good",
        "safe",
        "healthy",
        "nominal",
        "background",
        "baseline",
        "benign",
    }
    | {"idle", "empty", "vacant", "negative", "quiet", "n", "f", "no event", "no_event", "no fire", "no_fire"}
)


def means_normal(label: str) -> bool:
    return label.casefold() in _NORMAL_LABELS


@dataclass(frozen=True, eq=False)
class Series:
    """One channel's column."""

    readings: Floats  # one for each row; NaN is a failed read, or a row in which this channel was not logged
    logged: Flags | None = None  # the rows in which this channel was logged; None means every row
    unit: str = ""
    node: str = ""  # the name of the file that it came from, if each node had its own file
    on_change: bool = False  # whether the export's format is known to have rows only for changes
    # Only if asked for: from each file, the `time`, the `cell` as it was written, and its `reading`.
    cells: tuple[pl.DataFrame, ...] = ()


@dataclass(frozen=True, eq=False)
class Labels:
    """The class of each row."""

    names: tuple[str, ...]
    codes: Ints  # for each row, a position in `names`, or UNLABELLED


@dataclass(frozen=True, eq=False)
class Log:
    """One recording, with a row for each distinct time, in order."""

    name: str
    times: Longs  # microseconds
    channels: dict[str, Series]
    labels: Labels | None = None
    dated: bool = False  # whether times count from 1970, and not from the logger's own zero
    zone: str | None = None  # with a zone, times are UTC; without one, they are local times as written
    notes: tuple[str, ...] = ()  # what was left out or assumed
    site: Site | None = None  # for a head's recording, the site that the head was running
    # The starts and ends of stretches that are replayed separately, with no state carried between them.
    excerpts: tuple[tuple[int, int], ...] = ()

    def series(self, channel: str) -> Series:
        """Find a channel, ignoring the case, spaces and underscores in its name."""
        if (found := channel if channel in self.channels else match_name(channel, self.channels)) is None:
            raise MotefuseError(f"{self.name} has no channel {channel!r}. {suggest(channel, self.channels)}")
        return self.channels[found]

    def own_rows(self, channel: str) -> tuple[Longs, Floats]:
        """The times at which a channel was logged, and its readings then."""
        series = self.series(channel)
        rows = slice(None) if series.logged is None else series.logged
        return self.times[rows], series.readings[rows]

    def time_column(self, times: Longs | None = None) -> pl.Series:
        """Convert `times`, by default the log's own, to dates in the log's zone, or else to seconds."""
        times = self.times if times is None else times
        column = pl.Series("time", times)
        if not self.dated:
            return column / MICROSECONDS if (times % MICROSECONDS).any() else column // MICROSECONDS
        dates = column.cast(pl.Datetime("us"))
        return dates.dt.replace_time_zone("UTC").dt.convert_time_zone(self.zone) if self.zone else dates


def time_text(column: pl.Series) -> pl.Series:
    """Format dates as ISO 8601, with a fraction and an offset if they have them. Seconds stay numbers."""
    if not isinstance(column.dtype, pl.Datetime):
        return column
    return column.dt.to_string(time_format(column))


def time_format(dates: pl.Series) -> str:
    fraction = "%.f" if (dates.cast(pl.Int64) % MICROSECONDS != 0).any() else ""
    return f"%Y-%m-%d %H:%M:%S{fraction}{'%:z' if getattr(dates.dtype, 'time_zone', None) else ''}"
