import dataclasses
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import motefuse_trainer as trainer
from command import attempt, motefuse, refusal
from hand_network import report
from motefuse.bundle import Bundle
from motefuse.rules import Rule
from motefuse_node.rule.word import BIT, KNOWN
from motefuse_trainer.logs.reading import read_logs
from motefuse_trainer.retraining.comparison import compare
from simulation.head import VirtualHead


def write_log(path, day, events=12, bump=0, size=10, reviewed=True):
    """A log of 6,000 minutes, with harmless bumps between the events."""
    random, minutes = np.random.default_rng(day), np.arange(6000)
    event = (minutes % 500 // 20 == 10) & (minutes < 500 * events)
    level = 20 + size * event + bump * np.isin(minutes % 500 // 20, [3, 17])
    pl.DataFrame(
        {
            "time": (np.datetime64("2026-01-01T00:00") + day * 1440 + minutes).astype("datetime64[us]"),
            **{name: (level + random.normal(0, 0.2, len(minutes))).round(2) for name in "ab"},
            **({"event": event.astype(int)} if reviewed else {}),
        }
    ).write_csv(path)


@pytest.fixture(autouse=True)
def first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_log("old.csv", 0)
    flags = ("--label", "event", "--model", "evidence", "--seed", 3, "--no-report")
    motefuse("train", "old.csv", *flags, "-o", "first.mfb")


def retrain(*logs, bundle="first.mfb"):
    result = attempt("retrain", bundle, *logs, "-o", "second.mfb", "--json")
    assert Path("second.mfb").exists() == (result.status == 0), result.err
    return result.status, json.loads(result.out)


def test_a_better_bundle_is_written_with_the_same_flags_and_never_saw_the_latest_data(tmp_path, monkeypatch):
    write_log("new.csv", 10, bump=7)
    status, comparison = retrain("new.csv")
    assert (status, comparison["events"], comparison["running"]["false_alarms"]) == (0, 6, 12)
    assert (comparison["new"]["caught"], comparison["new"]["false_alarms"]) == (6, 0)
    origin = Bundle.load("second.mfb").origin
    assert (origin.choices["model"], origin.choices["seed"]) == ("evidence", 3)
    assert [log.path for log in origin.logs] == ["old.csv", "new.csv"]
    assert np.datetime64(max(origin.fitted)[1], "us") < np.datetime64("2026-01-13T06:00")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert retrain(bundle="../second.mfb")[0] == 3


@pytest.mark.parametrize(
    ("settings", "status"), [({}, 3), ({"events": 1, "bump": 7}, 4), ({"bump": 7, "reviewed": False}, 4)]
)
def test_with_no_gain_or_too_few_events_the_running_bundle_is_kept(settings, status):
    write_log("new.csv", 10, **settings)
    found, comparison = retrain("new.csv")
    assert found == status
    if not settings.get("reviewed", True):
        # Taken as normal, the unreviewed events would have taught it to be quiet.
        assert comparison["new"]["unreviewed_alarms"] == comparison["running"]["unreviewed_alarms"] > 10


def test_a_copy_of_the_old_log_is_not_new_and_a_lost_one_is_named():
    Path("old.csv").rename("copy.csv")
    assert "trained with old.csv" in refusal("retrain", "first.mfb", "-o", "second.mfb")
    assert retrain("copy.csv")[1]["seconds"] == 0


@pytest.mark.parametrize(("shift", "drifted"), [(0, {}), (-6, {"b": "reads lower than in training"})])
def test_the_head_names_a_channel_that_has_drifted(shift, drifted):
    head, random = VirtualHead(Bundle.load("first.mfb").network), np.random.default_rng(1)
    for tick in range(1440):
        level = 20 + 10 * (tick % 500 // 20 == 10)
        head.cluster.take_reading("a", level + random.normal(0, 0.2))
        head.cluster.take_reading("b", level + shift + random.normal(0, 0.2))
        head.tick()
    assert head.ask("status")["drift"] == drifted


def bit_network():
    return trainer.train("old.csv", "event", fusion="k-of-l").bundle.network


def test_drift_shows_in_bits_alone():
    network = bit_network()
    head = VirtualHead(network)
    for tick in range(1440):
        head.cluster.take_report("a", report(network, "a", KNOWN | BIT * (tick % 40 == 0)))
        head.cluster.take_report("b", report(network, "b", KNOWN | BIT * (tick > 700)))
        head.tick()
    assert head.ask("status")["drift"] == {
        "a": "changes far more often than in training",
        "b": "is raised far more of the time than in training",
    }


def test_uploads_count_in_the_messages_and_the_budget():
    site = trainer.Site(recorder_ticks=60)
    plain, recording = (trainer.train("old.csv", "event", model="vote", site=each) for each in (None, site))
    assert recording.held_out.messages > plain.held_out.messages + 4 * recording.held_out.events
    messages = [trainer.evaluate(each.bundle, "old.csv", "event").messages for each in (plain, recording)]
    assert messages[1] >= messages[0] + 4 * 12
    trainer.train("old.csv", "event", model="vote", messages="20/day")
    with pytest.raises(trainer.MotefuseError, match="uploads"):
        trainer.train("old.csv", "event", model="vote", messages="20/day", site=site)


def test_a_log_from_before_the_old_one_is_new_too():
    write_log("earlier.csv", 300, bump=7)
    pl.read_csv("earlier.csv", try_parse_dates=True).with_columns(
        pl.col("time").dt.offset_by("-1y")
    ).write_csv("earlier.csv")
    assert retrain("earlier.csv")[0] == 0


def test_a_file_of_events_does_not_speak_for_rows_that_were_added_later():
    write_log("later.csv", 10, bump=7)
    old = pl.read_csv("old.csv")
    edges = old.filter(pl.col("event") != pl.col("event").shift(fill_value=0))["time"]
    pl.DataFrame({"start": edges[::2], "end": edges[1::2]}).write_csv("events.csv")
    old.drop("event").write_csv("growing.csv")
    motefuse(
        "train",
        "growing.csv",
        "--events",
        "events.csv",
        "--model",
        "logistic",
        "--no-report",
        "-o",
        "first.mfb",
    )
    pl.concat([old, pl.read_csv("later.csv")]).drop("event").write_csv("growing.csv")
    status, comparison = retrain()
    assert (status, comparison["running"]["false_alarms"]) == (4, 0) and comparison["running"][
        "unreviewed_alarms"
    ] > 10


def test_fewer_false_alarms_do_not_make_up_for_late_ones():
    write_log("new.csv", 10, bump=7)
    (log,), running = read_logs(["new.csv"], trainer.LogOptions(label="event")), bit_network()
    verdicts = []
    for ticks in (1, 19):
        new = dataclasses.replace(running, rules=(Rule(high=2850, rise_ticks=ticks, hold_ticks=2),) * 2)
        comparison = compare(running, new, [(log, 0)])
        assert (comparison.new.caught, comparison.new.false_alarms) == (12, 0), comparison
        verdicts.append(comparison.verdict)
    assert verdicts == ["better", "not better"]
