import json

import numpy as np
import polars as pl
import pytest

import motefuse_trainer as trainer
from command import attempt, motefuse, refusal
from motefuse_trainer.fitting.goal import Goal
from motefuse_trainer.models.job import Recipe
from motefuse_trainer.replay.metrics import EVENTS, FALSE_ALARMS, HITS, MESSAGES, MISSES, TALLY_SIZE, TICKS
from motefuse_trainer.research import simulate
from motefuse_trainer.selection.candidates import Candidate
from motefuse_trainer.selection.cross_validation import Trials
from motefuse_trainer.selection.select import choose, held_out_tallies
from shared_data import water_earlier_and_later


def trials(*rows, events=5):
    """Each row is a family, the hits out of 100 in each of four days, and any of the other fields."""
    tallies, without_channel = np.zeros((2, len(rows), 4, TALLY_SIZE))
    candidates = []
    for own, alone, (family, hits, more) in zip(tallies, without_channel, rows, strict=True):
        own[:, HITS], own[:, TICKS], own[:, EVENTS] = hits, 1440, events
        own[:, FALSE_ALARMS], own[:, MESSAGES] = more.get("false_alarms", 0), more.get("messages", 0)
        alone[:, HITS] = more.get("without_channel", 0)
        for each in (own, alone):
            each[:, MISSES] = 100 - each[:, HITS]
        candidates.append(
            Candidate(Recipe("vote", family, None, robust=more.get("robust", False)), more.get("threshold"))
        )
    return Trials(candidates, tallies, without_channel, np.arange(4), 60)


def test_a_tie_goes_to_the_quieter_or_with_few_events_to_the_survivor():
    rows = ("a", 90, {"messages": 9, "without_channel": 80}), ("b", 89.5, {"messages": 5})
    assert choose(trials(*rows), Goal()) == 1
    assert choose(trials(*rows, events=1), Goal()) == 0


def test_a_robust_network_loses_to_a_steady_gain_and_not_to_one_lucky_stretch():
    robust = ("a", [80, 80, 80, 0], {"robust": True})
    assert choose(trials(robust, ("b", [80, 80, 80, 100], {})), Goal()) == 0
    assert choose(trials(robust, ("b", [98, 98, 98, 18], {})), Goal()) == 1


def test_the_operating_point_follows_the_goal():
    points = trials(
        ("a", 90, {"false_alarms": 3}), ("a", 89.5, {"false_alarms": 2}), ("a", 50, {"false_alarms": 1})
    )
    assert [choose(points, Goal(rate)) for rate in (None, 5, 1)] == [1, 0, 2]


def test_a_block_is_scored_by_a_choice_that_did_not_see_it():
    late_bloomer = trials(("a", [50, 50, 50, 0], {}), ("b", [40, 40, 40, 100], {}))
    assert held_out_tallies(late_bloomer, Goal())[:, HITS].tolist() == [50, 50, 50, 0]


def test_auto_leaves_one_bit_rules_when_the_order_of_things_matters():
    random, rows = np.random.default_rng(0), 24_000
    readings, event = random.normal(0, 0.03, (2, rows)), np.zeros(rows, int)
    for start in range(0, rows, 60):
        first = random.integers(2)
        readings[first, start + 10 : start + 45] += 1
        readings[1 - first, start + 15 : start + 45] += 1
        event[start + 15 : start + 45] = first
    log = pl.DataFrame({"time": np.arange(rows), "a": readings[0], "b": readings[1], "event": event})
    bundle = trainer.train(log.head(18_000), "event").bundle
    assert bundle.network.model == "slstm"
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
