"""Learning boxes from samples in counts. NaN is a missing value."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import log_softmax

from motefuse.arrays import Floats, Ints, Longs
from motefuse.jit import kernel
from motefuse.models.enn import DISTANCE_BITS, FARTHEST
from motefuse_trainer.models.class_correlation import class_correlation

_FARTHEST = FARTHEST >> DISTANCE_BITS
_QUANTILES = (0.1, 0.9)
_CLIP = 3.0  # half-widths, so that an outlier cannot drag a box away
_MOST_BOXES = 3
_LEAST_BOX_SAMPLES = 8
_FOLDS = 3
_BLOCKS = 5 * _FOLDS
_TEMPERATURES = np.geomspace(0.07, 30, 24)


class Hyperparameters(NamedTuple):
    least_share: float  # the narrowest box, as a share of the channel's spread over all classes
    rate: float
    decay: float
    epochs: int


FOR_TRIALS = Hyperparameters(0.15, 0.05, 0.85, 20)
FOR_LOGS = Hyperparameters(
    0.35, 0.02, 0.85, 20
)  # neighbouring rows are correlated, so boxes are wider and learn more slowly
FOR_GIVEN_BOXES = Hyperparameters(
    0.15, 0.1, 1.0, 300
)  # a user's intervals start further from the data, so they need more epochs


@dataclass(frozen=True, eq=False)
class Boxes:
    centres: Floats  # [classes, boxes, channels]; NaN for a class that has none
    half_widths: Floats
    temperature: float = 0.5  # of the softmax of minus the distances

    def distances(self, samples: Floats) -> Floats:
        """Return the distance to each class's nearest box, `[samples, classes]`."""
        distances = np.empty((len(samples), *self.centres.shape[:2]))
        _measure(samples, self.centres, self.half_widths, distances)
        return np.asarray(distances.min(axis=2))

    def classify(self, samples: Floats) -> Longs:
        return np.asarray(self.distances(samples).argmin(axis=1))


def fit_boxes(
    samples: Floats,
    labels: Ints,
    classes: int,
    hyperparameters: Hyperparameters,
    random: np.random.Generator,
    start: Boxes | None = None,
) -> Boxes:
    """The number of boxes and the temperature are chosen on held-out blocks."""
    spread = np.nan_to_num(np.diff(_quantiles(samples), axis=0)[0] / 2)
    least = np.maximum(0.5, hyperparameters.least_share * spread)

    def learn(rows: Longs, count: int) -> Boxes:
        boxes = _first_boxes(
            samples[rows], labels[rows], classes, count, least, np.maximum(spread, least), random
        )
        if start is not None:
            given = ~np.isnan(start.centres)
            boxes = Boxes(
                np.where(given, start.centres, boxes.centres),
                np.where(given, start.half_widths, boxes.half_widths),
            )
        orders = (random.permutation(rows) for _ in range(hyperparameters.epochs))
        return refine(boxes, samples, labels, orders, hyperparameters.rate, hyperparameters.decay)

    folds = np.empty(len(labels), np.int64)
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        folds[own] = np.arange(len(own)) * min(_BLOCKS, len(own)) // len(own) % _FOLDS
    counts = range(1, 2 if start else _MOST_BOXES + 1)
    held_out = np.empty((len(counts), len(labels), classes))
    for option, count in enumerate(counts):
        for fold in range(_FOLDS):
            held_out[option, folds == fold] = learn(np.flatnonzero(folds != fold), count).distances(
                samples[folds == fold]
            )
    errors = (held_out.argmin(axis=2) != labels).astype(float)
    excess = errors - errors[errors.sum(axis=1).argmin()]
    # Neighbouring rows of a log err together, so a gain must also be a real share of the errors.
    noise = np.maximum(1.5 * excess.std(axis=1) * np.sqrt(len(labels)), 0.15 * errors.sum(axis=1))
    option = int(np.argmax(excess.sum(axis=1) <= noise))
    boxes = learn(np.arange(len(labels)), counts[option])
    return Boxes(boxes.centres, boxes.half_widths, _temperature(held_out[option], labels))


