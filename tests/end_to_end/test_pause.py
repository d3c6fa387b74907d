import dataclasses
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from boards import Board
from command import motefuse, refusal
from hand_network import hand_network
from motefuse.bundle import Bundle
from motefuse.codes import ALARM, CLEAR, UNKNOWN
from motefuse.head.service import run_head
from motefuse.rules import Rule
from motefuse_node.rule.fields import DISTANCE
from subscriber import wait_until

WATCHFUL = Rule(
    feature=DISTANCE, high=20, hold_ticks=30, limit_high=500, guard_home=70, guard_width=30, guard_ticks=3
)
FAST = dataclasses.replace(
    hand_network({"ph": "tank"}, period_seconds=0.02, heartbeat_ticks=1_000_000), rules=(WATCHFUL,)
)


@pytest.mark.parametrize("paused", [True, False])
def test_twenty_minutes_of_wild_readings_raise_an_alarm_only_with_no_pause(paused, broker, subscribe):
    network = dataclasses.replace(hand_network({"ph": "tank"}, period_seconds=10), rules=(WATCHFUL,))
    client, decisions = subscribe(broker, "motefuse/main/decision"), []

    def clock(daemon):
        def play(readings):
            for reading in readings:
                before = daemon.reports
                client.publish("motefuse/main/reading/ph", str(reading))
                client.publish("motefuse/main/node/nobody/report", b"")  # counted once the reading is in
                while daemon.reports == before:
                    daemon.listen(1)
                decisions.append(daemon.tick().decisions.item())

        play([7] * 20)
        if paused:
            with ThreadPoolExecutor() as pool:
                asked = pool.submit(motefuse, "pause", "--for", "20m", "--broker", broker.url)
                wait_until(lambda: (daemon.listen(0), asked.done())[1])
                assert "is paused until" in asked.result()
            client.next_decision("clear")
            client.next_decision("unknown")
        play(np.random.default_rng(0).uniform(0, 90, 110))
        play([7] * 5)
        if paused:
            client.publish("motefuse/main/request/accept", "")
        play([7] * 65)

    run_head(Bundle.of(network), broker.url, ["main"], drive=clock)
    published = {one["decision"] for one in client.drain()}
    if paused:
        assert set(decisions[20:140]) == {UNKNOWN} and decisions[-1] == CLEAR
    assert (ALARM in decisions, "alarm" in published) == (not paused, not paused)


def test_a_pause_outlasts_a_kill_and_only_accept_makes_a_new_level_normal(tmp_path, broker, head, subscribe):
    client, board = subscribe(broker, "motefuse/main/decision"), Board(tmp_path / "board", broker.port, FAST)
    first = head(broker, FAST)
    with board.running():
        client.next_decision("clear")
        board.set_reading(30)
        client.next_decision("alarm")
        assert "Did you mean 'ph'" in refusal("pause", "pH", "--broker", broker.url)
        motefuse("pause", "ph", "--broker", broker.url)
        client.next_decision("unknown")
        first.process.kill()
        first.process.wait()
        head(broker, FAST)
        assert "ph is paused until" in motefuse("watch", "--once", "--broker", broker.url)
        client.drain()
        motefuse("pause", "ph", "--for", "1s", "--broker", broker.url)
        assert client.next_json(lambda one: one["decision"] != "unknown")["decision"] == "alarm"
        assert "ph is accepted" in motefuse("accept", "ph", "--broker", broker.url)
        client.next_decision("clear")
        wait_until(lambda: b"fresh" not in (board.folder / "rules.json").read_bytes())
        board.set_reading(40)
        client.next_decision("alarm")


def test_a_retained_or_malformed_request_does_nothing(broker, head, subscribe):
    client = subscribe(broker, "motefuse/main/answer")
    client.publish("motefuse/main/request/pause", "{}", retain=True)
    head(broker, FAST)
    for verb, payload in (
        ("pause", '{"seconds": -1}'),
        ("pause", '{"chanel": "ph"}'),
        ("pause", b"\xff"),
        ("paws", ""),
    ):
        client.publish(f"motefuse/main/request/{verb}", payload)
        assert client.next_json()["error"]
    client.publish("motefuse/main/request/status", json.dumps({"id": "mine"}))
    answer = client.next_json()
    assert (answer["id"], answer["result"]["paused"]) == ("mine", {})
