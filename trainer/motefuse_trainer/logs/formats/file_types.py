"""Recognising a file's type by its first bytes, and opening the file or a dataframe as a `Table`."""

import gzip
import io
import zlib
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from motefuse.errors import MotefuseError
from motefuse_trainer.logs.formats.pandas_frames import from_pandas
from motefuse_trainer.logs.options import LogOptions
from motefuse_trainer.logs.size_limits import MAX_BYTES
from motefuse_trainer.logs.table import Table, check_size

_GZIP, _PARQUET = b"\x1f\x8b", b"PAR1"
_SPREADSHEETS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_CHUNK_BYTES = 16 << 20


def open_table(source: Any, options: LogOptions) -> Table:
    """Open a path, a pandas dataframe or a polars dataframe."""
    if isinstance(source, str | PathLike):
        return _read_file(Path(source), options)
    if not isinstance(source, pl.DataFrame):
        if not hasattr(source, "reset_index"):
            raise MotefuseError(f"A log is a path or a dataframe, not {type(source).__name__}.")
        source = from_pandas(source)
    return Table.of("the dataframe", source.clone())


def _read_file(path: Path, options: LogOptions) -> Table:
    name = str(path)
    if path.suffix == ".toml":
        raise MotefuseError(f"{name} is not a log. Give a site file with --site.")
    if path.stat().st_size > MAX_BYTES:
        raise _too_large(name)
    content = path.read_bytes()
    if content[:2] == _GZIP:
        content = _unpack(name, content)
    if not content:
        raise MotefuseError(f"{name} is empty.")
    if content[:4] == _PARQUET:
        try:
            scan = pl.scan_parquet(content)
            check_size(name, scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
            return Table.of(name, scan.collect())
        except pl.exceptions.PolarsError as error:
            raise MotefuseError(f"{name} is a damaged Parquet file ({error}).") from error
    if content[:4] in _SPREADSHEETS:
        from motefuse_trainer.logs.formats.spreadsheet import read_sheet

        return read_sheet(name, content, options.sheet)
    from motefuse_trainer.logs.formats.delimited import read_text, to_utf_8

    content = to_utf_8(name, content)
    return read_text(name, content, options.decimal == ",")


def _unpack(name: str, packed: bytes) -> bytes:
    content = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(packed)) as stream:
            while content.write(stream.read(_CHUNK_BYTES)):
                if content.tell() > MAX_BYTES:
                    raise _too_large(name)
    except (OSError, EOFError, zlib.error) as error:
        raise MotefuseError(f"{name} is a damaged gzip file ({error}). Copy it again.") from error
    return content.getvalue()


def _too_large(name: str) -> MotefuseError:
    return MotefuseError(f"{name} is over the limit of {MAX_BYTES >> 30} GB. Split it.")
