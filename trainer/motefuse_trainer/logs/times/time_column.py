"""Finding the column or columns that give each row's time, and dropping rows that have none."""

from dataclasses import replace

import numpy as np
import polars as pl

from motefuse.errors import MotefuseError
from motefuse_trainer.logs.log import MICROSECONDS
from motefuse_trainer.logs.options import LogOptions
from motefuse_trainer.logs.size_limits import MAX_YEARS
from motefuse_trainer.logs.table import Table, name_words, normalize_name, sample
from motefuse_trainer.logs.times.date_formats import CLOCK, has_date, is_time_name
from motefuse_trainer.logs.times.time_parsing import Times, parse_times

_PREFERRED = ("time", "timestamp", "datetime", "lastchanged", "lastupdated", "createdat", "date")
_PARTS = ("year", "month", "day", "hour", "minute", "second")
_YEAR = 365.25 * 86_400 * MICROSECONDS
_MAX_FOOTER_ROWS = 10


def split_times(table: Table, options: LogOptions) -> tuple[Table, Times]:
    """Return the table without its time columns and untimed rows, and the time of each remaining row."""
    table = table.without_empty_rows()
    column, used = _time_column(table, options.time)
    times = parse_times(table, column, options)
    microseconds = times.microseconds
    for name in table.frame.columns:
        if is_time_name(name) and "fract" in name.casefold() and name not in used:
            fraction = table.column(name).cast(pl.Float64, strict=False).fill_null(0)
            microseconds += (fraction * MICROSECONDS).round().cast(pl.Int64)
            used.append(name)
    timed = _timed_rows(table, column, microseconds)
    table = table.keep(timed)
    times = replace(times, microseconds=microseconds.filter(timed))
    _check_span(table, times.microseconds)
    return replace(table, frame=table.frame.drop(pl.selectors.by_name(used))), times


def time_kind(column: pl.Series) -> str | None:
    """What the column holds: `datetime`, `date`, `clock` (a time of day or a duration), or else None."""
    if column.dtype == pl.Datetime:
        return "datetime" if (sample(column).dt.time().cast(pl.Int64) != 0).any() else "date"
    if column.dtype.is_temporal():
        return "date" if column.dtype == pl.Date else "clock"
    if column.dtype != pl.String:
        return None
    cells = sample(column, 50).str.strip_chars(" \t\u00a0\"'")
    if 2 * sum(map(has_date, cells)) > len(cells):
        return (
            "datetime"
            if cells.str.replace(r"[ T]00:00(:00)?$", "").str.contains(r":|\d{6}").any()
            else "date"
        )
    return "clock" if 2 * cells.str.contains(CLOCK).sum() > len(cells) else None


def _time_column(table: Table, chosen: str | None) -> tuple[pl.Series, list[str]]:
    """Return the times as one column, and the names of the table's columns that went into it."""
    kinds = {column.name: kind for column in table.frame if (kind := time_kind(column))}
    ranked = sorted(kinds, key=lambda name: (*_PREFERRED, normalize_name(name)).index(normalize_name(name)))
    # Prefer columns that are named as times. Others, such as `AirT_TMx`, say when something else happened.
    if any(map(is_time_name, ranked)):
        ranked = [name for name in ranked if is_time_name(name) or kinds[name] != "datetime"]
    first = {kinds[name]: table.column(name) for name in reversed(ranked)}
    if chosen is not None:
        column = table.column(chosen)
        if kinds.get(column.name) not in ("date", "clock"):
            return column, [column.name]
        first = {kind: other for kind, other in first.items() if kind != "datetime"} | {
            kinds[column.name]: column
        }
    if "date" in first and "clock" in first:
        return join_date_and_clock(first["date"], first["clock"]), [first["date"].name, first["clock"].name]
    parts = {normalize_name(name).removesuffix("s"): name for name in table.frame.columns}
    if "datetime" not in first and chosen is None and parts.keys() >= set(_PARTS[:3]):
        used = [parts[part] for part in _PARTS if part in parts]
        return _join_parts(table, parts), used + [name for name in kinds if kinds[name] == "clock"][:1]
    numeric = [table.column(name) for name in table.frame.columns if is_time_name(name) and name not in kinds]
    # `T` could be a temperature, so any other name is preferred.
    numeric.sort(
        key=lambda column: (normalize_name(column.name) not in _PREFERRED, name_words(column.name) == ["t"])
    )
    if chosen is not None:
        numeric = []
    found = [first.get("datetime"), first.get("clock"), *numeric[:1], first.get("date")]
    if (column_found := next((column for column in found if column is not None), None)) is None:
        raise MotefuseError(
            f"{table.name} has no column of times. Name it with --time; numbers in it are taken as seconds."
        )
    return column_found, [column_found.name]


