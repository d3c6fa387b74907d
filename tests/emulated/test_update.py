"""`update` with a real head. Whatever goes wrong, the node ends up running, wholly old or wholly new."""

import itertools
import json
import random
from pathlib import Path

import pytest

from command import attempt, motefuse, refusal
from emulated.rig import ADC_PIN, LIKE_ESP32, OUTPUT_PINS, ROUTER, WIFI
from motefuse.limits_bundle import limits_bundle
from motefuse.site.schema import load_site
from motefuse_deploy.flashing import bytecode
from motefuse_deploy.flashing import node_files as flashed_files
from motefuse_deploy.updating import keys, new_files, over_the_air
from motefuse_node import MODULE_ARCHIVE
from motefuse_node.config import BOARD_BYTES
from subscriber import wait_until

SITE = f"""
period_seconds = {{period}}
heartbeat_ticks = {{heartbeat}}
grace_ticks = 30
[channels.level]
node = "tank"
alarm_above = 2
sensor = {{{{ driver = "adc", pin = {ADC_PIN}, oversample = 1 }}}}
"""
VALVE = f'[outputs.valve]\nnode = "tank"\nkind = "valve"\npin = {OUTPUT_PINS[0]}\n'
CHANGED = ("motefuse_node/node.mpy", "motefuse_node/frame.mpy", "motefuse_node/rule/word.mpy")
SPEED = 5  # a node's patience must still outlast a stall of this machine


class Site:
    """One running node and its head."""

    def __init__(self, board, broker, statuses, monkeypatch):
        self.board, self.command = board, ("update", "tank", "--broker", broker.url)
        self.statuses, self._monkeypatch, self._releases = statuses, monkeypatch, itertools.count(1)
        self._main = flashed_files._MAIN

    def release(self, **replaced):
        """Make this installation a later one, which changes, adds and drops files. Returns them all."""
        number = next(self._releases)
        mark = f"# {number}\n"  # MicroPython ignores what follows the bytecode
        files = bytecode.modules_for(bytecode.compiled_firmware(), on_lorawan=False)
        files |= {name: files[name] + mark.encode() for name in CHANGED}
        files[f"motefuse_node/new{number}/module.mpy"] = bytes(1500)
        files |= {f"motefuse_node/{name}.mpy": content for name, content in replaced.items()}
        self._monkeypatch.setattr(new_files, "compiled_firmware", lambda: files)
        self._monkeypatch.setattr(flashed_files, "_MAIN", self._main + mark)
        return files | {"main.py": (self._main + mark).encode()}

    def installed(self):
        """The firmware's files, once no update is under way."""
        while "updating/" in " ".join(files := self.board.files()):
            self.board.run_for(2)
        own = {name: one for name, one in files.items() if name.startswith("motefuse_node/")}
        main = files["main.py"]
        return own | {"main.py": main[main.index(b"import os\n") :]}

    def status(self, wanted=lambda status: True):
        found = self.statuses.next(lambda one: one.payload != b"offline" and wanted(json.loads(one.payload)))
        return json.loads(found.payload)


class Cuts:
    """Each method arranges a power cut at a random moment of one stage of the next update."""

    def __init__(self, board, seed):
        self._board, self._choices = board, random.Random(seed)

    def in_transfer(self, patch):
        self._board.cut_power_in_write(self._choices.randint(1, 20))

    def in_switch(self, patch):
        """From the request to switch, through the renames of the next boot."""
        ask, numbers = over_the_air._ask, [self._choices.randint(1, 70)]

        def arm_and_ask(link, node, conversation, *rest, **more):
            if conversation.is_switching and numbers:
                self._board.cut_power_in_write(numbers.pop())
                self._board.now()
            return ask(link, node, conversation, *rest, **more)

        patch.setattr(over_the_air, "_ask", arm_and_ask)

    def in_trial(self, patch):
        seconds = self._choices.uniform(0, 8)
        self._at_next("boot", lambda time: self._board.cut_power(at=time + seconds))

    def in_tidying(self, patch):
        """After a trial has joined the Wi-Fi, its first writes keep the update and remove the old files."""
        number = self._choices.randint(1, 12)
        self._at_next("join", lambda time: self._board.cut_power_in_write(number))

    def _at_next(self, kind, action):
        def on_event(event):
            if event["kind"] == kind:
                self._board.on_event = lambda event: None
                action(event["time"])

        self._board.on_event = on_event


@pytest.fixture
def site(broker, head, node_files, power_on, subscribe, monkeypatch):
    def start(more="", files=None, period=2, heartbeat=30, speed=SPEED, **world):
        Path("site.toml").write_text(SITE.format(period=period, heartbeat=heartbeat) + more)
        head(broker, limits_bundle(load_site(Path("site.toml"))).network)
        statuses = subscribe(broker, "motefuse/main/node/tank/status")
        files = node_files(broker, "tank", "--bundle", "site.mfb") | (files or {})
        running = Site(power_on(broker, files, speed=speed, **world), broker, statuses, monkeypatch)
        print(running.status()["free_bytes"], "bytes free")
        return running

    return start


