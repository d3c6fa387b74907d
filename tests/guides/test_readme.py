"""The README's commands as they are printed, each on a terminal, with mosquitto and the real firmware."""

from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import psutil

from boards import SerialBoard
from guide import Guide
from guides.terminal import ADDRESS, terminal

CALM, EVENT, HOT = 21.5, 26, 33


def write_log():
    random, start = np.random.default_rng(0), datetime(2026, 1, 5, tzinfo=UTC)
    rows = ["time,temperature,event"]
    for tick in range(3000):
        is_event = tick % 500 >= 460
        celsius = random.normal(EVENT if is_event else CALM, 0.1)
        rows.append(f"{(start + timedelta(seconds=2 * tick)).isoformat()},{celsius:.2f},{is_event:d}")
    Path("log.csv").write_text("\n".join(rows) + "\n")


def test_the_guide_to_nodes_starts_as_the_readme_does():
    readme, nodes = Guide("../README.md"), Guide("nodes.md")
    assert nodes.blocks("toml")[0] == readme.blocks("toml")[0]
    assert nodes.unrun[:4] == readme.unrun[:4]


def test_the_readme_leads_from_a_site_file_to_an_alarm_and_to_a_trained_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    readme = Guide("../README.md")
    Path("site.toml").write_text(readme.blocks("toml")[0])
    with ExitStack() as stack:
        board = stack.enter_context(SerialBoard(tmp_path / "board"))

        def type_next(command):
            return stack.enter_context(terminal(readme.next(command), board))

        def warm_to(celsius):
            (board.folder / "draft").write_text(str(celsius))
            (board.folder / "draft").replace(board.folder / "hardware.celsius")

        warm_to(CALM)
        assert f"{ADDRESS}:8883" in type_next("provision").finish()
        flash = type_next("flash")
        flash.wait_for(f"{ADDRESS}:8883 as node.main.tank", "Password for the Wi-Fi network home")
        flash.type_password("wifi secret")
        flashed = flash.finish()
        assert str(CALM) in flashed and "start it with `motefuse run`" in flashed
        run = type_next("run")
        run.wait_for("is connected")
        (broker,) = psutil.Process(run.process.pid).children()
        listening = [one.laddr for one in broker.net_connections() if one.status == psutil.CONN_LISTEN]
        assert listening == [(ADDRESS, 8883)]
        watch = type_next("watch")
        watch.wait_for(f"{ADDRESS}:8883 as operator", "clear  ", "hard limits only")
        warm_to(HOT)
        watch.wait_for("alarm  ", "because of temperature")
        warm_to(CALM)
        web = stack.enter_context(terminal(["web", "--port", "0"], board))
        web.wait_for("as operator", "The page is at")
        assert "accepts the user operator" in stack.enter_context(terminal(["doctor"], board)).finish()

        write_log()
        type_next("train").finish()
        bundle = type_next("push").finish().split()[-1].rstrip(".")
        watch.wait_for("clear  ", f"bundle {bundle}, head")
        warm_to(EVENT)  # which is within the hard limit
        watch.wait_for("alarm  ", f"bundle {bundle}, head", "because of temperature")

        run.process.terminate()
        run.finish()
        assert not broker.is_running()
        watch.wait_for("unknown")
    assert not readme.unrun
