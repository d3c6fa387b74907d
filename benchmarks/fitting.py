"""Time `train`, `evaluate` and `predict` as whole processes, and compare with scikit-learn's boosting."""

import sys
import tempfile
from itertools import pairwise
from pathlib import Path

from measuring import MODELS, Cost, figure, motefuse, process, show
from simulated_plant import plant_files

# Each pair is a small input and one that is ten times larger.
PAIRS = (((1000, 3), (10_000, 3)), ((10_000, 30), (10_000, 300)), ((1_000_000, 6), (10_000_000, 6)))
PEER = (sys.executable, Path(__file__).parent / "peers" / "boosting.py")


def measure(folder: Path, shape: tuple[int, int], model: str) -> dict[str, Cost]:
    (earlier, later), fitted, output = plant_files(folder, *shape), folder / "fitted.mfb", folder / "out.csv"
    repeats = 3 if shape[0] <= 1_000_000 else 1
    if model == "boosting":
        return {
            "train": process(*PEER, "train", earlier, fitted, repeats=1),
            "evaluate": process(*PEER, "evaluate", later, fitted, repeats=1),
            "predict": process(*PEER, "predict", later, fitted, output, repeats=repeats),
        }
    return {
        "train": motefuse("train", earlier, "--label", "event", "--model", model, "-o", fitted, repeats=1),
        "evaluate": motefuse("evaluate", fitted, later, "--label", "event", repeats=1),
        "predict": motefuse("predict", fitted, later, "-o", output, repeats=repeats),
    }


def main() -> None:
    ours = MODELS
    with tempfile.TemporaryDirectory() as name:
        for model in ours:
            measure(Path(name), (1000, 3), model)  # so that the kernels are cached
        costs = {
            (shape, model): measure(Path(name), shape, model)
            for pair in PAIRS
            for shape in pair
            for model in ("boosting", *ours)
        }
    rows = []
    for (shape, model), own in costs.items():
        row = {"rows": shape[0], "channels": shape[1], "model": model}
        for command, cost in own.items():
            row |= {f"{command} s": cost.seconds, f"{command} MB": cost.megabytes}
            row[f"{command} speed"] = costs[shape, "boosting"][command].seconds / cost.seconds
        rows.append(row)
    growths = [
        [
            large / small
            for small, large in zip(costs[first, model][command], costs[second, model][command], strict=True)
        ]
        for pair in PAIRS
        for first, second in pairwise(pair)
        for model in ours
        for command in ("train", "evaluate", "predict")
    ]
    million = [row for row in rows if row["rows"] == 1_000_000 and row["model"] in ours]
    show(
        [
            figure(
                "`predict`'s speed on a million rows, slowest model",
                min(row["predict speed"] for row in million),
                least=2,
            ),
            figure(
                "`train`'s speed on a million rows, with the default model",
                million[0]["train speed"],
                least=2,
            ),
            figure("most growth in time for ten times the input", max(time for time, _ in growths), most=10),
            figure("most growth in memory", max(memory for _, memory in growths), most=10),
        ]
    )
    show(rows)


if __name__ == "__main__":
    main()
