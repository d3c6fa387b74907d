"""Loading a CSV log, beside `pandas.read_csv`. Each runs in its own process, imports included."""

import tempfile
from pathlib import Path

from measuring import figure, python, show
from motefuse_trainer.logs.writing import write_csv
from motefuse_trainer.scenarios.water import water

LENGTHS = (1_000_000, 10_000_000)
OURS = """
from motefuse_trainer.logs.options import LogOptions
from motefuse_trainer.logs.reading import read_logs
read_logs([{path!r}], LogOptions(label="event"))
"""
PANDAS = "import pandas; pandas.read_csv({path!r})"
PANDAS_DATES = "import pandas; pandas.read_csv({path!r}, parse_dates=['time'])"


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        for length in LENGTHS:
            write_csv(water(rows=length, seed=length), path)
            ours, plain, dates = (
                python(code.format(path=str(path))) for code in (OURS, PANDAS, PANDAS_DATES)
            )
            beside = (
                f"{ours.seconds:.3g} s and {ours.megabytes:,.0f} MB, against {plain.seconds:.3g} s and "
                f"{plain.megabytes:,.0f} MB, or {dates.seconds:.3g} s with dates"
            )
            name, most = f"times as long as pandas on {length:,} rows", 1 if length == LENGTHS[-1] else None
            rows.append(figure(name, ours.seconds / plain.seconds, most=most, beside=beside))
    show(rows)


if __name__ == "__main__":
    main()
