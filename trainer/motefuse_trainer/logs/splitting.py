"""Splitting one table into separate recordings, by the column that --split-by names."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import polars as pl

from motefuse.errors import MotefuseError
from motefuse_trainer.logs.columns.label_column import to_labels
from motefuse_trainer.logs.log import UNLABELLED
from motefuse_trainer.logs.options import LogOptions
from motefuse_trainer.logs.size_limits import MAX_RECORDINGS
from motefuse_trainer.logs.table import Table, match_name
from motefuse_trainer.logs.times.time_column import split_times
from motefuse_trainer.logs.times.time_parsing import Times

_ROW = "\0"  # the name of a temporary column of row positions


def recording_names(column: pl.Series) -> pl.Series:
    """The column's cells as text, in which a whole number has no decimals. An empty cell is null."""
    return column.cast(pl.String).str.strip_chars().str.replace(r"^(-?\d+)\.0$", "$1").replace("", None)


def split_recordings(
    table: Table, column: str, options: LogOptions, wanted: Collection[str]
) -> Iterator[tuple[str, Table, Times]]:
    """Yield each value of the column, with its rows and their times as `split_times` returns them."""
    table = _with_normal_labels(table.without_empty_rows(), options.label).in_one_piece()
    # Dates are read for the whole file, because one recording alone may not show which number is the day.
    numbered = replace(table, frame=table.frame.with_columns(pl.int_range(pl.len()).alias(_ROW)))
    timed, times = split_times(numbered, options, wanted)
    timed, times = timed.in_one_piece(), replace(times, microseconds=times.microseconds.rechunk())
    positions = timed.frame.drop_in_place(_ROW)
    names = recording_names(table.column(column).gather(positions))
    if names.has_nulls():
        raise MotefuseError(
            f"{timed.location(names.is_null().arg_true()[0])} has no {column!r}, so it is in no recording. "
            "Fill it in."
        )
    if (count := names.n_unique()) > MAX_RECORDINGS:
        raise MotefuseError(
            f"{column!r} splits {table.name} into {count:,} recordings; the limit is {MAX_RECORDINGS:,}."
        )
    notes = [*table.notes, f"Split the file by {column!r} into {count:,} recording(s)."]
    groups = names.to_frame("name").with_row_index("rows").group_by("name", maintain_order=True).agg("rows")
    for name, rows in zip(*groups, strict=True):
        if times.dated:
            part, own = _gather(timed, rows), replace(times, microseconds=times.microseconds.gather(rows))
        else:
            # Times of day, and rows that have only a period, start afresh in each recording.
            part, own = split_times(_gather(table, positions.gather(rows)), options, wanted)
        frame = part.frame.drop(pl.selectors.by_name(column, require_all=False))
        yield name, replace(part, name=f"{table.name} ({column} {name})", frame=frame, notes=notes), own
        notes = []


def _with_normal_labels(table: Table, label: str | None) -> Table:
    """Fill the empty labels if the file marks only events, which a recording with none could not show."""
    if not (label and (found := match_name(label, table.frame.columns))):
        return table
    column = table.column(found)
    if not column.has_nulls() or (to_labels(column).codes[column.is_null().to_numpy()] == UNLABELLED).any():
        return table
    return replace(table, frame=table.frame.with_columns(column.cast(pl.String).fill_null("0")))


def _gather(table: Table, rows: pl.Series) -> Table:
    return replace(table, frame=table.frame[rows], lines=table.lines.gather(rows), notes=[])
