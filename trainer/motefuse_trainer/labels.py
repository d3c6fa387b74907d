"""From a log's label words to a network's classes."""

from collections.abc import Sequence

import numpy as np

from motefuse.arrays import Ints
from motefuse.errors import MotefuseError
from motefuse.network import Classes
from motefuse.words import OFF
from motefuse_trainer.logs.log import Log
from motefuse_trainer.timeline import Timeline

UNLABELLED = -1


def find_classes(logs: Sequence[Log]) -> Classes:
    names = sorted({name for log in logs if log.labels for name in log.labels.names})
    if len(names) < 2:
        found = f"is {names[0]!r} in every row" if names else "is empty"
        raise MotefuseError(f"The label {found}. Training needs both normal rows and events.")
    if names != ["0", "1"]:
        raise MotefuseError(f"The label must be 0 or 1, but it has {', '.join(names[:6])}.")
    return Classes(tuple(names), (1,))


def row_classes(log: Log, classes: Classes) -> Ints:
    if log.labels is None:
        return np.full(len(log.times), UNLABELLED, np.int32)
    if strange := set(log.labels.names) - set(classes.names):
        raise MotefuseError(
            f"{log.name} has the label {min(strange)!r}, which the bundle was not trained on."
        )
    return np.array([*map(classes.names.index, log.labels.names), UNLABELLED], np.int32)[log.labels.codes]


def tick_classes(log: Log, timeline: Timeline, classes: Classes) -> Ints:
    """A row's class holds until the next row, except through an outage."""
    lengths = np.diff(timeline.row_ticks, append=timeline.ticks)
    labels = np.repeat(row_classes(log, classes), lengths)
    labels[(timeline.counts == OFF).all(axis=0)] = UNLABELLED
    return labels
