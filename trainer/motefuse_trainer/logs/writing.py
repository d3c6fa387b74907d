"""Writing tables of times as CSV."""

from pathlib import Path

import polars as pl

from motefuse.atomic import replacing
from motefuse_trainer.logs.log import time_text


def write_csv(frame: pl.DataFrame, path: Path) -> None:
    with replacing(path) as file:
        frame.with_columns(time_text(column) for column in frame).write_csv(file)
