"""Splitting a long-form table, in which each row belongs to one sensor or node, into one table for each."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

import polars as pl

from motefuse.errors import MotefuseError
from motefuse.readings.reading_text import STATES
from motefuse.site.schema import MAX_CHANNELS
from motefuse_trainer.logs.columns.cells import clean_cells
from motefuse_trainer.logs.columns.channel_columns import is_id_name
from motefuse_trainer.logs.columns.hourly_means import hourly_means
from motefuse_trainer.logs.columns.quality_columns import without_bad_readings
from motefuse_trainer.logs.columns.value_columns import tag_values, value_columns, with_row_units
from motefuse_trainer.logs.table import Table, normalize_name, sample
from motefuse_trainer.logs.times.time_column import time_kind

_UNIT_NAMES = ("unit", "units", "unitofmeasurement", "uom")
_NUMBERED_TAG = re.compile(r"(tag|item|value|var|variable|point|metadata)(id|index|no)")
_BOOKKEEPING = r"^\s*\$RT_[A-Z]+\$\s*$"  # WinCC's rows for a stop, a lost connection and the row count
# A column is a tag if it differs from the row before in this share of rows. The lower share applies to a
# column whose name suggests a tag, such as `room`.
_MIN_NAMED_CHANGES, _MIN_UNNAMED_CHANGES = 0.2, 0.9
_CHANNEL_WORDS = {"entity", "field", "tag", "tagname", "channel", "variable", "parameter", "metric", "sensor"}
_CHANNEL_WORDS |= {"name", "signal", "point", "topic", "key", "measurement", "var", "item"}
_NODE_WORDS = {"node", "device", "dev", "deveui", "mac", "mote", "moteid"}
_STATION_WORDS = {"station", "stn", "site", "monitoringlocation"}
_SOURCE_WORDS = _NODE_WORDS | _STATION_WORDS | {"location", "room", "host", "id"}


def split_long(
    table: Table, times: pl.Series, label: str | None, wanted: Collection[str]
) -> Iterator[tuple[Table, pl.Series]]:
    """Yield a table and its times for each sensor or node, with the columns renamed as channels.

    A wide table, which already has a column for each channel, is yielded whole. In both forms, readings of
    bad quality are blanked.
    """
    columns = {normalize_name(name): name for name in table.frame.columns if name != label}
    values = value_columns(columns)
    unit = next((columns[name] for name in _UNIT_NAMES if name in columns), None)
    others = [name for name in columns.values() if name not in values and name != unit]
    named = [name for name in others if _is_named(name, _CHANNEL_WORDS) and _holds_names(table.column(name))]
    numbered = [] if named else [name for name in others if _NUMBERED_TAG.fullmatch(normalize_name(name))]
    if values and named:
        table, times = _only_readings(table, times, named[0], values[0])
    elif values and normalize_name(values[0]) == "state" and not numbered:
        values = []  # in a wide table, this is one reading among others
    asked_for = [name for name in table.frame.columns if name == label or normalize_name(name) in wanted]
    table = without_bad_readings(
        table, values, asked_for, lambda name: name != label and not _is_tag(table.column(name))
    )
    others = [name for name in others if name in table.frame.columns]
    if not (values and (named or numbered)):
        values, named, numbered = [], [], []
    keys = _key_columns(table, times, named or numbered, others, wanted)
    if not keys:
        yield table, times
        return

    frame = table.frame.select(_key_text(table.column(key)) for key in keys)
    if (count := frame.n_unique()) > MAX_CHANNELS:
        raise MotefuseError(
            f"{table.name} names {count:,} sensors in {keys[0]!r}; the limit is {MAX_CHANNELS:,}."
        )
    kept = [*values, *filter(None, [label])] if values else [n for n in table.frame.columns if n not in keys]
    table.notes.append(f"Read as long form, split by {', '.join(map(repr, keys))}.")
    if unused := [name for name in table.frame.columns if name not in (*kept, *keys, unit)]:
        table.notes.append(f"Left out the long form's other columns: {', '.join(map(repr, unused))}.")
        table.left_out.update(dict.fromkeys(unused, "it is not the value column of this long-form log"))
    table, times = table.in_one_piece(), times.rechunk()
    groups = frame.with_row_index("\0").group_by(keys, maintain_order=True).agg("\0")
    for *key, rows in zip(*groups, strict=True):
        prefix = ".".join(part for part in key if part) or "unnamed"
        if values:
            # A number alone would be a poor name, and a bundle may know the channel by the longer one.
            longer = f"{prefix}.{'value' if values[1:] else values[0]}"
            channel = longer if numbered or normalize_name(longer) in wanted else prefix
            column, own_unit = tag_values(table, values, rows).alias(channel), ""
            if unit:
                column, own_unit = with_row_units(table, column, table.column(unit).gather(rows))
            part = [column.alias(channel), *(table.column(name).gather(rows) for name in kept[len(values) :])]
            units = {channel: own_unit or table.units.get(values[0], "")}
        else:
            names = {name: name if name == label else f"{prefix}.{name}" for name in kept}
            part = [table.column(name).gather(rows).alias(names[name]) for name in kept]
            units = {names[name]: table.units[name] for name in kept if name in table.units}
        lines = table.lines.gather(rows)
        yield replace(table, frame=pl.DataFrame(part), lines=lines, units=units), times.gather(rows)


def _only_readings(table: Table, times: pl.Series, tag: str, value: str) -> tuple[Table, pl.Series]:
    """Drop the rows that a historian writes about itself, and Home Assistant's hourly means."""
    dropped = table.column(tag).cast(pl.String).str.contains(_BOOKKEEPING).fill_null(False)
    if dropped.all():
        raise MotefuseError(f"{table.name} has no readings, only rows that record starts and stops.")
    if dropped.any():
        table.notes.append(f"Left out {dropped.sum():,} row(s) that record starts, stops and errors.")
    if (normalize_name(tag), normalize_name(value)) == ("entityid", "state"):
        dropped |= hourly_means(table, times, tag, value)
    return table.keep(~dropped), times.filter(~dropped)


