import json

import numpy as np
import polars as pl
import pytest

import motefuse_trainer as trainer
from command import attempt, motefuse, refusal
from motefuse_trainer.research import simulate
from motefuse_trainer.scenarios.signals import wander
from shared_data import water_earlier_and_later


@pytest.mark.parametrize("events_left_in", [False, True])
def test_water(events_left_in):
    earlier, later = water_earlier_and_later()
    bundle = trainer.train(
        earlier if events_left_in else earlier.filter(event=0), false_alarms="1/week"
    ).bundle
    result = trainer.evaluate(bundle, later, "event")
    assert result.caught >= 4  # measured 5 of 5
    assert result.f1 >= 0.7  # measured 0.82 to 0.83
    assert result.false_alarms_per_day <= 2 / 7  # measured 0.5 to 1 a week


def ordinary(seed, channels, shared_part):
    random, rows = np.random.default_rng(seed), 40 * 1440
    common = wander(random, rows, 5)
    readings = {
        f"c{n}": shared_part * common + (1 - shared_part) * wander(random, rows, 5) for n in range(channels)
    }
    return pl.DataFrame({"time": np.arange(rows) * 60, **readings, "event": 0})


@pytest.mark.parametrize(("channels", "shared_part"), [(5, 0), (32, 0), (32, 0.9)])
def test_the_rate_holds_on_later_data_however_the_sensors_are_correlated(channels, shared_part):
    bundle = trainer.train(ordinary(0, channels, shared_part), false_alarms="1/day").bundle
    later = trainer.evaluate(bundle, ordinary(1, channels, shared_part), "event")
    assert 0.15 < later.false_alarms_per_day < 1.3  # it aims for 0.7, and has 40 days to count them in


def test_the_listed_episodes_can_be_trained_on_and_edits_to_them_are_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = simulate("water", rows=12 * 1440, seed=2)
    log.drop("event").write_csv("log.csv")
    log.write_csv("truth.csv")
    result = attempt("train", "log.csv", "--false-alarms", "1/week", "-o", "site.mfb")
    assert "too short" in result.err
    assert "--events site.episodes.csv" in result.out
    motefuse("train", "log.csv", "--events", "site.episodes.csv", "--model", "logistic", "-o", "better.mfb")
    scores = json.loads(motefuse("evaluate", "better.mfb", "truth.csv", "--label", "event", "--json"))
    assert scores["f1"] > 0.8  # measured 0.92 to 0.94

    (tmp_path / "site.episodes.csv").write_text("corrected")
    assert "site.episodes-2.csv" in motefuse("train", "log.csv", "-o", "site.mfb")
    assert (tmp_path / "site.episodes.csv").read_text() == "corrected"
    assert "needs labelled events" in refusal("train", "log.csv", "--model", "logistic", "-o", "site.mfb")
