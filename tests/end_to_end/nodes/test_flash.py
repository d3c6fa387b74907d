"""`flash`, through mpremote, to MicroPython behind a pty."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import trustme

from boards import ENVIRONMENT, SerialBoard
from command import attempt, motefuse, refusal
from hand_network import hand_network
from motefuse.bundle import Bundle
from motefuse.errors import MotefuseError
from motefuse_deploy.flashing import check_board, console, install_micropython
from motefuse_deploy.local import find_programs
from motefuse_deploy.local.mosquitto import HOST, loopback_broker
from motefuse_node.rule.word import BIT, KNOWN
from ports import reserved_port

SITE = """
period_seconds = 0.1
[nodes.tank]
battery = { driver = "adc", pin = 35, calibration = [[0, 0], [1, 2]] }
[channels.ph]
node = "tank"
sensor = { driver = "adc", pin = 34, calibration = [[1.5, 7.0], [2.0, 4.0]] }
[channels.chlorine]
node = "tank"
sensor = { driver = "file", path = "json.py" }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MOTEFUSE_WIFI_PASSWORD", "wifi secret")
    Path("wiring").mkdir()
    Path("wiring/site.toml").write_text(SITE)
    Path("wiring/json.py").write_text("def read():\n    return 12.5\n")
    Bundle.of(hand_network(period_seconds=0.1)).save("site.mfb")


@pytest.fixture
def secure_broker(tmp_path, password_settings):
    """With a second listener that needs TLS and a password. Yields the broker and that listener's URL."""
    authority, port = trustme.CA(), reserved_port()
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path("broker.pem")
    Path("secrets.toml").write_text('password = "right"')
    pem = tmp_path / "broker.pem"
    with loopback_broker(
        settings=f"{password_settings}\nlistener {port} {HOST}\ncertfile {pem}\nkeyfile {pem}"
    ) as broker:
        yield broker, f"mqtts://me@{HOST}:{port}"


def flash(url, *flags):
    return ("flash", "tank", "--site", "wiring/site.toml", "--broker", url, "--wifi", "home", *flags)


def test_a_flashed_node_boots_and_reports_over_tls(tmp_path, secure_broker, subscribe):
    broker, url = secure_broker
    reports, statuses = (
        subscribe(broker, f"motefuse/main/node/tank/{leaf}") for leaf in ("report", "status")
    )
    with SerialBoard(tmp_path / "board") as board:
        command = flash(
            url, "--bundle", "site.mfb", "--ca", "ca.pem", "--secrets", "secrets.toml", "--port", board.port
        )
        assert motefuse(*command).split()[-4:] == ["chlorine", "12.5", "ph", "7.0"]
        assert reports.next().payload[-1] == KNOWN | (KNOWN | BIT) << 4
        assert json.loads(statuses.next().payload)["battery_volts"] == pytest.approx(3)

        Path("wiring/site.toml").write_text(SITE.replace("7.0", "11.0"))
        again = attempt(*command)
        assert "verified 1 file(s)" in again.err
        assert "is running, and has reached the broker" in again.err
        assert "right" not in again.err + again.out
        reports.next(lambda message: message.payload[-1] == KNOWN | BIT | (KNOWN | BIT) << 4)


def test_a_node_refuses_a_broker_that_another_authority_signed(secure_broker):
    trustme.CA().cert_pem.write_to_path("other.pem")
    motefuse(*flash(secure_broker[1], "--ca", "other.pem", "--secrets", "secrets.toml", "--output", "out"))
    assert Path("out/node.json").stat().st_mode & 0o777 == 0o600
    with subprocess.Popen(
        [find_programs.micropython(), "main.py"], cwd="out", env=ENVIRONMENT, stdout=subprocess.PIPE
    ) as node:
        complaint = node.stdout.readline()
        node.kill()
    assert b"not correctly signed" in complaint


