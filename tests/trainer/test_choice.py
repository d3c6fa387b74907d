import json

import numpy as np
import polars as pl
import pytest

import motefuse_trainer as trainer
from command import attempt, motefuse, refusal
from motefuse_trainer.fitting.goal import Goal
from motefuse_trainer.models.job import Recipe
from motefuse_trainer.replay.metrics import (
    FALSE_ALARMS,
    FALSE_TICKS,
    HITS,
    MISSES,
    QUIET_TICKS,
    TALLY_SIZE,
    TICKS,
)
from motefuse_trainer.research import simulate
from motefuse_trainer.selection.candidates import Candidate
from motefuse_trainer.selection.cross_validation import Trials
from motefuse_trainer.selection.select import choose, held_out_tallies
from shared_data import water_earlier_and_later


def row(hits, false_ticks=0, false_alarms=0):
    """A candidate's tallies on four days, each with 100 ticks of events."""
    tallies = np.zeros((4, TALLY_SIZE))
    tallies[:, HITS], tallies[:, MISSES] = hits, 100 - np.array(hits)
    tallies[:, FALSE_TICKS], tallies[:, QUIET_TICKS] = false_ticks, 1340 - false_ticks
    tallies[:, FALSE_ALARMS], tallies[:, TICKS] = false_alarms, 1440
    return tallies


def trials(*rows):
    return Trials([Candidate(Recipe("vote", "any", None))] * len(rows), np.array(rows), np.arange(4), 60)


def test_the_default_loses_to_a_steady_gain_and_not_to_one_lucky_stretch():
    default = row([80, 80, 80, 0])
    assert choose(trials(default, row([80, 80, 80, 100])), Goal()) == 0
    assert choose(trials(default, row([98, 98, 98, 18])), Goal()) == 1


def test_the_operating_point_follows_the_goal():
    points = trials(row(90, 30, 3), row(60, 2, 2), row(50, 1, 1))
    assert [choose(points, Goal(rate)) for rate in (None, 5, 2, 1, 0.1)] == [0, 0, 1, 2, 2]
    assert [choose(points, Goal(miss_cost=cost)) for cost in (10, 0.5, 0.01)] == [0, 1, 2]


@pytest.mark.parametrize("goal", [Goal(), Goal(0.1), Goal(miss_cost=100), Goal(miss_cost=0.01)])
@pytest.mark.parametrize("useless", [row(100, 1340), row(0)])
def test_an_alarm_that_is_always_on_or_never_cannot_win(useless, goal):
    weak = row([40, 0, 0, 0], 20, 5)
    assert (choose(trials(useless, weak), goal), choose(trials(weak, useless), goal)) == (1, 0)


def test_one_long_false_alarm_does_not_meet_a_rate():
    assert choose(trials(row(80, 20, 5), row(100, 1200, 0)), Goal(1)) == 0


def test_a_block_is_scored_by_a_choice_that_did_not_see_it():
    late_bloomer = trials(row([50, 50, 50, 0]), row([40, 40, 40, 100]))
    assert held_out_tallies(late_bloomer, Goal())[:, HITS].tolist() == [50, 50, 50, 0]


def test_with_no_goal_the_default_model_is_the_only_candidate():
    training = trainer.train(simulate("water", rows=6000), "event")
    assert [(one.model, one.score.mcc) for one in training.contenders] == [
        ("evidence", training.held_out.mcc)
    ]


def test_the_lstm_learns_the_order_of_things():
    random, rows = np.random.default_rng(0), 24_000
    readings, event = random.normal(0, 0.03, (2, rows)), np.zeros(rows, int)
    for start in range(0, rows, 60):
        first = random.integers(2)
        readings[first, start + 10 : start + 45] += 1
        readings[1 - first, start + 15 : start + 45] += 1
        event[start + 15 : start + 45] = first
    log = pl.DataFrame({"time": np.arange(rows), "a": readings[0], "b": readings[1], "event": event})
    bundle = trainer.train(log.head(18_000), "event", model="slstm").bundle
    assert trainer.evaluate(bundle, log.tail(6000), "event").f1 > 0.9


@pytest.mark.parametrize("model", ["vote", "enn"])
def test_a_radio_budget_holds_for_each_node(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    motefuse("simulate", "water", "--rows", 10_080, "-o", "log.csv")
    train = ("train", "log.csv", "--label", "event", "--model", model, "--no-report", "-o", "site.mfb")
    assert "the heartbeat is 120 ticks" in attempt(*train, "--messages", "20/day").err
    result = json.loads(motefuse("evaluate", "site.mfb", "log.csv", "--label", "event", "--json"))
    assert result["messages"] <= 20 * 7 * 6
    assert result["caught"] >= 6
    (tmp_path / "site.toml").write_text("heartbeat_ticks = 10")
    assert "144 heartbeats a day" in refusal(*train, "--messages", "20/day", "--site", "site.toml")


def test_a_false_alarm_rate_does_not_cost_water_its_events():
    earlier, later = water_earlier_and_later()
    bundle = trainer.train(earlier, "event", model="vote", false_alarms="1/week").bundle
    result = trainer.evaluate(bundle, later, "event")
    assert result.caught >= 4  # measured 5 of 5
    assert result.false_alarms_per_day <= 3.5 / 7  # measured 0.5 to 1.9 a week


def test_one_event_trains_and_says_that_there_is_no_score():
    training = trainer.train(simulate("water", rows=2000), "event")
    assert "no held-out score" in training.caution
    assert trainer.evaluate(training.bundle, simulate("water", rows=4400, seed=1), "event").caught == 3
