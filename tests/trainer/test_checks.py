"""Faults injected into real water readings, which a baseline alone would absorb."""

from functools import cache

import numpy as np
import polars as pl
import pytest

import motefuse_trainer as trainer
from shared_data import shared

START = 3000


@cache
def bundle():
    return trainer.train(shared("water/train.csv.gz"), "event").bundle


def decisions(channel, change):
    log = pl.read_csv(shared("water/train.csv.gz"), n_rows=15_000, infer_schema_length=None)
    minutes = np.arange(len(log)) - START
    faulty = log.with_columns(pl.Series(channel, change(log[channel].to_numpy(), minutes)))
    return trainer.predict(bundle(), faulty)["decision"].to_numpy()


@pytest.mark.parametrize(
    ("channel", "change", "minutes"),
    [
        ("Cl", lambda x, t: x * (1 - np.clip(t / 720, 0, 1)), 720),
        ("pH", lambda x, t: x - 2 * np.clip(t / 2880, 0, 1), 1440),
        ("pH", lambda x, t: x - 2 * (t >= 0), 15),
    ],
)
def test_a_fault_becomes_an_alarm_and_stays_one(channel, change, minutes):
    assert set(decisions(channel, change)[START + minutes :]) == {"alarm"}


@pytest.mark.parametrize("channel", ["pH", "Cl", "Redox"])
def test_a_first_reading_of_zero_causes_no_lasting_alarm(channel):
    clean = decisions(channel, lambda x, t: x)
    faulty = decisions(channel, lambda x, t: x * (t > -START))
    assert (faulty[60:] == "alarm").sum() <= (clean[60:] == "alarm").sum() + 5


def test_seasonal_drift_does_not_trip_the_guard():
    clean = decisions("Tp", lambda x, t: x)
    warmer = decisions("Tp", lambda x, t: x + 0.1 * (t + START) / 1440)
    assert (warmer == "alarm").sum() <= (clean == "alarm").sum() + 30
