import dataclasses
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from msgspec.structs import replace

import hand_network as hand_network_module
from command import attempt
from hand_network import hand_network
from motefuse.bundle import Bundle
from motefuse.codes import DECISION_NAMES, OFF, UNKNOWN
from motefuse.errors import MotefuseError
from motefuse.readings import reading_text
from motefuse.site.schema import Node
from motefuse_deploy.rehearsal import rehearse
from motefuse_node.rule.counts import FAILED
from motefuse_node.rule.fields import DISTANCE
from motefuse_trainer.dataset.timeline import Timeline
from motefuse_trainer.replay.network import replay
from subscriber import wait_until

BUNDLE = Bundle.of(hand_network({"pH °": "tank", "NH4+ mg/l": "tank", "flow": "pipe"}))


def timeline_of(counts):
    return Timeline(np.array(counts, np.int32), np.arange(len(counts[0])))


def one_event():
    """Just above the threshold in ticks 25 to 27."""
    counts = np.zeros((3, 50))
    counts[2, 25:28] = 101
    return timeline_of(counts)


def test_a_rehearsal_agrees_through_limits_failed_reads_and_outages():
    rng = np.random.default_rng(0)
    levels = rng.choice([0, 100, 101, 501, FAILED, OFF], (3, 300), p=[0.6] + [0.08] * 5)
    counts = np.repeat(levels, 7, axis=1)
    counts[:, :20] = counts[:, 1000:1100] = counts[:2, 1500:1503] = counts[:, -30:] = OFF
    timeline, changes = timeline_of(counts), []
    result = rehearse(BUNDLE, timeline, lambda tick, message: changes.append((tick, message["decision"])))
    expected = replay(BUNDLE.network, timeline.counts)
    assert (result.ticks, result.mismatches, result.first_mismatch_tick) == (2100, 0, None)
    assert result.messages == result.expected_messages == expected.messages.sum() and result.agrees
    changed = np.flatnonzero(np.diff(expected.decisions, prepend=UNKNOWN))
    assert changes == [(tick, DECISION_NAMES[expected.decisions[tick]]) for tick in changed]
    assert {decision for _, decision in changes} == set(DECISION_NAMES)


def test_real_nodes_start_afresh_after_the_same_outages_as_the_replay():
    network = hand_network({"ph": "tank"})
    rule = replace(network.rules[0], feature=DISTANCE, baseline_clip=1, high=20, forget_ticks=30)
    network = dataclasses.replace(network, rules=(rule,))
    levels, ticks = [0, OFF, 50, FAILED, 100, OFF, 150], [20, 30, 20, 30, 20, 29, 20]
    timeline, changes = timeline_of([np.repeat(levels, ticks)]), []
    result = rehearse(Bundle.of(network), timeline, lambda tick, one: changes.append((tick, one["decision"])))
    assert result.agrees
    assert [tick for tick, decision in changes if decision == "alarm"] == [149]


def test_readings_that_change_in_every_tick_cost_no_message():
    network, counts = hand_network({"ph": "tank"}), np.random.default_rng(0).permutation(100)[None]
    result = rehearse(Bundle.of(network), timeline_of(counts))
    heartbeats = counts.size // network.site.heartbeat_ticks
    assert result.messages == result.expected_messages == heartbeats


def test_hundreds_of_nodes_share_processes():
    counts = np.random.default_rng(0).choice([0, 101], (200, 40), p=[0.998, 0.002])
    result = rehearse(Bundle.of(hand_network({f"c{n}": f"n{n}" for n in range(200)})), timeline_of(counts))
    assert result.agrees and result.messages >= 800


def test_flight_recorders_upload_just_as_often_as_is_predicted():
    counts = np.zeros((3, 400), np.int32)
    counts[0, 100:103] = counts[2, 200:260] = 200
    counts[:2, 225:250] = OFF
    off, on = (hand_network(recorder_ticks=ticks, upload_ticks=70) for ticks in (0, 16))
    on = dataclasses.replace(on, site=replace(on.site, nodes={"pipe": Node(recorder_ticks=0)}))
    result = rehearse(Bundle.of(on), timeline_of(counts))
    assert result.agrees and result.messages > replay(off, counts).messages.sum() + 15


def test_nodes_that_round_wrongly_are_caught(edit_firmware):
    edit_firmware("rule/counts.py", "floor(steps + ROUNDING)", "floor(steps - ROUNDING)")
    result = rehearse(BUNDLE, one_event())
    assert (result.mismatches, result.first_mismatch_tick, result.agrees) == (3, 25, False)
    assert (result.messages, result.expected_messages) == (10, 12)


