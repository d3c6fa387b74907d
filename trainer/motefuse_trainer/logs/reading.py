"""Reading logs: the steps from files or dataframes to `Log` objects."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import combinations, starmap
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from motefuse.arrays import Flags, Floats
from motefuse.errors import MotefuseError, suggest
from motefuse.readings.reading_text import Decimal
from motefuse.recordings import is_recording
from motefuse.site.schema import MAX_CHANNELS, Channel
from motefuse_trainer.logs.columns.cells import file_decimal
from motefuse_trainer.logs.columns.channel_columns import channel_readings
from motefuse_trainer.logs.columns.label_column import to_labels
from motefuse_trainer.logs.columns.long_form import split_long
from motefuse_trainer.logs.event_files import leave_out, mark_events, read_spans
from motefuse_trainer.logs.formats.column_names import repeats_of
from motefuse_trainer.logs.formats.file_types import open_table
from motefuse_trainer.logs.log import Log, Series
from motefuse_trainer.logs.merging import merge
from motefuse_trainer.logs.options import LogOptions
from motefuse_trainer.logs.row_order import in_time_order
from motefuse_trainer.logs.site_changes import follow_renames, with_earlier_names
from motefuse_trainer.logs.splitting import split_recordings
from motefuse_trainer.logs.table import Table, match_name, normalize_name
from motefuse_trainer.logs.times.time_column import split_times
from motefuse_trainer.logs.times.time_parsing import Times
from motefuse_trainer.progress import OnMessage, discard

_MIN_SPARSE_READINGS = 5


def read_logs(
    sources: Sequence[Any],
    options: LogOptions,
    wanted: Collection[str] = (),
    on_note: OnMessage = discard,
    keep_cells: bool = False,
    optional: Collection[str] = (),
) -> list[Log]:
    """Read files or dataframes, and return one log for each separate recording.

    If `wanted` names channels, each log must have all that are not `optional`, and its other columns are not
    read. If it is a site's channels by name, their earlier names count too. Notes on what was left out or
    assumed are passed to `on_note`. `keep_cells` fills each `Series.cells`.
    """
    if not sources:
        raise MotefuseError("Give at least one log.")
    channels = wanted if isinstance(wanted, Mapping) else dict.fromkeys(wanted, Channel())
    recorded = [Path(one) for one in sources if is_recorded(one)]
    from_heads, their_columns = _read_recorded(recorded, options) if recorded else ([], [])
    channels = with_earlier_names(channels, (log.site for log in from_heads if log.site))
    names = [one for name, channel in channels.items() for one in (name, *channel.earlier_names)]
    reader = _Reader(options, names, keep_cells)
    logs = [log for source in sources if not is_recorded(source) for log in reader.read(source)]
    if recorded:
        logs += from_heads
        reader.seen |= dict.fromkeys([*their_columns, *(name for log in logs for name in log.channels)])
    for column in (*options.ignore, *filter(None, [options.label, options.split_by])):
        if not match_name(column, reader.seen):
            raise MotefuseError(f"{logs[0].name} has no column {column!r}. {suggest(column, reader.seen)}")
    if options.label and recorded and not any(log.labels for log in logs):
        raise MotefuseError(
            f"{recorded[0]} has no labels. Mark its events with `motefuse label`, and fetch it again."
        )
    logs = [follow_renames(log, channels) for log in logs]
    if options.merge or (not recorded and not options.split_by and _are_node_files(logs, optional)):
        logs = [follow_renames(_merge_nodes(logs), channels)]
    for log in logs:
        _check_log(log, options)
        _require_channels(log, wanted, optional, reader.seen, reader.left_out)
    if options.events:
        events = read_spans(options.events, logs, options)
        logs = [mark_events(log, events) for log in logs]
    if options.exclude:
        excluded = read_spans(options.exclude, logs, options)
        logs = [leave_out(log, excluded, optional) for log in logs]
    for log in logs:
        for note in log.notes:
            on_note(f"{log.name}: {note}")
    return logs


def is_recorded(source: Any) -> bool:
    """Whether the source is a file of a head's recordings."""
    return isinstance(source, str | PathLike) and is_recording(Path(source))


