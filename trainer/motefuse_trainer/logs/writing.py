"""Writing dataframes as CSV, with ISO 8601 times, and with text that is safe to open in a spreadsheet."""

import io
from pathlib import Path
from typing import BinaryIO

import polars as pl

from motefuse.files.atomic import replacing
from motefuse_trainer.logs.log import time_format


def write_csv(frame: pl.DataFrame, path: Path) -> None:
    with replacing(path) as file:
        _write(frame, file)


def csv_bytes(frame: pl.DataFrame) -> bytes:
    _write(frame, content := io.BytesIO())
    return content.getvalue()


def _write(frame: pl.DataFrame, file: BinaryIO) -> None:
    # A spreadsheet would take text such as =A1 for a formula.
    frame = frame.with_columns(pl.col(pl.String).str.replace(r"^([=@\t\r]|[-+][\d.]*[^\d.])", "'$1"))
    formats = [time_format(column) for column in frame if isinstance(column.dtype, pl.Datetime)]
    frame.write_csv(file, datetime_format=max(formats, key=len, default=None))
