import json
import subprocess
import sys

import polars as pl
import pytest

from command import motefuse, refusal
from motefuse_trainer.scenarios.water import water
from trained import water_bundle


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    water(rows=4500, seed=7).write_csv("log.csv")
    water_bundle().save("site.mfb")


def test_a_log_goes_from_init_to_predict(tmp_path):
    motefuse("init", "log.csv", "--label", "event", "-o", "site.toml")
    site = tmp_path / "site.toml"
    site.write_text(site.read_text().replace('node = "redox"', 'node = "pH"'))
    assert "Events caught" in motefuse(
        "train", "log.csv", "--label", "event", "--site", site, "-o", "new.mfb"
    )
    assert json.loads(motefuse("inspect", "new.mfb", "--json"))["channels"]["redox"]["node"] == "pH"
    assert "sends its evidence when" in motefuse("inspect", "new.mfb")
    motefuse("predict", "new.mfb", "log.csv", "-o", "out.csv")
    rows = pl.read_csv("out.csv")
    assert (rows.columns, len(rows)) == (["time", "decision", "probability", "messages", "because"], 4500)
    result = json.loads(motefuse("evaluate", "new.mfb", "log.csv", "--label", "event", "--json"))
    assert (result["caught"], result["messages"]) == (3, rows["messages"].sum())
    assert "--force" in refusal("init", "log.csv", "--label", "event", "-o", "site.toml")


def test_inspect_reports_a_log():
    summary = json.loads(motefuse("inspect", "log.csv", "--json"))
    log = pl.read_csv("log.csv")
    assert (summary["rows"], summary["start"], summary["period_seconds"]) == (4500, "2025-01-01 00:00:00", 60)
    assert summary["channels"]["pH"]["max"] == log["pH"].max()
    assert "4,500 rows" in motefuse("inspect", "log.csv", "--label", "event")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train log.csv --label evnt -o new.mfb", "no column 'evnt'. Did you mean 'event'?"),
        ("train quiet.csv --label event -o new.mfb", "one class"),
        ("train log.csv --label event --site wrong.toml -o new.mfb", "unknown key 'heartbeat'"),
        ("train log.csv --label event --false-alarms often -o new.mfb", "as in 1/week"),
        ("train log.csv --label event -o nowhere/new.mfb", "nowhere does not exist"),
        ("train log.csv --label event -o log.csv", "one of the inputs"),
        ("predict site.mfb narrow.csv -o new.csv", "no channel 'pH'"),
        ("predict cut.mfb log.csv -o new.csv", "cut.mfb is damaged"),
        ("inspect cut.mfb", "cut.mfb is damaged"),
        ("evaluate site.mfb log.csv", "--label"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(tmp_path, command, message):
    log = pl.read_csv("log.csv")
    log.with_columns(event=0).write_csv("quiet.csv")
    log.drop("pH").write_csv("narrow.csv")
    (tmp_path / "wrong.toml").write_text("heartbeat = 5")
    (tmp_path / "cut.mfb").write_bytes((tmp_path / "site.mfb").read_bytes()[:-40])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    error = refusal(*command.split())
    assert message in error
    assert error.count("\n") <= 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_help_loads_nothing_heavy():
    code = "import sys, motefuse_deploy.cli; print({'numpy', 'polars', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_fresh_process_predicts_the_same_without_loading_scipy(tmp_path):
    motefuse("predict", "site.mfb", "log.csv", "-o", "here.csv")
    program = (
        "import atexit, sys; from motefuse_deploy.cli import main; "
        "atexit.register(lambda: print('scipy' in sys.modules)); main()"
    )
    command = [sys.executable, "-c", program, "predict", "site.mfb", "log.csv", "-o", "fresh.csv"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip() == "False"
    assert (tmp_path / "fresh.csv").read_text() == (tmp_path / "here.csv").read_text()
