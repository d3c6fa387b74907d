"""The commands on Windows: imitated under `make test`, and on Windows' Python under `make test-wine`.

The broker and the board run on Linux in both.
"""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import polars as pl
import pytest

from boards import SerialBoard
from command import motefuse
from deploy.web.visitor import Visitor
from hand_network import hand_network
from motefuse.bundle import Bundle
from motefuse_deploy.local.mosquitto import HOST, loopback_broker
from motefuse_deploy.local.processes import running
from motefuse_trainer.scenarios.water import water
from ports import reserved_port
from subscriber import wait_until

WINE = os.environ.get("WINE_FOLDER")
HERE = Path(__file__).parent
COMMAND = (
    [HERE / "wine_python", "-m", "motefuse_deploy"] if WINE else [sys.executable, HERE / "like_windows.py"]
)
CHANNEL = "Δ 水温 °C"  # the code page 1252 has only the last of these signs
SITE = 'period_seconds = 1\n[channels.ph]\nnode = "tank"\nsensor = { driver = "adc", pin = 34 }\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "Müller #1 [new]").mkdir()
    monkeypatch.chdir(tmp_path / "Müller #1 [new]")
    monkeypatch.setenv("MOTEFUSE_WIFI_PASSWORD", "wifi secret")
    if WINE:
        monkeypatch.setattr("subscriber.PATIENCE_SECONDS", 600)  # the first run compiles the kernels
    Path("site.toml").write_text(SITE)


def windows(*arguments, status=0, stdin=b""):
    """Run a command, and return its output, or its error message if it is meant to fail."""
    done = subprocess.run([*COMMAND, *map(str, arguments)], input=stdin, capture_output=True, timeout=900)
    printed, said = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status, printed + said
    return said if status else printed


@contextmanager
def windows_head(url, *flags):
    command, log = [*COMMAND, "run", "site.mfb", "--broker", url, "--state-dir", "state"], Path("head.log")
    with running("the head", [*command, *flags], log) as head:
        wait_until(lambda: b"is connected" in log.read_bytes() or head.process.poll() is not None)
        assert head.process.poll() is None, log.read_text()
        yield head


def test_a_bundle_from_windows_decides_the_same_on_linux():
    windows("simulate", "water", "-o", "simulated.csv")
    assert "event" in pl.read_csv("simulated.csv").columns
    water(rows=4500, seed=7).rename({"pH": CHANNEL}).write_csv("log[1].csv")
    summary = json.loads(windows("inspect", "log[1]*.csv", "--timezone", "Europe/Berlin", "--json"))
    assert summary["rows"] == 4500 and CHANNEL in summary["channels"]
    windows("init", "log[1].csv", "--label", "event", "-o", "new.toml")
    assert "Events caught" in windows(
        "train", "log[1].csv", "--label", "event", "--site", "new.toml", "-o", "site.mfb"
    )
    assert Bundle.load("site.mfb").id in Path("site.report.html").read_text()
    windows("predict", "site.mfb", "log[1].csv", "-o", "windows.csv")
    motefuse("predict", "site.mfb", "log[1].csv", "-o", "linux.csv")
    assert Path("windows.csv").read_bytes() == Path("linux.csv").read_bytes()
    assert "alarm" in pl.read_csv("windows.csv")["decision"]
    scoring = ("evaluate", "site.mfb", "log[1].csv", "--label", "event", "--json")
    assert json.loads(windows(*scoring))["caught"] == json.loads(motefuse(*scoring))["caught"] > 0
    windows("tune", "site.mfb", "--threshold", 0.9, "-o", "tuned.mfb")
    assert Bundle.load("tuned.mfb").network.policy != Bundle.load("site.mfb").network.policy
    windows("retrain", "site.mfb", "-o", "better.mfb", status=4)  # there are no new events to compare on
    windows("export", "site.mfb", "exported")
    assert Path("exported/model.onnx").read_bytes() == Bundle.load("site.mfb").network.graph