def test_a_wrong_key_a_crash_and_a_wrong_password_each_leave_the_old_files(site, monkeypatch):
    running = site(VALVE, volts=3)
    board, old = running.board, running.installed()
    shut = board.wait_for("output", level="high")["time"]

    running.release()
    with monkeypatch.context() as stranger:
        stranger.setattr(keys, "read_site_key", lambda: bytes(32))
        assert "another site's key" in refusal(*running.command)
    assert len(board.seen("boot")) == 1

    running.release(board=b"not bytecode")
    assert "went back to its old files. It crashed: ValueError" in refusal(*running.command)
    assert running.installed() == old

    settings = board.files()["node.json"]
    monkeypatch.setenv("MOTEFUSE_WIFI_PASSWORD", "wrong")
    running.release()
    # A board that cannot join is slow to emulate, so this trial is brief.
    brief = "from motefuse_node.update import trial\ntrial.LONGEST_MS = 6000\n"
    monkeypatch.setattr(flashed_files, "_MAIN", brief + flashed_files._MAIN)
    error = refusal(*running.command, "--wifi", WIFI)
    assert f"did not reach the head in 6 s. The Wi-Fi network {WIFI} refused the password." in error
    assert (running.installed(), board.files()["node.json"]) == (old, settings)

    # The valve is never opened, and each boot shuts it before it touches a file.
    assert not board.seen("output", after=shut, level="low")
    for boot in board.seen("boot", after=shut):
        assert board.wait_for("output", after=boot["time"], level="high")["time"] < boot["time"] + 0.5


@pytest.mark.parametrize(
    ("seed", "cuts"), [(0, 4), *(pytest.param(seed, 25, marks=pytest.mark.slow) for seed in (1, 2))]
)
def test_a_node_is_wholly_old_or_wholly_new_after_each_power_cut(site, monkeypatch, seed, cuts):
    running = site()
    board, outcomes, cutting = running.board, [], Cuts(running.board, seed)
    old, rules = running.installed(), board.files()["rules.json"]

    for cut in range(cuts):
        new, began = running.release(), board.now()
        arm = (cutting.in_transfer, cutting.in_switch, cutting.in_trial, cutting.in_tidying)[cut % 4]
        with monkeypatch.context() as patch:
            arm(patch)
            result = attempt(*running.command)
        running.installed()
        if is_late := not board.seen("reset", after=began, cause="power"):
            board.cut_power_in_write(
                10**9
            )  # the update had fewer writes than that, so the cut comes at its end
            board.cut_power()
        cut_at = board.wait_for("reset", after=began, cause="power")["time"]
        board.wait_for("connect", after=cut_at)
        now = running.installed()
        assert now in (old, new) and (now == new) == (result.status == 0), result.err
        board.set(signal_dbm=-cut)  # a status with this signal shows that the node runs now
        board.run_for(1)
        running.statuses.publish("motefuse/main/node/tank/update", b"any message gets a status")
        status = running.status(lambda status, cut=cut: status["signal_dbm"] == -cut)
        assert status["rules"] == json.loads(rules)["id"] and status["stored"] and not status["safe_mode"]
        outcomes.append(("late" if is_late else arm.__name__, "new" if now == new else "old"))
        old = now
        print(cut, *outcomes[-1], result.err.splitlines()[-1])
    assert {age for _, age in outcomes} == {"old", "new"}
    assert not board.seen("reset", cause="watchdog")


@pytest.mark.slow
def test_a_hang_at_boot_leaves_the_old_files(site, monkeypatch):
    running = site()
    old = running.installed()
    monkeypatch.setattr(flashed_files, "_MAIN", "import os\nimport time\ntime.sleep(1000)\n")
    assert "went back to its old files. It hung." in refusal(*running.command)
    assert running.installed() == old


@pytest.mark.slow
def test_a_deeply_sleeping_node_is_updated_and_sleeps_again(site, monkeypatch):
    running = site("[nodes.tank]\nsleep = true\n", LIKE_ESP32, period=80, heartbeat=1, speed=10, usb=False)
    board, archive = running.board, bytecode.module_archive() + b"later"
    board.wait_for("boot", cause="deep_sleep")
    monkeypatch.setattr(new_files, "module_archive", lambda: archive)
    new = running.release()
    assert "tank is updated" in motefuse(*running.command)
    board.wait_for("boot", after=board.now(), cause="deep_sleep")
    assert running.installed() == new | {MODULE_ARCHIVE: archive}
    assert not board.seen("reset", cause="watchdog")


@pytest.mark.slow
def test_a_pico_w_has_room_and_memory_to_replace_every_file(site, monkeypatch):
    spare = {"boot.py": b"spare = [bytearray(1000) for _ in range(%d)]\n" % (BOARD_BYTES // 1000)}
    running = site("[nodes.tank]\nsleep = true\n", spare, period=10, heartbeat=1, usb=False)
    modules = bytecode.modules_for(bytecode.compiled_firmware(), on_lorawan=False)
    files = {name: content + b"later" for name, content in modules.items()}
    monkeypatch.setattr(new_files, "compiled_firmware", lambda: files)
    monkeypatch.setattr(new_files, "module_archive", lambda: b"later")
    assert "tank is updated" in motefuse(*running.command)
    assert running.installed() == files | {"main.py": flashed_files._MAIN.encode()}


@pytest.mark.slow
def test_flash_replaces_an_update_that_is_on_trial(site, broker, monkeypatch):
    running = site()
    board, old = running.board, running.installed()
    with monkeypatch.context() as patched:
        patched.setenv("MOTEFUSE_WIFI_PASSWORD", "wrong")
        patched.setattr(over_the_air, "_TRIAL_SECONDS", 0)
        refusal(*running.command, "--wifi", WIFI)
    wait_until(lambda: len(board.seen("join")) > 1)
    board.set(speed=1)
    url = f"mqtt://{ROUTER}:{broker.port}"
    motefuse("flash", "tank", "--bundle", "site.mfb", "--wifi", WIFI, "--broker", url, "--port", board.port)
    assert running.status(lambda status: status["reset"] == "flash")["update"] == {"sleeps": False}
    assert running.installed() == old
