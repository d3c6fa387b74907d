"""The extension network and the LSTM fuse evidence for one kind of event, and readings elsewhere."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import matthews_corrcoef

import motefuse_trainer as trainer
from motefuse.description import describe
from motefuse.site.schema import Class
from motefuse_trainer.models.class_correlation import class_correlation
from motefuse_trainer.models.sent_evidence import sends_evidence
from trained import job_for

MODELS = ["enn", "slstm"]
ROWS = np.arange(6000)
EVENT = ROWS % 600 >= 560


def noisy_log(seed, event=EVENT):
    """Events raise `telling`, and leave the other channels as they are."""
    readings = 20 + np.random.default_rng(seed).normal(size=(len(ROWS), 3)) + np.outer(event, [6, 0, 0])
    log = pl.DataFrame(readings.round(2), schema=["telling", "silent", "other"])
    return log.with_columns(time=ROWS * 60, event=event)


@cache
def bundle_of(model):
    return trainer.train(noisy_log(0), "event", model=model).bundle


@pytest.mark.parametrize("model", MODELS)
def test_later_events_are_caught_with_few_messages(model):
    result = trainer.evaluate(bundle_of(model), noisy_log(1), "event")
    assert result.mcc > 0.75  # measured 0.86 to 0.88
    assert result.fewer_messages > 20  # measured 29


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("shift", [-15, 15])
def test_a_channel_that_said_nothing_in_training_alarms_on_novelty(model, shift):
    log = noisy_log(2, np.zeros(len(ROWS), bool)).drop("event").head(1000)
    log = log.with_columns(pl.col("silent") + np.where(ROWS[:1000] >= 800, shift, 0))
    alarm = (trainer.predict(bundle_of(model), log)["decision"] == "alarm").to_numpy()
    assert alarm[:800].mean() < 0.01
    assert alarm[805:].all()


@pytest.mark.parametrize("model", MODELS)
def test_a_dead_telling_channel_gives_unknown(model):
    log = noisy_log(3).drop("event").with_columns(pl.when(pl.col("time") < 600).then(pl.col("telling")))
    assert (trainer.predict(bundle_of(model), log)["decision"][200:] == "unknown").mean() > 0.99


def test_boxes_on_evidence_are_described_in_nats_and_boxes_on_readings_in_the_sensors_unit():
    channel = describe(bundle_of("enn")).channels["telling"]
    boxes = [line for line in channel.evidence if line.startswith("class ")]
    assert channel.intervals == {}
    assert [line.split()[-1] for line in boxes] == ["nats", "nats"]

    site = trainer.Site(classes={"high": Class(alarm=True, intervals={"telling": (24, 28)})})
    log = noisy_log(0).with_columns(event=np.where(EVENT, "high", "normal"))
    channel = describe(trainer.train(log, "event", site=site, model="enn").bundle).channels["telling"]
    assert channel.evidence == []
    assert np.mean(channel.intervals["normal"]) == pytest.approx(20, abs=1)


def test_evidence_is_sent_only_for_one_kind_of_event_that_lasts():
    kinds = noisy_log(0).with_columns(event=np.where(EVENT, 1 + ROWS // 600 % 2, 0))
    trials = noisy_log(0, np.random.default_rng(0).random(len(ROWS)) < 0.5)
    sends = [sends_evidence(job_for(log).dataset) for log in (noisy_log(0), kinds, trials)]
    assert sends == [True, False, False]


@pytest.mark.parametrize("classes", [2, 5])
def test_the_correlation_of_classes_is_scikit_learns(classes):
    random = np.random.default_rng(0)
    labels, guesses = random.integers(classes, size=(2, 500))
    found = np.where(random.random(500) < 0.6, labels, guesses)
    assert class_correlation(labels, found) == pytest.approx(matthews_corrcoef(labels, found))
    assert class_correlation(labels, np.ones_like(labels)) == 0


def test_the_lstms_gate_skips_most_rows_and_costs_little_on_a_later_log():
    gating = trainer.evaluate(bundle_of("slstm"), noisy_log(1), "event").gating
    ungated, own = (
        next(one for one in gating if (one.step_factor, one.threshold_factor) == (1, factor))
        for factor in (0, 1)
    )
    assert 1 - own.rows_skipped < (1 - ungated.rows_skipped) / 4
    assert own.f1 > ungated.f1 - 0.02
