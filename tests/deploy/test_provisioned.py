"""The commands' defaults from the provisioned folder, and the broker that `run` starts."""

import json
import os
import signal
import socket
import tomllib
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import trustme

from command import attempt, motefuse, refusal
from hand_network import hand_network
from motefuse.bundle import Bundle
from motefuse.errors import MotefuseError
from motefuse.limits_bundle import limits_bundle
from motefuse.site.schema import load_site
from motefuse_deploy.local import find_programs
from motefuse_deploy.local.mosquitto import HOST
from motefuse_deploy.operating.connection import Connection
from motefuse_deploy.provisioning.login import find_login, find_provisioned
from motefuse_deploy.provisioning.own_address import find_own_address
from ports import reserved_port
from subscriber import PATIENCE_SECONDS, wait_until

TANK = """period_seconds = 0.1
[channels.ph]
node = "tank"
sensor = { driver = "adc", pin = 34 }
alarm_above = 9
"""
WELL = '[channels.level]\nnode = "well"\nsensor = { driver = "adc", pin = 34 }\n'


@pytest.fixture
def interfaces(monkeypatch):
    """`interfaces(wlan0="ADDRESS")` stands in for this machine's. One whose name ends in `down` is down."""

    def stand_in(**addresses):
        listed = {
            name: [SimpleNamespace(family=socket.AF_INET, address=address, netmask="255.255.255.0")]
            for name, address in addresses.items()
        }
        states = {name: SimpleNamespace(isup=not name.endswith("down")) for name in addresses}
        monkeypatch.setattr(psutil, "net_if_addrs", lambda: listed)
        monkeypatch.setattr(psutil, "net_if_stats", lambda: states)

    return stand_in


