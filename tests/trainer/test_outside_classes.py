"""A reading far outside every class is an alarm, and one near a class still belongs to it."""

import numpy as np
import polars as pl
import pytest

import motefuse_trainer as trainer
from motefuse.site.schema import Class

CLASSES = {"normal": Class(intervals={"t": (5, 27)}), "warm": Class(alarm=True, intervals={"t": (29, 45)})}
SITE = trainer.Site(period_seconds=1, classes=CLASSES)


def decisions(bundle, readings):
    rows = pl.DataFrame({"time": np.arange(len(readings)), "t": np.array(readings, float)})
    return trainer.predict(bundle, rows)["decision"].to_list()


def labelled_log():
    random, warm = np.random.default_rng(0), np.arange(2000) % 200 >= 120
    readings = np.where(warm, random.uniform(29, 45, 2000), random.uniform(5, 27, 2000)).round(1)
    return pl.DataFrame({"time": np.arange(2000), "t": readings, "label": np.where(warm, "warm", "normal")})


@pytest.mark.parametrize(
    ("reading", "decision"),
    [
        (-50, "alarm"),
        (-18, "alarm"),
        (-16, "clear"),
        (4, "clear"),
        (27.5, "clear"),
        (28.9, "alarm"),
        (900, "alarm"),
    ],
)
def test_intervals_alone(reading, decision):
    assert decisions(trainer.train([], site=SITE).bundle, [reading] * 3) == [decision] * 3


@pytest.mark.parametrize(("model", "site"), [("enn", SITE), ("vote", SITE), ("enn", None)])
def test_with_a_log(model, site):
    bundle = trainer.train(labelled_log(), label="label", site=site, model=model).bundle
    # With no intervals the nodes send evidence, which takes a lone outlier for no event.
    wait = 0 if site else 1
    known = [each for each in decisions(bundle, [-50, -49, -48] * 20) if each != "unknown"]
    assert set(known[wait:]) == {"alarm"}
    assert decisions(bundle, [15, 16] * 10 + [-50] * (1 + wait))[19:] == ["clear"] * (1 + wait) + ["alarm"]
    assert decisions(bundle, [3, 4] * 20)[-1] == "clear"


def test_the_users_own_limit_and_valid_range_come_first():
    channels = {"t": trainer.Channel(valid_min=-10, alarm_above=100)}
    bundle = trainer.train([], site=trainer.Site(period_seconds=1, classes=CLASSES, channels=channels)).bundle
    channel = bundle.network.site.channels["t"]
    assert (channel.alarm_below, channel.alarm_above) == (None, 100)
    assert decisions(bundle, [-50] * 3) == ["unknown"] * 3
