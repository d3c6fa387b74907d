"""Try other values of the evidence's constants, choosing among them with each source left out in turn."""

import functools
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import fmean
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

from measuring import show
from motefuse.codes import ALARM
from motefuse.models.training_options import TrainingOptions
from motefuse_trainer import LogOptions
from motefuse_trainer.dataset.classes import find_classes
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.dataset.infer_site import infer_site
from motefuse_trainer.logs.reading import read_logs
from motefuse_trainer.models.evidence import constants, fit
from motefuse_trainer.models.job import Job
from motefuse_trainer.replay.network import replay
from tasks import Task, load_tasks, source_of

OTHER_VALUES = {
    "PENALTY": (1, 4),
    "POOLING": (0, 1.4),
    "DRIFT": (0, 2),
    "LEVEL_MARGIN": (1.5, 6),
    "NOVELTY_NATS": (3, 12),
    "THRESHOLD_SHARE": (0.2, 0.5),
    "MOST_ALARMED": (0.05, 0.2),
}


def datasets(task: Task) -> tuple[Dataset, Dataset]:
    options = LogOptions(label="event", ignore=tuple(task.ignore))
    earlier, later = (read_logs(paths, options) for paths in (task.train, task.test))
    site = infer_site(earlier).with_default_times()
    classes = find_classes(earlier, (), site)
    return Dataset.of(earlier, site, classes), Dataset.of(later, site, classes)


def mcc(earlier: Dataset, later: Dataset) -> float:
    job = Job(earlier, TrainingOptions())
    network = fit.recipes(job)[0].fit(job).network
    alarm = np.concatenate(
        [replay(network, later.counts[:, part]).decisions == ALARM for part in later.recordings]
    )
    labelled = later.event | later.normal
    alarm, event = alarm[labelled], later.event[labelled]
    return float(np.corrcoef(alarm, event)[0, 1]) if 0 < alarm.mean() < 1 else 0.0


@functools.cache
def splits() -> list[tuple[tuple[Dataset, Dataset], ...]]:
    return [(datasets(task), datasets(task.reversed())) for task in load_tasks().values()]


def scores(changes: dict[str, float]) -> np.ndarray:
    """`[tasks, 2]`: each task's MCC with these constants changed, and that with its split reversed."""
    with threadpool_limits(1, "blas"), mock.patch.dict(vars(constants), changes):
        return np.array([[mcc(*split) for split in both] for both in splits()])


def main() -> None:
    tasks = load_tasks()
    sources = np.array([source_of(name) for name in tasks])
    changes = [{name: value} for name, others in OTHER_VALUES.items() for value in others]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        own, *changed = pool.map(scores, [{}, *changes])
    rows = []
    for name, others in OTHER_VALUES.items():
        value = getattr(constants, name)
        tried = [own, *(one for change, one in zip(changes, changed, strict=True) if name in change)]
        every = np.array(tried)
        chosen = [every[:, sources != source, 0].mean(axis=1).argmax() for source in sources]
        left_out = every[chosen, np.arange(len(tasks))].mean(axis=0)
        rows.append(
            {
                "constant": name,
                "values, its own first": ", ".join(f"{one:g}" for one in (value, *others)),
                "mean MCC": ", ".join(f"{fmean(one[:, 0]):.3f}" for one in tried),
                "reversed": ", ".join(f"{fmean(one[:, 1]):.3f}" for one in tried),
                "chosen without the source": left_out[0],
                "that, reversed": left_out[1],
            }
        )
    show(rows)


if __name__ == "__main__":
    main()
