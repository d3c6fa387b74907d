"""Reading delimited text, such as CSV."""

import csv
import re

import polars as pl
from bs4 import UnicodeDammit

from motefuse.errors import MotefuseError
from motefuse_trainer.logs.formats.header import HEAD_ROWS, find_header
from motefuse_trainer.logs.formats.quotes import mend_quotes
from motefuse_trainer.logs.options import LogOptions
from motefuse_trainer.logs.table import Table, check_size

_ENCODINGS = ("utf-8", "utf-16le", "utf-16be", "cp1252")
_HEAD_BYTES = 4 << 20
_SNIFFED_LINES, _SNIFFED_CHARACTERS = 30, 8000
_DECIMAL_COMMA = re.compile(r"[-+]?[\d.]+,\d+")
_SPARE = "spare"  # an extra column, which catches the cells of any row that is longer than the header


def to_utf_8(name: str, content: bytes) -> bytes:
    """Decode as the byte order mark says, or else as UTF-8, or else as Windows-1252, and encode as UTF-8."""
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"])
    text = decoded.unicode_markup or ""
    is_binary = decoded.contains_replacement_characters or "\0" in text[:1000]
    if is_binary or decoded.original_encoding not in _ENCODINGS:
        raise MotefuseError(
            f"{name} is not Parquet, Excel, or text in UTF-8, Windows-1252 or UTF-16 with a byte order mark. "
            "Save it as CSV in UTF-8."
        )
    return text.encode()


def read_text(name: str, content: bytes, options: LogOptions) -> Table:
    """Read UTF-8 text as a table."""
    start = content[:_HEAD_BYTES]
    line_end = "\n" if b"\n" in start else "\r"
    head = start.split(line_end.encode(), HEAD_ROWS)[:HEAD_ROWS]
    lines = [line.decode("utf-8", "ignore").rstrip("\r") for line in head]
    separator = _find_separator(name, lines)
    lines = mend_quotes(lines, separator)
    try:
        rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines]
    except csv.Error as error:
        raise MotefuseError(f"{name} is not a table of readings ({error}).") from error
    header = find_header(name, rows, options.time_format)
    check_size(name, len(content) * start.count(line_end.encode()) // len(start), len(header.names))
    # With decimal commas, a point may mark thousands, so every column has to be read as text at first.
    with_commas = (cell for row in rows if "," in "".join(row) for cell in row)
    as_text = options.decimal == "," or any(map(_DECIMAL_COMMA.fullmatch, with_commas))
    # A time in the user's format, or the name of a recording, may only look like a number.
    numeric = [plain and not (as_text or options.time_format or options.split_by) for plain in header.numeric]
    frame = _parse(content, header.first_row, numeric, separator, line_end)
    if frame is None or (
        b'"' in content and header.first_row + len(frame) != _count_lines(content, line_end)
    ):
        content = line_end.join(mend_quotes(content.decode().split(line_end), separator)).encode()
        frame = _parse(content, header.first_row, numeric, separator, line_end)
    if frame is None:
        raise MotefuseError(f"{name} is not well-formed CSV. Look for a stray quote.")
    spare = frame.drop_in_place(_SPARE)
    table = header.table(name, frame, header.first_row + 1, separator)
    if spare.count() and (spare := spare.str.strip_chars().fill_null("") != "").any():
        raise MotefuseError(
            f"{table.location(spare.arg_true()[0])} has more cells than the header has names. Correct that "
            f"line, or put quotes around any cell that holds {separator!r}."
        )
    last_line = content[content.rfind(line_end.encode()) + 1 :]
    if 0 < last_line.count(separator.encode()) < len(rows[header.first_row]) - 1:
        table.notes.append(f"Left out line {table.lines[-1]}, which is cut short.")
        table = table.keep(table.lines < table.lines[-1])
    if options.period_seconds and len(header.names) > 1 and frame.to_series().has_nulls():
        # Where rows are counted in place of times, a row of empty cells is a tick. A blank line is not.
        filled = pl.Series([bool(line.strip()) for line in content.split(line_end.encode())])
        table = table.keep(filled.gather(table.lines - 1))
    return table


def _count_lines(content: bytes, line_end: str) -> int:
    return content.count(line_end.encode()) + (not content.endswith(line_end.encode()))


def _find_separator(name: str, lines: list[str]) -> str:
    """Find the separator from the last of these lines, because the first may be a title or a preamble."""
    sample = "\n".join([line for line in lines if line.strip()][-_SNIFFED_LINES:])[:_SNIFFED_CHARACTERS]
    if not sample:
        raise MotefuseError(f"{name} is empty.")
    # Dates and notes are full of spaces, so a space is a candidate only if no other mark is common.
    common = [mark for mark in ",;\t| " if 2 * sample.count(mark) > sample.count("\n")]
    if not common and not any(mark in sample.rpartition("\n")[2] for mark in ",;\t| "):
        return ","  # there is only one column
    candidates = [mark for mark in common if mark != " "]
    if len(candidates) == 1 and all(candidates[0] in line for line in sample.split("\n")[:-1]):
        return candidates[0]
    import clevercsv

    # An unpaired quote would make the lines after it look like one cell.
    sample = "\n".join(line.replace('"', "") if line.count('"') % 2 else line for line in sample.split("\n"))
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=candidates or [" "])
    if not (dialect and dialect.delimiter):
        raise MotefuseError(
            f"It is not clear what separates the columns of {name}. Save it as CSV, with commas between a "
            "column of times and the columns of readings."
        )
    return str(dialect.delimiter)


def _parse(
    content: bytes, first_row: int, numeric: list[bool], separator: str, line_end: str
) -> pl.DataFrame | None:
    """The rows of data, or None if the text is not well-formed."""

    def read(numeric: list[bool]) -> pl.DataFrame:
        schema = {str(column): pl.Float64 if plain else pl.String for column, plain in enumerate(numeric)}
        return pl.read_csv(
            content,
            has_header=False,
            skip_lines=first_row,
            separator=separator,
            eol_char=line_end,
            schema=schema | {_SPARE: pl.String},
            missing_columns="insert",
            truncate_ragged_lines=True,
        )

    # Parsing numbers while reading takes far less memory, but fails if any cell is not a number. Then the
    # columns are read as text, and `columns.cells` interprets them.
    try:
        return read(numeric)
    except pl.exceptions.PolarsError:
        try:
            return read([False] * len(numeric))
        except pl.exceptions.PolarsError:
            return None
