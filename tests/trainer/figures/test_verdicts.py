import dataclasses
import io
import json
import sys
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

import motefuse_trainer as trainer
from command import motefuse, refusal
from hand_network import hand_network
from motefuse.bundle import Bundle
from motefuse.codes import CERTAIN, OFF
from motefuse.description import describe
from motefuse_deploy.printing import showing_progress
from motefuse_trainer.evaluation import LabelledLog, score
from motefuse_trainer.logs.reading import read_logs
from motefuse_trainer.progress import Step
from motefuse_trainer.replay.metrics import FALSE_TICKS, HITS, MISSES, QUIET_TICKS, TALLY_SIZE, mcc
from motefuse_trainer.report.trade_offs import TradeOffs
from motefuse_trainer.retraining.comparison import compare
from motefuse_trainer.scenarios.water import water
from motefuse_trainer.selection.held_out import likely_range
from trained import water_bundle

ROWS = np.arange(1000)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def hand_log():
    """Events start at 100 s and 500 s. `ph` shows the first after 3 s, and `flow` rises alone at 800 s."""
    return pl.DataFrame(
        {
            "time": [datetime(2026, 1, 1) + timedelta(seconds=int(row)) for row in ROWS],
            "ph": np.where((ROWS >= 103) & (ROWS < 120), 20, 5),
            "chlorine": np.full(1000, 5),
            "flow": np.where(ROWS // 10 == 80, 20, 5),
            "event": np.isin(ROWS // 20, [5, 25]).astype(int),
        }
    )


def test_each_event_and_false_alarm_has_its_times_delay_and_cause():
    result = trainer.evaluate(Bundle.of(hand_network()), hand_log(), "event")
    assert [(one.kind, one.start, one.end, one.delay_seconds, one.cause) for one in result.incidents] == [
        ("caught", "2026-01-01 00:01:40", "2026-01-01 00:01:59", 3, ("ph",)),
        ("missed", "2026-01-01 00:08:20", "2026-01-01 00:08:39", None, ()),
        ("false alarm", "2026-01-01 00:13:20", "2026-01-01 00:13:29", None, ("flow",)),
    ]
    assert result.quiet_time_alarmed == 10 / 960
    assert result.simple_threshold.rule == "ph above 12.5"
    assert result.simple_threshold.mcc == pytest.approx(
        np.corrcoef(hand_log()["ph"], hand_log()["event"])[0, 1]
    )


def test_predict_names_the_cause_of_each_alarm_and_keeps_it_text():
    Bundle.of(hand_network({"ph": "tank", "=flow": "pipe"})).save("site.mfb")
    hand_log().rename({"flow": "=flow"}).write_csv("log.csv")
    motefuse("predict", "site.mfb", "log.csv", "-o", "out.csv")
    counts = pl.read_csv("out.csv").group_by("decision", "because").len()
    assert set(counts.rows()) == {("clear", "", 973), ("alarm", "ph", 17), ("alarm", "'=flow", 10)}


@pytest.mark.parametrize(
    ("high", "words"), [(0, "in alarm for 100% of normal time"), (400, "never in alarm")]
)
def test_evaluate_gives_a_stuck_bundle_no_credit(high, words):
    Bundle.of(hand_network(high=high)).save("site.mfb")
    hand_log().write_csv("log.csv")
    command = ("evaluate", "site.mfb", "log.csv", "--label", "event")
    result = json.loads(motefuse(*command, "--json"))
    assert (result["caught"], result["mcc"], result["quiet_time_alarmed"]) == (0, 0, high == 0)
    assert result["verdict"].startswith("Do not rely") and words in result["warnings"][0]
    assert motefuse(*command).splitlines()[:2] == [result["verdict"], f"Warning: {result['warnings'][0]}"]


def test_retraining_gives_a_stuck_bundle_no_credit():
    (log,) = read_logs([hand_log()], trainer.LogOptions(label="event"))
    comparison = compare(hand_network(high=0), hand_network(), [(log, int(log.times[0]))])
    assert (comparison.running.caught, comparison.running.false_alarms, comparison.new.caught) == (0, 1, 1)


@pytest.mark.parametrize(
    ("site", "words"),
    [
        ("[channels.pH]\nalarm_above = 1", "in alarm for 100% of normal time"),
        ("[channels.noise]", "catches no event"),
    ],
)
def test_train_says_first_that_its_bundle_is_useless(tmp_path, site, words):
    water(rows=3000, seed=1).with_columns(noise=pl.int_range(3000) % 2).write_csv("log.csv")
    (tmp_path / "site.toml").write_text(site)
    command = ("train", "log.csv", "--label", "event", "--site", "site.toml", "--no-report", "-o", "site.mfb")
    result = json.loads(motefuse(*command, "--json"))
    assert result["verdict"].startswith("Do not deploy") and words in result["warnings"][0]
    assert result["held_out"]["caught"] == 0
    assert motefuse(*command).splitlines()[:2] == [result["verdict"], f"Warning: {result['warnings'][0]}"]


def test_a_good_bundle_has_a_range_and_its_own_log_is_pointed_out():
    log = water(rows=6000, seed=1)
    log.write_csv("log.csv")
    result = json.loads(
        motefuse("train", "log.csv", "--label", "event", "--no-report", "--json", "-o", "site.mfb")
    )
    held_out = result["held_out"]
    assert 0 < held_out["mcc_low"] <= held_out["mcc"] <= held_out["mcc_high"] <= 1
    assert (result["warnings"], result["simple_threshold"]["hindsight"]) == ([], False)
    for seen in ("log.csv", log.tail(3000)):
        assert "was trained on" in trainer.evaluate("site.mfb", seen, "event").warnings[-1]
    later = log.with_columns(pl.col("time").dt.offset_by("1y"))
    assert trainer.evaluate("site.mfb", later, "event").warnings == ()


def test_the_range_covers_four_in_five_later_periods_that_are_like_the_log():
    random, blocks, within = np.random.default_rng(0), np.arange(24) // 6, []
    for _ in range(400):
        tallies = np.zeros((2, 24, TALLY_SIZE))
        tallies[..., HITS] = random.uniform(20, 100, (2, 24))
        tallies[..., MISSES] = 100 - tallies[..., HITS]
        tallies[..., FALSE_TICKS], tallies[..., QUIET_TICKS] = random.exponential(20, (2, 24)), 1000
        low, high = likely_range(tallies[0], blocks)
        within.append(low <= mcc(tallies[1].sum(axis=0)) <= high)
    assert 0.73 < np.mean(within) < 0.88


def one_event(bump):
    """One event of 3 standard deviations, and harmless bumps of the given size."""
    rows = np.arange(4000)
    event = rows // 100 == 20
    level = np.random.default_rng(0).normal(0, 1, 4000) + 3 * event + bump * (rows % 400 // 20 == 12)
    return pl.DataFrame({"time": rows * 60, "level": level.round(2), "event": event.astype(int)})


def with_one_event(model, **goal):
    return trainer.train(one_event(bump=2.5), "event", model=model, **goal).in_sample


def test_a_false_alarm_rate_takes_effect_with_one_event():
    strict, loose = (with_one_event("enn", false_alarms=rate) for rate in ("1/year", "100/day"))
    assert strict.false_alarms < loose.false_alarms


@pytest.mark.parametrize("model", ["evidence", "enn"])
def test_a_miss_cost_takes_effect_with_one_event(model):
    assert with_one_event(model, miss_cost=0.01).recall < with_one_event(model, miss_cost=100).recall


def test_a_missed_goal_is_said_first():
    site = trainer.Site(channels={"level": trainer.Channel(alarm_above=5)})
    training = trainer.train(one_event(bump=8), "event", site=site, false_alarms="1/week")
    assert "misses the goal" in training.verdict
    assert "you asked for at most 1." in training.warnings[0]


def test_with_no_labels_each_alarm_is_listed():
    training = trainer.train(water(rows=6000, seed=2).drop("event"))
    incidents = training.in_sample.incidents
    assert len(incidents) == len(training.episodes) > 0
    assert all(one.kind == "alarm" and one.cause for one in incidents)


@pytest.mark.parametrize(
    ("model", "flag", "value", "points", "position"),
    [
        ("logistic", "--threshold", 0.97, TradeOffs.by_sensitivity, -1),
        ("logistic", "--message-factor", 4, TradeOffs.by_message_rate, -1),
        ("vote", "--threshold-factor", 0.6, TradeOffs.by_sensitivity, 0),
    ],
)
def test_tune_gives_the_score_that_the_report_shows(model, flag, value, points, position):
    bundle, frame = water_bundle(model), water(rows=4500, seed=7)
    bundle.save("site.mfb")
    motefuse("tune", "site.mfb", flag, value, "-o", "tuned.mfb")
    Bundle.load("tuned.mfb").check()
    (log,) = read_logs([frame], trainer.LogOptions(label="event"))
    shown = points(TradeOffs(bundle.network, [LabelledLog.of(log, bundle.network)]))[position].result
    before, after = (trainer.evaluate(path, frame, "event") for path in ("site.mfb", "tuned.mfb"))
    assert (after.mcc, after.messages) == (shown.mcc, shown.messages) != (before.mcc, before.messages)


@pytest.mark.parametrize("model", ["evidence", "vote"])
def test_the_report_scores_a_lost_node_as_a_replay_without_it_does(model):
    network = water_bundle(model).network
    (log,) = read_logs([water(rows=4500, seed=7)], trainer.LogOptions(label="event"))
    shown = TradeOffs(network, [LabelledLog.of(log, network)]).without_each_node()
    for node, channels in network.site.node_channels().items():
        labelled = LabelledLog.of(log, network)
        labelled.timeline.counts[channels] = OFF
        assert shown[node] == score(network, [labelled])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Give --threshold"),
        (["--threshold-factor", 2], "Use --threshold"),
        (["--threshold", "nan"], "number"),
    ],
)
def test_tune_refuses_a_setting_that_does_not_apply(flags, message):
    Bundle.of(hand_network()).save("site.mfb")
    assert message in refusal("tune", "site.mfb", *flags, "-o", "tuned.mfb")


def test_inspect_shows_weights_and_the_threshold_and_no_rule_that_cannot_fire():
    network = hand_network()
    network.tables["weights"][2] = 0
    Bundle.of(network).save("site.mfb")
    shown = motefuse("inspect", "site.mfb")
    assert "alarm when the weights add up to 32 or more" in shown
    assert shown.count("weight 32 for a 1") == shown.count("sends 1 when") == 2
    unreachable = dataclasses.replace(network, policy=replace(network.policy, high=CERTAIN + 1))
    assert describe(Bundle.of(unreachable)).policy.startswith("alarm above a probability of 0.4 for")


def test_a_terminal_gets_one_bar_in_place_of_the_lines(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with showing_progress() as progress:
        for line in (Step("Validating", 0), "epoch 1", Step("Fitting", 0.7), "epoch 2"):
            progress(line)
    shown = terminal.getvalue()
    assert shown.count("\n") == 1
    assert "70%  epoch 2" in shown and "100%" in shown
