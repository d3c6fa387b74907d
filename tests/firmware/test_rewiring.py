"""Wiring that comes with the rules, on the whole firmware under MicroPython, with fake hardware."""

import json
import subprocess
from array import array
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from boards import ENVIRONMENT
from motefuse.head.detection.report import decode_report, decode_words
from motefuse.mqtt.address import parse_address
from motefuse.rules import Rule, node_rules
from motefuse.site.outputs import Output
from motefuse.site.schema import Channel, Site
from motefuse.site.sensors import Adc, Digital, File, Pulse
from motefuse.site.wiring import with_wiring
from motefuse_deploy.flashing.copy_files import write_folder
from motefuse_deploy.flashing.node_files import Access, node_image
from motefuse_deploy.local import find_programs
from motefuse_node.rule.fields import DISTANCE, pad_rule
from motefuse_node.rule.word import BIT, FLAG_BITS, GUARD, KNOWN

BOOT = """
import virtual_time, binascii, json, machine, time
from motefuse_node import board
class Link:
    connected = idle = True
    def attach(self, receiver): pass
    def signal_dbm(self): return None
    def send_reading(self, name, reading): return True
    def send_report(self, frame): return show("reports", binascii.hexlify(frame).decode())
    def send_status(self, status): return show("statuses", status)
def show(kind, content):
    print("=" + json.dumps([kind, content]))
    return True
board._build_transport = lambda settings: Link()
machine.volts.update({{32: 1.0, 33: 2.0}})
{before}
own = board._Board(lambda: None)
node = own._node
def tick(count=1):
    for _ in range(count):
        for _ in range(100):
            time.sleep_ms(10)
            if machine.timers:
                machine.timers[0]()
        node.tick()
        own._persistence.after_step(True, 1000)
    node.report_again()
    node.send()
"""
LEVEL = Rule(sends_value=True, limit_high=500)
# A bit rises 0.2 from the baseline, and the guard trips 0.3 from 1.
WATCHFUL = Rule(feature=DISTANCE, low=-20, high=20, guard_home=100, guard_width=30)


def site_of(outputs=None, **sensors):
    channels = {name: Channel(node="n", resolution=0.01, sensor=one) for name, one in sensors.items()}
    return Site(period_seconds=1, heartbeat_ticks=60, channels=channels, outputs=outputs or {})


def renamed(site, old, new):
    return replace(site, channels={new: replace(site.channels[old], renamed_from=old)})


