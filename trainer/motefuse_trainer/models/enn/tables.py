"""From boxes, in counts, to the head's integer tables."""

import numpy as np

from motefuse.arrays import Floats, Ints, Tables
from motefuse.models import enn
from motefuse.network import Classes
from motefuse_trainer.models.enn.boxes import Boxes
from motefuse_trainer.models.value_features import exp_table

_EXP_BITS = 6


def quantised(boxes: Boxes, classes: Classes, bounds: Floats) -> Tables:
    """`bounds` is `[channels, 2]`: the values beyond which the quiet classes are ruled out."""
    sharpness = 2.0 ** (_EXP_BITS + enn.SHARPNESS_BITS - enn.DISTANCE_BITS) / boxes.temperature
    return {
        "centres": _positions(np.nan_to_num(boxes.centres)),
        "half_widths": _positions(np.nan_to_num(boxes.half_widths)).clip(1, None),
        "bounds": _positions(bounds),
        "standing": _standing(boxes, classes),
        "sharpness": np.array([max(1, round(sharpness))], np.int32),
        "exp": exp_table(_EXP_BITS),
    }


def reading_bounds(boxes: Boxes, classes: Classes, quiet_range: Floats | None = None) -> Floats:
    """`quiet_range` is `[channels, 2]`: how far normal readings have been seen to go, with room for drift."""
    standing = _standing(boxes, classes)
    return np.stack([side * _bound(boxes, standing, quiet_range, side) for side in (-1, 1)], axis=1)


def _standing(boxes: Boxes, classes: Classes) -> Ints:
    standing = np.isin(np.arange(len(classes.names)), classes.alarms).astype(np.int32)
    standing[np.isnan(boxes.centres[:, 0, 0])] = -1
    return standing


def _positions(counts: Floats) -> Ints:
    return (
        np.round(counts * (1 << enn.POSITION_BITS))
        .clip(-enn.POSITION_LIMIT, enn.POSITION_LIMIT)
        .astype(np.int32)
    )


def _bound(boxes: Boxes, standing: Ints, quiet_range: Floats | None, side: int) -> Floats:
    """Return the value on one side of each channel beyond which the quiet classes are ruled out.

    It is close if an alarm box reaches past every quiet box on that side. If the alarm boxes lie only on the
    other side, it is as far past normal readings as all the boxes are wide. On a channel that does not set
    the alarms apart it is infinite, and the guard alone watches the level.
    """

    def reach(kind: int, towards: int) -> Floats:
        edges = (towards * boxes.centres + boxes.half_widths)[standing == kind]
        return np.asarray(edges.max(axis=(0, 1), initial=-np.inf))

    quiet, alarm = reach(0, side), reach(1, side)
    bound = np.maximum((quiet + alarm) / 2, quiet + (quiet + reach(0, -side)) / 4)
    if quiet_range is not None:
        bound = np.maximum(bound, side * quiet_range[:, (side + 1) // 2])
    far = np.full_like(bound, np.inf)
    if quiet_range is not None:
        normal, opposite = side * quiet_range[:, (side + 1) // 2], -side * quiet_range[:, (1 - side) // 2]
        span = quiet + reach(1, -side)
        far = np.where(
            reach(1, -side) > np.maximum(opposite, reach(0, -side)), np.maximum(quiet, normal) + span, np.inf
        )
    return np.where(alarm > quiet, bound, far)
