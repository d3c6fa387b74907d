"""`stored/1-pushing` has what release 0.1.0 left when it stopped during a push, a pause and an alarm.

Its head ran `stored/1/enn.mfb` for 166 minutes, and no broker had taken any decision. The node `tank` read a
pH near 7, then 9 in minutes 61 to 70, and 13 from minute 161. Never change that folder.
"""

import json
import shutil
from collections import Counter

import pytest

import motefuse_trainer as trainer
from memory_node import Files, MemoryNode, run
from motefuse import recordings
from motefuse.bundle import Bundle
from motefuse.head.detection.report import decode_report, decode_words
from motefuse.mqtt import topics
from motefuse_node.rule.counts import FRACTION_BITS
from motefuse_node.rule.fields import BASELINE
from motefuse_node.rule.word import BIT, FLAG_BITS, KNOWN, LIMIT
from parsers import STORED
from simulation.head import VirtualHead

FOLDER = STORED / "1-pushing"
START = 1_799_990_000
RUNNING, STAGED = "b7f52f9d1667", "3eaee3e30aca"


@pytest.fixture
def state(tmp_path):
    return shutil.copytree(FOLDER / "state", tmp_path / "state")


@pytest.fixture
def head(state):
    running = VirtualHead(Bundle.load(STORED / "1" / "enn.mfb"), state)
    yield running
    assert running.state.failures == running.recordings.failures == 0
    running.close()


def stored_node(reading):
    return MemoryNode(Files({path.name: path.read_bytes() for path in (FOLDER / "node").iterdir()}), reading)


def test_the_undelivered_decisions_go_out_in_order_and_the_alarm_stays(head):
    *undelivered, present = head.decisions()
    assert [(one["seq"], one["decision"]) for one in undelivered] == [
        (1, "clear"),
        (3, "alarm"),
        (4, "clear"),
        (6, "unknown"),
        (7, "alarm"),
    ]
    assert present["seq"] > 1007 and head.tick(5) == ["alarm"] * 5
    assert head.cluster.running.tripped() == {"ph"}


def test_the_alarms_and_their_notices(head):
    keys = ("number", "start", "end", "because", "review", "unacknowledged")
    assert [tuple(alarm[key] for key in keys) for alarm in head.ask("alarms")["alarms"]] == [
        (1, START + 61 * 60, START + 71 * 60, ["ph", "flow"], "real", False),
        (2, START + 161 * 60, None, ["ph"], None, True),
    ]
    texts = [json.loads(notice)["text"] for _, notice in head.state.notices("hook")]
    assert texts == ["Alarm in main: ph, flow.", "Alarm in main: ph."]


def test_the_pause_runs_to_its_end(head):
    assert head.ask("status")["paused"] == {"flow": "2027-01-15T09:53:20Z"}
    head.tick(112)
    assert head.cluster.paused() == {"flow"}
    head.tick(3)
    assert not head.cluster.paused()


def test_the_baseline_of_a_bare_reading(head):
    assert head.cluster.running.channel_states()["flow"].rule_state[BASELINE] == 1903


def test_the_push_is_finished_with_the_stored_node(head):
    status, rules = head.ask("status"), head.published(topics.rules("main", "tank"))[-1]
    assert (status["model"], status["pushing"]["bundle"]) == (RUNNING, STAGED)
    assert (rules["id"], rules["next"]["id"]) == (1005221, 3399993)
    node = stored_node(13.0)
    for _ in range(15):
        run([node], 60_000)
        while node.link.reports:
            head.send(topics.report("main", "tank"), node.link.reports.pop(0))
        assert head.tick() == ["alarm"]
    status = head.ask("status")
    assert (status["model"], status["previous"], status["nodes"]["tank"]) == (STAGED, RUNNING, "ok")


def test_the_node_keeps_both_sets_of_rules_with_their_baselines_and_its_limit():
    node = stored_node(13.0)
    sets = node.node.sets
    assert [one.ruleset.id for one in sets] == [1005221, 3399993]
    assert [one.states[0][BASELINE] >> FRACTION_BITS for one in sets] == [76, 76]
    run([node], 60_000)
    each = zip(map(decode_report, node.link.reports), sets, strict=True)
    assert [decode_words(report.words, one.ruleset.rules) for report, one in each] == [
        [131 << FLAG_BITS | KNOWN | LIMIT],  # the stored value, which is within a send step of the reading
        [KNOWN | BIT | LIMIT],
    ]


def test_the_recording(state):
    path = state / "recordings" / "recordings.db"
    with recordings.opened(path) as file:
        setting, *notes, batch = map(recordings.unpack, recordings.cluster_contents(file, "main"))
    assert list(setting.site.channels) == ["ph", "flow"]
    assert notes == [
        recordings.Mark(START + 61 * 60, START + 71 * 60, "real"),
        recordings.Mark(START + 10 * 60, START + 50 * 60, "quiet"),
        recordings.Pause(START + 160 * 60, START + 280 * 60, "flow"),
    ]
    assert Counter(batch.readings["flow"][1]) == {30: 156, 22: 10}
    assert [upload.columns().shape for upload in batch.uploads] == [(1, 40), (1, 20), (1, 10), (1, 40)]
    assert [decode_report(report).rule_id for _, _, report in batch.reports].count(1005221) == 7
    assert len(recordings.decision_changes(batch)) == 5

    summary = trainer.inspect(path)
    ph = summary.channels["ph"]
    assert (summary.rows, summary.labels) == (166, {"0": 41, "1": 11})
    assert (ph.readings, ph.min, ph.max) == (110, 7.0, 13.1)
