"""The rule on a 32-bit chip, with single floats, against the trainer."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from command import motefuse
from motefuse.bundle import Bundle
from motefuse.codes import SILENT
from motefuse.head.detection.report import decode_readings, decode_report, decode_words
from motefuse.head.values.shown import shown_channels
from motefuse.rules import node_rules, rule_table, rules_for_board
from motefuse_node.rule.counts import to_counts
from motefuse_trainer.dataset.timeline import lay_out
from motefuse_trainer.logs.options import LogOptions
from motefuse_trainer.logs.reading import read_logs
from motefuse_trainer.replay.network import Nodes
from random_rules import PRINT_FRAMES, write_random_nodes

SITE = """
period_seconds = 60
relations = false
[channels]
supply = { node = "plant", resolution = 0.05, alarm_above = 78, alarm_after_seconds = 120 }
back = { node = "plant", valid_min = 0 }
drop = { sum = { supply = 1, back = -0.5 }, alarm_above = 58 }
meter = { node = "plant", kind = "total" }
wind = { node = "plant", kind = "angle" }
door = { node = "plant", alarm_above = 0.5 }
"""
RUN_NODE = """
import json
from motefuse_node.node import Node

class Link:
    connected = idle = True
    def attach(self, node): pass
    def send_status(self, status): return True
    def send_report(self, report):
        print(report.hex())
        return True

readings = {}
names = json.load(open("names"))
node = Node(Link(), {name: lambda name=name: readings[name] for name in names}, 1)
node.on_rules(open("rules", "rb").read(), True)
for line in open("rows"):
    readings.update(zip(names, json.loads(line)))
    node.tick()
    node.on_receipt({"rules": node.channels.ruleset.id, "boot": 1, "tick": node.outbox.tick, "gap": False})
"""
PRINT_COUNTS = """
import json
from motefuse_node.rule.counts import to_counts
for resolution in json.loads(%r):
    print([to_counts(sixteenths / 16, resolution) for sixteenths in range(-880, 2001, 3)])
"""


# The readings of a hundred nodes do not fit one board's flash.
@pytest.mark.parametrize(
    ("seed", "nodes"), [(0, 4), *(pytest.param(seed, 25, marks=pytest.mark.slow) for seed in range(1, 5))]
)
def test_random_rules_give_the_trainers_frames(power_on, firmware, tmp_path, seed, nodes):
    expected = write_random_nodes(tmp_path, nodes, seed)
    board = power_on(files=firmware | {"nodes": (tmp_path / "nodes").read_bytes()})
    assert board.execute(PRINT_FRAMES).split() == expected
    assert len(expected) > 12 * nodes


def test_a_thermometers_readings_round_to_the_trainers_counts(power_on, firmware):
    resolutions = [0.001, 0.01, 0.02, 0.05, 0.0625, 0.1, 0.25, 0.5, 1.0]
    printed = power_on(files=firmware).execute(PRINT_COUNTS % json.dumps(resolutions))
    expected = [[to_counts(step / 16, one) for step in range(-880, 2001, 3)] for one in resolutions]
    assert list(map(json.loads, printed.splitlines())) == expected


def plant_log(ticks):
    rng, tick = np.random.default_rng(0), np.arange(ticks)
    event = tick % 200 // 15 == 9
    back = np.round(40 + rng.normal(0, 0.3, ticks) - 6 * event, 2)
    return pl.DataFrame(
        {
            "time": 60 * tick,
            "supply": np.round(16 * (70 + rng.normal(0, 0.5, ticks) + 9 * event)) / 16,
            "back": np.where(tick % 97 == 50, -1, back),
            "meter": np.round(90_000 + np.cumsum(rng.uniform(1, 2, ticks) + 3 * event), 1),
            "wind": np.round(rng.normal(0, 15, ticks) + 120 * event) % 360,
            "door": (tick % 170 == 100).astype(int),
            "event": event.astype(int),
        }
    )


def test_a_whole_node_with_trained_rules_sends_the_trainers_reports(power_on, firmware):
    plant_log(3000).write_csv("log.csv")
    Path("site.toml").write_text(SITE)
    motefuse("train", "log.csv", "--label", "event", "--site", "site.toml", "-o", "site.mfb")
    network = Bundle.load(Path("site.mfb")).network
    assert sum(bool(rule.evidence and rule.evidence.thresholds) for rule in network.rules) > 1

    table = plant_log(300).drop("event")
    table.write_csv("short.csv")
    (log,) = read_logs([Path("short.csv")], LogOptions())
    blocks = Nodes(network.site, network.rules).run(lay_out(log, network.site).counts)
    each_tick = np.concatenate([reports for _, reports, _ in blocks]).tolist()
    expected = [(tick, words) for tick, words in enumerate(each_tick, 1) if words[0] != SILENT]

    files = {
        "rules": rules_for_board("plant", node_rules(network.site, network.rules)["plant"]),
        "names": json.dumps(table.columns[1:]).encode(),
        "rows": "\n".join(json.dumps(row[1:]) for row in table.rows()).encode(),
    }
    printed = power_on(files=firmware | files).execute(RUN_NODE)
    reports = [decode_report(bytes.fromhex(line)) for line in printed.split()]
    rules = rule_table(network.rules).tolist()
    assert [(report.tick, decode_words(report.words, rules)) for report in reports] == expected
    assert len(expected) > 20

    # The board's floats must not change a reading that is shown, even a large total.
    measured = {name: one for name, one in shown_channels(network).items() if not one.weights}
    for report in reports:
        _, readings = decode_readings(report.readings, [one.resolution for one in measured.values()])
        row = table.row(report.tick - 1, named=True)
        for (name, channel), reading in zip(measured.items(), readings, strict=True):
            assert channel.shown(reading) == channel.shown(row[name])
