"""From a log's label words to a network's classes."""

import shlex
from collections.abc import Sequence

import numpy as np

from motefuse.arrays import Ints
from motefuse.errors import MotefuseError, suggest
from motefuse.network import Classes
from motefuse.words import OFF
from motefuse_trainer.logs.label_column import label_name
from motefuse_trainer.logs.log import NORMAL_LABELS, UNLABELLED, Log
from motefuse_trainer.timeline import Timeline
from motefuse_trainer.windows import trailing_max

MAX_CLASSES = 32


def find_classes(logs: Sequence[Log], alarms: Sequence[str] = ()) -> Classes:
    """Unless `alarms` names them, every class is an alarm but those such as 0 or `normal`."""
    names = sorted({name for log in logs if log.labels for name in log.labels.names})
    if len(names) < 2:
        found = f"has one class, {names[0]!r}" if names else "is empty"
        raise MotefuseError(f"The label {found}. Training needs both normal rows and events.")
    if len(names) > MAX_CLASSES:
        raise MotefuseError(
            f"The label has {len(names):,} different values, and the limit is {MAX_CLASSES} classes. "
            "Is it the right column?"
        )
    raising = {label_name(alarm) for alarm in alarms} or set(names) - NORMAL_LABELS
    if strange := raising - set(names):
        raise MotefuseError(f"The label has no class {min(strange)!r}. {suggest(min(strange), names)}")
    if len(raising) in (0, len(names)):
        raise MotefuseError(
            f"The label's classes are {', '.join(map(repr, names))}. Say which are alarms, but not all of "
            f"them, as in --alarm {shlex.quote(names[-1])}."
        )
    names.sort(key=lambda name: name in raising)
    return Classes(tuple(names), tuple(range(len(names) - len(raising), len(names))))


def row_classes(log: Log, classes: Classes) -> Ints:
    """A log with no labels is taken to be normal."""
    if log.labels is None:
        return np.zeros(len(log.times), np.int32)
    positions = [_class_of(name, classes, log) for name in log.labels.names]
    return np.array([*positions, UNLABELLED], np.int32)[log.labels.codes]


def _class_of(name: str, classes: Classes, log: Log) -> int:
    """A label that training never saw is understood where it can only mean normal, or only an alarm."""
    if name in classes.names:
        return classes.names.index(name)
    quiet = [known for position, known in enumerate(classes.names) if position not in classes.alarms]
    if name in NORMAL_LABELS:
        return classes.names.index(quiet[0])
    assert log.labels is not None
    if NORMAL_LABELS.issuperset(quiet) and not NORMAL_LABELS.isdisjoint(log.labels.names):
        return classes.alarms[-1]
    raise MotefuseError(
        f"{log.name} has the label {name!r}, which the bundle was not trained on. "
        f"{suggest(name, classes.names)}"
    )


def tick_classes(log: Log, timeline: Timeline, classes: Classes, horizon_ticks: int) -> Ints:
    """A row's class holds until the next row, except through an outage. It is read a horizon ahead."""
    lengths = np.diff(timeline.row_ticks, append=timeline.ticks)
    labels = np.repeat(row_classes(log, classes), lengths)
    labels[(timeline.counts == OFF).all(axis=0)] = UNLABELLED
    if not horizon_ticks:
        return labels
    ahead = np.full_like(labels, UNLABELLED)
    # An outage is shortened on a timeline, so nothing is predicted across one.
    unbroken = ~trailing_max(labels == UNLABELLED, horizon_ticks + 1)[horizon_ticks:]
    ahead[: len(unbroken)][unbroken] = labels[horizon_ticks:][unbroken]
    return ahead
