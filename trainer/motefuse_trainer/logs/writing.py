"""Writing tables of times as CSV."""

from pathlib import Path

import polars as pl

from motefuse.atomic import replacing
from motefuse_trainer.logs.log import time_text


def write_csv(frame: pl.DataFrame, path: Path) -> None:
    with replacing(path) as file:
        _as_written(frame).write_csv(file)


def csv_bytes(frame: pl.DataFrame) -> bytes:
    return _as_written(frame).write_csv().encode()


def _as_written(frame: pl.DataFrame) -> pl.DataFrame:
    # A spreadsheet would take text such as =A1 for a formula.
    frame = frame.with_columns(pl.col(pl.String).str.replace(r"^([=@\t\r]|[-+][\d.]*[^\d.])", "'$1"))
    return frame.with_columns(time_text(column) for column in frame)
