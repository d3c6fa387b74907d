import random
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from motefuse_trainer.logs.times.given_format import TimeFormat

FORMATS = [
    "%d/%m/%Y %H:%M:%S",
    "%m/%d/%y %I:%M %p",
    "%d%m%y %H%M",
    "%Y%m%d%H%M%S",
    "%d-%b-%Y %H.%M.%S.%f",
    "%B %d, %Y (%H:%M)",
    "%Y-%m-%dT%H:%M:%S%z",
    "%Y-%m-%dT%H:%M:%SZ",
    "%H:%M %d.%m.%Y",
    "%Y年%m月%d日 %H时%M分",
    "%Y %j %H:%M",
]


@pytest.mark.parametrize("codes", FORMATS)
def test_a_column_is_read_as_strptime_reads_each_cell_even_if_damaged(codes):
    chance, cells = random.Random(0), []
    for _ in range(400):
        moment = datetime(1960, 1, 1, tzinfo=UTC) + timedelta(seconds=chance.uniform(0, 4e9))
        cell = moment.strftime(codes)
        at = chance.randrange(len(cell))
        cells += [cell, cell[:at] + cell[at + 1 :], cell[:at] + chance.choice("0369 ") + cell[at + 1 :]]
    time_format = TimeFormat.of(codes)
    times = time_format.read_column(pl.Series([*cells, None]))
    assert times.to_list() == [*map(time_format.read, cells), None]
