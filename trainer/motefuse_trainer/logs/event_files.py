"""The files of time spans that --events and --exclude name: reading them, and applying them to a log."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import cast, get_args

import numpy as np
import polars as pl

from motefuse.arrays import Flags, Longs
from motefuse.errors import MotefuseError
from motefuse_trainer.logs.columns.label_column import label_names
from motefuse_trainer.logs.formats.file_types import open_table
from motefuse_trainer.logs.log import MICROSECONDS, UNLABELLED, Labels, Log
from motefuse_trainer.logs.merging import merge
from motefuse_trainer.logs.options import DateOrder, LogOptions
from motefuse_trainer.logs.splitting import recording_names
from motefuse_trainer.logs.table import Table, match_name, name_words, normalize_name
from motefuse_trainer.logs.times.given_format import TimeFormat
from motefuse_trainer.logs.times.time_column import join_date_and_clock, time_kind
from motefuse_trainer.logs.times.time_parsing import Times, parse_in_format, parse_times

_START_WORDS = {"start", "started", "begin", "began", "from", "onset"}
_END_WORDS = {"end", "ended", "stop", "to", "until", "finish"}
_DAY = 86_400 * MICROSECONDS


@dataclass(frozen=True, eq=False)
class Spans:
    """The rows of such a file, with each span's start and end in microseconds."""

    table: Table
    starts: Longs
    ends: Longs  # a row at exactly this time is inside the span
    recordings: list[str | None]  # each span's cell in the column that --split-by names, if the file has one

    def cells(self, *names: str) -> list[str | None]:
        """Each span's cell in the column that has one of these names, or None if it is empty or absent."""
        for column in self.table.frame:
            if normalize_name(column.name) in names:
                return [cell.strip() or None for cell in column.cast(pl.String).fill_null("")]
        return [None] * len(self.starts)

    @cached_property
    def _logs(self) -> list[str | None]:
        return self.cells("log")

    def rows(self, span: int, log: Log) -> slice:
        """The log's rows within a span. There are none if the span's `log` column names another file."""
        own_log = self._logs[span]
        file, recording = log.split_from or (log.name, None)
        if own_log and Path(own_log).name not in (Path(log.name).name, Path(file).name):
            return slice(0, 0)
        if recording and self.recordings[span] not in (None, recording):
            return slice(0, 0)
        return slice(
            np.searchsorted(log.times, self.starts[span]),
            np.searchsorted(log.times, self.ends[span], "right"),
        )


def read_spans(path: Path, logs: Sequence[Log], options: LogOptions) -> Spans:
    """Read a file of spans, and check that it writes times in the same way as the logs."""
    table = open_table(path, LogOptions(time_format=options.time_format, split_by=options.split_by))
    table = table.keep(
        table.frame.select(
            pl.any_horizontal(pl.all().cast(pl.String).str.strip_chars().fill_null("") != "")
        ).to_series()
    )
    starts, ends = (_edge_column(table, vocabulary) for vocabulary in (_START_WORDS, _END_WORDS))
    if time_kind(starts) == "datetime" and time_kind(ends) == "clock":
        ends = join_date_and_clock(starts.cast(pl.String).str.replace(r"[ T]+\d+:\d\d.*", ""), ends)
    # Starts and ends are parsed together, so that a date in either shows the order of day and month in both.
    both = replace(table, lines=pl.concat([table.lines] * 2))
    text = pl.concat([starts.cast(pl.String), ends.cast(pl.String)])
    times, whole_days = _parse_edges(both, text, options)
    if (unread := times.microseconds.is_null()).any():
        row = unread.arg_true()[0]
        raise MotefuseError(
            f"{both.location(row)}: {text[row] or ''!r} is not a time. Each span needs a start and an end, "
            "written as in 2024-01-31 17:45 or in the --time-format."
        )
    for log in logs:
        if log.dated != times.dated:
            kind = "dates" if log.dated else "seconds"
            raise MotefuseError(
                f"{log.name} keeps time in {kind}, so write the spans in {path} that way too."
            )
        if (log.zone is None) != (times.zone is None):
            raise MotefuseError(
                f"Only one of {path} and {log.name} says which time zone it is in. Give the other's with "
                "--timezone, as in --timezone Europe/Berlin or --timezone UTC."
            )
    first, last = np.split(times.microseconds.to_numpy().copy(), 2)
    if times.dated:
        # An end that is only a date includes that whole day.
        last += np.where(whole_days.tail(len(last)).to_numpy(), _DAY - 1, 0)
    if (backwards := np.flatnonzero(last < first)).size:
        raise MotefuseError(f"{table.location(backwards[0])}: the span ends before it starts.")
    column = match_name(options.split_by, table.frame.columns) if options.split_by else None
    recordings = recording_names(table.column(column)).to_list() if column else [None] * len(first)
    spans = Spans(table, first, last, recordings)
    hit = sum(np.searchsorted(log.times, last, "right") - np.searchsorted(log.times, first) for log in logs)
    if missed := np.flatnonzero(hit == 0).tolist():
        table.notes.append(
            f"{len(missed)} span(s) contain no row of the log. The first is at {table.location(missed[0])}."
        )
    return spans