def test_an_operator_runs_a_head(broker, subscribe, monkeypatch):
    monkeypatch.setenv("MOTEFUSE_BROKER", broker.url)
    settings = {"period_seconds": 0.1, "heartbeat_ticks": 1_000_000}
    Bundle.of(hand_network({CHANNEL: "tank"}, **settings)).save("site.mfb")
    (pushed := Bundle.of(hand_network({CHANNEL: "tank"}, high=120, **settings))).save("new.mfb")
    client = subscribe(broker, "motefuse/main/decision")
    with windows_head(broker.url) as head:
        assert "Another head" in windows("run", "site.mfb", "--state-dir", "state", status=1)
        windows("feed", "--channel", CHANNEL, stdin=b"20\r\n")
        assert client.next_decision("alarm")["because"] == [CHANNEL]
        assert CHANNEL in windows("watch", "--once")
        windows("acknowledge")
        windows("pause", "--for", "1h")
        client.next_decision("unknown")
        windows("resume")
        client.publish(f"motefuse/main/reading/{CHANNEL}", "7")
        client.next_decision("clear")
        assert CHANNEL in windows("accept", CHANNEL)
        assert "FAIL" not in windows("doctor", "site.mfb")
        windows("label", "real", 1)
        windows("collect")
        windows("fetch")
        assert Path("recordings.db").read_bytes().startswith(b"SQLite")
        assert pushed.id in windows("push", "new.mfb")
        head.process.send_signal(signal.SIGINT)
        assert head.process.wait(60) == 0
    with windows_head(broker.url):
        assert json.loads(windows("label", "--json"))[0]["review"] == "real"
        client.next_json(lambda decision: decision["model"] == pushed.id)


def test_provisioned_files_suit_a_pi_and_log_in_over_tls(monkeypatch):
    port, folder = reserved_port(), Path("secure").absolute()
    windows("provision", "site.toml", "--host", HOST, "-o", "secure")
    written = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert b"\r" not in written and b"\\" not in written and b"/etc/motefuse/broker.pem" in written
    settings = (
        f"password_file {folder}/passwords\nlistener {port} {HOST}\n"
        f"certfile {folder}/broker.pem\nkeyfile {folder}/broker.key"
    )
    monkeypatch.setenv("MOTEFUSE_PASSWORD", (folder / "secrets/operator.toml").read_text().split('"')[1])
    with loopback_broker(settings=settings):
        login = ("--broker", f"mqtts://operator@{HOST}:{port}", "--ca", "secure/ca.pem")
        windows("feed", *login, stdin=b"ph=7\r\n")
    assert "No broker is listening" in windows("watch", "--once", *login, status=1)


def test_the_page_is_served_until_ctrl_c(broker):
    command = [*COMMAND, "web", "--broker", broker.url, "--port", "0", "--cluster", "main"]
    with running("the page", command, Path("web.log")) as web:
        with Visitor(web.process.stdout.readline().split()[-1].decode()).events() as page:
            page.until("main", "unknown", "No decision")
            web.process.send_signal(signal.SIGINT)
            assert web.process.wait(60) == 0
        assert "Traceback" not in web.log.read_text()


def test_a_board_is_flashed_and_a_name_stays_as_typed(tmp_path):
    wifi = "~home$$ %PATH%"
    with SerialBoard(tmp_path / "board") as board:
        port = board.port
        if WINE:
            port, device = "COM33", Path(WINE, "prefix/dosdevices/com33")
            device.unlink(missing_ok=True)
            device.symlink_to(board.port)
        access = ("--wifi", wifi, "--broker", f"mqtt://{HOST}:{reserved_port()}")
        assert "first reading" in windows("flash", "tank", "--site", "site.toml", *access, "--port", port)
    assert json.loads((board.folder / "node.json").read_text())["wifi"] == wifi
    assert (board.folder / "motefuse_node/rule/step.mpy").is_file()


def test_a_notice_reaches_its_webhook():
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            notices.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    notices = []
    with HTTPServer((HOST, 0), Receiver) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        Path("notify.toml").write_text(f'[[webhooks]]\nurl = "http://{HOST}:{server.server_port}/"')
        windows("notify", "notify.toml")
    assert [notice["text"] for notice in notices] == ["This is a test from motefuse."]


@pytest.mark.parametrize("command", ["demo", "rehearse site.toml site.toml"])
def test_what_cannot_run_says_what_to_use_before_it_reads_anything(command):
    message = windows(*command.split(), status=1)
    assert "WSL" in message and "`evaluate`" in message and message.count("\n") == 1
