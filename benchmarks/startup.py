"""How soon the command answers and the head is ready, with kernels cached (warm) and not (cold)."""

import os
import tempfile
import time
from pathlib import Path
from unittest import mock

from measuring import MODELS, MOTEFUSE, figure, motefuse, process, python, show
from motefuse_deploy.local.mosquitto import Broker, loopback_broker
from motefuse_deploy.local.processes import running
from simulated_plant import plant_files


def ready_seconds(bundle: Path, broker: Broker) -> float:
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        with running(
            "head",
            [*MOTEFUSE, "run", bundle, "--broker", broker.url, "--state-dir", folder],
            Path(folder, "log"),
        ) as head:
            while "is connected" not in head.log.read_text():
                if head.process.poll() is not None:
                    raise head.failure()
                time.sleep(0.005)
            return time.perf_counter() - started


def main() -> None:
    numpy, numba, rows = python("import numpy", 9).seconds, python("import numba", 9).seconds, []
    with tempfile.TemporaryDirectory() as name, loopback_broker() as broker:
        earlier, later = plant_files(folder := Path(name), 1000, 3)
        for model in MODELS:
            bundle, row = folder / f"{model}.mfb", {"model": model}
            timings = {
                "train": lambda model=model, bundle=bundle: (
                    motefuse(
                        "train", earlier, "--label", "event", "--model", model, "-o", bundle, repeats=1
                    ).seconds
                ),
                "predict": lambda bundle=bundle: (
                    motefuse("predict", bundle, later, "-o", folder / "out.csv", repeats=1).seconds
                ),
                "run": lambda bundle=bundle: ready_seconds(bundle, broker),
            }
            for command, timing in timings.items():
                # Keep the compiled kernels in a cache outside the install, as the systemd unit does.
                with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(folder / f"{model}-{command}")):
                    row |= {f"{command} cold s": timing(), f"{command} warm s": min(timing(), timing())}
            rows.append(row)
    mistake = process(*MOTEFUSE, "train", "--lable", repeats=9, status=2).seconds
    show(
        [
            figure("s for `import numpy`", numpy),
            figure("times that for `--help`", motefuse("--help", repeats=9).seconds / numpy, most=3),
            figure("times that for a mistyped flag", mistake / numpy, most=3),
            figure("s for `import numba`", numba),
            figure(
                "times that for a warm head, slowest model",
                max(row["run warm s"] for row in rows) / numba,
                most=4,
            ),
        ]
    )
    show(rows)


if __name__ == "__main__":
    main()