def _key_columns(
    table: Table, times: pl.Series, named: list[str], others: list[str], wanted: Collection[str]
) -> list[str]:
    """The columns that identify a row's source: the sensor's name, and any tag such as a node or a room."""
    keys = sorted(named, key=lambda name: _is_named(name, {"name", "topic", "measurement"}))[:1]
    for name in sorted(others, key=lambda name: not _is_named(name, _SOURCE_WORDS | _CHANNEL_WORDS)):
        column = table.column(name)
        suggestive = _is_named(name, _SOURCE_WORDS | _CHANNEL_WORDS) or "_field" in keys
        names = _holds_names(column)
        if name in keys or not (
            names or (suggestive and name != "table" and _holds_few_whole_numbers(column))
        ):
            continue
        owner = table.frame.select(pl.selectors.by_name(keys)).hash_rows() if keys else pl.lit(0)
        rows = pl.DataFrame({"time": times, "tag": column}).with_columns(key=owner)
        if rows.select("key", "tag").n_unique() == rows.select("key").n_unique():
            # A tag that never varies is still a key if a wanted channel starts with it. The log may
            # cover a time when only one node was reporting.
            prefix = normalize_name(f"{_key_text(column.head(1))[0]}.")
            if not keys and any(channel.startswith(prefix) for channel in wanted):
                keys.append(name)
            continue
        # A tag that tells apart many rows with the same time is a key.
        resolves = 10 * (rows.n_unique() - rows.select("time", "key").n_unique()) > len(rows)
        # Whole numbers under a name such as `sensor` or `room` may well be readings.
        in_turn = (names or is_id_name(name)) and _tags_alternate(
            rows, _MIN_NAMED_CHANGES if suggestive else _MIN_UNNAMED_CHANGES
        )
        # One station's rows may simply follow another's.
        in_blocks = _is_named(name, _STATION_WORDS) and len(column.rle()) == column.n_unique()
        if resolves or in_turn or in_blocks or (suggestive and bool(named)) or _is_named(name, _NODE_WORDS):
            keys.append(name)
    return keys


def _tags_alternate(rows: pl.DataFrame, least_share: float) -> bool:
    """Whether a few tags keep alternating through time, as the names of nodes that share a log do."""
    tags = rows.sort("time").get_column("tag")
    return bool((tags != tags.shift()).sum() > least_share * len(rows) and 3 * tags.n_unique() < len(rows))


def _is_named(name: str, vocabulary: set[str]) -> bool:
    """Whether the name is a word of the vocabulary, alone or with a suffix, as in `device id`."""
    pattern = f"({'|'.join(vocabulary)})(id|name|no|nr|number|type|eui|address)*"
    return bool(re.fullmatch(pattern, re.sub(r"\W", "", normalize_name(name))))


def _is_tag(column: pl.Series) -> bool:
    """Whether the column may say where a row comes from, and so is not a reading."""
    return _is_named(column.name, _SOURCE_WORDS) or is_id_name(column.name) or _holds_names(column)


def _holds_names(column: pl.Series) -> bool:
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum) or time_kind(column):
        return False
    cells = clean_cells(sample(column)).drop_nulls()
    return 2 * (cells.str.contains(r"^[^\d<>+.,-]|[a-z].*\d") & ~cells.is_in(list(STATES))).sum() > len(cells)


def _holds_few_whole_numbers(column: pl.Series) -> bool:
    numbers = sample(column).cast(pl.Float64, strict=False)
    return bool(numbers.count() and (numbers == numbers.round()).all()) and 2 * column.n_unique() <= len(
        column
    )


def _key_text(column: pl.Series) -> pl.Series:
    return column.cast(pl.Int64 if column.dtype.is_float() else pl.String).cast(pl.String).str.strip_chars()