class Bench:
    def __init__(self, site, rule=LEVEL):
        self.site, self._rule = site, rule
        access = Access(parse_address("mqtt://127.0.0.1"), "main", "home", "")
        files = node_image("n", site, Path(), None, access)
        write_folder(files | {"rules.json": msgspec.json.encode(self.rules(site))}, Path("board"), False)

    def rules(self, site):
        return node_rules(site, [self._rule] * len(site.channels))["n"]

    def send(self, site, coming=None):
        rules = self.rules(site).with_next(self.rules(coming)) if coming else self.rules(site)
        return f"node.on_rules({msgspec.json.encode(rules)!r}, False)"

    def run(self, *steps, before=""):
        """Boot, take the steps, and lose power."""
        source = "\n".join((BOOT.format(before=before), *steps))
        command = [find_programs.micropython(), "-c", source]
        done = subprocess.run(
            command, cwd="board", env=ENVIRONMENT, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
        self.shown = {"reports": [], "statuses": [], "seen": []}
        for line in done.stdout.splitlines():
            if line.startswith("="):
                kind, content = json.loads(line[1:])
                self.shown[kind].append(content)

    def words(self, site):
        """Those of each report under the site's rules."""
        rules = self.rules(site)
        reports = [decode_report(bytes.fromhex(one)) for one in self.shown["reports"]]
        table = [pad_rule(one.rule) for one in rules.channels]
        return [decode_words(one.words, table) for one in reports if one.rule_id == rules.id and not one.late]

    def levels(self, site):
        return [(word >> FLAG_BITS) / 100 if word & KNOWN else None for word in self.words(site)[-1]]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_each_set_of_rules_has_its_own_wiring_through_a_power_cut_and_a_rollback():
    bench = Bench(old := site_of(a=Adc(pin=32)))
    new = with_wiring(site_of(a=Adc(pin=33, scale=2, offset=-0.5), b=Adc(pin=32, offset=0.25)), old)
    for first_step in (bench.send(old, new), ""):
        bench.run(first_step, "tick(3)")
        assert (bench.levels(old), bench.levels(new)) == ([1], [3.5, 1.25])
    bench.run("tick(3)", bench.send(new), "tick()")
    assert {tuple(words) for words in bench.words(new)} == {tuple(bench.words(new)[-1])}
    bench.run("tick(12)")
    assert bench.levels(new) == [3.5, 1.25]
    bench.run(bench.send(new, old), "tick(2)", bench.send(old), "tick()")
    assert (bench.levels(new), bench.levels(old)) == ([3.5, 1.25], [1])


@pytest.mark.parametrize(
    ("change", "uploaded"),
    [
        ({"sensor": Adc(pin=32, scale=100), "resolution": 1}, [100] * 2),
        ({"sensor": Adc(pin=33)}, [1] * 5 + [2] * 2),
        ({"resolution": 0.1}, [1] * 7),
    ],
)
def test_a_recorder_forgets_its_readings_only_when_their_unit_changes(change, uploaded):
    bench = Bench(old := replace(site_of(a=Adc(pin=32)), recorder_ticks=20))
    new = with_wiring(replace(old, channels={"a": replace(old.channels["a"], **change)}), old)
    upload = 'show("seen", binascii.hexlify(node.recorder.upload(0, 0)[1]).decode())'
    bench.run("tick(3)", bench.send(old, new), "tick(2)", bench.send(new), "tick(2)", upload)
    assert list(array("f", bytes.fromhex(*bench.shown["seen"]))) == pytest.approx(uploaded, rel=1e-3)


def test_a_bundle_that_apply_has_not_changed_leaves_the_flashed_wiring():
    bench, bundled = Bench(site_of(a=Adc(pin=33))), replace(site_of(a=Adc(pin=32)), heartbeat_ticks=7)
    other_name = with_wiring(renamed(bundled, "a", "b"), bundled)
    bench.run(bench.send(bundled, other_name), "tick()")
    assert bench.levels(bundled) == bench.levels(other_name) == [2]


def test_a_renamed_file_driver_is_read_once_a_tick_and_its_no_data_code_is_not_corrected():
    Path("own.py").write_text("found = iter([1, '2', -999])\nread = lambda: next(found)")
    bench = Bench(old := site_of(a=File(path="own.py")))
    new = with_wiring(renamed(site_of(a=File(path="own.py", offset=0.5)), "a", "b"), old)
    for ticks, expected in enumerate(([1, 1.5], [2, 2.5], [None, None]), 1):
        bench.run(bench.send(old, new), f"tick({ticks})")
        assert bench.levels(old) + bench.levels(new) == expected


@pytest.mark.parametrize("cut", [False, True])
def test_a_renamed_channel_keeps_its_guard_and_takes_it_back_in_a_rollback(cut):
    bench = Bench(old := site_of(a=Adc(pin=32)), WATCHFUL)
    new, raised = with_wiring(renamed(old, "a", "b"), old), "machine.volts[32] = 1.5"
    # A node that started at this level would take it for drift, and trip no guard.
    steps = ["tick(6)", raised, "tick(2)", bench.send(new), "tick(12)", bench.send(old), "tick()"]
    if cut:
        bench.run(*steps[:4])
        steps = steps[4:]
    bench.run(*steps, before=raised if cut else "")
    assert bench.words(new)[-1][0] & bench.words(old)[-1][0] & GUARD


def test_an_offset_raises_nothing_and_a_later_event_is_caught():
    bench = Bench(old := site_of(a=Adc(pin=32)), WATCHFUL)
    new = with_wiring(site_of(a=Adc(pin=32, offset=2)), old)
    bench.run("tick(9)", bench.send(old, new), "tick(6)", bench.send(new), "tick(30)")
    assert {words[0] for words in bench.words(new)} <= {0, KNOWN} and bench.words(new)[-1] == [KNOWN]
    bench.run("tick(2)", before="machine.volts[32] = 1.5")
    assert bench.words(new)[-1] == [KNOWN | BIT | GUARD]


def test_two_wirings_of_one_pin_both_get_its_interrupts():
    bench = Bench(old := site_of(a=Pulse(pin=4, scale=0.5)))
    new = with_wiring(site_of(a=Pulse(pin=4, pull="none", scale=0.1, offset=1)), old)
    pulses = "[machine.handlers[4]() for _ in range(3)]\ntick()"
    bench.run("tick()", bench.send(old, new), "tick()", pulses)
    assert (bench.levels(old), bench.levels(new)) == ([1.5], [1.3])
    bench.run("tick()", bench.send(old), "tick()", pulses)
    assert bench.levels(old) == [1.5]


@pytest.mark.parametrize(
    ("coming", "reason"),
    [
        (site_of(a=Digital(pin=60)), "the sensor of a (pushed) cannot be set up: invalid pin"),
        (site_of(a=File(path="other.py")), "the channel a needs the file other.py"),
        (renamed(site_of(c=None), "c", "b"), "the channel b has no sensor here"),
        (site_of({"horn": Output(node="n", kind="siren", pin=60)}, a=Adc(pin=32)), "the output horn cannot"),
    ],
)
def test_wiring_that_cannot_be_set_up_is_refused_and_the_old_rules_go_on(coming, reason):
    bench = Bench(old := site_of(a=Adc(pin=32)))
    bench.run(bench.send(old, with_wiring(coming, old)), "tick()")
    assert reason in bench.shown["statuses"][-1]["refused"] and bench.levels(old) == [1]
    assert b"wiring" not in Path("board/rules.json").read_bytes()


def test_a_node_gains_moves_and_loses_an_output_and_main_py_follows():
    bench = Bench(old := site_of(a=Adc(pin=32, scale=9)))  # it is past its limit
    first = with_wiring(replace(old, outputs={"horn": Output(node="n", kind="siren", pin=18)}), old)
    moved = with_wiring(replace(old, outputs={"horn": Output(node="n", kind="siren", pin=19)}), first)
    look = "show('seen', sorted(machine.levels.items()))"
    bench.run(bench.send(old, first), "tick()", look, bench.send(first), look, bench.send(moved), look)
    assert bench.shown["seen"] == [[], [[18, 1]], [[18, 0], [19, 1]]]
    assert bench.shown["statuses"][-1]["outputs"]["states"] == {"horn": ["siren", "on"]}
    pins_only = Path("board/main.py").read_text().partition("import os")[0]
    bench.run(bench.send(old), look, before=f"{pins_only}\n{look}")
    assert bench.shown["seen"] == [[[19, 1]], [[19, 0]]] and "outputs" not in bench.shown["statuses"][-1]


def test_safe_mode_reads_no_sensor_that_the_rules_bring():
    bench = Bench(old := site_of(a=Adc(pin=32)))
    new = with_wiring(site_of(a=Adc(pin=33)), old)
    bench.run(bench.send(new))
    Path("board/crashes").write_text("xxx")
    Path("board/reset_note").write_text("crash")
    bench.run(bench.send(new), "tick()")
    assert bench.shown["statuses"][-1]["safe_mode"] and bench.levels(new) == [None]
