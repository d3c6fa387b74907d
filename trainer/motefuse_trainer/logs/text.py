"""Reading delimited text."""

import csv
import io
from itertools import islice

import charset_normalizer
import clevercsv
import polars as pl

from motefuse.errors import MotefuseError
from motefuse_trainer.logs.header import HEAD_ROWS, Header, find_header
from motefuse_trainer.logs.table import Table, check_size

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp1252"]
_HEAD_BYTES = 4 << 20
_SNIFFED_CHARACTERS = 8000
_SPARE = "spare"


def read_text(name: str, content: bytes) -> Table:
    decoded = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=10).best()
    if decoded is None or b"\0" in (content := decoded.output())[:1000]:
        raise MotefuseError(f"{name} is not text. Logs are CSV, TSV, Parquet or Excel files.")
    del decoded
    line_end = "\n" if b"\n" in content[:_HEAD_BYTES] else "\r"
    head = io.StringIO(content[:_HEAD_BYTES].decode("utf-8-sig", "ignore"), newline=line_end)
    lines = [line.rstrip("\r\n") for line in islice(head, HEAD_ROWS)]
    separator = _separator(lines)
    try:
        rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines]
    except csv.Error as error:
        raise MotefuseError(f"{name} is not a table of readings ({error}).") from error
    header = find_header(name, rows)
    check_size(name, content.count(line_end.encode()), len(header.names))
    frame = _parse(name, content, header, separator, line_end)
    spare = frame.drop_in_place(_SPARE).str.strip_chars().fill_null("") != ""
    table = header.table(name, frame, header.first_row + 1, separator)
    if spare.any():
        raise MotefuseError(
            f"{table.place(spare.arg_true()[0])} has more cells than the header has names. Mend that line, "
            f"or put quotes around any cell that holds {separator!r}."
        )
    return table


def _separator(lines: list[str]) -> str:
    """Judged on the last lines of the head, which are past any preamble."""
    tail = "\n".join(line for line in lines[-30:] if line.strip())
    tail = (
        tail[tail.find("\n", len(tail) - _SNIFFED_CHARACTERS) + 1 :] if tail[_SNIFFED_CHARACTERS:] else tail
    )
    offered = [mark for mark in ",;\t|" if 2 * tail.count(mark) > tail.count("\n")] or [" "]
    dialect = clevercsv.Sniffer().sniff(tail, delimiters=offered) if tail and offered[1:] else None
    return str(dialect.delimiter if dialect and dialect.delimiter else offered[0])


def _parse(name: str, content: bytes, header: Header, separator: str, line_end: str) -> pl.DataFrame:
    def read(numeric: list[bool]) -> pl.DataFrame:
        schema = {str(column): pl.Float64 if plain else pl.String for column, plain in enumerate(numeric)}
        return pl.read_csv(
            content,
            has_header=False,
            skip_lines=header.first_row,
            separator=separator,
            eol_char=line_end,
            schema=schema | {_SPARE: pl.String},
            missing_columns="insert",
            truncate_ragged_lines=True,
        )

    # Parsing numbers as they are read takes a fraction of the memory, but one odd cell defeats it.
    try:
        return read(header.numeric)
    except pl.exceptions.PolarsError:
        try:
            return read([False] * len(header.names))
        except pl.exceptions.PolarsError as error:
            cause = str(error).splitlines()[0][:120]
            raise MotefuseError(
                f"{name} is not well-formed CSV ({cause}). Look for a stray quote."
            ) from error
