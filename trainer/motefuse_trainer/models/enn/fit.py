"""Fitting an extension network to a dataset, to the site's intervals, or to both."""

from functools import cache

import numpy as np
from msgspec.structs import replace

from motefuse.arrays import Floats, Ints, Longs
from motefuse.errors import MotefuseError
from motefuse.models.enn import ExtensionNetwork
from motefuse.network import Classes, Network
from motefuse.rules import given_checks
from motefuse.site.schema import Site
from motefuse_node.rule.evidence import NAT
from motefuse_node.rule.word import FLAG_BITS, KNOWN
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.logs.columns.label_column import label_name
from motefuse_trainer.logs.log import UNLABELLED
from motefuse_trainer.models.class_correlation import class_correlation
from motefuse_trainer.models.enn.boxes import FOR_GIVEN_BOXES, FOR_LOGS, FOR_TRIALS, Boxes, fit_boxes, refine
from motefuse_trainer.models.enn.tables import quantised, reading_bounds
from motefuse_trainer.models.job import Fit, Job, Recipe
from motefuse_trainer.models.sent_evidence import sends_evidence, sent_evidence
from motefuse_trainer.models.value_features import STEP_SHARES, all_words, value_policy

_MOST_SAMPLES, _LEAST_CLASS_SAMPLES = 3000, 200
_EVIDENCE_RATE = 0.003  # shared between the channels, as their moves add up
_STEP_TOLERANCES = (0.01, 0.05)  # the MCC that a send step may cost, and the MCC if none meets that
_UNTRAINED_STEP = 0.1  # of a channel's narrowest half-width


def recipes(job: Job) -> list[Recipe]:
    if sends_evidence(job.dataset):
        tune_threshold = bool(job.goal.miss_cost or job.goal.false_alarms_per_day)
        return [Recipe("enn", "boxes on evidence", _fit_to_evidence, tune_threshold)]
    return [Recipe("enn", "boxes", _fit_to_readings)]


def _fit_to_evidence(job: Job) -> Fit:
    """The boxes start out where the nearer one is the answer that the sum of the evidence would give.

    Boxes around each class's own evidence do worse, as it is tidier on the log that it was fitted to.
    """
    dataset, sent = job.dataset.thinned, sent_evidence(job)
    random = np.random.default_rng([job.options.seed, 0])
    channels, rows = len(sent.rules), _sample_rows(dataset)
    # On each channel the two boxes meet at an equal share of the margin, so a dead one changes it little.
    sides = np.where(np.isin(np.arange(2), dataset.classes.alarms), 1, -1)[:, None, None]
    half_widths = np.full((2, 1, channels), sent.margin)
    start = Boxes(sent.margin / channels + sides * half_widths, half_widths, 2 * NAT / sent.margin)
    orders = (random.permutation(len(rows)) for _ in range(FOR_LOGS.epochs))
    samples, rate = _values(sent.words[rows]), _EVIDENCE_RATE / channels
    boxes = refine(start, samples, dataset.labels[rows], orders, rate, FOR_LOGS.decay)
    # One channel with the whole margin rules out normal, so that the quiet ones cannot outvote its novelty.
    tables = quantised(boxes, dataset.classes, np.tile([-np.inf, sent.margin], (channels, 1)))
    return Fit(Network(dataset.site, sent.rules, "enn", tables, sent.policy, dataset.classes))


def _fit_to_readings(job: Job) -> Fit:
    dataset, values = job.dataset.thinned, job.value_features()
    random = np.random.default_rng([job.options.seed, 0])
    features, rows = _values(all_words(dataset, values.rules)), _sample_rows(dataset)
    start = given_boxes(dataset.site, dataset.classes)
    hyperparameters = FOR_GIVEN_BOXES if start else FOR_LOGS if dataset.persistent else FOR_TRIALS
    boxes = fit_boxes(
        features[rows], dataset.labels[rows], len(dataset.classes.names), hyperparameters, random, start
    )
    bounds = reading_bounds(boxes, dataset.classes, _quiet_range(features[dataset.normal]))
    tables = quantised(boxes, dataset.classes, bounds)

    model = ExtensionNetwork(tables, len(values.rules), len(dataset.classes.names))

    @cache
    def score(share: float) -> float:
        sent = all_words(dataset, values.stepped(share))[rows]
        return class_correlation(dataset.labels[rows], model.infer(sent[:, None], {})[:, 0].argmax(axis=1))

    # Use the largest send step whose MCC is close to that of sending every change. If there is none at either
    # tolerance, send every change.
    shares = STEP_SHARES if job.dataset.persistent else ()
    cheap = (share for lost in _STEP_TOLERANCES for share in shares if score(share) >= score(0) - lost)
    rules = values.stepped(next(cheap, 0))
    policy = value_policy(dataset.site, rules)
    return Fit(Network(dataset.site, rules, "enn", tables, policy, dataset.classes))


def _values(words: Ints) -> Floats:
    return np.where(words & KNOWN, words >> FLAG_BITS, np.nan)


def _sample_rows(dataset: Dataset) -> Longs:
    """Evenly spaced ticks of each class, in proportion, but with enough of a rare one to place its box."""
    labelled = int(np.count_nonzero(dataset.labels != UNLABELLED))
    rows = []
    for label in range(len(dataset.classes.names)):
        own = np.flatnonzero(dataset.labels == label)
        wanted = min(len(own), max(_LEAST_CLASS_SAMPLES, len(own) * _MOST_SAMPLES // labelled))
        rows.append(own[np.linspace(0, len(own) - 1, wanted).astype(int)])
    return np.concatenate(rows)


def _quiet_range(features: Floats) -> Floats:
    """Return each channel's range in normal time, without outliers, and widened by half on each side."""
    ranges = np.tile([-np.inf, np.inf], (features.shape[1], 1))
    for own, column in zip(ranges, features.T, strict=True):
        if (known := column[~np.isnan(column)]).size:
            low, high = np.quantile(known, [0.002, 0.998])
            own[:] = low - (high - low) / 2, high + (high - low) / 2
    return ranges


def given_boxes(site: Site, classes: Classes) -> Boxes | None:
    """The site's intervals in counts, with NaN where it gives none."""
    intervals = {label_name(name).casefold(): one.intervals for name, one in site.classes.items()}
    if not any(intervals.values()):
        return None
    edges = (
        np.array(
            [
                [
                    intervals.get(name.casefold(), {}).get(channel, (np.nan, np.nan))
                    for channel in site.channels
                ]
                for name in classes.names
            ]
        )[:, None]
        / np.array([channel.resolution for channel in site.channels.values()])[:, None]
    )
    return Boxes(edges.mean(axis=3), np.maximum(np.diff(edges)[..., 0] / 2, 0.5))


def from_intervals(site: Site, classes: Classes) -> Network:
    """With no log there is nothing to fit a guard or a flat time to, so only the user's own checks apply."""
    boxes = given_boxes(site, classes)
    if boxes is None or np.isnan(boxes.centres).any():
        raise MotefuseError("With no log, every class in the site file needs an interval for every channel.")
    steps = (boxes.half_widths.min(axis=(0, 1)) * _UNTRAINED_STEP).astype(int).tolist()
    rules = tuple(
        replace(given_checks(channel, site.period_seconds), sends_value=True, step=step)
        for channel, step in zip(site.channels.values(), steps, strict=True)
    )
    tables = quantised(boxes, classes, reading_bounds(boxes, classes))
    return Network(site, rules, "enn", tables, value_policy(site, rules), classes)
