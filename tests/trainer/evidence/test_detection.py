"""What the default model catches and leaves alone, on simulated sites."""

import numpy as np
import polars as pl
import pytest

import motefuse_trainer as trainer
from motefuse.description import describe
from motefuse.site.schema import Site
from motefuse_trainer.research import simulate

DAY = 1440


def site_log(seed, rows=6 * DAY, every=1000, **faults):
    """Two noisy channels. Every `every` rows, `tank` is 15 sigma high for 30 rows."""
    random = np.random.default_rng(seed)
    event = (np.arange(rows) % every >= every - 30) if every else np.zeros(rows, bool)
    readings = {"tank": 20 + 3 * event + random.normal(0, 0.2, rows), "pipe": random.normal(5, 0.2, rows)}
    for name, added in faults.items():
        readings[name] = readings[name] + added
    rounded = {name: own.round(2) for name, own in readings.items()}
    return pl.DataFrame({"time": np.arange(rows) * 60, **rounded, "event": event.astype(int)})


def span(start, end, rows=6 * DAY):
    return (np.arange(rows) >= start) & (np.arange(rows) < end)


def decisions(bundle, log):
    return trainer.predict(bundle, log.drop("event", strict=False))["decision"].to_numpy()


@pytest.fixture(scope="module")
def labelled():
    return trainer.train(site_log(0), "event").bundle


@pytest.fixture(scope="module", params=["labels", "no labels"])
def bundle(request, labelled):
    # With no labels, the events that are left in the log take 3% of its time.
    return labelled if request.param == "labels" else trainer.train(site_log(0).drop("event")).bundle


def test_events_like_those_in_the_log_are_caught_within_the_allowance(bundle):
    score = trainer.evaluate(bundle, site_log(1), "event")
    assert bundle.network.model == "evidence"
    assert (score.caught, score.false_alarms) == (8, 0)
    assert score.mcc > 0.9
    assert score.messages < 1.2 * 2 * 6 * DAY / 40


@pytest.mark.parametrize(("channel", "shift"), [("tank", 3), ("tank", -3), ("pipe", 2)])
def test_a_lasting_departure_alarms_until_it_returns_and_not_after(bundle, channel, shift):
    alarm = decisions(bundle, site_log(1, every=0, **{channel: shift * span(1000, 6000)})) == "alarm"
    assert alarm[1005:6000].all()
    assert not alarm[:1000].any() and not alarm[6040:].any()


def test_a_vibration_that_training_never_saw_is_caught(bundle):
    shaking = np.random.default_rng(2).normal(0, 1, 6 * DAY) * span(1000, 1500)
    alarm = decisions(bundle, site_log(1, every=0, pipe=shaking)) == "alarm"
    assert alarm[1000:1500].mean() > 0.8 and not alarm[1540:].any()


def test_lone_outliers_are_no_events(bundle):
    spikes = 50.0 * (np.arange(6 * DAY) % 500 == 499)
    assert not (decisions(bundle, site_log(1, every=0, pipe=spikes)) == "alarm").any()


def test_a_sensor_that_sticks_at_a_new_level_stays_in_alarm(bundle):
    log = site_log(1, every=0).with_columns(
        pipe=pl.when(pl.Series(span(1000, 6000))).then(7.0).otherwise("pipe")
    )
    assert (decisions(bundle, log)[1005:6000] == "alarm").all()


def test_a_sensor_that_dies_during_a_departure_is_never_clear(bundle):
    log = site_log(1, every=0, pipe=np.where(span(1100, 3000), np.nan, 2 * span(1000, 6000)))
    found = decisions(bundle, log)
    assert "clear" not in found[1005:6000]
    assert (found[3020:6000] == "alarm").all()