def _read_recorded(paths: Sequence[Path], options: LogOptions) -> tuple[list[Log], list[str]]:
    """The logs in a head's recordings, and the other columns that the options may name."""
    # Imported here because they bring in parts of the head, which other logs do not need.
    from motefuse_trainer.logs.recordings.cluster_log import LABEL
    from motefuse_trainer.logs.recordings.recording_files import read_recordings

    return read_recordings(paths, options), [LABEL, *options.ignore]


class _Reader:
    """Reads files and dataframes one at a time, and remembers their columns for error messages."""

    def __init__(self, options: LogOptions, wanted: Collection[str], keep_cells: bool) -> None:
        self._options, self._keep_cells = options, keep_cells
        # A channel of merged files may have its file's name in front.
        self._wanted = {
            normalize_name(form) for name in wanted for form in (name, name.partition(".")[2]) if form
        }
        self.seen: dict[str, None] = {}  # every column and entity, in order
        self.left_out: dict[str, str] = {}  # for each column that is not a channel, why not

    def read(self, source: Any) -> list[Log]:
        table = open_table(source, self._options)
        on_change = "lastchanged" in map(normalize_name, table.frame.columns)
        table = self._without_ignored(table)
        column = match_name(self._options.split_by, table.frame.columns) if self._options.split_by else None
        if column is None:
            return [self._read_recording(*split_times(table, self._options, self._wanted), on_change)]
        self.seen[column] = None
        return [
            replace(self._read_recording(part, times, on_change), split_from=(table.name, value))
            for value, part, times in split_recordings(table, column, self._options, self._wanted)
        ]

    def _read_recording(self, table: Table, times: Times, on_change: bool) -> Log:
        self.seen |= dict.fromkeys(table.frame.columns)
        decimal = self._options.decimal or file_decimal(table, self._label_in(table))
        parts, columns = [], dict[str, None]()
        for whole, own in split_long(table, times.microseconds, self._label_in(table), self._wanted):
            part = self._without_ignored(whole)
            parts.append(self._read_part(part, replace(times, microseconds=own), decimal, on_change))
            columns |= dict.fromkeys(name for name in part.frame.columns if name != self._label_in(part))
        self.left_out |= table.left_out
        used = [part for part in parts if part.channels or part.labels] or parts
        log = merge(table.name, used)
        unread = tuple(name for name in columns if self._wanted and name not in log.channels)
        return replace(log, notes=tuple(dict.fromkeys(table.notes)), unread=unread)

    def _label_in(self, table: Table) -> str | None:
        return match_name(self._options.label, table.frame.columns) if self._options.label else None

    def _without_ignored(self, table: Table) -> Table:
        ignored = []
        for name in self._options.ignore:
            found = match_name(name, table.frame.columns)
            if columns := [found] if found else repeats_of(name, table.frame.columns):
                self.seen[name] = None
                ignored += columns
        return replace(table, frame=table.frame.drop(pl.selectors.by_name(ignored)))

    def _read_part(self, table: Table, times: Times, decimal: Decimal | None, on_change: bool) -> Log:
        self.seen |= dict.fromkeys(table.frame.columns)
        stamps = times.microseconds.to_numpy()
        label = self._label_in(table)
        if table.frame.width > MAX_CHANNELS + 1 and not self._wanted:
            raise MotefuseError(
                f"{table.name} has {table.frame.width:,} columns; the limit is {MAX_CHANNELS:,}."
            )
        found = {}
        cells: dict[str, tuple[pl.DataFrame, ...]] = {}
        # Rechunking all the columns at once uses every core, and lets numpy use them without a copy.
        for column in table.frame.with_columns(pl.col(pl.Float64).fill_null(np.nan)).rechunk():
            if column.name != label and (not self._wanted or normalize_name(column.name) in self._wanted):
                readings = channel_readings(table, column, stamps, decimal, bool(self._wanted))
                if readings is not None:
                    found[column.name] = readings
                    if self._keep_cells:
                        written = column if column.dtype.is_numeric() else column.cast(pl.String)
                        cells[column.name] = (
                            pl.DataFrame({"time": stamps, "cell": written, "reading": readings}),
                        )
        labels = to_labels(table.column(label)) if label else None
        if (stamps[1:] <= stamps[:-1]).any():
            columns = list(found.values()) + ([labels.codes.astype(float)] if labels else [])
            stamps, columns = in_time_order(
                table, stamps, columns, self._options, times.dated and not times.zone
            )
            found = dict(zip(found, columns, strict=False))
            labels = labels and replace(labels, codes=columns[-1].astype(np.int32))
        channels = {
            name: Series(
                readings,
                _sparse_rows(readings),
                table.units.get(name, ""),
                on_change=on_change,
                cells=cells.get(name, ()),
            )
            for name, readings in found.items()
        }
        return Log(table.name, stamps, channels, labels, times.dated, times.zone)


