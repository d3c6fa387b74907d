"""The guide to changing a site, on mosquitto with TLS, a head and MicroPython nodes.

After each change, each trained channel must still catch its event, which passes no hard limit.
"""

import json
import os
import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl

from boards import SerialBoard
from command import attempt, motefuse
from guide import Guide
from motefuse_deploy.local.mosquitto import HOST
from ports import reserved_port
from subscriber import wait_until

PERIOD_SECONDS = 0.025
LOG_TICKS = 480
CALM, EVENT = 20, 30
# It stands in for all of a board's pins. It counts its reads, so that the test can go by the node's ticks.
SENSOR = """
import json, random
random.seed(1)

def read():
    with open("samples", "a") as samples:
        samples.write(".")
    with open("../pins.json") as file:
        return {pin: round(level + random.uniform(-0.3, 0.3), 2) for pin, level in json.load(file).items()}
"""


class LiveSite:
    def __init__(self, guide):
        self._text, self._edits = guide.blocks("toml")[0], guide.blocks("diff")
        self._pins = {"4": CALM, "34": CALM, "14": CALM, "35": CALM, "13": CALM + 1.5}
        self.trained = {"temperature": "4", "pressure": "34"}  # the pin of each
        Path("own.py").write_text(SENSOR)
        self._write_pins(self._pins)
        self.write(self._text)

    def write(self, text):
        self._text = text
        text = re.sub(
            r'driver = "\w+", pin = (\d+)', r'driver = "file", path = "own.py", quantity = "\1"', text
        )
        timing = f"period_seconds = {PERIOD_SECONDS}\ngrace_ticks = 800"
        Path("site.toml").write_text(text.replace("period_seconds = 60", timing))

    def edit(self):
        """Make the guide's next edit, and return the file's text from before it."""
        lines, before = self._edits.pop(0).splitlines(keepends=True), self._text
        old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
        assert not old or before.count(old) == 1
        self.write(before.replace(old, new) if old else f"{before}\n{new}")
        return before

    def _write_pins(self, pins):
        Path("draft").write_text(json.dumps(pins))
        Path("draft").replace("pins.json")

    def pass_ticks(self, ticks, node="tank"):
        samples = Path(node, "samples")
        until = wait_until(lambda: samples.exists() and samples.stat().st_size) + ticks
        wait_until(lambda: samples.stat().st_size >= until)

    def wait_for(self, decision, cause=""):
        shown = []

        def is_shown():
            shown[:] = [attempt("watch", "--once").out]
            return shown[0].startswith(decision) and cause in shown[0]

        try:
            wait_until(is_shown)
        finally:
            print(*shown)

    def raise_alarm(self, channel, pin, level=EVENT):
        self.wait_for("clear")
        self._write_pins(self._pins | {pin: self._pins[pin] - CALM + level})
        self.pass_ticks(12)
        self.wait_for("alarm", f"because of {channel}")
        self._write_pins(self._pins)
        self.pass_ticks(25)
        self.wait_for("clear")

    def catch_events(self):
        for channel, pin in self.trained.items():
            self.raise_alarm(channel, pin)

    def assert_reads(self, channel, level):
        def is_read():
            found = re.search(rf"{channel}\s+([\d.,]+)", motefuse("watch", "--once"))
            return found and abs(float(found[1].replace(",", "")) / level - 1) < 0.02

        wait_until(is_read)


