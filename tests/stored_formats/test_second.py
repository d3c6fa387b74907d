"""`stored/2` has the formats that followed release 0.1.0. Once they are released, never change it.

`evidence.mfb` was trained on the simulated `log.csv` with `site.toml`, and `apply` made `applied.mfb` of it
with `edited.toml`. A head then ran for 178 minutes with `tank` on Wi-Fi and `well` on LoRaWAN. It saw an
event in minutes 61 to 70, switched bundles in minute 150, and stopped in an alarm, with `tank` cut off.
`messages.json` has the nodes' messages by their minute.
"""

import io
import json
import shutil
from collections import Counter

import msgspec
import pytest

import motefuse_trainer as trainer
from lorawan.link_bench import MemoryModem
from memory_node import Clock, Files, Link
from motefuse import recordings
from motefuse.bundle import Bundle
from motefuse.changes.site_edit import apply_file
from motefuse.head.backup.archive import Archive
from motefuse.head.backup.restore import restore
from motefuse.head.detection.report import decode_readings, decode_report, decode_words
from motefuse.lorawan.node_link import NodeLink
from motefuse.lorawan.packets import decode_report_packet
from motefuse.rules import node_rules
from motefuse.site.schema import load_site
from motefuse_node.lorawan.node import LorawanNode
from motefuse_node.lorawan.packets import read_downlink
from motefuse_node.lorawan.rules_progress import progress
from motefuse_node.lorawan.rules_receiver import take_piece
from motefuse_node.node import Node
from motefuse_node.outputs.switches import Switches
from motefuse_node.persistence import Persistence
from motefuse_node.rule.fields import BASELINE, pad_rule
from motefuse_node.rule.word import FLAG_BITS, FLAG_MASK, KNOWN, LIMIT
from motefuse_node.ruleset import load_rules
from motefuse_node.sleep.snapshot import decode
from parsers import STORED
from simulation.broker import VirtualBroker, VirtualClock
from simulation.head import RecordingQueue, VirtualHead

FOLDER = STORED / "2"
MESSAGES = json.loads((FOLDER / "messages.json").read_bytes())
STOP = 1_800_000_000 + 178 * 60
TRAINED, APPLIED = "2cae8768144a", "b44709384523"
TANK_RULES, NEW_TANK_RULES, WELL_RULES, NEW_WELL_RULES = 7632118, 3970443, 4911847, 8263951


def rules_of(name):
    network = Bundle.load(FOLDER / f"{name}.mfb").network
    return node_rules(network.site, network.rules)


def files_of(node):
    return Files({path.name: path.read_bytes() for path in (FOLDER / node).iterdir()})


def restored(node, files, after_sleep):
    Persistence(node, files).restore(decode(files["snapshot"]) if after_sleep else None)
    return node


@pytest.mark.parametrize(
    ("name", "bundle_id", "rule_ids"),
    [("evidence", TRAINED, [TANK_RULES, WELL_RULES]), ("applied", APPLIED, [NEW_TANK_RULES, NEW_WELL_RULES])],
)
def test_a_bundle_keeps_its_ids_and_its_decisions(name, bundle_id, rule_ids):
    bundle = Bundle.load(FOLDER / f"{name}.mfb")
    bundle.check()
    assert (bundle.id, bundle.network.model, bundle.origin.logs[0].path) == (bundle_id, "evidence", "log.csv")
    assert [rules_of(name)[node].id for node in ("tank", "well")] == rule_ids
    for runtime in ("native", "onnx"):
        rows = trainer.predict(bundle, FOLDER / "log.csv", runtime=runtime)
        assert ((rows["decision"] == "alarm").sum(), rows["messages"].sum()) == (89, 87)


def test_an_applied_bundle_keeps_its_inputs_and_its_history():
    trained, applied = (Bundle.load(FOLDER / f"{name}.mfb") for name in ("evidence", "applied"))
    *read, unread = applied.network.site.channels
    assert (read, unread) == (["acidity", "meter", "vane", "upper", "lower", "drop"], "air")
    assert list(applied.network.columns) == list(range(6))
    step = applied.origin.applied[-1]
    assert (step.operator, step.path, step.base) == ("operator", "site.toml", TRAINED)
    assert apply_file(trained, load_site(FOLDER / "edited.toml")).bundle.network.site == applied.network.site


