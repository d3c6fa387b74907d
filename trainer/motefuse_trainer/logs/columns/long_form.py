"""Splitting a long-form table, in which each row belongs to one sensor or node, into one table for each."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import polars as pl

from motefuse.errors import MotefuseError
from motefuse.readings.reading_text import STATES
from motefuse.site.schema import MAX_CHANNELS
from motefuse_trainer.logs.columns.cells import clean_cells
from motefuse_trainer.logs.columns.channel_columns import is_id
from motefuse_trainer.logs.table import Table, name_words, normalize_name, sample
from motefuse_trainer.logs.times.time_column import time_kind

_VALUE_NAMES = ("value", "state", "reading", "val")
_UNIT_NAMES = ("unit", "units", "unitofmeasurement", "uom")
_QUALITY_NAMES = ("quality", "statuscode", "isgood", "good", "status")
_OPC_GOOD = 192  # OPC quality codes from this one up mean good
# A column is a tag if it differs from the row before in this share of rows. The lower share applies to a
# column whose name suggests a tag, such as `room`.
_MIN_NAMED_CHANGES, _MIN_UNNAMED_CHANGES = 0.2, 0.9
_CHANNEL_WORDS = {"entity", "field", "tag", "tagname", "channel", "variable", "parameter", "metric", "sensor"}
_CHANNEL_WORDS |= {"name", "signal", "point", "topic", "key", "measurement"}
_NODE_WORDS = {"node", "device", "dev", "deveui", "mac", "mote", "moteid"}
_SOURCE_WORDS = _NODE_WORDS | {"station", "location", "room", "host", "site", "id"}


def split_long(
    table: Table, times: pl.Series, label: str | None, wanted: Collection[str]
) -> Iterator[tuple[Table, pl.Series]]:
    """Yield a table and its times for each sensor or node, with the columns renamed as channels.

    A wide table, which already has a column for each channel, is yielded unchanged.
    """
    columns = {normalize_name(name): name for name in table.frame.columns if name != label}
    value = next((columns[name] for name in _VALUE_NAMES if name in columns), None)
    unit = next((columns[name] for name in _UNIT_NAMES if name in columns), None)
    quality = next((columns[name] for name in _QUALITY_NAMES if name in columns), None)
    if value and quality:
        table = _without_bad_readings(table, value, quality)
    others = [
        name for name in columns.values() if name != value and name != unit and name in table.frame.columns
    ]
    named = [name for name in others if _is_named(name, _CHANNEL_WORDS) and _holds_names(table.column(name))]
    if value is None or not named:
        value, named = None, []
    keys = _key_columns(table, times, named, others, wanted)
    if not keys:
        yield table, times
        return

    frame = table.frame.select(_key_text(table.column(key)) for key in keys)
    if (count := frame.n_unique()) > MAX_CHANNELS:
        raise MotefuseError(
            f"{table.name} names {count:,} sensors in {keys[0]!r}; the limit is {MAX_CHANNELS:,}."
        )
    kept = [value, *filter(None, [label])] if value else [n for n in table.frame.columns if n not in keys]
    table.notes.append(f"Read as long form, split by {', '.join(map(repr, keys))}.")
    if unused := [name for name in table.frame.columns if name not in (*kept, *keys, unit)]:
        table.notes.append(f"Left out the long form's other columns: {', '.join(map(repr, unused))}.")
        table.left_out.update(dict.fromkeys(unused, "it is not the value column of this long-form log"))
    groups = frame.with_row_index("\0").group_by(keys, maintain_order=True).agg("\0")
    for *key, rows in zip(*groups, strict=True):
        prefix = ".".join(part for part in key if part) or "unnamed"
        names = {name: name if name == label else prefix if value else f"{prefix}.{name}" for name in kept}
        units = {names[name]: table.units[name] for name in kept if name in table.units}
        if (
            value
            and unit
            and (written := table.column(unit).gather(rows).drop_nulls().unique(maintain_order=True)).len()
        ):
            if len(written) > 1:
                raise MotefuseError(
                    f"{table.name} gives {prefix!r} in both {written[0]} and {written[1]}. Convert it to one "
                    "unit."
                )
            units[prefix] = str(written[0])
        part = pl.DataFrame([table.column(name).gather(rows).alias(names[name]) for name in kept])
        yield replace(table, frame=part, lines=table.lines.gather(rows), units=units), times.gather(rows)


def _without_bad_readings(table: Table, value: str, quality: str) -> Table:
    """Blank the values whose quality is bad.

    Quality may be a word, a boolean, or an OPC quality code. If the column is none of those, nothing changes.
    """
    cells = clean_cells(table.column(quality))
    codes = cells.cast(pl.Float64, strict=False)
    bad = cells.str.contains("^(bad|fail|error|invalid)")
    if normalize_name(quality).endswith("good"):
        bad |= cells.is_in(["false", "no", "0", "0.0"])
    elif (codes == _OPC_GOOD).any():
        bad |= codes < _OPC_GOOD
    elif not (bad.any() or cells.is_in(["good", "ok"]).any()):
        return table
    bad = bad.fill_null(False)
    table.notes.append(f"Took {bad.sum():,} row(s) of bad {quality!r} as failed reads.")
    return replace(table, frame=table.frame.with_columns(table.column(value).set(bad, None)).drop(quality))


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
        in_turn = (names or is_id(name)) and _tags_alternate(
            rows, _MIN_NAMED_CHANGES if suggestive else _MIN_UNNAMED_CHANGES
        )
        if resolves or in_turn or (suggestive and bool(named)) or _is_named(name, _NODE_WORDS):
            keys.append(name)
    return keys


def _tags_alternate(rows: pl.DataFrame, least_share: float) -> bool:
    """Whether a few tags keep alternating through time, as the names of nodes that share a log do."""
    tags = rows.sort("time").get_column("tag")
    return bool((tags != tags.shift()).sum() > least_share * len(rows) and 3 * tags.n_unique() < len(rows))


def _is_named(name: str, vocabulary: set[str]) -> bool:
    """Whether the name is a word of the vocabulary, alone or with a suffix, as in `device id`."""
    words = [] if any(map(str.isdigit, name)) else name_words(name)
    return (
        bool(words)
        and vocabulary.issuperset(words[:1])
        and {"id", "name", "no", "type", "eui", "address"}.issuperset(words[1:])
    )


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
