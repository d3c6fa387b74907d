"""A whole node on MicroPython, against mosquitto: outages, reboots, sleep and crashes."""

import dataclasses
import json
import os
import random
import signal
import sys
from contextlib import ExitStack

import msgspec
import pytest

from boards import DEEP_SLEEP, Board
from hand_network import hand_network
from motefuse.bundle import Bundle
from motefuse.head.detection.report import decode_report
from motefuse.rules import Rule, node_rules
from motefuse_deploy.local.mosquitto import loopback_broker
from motefuse_deploy.local.processes import running
from motefuse_node import VERSION
from motefuse_node.rule.fields import DISTANCE
from motefuse_node.rule.word import BIT, GUARD, KNOWN
from ports import reserved_port
from subscriber import Subscriber, wait_until

NODE, DECISION = "motefuse/main/node/tank/", "motefuse/main/decision"
QUICK = "mqtt.REPLY_TIMEOUT_MS, mqtt.FIRST_PAUSE_MS, mqtt.LONGEST_PAUSE_MS = 700, 20, 200"


def network(rule=None, period_seconds=0.02, heartbeat_ticks=1_000_000, **settings):
    found = hand_network(
        {"ph": "tank"}, period_seconds=period_seconds, heartbeat_ticks=heartbeat_ticks, **settings
    )
    return dataclasses.replace(found, rules=(rule,)) if rule else found


def rules(found):
    return node_rules(found.site, found.rules)["tank"]


def flags(message):
    return decode_report(message.payload).words[0]


def status(client, **wanted):
    def matches(message):
        return message.payload != b"offline" and wanted.items() <= json.loads(message.payload).items()

    return json.loads(client.next(matches).payload)


def some_ticks(board, count=5):
    needed = board.samples() + count
    wait_until(lambda: board.samples() >= needed)


def head(folder, found, broker):
    Bundle.of(found).save(folder / "site.mfb")
    command = [sys.executable, "-m", "motefuse_deploy", "run", folder / "site.mfb", "--broker", broker.url]
    return running("head", command, folder / "head.log")


def test_a_new_node_sends_raw_readings_then_takes_rules_and_keeps_them(tmp_path, broker, subscribe):
    board, statuses = Board(tmp_path / "board", broker.port), subscribe(broker, NODE + "status")
    readings, wanted = subscribe(broker, "motefuse/main/reading/ph"), rules(network())
    with board.running():
        assert readings.next().payload == b"7.0"
        board.set_reading("broken")
        readings.next(lambda message: message.payload == b"nan")
        health = status(statuses, rules=None)
        assert (health["reset"], health["signal_dbm"], health["firmware"]) == ("pwron", -60, VERSION)
        statuses.publish(NODE + "rules", b'{"format": 3}')
        status(statuses, rules=None, refused="they need other firmware")
        statuses.publish(NODE + "rules", msgspec.json.encode(wanted))
        status(statuses, rules=wanted.id, stored=True)
    reports = subscribe(broker, NODE + "report")
    with board.running():
        assert decode_report(reports.next().payload).rule_id == wanted.id


def test_an_event_that_is_over_before_wifi_returns_still_raises_an_alarm_marked_late(
    tmp_path, broker, subscribe
):
    board, decisions = Board(tmp_path / "board", broker.port, network()), subscribe(broker, DECISION)
    (board.folder / "hardware.no-wifi").touch()
    with head(tmp_path, network(), broker), board.running():
        subscribe(broker, "motefuse/head/+/status").next()
        for reading in (20, 7):
            board.set_reading(reading)
            some_ticks(board)
        (board.folder / "hardware.no-wifi").unlink()
        alarm = decisions.next_decision("alarm")
        assert (alarm["late"], alarm["because"]) == (True, ["ph"])
        assert decisions.next_decision("clear")["late"] is False


@pytest.mark.parametrize(
    ("rule", "flag"), [({"high": 30, "rise_ticks": 3}, BIT), ({"guard_width": 30, "guard_ticks": 15}, GUARD)]
)
def test_a_power_cut_in_the_middle_of_an_event_does_not_clear_it(tmp_path, broker, subscribe, rule, flag):
    board = Board(
        tmp_path / "board",
        broker.port,
        network(Rule(feature=DISTANCE, baseline_shift=16, guard_home=70, **rule)),
    )
    reports = subscribe(broker, NODE + "report")
    with board.running():
        wait_until((board.folder / "state.json").exists)
        board.set_reading(20)
        old_boot = decode_report(reports.next(lambda message: flags(message) & flag).payload).boot
        some_ticks(board)
    with board.running():
        assert (
            flags(reports.next(lambda message: decode_report(message.payload).boot != old_boot))
            == KNOWN | flag
        )


