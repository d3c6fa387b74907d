"""A network server on real brokers: another one than the head's, and the provisioned one."""

import json
import socket
import threading
import time
from contextlib import ExitStack, closing

from click.testing import CliRunner
from msgspec.structs import replace

from motefuse.head.service import run_head
from motefuse.limits_bundle import limits_bundle
from motefuse.mqtt.address import Address
from motefuse.mqtt.connection import SocketBroker
from motefuse.site.lorawan import Lorawan, Modem
from motefuse.site.schema import Channel, Node, Site
from motefuse.site.sources import LorawanSensor
from motefuse_deploy.cli import motefuse
from motefuse_deploy.local.mosquitto import HOST, loopback_broker
from motefuse_deploy.provisioning.users import permissions
from motefuse_deploy.rehearsal.fake_network_server import FakeNetworkServer
from ports import reserved_port
from subscriber import Subscriber, wait_until

EUI = "70b3d57ed00000ab"


def serve_until(broker, connection, condition):
    wait_until(lambda: (connection.maintain(), broker.exchange(0.01), condition())[-1])


def test_a_head_outlasts_the_servers_broker(broker, password_settings, monkeypatch, subscribe):
    monkeypatch.setenv("MOTEFUSE_PASSWORD", "the head's own")
    monkeypatch.setenv("MOTEFUSE_LORAWAN_PASSWORD", "right")
    monkeypatch.setattr("motefuse.head.daemon._UPKEEP_SECONDS", 0.02)
    port = reserved_port()
    network = Lorawan(server="things_stack", application="me", region="EU868", broker=f"mqtt://{HOST}:{port}")
    channels = {
        "t": Channel(source=LorawanSensor(EUI, "t"), resolution=0.1, alarm_above=30),
        "door": Channel(resolution=1, alarm_above=0.5),
    }
    own, fake = subscribe(broker, "motefuse/main/#"), FakeNetworkServer(network)
    latest = {}

    def drive(daemon):
        def wait_for(leaf, words):
            def has_come():
                daemon.listen(0.01)
                daemon.tick()
                while own.has_news():
                    message = own.next()
                    latest[message.topic.rpartition("/")[2]] = message.payload
                return words in latest.get(leaf, b"")

            wait_until(has_come)

        wait_for("status", f"Cannot connect to the broker at {HOST}:{port}: Connection refused".encode())
        own.publish("motefuse/main/reading/door", b"1")
        wait_for("decision", b'"alarm"')
        own.publish("motefuse/main/reading/door", b"0")
        with (
            loopback_broker(port, password_settings) as other,
            Subscriber(other, fake.command_filter, login=("me", "right")) as server,
        ):
            wait_for("status", b'"broker_problems":[]')
            server.publish(*fake.uplink(EUI, 2, b"x", 9, time.time(), {"t": 20})[:2])
            wait_for("decision", b'"clear"')
        wait_for("decision", b'"unknown"')
        wait_for("status", b"LoRaWAN nodes and sensors are unknown")

    site = Site(period_seconds=1, heartbeat_ticks=10_000, channels=channels, lorawan=network)
    run_head(limits_bundle(site), broker.url, ["main"], "pi", drive)
    assert json.loads(latest["decision"])["missing"] == ["t"]


def test_a_refusal_is_no_error_and_the_heads_own_password_is_not_offered(
    password_settings, chirpstack, monkeypatch
):
    monkeypatch.setenv("MOTEFUSE_PASSWORD", "right")
    monkeypatch.delenv("MOTEFUSE_LORAWAN_PASSWORD", raising=False)
    with loopback_broker(settings=password_settings) as other, closing(SocketBroker(Address(HOST, 1))) as own:
        address = replace(chirpstack, broker=f"mqtt://me@{HOST}:{other.port}").address(None)
        guest = own.connect_as_guest(address)
        serve_until(own, guest, lambda: guest.failure.is_login_refused)
    assert "MOTEFUSE_LORAWAN_PASSWORD" in guest.explain_failure()


def test_a_guest_does_not_wait_for_its_socket(broker, subscribe, monkeypatch):
    heard, may_connect, connect = subscribe(broker, "down"), threading.Event(), socket.create_connection
    monkeypatch.setattr(socket, "create_connection", lambda *given: may_connect.wait(60) and connect(*given))
    with closing(SocketBroker(Address(HOST, 1))) as own:
        guest = own.connect_as_guest(Address(HOST, broker.port))
        for _ in range(3):
            guest.maintain()
        assert guest.socket is None
        may_connect.set()
        serve_until(own, guest, lambda: guest.up)
        guest.publish("down", b"x", retain=False)
        message = heard.next()
    assert (message.payload, message.qos, guest.has_mqtt5) == (b"x", 0, False)


def test_a_guest_trusts_a_private_authority_only_if_it_is_given(
    tls_brokers, chirpstack, tmp_path, monkeypatch
):
    connect = socket.create_connection
    monkeypatch.setattr(socket, "create_connection", lambda to, seconds: connect((HOST, to[1]), seconds))
    network = replace(chirpstack, broker=f"mqtts://broker.test:{tls_brokers[1].port}")
    with ExitStack() as stack:
        own = stack.enter_context(closing(SocketBroker(Address(HOST, 1))))
        wary, trusting = (own.connect_as_guest(network.address(one)) for one in (None, tmp_path / "ca.pem"))
        serve_until(own, wary, lambda: "certificate verify failed" in wary.explain_failure())
        serve_until(own, trusting, lambda: trusting.up)


def test_only_the_head_and_the_server_have_access_for_a_lorawan_node(chirpstack):
    nodes = {"tank": Node(lorawan=Modem(dev_eui=EUI, tx=0, rx=1))}
    site = Site(channels={"t": Channel(node="tank")}, nodes=nodes, lorawan=chirpstack)
    allowed, root = permissions(site, ["main"]), f"application/{chirpstack.application}/device/+"
    assert allowed.keys() == {"head", "reader", "operator", "lorawan"}
    assert allowed["lorawan"] == [f"write {root}/event/+", f"read {root}/command/down"]
    own = ["write motefuse/main/node/tank/status", f"read {root}/event/up", f"write {root}/command/down"]
    assert allowed["head"][-3:] == own
    elsewhere = permissions(replace(site, lorawan=replace(chirpstack, broker="mqtt://lora.test")), ["main"])
    assert (elsewhere.keys(), elsewhere["head"][-1]) == ({"head", "reader", "operator"}, own[0])


def test_provision_keeps_the_servers_password_for_the_unit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MOTEFUSE_LORAWAN_PASSWORD", 'NNSXS.a"$\\b')
    (tmp_path / "site.toml").write_text(
        '[lorawan]\nserver = "things_stack"\napplication = "a@ttn"\nregion = "EU868"\n'
        f'broker = "mqtts://lora.test"\n[channels.t]\n'
        f'source = {{kind = "lorawan", dev_eui = "{EUI}", field = "t"}}'
    )
    result = CliRunner().invoke(motefuse, ["provision", "site.toml", "--host", HOST])
    assert "install secure/lorawan.env" in result.output.replace("\\", "/")
    assert "NNSXS" not in result.output
    assert (tmp_path / "secure/lorawan.env").read_text() == 'MOTEFUSE_LORAWAN_PASSWORD="NNSXS.a\\"\\$\\\\b"\n'
    assert "EnvironmentFile=-/etc/motefuse/lorawan.env" in (tmp_path / "secure/motefuse.service").read_text()
