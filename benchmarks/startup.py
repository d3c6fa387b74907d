"""How soon the command answers and the head is ready, with kernels cached (warm) and not (cold)."""

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from unittest import mock

from measuring import MOTEFUSE, figure, motefuse, process, python, show, wait_until_connected
from motefuse_deploy.local.mosquitto import Broker, loopback_broker
from motefuse_deploy.local.processes import running
from simulated_plant import plant_files

MODELS = {"default": (), "slstm": ("--model", "slstm")}  # the latter has the most to compile


def ready_seconds(bundle: Path, broker: Broker) -> float:
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        with running(
            "head",
            [*MOTEFUSE, "run", bundle, "--broker", broker.url, "--state-dir", folder],
            Path(folder, "log"),
        ) as head:
            wait_until_connected(head)
            return time.perf_counter() - started


def cold_and_warm(timing: Callable[[], float], cold_runs: int = 1) -> tuple[float, float]:
    """Each cold run has an empty cache of kernels. It is outside the install, as the systemd unit's is."""
    with tempfile.TemporaryDirectory() as caches, mock.patch.dict(os.environ):
        cold = []
        for run in range(cold_runs):
            os.environ["NUMBA_CACHE_DIR"] = f"{caches}/{run}"
            cold.append(timing())
        return median(cold), median(timing() for _ in range(3))


def measure(model: str, folder: Path, broker: Broker) -> dict[str, tuple[float, float]]:
    (earlier, later), bundle = plant_files(folder, 1000, 3), folder / "site.mfb"
    train = ("train", earlier, "--label", "event", *MODELS[model], "-o", bundle)
    predict = ("predict", bundle, later, "-o", folder / "out.csv")
    return {
        "train": cold_and_warm(lambda: motefuse(*train, repeats=1).seconds, 3 if model == "default" else 1),
        "predict": cold_and_warm(lambda: motefuse(*predict, repeats=1).seconds),
        "run": cold_and_warm(lambda: ready_seconds(bundle, broker)),
    }


def main() -> None:
    numpy, numba = python("import numpy", 9).seconds, python("import numba", 9).seconds
    with tempfile.TemporaryDirectory() as folder, loopback_broker() as broker:
        times = {model: measure(model, Path(folder), broker) for model in MODELS}
    cold, warm = times["default"]["train"]
    head = max(own["run"][1] for own in times.values())
    help_seconds = motefuse("--help", repeats=9).seconds
    mistake = process(*MOTEFUSE, "train", "--lable", repeats=9, status=2).seconds
    show(
        [
            figure("s that the first `train` adds for compiling", cold - warm, most=5, main=True),
            figure(
                "ms for `--help`",
                1000 * help_seconds,
                most=round(3000 * numpy),
                beside=f"{1000 * numpy:.0f} to import numpy",
            ),
            figure("ms for a mistyped flag", 1000 * mistake, most=round(3000 * numpy)),
            figure(
                "ms for a warm head",
                1000 * head,
                most=round(4000 * numba),
                beside=f"{1000 * numba:.0f} to import numba",
            ),
        ]
    )
    rows = []
    for model, own in times.items():
        rows.append({"model": model})
        for command, (cold, warm) in own.items():
            rows[-1] |= {f"{command} cold s": cold, f"{command} warm s": warm}
    show(rows)


if __name__ == "__main__":
    main()
