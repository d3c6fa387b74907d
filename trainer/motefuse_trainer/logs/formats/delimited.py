"""Reading delimited text."""

import csv
import io
import re
from itertools import islice
from mmap import mmap
from pathlib import Path

import charset_normalizer
import numpy as np
import polars as pl

from motefuse.errors import MotefuseError
from motefuse_trainer.logs.formats.header import HEAD_ROWS, find_header
from motefuse_trainer.logs.table import Table, check_size

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference
_HEAD_BYTES = 4 << 20
_SNIFFED_CHARACTERS = 8000
_SPARE = "spare"


def read_text(name: str, content: bytes | mmap, decimal_comma: bool) -> Table:
    """A mapped `content` is the file called `name`, which polars then reads in place."""
    if np.frombuffer(content, np.uint8).max(initial=0) > 127:
        content = _as_utf_8(name, bytes(content))
    start = content[:_HEAD_BYTES]
    if b"\0" in start[:1000]:
        raise _not_text(name)
    line_end = "\n" if b"\n" in start else "\r"
    head = io.StringIO(start.decode("utf-8-sig", "ignore"), newline=line_end)
    lines = [line.rstrip("\r\n") for line in islice(head, HEAD_ROWS)]
    separator = _separator(lines)
    try:
        rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines]
    except csv.Error as error:
        raise MotefuseError(f"{name} is not a table of readings ({error}).") from error
    header = find_header(name, rows)
    check_size(name, len(content) * start.count(line_end.encode()) // len(start), len(header.names))
    # Among decimal commas a point may mark thousands, so no cell there is plainly a number.
    decimal_comma |= any(re.fullmatch(r"[-+]?[\d.]+,\d+", cell) for row in rows for cell in row)
    numeric = [plain and not decimal_comma for plain in header.numeric]
    frame = _parse(
        name,
        Path(name).absolute() if isinstance(content, mmap) else content,
        header.first_row,
        numeric,
        separator,
        line_end,
    )
    spare = frame.drop_in_place(_SPARE)
    table = header.table(name, frame, header.first_row + 1, separator)
    if spare.count() and (spare := spare.str.strip_chars().fill_null("") != "").any():
        raise MotefuseError(
            f"{table.place(spare.arg_true()[0])} has more cells than the header has names. Mend that line, "
            f"or put quotes around any cell that holds {separator!r}."
        )
    last_line = content[-_HEAD_BYTES:].rpartition(line_end.encode())[2]
    if 0 < last_line.count(separator.encode()) < len(rows[header.first_row]) - 1:
        table.notes.append(f"Left out line {table.lines[-1]}, which is cut short.")
        return table.keep(table.lines < table.lines[-1])
    return table


def _as_utf_8(name: str, content: bytes) -> bytes:
    decodings = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=10)
    decoded = min(decodings, key=lambda decoding: _ENCODINGS.index(decoding.encoding), default=None)
    if decoded is None:
        raise _not_text(name)
    return content if decoded.encoding == "utf_8" else decoded.output()


def _not_text(name: str) -> MotefuseError:
    return MotefuseError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252, nor Parquet or Excel.")


def _separator(lines: list[str]) -> str:
    """Judged on the last lines of the head, which are past any preamble."""
    tail = "\n".join(line for line in lines[-30:] if line.strip())
    tail = (
        tail[tail.find("\n", len(tail) - _SNIFFED_CHARACTERS) + 1 :] if tail[_SNIFFED_CHARACTERS:] else tail
    )
    offered = [mark for mark in ",;\t|" if 2 * tail.count(mark) > tail.count("\n")] or [" "]
    if len(offered) == 1:
        return offered[0]
    import clevercsv

    dialect = clevercsv.Sniffer().sniff(tail, delimiters=offered)
    return str(dialect.delimiter if dialect and dialect.delimiter else offered[0])


def _parse(
    name: str, content: bytes | Path, first_row: int, numeric: list[bool], separator: str, line_end: str
) -> pl.DataFrame:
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
            glob=False,
        )

    # Parsing numbers as they are read takes a fraction of the memory, but one odd cell defeats it.
    try:
        return read(numeric)
    except pl.exceptions.PolarsError:
        try:
            return read([False] * len(numeric))
        except pl.exceptions.PolarsError as error:
            cause = str(error).splitlines()[0][:120]
            raise MotefuseError(
                f"{name} is not well-formed CSV ({cause}). Look for a stray quote."
            ) from error