def test_a_site_file_with_the_new_keys():
    site = load_site(FOLDER / "edited.toml")
    acidity, meter, vane, _, _, drop, air = site.channels.values()
    assert (acidity.earlier_names, acidity.hysteresis, acidity.alarm_after_seconds) == (["ph"], 0.5, 120)
    assert (acidity.sensor.scale, acidity.sensor.offset) == (3.5, 0.25)
    assert (meter.kind, vane.kind, vane.turn, drop.sum) == ("total", "angle", 360, {"upper": 1, "lower": -1})
    assert (air.source.eui, site.modems()["well"].eui) == ("00000000000000b2", "00000000000000a1")
    assert (site.lorawan.server, site.lorawan.loss, site.lorawan.downlinks_a_day) == ("things_stack", 0.1, 50)
    assert (site.relations, site.nodes["tank"].low_battery_volts) == (False, 3.4)
    assert msgspec.structs.astuple(site.outputs["horn"]) == ("hall", "siren", 5, "high", "last", 600)


def test_reports_of_format_2():
    past_limit, after_gap = (decode_report(bytes.fromhex(MESSAGES["reports"][at])) for at in ("173", "162"))
    assert past_limit[1:5] == (NEW_TANK_RULES, 11, 5, 173)
    assert decode_readings(past_limit.readings, [0.1, 1, 1]) == (0, [13.0, 1865, 356])
    words = decode_words(past_limit.words, [one.rule for one in rules_of("applied")["tank"].channels])
    assert [(word & FLAG_MASK, word >> FLAG_BITS) for word in words] == [
        (KNOWN | LIMIT, 12906),
        (KNOWN, 0),
        (KNOWN, 17),
    ]
    assert after_gap.earlier == [(161, bytes.fromhex("0101e9ffff000000200000"))]
    assert decode_report(bytes.fromhex(MESSAGES["reports"]["161"])).epoch == 1


def test_lorawan_uplinks():
    uplinks = {
        int(minute): (port, bytes.fromhex(text)) for minute, (port, text) in MESSAGES["uplinks"].items()
    }
    packet = decode_report_packet(*uplinks[62])
    assert packet[1:6] == (WELL_RULES, 22, 6, 62, 62)
    assert decode_readings(packet.readings, [0.1, 0.1])[1] == pytest.approx([24.1, 15.1])
    assert [change[:2] for change in packet.earlier] == [(61, 62)]
    assert packet.words[:5] == b"\x11\x01" + (8861).to_bytes(3, "little")

    link = NodeLink(Bundle.load(FOLDER / "evidence.mfb").network.site, "well")
    arrivals = {minute: link.take_uplink(*uplink, 60 * minute) for minute, uplink in uplinks.items()}
    reports = [decode_report(one.report) for one in arrivals.values() if one.report]
    assert [one.tick for one in reports] == [1, 6, 61, 62, 71, 131, 134]
    status = json.loads(arrivals[135].status)
    assert (status["rules"], status["stored"], status["safe_mode"]) == (WELL_RULES, True, False)
    assert link.state.rules.progress == progress(files_of("well"))


def test_lorawan_downlinks_rebuild_the_stored_rules():
    first, last = (read_downlink(bytes.fromhex(MESSAGES["downlinks"][at])) for at in ("131", "133"))
    assert first[:2] == ([(WELL_RULES, 22, 71)], None)
    files = Files({"rules.json": msgspec.json.encode(rules_of("evidence")["well"])})
    assert take_piece(files, first[2]) is None
    assert take_piece(files, last[2]) == files_of("well")["rules.json"]
    assert files["pieces"] == files_of("well")["pieces"]


def test_wired_and_lorawan_rules():
    (tank,), (well, coming) = (load_rules(files_of(node)["rules.json"]) for node in ("tank", "well"))
    assert (tank.id, tank.wiring) == (NEW_TANK_RULES, {"channels": [["acidity", ["ph"], None]]})
    for rule, channel in zip(tank.rules, rules_of("applied")["tank"].channels, strict=True):
        assert list(rule) == pad_rule([*channel.rule, *channel.optional]) + list(channel.evidence)
    assert (well.id, coming.id, well.link) == (WELL_RULES, NEW_WELL_RULES, (1, 222, 22003))
    assert [(place, list(terms)) for place, terms in well.sums] == [(2, [1, 0, 1, 1, -1])]


@pytest.mark.parametrize("after_sleep", [False, True])
def test_a_wifi_node_keeps_its_baselines_and_its_unconfirmed_changes(after_sleep):
    link, sensors = Link(), {"ph": lambda: 7.0, "meter": lambda: 1895, "vane": lambda: 0}
    node = restored(Node(link, sensors, 12, log=str), files_of("tank"), after_sleep)
    assert [state[BASELINE] for state in node.channels.states[:2]] == [4850, 320]
    node.tick()
    report = decode_report(link.reports[0])
    assert (report.boot, report.late, report.tick) == (11, not after_sleep, 179 if after_sleep else 178)
    assert report.earlier[0] == (177, bytes.fromhex("1101341e00000000080000"))
    assert node.outbox.ran_until == (None if after_sleep else [11, 239])
    if after_sleep:
        node.on_record_signal(b"off")
        node.tick()
        rows = recordings.Upload(0, 60, list(sensors), link.uploads[0].partition(b"\n")[2])
        assert rows.columns()[0].tolist() == [13] * 5 + [7] * 4