def join_date_and_clock(date: pl.Series, clock: pl.Series) -> pl.Series:
    day = date.cast(pl.String).str.strip_chars().str.replace(r"[ T]00:00(:00(\.0+)?)?$", "")
    return (day + " " + clock.cast(pl.String).str.strip_chars()).alias(f"{date.name} {clock.name}")


def _join_parts(table: Table, columns: dict[str, str]) -> pl.Series:
    """Join separate columns of year, month, day and so on into one column of text."""

    def part(name: str) -> pl.Series | str:
        if name not in columns:
            return "00"
        return (
            table.column(columns[name])
            .cast(pl.Float64, strict=False)
            .cast(pl.Int64)
            .cast(pl.String)
            .str.zfill(2)
        )

    year, month, day, hour, minute, second = map(part, _PARTS)
    date = pl.Series("date", year + "-" + month + "-" + day)
    clocks = [column for column in table.frame if time_kind(column) == "clock"]
    return join_date_and_clock(date, clocks[0]) if clocks else date + " " + hour + ":" + minute + ":" + second


def _timed_rows(table: Table, column: pl.Series, times: pl.Series) -> pl.Series:
    """Which rows have a time. Remarks, repeated headers and footers do not. A mistyped time is an error."""
    timed = times.is_not_null()
    if timed.all() and len(timed):
        return timed
    if not timed.any():
        example = f", such as {cells[0]!r}" if len(cells := column.drop_nulls()) else ""
        raise MotefuseError(
            f"{table.name} has no row with a readable time in {column.name!r}{example}. Name the right "
            "column with --time, or write times as 2024-01-31 17:45:00."
        )
    rows = (~timed).arg_true()
    cells = column.gather(rows).cast(pl.String).str.strip_chars()
    remark = table.frame.to_series().gather(rows).cast(pl.String).str.contains(r"^\s*(#|//)").fill_null(False)
    footer = (rows > timed.arg_true()[-1]) & (len(timed) - rows <= _MAX_FOOTER_ROWS)
    if (mistyped := cells.str.contains(r"\d").fill_null(False) & ~remark & ~footer).any():
        first = mistyped.arg_true()[0]
        raise MotefuseError(
            f"{table.location(rows[first])}: {cells[first]!r} is not a time. Correct or remove that line."
        )
    if 2 * len(rows) > len(timed) + _MAX_FOOTER_ROWS * 2:
        raise MotefuseError(
            f"{table.location(rows[0])} and most other rows have no time in {column.name!r}. Fill it in."
        )
    table.notes.append(
        f"Left out {len(rows):,} row(s) with no time, the first on line {table.lines[rows[0]]}."
    )
    return timed


def _check_span(table: Table, times: pl.Series) -> None:
    first, last = times.to_frame().select(first=pl.first().min(), last=pl.first().max()).row(0)
    if (years := (last - first) / _YEAR) > MAX_YEARS:
        values = times.to_numpy()
        farthest = int(np.abs(values - np.median(values)).argmax())
        raise MotefuseError(
            f"{table.location(farthest)} makes the log {years:,.0f} years long, and the limit is "
            f"{MAX_YEARS}. Check the year on that line."
        )
