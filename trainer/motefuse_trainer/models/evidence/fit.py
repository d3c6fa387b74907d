"""Fitting an evidence network to a dataset, with labels or without."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace
from scipy.special import expit

from motefuse.alarm_policy import ESSENTIAL, Policy
from motefuse.arrays import Ints
from motefuse.codes import CERTAIN
from motefuse.evidence_rule import Evidence
from motefuse.models.evidence import SCORE_SHIFT
from motefuse.network import Network
from motefuse.rules import Rule
from motefuse_node.rule.evidence import BOUND, DECISIVE, NAT
from motefuse_node.rule.word import FLAG_BITS
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.fitting.features import channel_words
from motefuse_trainer.models.evidence import constants
from motefuse_trainer.models.evidence.false_alarms import (
    LEAST_COUNTED,
    USUAL_RATE,
    allowed_alarms,
    counted_level,
    extrapolated_level,
)
from motefuse_trainer.models.evidence.steps import with_steps
from motefuse_trainer.models.job import Fit, Job, Recipe
from motefuse_trainer.models.sigmoid import sigmoid_tables
from motefuse_trainer.progress import OnMessage

_CONFIRM_STEPS = 16  # within the hysteresis, after which that is an alarm too
_NOVELTY_STEP = NAT  # the least send step with no labels, where a calm log would allow any
_KEEN = 0.6  # with a rate to meet, the quick bounds shrink to this, so that the log has enough to count


def recipes(job: Job) -> list[Recipe]:
    return [Recipe("evidence", "tables and novelty", _fit, bool(job.goal.false_alarms_per_day))]


def _fit(job: Job) -> Fit:
    dataset, found, cost = job.dataset.thinned, job.evidence(), job.goal.miss_cost
    threshold = -np.log(cost) if cost else found.threshold
    return Fit(_network(dataset, with_steps(dataset, found.rules), found.bias, threshold))


def fit_unlabelled(job: Job, on_note: OnMessage) -> Network:
    """Alarm on one decisively new channel, or several nearly so, unless that breaks the false-alarm rate."""
    rules, level = calibrate(job, on_note, _total)
    return _network(job.dataset, rules, -level / NAT - constants.HYSTERESIS_NATS, 0.0)


def calibrate(
    job: Job, on_note: OnMessage, fuse: Callable[[Dataset, tuple[Rule, ...]], Ints]
) -> tuple[tuple[Rule, ...], float]:
    """Return rules of novelty, and the level past which their evidence, fused by `fuse`, is an alarm."""
    dataset, found, rate = job.dataset.thinned, job.evidence(), job.goal.false_alarms_per_day
    share = dataset.normal.sum() / job.dataset.normal.sum()
    allowed = share * allowed_alarms(job.dataset, rate or USUAL_RATE, on_note)
    rules, level = found.rules, constants.NOVELTY_NATS * NAT * (DECISIVE - BOUND - 1) / BOUND
    if rate and allowed >= LEAST_COUNTED:
        rules, level = tuple(map(_keener, rules)), 0
    rules = with_steps(dataset, rules, _NOVELTY_STEP)
    if allowed >= LEAST_COUNTED:
        level = max(level, counted_level(fuse(dataset, rules), found.ordinary, allowed))
    elif rate:
        level = max(level, extrapolated_level(fuse(dataset, rules), found.ordinary, allowed))
    return rules, level


def _keener(rule: Rule) -> Rule:
    own = rule.evidence or Evidence()
    (down, up), (_, swing) = (
        np.ceil(_KEEN * np.array([own.distance_bounds, own.swing_bounds])).astype(int).tolist()
    )
    return replace(rule, evidence=replace(own, distance_bounds=(down, up), swing_bounds=(0, swing)))


def _total(dataset: Dataset, rules: tuple[Rule, ...]) -> Ints:
    total = np.zeros(dataset.ticks, np.int32)
    for channel, rule in enumerate(rules):
        total += channel_words(dataset, channel, rule) >> FLAG_BITS
    return total


def _network(dataset: Dataset, rules: tuple[Rule, ...], bias: float, threshold: float) -> Network:
    tables, policy = sigmoid_tables(bias, NAT, SCORE_SHIFT), evidence_policy(dataset, rules, threshold)
    return Network(dataset.site, rules, "evidence", tables, policy, dataset.classes)


def evidence_policy(dataset: Dataset, rules: tuple[Rule, ...], threshold: float) -> Policy:
    """Alarm at the log-odds `threshold`, with some hysteresis."""
    slack = constants.HYSTERESIS_NATS if dataset.persistent else 0.0
    high = int(np.clip(round(expit(threshold + slack) * CERTAIN), 1, CERTAIN))
    low = min(high - 1, round(expit(threshold - slack) * CERTAIN))
    confirm_ticks = _CONFIRM_STEPS * (rules[0].evidence or Evidence()).stride if slack else 1
    # Any channel's novelty can raise an alarm by itself, so a `clear` needs every channel.
    return Policy(high=high, low=low, confirm_ticks=confirm_ticks, reliance=[ESSENTIAL] * len(rules))
