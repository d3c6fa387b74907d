"""`flash` for a node on LoRaWAN: its files, and what is refused before a board is touched."""

import json
from pathlib import Path

import grimp
import pytest

from command import attempt, motefuse, refusal
from modem.bench import KEY, SETTINGS
from motefuse.limits_bundle import limits_bundle
from motefuse.site.schema import load_site
from motefuse_deploy.flashing.chips import identify

SITE = """
period_seconds = 60
[lorawan]
server = "chirpstack"
application = "river"
region = "EU868"
[nodes.weir]
sleep = true
lorawan = { dev_eui = "70:B3:D5:7E:D0:00:00:01", tx = 0, rx = 1 }
[channels.level]
node = "weir"
alarm_above = 2
sensor = { driver = "adc", pin = 26 }
[channels.door]
node = "shed"
sensor = { driver = "digital", pin = 4 }
"""
FLASH = ("flash", "weir", "--site", "site.toml", "--output", "out")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MOTEFUSE_APP_KEY", KEY)
    Path("site.toml").write_text(SITE)


def packages():
    return {path.parent.name for path in Path("out").rglob("*.mpy")}


@pytest.mark.parametrize("gap", ["", " ", ":"])
def test_it_needs_only_its_key_which_stays_in_its_settings(monkeypatch, gap):
    monkeypatch.setenv("MOTEFUSE_APP_KEY", gap.join(KEY.upper()[at : at + 2] for at in range(0, 32, 2)))
    result = attempt(*FLASH, "--chip", "pico")
    assert result.status == 0 and KEY[:8] not in (result.out + result.err).lower()
    settings = json.loads(Path("out/node.json").read_text())
    assert settings["lorawan"] == SETTINGS | {"tx": 0, "rx": 1} and "update_key" not in settings
    holders = [path for path in Path().rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
    assert holders == [Path("out/node.json")] and holders[0].stat().st_mode & 0o077 == 0
    assert Path("out/rules.json").exists()


def test_each_kind_of_node_gets_only_the_modules_of_its_network(monkeypatch):
    motefuse(*FLASH)
    assert "lorawan" in packages() and not packages() & {"mqtt", "update", "outputs"}
    assert b"/mqtt/" not in Path("out/motefuse_node/modules.bin").read_bytes()
    monkeypatch.setenv("MOTEFUSE_WIFI_PASSWORD", "secret")
    motefuse("flash", "shed", *FLASH[2:], "--wifi", "home", "--broker", "mqtt://10.0.0.1")
    assert "mqtt" in packages() and "lorawan" not in packages()


def test_its_modules_import_none_that_it_lacks():
    graph = grimp.build_graph("motefuse_node", exclude_type_checking_imports=True, cache_dir=None)
    own = graph.find_descendants("motefuse_node.lorawan")
    imported = {
        name.split(".")[1]
        for one in own
        for name in graph.find_modules_directly_imported_by(one)
        if "." in name
    }
    assert "flash_files" in imported and not imported & {"mqtt", "update", "outputs"}


def test_the_key_can_be_in_the_secrets_file(monkeypatch):
    monkeypatch.delenv("MOTEFUSE_APP_KEY")
    assert "Set MOTEFUSE_APP_KEY" in refusal(*FLASH)
    Path("secrets.toml").write_text(f'app_key = "{KEY}"')
    motefuse(*FLASH, "--secrets", "secrets.toml")
    assert KEY in Path("out/node.json").read_text()


@pytest.mark.parametrize("key", ["", KEY[:-1], KEY + "0", KEY[:-1] + "g", "0" * 32])
def test_a_bad_key_is_refused_and_not_shown(monkeypatch, key):
    monkeypatch.setenv("MOTEFUSE_APP_KEY", key)
    assert "AppKey for node weir" in (message := refusal(*FLASH)) and KEY[:8] not in message
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("old", "new", "flags", "reason"),
    [
        ("tx = 0, rx = 1", "tx = 1, rx = 0", ("--chip", "pico"), "pin 1: it is no UART's tx"),
        ("rx = 1", "rx = 5", ("--chip", "picow"), "different UARTs"),
        ("tx = 0", "tx = 34", ("--chip", "esp32"), "pin 34: it is only an input"),
        ("tx = 0, rx = 1", "tx = 17, rx = 12", ("--chip", "esp32"), "pin 12: it is a strapping pin"),
        ("tx = 0", "tx = 26", (), "both channel 'level' and the modem's tx"),
        ("alarm_above = 2", "", (), "needs rules from the start"),
        ("", "", ("--wifi", "home"), "neither --wifi nor --broker"),
        ("", "", ("--broker", "mqtt://10.0.0.1"), "neither --wifi nor --broker"),
        ("EU868", "eu868", (), "It can be: 'EU868', 'US915'"),
        ("chirpstack", "ttn", (), "It can be: 'chirpstack', 'things_stack'"),
        ("EU868", "US915", ("--bundle", "site.mfb"), "train again"),
    ],
)
def test_what_cannot_work_is_refused(old, new, flags, reason):
    bundle = limits_bundle(load_site(Path("site.toml")))
    bundle.save(Path("site.mfb"))
    Path("site.toml").write_text(SITE.replace(old, new))
    assert reason in refusal(*FLASH, *flags) and not Path("out").exists()


def test_a_node_on_wifi_still_needs_a_network_and_a_radio(monkeypatch):
    monkeypatch.setenv("MOTEFUSE_WIFI_PASSWORD", "secret")
    command = ("flash", "shed", *FLASH[2:], "--broker", "mqtt://10.0.0.1")
    assert "Missing option '--wifi'" in refusal(*command)
    assert "has no Wi-Fi" in refusal(*command, "--wifi", "home", "--chip", "pico")
    assert identify("Raspberry Pi Pico with RP2040").name == "Pico"


def test_an_eui_and_a_key_may_start_with_0x(monkeypatch):
    monkeypatch.setenv("MOTEFUSE_APP_KEY", "0x" + KEY)
    Path("site.toml").write_text(SITE.replace("70:B3:D5:7E:D0:00:00:01", "0x70B3D57ED0000001"))
    motefuse(*FLASH)
    assert json.loads(Path("out/node.json").read_text())["lorawan"] == SETTINGS | {"tx": 0, "rx": 1}


def test_provision_warns_of_an_applications_name_in_place_of_its_id():
    assert "UUID" in attempt("provision", "site.toml", "--host", "127.0.0.1").err
    Path("site.toml").write_text(SITE.replace("river", "17c82e96-be03-4f38-aef3-f83d48582d97"))
    assert "UUID" not in attempt("provision", "site.toml", "--host", "127.0.0.1").err
