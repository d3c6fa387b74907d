"""Time `train`, `evaluate` and `predict` as whole processes, beside scikit-learn's extra trees."""

import sys
import tempfile
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from measuring import MODELS, Cost, figure, motefuse, process, show
from simulated_plant import plant_files


class Shape(NamedTuple):
    rows: int
    channels: int


# In each series, an input is ten times as large as the one before it.
SERIES = (
    [Shape(1000, 3), Shape(10_000, 3), Shape(10_000, 30), Shape(10_000, 300)],
    [Shape(10_000, 30), Shape(100_000, 30)],
    [Shape(100_000, 6), Shape(1_000_000, 6), Shape(10_000_000, 6)],
)
OTHER_MODELS_SHAPE = Shape(100_000, 6)
LARGE_ROWS = 100_000  # from which `train` should be twice as fast as the peer
MOST_PEER_ROWS = 1_000_000  # beyond which the peer takes many minutes
PEER = (sys.executable, Path(__file__).parent / "peers" / "trees.py")
COMMANDS = ("train", "evaluate", "predict")
Costs = dict[str, Cost]  # by command


def our_costs(folder: Path, shape: Shape, *flags: str) -> Costs:
    (earlier, later), bundle = plant_files(folder, *shape), folder / "site.mfb"
    repeats = 3 if shape.rows <= MOST_PEER_ROWS else 1
    return {
        "train": motefuse("train", earlier, "--label", "event", *flags, "-o", bundle, repeats=repeats),
        "evaluate": motefuse("evaluate", bundle, later, "--label", "event", repeats=repeats),
        "predict": motefuse("predict", bundle, later, "-o", folder / "out.csv", repeats=repeats),
    }


def peer_costs(folder: Path, shape: Shape) -> Costs:
    (earlier, later), model = plant_files(folder, *shape), folder / "trees.pickle"
    repeats = 3 if shape.rows * shape.channels < 1_000_000 else 1
    return {
        "train": process(*PEER, "train", earlier, model, repeats=repeats),
        "evaluate": process(*PEER, "evaluate", later, model, repeats=repeats),
        "predict": process(*PEER, "predict", later, model, folder / "out.csv", repeats=repeats),
    }


def row(shape: Shape, model: str, ours: Costs, peer: Costs | None) -> dict[str, object]:
    cells: dict[str, object] = {"rows": shape.rows, "channels": shape.channels, "model": model}
    for command, cost in ours.items():
        cells[f"{command} s"] = cost.seconds
        cells[f"{command} speed"] = peer[command].seconds / cost.seconds if peer else ""
    return cells | {
        "train MB": ours["train"].megabytes,
        "the peer's": peer["train"].megabytes if peer else "",
    }


def figures(ours: dict[Shape, Costs], peer: dict[Shape, Costs]) -> list[dict[str, object]]:
    def least_speed(command: str, where: str, shapes: Iterable[Shape], least: float) -> dict[str, object]:
        speed, shape = min((peer[one][command].seconds / ours[one][command].seconds, one) for one in shapes)
        seconds = f"{ours[shape][command].seconds:.3g} s against {peer[shape][command].seconds:.3g} s"
        beside = f"{seconds} for extra trees, on {shape.rows:,} rows of {shape.channels} channels"
        return figure(f"`{command}`'s least speed {where}", speed, least, beside=beside, main=True)

    steps = [
        (ours[small][command], ours[large][command])
        for series in SERIES
        for small, large in pairwise(series)
        for command in COMMANDS
    ]
    time = max(large.seconds / small.seconds for small, large in steps)
    memory = max(large.megabytes / small.megabytes for small, large in steps)
    return [
        least_speed("train", f"from {LARGE_ROWS:,} rows", (one for one in peer if one.rows >= LARGE_ROWS), 2),
        least_speed("train", "on smaller logs", (one for one in peer if one.rows < LARGE_ROWS), 1),
        least_speed("evaluate", "at any size", peer, 2),
        least_speed("predict", "at any size", peer, 2),
        figure("most growth in time for ten times the input", time, most=10),
        figure("most growth in memory", memory, most=10),
    ]


def main() -> None:
    ours, peer = {}, {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for shape in sorted({shape for series in SERIES for shape in series}):
            ours[shape] = our_costs(folder, shape)
            if shape.rows <= MOST_PEER_ROWS:
                peer[shape] = peer_costs(folder, shape)
        others = {model: our_costs(folder, OTHER_MODELS_SHAPE, "--model", model) for model in MODELS[1:]}
    show(figures(ours, peer))
    show(
        [row(shape, "default", costs, peer.get(shape)) for shape, costs in ours.items()]
        + [row(OTHER_MODELS_SHAPE, model, costs, peer[OTHER_MODELS_SHAPE]) for model, costs in others.items()]
    )


if __name__ == "__main__":
    main()