@pytest.mark.parametrize(("pico", "sleep"), [(False, "deepsleep"), (True, "lightsleep")])
def test_a_sleeping_node_uses_the_radio_only_for_news_and_leaves_no_will(
    tmp_path, broker, subscribe, pico, sleep
):
    found = network(Rule(feature=DISTANCE, baseline_shift=16, high=30), period_seconds=0.05)
    board = Board(tmp_path / "board", broker.port, found, pico=pico, sleep=True)
    reports, statuses = subscribe(broker, NODE + "report"), subscribe(broker, NODE + "status")
    with board.running(DEEP_SLEEP):
        first = reports.next(lambda message: flags(message) == KNOWN)
        wait_until(lambda: board.events(sleep) > 12)
        radio, stored = board.events("radio on"), (board.folder / "state.json").stat().st_mtime_ns
        some_ticks(board, 20)
        assert (board.events("radio on"), board.events("radio off")) == (radio, radio)
        assert (board.folder / "state.json").stat().st_mtime_ns == stored
        board.set_reading(20)
        second = reports.next(lambda message: flags(message) == KNOWN | BIT)
        assert decode_report(second.payload).boot == decode_report(first.payload).boot
        sent = decode_report(second.payload)
        receipt = {"rules": sent.rule_id, "boot": sent.boot, "tick": sent.tick, "gap": False}
        reports.publish(NODE + "rules", json.dumps({"receipt": receipt}))
        wait_until(lambda: board.events("radio off") >= radio + 1)
    while statuses.has_news():
        assert statuses.next().payload != b"offline"


def test_a_sleeping_node_is_clear_until_it_dies(tmp_path, broker, subscribe):
    found = network(period_seconds=0.1, heartbeat_ticks=10, grace_ticks=40)
    board, decisions = Board(tmp_path / "board", broker.port, found, sleep=True), subscribe(broker, DECISION)
    with head(tmp_path, found, broker):
        with board.running(DEEP_SLEEP):
            decisions.next_decision("clear")
            assert {json.loads(decisions.next().payload)["decision"] for _ in range(6)} == {"clear"}
            assert board.events("deepsleep") > 5
        assert decisions.next_decision("unknown")["missing"] == ["ph"]


def test_repeated_crashes_lead_to_a_safe_mode_that_other_rules_end(tmp_path, broker, subscribe):
    board, statuses = Board(tmp_path / "board", broker.port, network()), subscribe(broker, NODE + "status")
    bad, good = rules(network()), rules(network(Rule(high=5)))
    poison = f"""
from motefuse_node.persistence import Persistence
healthy = Persistence.after_step
def poisoned(self, ticked, left_ms):
    assert self._node.channels.ruleset.id != {bad.id}
    healthy(self, ticked, left_ms)
Persistence.after_step = poisoned
"""
    with board.running(poison):
        status(statuses, safe_mode=True, reset="crash", crash="AssertionError: ")
        assert board.events("reset") == 3
        statuses.publish(NODE + "rules", msgspec.json.encode(good), retain=True)
        status(statuses, safe_mode=False, rules=good.id, reset="restart")


@pytest.mark.parametrize("faults", [6, pytest.param(100, marks=pytest.mark.slow)])
def test_the_head_has_the_right_state_after_each_broker_kill_or_freeze(tmp_path, subscribe, faults):
    found, choices = network(period_seconds=0.1), random.Random(0)
    # The loop drops a tick only if it is a whole period late for it.
    watch = f"""{QUICK}
import time
from motefuse_node.node import Node
tick, times = Node.tick, [None]
def timed(self, missed_ticks):
    now = time.ticks_ms()
    if times[0] is not None and time.ticks_diff(now, times[0]) >= 200:
        open("missed", "a").close()
    times[0] = now
    tick(self, missed_ticks)
Node.tick = timed
"""
    with ExitStack() as everything, ExitStack() as brokers:
        broker = brokers.enter_context(loopback_broker(reserved_port()))
        board = Board(tmp_path / "board", broker.port, found)
        everything.enter_context(head(tmp_path, found, broker))
        subscribe(broker, "motefuse/head/+/status").next()
        node = everything.enter_context(board.running(watch))
        for fault in range(faults):
            frozen = choices.random() < 0.5
            os.kill(broker.pid, signal.SIGSTOP if frozen else signal.SIGKILL)
            board.set_reading(7 if fault % 2 else 20)
            some_ticks(board, choices.choice([2, 12]))
            if frozen and choices.random() < 0.5:
                os.kill(broker.pid, signal.SIGCONT)
            else:
                brokers.close()
                broker = brokers.enter_context(loopback_broker(broker.port))
            with Subscriber(broker, DECISION) as decisions:
                wanted = "clear" if fault % 2 else "alarm"
                while decisions.next_decision(wanted)["late"]:
                    pass
        assert node.poll() is None
    # Only the long run, which has the machine to itself, can say that no tick was late.
    assert faults < 100 or not (board.folder / "missed").exists()
