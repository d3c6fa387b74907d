"""The board's entry point on MicroPython and the daemon in its own process, on their real clocks."""

import signal
import sys
from contextlib import ExitStack

import msgspec
import pytest

from boards import Board
from hand_network import hand_network
from motefuse.bundle import Bundle
from motefuse.rules import node_rules
from motefuse_deploy.local.mosquitto import loopback_broker
from motefuse_deploy.local.processes import running
from ports import reserved_port

# No heartbeat or timeout falls within a test, so only a change, a will or a new connection can pass one.
NETWORK = hand_network({"ph": "tank"}, period_seconds=0.02, heartbeat_ticks=1_000_000)
DECISION = "motefuse/main/decision"


class Site:
    def __init__(self, folder, stack, environment):
        self._folder, self._stack, self._environment = folder, stack, environment
        Bundle.of(NETWORK).save(folder / "bundle.mfb")
        self._nodes = 0
        self.set_reading(7)

    def set_reading(self, reading):
        (self._folder / "draft").write_text(str(reading))
        (self._folder / "draft").replace(self._folder / "ph")

    def start_head(self, broker):
        source = f"""
from motefuse.bundle import Bundle
from motefuse.head.service import run_head
run_head(Bundle.load({str(self._folder / "bundle.mfb")!r}), {broker.url!r}, ["main", "spare"], "pi")
"""
        return self._start("head", [sys.executable, "-c", source])

    def start_node(self, broker, user=None, password=None):
        self._nodes += 1
        board = Board(self._folder / f"board-{self._nodes}", broker.port, user=user, password=password)
        board.read_from(self._folder / "ph")
        return self._stack.enter_context(board.running())

    def _start(self, name, command):
        return self._stack.enter_context(
            running(name, command, self._folder / name, self._environment)
        ).process


@pytest.fixture
def site(tmp_path, micropython_environment):
    with ExitStack() as stack:
        yield Site(tmp_path, stack, micropython_environment)


def test_readings_become_decisions_and_the_dead_are_never_clear(site, broker, subscribe):
    client = subscribe(broker, DECISION)
    node, head = site.start_node(broker), site.start_head(broker)
    client.next_decision("clear")
    site.set_reading(20)
    assert client.next_decision("alarm")["because"] == ["ph"]
    site.set_reading(7)
    client.next_decision("clear")

    head.kill()
    assert client.next_decision("unknown")["seq"] is None
    assert subscribe(broker, DECISION).next_decision("unknown")["probability"] is None
    subscribe(broker, "motefuse/head/pi/status").next(lambda message: message.payload == b"offline")
    site.start_head(broker)
    client.next_decision("clear")

    node.kill()
    assert client.next_decision("unknown")["missing"] == ["ph"]
    assert subscribe(broker, "motefuse/main/node/tank/status").next().payload == b"offline"


def test_a_change_while_the_broker_is_away_arrives_when_it_is_back(site, subscribe):
    with loopback_broker(reserved_port()) as broker:
        site.start_node(broker)
        site.start_head(broker)
        subscribe(broker, DECISION).next_decision("clear")
    site.set_reading(20)
    with loopback_broker(broker.port):
        subscribe(broker, DECISION).next_decision("alarm")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda n: n.name)
def test_a_head_takes_bare_readings_and_stops_cleanly_on_a_signal(number, site, broker, subscribe):
    client = subscribe(broker, DECISION)
    head = site.start_head(broker)
    subscribe(broker, "motefuse/head/pi/status").next()
    client.publish("motefuse/main/reading/ph", "7.0")
    client.next_decision("clear")
    head.send_signal(number)
    assert head.wait() == 0
    assert client.next_decision("unknown")["seq"] == 3


def test_a_node_logs_in_and_outlives_bad_rules(site, password_settings, subscribe):
    with loopback_broker(settings=password_settings) as broker:
        reports = subscribe(broker, "motefuse/main/node/tank/report")
        refused = site.start_node(broker, user="me", password="wrong")
        assert b"password" in refused.stdout.readline()
        refused.kill()
        site.start_node(broker, user="me", password="right")
        subscribe(broker, "motefuse/main/node/tank/status").next()
        rules = msgspec.json.encode(node_rules(NETWORK.site, NETWORK.rules)["tank"])
        for payload in (b"x" * 500_000, b"{", b"[" * 5000, b'{"format": 1, "channels": 3}', rules):
            reports.publish("motefuse/main/node/tank/rules", payload, retain=True)
        assert reports.next().qos == 1