@pytest.mark.parametrize(
    ("fault", "mismatches", "first_tick"),
    [
        (
            "take = Cluster.take_report; Cluster.take_report = lambda c, n, f: take(c, n, f[:-1] + b'\\x11')",
            3,
            25,
        ),
        ("Publisher.publish = lambda p, n: b'\"alarm\"' in n.payload or publish(p, n)", 3, 25),
        (
            "Publisher.publish = lambda p, n: "
            "publish(p, n._replace(payload=n.payload.replace(b':0.9,', b':0.8,')))",
            1,
            25,
        ),
    ],
    ids=["decides wrongly", "publishes no alarm", "publishes a wrong probability"],
)
def test_a_wrong_head_is_caught(fault, mismatches, first_tick, tmp_path, monkeypatch):
    imports = (
        "from motefuse.head.detection.cluster import Cluster\n"
        "from motefuse.head.decisions.publisher import Publisher\n"
        "publish = Publisher.publish"
    )
    (tmp_path / "sitecustomize.py").write_text(f"{imports}\n{fault}")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    result = rehearse(BUNDLE, one_event())
    assert (result.mismatches, result.first_mismatch_tick) == (mismatches, first_tick)


def test_a_site_with_a_flight_recorder_and_another_makers_sensor_sends_what_predict_counts():
    stored = Path(__file__).parents[1] / "stored/1"
    result = attempt("rehearse", stored / "vote.mfb", stored / "log.csv")
    assert result.status == 0, result.err


def rehearse_cells(folder, cells):
    Bundle.of(hand_network({"t": "tank"})).save(folder / "bundle.mfb")
    rows = [f"{second};{cell}\n" for second, cell in enumerate(cells)]
    (folder / "log.csv").write_text("time;t\n" + "".join(reversed(rows)))
    result = attempt("rehearse", folder / "bundle.mfb", folder / "log.csv", "--json")
    return result, json.loads(result.out)


@pytest.mark.parametrize(
    "cells",
    [
        ["2.5 °C", "<0.1 °C", "-9999", "3.5 °C", "", "unavailable", "-999.02", "21.5 °C"],
        ["2,5", "7,125", "1.013,5", "-9999", "HIGH", "3"],
    ],
)
def test_the_head_reads_a_logs_own_cells_as_the_trainer_does(cells, tmp_path):
    result, found = rehearse_cells(tmp_path, cells)
    assert (result.status, found["mismatches"], found["first_misread"]) == (0, 0, None)


def test_a_head_that_takes_a_no_data_code_for_a_reading_is_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(reading_text, "NO_DATA_CODES", ())
    result, found = rehearse_cells(tmp_path, [1, 2, 3, -9999, 2, -9999, 1])
    assert (result.status, found["mismatches"], found["first_mismatch_tick"]) == (1, 2, 3)
    assert "is a failed read in the log, but -9999.0 as a message" in result.err


def test_a_cell_that_only_its_column_explains_is_caught(tmp_path):
    _, found = rehearse_cells(tmp_path, ["HIGH", "2.5", "HIGH", "3.5"])
    assert found["mismatches"] == 1
    assert found["first_misread"] == {"tick": 0, "channel": "t", "text": "HIGH", "in_log": None, "at_head": 1}


def test_a_crashing_node_is_named_and_leaves_no_process(edit_firmware):
    edit_firmware("node.py", "channels.sample(self._readings)\n", "1 // 0\n")
    before = set(psutil.Process().children())
    with pytest.raises(MotefuseError, match=r"node tank.*ZeroDivisionError"):
        rehearse(BUNDLE, one_event())
    assert set(psutil.Process().children()) == before


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda n: n.name)
def test_a_signal_leaves_no_process(number, tmp_path):
    if number == signal.SIGKILL and sys.platform != "linux":
        pytest.skip("only Linux ends a child with its parent")
    source = """
import time, numpy as np
from command import attempt
from hand_network import hand_network
from motefuse.bundle import Bundle
from motefuse_deploy.rehearsal import rehearse
from motefuse_trainer.dataset.timeline import Timeline
timeline = Timeline(np.zeros((3, 100), np.int32), np.arange(100))
rehearse(Bundle.of(hand_network()), timeline, lambda *_: print(flush=True) or time.sleep(60))
"""
    with subprocess.Popen(
        [sys.executable, "-c", source],
        cwd=Path(hand_network_module.__file__).parent,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
    ) as conductor:
        conductor.stdout.readline()
        children = psutil.Process(conductor.pid).children(recursive=True)
        conductor.send_signal(number)
    assert len(children) == 4 and conductor.returncode != 0
    wait_until(lambda: all(map(is_gone, children)))
    assert number == signal.SIGKILL or not list(tmp_path.iterdir())