def test_a_clock_that_starts_in_the_past_is_set_before_tls(secure_broker, subscribe):
    motefuse(*flash(secure_broker[1], "--ca", "ca.pem", "--secrets", "secrets.toml", "--output", "out"))
    config = Path("out/node.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"flashed": [2999, 1, 1]}))
    statuses = subscribe(secure_broker[0], "motefuse/main/node/tank/status")
    with subprocess.Popen([find_programs.micropython(), "main.py"], cwd="out", env=ENVIRONMENT) as node:
        try:
            statuses.next()
        finally:
            node.kill()
    assert "clock 2999" in Path("out/hardware.log").read_text()


def test_a_strangers_program_is_kept_and_an_interrupted_flash_can_be_run_again(
    tmp_path, broker, subscribe, monkeypatch
):
    monkeypatch.setattr(console, "_CODE_SECONDS", 3)
    readings = subscribe(broker, "motefuse/main/reading/chlorine")
    (tmp_path / "board").mkdir()
    (tmp_path / "board/main.py").write_text("import time\nwhile True:\n    time.sleep(1)\n")
    stranger = (tmp_path / "board/main.py").read_text()
    with SerialBoard(tmp_path / "board") as board:
        command = flash(broker.url, "--port", board.port)
        assert "--force" in refusal(*command)
        assert [path.name for path in board.folder.iterdir() if not path.name.startswith("hardware.")] == [
            "main.py"
        ]
        board.cut_after_bytes = 30_000
        assert "run flash again" in refusal(*command, "--force")
        motefuse(*command, "--force")
        assert readings.next().payload == b"12.5"
    assert (board.folder / "main.py.old").read_text() == stranger


def test_a_crash_at_boot_fails_the_flash_and_shows_the_boards_traceback(tmp_path, broker):
    with SerialBoard(tmp_path / "board") as board:
        (board.folder / "network.py").write_text("STA_IF = 0\ndef WLAN(_):\n    raise OSError('no radio')\n")
        error = refusal(*flash(broker.url, "--port", board.port))
    assert "did not start: it crashed" in error
    assert re.search(r'File "motefuse_node/board.py", line \d\d+', error)
    assert "OSError: no radio" in error


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("OLDEST_MICROPYTHON", (9, 1), "needs MicroPython 9.1 or later"),
        ("BYTECODE_VERSION", 5, "takes bytecode of version 6"),
        ("_UNIX_PLATFORMS", (), "Use one of these: ESP32"),
    ],
)
def test_an_untested_board_is_refused_untouched(tmp_path, monkeypatch, setting, value, message):
    monkeypatch.setattr(check_board, setting, value)
    with SerialBoard(tmp_path / "board") as board:
        assert message in refusal(*flash("mqtt://127.0.0.1", "--port", board.port))
    assert not list(board.folder.glob("[!h]*"))


def test_a_node_that_is_refused_goes_back_to_running(tmp_path, broker, subscribe, monkeypatch):
    motefuse(*flash(broker.url, "--output", "board"))
    monkeypatch.setattr(check_board, "OLDEST_MICROPYTHON", (9, 1))
    statuses = subscribe(broker, "motefuse/main/node/tank/status")
    with SerialBoard(tmp_path / "board") as board:
        assert "needs MicroPython 9.1" in refusal(*flash(broker.url, "--port", board.port))
        statuses.next(lambda message: b'"restart"' in message.payload)


