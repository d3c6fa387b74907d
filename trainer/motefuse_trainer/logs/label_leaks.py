"""Spotting a channel that is the label under another name."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from motefuse.arrays import Floats
from motefuse.site.schema import Site
from motefuse_trainer.logs.log import Labels, Log
from motefuse_trainer.logs.table import normalize_name
from motefuse_trainer.progress import Say

_SPARE_STATES = 4  # beyond the number of classes; a channel with more is measuring something
_LABEL_NAMES = {"event", "label", "class", "anomaly", "isanomaly", "isevent", "groundtruth"}
_AGREEMENT = 0.95
_MAX_ROWS = 100_000


def leak_notes(logs: Sequence[Log]) -> list[str]:
    leaking = [
        [name for name, series in log.channels.items() if _predicts_label(series.readings, log.labels)]
        for log in logs
        if log.labels and len(log.labels.names) > 1
    ]
    return [
        f"{name!r} gives the label away: its state alone tells it. If it is not a sensor that the network "
        "will have, leave it out with --ignore."
        for name in (leaking[0] if leaking else [])
        if all(name in names for names in leaking)
    ]


def drop_label_columns(logs: Sequence[Log], site: Site, say: Say) -> list[Log]:
    """With no label named, a column that is plainly one is still no sensor, unless the site lists it."""
    labels = {
        name
        for log in logs
        for name in log.channels
        if normalize_name(name) in _LABEL_NAMES and name not in site.channels
    }
    for name in sorted(labels):
        say(
            f"Left out {name!r}, which looks like a label. To learn from it, add --label {shlex.quote(name)}."
        )
    return [
        replace(log, channels={n: s for n, s in log.channels.items() if n not in labels} or log.channels)
        for log in logs
    ]


def _predicts_label(readings: Floats, labels: Labels) -> bool:
    every = len(readings) // _MAX_ROWS + 1
    readings, codes = readings[::every], labels.codes[::every]
    both = ~np.isnan(readings) & (codes >= 0)
    states, members = np.unique(readings[both], return_inverse=True)
    if not 1 < len(states) <= len(labels.names) + _SPARE_STATES or (states % 1).any():
        return False
    inside = np.zeros((len(states), len(labels.names)))
    np.add.at(inside, (members, codes[both]), 1)
    outside = inside.sum(axis=1, keepdims=True) - inside
    # For each class, the share of its rows and of all other rows that the state tells right.
    says = inside > outside
    right = np.minimum(
        (inside * says).sum(axis=0) / np.maximum(inside.sum(axis=0), 1),
        (outside * ~says).sum(axis=0) / np.maximum(outside.sum(axis=0), 1),
    )
    return bool(right.max() >= _AGREEMENT)
