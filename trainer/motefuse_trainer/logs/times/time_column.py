"""Finding the column or columns that give each row's time, and dropping rows that have none."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from motefuse.errors import MotefuseError
from motefuse_trainer.logs.formats.column_names import repeats_of
from motefuse_trainer.logs.log import MICROSECONDS
from motefuse_trainer.logs.options import LogOptions
from motefuse_trainer.logs.size_limits import MAX_YEARS
from motefuse_trainer.logs.table import Table, name_words, normalize_name, sample
from motefuse_trainer.logs.times.date_formats import CLOCK, has_date, is_time_name
from motefuse_trainer.logs.times.fractions import find_fraction
from motefuse_trainer.logs.times.given_format import TimeFormat
from motefuse_trainer.logs.times.time_parsing import Times, parse_in_format, parse_times
from motefuse_trainer.logs.times.unset_clock import LEAST_JUMP, unset_rows

_PREFERRED = ("time", "timestamp", "datetime", "lastchanged", "lastupdated", "createdat", "date")
_PARTS = ("year", "month", "day", "hour", "minute", "second")
_YEAR = 365.25 * 86_400 * MICROSECONDS
_MAX_FOOTER_ROWS = 10
_ZERO_DATE = r"^(\d{4}[-/.]00?[-/.]00?|00?[-/.]00?[-/.]\d+)\b"  # what some clocks give until they are set
_FORMAT_HINT = "give their format, as in --time-format '%d/%m/%y %H:%M'"


def split_times(table: Table, options: LogOptions, wanted: Collection[str] = ()) -> tuple[Table, Times]:
    """Return the table without its time columns and untimed rows, and the time of each remaining row.

    `wanted` has the normalized names of channels, which are not taken for the fraction of a second.
    """
    whole, table = table, table.without_empty_rows()
    if options.time_format and (formatted := _formatted_column(table, options.time_format, options.time)):
        column, used = formatted
        times = parse_in_format(table, column, TimeFormat.of(options.time_format), options)
    elif found := _time_column(table, options):
        column, used = found
        times = parse_times(table, column, options)
    else:
        return _count_rows(whole, options.period_seconds)
    if options.time is None:
        _refuse_rival_times(table, used)
    microseconds = times.microseconds
    if fraction := find_fraction(table, used, microseconds, wanted):
        used.append(fraction[0])
        microseconds += fraction[1]
    timed = _timed_rows(table, column, microseconds)
    table, microseconds = table.keep(timed), microseconds.filter(timed)
    if times.dated and _span(microseconds) > LEAST_JUMP:
        table, microseconds = _without_unset_rows(table, microseconds)
    _check_span(table, microseconds)
    table = replace(table, frame=table.frame.drop(pl.selectors.by_name(used)))
    return table, replace(times, microseconds=microseconds)


def _count_rows(table: Table, period_seconds: float | None) -> tuple[Table, Times]:
    """Time the rows of a log that has no times. An empty row among the others is a tick of failed reads."""
    filled = table.without_empty_rows().lines
    if filled.is_empty():
        raise MotefuseError(f"{table.name} has no rows of data.")
    if period_seconds is None:
        raise MotefuseError(
            f"{table.name} has no column of times. Name it with --time; numbers in it are taken as seconds. "
            f"If the times are written unusually, {_FORMAT_HINT}. If there are none, give the time between "
            "rows with --period."
        )
    table = table.keep(table.lines.is_between(filled[0], filled[-1]))
    if (len(table.lines) - 1) * period_seconds * MICROSECONDS > MAX_YEARS * _YEAR:
        raise MotefuseError(f"That --period makes {table.name} longer than the limit of {MAX_YEARS} years.")
    table.notes.append(f"Found no column of times, so took the rows to be {period_seconds:g} s apart.")
    rows = pl.int_range(len(table.lines), eager=True)
    return table, Times(rows * round(period_seconds * MICROSECONDS), False)


def _formatted_column(table: Table, written: str, chosen: str | None) -> tuple[pl.Series, list[str]] | None:
    """The column in the user's format, or the adjacent columns that make it up, and their names.

    It is None for a file with ISO 8601 times instead, so that one command can take both kinds of file.
    """
    time_format, columns = TimeFormat.of(written), table.frame.get_columns()
    starts = sorted(range(len(columns)), key=lambda place: not is_time_name(columns[place].name))
    if chosen is not None:
        starts = [table.frame.get_column_index(table.column(chosen).name)]
    for start in starts:
        for end in range(start + 1, min(start + len(time_format.codes.split()), len(columns)) + 1):
            parts = columns[start:end]
            if any(part.dtype == pl.Datetime for part in parts):
                break
            cells = time_format.join([part.head(100) for part in parts]).drop_nulls()
            if 2 * time_format.read_column(cells).count() > len(cells):
                return time_format.join(parts), [part.name for part in parts]
    examples = [sample(columns[start]).cast(pl.String) for start in starts if time_kind(columns[start])]
    if any(cells.str.contains(r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d").any() for cells in examples):
        table.notes.append("The times are not in the --time-format, so read them as ISO 8601.")
        return None
    cells = examples[0] if examples else sample(columns[starts[0]]) if starts else pl.Series()
    example = f" {cells.name!r} has {cells[0]!r}." if len(cells) else ""
    raise MotefuseError(f"{table.name} has no column of times in the --time-format {written!r}.{example}")


def _refuse_rival_times(table: Table, used: list[str]) -> None:
    """Refuse a file such as `Time,a,Time,b`, unless its columns of times agree."""
    for name in used:
        first = table.column(name)
        for other in (
            repeats_of(name.removesuffix(" (1)"), table.frame.columns) if name.endswith(" (1)") else ()
        ):
            differs = (table.column(other).cast(pl.String) != first.cast(pl.String)).fill_null(False)
            if differs.any():
                raise MotefuseError(
                    f"{table.location(differs.arg_true()[0])} has different times in {name!r} and {other!r}. "
                    "If each channel has its own times, save each in its own file. Otherwise pick one "
                    "column with --time."
                )


def _without_unset_rows(table: Table, times: pl.Series) -> tuple[Table, pl.Series]:
    unset = pl.Series(unset_rows(times.to_numpy()))
    if unset.any():
        table.notes.append(
            f"Left out {unset.sum():,} row(s) from before the logger's clock was set, the first on line "
            f"{table.lines[unset.arg_true()[0]]}."
        )
    return table.keep(~unset), times.filter(~unset)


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


def _time_column(table: Table, options: LogOptions) -> tuple[pl.Series, list[str]] | None:
    """Return the times as one column, and the names of the table's columns that went into it."""
    chosen = options.time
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
    if options.period_seconds:
        numeric = [column for column in numeric if name_words(column.name) != ["t"] or _mostly_rises(column)]
    # `T` could be a temperature, so any other name is preferred.
    numeric.sort(
        key=lambda column: (normalize_name(column.name) not in _PREFERRED, name_words(column.name) == ["t"])
    )
    if chosen is not None:
        numeric = []
    found = [first.get("datetime"), first.get("clock"), *numeric[:1], first.get("date")]
    return next(((column, [column.name]) for column in found if column is not None), None)


