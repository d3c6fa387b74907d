"""Loading a CSV log, beside `pandas.read_csv`. Each runs in its own process, imports included."""

import tempfile
from pathlib import Path

from measuring import figure, python, show
from motefuse_trainer.logs.writing import write_csv
from motefuse_trainer.scenarios.water import water

OURS = """
from motefuse_trainer.logs.options import LogOptions
from motefuse_trainer.logs.reading import read_logs
read_logs([{path!r}], LogOptions(label="event"))
"""
PANDAS = "import pandas; pandas.read_csv({path!r})"
PANDAS_DATES = "import pandas; pandas.read_csv({path!r}, parse_dates=['time'])"


def main() -> None:
    rows: list[dict[str, object]] = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        for length in (1_000_000, 10_000_000):
            write_csv(water(rows=length, seed=length), path)
            ours, plain, dates = (
                python(code.format(path=str(path))) for code in (OURS, PANDAS, PANDAS_DATES)
            )
            rows.append(
                {"rows": length, "motefuse s": ours.seconds, "pandas s": plain.seconds}
                | {
                    "pandas with dates s": dates.seconds,
                    "motefuse MB": ours.megabytes,
                    "pandas MB": plain.megabytes,
                }
            )
    show([figure("times as long as plain pandas, on ten million rows", ours.seconds / plain.seconds, most=1)])
    show(rows)


if __name__ == "__main__":
    main()