def write_log():
    """It has neither the channels that are added later, nor the later names and units."""
    random, ticks = np.random.default_rng(0), np.arange(LOG_TICKS)
    events = {"temperature": ticks % 160 // 12 == 4, "pressure": ticks % 160 // 12 == 10}
    pl.DataFrame(
        {
            "time": np.datetime64("2026-01-05", "ms") + ticks * round(1000 * PERIOD_SECONDS),
            **{
                name: (np.where(event, EVENT, CALM) + random.uniform(-0.3, 0.3, len(ticks))).round(2)
                for name, event in events.items()
            },
            "event": (events["temperature"] | events["pressure"]).astype(int),
        }
    ).write_csv("log.csv")


def alarms():
    return json.loads(motefuse("label", "--json", "--last", 100))


def running_bundle():
    return re.search(r"bundle (\w{12})", motefuse("watch", "--once"))[1]


def test_a_trained_event_is_caught_after_each_change(tmp_path, monkeypatch, start):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("MOTEFUSE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MOTEFUSE_WIFI_PASSWORD", "wifi secret")
    monkeypatch.setenv("MOTEFUSE_WIFI_PASSWORD_2", "another secret")
    guide = Guide("changing.md")
    site = LiveSite(guide)

    def type_next(*command):
        print(said := motefuse(*guide.next(*command)))
        return said

    write_log()
    motefuse("provision", "site.toml", "--host", HOST, "--bind", HOST, "--port", reserved_port())
    motefuse("flash", "tank", "--wifi", "home", "--output", "tank")
    motefuse("train", "log.csv", "--label", "event", "--site", "site.toml", "-o", "site.mfb")
    head = start("run")
    with ExitStack() as stack:
        stack.enter_context(SerialBoard(tmp_path / "tank"))
        site.wait_for("clear")
        motefuse("push", "site.mfb")
        first = running_bundle()

        # A new node, and a new channel on the old one.
        site.edit()
        motefuse(*guide.next("flash", "cellar"), "--output", "cellar")
        stack.enter_context(SerialBoard(tmp_path / "cellar"))
        assert "damp" in type_next("apply", "site.toml", "--dry-run") and running_bundle() == first
        type_next("apply")
        site.wait_for("clear")
        # A channel is learned once it has been there for half of the time.
        site.pass_ticks(LOG_TICKS + Path("tank/samples").stat().st_size, "cellar")
        site.assert_reads("flow", CALM)
        site.catch_events()
        site.raise_alarm("damp", "35", 90)

        # A heartbeat and a limit, and a rollback.
        grown, before = running_bundle(), site.edit()
        site.edit()
        said = type_next("apply")
        assert "heartbeat" in said and "45" in said and running_bundle() != grown
        site.catch_events()
        type_next("push", "--rollback")
        site.write(before)
        assert running_bundle() == grown
        site.catch_events()

        # A name and a unit.
        site.edit()
        type_next("apply")
        site.trained["mains"] = site.trained.pop("pressure")
        site.assert_reads("mains", 100 * CALM)
        site.catch_events()

        # Another pin, with an offset.
        site.edit()
        type_next("apply")
        site.trained["temperature"] = "13"
        site.assert_reads("temperature", CALM)
        site.catch_events()

        # The retrain takes the new channels in.
        assert len(alarms()) == 11
        motefuse(*guide.next("label", "real")[:2], *(one["number"] for one in alarms()))
        type_next("label", "quiet")
        type_next("fetch")
        assert "takes in flow, damp" in type_next("retrain")
        type_next("push")
        site.catch_events()
        site.raise_alarm("damp", "35")

        site.edit()
        type_next("apply")
        type_next("provision")
        assert not list(Path("secure/secrets").glob("*cellar*"))
        assert not re.search("damp|flow", motefuse("watch", "--once"))
        site.catch_events()

        assert "tank is up to date" in type_next("update")
        assert "tank is updated" in type_next("update", "--wifi")
        assert "new-router" in Path("tank/node.json").read_text()
        site.assert_reads("mains", 100 * CALM)
        site.catch_events()

        bundle, history = running_bundle(), alarms()
        type_next("backup")
        head.process.terminate()
        head.process.wait()
        type_next("restore")
        start(*guide.next("run"))
        site.wait_for("clear", f"bundle {bundle}")
        assert alarms() == history
        site.catch_events()
    assert not guide.unrun
