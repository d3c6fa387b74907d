"""Time the commands that have no benchmark of their own, on a small input and one ten times larger."""

import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from live_commands import Timing, on_a_head, on_a_node
from measuring import MOTEFUSE, motefuse, process, python, show
from simulated_plant import plant, plant_files

SCALES = {"small": 1, "large": 10}
ROWS, CHANNELS = 10_000, 4


def on_files(scale: int) -> Iterator[Timing]:
    rows, label = ROWS * scale, ("--label", "event")
    earlier, later = plant_files(Path(), rows, CHANNELS)
    pandas = python(f"import pandas; pandas.read_csv({str(earlier)!r}, parse_dates=['time']).describe()")
    yield "inspect LOG", motefuse("inspect", earlier), pandas
    yield "init", motefuse("init", earlier, *label, "--force", "-o", "site.toml"), pandas
    yield "simulate water", motefuse("simulate", "water", "--rows", rows, "-o", "water.csv"), None
    yield "train LOG", motefuse("train", earlier, "--ignore", "event", "-o", "normal.mfb"), None
    motefuse("train", earlier, *label, "-o", "site.mfb", repeats=1)
    yield "evaluate --report", motefuse("evaluate", "site.mfb", later, *label, "--report", "r.html"), None
    yield "inspect BUNDLE", motefuse("inspect", "site.mfb"), None
    yield "tune", motefuse("tune", "site.mfb", "--threshold", 0.7, "-o", "tuned.mfb"), None
    yield "export BUNDLE", motefuse("export", "site.mfb", "exported"), None
    yield "rehearse", motefuse("rehearse", "site.mfb", later, repeats=3 if scale == 1 else 1), None
    newer = plant(rows, CHANNELS, 2)
    newer.with_columns(newer["time"].dt.offset_by("1y")).write_csv("newer.csv")
    retrain = ("retrain", "site.mfb", "newer.csv", "-o", "new.mfb")
    yield "retrain", process(*MOTEFUSE, *retrain, status=(0, 3, 4)), None
    if scale == 1:
        yield "demo", motefuse("demo", repeats=1), None


def main() -> None:
    table: dict[str, dict[str, object]] = {}
    columns = [f"{size} {what}" for size in SCALES for what in ("s", "MB", "peer s")]
    for size, scale in SCALES.items():
        for timings in (on_files, on_a_head, on_a_node):
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                for command, cost, peer in timings(scale):
                    row = table.setdefault(command, {"command": f"`{command}`"} | dict.fromkeys(columns, ""))
                    row |= {f"{size} s": cost.seconds, f"{size} MB": cost.megabytes}
                    row[f"{size} peer s"] = peer.seconds if peer else ""
    show(list(table.values()))


if __name__ == "__main__":
    main()
