"""A siren and a valve on the board's pins, with a real head."""

import json
from pathlib import Path

from command import motefuse
from emulated.rig import ADC_PIN, OUTPUT_PINS
from motefuse_node.flash_files import CRASHES, HOLD, OUTPUTS, RESET_NOTE

SIREN, VALVE = OUTPUT_PINS[:2]
SITE = f"""
period_seconds = 1

[channels.level]
node = "tank"
alarm_above = 2.5
hysteresis = 0.1
sensor = {{ driver = "adc", pin = {ADC_PIN}, oversample = 1 }}

[outputs.horn]
node = "NODE"
kind = "siren"
pin = {SIREN}

[outputs.inlet]
node = "NODE"
kind = "valve"
pin = {VALVE}
active = "low"
"""
RESTORED_SECONDS = 0.5  # of the board's time, from its boot


def levels(board, pin):
    return [event["level"] for event in board.seen("output", pin=pin)]


def test_a_node_with_no_sensor_follows_the_head_and_holds_without_it(
    broker, power_on, node_files, subscribe, start
):
    Path("site.toml").write_text(SITE.replace("NODE", "hall"))
    run = ("run", "--site", "site.toml", "--broker", broker.url)
    head, statuses = start(*run), subscribe(broker, "motefuse/main/status")
    board = power_on(broker, node_files(broker, "hall", "--site", "site.toml"), speed=10)

    def wait_for_states(*states):
        return statuses.next_json(
            lambda one: tuple(each["state"] for each in one["outputs"].values()) == states
        )

    def read(volts):
        statuses.publish("motefuse/main/reading/level", str(volts))

    assert wait_for_states("off", "off")["nodes"]["hall"] == "ok"
    board.set(speed=1)
    read(3)
    assert wait_for_states("on", "on")["unacknowledged"]
    motefuse("acknowledge", "--broker", broker.url)
    assert not wait_for_states("silenced", "on")["unacknowledged"]
    read(1)
    wait_for_states("off", "off")
    read(3)
    wait_for_states("on", "on")

    head.process.kill()
    head.process.wait()
    board.set(speed=50)
    board.run_for(100)
    board.cut_power()
    booted = board.wait_for("boot", count=2)["time"]
    restored = board.wait_for("output", after=booted, pin=VALVE)["time"]
    assert restored - booted < RESTORED_SECONDS
    board.wait_for("connect", after=booted)
    board.run_for(5)
    assert levels(board, VALVE) == ["high", "low", "high", "low", "floating", "low"]

    board.set(speed=1)
    statuses.drain()
    start(*run)
    read(1)
    wait_for_states("off", "off")
    board.now()
    assert levels(board, SIREN) == ["low", "high", "low", "high", "floating", "high", "low"]
    assert levels(board, VALVE)[6:] == ["high"]
    assert {event["cause"] for event in board.seen("reset")} == {"power"}


def test_a_hard_limit_acts_with_no_network_and_no_rules(broker, power_on, node_files):
    Path("site.toml").write_text(SITE.replace("NODE", "tank"))
    files = node_files(broker, "tank", "--site", "site.toml")
    board = power_on(None, files, networks={}, volts=3, speed=50)
    board.cut_power(at=6)
    board.set(at=16, volts=1)
    board.set(at=20, volts=3)
    board.run_until(24)
    assert levels(board, VALVE) == ["high", "low", "floating", "low", "high", "low"]
    assert levels(board, SIREN) == ["low", "high", "floating", "high", "low", "high"]
    for event, cause in zip(board.seen("output", pin=VALVE)[-2:], (16, 20), strict=True):
        assert 0 < event["time"] - cause < 1.2
    assert not board.seen("connect")


def test_a_valve_stays_shut_in_safe_mode_and_during_a_flash(broker, power_on, node_files):
    Path("site.toml").write_text(SITE.replace("NODE", "tank"))
    files = node_files(broker, "tank", "--site", "site.toml")
    state = {"on": ["inlet"], "reasons": ["limit level"], "silenced": ["limit level"]}
    files[OUTPUTS] = json.dumps(state).encode()
    half_flashed = {"main.py": files["main.py"], OUTPUTS: files[OUTPUTS], HOLD: b""}
    for own in (files | {CRASHES: b"xxx", RESET_NOTE: b"crash"}, half_flashed):
        board = power_on(None, own, networks={}, volts=1, speed=50)
        board.run_until(8)
        assert (levels(board, SIREN), levels(board, VALVE)) == (["low"], ["low"])
        assert not board.seen("reset")
