"""Drivers on the emulated board: real interrupts, flash writes, TLS and buses."""

import json
from types import SimpleNamespace

import msgspec
import pytest
import trustme

from emulated.rig import CONTACT_PIN, LIKE_ESP32, ROUTER, SCL_PIN, SDA_PIN, SWITCH_PIN, WIFI, WIFI_PASSWORD
from motefuse.site import sensors as wiring
from motefuse_deploy.flashing.bytecode import compiled_firmware
from motefuse_deploy.local.mosquitto import HOST, loopback_broker
from ports import reserved_port

START = """
import json, machine, time
from motefuse_node import drivers
from motefuse_node.drivers import edges
from motefuse_node.node import read
edges.HARD = {hard}
sensors = drivers.sensors({{"x": {wiring!r}}}, time.sleep_ms, {sleeps})
def until(seconds):
    time.sleep_ms(round(seconds * 1000) - time.ticks_ms())
def tick(period_ms=0):
    sensors.measure(sensors, period_ms)
    print("reading", json.dumps(read(sensors, "x")))
"""
HANDSHAKE = f"""
import network, socket, tls
station = network.WLAN(network.STA_IF)
station.active(True)
station.connect({WIFI!r}, {WIFI_PASSWORD!r})
tick()
until(6)
plain, context = socket.socket(), tls.SSLContext(tls.PROTOCOL_TLS_CLIENT)
context.verify_mode = tls.CERT_NONE
plain.connect(socket.getaddrinfo({ROUTER!r}, PORT)[0][-1])
print("handshake")
context.wrap_socket(plain)
print("handshake")
until(10)
tick()
until(11)
tick()
"""


@pytest.fixture
def run(power_on):
    def start(sensor, script, hard=True, sleeps=False, broker=None, files=None, **world):
        """With `hard` false, the interrupts are soft, as on an ESP32."""
        source = START.format(hard=hard, wiring=msgspec.to_builtins(sensor), sleeps=sleeps) + script
        files = {**compiled_firmware(), "main.py": source.encode(), **(files or {})}
        return power_on(broker, files, speed=50, **world)

    return start


def readings(board, count):
    board.wait_for("console", count=count, text="reading")
    return [json.loads(line["text"].split()[1]) for line in board.seen("console", text="reading")][:count]


def pulse(board, at, hertz, count):
    board.set(at=at, pulse_hz=hertz)
    board.set(at=at + (count - 0.25) / hertz, pulse_hz=0)


@pytest.mark.parametrize("hard", [True, False])
def test_a_contact_that_bounces_both_ways_is_counted_once(run, hard):
    meter = wiring.Pulse(pin=CONTACT_PIN, debounce_ms=20)
    board = run(meter, "tick(); until(6); tick()", hard, bounce=True)
    pulse(board, 3, hertz=5, count=12)
    assert readings(board, 2) == [None, 12]


@pytest.mark.parametrize(
    ("hard", "debounce_ms", "hertz", "counted"),
    [(True, 0, 500, 1500), (True, 4, 100, 300), (False, 0, 100, None)],
)
def test_pulses_in_a_tls_handshake_are_all_counted_or_else_unknown(
    run, tmp_path, hard, debounce_ms, hertz, counted
):
    port, pem = reserved_port(), tmp_path / "broker.pem"
    trustme.CA().issue_cert(ROUTER).private_key_and_cert_chain_pem.write_to_path(pem)
    with loopback_broker(settings=f"listener {port} {HOST}\ncertfile {pem}\nkeyfile {pem}"):
        meter = wiring.Pulse(pin=CONTACT_PIN, debounce_ms=debounce_ms)
        script = HANDSHAKE.replace("PORT", str(port))
        board = run(meter, script, hard, broker=SimpleNamespace(port=port), bounce=bool(debounce_ms))
        pulse(board, 5.9, hertz, count=3 * hertz)
        assert readings(board, 3) == [None, counted, 0]
    began, ended = (line["time"] for line in board.seen("console", text="handshake"))
    assert began < 7 and ended - began > 0.5


@pytest.mark.parametrize(("hertz", "counted"), [(2, 2), (100, None)])
def test_a_flash_write_makes_a_tick_unknown_only_if_it_can_have_hidden_pulses(run, hertz, counted):
    script = "tick(); until(3.24)\nwith open('file', 'wb') as file: file.write(bytes(3000))\nuntil(5); tick()"
    board = run(wiring.Pulse(pin=CONTACT_PIN), script)
    pulse(board, 3, hertz, count=hertz)
    assert readings(board, 2) == [None, counted]
    assert board.seen("erase", after=3)


def test_pulses_too_fast_to_count_are_unknown_and_leave_the_board_running(run):
    board = run(
        wiring.Pulse(pin=CONTACT_PIN), "tick(); until(3.1); tick(); until(4); tick(); until(5); tick()"
    )
    pulse(board, 3, hertz=20_000, count=4000)
    pulse(board, 4.2, hertz=1000, count=200)
    assert readings(board, 4) == [None, None, None, 200]


@pytest.mark.parametrize("hard", [True, False])
def test_a_latch_keeps_a_change_that_is_over_within_one_long_call(run, hard):
    script = "tick(); until(3); sum(range(200_000)); print('done'); tick(); time.sleep(1); tick()"
    board = run(wiring.Digital(pin=SWITCH_PIN), script, hard)
    board.set(at=3.05, switch_high=True)
    board.set(at=3.1, switch_high=False)
    assert readings(board, 3) == [0, 1, 0]
    assert board.seen("console", after=3.1, text="done")


@pytest.mark.parametrize("scd40", [False, True])
def test_an_scd4x_on_a_sleeping_node_stops_measuring_every_five_seconds(run, scd40):
    left_measuring = f"machine.SoftI2C({SCL_PIN}, {SDA_PIN}).writeto(0x62, b'\\x21\\xb1')"
    script = (
        f"if machine.reset_cause() != machine.DEEPSLEEP_RESET: {left_measuring}\n"
        "tick(60_000); time.sleep_ms(50); machine.deepsleep(60_000 - time.ticks_ms())"
    )
    sensor = wiring.Scd4x(sda=SDA_PIN, scl=SCL_PIN, quantity="co2")
    board = run(sensor, script, sleeps=True, files=LIKE_ESP32, scd40=scd40)
    board.set(at=90, co2=900)
    assert readings(board, 3) == [600, 600, 900]
    measured = [event for event in board.seen("scd4x", after=20) if event["time"] < 115]
    assert len(measured) == (3 if scd40 else 1)
    assert [event["hours"] for event in board.seen("calibration")] == ([] if scd40 else [220, 780])
