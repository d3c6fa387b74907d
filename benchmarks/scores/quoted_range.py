"""Check how often the MCC on each task's later part lies within the range that `train` quotes.

PYTHONPATH=benchmarks python benchmarks/scores/quoted_range.py
"""

import numpy as np

import motefuse_trainer as trainer
from measuring import figure, show
from motefuse_trainer.progress import discard
from tasks import Task, load_tasks


def measure(task: Task) -> tuple[float, float, float, float]:
    """Return the held-out MCC, the two ends of its range, and the later MCC."""
    training = trainer.train(task.train, "event", ignore=task.ignore, on_note=discard)
    later = trainer.evaluate(training.bundle, task.test, "event", on_note=discard)
    held_out = training.held_out
    assert held_out is not None
    return held_out.mcc, held_out.mcc_low, held_out.mcc_high, later.mcc


def coverage_and_width(results: list[tuple[float, float, float, float]]) -> tuple[int, float]:
    _, low, high, later = np.transpose(results)
    return int(((low <= later) & (later <= high)).sum()), float((high - low).mean())


def main() -> None:
    tasks = load_tasks()
    results = [measure(task) for task in tasks.values()]
    show(
        [
            {"task": name, "held-out MCC": held_out, "from": low, "to": high, "later MCC": later}
            | {"within": "yes" if low <= later <= high else "no"}
            for name, (held_out, low, high, later) in zip(tasks, results, strict=True)
        ]
    )
    within, width = coverage_and_width(results)
    within_reversed, width_reversed = coverage_and_width([measure(one.reversed()) for one in tasks.values()])
    show(
        [
            figure("tasks within the range", within, least=13),
            figure("mean width", width, most=0.45),
            figure("tasks within the range, splits reversed", within_reversed),
            figure("mean width, splits reversed", width_reversed),
        ]
    )


if __name__ == "__main__":
    main()
