"""The Python API on pandas dataframes, beside scikit-learn's extra trees, in a process that is warm."""

import tempfile
from pathlib import Path

import pandas as pd

import motefuse_trainer as trainer
from measuring import median_seconds, show
from peers import trees
from simulated_plant import plant

SIZES, CHANNELS = (10_000, 100_000), 6


def measure(rows: int, folder: Path) -> dict[str, dict[str, object]]:
    earlier, later = (
        pd.DataFrame({column.name: column.to_numpy() for column in plant(rows, CHANNELS, seed)})
        for seed in (0, 1)
    )
    training, forest = trainer.train(earlier, "event"), trees.train(earlier)
    calls = {
        "train": (lambda: trainer.train(earlier, "event"), lambda: trees.train(earlier)),
        "train, write_report": (
            lambda: trainer.train(earlier, "event").write_report(folder / "report.html"),
            None,
        ),
        "evaluate": (
            lambda: trainer.evaluate(training.bundle, later, "event"),
            lambda: trees.evaluate(forest, later),
        ),
        "predict": (lambda: trainer.predict(training.bundle, later), lambda: trees.predict(forest, later)),
        "inspect": (lambda: trainer.inspect(earlier, "event"), earlier.describe),
        "init": (lambda: trainer.init(earlier, "event"), earlier.describe),
    }
    return {
        name: {
            f"ms on {rows:,} rows": 1000 * median_seconds(ours),
            f"the peer on {rows:,}": 1000 * median_seconds(peer) if peer else "",
        }
        for name, (ours, peer) in calls.items()
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        small, large = (measure(rows, Path(folder)) for rows in SIZES)
    show([{"call": name} | small[name] | large[name] for name in small])


if __name__ == "__main__":
    main()
