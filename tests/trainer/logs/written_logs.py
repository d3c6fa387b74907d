"""Reading a log that a test writes out, with `|` between its lines."""

import numpy as np

from motefuse_trainer.logs.options import LogOptions
from motefuse_trainer.logs.reading import read_logs


def write(folder, text, name="log.csv"):
    (folder / name).write_text(text.replace("|", "\n") + "\n", encoding="utf-8")
    return folder / name


def read(folder, text, wanted=(), **options):
    return read_logs([write(folder, text)], LogOptions(**options), wanted)[0]


def column(cells, name="a"):
    return f"time,{name}|" + "|".join(f'{60 * row},"{cell}"' for row, cell in enumerate(cells))


def readings(log):
    return {
        name: [None if np.isnan(reading) else reading for reading in log.own_rows(name)[1].tolist()]
        for name in log.channels
    }