def refine(
    boxes: Boxes, samples: Floats, labels: Ints, orders: Iterable[Longs], rate: float, decay: float
) -> Boxes:
    """For each sample that is wrong, draw its class's nearest box towards it and push the winner away.

    Each of `orders` is one epoch's rows. The boxes of the epoch with the best MCC are kept.
    """
    centres, best, best_score = boxes.centres.copy(), boxes, -np.inf
    for epoch, order in enumerate(orders):
        current = Boxes(centres.copy(), boxes.half_widths, boxes.temperature)
        found = current.classify(samples[order])
        if np.array_equal(found, labels[order]):
            return current
        if (score := class_correlation(labels[order], found)) > best_score:
            best, best_score = current, score
        _correct(samples, labels, order, centres, boxes.half_widths, rate * decay**epoch)
    return best


def _quantiles(samples: Floats) -> Floats:
    """Return each channel's lower and upper quantile, or NaN where it has no value."""
    if not len(samples):
        return np.full((2, samples.shape[1]), np.nan)
    places = np.outer(_QUANTILES, np.maximum(np.count_nonzero(~np.isnan(samples), axis=0) - 1, 0))
    return np.take_along_axis(np.sort(samples, axis=0), np.rint(places).astype(np.int64), axis=0)


def _first_boxes(
    samples: Floats,
    labels: Ints,
    classes: int,
    count: int,
    least: Floats,
    spread: Floats,
    random: np.random.Generator,
) -> Boxes:
    edges = np.full((classes, count, 2, samples.shape[1]), np.nan)
    middle = np.nan_to_num(_quantiles(samples).mean(axis=0))
    for label in np.unique(labels):
        own = samples[labels == label]
        whole = _quantiles(own)
        edges[label] = np.where(np.isnan(whole), middle + np.outer([-1, 1], spread), whole)
        if count > 1 and len(own) >= count * _LEAST_BOX_SAMPLES:
            scaled = np.nan_to_num((own - middle) / spread).clip(-_CLIP, _CLIP)
            # An empty cluster warns, and keeps the class's box.
            with warnings.catch_warnings(action="ignore"):
                modes = scipy.cluster.vq.kmeans2(scaled, count, minit="++", rng=random)[1]
            for mode in np.flatnonzero(np.bincount(modes) >= _LEAST_BOX_SAMPLES):
                part = _quantiles(own[modes == mode])
                edges[label, mode] = np.where(np.isnan(part), edges[label, mode], part)
    # A few rows say little about a class's spread, so its box is made wider.
    rows = np.bincount(labels, minlength=classes)[:, None, None]
    floor = np.maximum(least, spread / np.maximum(rows, 1))
    return Boxes(edges.mean(axis=2), np.fmax(np.diff(edges, axis=2)[:, :, 0] / 2, floor))


def _temperature(distances: Floats, labels: Ints) -> float:
    """Return the softmax temperature with the least log loss. Losses are capped to limit outliers."""
    rows = np.arange(0, len(labels), len(labels) // 1000 + 1)
    logs = log_softmax(-np.minimum(distances[rows], 1e6) / _TEMPERATURES[:, None, None], axis=2)
    return float(
        _TEMPERATURES[np.maximum(logs[:, np.arange(len(rows)), labels[rows]], -7).sum(axis=1).argmax()]
    )


@kernel
def _measure(samples: Floats, centres: Floats, half_widths: Floats, distances: Floats) -> None:
    classes, boxes, channels = centres.shape
    for row in range(len(samples)):
        for label in range(classes):
            for box in range(boxes):
                total = np.inf if np.isnan(centres[label, box, 0]) else 0.0
                for channel in range(channels):
                    term = (
                        abs(samples[row, channel] - centres[label, box, channel])
                        / half_widths[label, box, channel]
                    )
                    if not np.isnan(term):
                        total += min(term, _FARTHEST)
                distances[row, label, box] = total


@kernel
def _correct(
    samples: Floats, labels: Ints, order: Longs, centres: Floats, half_widths: Floats, rate: float
) -> None:
    distances = np.empty((1, centres.shape[0], centres.shape[1]))
    for row in order:
        _measure(samples[row : row + 1], centres, half_widths, distances)
        winner, winning_box = divmod(int(distances.argmin()), centres.shape[1])
        if winner == labels[row]:
            continue
        # The paper prints the winner's update with a plus sign, which would draw it closer too.
        for label, box, sign in (
            (np.int64(labels[row]), distances[0, labels[row]].argmin(), 1),
            (winner, winning_box, -1),
        ):
            for channel in range(samples.shape[1]):
                away, reach = (
                    samples[row, channel] - centres[label, box, channel],
                    _CLIP * half_widths[label, box, channel],
                )
                if not np.isnan(away):
                    centres[label, box, channel] += sign * rate * max(-reach, min(reach, away))
