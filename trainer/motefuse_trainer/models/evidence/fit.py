"""Fitting an evidence network to a dataset, with labels or without."""

import numpy as np
from scipy.special import expit

from motefuse.alarm_policy import Policy
from motefuse.arrays import Floats
from motefuse.codes import CERTAIN
from motefuse.models.evidence import SCORE_SHIFT
from motefuse.network import Network
from motefuse.rules import Rule
from motefuse_node.evidence import BOUND, DECISIVE, NAT
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.models.bits.reliance import reliance
from motefuse_trainer.models.evidence import constants
from motefuse_trainer.models.evidence.steps import with_steps
from motefuse_trainer.models.job import Fit, Job, Recipe
from motefuse_trainer.models.sigmoid import sigmoid_tables
from motefuse_trainer.progress import OnMessage


def recipes(job: Job) -> list[Recipe]:
    return [Recipe("evidence", "tables and novelty", _fit, bool(job.goal.false_alarms_per_day))]


def _fit(job: Job) -> Fit:
    dataset, found = job.dataset.thinned, job.evidence()
    threshold = -np.log(job.goal.miss_cost) if job.goal.miss_cost else found.threshold
    return Fit(_network(dataset, with_steps(dataset, found.rules), found.bias, threshold, found.influences))


def fit_unlabelled(job: Job, on_note: OnMessage) -> Network:
    dataset = job.dataset.thinned
    rules = with_steps(dataset, job.evidence().rules)
    needed = constants.NOVELTY_NATS * (DECISIVE - BOUND - 0.5) / BOUND
    return _network(dataset, rules, -needed, 0.0, np.full(len(rules), needed))


def _network(
    dataset: Dataset, rules: tuple[Rule, ...], bias: float, threshold: float, influences: Floats
) -> Network:
    high = int(np.clip(round(expit(threshold) * CERTAIN), 1, CERTAIN))
    policy = Policy(high=high, low=high - 1, reliance=reliance(dataset.site, influences, threshold - bias))
    tables = sigmoid_tables(bias, NAT, SCORE_SHIFT)
    return Network(dataset.site, rules, "evidence", tables, policy, dataset.classes)
