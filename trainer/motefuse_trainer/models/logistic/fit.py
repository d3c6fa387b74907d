"""Fitting a logistic network to a dataset."""

from functools import partial

import numpy as np
from scipy.special import logit

from motefuse.alarm_policy import Policy
from motefuse.arrays import Floats, Tables
from motefuse.codes import CERTAIN
from motefuse.models.bits import WEIGHT_LIMIT
from motefuse.models.logistic import SCORE_SHIFT
from motefuse.network import Network
from motefuse_trainer.models.bits.reliance import reliance
from motefuse_trainer.models.bits.samples import Samples
from motefuse_trainer.models.bits.search import common_rate_cuts, own_best_cuts, sweep
from motefuse_trainer.models.bits.sensor import Cut
from motefuse_trainer.models.job import Fit, Job, Recipe
from motefuse_trainer.models.logistic.fusion import CountLogistic, LogisticFusion, Penalty
from motefuse_trainer.models.sigmoid import sigmoid_tables

_SCORES_PER_NAT = 2048
_STRENGTH = 1e-3
_COUNT_STRENGTH = 1e-6  # with only two weights, the penalty just has to keep them finite
_SWEEPS = 3
_LEAST_COUNTED_CHANNELS = 3
_PENALTIES: tuple[Penalty, ...] = ("L2", "L1")


def recipes(job: Job) -> list[Recipe]:
    by_channel = [
        Recipe(
            "logistic",
            f"{'drifting' if drifting else 'steady'} levels, {sweeps} sweeps, {penalty}",
            partial(_fit_channels, drifting=drifting, sweeps=sweeps, penalty=penalty),
        )
        for drifting in ((True, False) if job.dataset.persistent else (False,))
        for sweeps in (0, _SWEEPS)
        for penalty in _PENALTIES
    ]
    if len(job.dataset.counts) < _LEAST_COUNTED_CHANNELS:
        return by_channel
    by_count = [
        Recipe("logistic", f"counts, {each}", partial(_fit_counts, penalty=each)) for each in _PENALTIES
    ]
    return by_channel + by_count if job.dataset.persistent else by_count + by_channel


def _fit_channels(job: Job, drifting: bool, sweeps: int, penalty: Penalty) -> Fit:
    samples = job.bit_samples(drifting)
    fusion = LogisticFusion(samples, penalty, _STRENGTH)
    cuts = sweep(samples, own_best_cuts(samples), fusion, sweeps)
    return Fit(_network(job, samples, cuts, fusion))


def _fit_counts(job: Job, penalty: Penalty) -> Fit:
    samples = job.bit_samples(job.dataset.persistent)
    fusion = CountLogistic(samples, penalty, _COUNT_STRENGTH)
    cuts = sweep(samples, common_rate_cuts(samples, fusion), fusion, 0)
    return Fit(_network(job, samples, cuts, fusion))


def _network(job: Job, samples: Samples, cuts: list[Cut], fusion: LogisticFusion) -> Network:
    influences = fusion.weights[:, 1] - fusion.weights[:, 0]
    # A channel that the head would ignore keeps its checks and sends nothing else.
    rules = tuple(
        sensor.rule(cut) if influence != 0 else checks
        for sensor, cut, influence, checks in zip(
            samples.sensors, cuts, influences, job.checks(), strict=True
        )
    )
    threshold = 1 / (1 + (job.goal.miss_cost or 1))
    margin = logit(threshold) - fusion.bias - fusion.weights[:, 0].sum()
    high = int(np.clip(round(threshold * CERTAIN), 1, CERTAIN))
    policy = Policy(high=high, low=high - 1, reliance=reliance(job.dataset.site, np.abs(influences), margin))
    return Network(
        job.dataset.site, rules, "logistic", tables(fusion.weights, fusion.bias), policy, job.dataset.classes
    )


def tables(weights: Floats, bias: float) -> Tables:
    scores = np.clip(np.round(weights * _SCORES_PER_NAT), -WEIGHT_LIMIT, WEIGHT_LIMIT).astype(np.int32)
    return {"weights": scores} | sigmoid_tables(bias, _SCORES_PER_NAT, SCORE_SHIFT)