def _sparse_rows(readings: Floats) -> Flags | None:
    """The filled rows of a column that is logged less often than the others, or None for any other column.

    Such a column is mostly empty, and its readings are seldom in adjacent rows. Its empty cells are not
    failed reads.
    """
    filled = ~np.isnan(readings)
    count = np.count_nonzero(filled)
    if (
        _MIN_SPARSE_READINGS <= count <= 0.6 * len(filled)
        and np.count_nonzero(filled[1:] & filled[:-1]) < 0.2 * count
    ):
        return filled
    return None


def _are_node_files(logs: Sequence[Log], optional: Collection[str]) -> bool:
    """Whether the files have different channels, and so are nodes of one site, not separate recordings."""
    kinds = {frozenset(map(normalize_name, log.channels)) for log in logs}
    if optional and frozenset.intersection(*kinds) and not any(starmap(_overlap, combinations(logs, 2))):
        return False  # they follow each other, and the site changed in between
    return any(not one & other or not (one < other or other < one) for one, other in combinations(kinds, 2))


def _overlap(one: Log, other: Log) -> bool:
    return bool(one.times[0] < other.times[-1] and other.times[0] < one.times[-1])


def _merge_nodes(logs: Sequence[Log]) -> Log:
    """Merge the nodes' files. If two use a channel name at the same time, put the file's name before it."""
    clashing = {
        channel
        for one, other in combinations(logs, 2)
        if _overlap(one, other)
        for channel in one.channels.keys() & other.channels.keys()
    }
    paths = [Path(log.name) for log in logs]
    stems = [path.name.split(".")[0] for path in paths]
    nodes = stems if max(Counter(stems).values()) == 1 else [f"node{n + 1}" for n in range(len(logs))]
    renamed = [
        replace(
            log,
            channels={
                f"{node}.{name}" if name in clashing else name: replace(series, node=node)
                for name, series in log.channels.items()
            },
        )
        for node, log in zip(nodes, logs, strict=True)
    ]
    merged = merge(" + ".join(log.name for log in logs), renamed)
    note = f"Merged {len(logs)} files on time, as one recording."
    unread = tuple(name for log in logs for name in log.unread)
    return replace(merged, notes=(*merged.notes, note), unread=unread)


def _require_channels(
    log: Log,
    wanted: Collection[str],
    optional: Collection[str],
    seen: Collection[str],
    left_out: dict[str, str],
) -> None:
    missing = [name for name in wanted if not log.has(name)]
    if len(missing) < len(wanted) or log.site:
        missing = [name for name in missing if name not in optional or match_name(name, left_out)]
    if missing:
        if column := match_name(missing[0], left_out):
            raise MotefuseError(
                f"{log.name} has no channel {missing[0]!r}. Left out {column!r}: {left_out[column]}."
            )
        seen = [name for name in seen if not match_name(name, missing)]  # it may be in another of the logs
        others = [name for name in seen if name not in wanted]
        others = others if get_close_matches(missing[0].casefold(), map(str.casefold, others)) else seen
        raise MotefuseError(f"{log.name} has no channel {missing[0]!r}. {suggest(missing[0], others)}")
    if not log.channels:
        raise MotefuseError(f"{log.name} has no column of readings. {' '.join(log.notes)}".strip())


def _check_log(log: Log, options: LogOptions) -> None:
    if options.label and log.labels is None and not log.site:
        raise MotefuseError(f"{log.name} has no column {options.label!r}, though another of the logs does.")
    if len(log.channels) > MAX_CHANNELS:
        raise MotefuseError(f"{log.name} has {len(log.channels):,} channels; the limit is {MAX_CHANNELS:,}.")
