"""What a release has stored must open whole in every later one. Never change `stored/1`; add a folder."""

import shutil

import pytest

import motefuse_trainer as trainer
from motefuse.bundle import Bundle
from motefuse.head.storage.state_db import StateDb
from motefuse.rules import node_rules
from motefuse.site.schema import load_site
from motefuse_node.rule.fields import pad_rule
from motefuse_node.ruleset import load_rules
from parsers import STORED
from simulation.head import VirtualHead

FIRST = STORED / "1"


@pytest.mark.parametrize(
    ("model", "bundle_id", "messages"),
    [
        ("vote", "c92afd681ca7", 52),
        ("logistic", "3eaee3e30aca", 60),
        ("enn", "b7f52f9d1667", 63),
        ("slstm", "0c9640c0879c", 63),
    ],
)
def test_a_bundle_keeps_its_id_and_its_decisions(model, bundle_id, messages):
    bundle = Bundle.load(FIRST / f"{model}.mfb")
    bundle.check()
    assert (bundle.id, bundle.origin.logs[0].path) == (bundle_id, "log.csv")
    for runtime in ("native", "onnx"):
        rows = trainer.predict(bundle, FIRST / "log.csv", runtime=runtime)
        assert ((rows["decision"] == "alarm").sum(), rows["messages"].sum()) == (60, messages)


def test_a_site_file_and_a_nodes_rules():
    site, network = load_site(FIRST / "site.toml"), Bundle.load(FIRST / "vote.mfb").network
    assert (site.channels["flow"].source.route().topic, site.node_heartbeat_ticks("tank")) == (
        "tele/pump/SENSOR",
        30,
    )
    (stored,), now = (
        load_rules((FIRST / "rules.json").read_bytes()),
        node_rules(network.site, network.rules)["tank"],
    )
    assert (stored.id, stored.recorder_ticks, list(stored.rules[0])) == (
        now.id,
        40,
        pad_rule(now.channels[0].rule),
    )


def test_a_heads_state_and_recordings(tmp_path):
    folder = shutil.copytree(FIRST / "state", tmp_path / "state")
    summary = trainer.inspect(folder / "recordings" / "recordings.db")
    assert (summary.rows, summary.labels, summary.channels["ph"].missing) == (165, {"0": 90, "1": 11}, 6)

    head = VirtualHead(Bundle.load(FIRST / "vote.mfb"), folder)
    status = head.ask("status")
    assert (status["model"], status["previous"]) == ("3eaee3e30aca", "c92afd681ca7")
    assert "T03:" in status["collecting_until"]
    # An old pause no longer has a node accept its level, and the next `accept` has a number of its own.
    assert "fresh" not in head.published("motefuse/main/node/tank/rules")[-1]
    assert head.parts.pauser.pauses[head.cluster].fresh == {"tank": {"ph": 1}}
    assert [alarm["review"] for alarm in head.ask("alarms")["alarms"]] == ["real", None]
    *_, undelivered, present = head.decisions()
    assert (
        undelivered["decision"] == present["decision"] == "alarm"
        and undelivered["seq"] < 1000 < present["seq"]
    )
    assert head.state.notices("hook") and head.state.failures == head.recordings.failures == 0


def test_a_later_format_is_refused_and_left_as_it_is(tmp_path):
    folder = shutil.copytree(FIRST / "state", tmp_path / "state")
    for path, opening in (
        (folder / "state.db", lambda: StateDb(folder)),
        (recordings := folder / "recordings" / "recordings.db", lambda: trainer.inspect(recordings)),
    ):
        content = bytearray(path.read_bytes())
        content[63] = 99  # the low byte of SQLite's user_version
        path.write_bytes(content)
        with pytest.raises(trainer.MotefuseError, match="Upgrade motefuse"):
            opening()
        assert path.read_bytes() == content
