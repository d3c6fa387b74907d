"""A node on LoRaWAN, whose real UART talks to the fake modem."""

import json
from pathlib import Path

import pytest

from command import attempt, motefuse
from emulated import sleeping
from emulated.rig import LIKE_ESP32
from emulated.wired_modem import WiredModem
from modem.bench import KEY, SETTINGS
from motefuse.bundle import Bundle
from motefuse.lorawan.packets import decode_report_packet, encode_downlink
from motefuse.lorawan.status import expand_status
from motefuse_node import flash_files
from motefuse_node.after_flash.first_run import CONNECTED, NOT_CONNECTED
from motefuse_node.lorawan.packets import ASKS, DOWNLINK_PORT, REPORT_PORT, STATUS_PORT

NETWORK = '[lorawan]\nserver = "chirpstack"\napplication = "a"\nregion = "EU868"\n'
MODEM = f'lorawan = {{ dev_eui = "{SETTINGS["dev_eui"]}", tx = 0, rx = 1 }}'
JUST_FLASHED = {flash_files.RESET_NOTE: b"flash"}
DRIVE = f"""
import time
from motefuse_node.lorawan.uart_modem import build_modem
heard = []
class Listener:
    def on_join(self): heard.append("joined")
    def on_sent(self, transmitted): heard.append(transmitted)
    def on_downlink(self, port, payload, signal_dbm): heard.append([port, payload.hex(), signal_dbm])
modem = build_modem({SETTINGS | {"tx": 0, "rx": 1, "data_rate": 5}}, time, lambda: 0)
modem.attach(Listener())
while not modem.ready:
    modem.serve(1000)
modem.send(2, bytes(range(242)))
while not modem.ready:
    modem.serve(1000)
"""


def test_the_longest_packets_pass_the_uart_both_ways(power_on, firmware):
    board = power_on(files=firmware | {"drive.py": DRIVE.encode()}, speed=20)
    modem = WiredModem(board, lambda port, payload: (3, payload[::-1]))
    heard = json.loads(board.execute("import drive, json; print(json.dumps(drive.heard))"))
    assert heard == ["joined", [3, bytes(range(242))[::-1].hex(), -90], True]
    assert not modem.fake.violations


@pytest.fixture
def start(power_on, monkeypatch):
    """`start(period_seconds, sleeps, ...)` gives a board with a hard limit on each channel, and its modem."""

    def build(period_seconds, sleeps, extra_files, channels=1, key=KEY, is_trained=False):
        monkeypatch.setenv("MOTEFUSE_APP_KEY", key)
        sleeping.write_site(site := Path("site.toml"), [f"{sleeping.ADC}\nalarm_above = 35"] * channels)
        text = site.read_text().replace("sleep = true", f"sleep = {json.dumps(sleeps)}\n{MODEM}")
        site.write_text(text.replace("period_seconds = 60", f"period_seconds = {period_seconds}") + NETWORK)
        flags = ["--bundle", "site.mfb"] if is_trained else []
        if is_trained:
            sleeping.write_log(Path("log.csv"), channels)
            motefuse("train", "log.csv", "--site", site, "--label", "event", "--no-report", "-o", "site.mfb")
        motefuse("flash", sleeping.NODE, "--site", site, "--output", "out", "--chip", "pico", *flags)
        paths = (path for path in Path("out").rglob("*") if path.is_file())
        files = {path.relative_to("out").as_posix(): path.read_bytes() for path in paths}
        board = power_on(files=files | extra_files, usb=not sleeps, speed=10 * period_seconds)
        return board, WiredModem(board, confirm)

    return build


def confirm(port, payload):
    if port < REPORT_PORT or not port & ASKS:
        return None
    report = decode_report_packet(port, payload)
    return DOWNLINK_PORT, encode_downlink([(report.rule_id, report.boot, report.tick)], None, False)


def reports(modem, after=0):
    return [
        decode_report_packet(*packet)
        for at, *packet in modem.uplinks
        if packet[0] >= REPORT_PORT and at > after
    ]


def test_it_joins_reports_takes_a_receipt_and_outlasts_a_silent_modem(start):
    board, modem = start(60, False, JUST_FLASHED)
    board.wait_for("console", text=CONNECTED)
    quiet_until = board.run_for(240)["time"]
    first, *repeats = reports(modem)
    assert first.marks & ASKS and not repeats, "the receipt ended its repeats"
    modem.silent_commands = 3
    board.set(volts=3.2)
    board.run_for(240)
    assert not modem.silent_commands and reports(modem, quiet_until)[0].words != first.words
    assert modem.fake.joins == 1 and not modem.fake.violations and not board.seen("reset")


def test_the_first_run_says_why_a_node_has_not_joined(start):
    board, _ = start(60, False, JUST_FLASHED, key=KEY[::-1])
    assert "another AppKey" in board.wait_for("console", text=NOT_CONNECTED)["text"]


@pytest.mark.parametrize(("period", "files"), [(60, {}), (300, LIKE_ESP32)])
def test_it_sleeps_and_reports_an_event_with_no_new_join(start, period, files):
    board, modem = start(period, True, files)
    board.set(at=(event_at := 9.5 * period), volts=3.2)
    before, after, _ = board.run_through([8.5 * period, event_at, 11.5 * period])
    assert after["awake"] - before["awake"] < 1
    assert len(board.seen("boot", cause="deep_sleep")) >= 3 if files else len(board.seen("boot")) == 1
    (event,) = reports(modem, event_at)
    assert event.words != reports(modem)[0].words and event.boot == reports(modem)[0].boot
    assert modem.fake.joins == 1 and not modem.fake.violations


@pytest.mark.slow
def test_nine_evidence_channels_leave_heap_to_spare(start):
    board, modem = start(60, False, {}, channels=9, is_trained=True)
    board.run_until(330)
    network = Bundle.load(Path("site.mfb")).network
    assert all(rule.evidence for rule in network.rules) and reports(modem) and not board.seen("reset")
    *_, payload = (payload for _, port, payload in modem.uplinks if port & ~ASKS == STATUS_PORT)
    status = json.loads(expand_status(payload[1 + payload[0] :], set(network.site.channels)))
    print(status["free_bytes"], "bytes free")
    assert status["free_bytes"] > 50_000


@pytest.mark.slow
def test_flash_by_usb_says_that_the_node_has_joined(power_on, monkeypatch):
    monkeypatch.setenv("MOTEFUSE_APP_KEY", KEY)
    sleeping.write_site(site := Path("site.toml"), [f"{sleeping.ADC}\nalarm_above = 35"])
    site.write_text(site.read_text().replace("sleep = true", MODEM) + NETWORK)
    motefuse("flash", sleeping.NODE, "--site", site, "--output", "out")
    modules = {path.relative_to("out").as_posix(): path.read_bytes() for path in Path("out").rglob("*.mpy")}
    modem = WiredModem(board := power_on(files=modules))
    board.wait_for("usb")
    result = attempt("flash", sleeping.NODE, "--site", site, "--port", board.port)
    assert "is running, and has joined the LoRaWAN network" in result.err and modem.fake.joins == 1
    assert KEY not in (result.out + result.err).lower()
