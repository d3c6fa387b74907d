"""Check how often the MCC on each task's later part lies within the range that `train` quotes."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

import motefuse_trainer as trainer
from measuring import figure, show
from motefuse_trainer.progress import discard
from tasks import Task, load_tasks


def measure(task: Task) -> tuple[float, float, float]:
    """Return the two ends of the quoted range, and the later MCC."""
    training = trainer.train(task.train, "event", ignore=task.ignore, on_note=discard)
    later = trainer.evaluate(training.bundle, task.test, "event", on_note=discard)
    held_out = training.held_out
    assert held_out is not None
    return held_out.mcc_low, held_out.mcc_high, later.mcc


def main() -> None:
    tasks = list(load_tasks().values())
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        results = list(pool.map(measure, [*tasks, *(task.reversed() for task in tasks)]))
    # Each is [2, tasks]: the splits as they are, and reversed.
    low, high, later = np.transpose(results).reshape(3, 2, -1)
    within, above = ((low <= later) & (later <= high)).sum(axis=1), (later > high).sum(axis=1)
    width = (high - low).mean(axis=1)
    show(
        [
            figure("tasks within the range", within[0], least=13, beside=f"{within[1]} reversed"),
            figure("tasks above it", above[0], beside=f"{above[1]} reversed"),
            figure("its mean width", width[0], most=0.45, beside=f"{width[1]:.3g} reversed"),
        ]
    )


if __name__ == "__main__":
    main()
