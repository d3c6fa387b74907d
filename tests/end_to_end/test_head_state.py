"""The head through kills, outages and bad disks, against mosquitto."""

import dataclasses
import json
import os
import resource
import signal
import socket
import sqlite3
import sys
import time
from contextlib import closing

import msgspec
import pytest

from command import refusal
from hand_network import hand_network
from motefuse.bundle import Bundle
from motefuse.rules import Rule
from motefuse_deploy.local.mosquitto import loopback_broker
from motefuse_deploy.local.processes import running
from motefuse_node.rule.fields import DISTANCE
from ports import reserved_port
from subscriber import wait_until

DECISION, READING = "motefuse/main/decision", "motefuse/main/reading/ph"
NETWORK = hand_network({"ph": "tank"}, period_seconds=0.02, heartbeat_ticks=1_000_000)


@pytest.fixture
def head(tmp_path):
    def start(broker, network=NETWORK, **environment):
        Bundle.of(network).save(tmp_path / "site.mfb")
        arguments = ["run", tmp_path / "site.mfb", "--broker", broker.url, "--state-dir", tmp_path / "state"]
        return running(
            "head",
            [sys.executable, "-m", "motefuse_deploy", *arguments],
            tmp_path / "log",
            os.environ | environment,
        )

    return start


def decide(client, reading, decision):
    """The reading is sent until it has its effect, as the head may not have subscribed yet."""

    def decided():
        client.publish(READING, str(reading))
        while client.has_news():
            if (message := json.loads(client.next().payload))["decision"] == decision:
                return message
        return None

    return wait_until(decided)


def heard(client):
    return json.loads(client.next(lambda message: json.loads(message.payload)["seq"]).payload)


def test_an_alarm_outlasts_a_kill_and_only_fresh_inputs_end_it(head, broker, subscribe):
    client = subscribe(broker, DECISION)
    with head(broker):
        before = decide(client, 20, "alarm")
    client.next_decision("unknown")
    with head(
        broker, dataclasses.replace(NETWORK, site=hand_network({"ph": "tank"}, period_seconds=0.02).site)
    ):
        after = [heard(client) for _ in range(4)]
        assert {one["decision"] for one in after} == {"alarm"}
        assert after[-1]["seq"] > after[-2]["seq"] > before["seq"]
        decide(client, 7, "clear")


def test_a_baseline_outlasts_a_restart_and_a_clear_does_not(head, broker, subscribe):
    network = dataclasses.replace(NETWORK, rules=(Rule(feature=DISTANCE, baseline_shift=20, high=30),))
    client = subscribe(broker, DECISION)
    with head(broker, network) as first:
        decide(client, 7, "clear")
        first.process.terminate()
        assert first.process.wait() == 0
    client.next_decision("unknown")
    with head(broker, network):
        assert heard(client)["decision"] == "unknown"
        decide(client, 20, "alarm")


def test_a_change_made_while_the_broker_is_away_outlasts_a_kill_and_comes_first(tmp_path, head, subscribe):
    def undelivered():
        with closing(sqlite3.connect(tmp_path / "state" / "state.db")) as database:
            return [json.loads(payload) for (payload,) in database.execute("SELECT payload FROM outbox")]

    with loopback_broker(reserved_port()) as broker, head(broker):
        decide(subscribe(broker, DECISION), 7, "clear")
        wait_until(lambda: not undelivered())
        os.kill(broker.pid, signal.SIGKILL)
        (change,) = wait_until(undelivered)
    with loopback_broker(broker.port) as broker:
        client = subscribe(broker, DECISION)
        with head(broker):
            assert heard(client) == change
            assert heard(client)["seq"] > change["seq"]
            wait_until(lambda: not undelivered())


def test_damaged_state_is_set_aside_and_seq_still_rises(tmp_path, head, broker, subscribe):
    client = subscribe(broker, DECISION)
    with head(broker) as first:
        before = decide(client, 7, "clear")
        first.process.terminate()
        first.process.wait()
    (tmp_path / "state" / "state.db").write_bytes(b"not a database" * 500)
    with head(broker):
        assert decide(client, 20, "alarm")["seq"] > before["seq"] + 2
    assert "is damaged" in (tmp_path / "log").read_text()
    assert len(list((tmp_path / "state").glob("state.db.damaged-*"))) == 1


def test_a_disk_that_takes_no_more_does_not_stop_detection(tmp_path, head, broker, subscribe):
    client = subscribe(broker, DECISION)
    with head(broker) as child:
        decide(client, 7, "clear")
        resource.prlimit(child.process.pid, resource.RLIMIT_FSIZE, (4000, 4000))
        for _ in range(2):
            decide(client, 20, "alarm")
            decide(client, 7, "clear")
    assert "Cannot save" in (tmp_path / "log").read_text()


def test_two_heads_cannot_share_a_state_folder(tmp_path, head, broker, subscribe):
    with head(broker):
        subscribe(broker, DECISION).next()
        arguments = ("run", tmp_path / "site.mfb", "--broker", broker.url, "--state-dir", tmp_path / "state")
        assert "Another head is using" in refusal(*arguments)


def test_systemd_hears_that_the_head_is_ready_alive_and_stopping(tmp_path, head, broker):
    address = f"motefuse-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" + address)
        manager.settimeout(60)

        def wait_for(wanted):
            while manager.recv(100) != wanted:
                pass

        with head(broker, NOTIFY_SOCKET="@" + address) as child:
            wait_for(b"READY=1")
            wait_for(b"WATCHDOG=1")
            child.process.terminate()
            wait_for(b"STOPPING=1")
            assert child.process.wait() == 0


def test_heartbeats_write_nothing_to_disk(tmp_path, head, broker, subscribe):
    def written():
        return {path.name: path.stat().st_mtime_ns for path in (tmp_path / "state").iterdir()}

    client = subscribe(broker, DECISION)
    with head(broker, hand_network({"ph": "tank"}, period_seconds=0.01, heartbeat_ticks=2)):
        heard(client)
        before = written()
        assert len({heard(client)["seq"] for _ in range(100)}) == 100
        assert written() == before


def test_a_jump_of_the_wall_clock_ages_no_input(tmp_path, head, broker, subscribe):
    jumping = """
import itertools, time
years = itertools.count()
real = time.time
time.time = lambda: real() + next(years) % 2 * 3e7
"""
    (tmp_path / "sitecustomize.py").write_text(jumping)
    patient = msgspec.structs.replace(NETWORK.site.channels["ph"], timeout_seconds=3600)
    site = msgspec.structs.replace(NETWORK.site, heartbeat_ticks=2, channels={"ph": patient})
    client = subscribe(broker, DECISION)
    with head(broker, dataclasses.replace(NETWORK, site=site), PYTHONPATH=str(tmp_path)):
        decide(client, 7, "clear")
        assert {heard(client)["decision"] for _ in range(10)} == {"clear"}


def test_a_head_that_was_stalled_does_not_trust_what_waited_for_it(tmp_path, head, broker, subscribe):
    client = subscribe(broker, DECISION)
    with head(broker) as child:
        decide(client, 7, "clear")
        child.process.send_signal(signal.SIGSTOP)
        client.publish(READING, "7")
        time.sleep(1.5)
        child.process.send_signal(signal.SIGCONT)
        assert heard(client)["decision"] == "unknown"
        decide(client, 7, "clear")
