"""The parts of the evidence's fit, against plain or independent calculations."""

import dataclasses

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from motefuse.codes import ALARM
from motefuse.models.training_options import TrainingOptions
from motefuse.network import Classes
from motefuse.rules import rule_table
from motefuse.site.schema import Channel, Site
from motefuse_node.rule.evidence import NAT
from motefuse_node.rule.fields import STATE_SIZE, WORD
from motefuse_node.rule.step import step_channel
from motefuse_node.rule.warm_up import start_afresh
from motefuse_node.rule.word import FLAG_BITS
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.models.evidence import constants, fit
from motefuse_trainer.models.evidence.pruning import prune
from motefuse_trainer.models.evidence.regression import Regression, bin_features
from motefuse_trainer.models.job import Job
from motefuse_trainer.quantiles import quantiles
from motefuse_trainer.replay.network import replay


def test_the_regression_finds_what_scikit_learn_finds(monkeypatch):
    monkeypatch.setattr(constants, "POOLING", 0.0)
    random = np.random.default_rng(0)
    event = random.random(2000) < 0.3
    values = random.normal(event * np.array([[100], [-50]]), 100).round()
    known, weights = np.ones(2000, bool), np.full(2000, 0.05)
    binned = [[one] for one in bin_features(values.astype(np.int32), known, event)]
    regression = Regression(binned, event, weights)
    tables, bias = regression.fit(known)
    above = np.hstack(
        [own[:, None] > np.unique(one.cuts) for own, (one,) in zip(values, binned, strict=True)]
    )
    peer = LogisticRegression(C=1 / constants.PENALTY).fit(above, event, weights)
    assert regression.scores(tables, known) + bias == pytest.approx(peer.decision_function(above), abs=0.05)


@pytest.mark.parametrize("count", [1, 2, 7, 1000])
def test_quantiles_are_those_of_numpy(count):
    values = np.random.default_rng(count).integers(-(2**28), 2**28, (3, count), np.int32)
    shares = [0, 0.002, 0.35, 0.5, 0.999, 1]
    assert quantiles(values, shares) == pytest.approx(np.quantile(values, shares, axis=1).T, rel=1e-12)


def test_pruning_keeps_the_steps_that_matter():
    tables = np.array([[0, 0.1, 2, 2.1], [1, 1, 1, 9.0]])
    masses = np.array([[1, 1, 1, 3], [1, 1, 1, 1e-6]], float)
    assert prune(tables, masses, 1) == pytest.approx(
        np.array([[0.05, 0.05, 2.075, 2.075], [1] * 4]), abs=1e-4
    )


def tank(bumps, reviewed=False):
    """20 days at 2000 counts with noise of 20, a few events of +1000, and a few normal bumps of +300."""
    ticks = np.arange(20 * 1440)
    event = ticks % 5000 >= 4970
    counts = np.random.default_rng(0).normal(2000, 20, len(ticks)) + 1000 * event
    counts[np.isin(ticks // 10, bumps)] += 300
    site = Site(period_seconds=60, channels={"tank": Channel(node="tank", resolution=0.01)})
    return Dataset(
        site.with_default_times(), Classes(), counts[None].astype(np.int32), event.astype(np.int32),
        np.array([0]), np.ones(1), reviewed,
    )  # fmt: skip


def network_for(dataset):
    job = Job(dataset, TrainingOptions())
    return fit.recipes(job)[0].fit(job).network


@pytest.mark.parametrize("reviewed", [False, True])
def test_a_rare_bump_is_normal_only_if_an_operator_said_so(reviewed):
    network = network_for(tank([200, 1300], reviewed))
    later = tank([700])
    alarm = replay(network, later.counts).decisions == ALARM
    assert alarm[7000:7010].any() != reviewed
    assert alarm[later.event].mean() > 0.9


def test_an_accepted_level_is_normal_and_so_is_the_old_one():
    network = network_for(tank([]))
    row, state = rule_table(network.rules)[0].tolist(), [0] * STATE_SIZE
    random = np.random.default_rng(1)

    def evidence_at(level):
        for counts in random.normal(level, 20, 300).astype(int).tolist():
            step_channel(row, state, counts)
        return (state[WORD] >> FLAG_BITS) / NAT

    assert evidence_at(2000) < 2 and evidence_at(3000) > 20
    start_afresh(state)
    assert evidence_at(3000) < 2
    step_channel(row, state, 2000)
    assert evidence_at(3000) < 2, "one stray reading does not end the acceptance"
    assert evidence_at(4000) > 20, "an event on top of the accepted level"
    assert evidence_at(3000) < 2 and evidence_at(2000) < 2
    assert evidence_at(3000) > 20, "the acceptance ended when the level came home"


def test_labels_that_no_reading_explains_give_no_alarm_that_is_always_on():
    dataset = tank([])
    mostly_events = (np.arange(dataset.ticks) % 1000 >= 250).astype(np.int32)
    network = network_for(dataclasses.replace(dataset, labels=mostly_events))
    later = np.random.default_rng(1).normal(2000, 20, (1, 10_000)).astype(np.int32)
    assert (replay(network, later).decisions == ALARM).mean() < 0.2