@pytest.fixture
def port(tmp_path, monkeypatch, interfaces):
    """The current folder is a provisioned site, whose broker is to have this port."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MOTEFUSE_WIFI_PASSWORD", "wifi secret")
    interfaces(wlan0=HOST)
    Path("site.toml").write_text(TANK)
    motefuse("provision", "site.toml", "--port", port := reserved_port())
    return port


def password(user):
    return tomllib.loads(Path(f"secure/secrets/{user}.toml").read_text())["password"]


def flash(node="tank", *flags):
    return ("flash", node, "--wifi", "home", "--output", node, *flags)


def flashed(node="tank", *flags):
    motefuse(*flash(node, *flags))
    return json.loads(Path(node, "node.json").read_text())


def is_admitted(address):
    try:
        with Connection(address):
            return True
    except MotefuseError:
        return False


def test_the_address_is_that_of_the_one_real_network(interfaces):
    others = {"lo": HOST, "docker0": "127.0.17.1", "wg0": "127.0.8.1", "ethdown": "127.0.9.1"}
    interfaces(**others, wlan0="127.0.1.7", eth0="127.0.1.5")
    assert find_own_address() == "127.0.1.5"
    interfaces(**others, wlan0="127.0.1.7", eth0="127.0.2.5")
    with pytest.raises(MotefuseError, match=r"--host 127.0.2.5 \(eth0\) or --host 127.0.1.7 \(wlan0\)"):
        find_own_address()
    interfaces(**others)
    with pytest.raises(MotefuseError, match="no network"):
        find_own_address()


def test_a_node_gets_its_own_login_whatever_the_environment_holds(port, monkeypatch):
    monkeypatch.setenv("MOTEFUSE_PASSWORD", "the operator's")
    config = flashed()
    assert [config[key] for key in ("host", "port", "tls", "user")] == [HOST, port, True, "node.main.tank"]
    assert config["password"] == password("node.main.tank")
    Path("secrets.toml").write_text('password = "given"')
    assert flashed("tank", "--secrets", "secrets.toml")["password"] == "given"


def test_a_broker_that_is_named_gets_nothing_from_the_folder(port, monkeypatch, broker):
    named = find_login(f"mqtts://operator@{HOST}:{port}", None, "operator")
    assert (named.password, named.authority) == (None, None)
    url = f"mqtt://node.main.tank@{HOST}:{broker.port}"
    assert "Give --site" in refusal(*flash("tank", "--broker", url))
    assert "no password for the broker's user" in refusal(
        *flash("tank", "--broker", url, "--site", "site.toml")
    )
    assert "Give either a bundle" in refusal("run", "--broker", broker.url)
    trustme.CA().cert_pem.write_to_path("other.pem")
    assert "not the authority" in refusal("watch", "--once", "--ca", "other.pem")
    monkeypatch.setenv("MOTEFUSE_BROKER", broker.url)
    watched = attempt("watch", "--once")
    assert watched.status == 0 and f"{broker.port}, from MOTEFUSE_BROKER and not from" in watched.err


def test_run_serves_the_operator_and_takes_up_new_and_revoked_nodes(port, start):
    head = start("run")
    assert f"{HOST}:{port} as head, from the folder secure" in head.log.read_text()
    watched = attempt("watch", "--once")
    assert watched.out.startswith("unknown") and f"{HOST}:{port} as operator" in watched.err
    feed = start("feed", "--channel", "ph")
    wait_until(lambda: (feed.send(b"10\n"), motefuse("watch", "--once").startswith("alarm"))[1])
    assert "as feeder" in feed.log.read_text()
    assert f"Port {port} is in use" in refusal("run")

    Path("site.toml").write_text("period_seconds = 0.1\n" + WELL)
    assert flashed("well")["password"] == password("node.main.well")
    tank, well = (find_provisioned().address(f"node.main.{node}") for node in ("tank", "well"))
    wait_until(lambda: is_admitted(well))
    assert is_admitted(tank)  # the running bundle still has it
    Path("site.toml").write_text(TANK + WELL)
    with Connection(well) as connected:
        assert "takes this up by itself" in motefuse("provision", "--revoke", "well")
        assert connected.wait(lambda: not connected.link.up, PATIENCE_SECONDS)
    assert not is_admitted(well)
    assert "--restore well" in refusal(*flash("well"))
    motefuse("pause")
    assert "No connection" not in head.log.read_text()

    (broker,) = psutil.Process(head.process.pid).children()
    os.kill(broker.pid, signal.SIGKILL)
    wait_until(lambda: head.log.read_text().count("Started the broker") == 2)
    (broker,) = psutil.Process(head.process.pid).children()
    head.process.send_signal(signal.SIGINT)
    assert head.process.wait() == 0 and not broker.is_running()
    assert Path("secure/state/state.db").exists() and Path("secure/broker/mosquitto.db").exists()
    assert "`motefuse run` starts this broker" in refusal("watch", "--once")


def test_push_lets_the_head_read_a_new_source(port, start):
    start("run")
    source = '[channels.door]\nsource = { kind = "mqtt", topic = "hall/door" }\nalarm_above = 0.5\n'
    Path("wider.toml").write_text(TANK + source)
    limits_bundle(load_site(Path("wider.toml"))).save("wider.mfb")
    motefuse("push", "wider.mfb", "--force")
    with Connection(find_provisioned().address("sensors")) as door:

        def raises_an_alarm():
            door.link.publish("hall/door", b"1")
            door.serve(0.1)
            return motefuse("watch", "--once").startswith("alarm")

        wait_until(raises_an_alarm)


def test_a_changed_address_is_refused_until_it_is_provisioned(port, interfaces):
    interfaces(wlan0="127.0.0.2")
    for command in (["run"], flash()):
        assert f"no longer has the address {HOST}" in refusal(*command)
    assert f"flashed for {HOST}:{port} must be flashed again" in motefuse("provision")
    assert flashed()["host"] == "127.0.0.2"


def test_a_host_that_was_given_is_kept_and_its_broker_is_not_started_here(port):
    motefuse("provision", "--host", "127.0.0.3", "--bind", HOST)
    assert "systemctl reload motefuse-broker" in motefuse("provision")
    assert "ExecReload=/bin/kill -HUP $MAINPID\n" in Path("secure/motefuse-broker.service").read_text()
    assert flashed()["host"] == "127.0.0.3"
    assert "not this machine" in refusal("run")


def test_a_folder_of_the_first_release_keeps_its_host(port, interfaces):
    Path("secure/provision.json").write_text(json.dumps({"clusters": ["main"], "port": port}))
    assert "earlier release" in refusal("watch")
    interfaces(wlan0="127.0.0.2")
    motefuse("provision", "site.toml")
    assert flashed()["host"] == HOST


def test_each_mistake_names_the_next_step(port, monkeypatch, tmp_path):
    Bundle.of(hand_network({"ph": "ph"})).save("site.mfb")
    assert "again with --site" in refusal(*flash("tank", "--bundle", "site.mfb"))
    assert "Did you mean 'tank'" in refusal(*flash("tnak"))
    assert "provision --cluster east" in refusal(*flash("tank", "--cluster", "east"))
    assert "provision --cluster east" in refusal("run", "--cluster", "east")

    def offline(_):
        raise OSError("no network")

    with monkeypatch.context() as bare:
        bare.setenv("PATH", "")
        bare.setattr(find_programs, "SYSTEM_FOLDERS", ())
        bare.setattr(find_programs, "_from_cache", offline)
        assert "apt install mosquitto" in refusal("run")
    Path("site.toml").rename("renamed.toml")
    assert "site.toml, which is gone" in refusal("run")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert "motefuse provision site.toml" in refusal("watch")
    monkeypatch.setenv("MOTEFUSE_FOLDER", str(tmp_path / "secure"))
    motefuse("provision", "../renamed.toml")
    assert flashed()["password"] in Path("../secure/secrets/node.main.tank.toml").read_text()


def test_update_sends_the_operators_password_to_no_broker_of_another_authority(port):
    flashed()
    trustme.CA().cert_pem.write_to_path("other.pem")
    moving = ("update", "--new-broker", f"mqtts://{HOST}:{reserved_port()}", "--new-ca")
    assert "not sent your password" in refusal(*moving, "other.pem")
    assert "`motefuse run` starts this broker" in refusal(*moving, "secure/ca.pem")


@pytest.mark.parametrize("text", ['wifi_password = "new"', 'wifi_passwords = { home = "new" }'])
def test_update_does_not_pass_over_a_wifi_password(port, text):
    Path("secrets.toml").write_text(text)
    assert "name its network with --wifi" in refusal("update", "--secrets", "secrets.toml")


def test_a_folder_that_flash_makes_for_the_update_key_is_kept_out_of_git(port, monkeypatch):
    monkeypatch.setenv("MOTEFUSE_FOLDER", "keys")
    flashed("tank", "--site", "site.toml", "--broker", f"mqtt://{HOST}:{port}")
    assert Path("keys/secrets/update.key").exists() and Path("keys/.gitignore").read_text() == "*\n"


def test_a_remembered_bundle_does_not_cut_off_a_node_that_was_added_since(port):
    Bundle.of(hand_network({"ph": "tank"})).save("site.mfb")
    motefuse("provision", "site.mfb")
    motefuse("provision")
    Path("site.toml").write_text(TANK + WELL)
    flashed("well", "--site", "site.toml")
    assert "node.main.well" in refusal("provision", "--revoke", "tank")
    motefuse("provision", "site.toml", "--revoke", "tank")
    users = Path("secure/passwords").read_text()
    assert "node.main.well:" in users and "node.main.tank:" not in users
