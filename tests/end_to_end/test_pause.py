import dataclasses
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from boards import Board
from command import motefuse, refusal
from hand_network import hand_network, report
from motefuse.bundle import Bundle
from motefuse.codes import ALARM, CLEAR, UNKNOWN
from motefuse.head.service import run_head
from motefuse.rules import Rule
from motefuse_node.frame import EPOCH_SHIFT
from motefuse_node.rule import BIT, DISTANCE, KNOWN, LIMIT
from simulation.head import VirtualHead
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
        play(np.random.default_rng(0).uniform(0, 90, 120))
        play([7] * 60)

    run_head(Bundle.of(network), broker.url, ["main"], drive=clock)
    published = {one["decision"] for one in client.drain()}
    if paused:
        assert set(decisions[20:140]) == {UNKNOWN} and decisions[-1] == CLEAR
    assert (ALARM in decisions, "alarm" in published) == (not paused, not paused)


def test_a_pause_outlasts_a_kill_and_then_a_node_accepts_its_new_level(tmp_path, broker, head, subscribe):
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
        motefuse("pause", "ph", "--for", "1s", "--broker", broker.url)
        assert client.next_json(lambda one: one["decision"] != "unknown")["decision"] == "clear"
        wait_until(lambda: '"ph": 1' in (board.folder / "state.json").read_text())
    with board.running():
        client.next_decision("unknown")
        assert client.next_json(lambda one: one["decision"] != "unknown")["decision"] == "clear"
        board.set_reading(40)
        client.next_decision("alarm")


def test_words_from_before_a_fresh_start_are_not_read():
    network = hand_network()
    head = VirtualHead(network)

    def decide(words, epoch):
        frame = bytearray(report(network, "tank", *words))
        frame[0] |= epoch << EPOCH_SHIFT
        head.send("motefuse/main/node/tank/report", bytes(frame))
        head.send("motefuse/main/node/pipe/report", report(network, "pipe", KNOWN))
        return *head.tick(), head.ask("status")["missing"]

    for number in range(1, 12):
        head.ask("pause", channel="ph")
        assert decide((KNOWN | LIMIT, KNOWN), (number - 1) % 8) == ("clear", ["ph"])
        head.ask("resume", channel="ph")
        assert decide((KNOWN | BIT, KNOWN), (number - 1) % 8) == ("clear", ["ph"])
        assert decide((KNOWN, KNOWN), number % 8) == ("clear", [])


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