@pytest.mark.parametrize("by_hand", [False, True])
def test_an_earlier_firmwares_source_gives_way_to_the_bytecode(tmp_path, broker, subscribe, by_hand):
    source = ("__init__.py", "board.py", "rule/__init__.py", "rule/step.py")
    for name in source:
        Path("board/motefuse_node", name).parent.mkdir(parents=True, exist_ok=True)
        Path("board/motefuse_node", name).write_text("def main(): pass")
    Path("board/main.py").write_text("# Written by motefuse flash.")
    readings = subscribe(broker, "motefuse/main/reading/chlorine")
    motefuse(*flash(broker.url, "--output", "out" if by_hand else "board"))
    if by_hand:
        shutil.copytree("out", "board", dirs_exist_ok=True)
    else:
        assert not list(Path("board/motefuse_node").rglob("*.py"))
    with SerialBoard(tmp_path / "board"):
        assert readings.next().payload == b"12.5"
    assert not list(Path("board/motefuse_node").rglob("*.py"))


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (('node = "tank"', 'node = "tonk"'), (), "no channel is on node 'tank'"),
        (('sensor = { driver = "file", path = "json.py" }', ""), (), "'chlorine' has no sensor"),
        (('"adc", pin = 34', '"adc", pen = 34'), (), "pen"),
        (("[2.0, 4.0]", "[1.5, 4.0]"), (), "its own voltage"),
        (("[nodes.tank]", "[nodes.tank]\nsleep = true"), (), "only with a period from 10 s"),
        (("", ""), ("--broker", "mqtts://127.0.0.1"), "--ca"),
        (("", ""), ("--broker", "mqtt://me@127.0.0.1"), "MOTEFUSE_PASSWORD"),
        (("", ""), ("--broker", "mqtt://me:right@127.0.0.1"), "Other users can see"),
    ],
)
def test_a_mistake_is_found_before_anything_is_written(change, flags, message):
    Path("wiring/site.toml").write_text(SITE.replace(*change))
    assert message in refusal(*flash("mqtt://127.0.0.1", "--output", "out", *flags))
    assert not Path("out").exists()


def test_a_sleeping_node_takes_a_digital_pin_only_without_its_latch():
    site = (
        'period_seconds = 60\n[nodes.tank]\nsleep = true\n[channels.door]\nnode = "tank"\nalarm_below = 0.5\n'
        'sensor = { driver = "digital", pin = 4%s }'
    )
    command = flash("mqtt://127.0.0.1", "--output", "out")
    Path("wiring/site.toml").write_text(site % "")
    assert "latch = false" in refusal(*command)
    Path("wiring/site.toml").write_text(site % ", latch = false")
    motefuse(*command)
    assert json.loads(Path("out/node.json").read_text())["sensors"]["door"]["alarm_state"] == 0


def test_it_says_when_a_node_has_too_many_channels_to_sleep_deeply():
    channel = '[channels.c%d]\nnode = "tank"\nsensor = { driver = "adc", pin = 34 }\n'
    for count in (9, 10):
        channels = "".join(channel % place for place in range(count))
        Path("wiring/site.toml").write_text(f"period_seconds = 300\n[nodes.tank]\nsleep = true\n{channels}")
        result = attempt(*flash("mqtt://127.0.0.1", "--output", "out"))
        assert result.status == 0
        assert ("a deep sleep has room for 9" in result.err) == (count == 10)


@pytest.mark.parametrize(
    ("chip_id", "words"), [(0, ["esp32", "0x1000"]), (5, ["esp32c3", "0x0"]), (9, ["esp32s3", "0x0"])]
)
def test_esptool_takes_the_command_for_each_chip_as_far_as_opening_the_port(tmp_path, chip_id, words):
    header = b"\xe9" + bytes(11) + bytes([chip_id, 0, 0, 0])
    Path("image.bin").write_bytes(header)
    command = install_micropython.esptool_command(Path("image.bin"), str(tmp_path / "absent"))
    assert set(words) < set(command)
    done = subprocess.run(command, capture_output=True, text=True)
    assert "Could not open" in done.stdout + done.stderr


def test_erasing_a_board_is_asked_about_and_a_uf2_goes_only_to_a_pico(tmp_path):
    Path("image.bin").write_bytes(b"\xe9" + bytes(15))
    assert "--force" in refusal(
        *flash("mqtt://127.0.0.1", "--micropython", "image.bin", "--port", tmp_path / "absent")
    )
    Path("pico").mkdir()
    with pytest.raises(MotefuseError, match="BOOTSEL"):
        install_micropython.copy_uf2(Path("image.bin"), [Path("wiring"), Path("pico")])
    Path("pico/INFO_UF2.TXT").write_text("UF2 Bootloader v3.0\nModel: Raspberry Pi RP2\nBoard-ID: RPI-RP2\n")
    install_micropython.copy_uf2(Path("image.bin"), [Path("wiring"), Path("pico")])
    assert Path("pico/micropython.uf2").read_bytes() == Path("image.bin").read_bytes()