def _mostly_rises(column: pl.Series) -> bool:
    """Whether a column of numbers runs one way, as times do and temperatures do not."""
    steps = column.cast(pl.String).str.replace(",", ".").cast(pl.Float64, strict=False).diff()
    rises, falls = (steps > 0).sum(), (steps < 0).sum()
    return 10 * min(rises, falls) < max(rises, falls)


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
            f"column with --time, or {_FORMAT_HINT}."
        )
    rows = (~timed).arg_true()
    cells = column.gather(rows).cast(pl.String).str.strip_chars()
    remark = table.frame.to_series().gather(rows).cast(pl.String).str.contains(r"^\s*(#|//)").fill_null(False)
    footer = (rows > timed.arg_true()[-1]) & (len(timed) - rows <= _MAX_FOOTER_ROWS)
    written = (cells.str.contains(r"\d") & ~cells.str.contains(_ZERO_DATE)).fill_null(False)
    if (mistyped := written & ~remark & ~footer).any():
        first = mistyped.arg_true()[0]
        raise MotefuseError(
            f"{table.location(rows[first])}: {cells[first]!r} is not a time. Correct or remove that line. "
            f"If all times are written like that, {_FORMAT_HINT}."
        )
    if 2 * len(rows) > len(timed) + _MAX_FOOTER_ROWS * 2:
        raise MotefuseError(
            f"{table.location(rows[0])} and most other rows have no time in {column.name!r}. Fill it in."
        )
    table.notes.append(
        f"Left out {len(rows):,} row(s) with no time, the first on line {table.lines[rows[0]]}."
    )
    return timed


def _span(times: pl.Series) -> int:
    values = times.to_numpy()
    return int(values.max()) - int(values.min())


def _check_span(table: Table, times: pl.Series) -> None:
    if (years := _span(times) / _YEAR) > MAX_YEARS:
        values = times.to_numpy()
        farthest = int(np.abs(values - np.median(values)).argmax())
        raise MotefuseError(
            f"{table.location(farthest)} makes the log {years:,.0f} years long, and the limit is "
            f"{MAX_YEARS}. Check the year on that line."
        )
