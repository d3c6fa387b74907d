"""Fitting a logistic network to a dataset."""

from functools import partial

import numpy as np
from scipy.special import expit, logit

from motefuse.alarm_policy import Policy
from motefuse.arrays import Floats, Tables
from motefuse.codes import CERTAIN
from motefuse.models.bits import WEIGHT_LIMIT
from motefuse.models.logistic import SCORE_SHIFT
from motefuse.network import Network
from motefuse.rules import Rule
from motefuse_trainer.models.bits.evidence_bits import EvidenceBits, agreement_above, evidence_recipes
from motefuse_trainer.models.bits.reliance import reliance
from motefuse_trainer.models.bits.samples import Samples
from motefuse_trainer.models.bits.search import common_rate_cuts, own_best_cuts, sweep
from motefuse_trainer.models.bits.sensor import Cut
from motefuse_trainer.models.job import Fit, Job, Recipe
from motefuse_trainer.models.logistic.fusion import (
    CountLogistic,
    LogisticFusion,
    Penalty,
    distinct_columns,
    solve,
)
from motefuse_trainer.models.sigmoid import sigmoid_tables

_SCORES_PER_NAT = 2048
_STRENGTH = 1e-3
_COUNT_STRENGTH = 1e-6  # with only two weights, the penalty just has to keep them finite
# For bits of evidence:
_OWN_STRENGTH = 0.1  # the penalty on a channel's own weight, against a loss in which all events weigh 1
_SHARED_SCALE = 10
_LEAST_WEIGHT = 0.25  # nats, so that the head's table can tell each bit from none
_DECIMALS = 1  # scores that round alike are not told apart, for the same reason

_SWEEPS = 3
_LEAST_COUNTED_CHANNELS = 3
_PENALTIES: tuple[Penalty, ...] = ("L2", "L1")


def recipes(job: Job) -> list[Recipe]:
    if job.dataset.persistent:
        return evidence_recipes(job, "logistic", _fit_to_evidence)
    by_channel = [
        Recipe(
            "logistic",
            f"a weight a channel, {sweeps} sweeps, {penalty}",
            partial(_fit_channels, sweeps=sweeps, penalty=penalty),
        )
        for sweeps in (0, _SWEEPS)
        for penalty in _PENALTIES
    ]
    if len(job.dataset.counts) < _LEAST_COUNTED_CHANNELS:
        return by_channel
    by_count = [
        Recipe("logistic", f"counts, {each}", partial(_fit_counts, penalty=each)) for each in _PENALTIES
    ]
    return by_count + by_channel


def _fit_to_evidence(job: Job, found: EvidenceBits) -> Fit:
    """Fit the weights to the probabilities of the sum of evidence, and the threshold to its alarms."""
    masses = job.dataset.thinned.weights
    first, members = distinct_columns(found.bits)
    event, mass = (np.bincount(members, each).astype(float) for each in (masses * found.probability, masses))
    # A weight that all votes share is nearly free, so a channel gets its own only where that clearly helps.
    inputs = np.vstack([_SHARED_SCALE * found.votes @ found.bits[:, first], found.bits[:, first]])
    fitted, bias = solve(inputs, mass - event, event, "L2", _OWN_STRENGTH * event.sum())
    weights = np.maximum(fitted[1:] + _SHARED_SCALE * fitted[0] * found.votes, _LEAST_WEIGHT)
    scores = weights @ inputs[1:]
    levels = np.unique(np.append(scores, [0, weights.min()]).round(_DECIMALS))
    cuts = (levels[:-1] + levels[1:]) / 2
    cut = float(cuts[agreement_above(cuts, scores[members], found.alarm, masses).argmax()])
    # A channel that alarms alone in the vote does so here.
    weights = np.where(found.votes >= found.needed, np.maximum(weights, cut + _LEAST_WEIGHT), weights)
    return Fit(_network(job, found.rules, np.outer(weights, [0, 1]), bias, float(expit(bias + cut))))


def _fit_channels(job: Job, sweeps: int, penalty: Penalty) -> Fit:
    samples = job.bit_samples()
    fusion = LogisticFusion(samples, penalty, _STRENGTH)
    cuts = sweep(samples, own_best_cuts(samples), fusion, sweeps)
    return Fit(_searched_network(job, samples, cuts, fusion))


def _fit_counts(job: Job, penalty: Penalty) -> Fit:
    samples = job.bit_samples()
    fusion = CountLogistic(samples, penalty, _COUNT_STRENGTH)
    cuts = sweep(samples, common_rate_cuts(samples, fusion), fusion, 0)
    return Fit(_searched_network(job, samples, cuts, fusion))


def _searched_network(job: Job, samples: Samples, cuts: list[Cut], fusion: LogisticFusion) -> Network:
    influences = fusion.weights[:, 1] - fusion.weights[:, 0]
    # A channel that the head would ignore keeps its checks and sends nothing else.
    rules = tuple(
        sensor.rule(cut) if influence != 0 else checks
        for sensor, cut, influence, checks in zip(
            samples.sensors, cuts, influences, job.checks(), strict=True
        )
    )
    return _network(job, rules, fusion.weights, fusion.bias, 1 / (1 + (job.goal.miss_cost or 1)))


def _network(job: Job, rules: tuple[Rule, ...], weights: Floats, bias: float, threshold: float) -> Network:
    site, margin = job.dataset.site, logit(threshold) - bias - weights[:, 0].sum()
    high = int(np.clip(round(threshold * CERTAIN), 1, CERTAIN))
    policy = Policy(high=high, low=high - 1, reliance=reliance(site, np.abs(np.diff(weights)[:, 0]), margin))
    return Network(site, rules, "logistic", tables(weights, bias), policy, job.dataset.classes)


def tables(weights: Floats, bias: float) -> Tables:
    scores = np.clip(np.round(weights * _SCORES_PER_NAT), -WEIGHT_LIMIT, WEIGHT_LIMIT).astype(np.int32)
    return {"weights": scores} | sigmoid_tables(bias, _SCORES_PER_NAT, SCORE_SHIFT)
