"""Many clusters pass a limit at once, or the head stalls, and no alarm is lost."""

import json
import signal
import time

import pytest

from hand_network import hand_network, report
from motefuse.files.sqlite import Database
from motefuse_deploy.local.mosquitto import loopback_broker
from motefuse_node.rule.word import BIT, KNOWN
from simulation.head import VirtualHead
from subscriber import wait_until

NETWORK = hand_network({"ph": "tank"})


def test_a_burst_of_alarms_shares_its_commits(monkeypatch):
    names, commits = [f"c{number}" for number in range(100)], []
    head = VirtualHead(NETWORK, clusters=names)
    head.tick()
    monkeypatch.setattr(Database, "write", lambda _, *statements: commits.append(statements) or True)
    for name in names:
        head.broker.publish(f"motefuse/{name}/reading/ph", b"60")
    head.serve()
    assert len(commits) == 1
    assert {head.decisions(name)[-1]["decision"] for name in names} == {"alarm"}
    head.tick()
    assert len(commits) == 2  # the second empties the outbox


@pytest.mark.parametrize("cut_off", [False, True])
@pytest.mark.parametrize(
    ("topic", "payload", "expected"),
    [
        ("reading/ph", b"60", "alarm"),
        ("reading/ph", b"20", "alarm"),
        ("node/tank/report", report(NETWORK, "tank", KNOWN | BIT), "alarm"),
        ("reading/ph", b"7", "unknown"),
        ("node/tank/report", report(NETWORK, "tank", KNOWN), "unknown"),
    ],
)
def test_what_waited_in_a_stall_can_alarm_but_cannot_clear(topic, payload, expected, cut_off):
    head = VirtualHead(NETWORK)
    head.tick()
    head.broker.publish(f"motefuse/main/{topic}", payload)
    head.clock.sleep(100)
    for link in list(head.broker.links.values()) if cut_off else ():
        head.broker.detach(link, send_will=True)
    head.tick(4)
    decisions = {one["decision"] for one in head.decisions()}
    assert decisions == {"unknown", expected}


@pytest.mark.slow
@pytest.mark.parametrize("stall_seconds", [0, 4, 20])
def test_five_thousand_alarms_arrive_through_a_default_mosquitto(stall_seconds, head, subscribe):
    names = [f"c{number}" for number in range(5000)]
    with loopback_broker(settings="max_queued_messages 1000") as broker:
        child, sensors = (
            head(broker, NETWORK, *(f"--cluster={name}" for name in names)),
            subscribe(broker, "x"),
        )
        child.process.send_signal(signal.SIGSTOP if stall_seconds else signal.SIGCONT)
        for name in names:
            sensors.publish(f"motefuse/{name}/reading/ph", "60")
        time.sleep(stall_seconds)
        child.process.send_signal(signal.SIGCONT)
        wait_until(lambda: child.log.read_text().count(" is alarm ") == len(names))
        last = subscribe(broker, "motefuse/c4999/decision")
        last.next(lambda message: json.loads(message.payload)["decision"] == "alarm")
        if stall_seconds < 15:  # after that, the broker gives the head up
            assert "No connection" not in child.log.read_text()