def test_shifts_that_normal_data_shows_are_followed():
    def recalibrated(seed):
        shifts = np.repeat(np.random.default_rng(seed).choice([-1, 1], 12), DAY // 2).cumsum() / (DAY // 2)
        return site_log(seed, pipe=np.repeat(shifts[DAY // 2 - 1 :: DAY // 2], DAY // 2))

    score = trainer.evaluate(trainer.train(recalibrated(0), "event").bundle, recalibrated(1), "event")
    assert score.caught == 8 and score.false_alarm_share < 0.005


@pytest.mark.parametrize("kind", ["roughness", "slope"])
def test_labelled_events_that_stay_within_the_usual_range_are_learnt(kind):
    def log(seed):
        random, ticks = np.random.default_rng(seed), np.arange(8 * DAY)
        if kind == "roughness":
            event = ticks % 900 >= 800
            readings = 5 * np.sin(ticks / 300) + random.normal(0, np.where(event, 0.4, 0.2))
        else:
            event = ticks % 900 >= 800
            readings = np.interp(ticks % 900, [0, 800, 900], [10, 0, 10]) + random.normal(0, 0.3, len(ticks))
        return pl.DataFrame({"time": ticks * 60, "level": readings.round(2), "event": event.astype(int)})

    assert trainer.evaluate(trainer.train(log(0), "event").bundle, log(1), "event").mcc > 0.65


def test_a_freezer_s_defrosts_are_normal_and_staying_as_warm_is_not():
    def freezer(seed, failing):
        ticks = np.arange(14 * 288)
        defrost = np.interp(ticks % 72, [0, 5, 12], [0, 15, 0])
        failure = np.interp(ticks, [2000, 2120, 2300, 2301], [0, 15, 15, 0]) * failing
        readings = -20 + np.maximum(defrost, failure) + np.random.default_rng(seed).normal(0, 0.3, len(ticks))
        return pl.DataFrame({"time": ticks * 300, "temperature": readings.round(2)})

    # The later log starts in the middle of a defrost.
    alarm = decisions(trainer.train(freezer(0, False)).bundle, freezer(1, True)[2:]) == "alarm"
    assert alarm[2120:2290].all()
    assert not alarm[:2000].any() and not alarm[2400:].any()


@pytest.fixture(scope="module")
def water():
    logs = simulate("water", rows=12 * DAY, seed=1), simulate("water", rows=12 * DAY, seed=2)
    return logs, trainer.evaluate(trainer.train(logs[0], "event").bundle, logs[1], "event").mcc


def held_at_10_seconds(log):
    repeated = log[np.repeat(np.arange(len(log)), 6)]
    return repeated.with_columns(time=np.arange(len(repeated)) * 10)


def in_other_units(log):
    return log.with_columns(pl.exclude("time", "event") * 1000 - 273)


@pytest.mark.parametrize(
    ("change", "tolerance"),
    [
        (held_at_10_seconds, 0.1),
        (lambda log: log.gather_every(3), 0.1),
        (in_other_units, 0.02),
        (lambda log: log.select("time", *log.columns[:0:-1]), 0.02),
    ],
)
def test_the_score_does_not_depend_on_the_period_the_units_or_the_order(water, change, tolerance):
    logs, original = water
    earlier, later = map(change, logs)
    changed = trainer.evaluate(trainer.train(earlier, "event").bundle, later, "event").mcc
    assert original > 0.7 and abs(changed - original) < tolerance


def test_the_description_is_in_the_sensor_s_units(labelled):
    lines = describe(labelled).channels["tank"].evidence
    (level,) = [line for line in lines if "lasting shift" in line]
    low, high = (float(level.split()[place]) for place in (-4, -1))
    assert 19.5 < low < 20 < high < 20.5
    assert "rises" in lines[0] and lines[0].startswith("+")


def test_a_short_heartbeat_does_not_coarsen_the_evidence():
    site = Site(heartbeat_ticks=5)
    assert trainer.train(site_log(0), "event", site=site).bundle.network.rules[0].step <= 256


def test_an_event_soon_after_the_start_is_not_taken_for_the_level(bundle):
    alarm = decisions(bundle, site_log(1, every=0, pipe=2 * span(20, 1000))) == "alarm"
    assert alarm[25:1000].all() and not alarm[1100:].any()
