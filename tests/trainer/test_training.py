import numpy as np
import pandas as pd
import polars as pl
import pytest

import motefuse_trainer as trainer
from motefuse_trainer.models.job import Fit, Recipe
from motefuse_trainer.replay.metrics import TICKS
from motefuse_trainer.scenarios.water import water
from motefuse_trainer.selection.cross_validation import validate
from trained import job_for, water_bundle


def test_a_trained_network_catches_later_events_with_few_messages():
    result = trainer.evaluate(water_bundle("auto"), water(rows=9 * 1440, seed=2), "event")
    assert result.caught == result.events == 9
    assert result.f1 > 0.8
    assert result.fewer_messages > 30


def test_the_same_data_and_seed_give_the_same_bundle_from_pandas_too():
    frame = pd.DataFrame(water(rows=8 * 1440, seed=1).to_dict(as_series=False)).set_index("time")
    assert trainer.train(frame, "event", model="logistic").bundle.id == water_bundle().id


def test_evaluate_counts_what_predict_writes():
    log = water(rows=5000, seed=3)
    rows, result = trainer.predict(water_bundle(), log), trainer.evaluate(water_bundle(), log, "event")
    alarm, event = rows["decision"] == "alarm", log["event"] == 1
    assert result.f1 == pytest.approx(2 * (alarm & event).sum() / (alarm.sum() + event.sum()))
    assert result.messages == rows["messages"].sum()
    assert rows["time"].equals(log["time"])


def test_rows_with_no_readings_are_unknown():
    log = water(rows=500, seed=3).with_columns(
        pl.when(pl.int_range(500) < 300).then(pl.exclude("time", "event")).name.keep()
    )
    rows = trainer.predict(water_bundle(), log).slice(300)
    assert set(rows["decision"]) == {"unknown"}
    assert rows["probability"].null_count() == 200


def test_validation_fits_only_to_the_past_and_splits_no_event():
    job, seen = job_for(water(rows=10 * 1440, seed=4)), []

    def fit(earlier):
        seen.append(earlier.dataset.ticks)
        return Fit(water_bundle().network)

    trials = validate(job, [Recipe("logistic", "spy", fit)])
    assert len(seen) == 4
    assert not job.dataset.event[seen].any()
    ticks = [trials.tallies[0, trials.blocks == block, TICKS].sum() for block in range(4)]
    assert ticks == np.diff([*seen, job.dataset.ticks]).tolist()


def test_each_fold_and_the_final_fit_start_from_the_fold_before():
    job, starts = job_for(water(rows=10 * 1440, seed=4)), []

    def fit(fold, fits_before=0):
        starts.append(fits_before)
        return Fit(water_bundle().network, warm_start=lambda later: fit(later, fits_before + 1))

    validate(job, [Recipe("logistic", "spy", fit)]).candidates[-1].fit(job)
    assert starts == [0, 1, 2, 3, 4]


def test_a_long_dataset_is_thinned_to_stretches_that_stand_for_it():
    dataset = job_for(water(rows=700_000, seed=5)).dataset
    assert dataset.thinned.ticks < 320_000
    assert dataset.thinned.weights.sum() == pytest.approx(dataset.ticks)
    assert dataset.thinned.weights @ dataset.thinned.event == pytest.approx(dataset.event.sum(), rel=0.1)


def test_a_hard_limit_alarms_from_the_first_reading_past_it():
    log = water(rows=3000, seed=1)
    site = trainer.Site(
        channels={"temperature": trainer.Channel(alarm_above=12.35), "chlorine": trainer.Channel()}
    )
    bundle = trainer.train(log, "event", site=site).bundle
    later = log.head(200).with_columns(temperature=pl.Series([9.0, 9.1] * 99 + [12.35, 12.36]))
    assert trainer.predict(bundle, later)["decision"].tail(2).to_list() == ["clear", "alarm"]


def test_an_error_code_in_normal_data_does_not_switch_the_guard_off():
    log = water(rows=3000, seed=1)
    coded = log.with_columns(pH=pl.when(pl.int_range(3000).is_between(100, 120)).then(9999).otherwise("pH"))
    bundle = trainer.train(coded, "event", model="logistic").bundle
    assert trainer.predict(bundle, log.head(200).with_columns(pl.col("pH") + 30))["decision"][-1] == "alarm"


def test_an_event_shorter_than_a_tick_is_still_counted():
    log = water(rows=600, seed=3).with_columns(
        time=pl.int_range(600), event=pl.int_range(600).is_between(95, 110)
    )
    assert trainer.evaluate(water_bundle(), log, "event").events == 1


@pytest.mark.parametrize(
    ("change", "channel", "message"),
    [
        (0, trainer.Channel(valid_min=100), "no valid reading"),
        (1e7, trainer.Channel(), "subtract the offset"),
    ],
)
def test_a_channel_that_a_node_could_not_read_is_refused(change, channel, message):
    log = water(rows=3000, seed=1).with_columns(pl.col("pH") + change)
    with pytest.raises(trainer.MotefuseError, match=message):
        trainer.train(log, "event", site=trainer.Site(channels={"pH": channel}))