@pytest.mark.parametrize("after_sleep", [False, True])
def test_a_lorawan_node_keeps_both_sets_of_rules_with_their_baselines(after_sleep):
    files, sensors = files_of("well"), {"upper": lambda: 20.0, "lower": lambda: 15.0}
    node = LorawanNode(MemoryModem, sensors, 23, 60_000, (1, 222, 0), files, Clock(), str)
    restored(node, files, after_sleep)
    assert [one.ruleset.id for one in node.sets] == [WELL_RULES, NEW_WELL_RULES]
    assert [state[BASELINE] for state in node.channels.states[:2]] == [12862, 9597]
    assert (node.outbox.boot, node.outbox.tick) == ((22, 178) if after_sleep else (23, 0))


def test_a_rewired_siren_sounds_again_after_a_power_cut():
    pins = {}
    switches = Switches({}, files_of("hall"), pins.__setitem__)
    assert (switches.status()["states"], pins) == ({"horn": ["siren", "on"]}, {6: True})


@pytest.fixture(params=["state", "backup"])
def state(request, tmp_path):
    if request.param == "state":
        return shutil.copytree(FOLDER / "state", tmp_path / "state")
    restore(Archive(io.BytesIO((FOLDER / "backup.zip").read_bytes()), "it"), tmp_path / "state", STOP)
    return tmp_path / "state"


def test_a_heads_state(state):
    broker = VirtualBroker(VirtualClock())
    broker.clock.wall_offset = STOP + 60
    head = VirtualHead(
        Bundle.load(FOLDER / "evidence.mfb"), state, broker=broker, webhooks=[RecordingQueue()]
    )
    status = head.ask("status")
    assert (status["model"], status["previous"]) == (APPLIED, TRAINED)
    assert status["paused"] == {"vane": "2027-01-15T12:50:00Z"}
    assert {(one["kind"], one["node"]) for one in status["warnings"]} == {
        ("battery", "tank"),
        ("dead", "hall"),
    }
    assert status["lorawan"]["well"]["downlinks_left"] == 43
    assert [(one["review"], one["ending"], one["bundle"]) for one in head.ask("alarms")["alarms"]] == [
        ("real", "recovered", TRAINED),
        (None, None, APPLIED),
    ]
    assert head.state.told["main"].alarm and head.state.pauses["main"].fresh == {"tank": {"meter": 1}}
    assert head.cluster.running.channel_states()["air"].rule_state[BASELINE] == 13760
    streams = head.cluster.history.state.streams["tank"]
    assert [(one.rule_id, one.confirmed) for one in streams] == [(TANK_RULES, 100), (NEW_TANK_RULES, 173)]
    assert head.tick(3) == ["alarm"] * 3 and head.cluster.running.tripped() == {"acidity"}
    chart = head.ask("history", start="2027-01-15T08:00:00Z", end="2027-01-15T11:00:00Z", points=4)
    assert [max(filter(None, chart["channels"][name]["high"])) for name in ("acidity", "upper")] == [13, 24.1]
    assert head.state.failures == head.recordings.failures == 0
    head.close()


def test_recordings(state):
    path = state / "recordings" / "recordings.db"
    with recordings.opened(path) as file:
        entries = list(map(recordings.unpack, recordings.cluster_contents(file, "main")))
        assert file.execute("SELECT count(*) FROM summaries").fetchone() == (3,)
    kinds = Counter(map(recordings.kind_of, entries))
    assert (kinds["mark"], kinds["site"]) == (2, 2) and kinds["batch"] >= 28
    pauses = [(one.channel, one.accepted) for one in entries if isinstance(one, recordings.Pause)]
    assert pauses == [("meter", True), ("vane", False)]
    assert entries[0].reported[1] == recordings.ReportedChannels(
        "well", WELL_RULES, ["upper", "lower"], [0.1, 0.1]
    )

    summary = trainer.inspect(path)
    assert (summary.rows, summary.labels) == (152, {"0": 29, "1": 15})
    assert {name: (one.readings, one.max) for name, one in summary.channels.items()} == {
        "acidity": (95, 13),
        "meter": (94, 1855),
        "vane": (94, 359),
        "air": (78, 21.5),
    }