def _parse_edges(table: Table, text: pl.Series, options: LogOptions) -> tuple[Times, pl.Series]:
    """Return the times, and which of them are only dates. They need not be in the log's --time-format."""
    if options.time_format:
        time_format = TimeFormat.of(options.time_format)
        times = parse_in_format(table, time_format.join([text]), time_format, options)
        if not times.microseconds.has_nulls():
            return times, pl.repeat(not time_format.has("HI"), len(text), eager=True)
        order = "".join(re.findall("%([ymd])", time_format.codes.replace("%Y", "%y")))
        if options.date_order is None and order in get_args(DateOrder):
            options = replace(options, date_order=cast(DateOrder, order))
    return parse_times(table, text, options), ~text.str.contains(r":|\d{9}|^\d+\.\d+$")


def _edge_column(table: Table, vocabulary: set[str]) -> pl.Series:
    """The start or the end times, found by a word in the header. A separate date column is joined on."""
    columns = [column for column in table.frame if vocabulary.intersection(name_words(column.name))]
    if not columns:
        raise MotefuseError(f"{table.name} needs a header with a `start` and an `end` column.")
    clocks = [column for column in columns if time_kind(column) == "clock"]
    dates = [c for c in (*columns, *table.frame) if time_kind(c) == "date"]
    return join_date_and_clock(dates[0], clocks[0]) if clocks and dates else columns[0]


def mark_events(log: Log, spans: Spans) -> Log:
    """Label the rows in each span with the span's `label`, or else with 1. Label all other rows 0."""
    log = _with_rows_at_edges(log, spans)
    marks = [name or "1" for name in label_names(pl.Series(spans.cells("label", "class"), dtype=pl.String))]
    names = sorted({"0", *marks})
    codes = np.full(len(log.times), names.index("0"), np.int32)
    for span, mark in enumerate(marks):
        codes[spans.rows(span, log)] = names.index(mark)
    used = np.flatnonzero(np.bincount(codes, minlength=len(names)))
    labels = Labels(tuple(names[code] for code in used), np.searchsorted(used, codes).astype(np.int32))
    return replace(log, labels=labels, notes=log.notes + tuple(spans.table.notes))


def leave_out(log: Log, spans: Spans, optional: Collection[str] = ()) -> Log:
    """Turn the readings in each span into failed reads.

    A span that names a `channel` affects only that channel. Any other span affects every channel, and also
    removes the labels of its rows. The log need not have the `optional` channels.
    """
    log = _with_rows_at_edges(log, spans)
    everywhere = np.zeros(len(log.times), np.bool_)
    dropped: dict[int, Flags] = defaultdict(lambda: np.zeros_like(everywhere))
    for span, channel in enumerate(spans.cells("channel", "sensor", "column", "entity", "entityid")):
        whole = channel is None or channel.casefold() in ("all", "*")
        if channel and not log.has(channel) and match_name(channel, optional):
            continue
        mask = everywhere if whole else dropped[id(log.series(channel or ""))]
        mask[spans.rows(span, log)] = True
    channels = {
        name: replace(
            series, readings=np.where(everywhere | dropped.get(id(series), False), np.nan, series.readings)
        )
        for name, series in log.channels.items()
    }
    labels = log.labels and replace(
        log.labels, codes=np.where(everywhere, np.int32(UNLABELLED), log.labels.codes)
    )
    touched = np.logical_or.reduce([everywhere, *dropped.values()]).sum()
    note = f"Excluded readings in {touched:,} row(s), as {spans.table.name} says."
    return replace(log, channels=channels, labels=labels, notes=(*log.notes, *spans.table.notes, note))


def _with_rows_at_edges(log: Log, spans: Spans) -> Log:
    """If the log has rows only for changes, add a row where each span starts and one just after it ends."""
    if not any(series.on_change for series in log.channels.values()):
        return log
    edges = np.concatenate([spans.starts, spans.ends + MICROSECONDS])
    return merge(log.name, [log], edges[(edges > log.times[0]) & (edges < log.times[-1])])
