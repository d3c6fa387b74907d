"""How `train` grows with the log, and its time beside a command that trains a peer.

python benchmarks/training.py [LOG PEER_COMMAND...]
"""

import sys
import tempfile
from pathlib import Path

from measuring import Cost, process, show
from motefuse_trainer.logs.writing import write_csv
from motefuse_trainer.scenarios.water import water


def train(log: object, folder: str) -> Cost:
    flags = ("--label", "event", "-o", Path(folder, "site.mfb"))
    return process(sys.executable, "-m", "motefuse_deploy", "train", log, *flags, repeats=1)


def main(arguments: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if arguments:
            ours, peer = train(arguments[0], folder), process(*arguments[1:], repeats=1)
            show([{"motefuse s": ours.seconds, "peer s": peer.seconds, "ratio": ours.seconds / peer.seconds}])
            return
        rows = []
        for length in (1_000_000, 10_000_000):
            write_csv(water(rows=length, seed=length), Path(folder, "log.csv"))
            cost = train(Path(folder, "log.csv"), folder)
            rows.append({"rows": length, "seconds": cost.seconds, "MB": cost.megabytes})
        show(rows)


if __name__ == "__main__":
    main(sys.argv[1:])
