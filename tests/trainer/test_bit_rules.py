import numpy as np
import polars as pl
import pytest

import motefuse_trainer as trainer
from motefuse_node.rule.fields import EVIDENCE, LEVEL
from motefuse_node.rule.word import BIT
from motefuse_trainer.fitting.features import channel_words
from motefuse_trainer.models.bits.evidence_bits import fit_bits
from motefuse_trainer.models.bits.sensor import Cut
from motefuse_trainer.research import simulate
from motefuse_trainer.scenarios.signals import wander
from trained import job_for


def weak_sensors(seed, rows=12_000):
    """Six sensors that events raise by little more than their noise, and one that they leave alone."""
    random, event = np.random.default_rng(seed), np.arange(rows) % 300 >= 260
    readings = {f"s{n}": random.normal(0.6 * event, 1) for n in range(6)}
    idle = random.normal(0, 1, rows)
    return pl.DataFrame({"time": np.arange(rows) * 60, **readings, "idle": idle, "event": event})


def test_a_cut_gives_the_bits_that_the_firmware_would():
    job = job_for(simulate("gaussian", rows=2000))
    sensor = job.bit_samples().sensors[0]
    middle = len(sensor.edges) // 2
    for cut in (Cut(0, middle, False), *(Cut(middle - 3, middle + 3, inside) for inside in (True, False))):
        assert np.array_equal(channel_words(job.dataset, 0, sensor.rule(cut)) & BIT != 0, sensor.bits(cut))


def test_the_bits_of_evidence_that_are_fitted_are_those_that_the_firmware_sends():
    job = job_for(weak_sensors(0).with_columns(s0=pl.when(pl.col("time") % 3000 > 100).then("s0")))
    found = fit_bits(job.dataset, job.evidence(), job.evidence().threshold, count=0)
    assert found.bits[0].any()
    for channel, rule in enumerate(found.rules):
        assert np.array_equal(channel_words(job.dataset, channel, rule) & BIT != 0, found.bits[channel])


@pytest.mark.parametrize("model", ["vote", "logistic"])
def test_weak_sensors_must_agree_but_an_idle_one_alarms_alone_on_something_new(model):
    bundle, later = trainer.train(weak_sensors(0), "event", model=model).bundle, weak_sensors(1)
    assert {(rule.sends_value, rule.feature) for rule in bundle.network.rules} == {(False, EVIDENCE)}
    assert bundle.network.rules[-1].high > bundle.network.rules[0].high
    result = trainer.evaluate(bundle, later, "event")
    assert result.mcc > 0.65  # measured 0.75, and 0.58 if one bit is enough
    assert result.fewer_messages > 30
    # Too short for the guard to trip.
    burst = later.head(108).with_columns(pl.col("idle") + 30 * (pl.int_range(108) >= 100))
    assert trainer.predict(bundle, burst)["decision"].gather([99, 107]).to_list() == ["clear", "alarm"]


def test_a_fixed_count_is_kept_and_other_fusion_rules_get_plain_thresholds():
    log = weak_sensors(0, 3000)
    assert trainer.train(log, "event", fusion="3").bundle.network.tables["band"][1] == 2
    network = trainer.train(log, "event", fusion="weights").bundle.network
    assert {rule.feature for rule in network.rules} == {LEVEL}


def calm_sensors(seed, days=40):
    random, rows = np.random.default_rng(seed), days * 1440
    common = wander(random, rows, 5)
    readings = {f"s{n}": common + wander(random, rows, 5) for n in range(4)}
    return pl.DataFrame({"time": np.arange(rows) * 60, **readings, "event": 0})


@pytest.mark.parametrize(("choice", "needed"), [({"model": "vote"}, 1), ({"fusion": "2"}, 2)])
def test_with_no_labels_a_vote_meets_its_rate_and_needs_its_count(choice, needed):
    bundle = trainer.train(calm_sensors(0).drop("event"), false_alarms="1/day", **choice).bundle
    assert 0.2 < trainer.evaluate(bundle, calm_sensors(1), "event").false_alarms_per_day < 1.3
    calm = calm_sensors(2, days=1).head(308)
    for moved in (1, 2):
        burst = calm.with_columns(pl.col(*calm.columns[1 : 1 + moved]) + 30 * (pl.int_range(308) >= 300))
        assert (trainer.predict(bundle, burst)["decision"][-1] == "alarm") == (moved >= needed)


def test_with_no_labels_a_vote_lists_the_episodes_and_notes_a_short_log():
    log, notes = simulate("water", rows=8 * 1440, seed=2), []
    training = trainer.train(log.drop("event"), fusion="or", on_note=notes.append)
    assert training.bundle.network.model == "vote"
    assert any("too short" in note for note in notes)
    assert len(training.episodes) >= 6
    for start, end in training.episodes.select("start", "end").rows():
        assert log.filter(pl.col("time").is_between(start, end))["event"].max() == 1
    assert all(note.removeprefix("unusual ") for note in training.episodes["note"])
    with pytest.raises(trainer.MotefuseError, match="the fusion rule is a count"):
        trainer.train(log.drop("event"), fusion="xor")
