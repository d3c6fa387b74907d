"""Many classes do not add up to an alarm, and neither do the channels left when the telling ones die."""

import numpy as np
import polars as pl
import pytest

import motefuse_trainer as trainer
from motefuse.models.class_probabilities import alarm_probability, named_class
from motefuse.mqtt import topics
from simulation.head import VirtualHead

CHANNELS = [f"c{number}" for number in range(8)]


def spread(normal, *likely):
    """Probabilities of normal and of 21 alarm classes, of which the unlikely ones share what is left."""
    rest = 21 - len(likely)
    return np.int32([normal, *likely, *[(10_000 - normal - sum(likely)) // rest] * rest])


@pytest.mark.parametrize(
    ("probabilities", "expected", "named"),
    [
        (spread(1600), 1200, 0),
        (spread(500, 9500), 9500, 1),
        (spread(4000, 2900, 3100), 6000, 2),
        (spread(2800, 2400, 2500, 2300), 7200, 2),
        (spread(0), 10_000, 1),
        (np.int32([3333, 6666]), 6666, 1),
        (np.int32([7000, 1000, 1999]), 2999, 0),
        (np.int32([3000, 3000, 4000]), 7000, 2),
    ],
)
def test_the_probability_of_an_alarm_and_the_class_that_is_named(probabilities, expected, named):
    alarms = range(1, len(probabilities))
    assert alarm_probability(probabilities, alarms) == expected
    assert named_class(probabilities, alarms, np.array(expected >= 5000), 4999) == named


def test_a_clear_names_an_alarm_class_only_while_that_waits_to_be_confirmed():
    probabilities, clear = np.int32([2500, 3500, 4000]), np.array(False)
    assert [named_class(probabilities, [2], clear, low) for low in (4999, 3000)] == [1, 2]


def plant_log(shifts, labels, seed):
    """Unit noise on each channel. Row k of `shifts` is what class k adds, and class 0 is normal."""
    readings = 20 + shifts[labels] + np.random.default_rng(seed).normal(size=(len(labels), len(CHANNELS)))
    names = pl.Series([f"fault{label}" if label else "normal" for label in labels])
    return pl.DataFrame(readings.round(2), schema=CHANNELS).with_row_index("time").with_columns(label=names)


def each_fault(shifts, rounds):
    return np.repeat([(0, label) for label in range(1, len(shifts))] * rounds, 40)


def trained(shifts, rounds):
    return trainer.train(plant_log(shifts, each_fault(shifts, rounds), 1), label="label", model="enn").bundle


def test_faults_that_are_each_less_likely_than_normal_raise_no_alarm():
    shifts = np.vstack([np.zeros(8), np.random.default_rng(0).normal(0, 0.9, (21, 8))])
    bundle = trained(shifts, 2)
    rows = trainer.predict(bundle, plant_log(shifts, np.zeros(500, int), 2).drop("label")).drop_nulls()
    faults = rows.select(pl.col("^probability_fault.*$")).to_numpy()
    likeliest_is_normal = rows["probability_normal"].to_numpy() > faults.max(axis=1)
    # With four seeds, these were measured at 0.44 to 0.69, and at 0.08 to 0.12.
    assert np.mean(faults.sum(axis=1)[likeliest_is_normal] > 0.5) > 0.3
    assert np.mean(rows["probability"].to_numpy()[likeliest_is_normal] > 0.5) < 0.2
    assert not rows.filter(pl.col("decision") == "alarm", pl.col("class") == "normal").height


# The first fault shows on c0 and c1, and the second on c2.
TWO_FAULTS = np.array([[0] * 8, [5, -5, 0, 0, 0, 0, 0, 0], [0, 0, 6, 0, 0, 0, 0, 0]])


@pytest.fixture(scope="module")
def two_faults():
    return trained(TWO_FAULTS, 6)


def shares(bundle, label, dead):
    log = plant_log(TWO_FAULTS, np.repeat([0, label], [20, 30]), 3).drop("label")
    log = log.with_columns(pl.when(pl.col("time") < 10).then(pl.col(name)).alias(name) for name in dead)
    decisions = trainer.predict(bundle, log)["decision"][25:].cast(str)
    return {name: (decisions == name).mean() for name in ("alarm", "clear", "unknown")}


@pytest.mark.parametrize("runtime", ["native", "onnx"])
def test_dead_telling_channels_give_unknown_and_the_living_ones_still_alarm(two_faults, runtime):
    bundle = two_faults.on_runtime(runtime)
    for label in (0, 1):
        assert shares(bundle, label, ["c0", "c1", "c2"])["unknown"] == 1
    assert shares(bundle, 0, ["c0", "c1"])["unknown"] > 0.9
    assert shares(bundle, 2, ["c0", "c1"])["alarm"] > 0.9
    assert shares(bundle, 1, ["c0"])["alarm"] > 0.9


def test_the_head_names_a_class_that_agrees_with_its_decision(two_faults):
    head = VirtualHead(two_faults)
    for label, expected in ((0, ("clear", "normal")), (2, ("alarm", "fault2"))):
        for _ in range(12):
            for name, shift in zip(CHANNELS, TWO_FAULTS[label], strict=True):
                head.send(topics.reading("main", name), str(20 + shift).encode())
            head.tick()
        assert (head.decisions()[-1]["decision"], head.decisions()[-1]["class"]) == expected
    head.close()
