"""The real logs, which are read in place from a folder beside the checkout."""

from pathlib import Path

import polars as pl
import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def shared(name):
    if not (DATA / name).exists():
        pytest.skip(f"../shared/data/{name} is not here")
    return DATA / name


def water_earlier_and_later():
    """The water task's training log, cut in two. The later third has 5 events in 14.5 days.

    A test that needs a score uses this, because no test may depend on a score on a task's test file.
    """
    log = pl.read_csv(shared("water/train.csv.gz"), infer_schema_length=None)
    cut = len(log) * 2 // 3
    return log.head(cut), log.slice(cut)
