"""A long outage ends a channel's baseline and a short one does not, alike in a log, a head and a node."""

import dataclasses
import json

import numpy as np
import pytest
from msgspec.structs import replace

from hand_network import hand_network
from memory_node import Files, MemoryNode, run
from motefuse.codes import DECISION_NAMES
from motefuse.mqtt import topics
from motefuse.network import Classes
from motefuse.rules import Rule, node_rules, rule_table, rules_for_board
from motefuse.site.schema import Channel, Site
from motefuse_node.rule.counts import FAILED
from motefuse_node.rule.fields import DISTANCE, STATE_SIZE, WORD
from motefuse_node.rule.step import step_channel
from motefuse_node.rule.warm_up import start_afresh
from motefuse_node.rule.word import BIT, GUARD, KNOWN, LIMIT
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.dataset.timeline import lay_out
from motefuse_trainer.fitting.features import channel_words
from motefuse_trainer.fitting.safety_checks import fit_checks
from motefuse_trainer.logs.log import MICROSECONDS, Log, Series
from motefuse_trainer.replay.network import replay
from simulation.head import VirtualHead

FORGET = 50
# In counts of 0.1: a bit at 2 above the baseline, and a guard at 20 from the level of 0.
RULE = Rule(
    feature=DISTANCE,
    baseline_clip=1,
    high=20,
    guard_width=200,
    guard_ticks=3,
    limit_high=5000,
    forget_ticks=FORGET,
)
NETWORK = dataclasses.replace(hand_network({"ph": "tank"}), rules=(RULE,))
AROUND_THE_EDGE = [(FORGET - 1, "alarm"), (FORGET, "clear")]


def words(counts, rule=RULE, state=None):
    row, state, found = rule_table([rule])[0].tolist(), state or [0] * STATE_SIZE, []
    for one in counts:
        step_channel(row, state, one)
        found.append(state[WORD])
    return found


def shifted_log(silent_ticks):
    seconds = np.append(np.arange(20), 20 + silent_ticks + np.arange(10))
    return Log("shifted", seconds * MICROSECONDS, {"ph": Series(np.repeat([0.0, 5.0], [20, 10]))})


def test_a_channel_warms_up_again_after_a_long_outage_and_then_detects():
    after = words([0] * 20 + [FAILED] * FORGET + [50] * 6 + [80])[-7:]
    assert after == [0] * 5 + [KNOWN, KNOWN | BIT]


def test_short_outages_do_not_add_up_and_a_rule_with_no_time_never_forgets():
    assert words([0] * 20 + ([FAILED] * (FORGET - 1) + [50]) * 5)[-1] == KNOWN | BIT
    assert words([0] * 20 + [FAILED] * 1000 + [50], replace(RULE, forget_ticks=0))[-1] == KNOWN | BIT


@pytest.mark.parametrize(("level", "flags"), [(250, GUARD), (6000, GUARD | LIMIT)])
def test_silence_ends_no_guard_or_limit(level, flags):
    found = words([0] * 20 + [level] * 5 + ([FAILED] * 2 * FORGET + [level] * 20) * 2 + [0] * 40)
    assert all(word & flags == flags for word in found[24:-40])
    assert found[-1] == KNOWN


def test_a_reading_that_comes_back_far_away_trips_the_guard_unless_that_level_was_accepted():
    assert words([0] * 20 + [FAILED] * FORGET + [250] * 3)[-1] == GUARD
    for level, expected in ((1000, KNOWN), (2000, KNOWN | GUARD)):
        start_afresh(state := [0] * STATE_SIZE)
        assert words([1000] * 20 + [FAILED] * FORGET + [level] * 10, state=state)[-1] == expected


@pytest.mark.parametrize(("silent_ticks", "decision"), [*AROUND_THE_EDGE, (864_000, "clear")])
def test_a_gap_in_a_log(silent_ticks, decision):
    log = shifted_log(silent_ticks)
    assert DECISION_NAMES[replay(NETWORK, lay_out(log, NETWORK.site).counts).decisions[-1]] == decision
    fitted_on = channel_words(Dataset.of([log], NETWORK.site, Classes()), 0, RULE)
    assert bool(fitted_on[-1] & BIT) == (decision == "alarm")


def read_at_head(head, reading, ticks):
    for _ in range(ticks):
        head.send(topics.reading("main", "ph"), reading)
        (decision,) = head.tick()
    return decision


@pytest.mark.parametrize(("silent_ticks", "decision"), AROUND_THE_EDGE)
def test_a_gap_between_bare_readings(silent_ticks, decision):
    head = VirtualHead(NETWORK)
    read_at_head(head, b"0", 20)
    head.tick(silent_ticks)
    assert read_at_head(head, b"5", 10) == decision
    head.close()


@pytest.mark.parametrize(("off_seconds", "decision"), [(30, "alarm"), (864_000, "clear")])
def test_a_head_that_was_off(tmp_path, off_seconds, decision):
    head = VirtualHead(NETWORK, tmp_path)
    read_at_head(head, b"0", 20)
    head.close()
    head.clock.now += off_seconds
    head = VirtualHead(NETWORK, tmp_path, broker=head.broker)
    assert read_at_head(head, b"5", 10) == decision
    head.close()


def running_node(files):
    board = MemoryNode(files, 0.0)
    board.node.on_rules(rules_for_board("tank", node_rules(NETWORK.site, NETWORK.rules)["tank"]), False)
    run([board], 20_000)
    return board


@pytest.mark.parametrize(("silent_ticks", "decision"), AROUND_THE_EDGE)
def test_a_sensor_that_failed_on_a_node(silent_ticks, decision):
    board = running_node(Files())
    for board.reading in [None] * silent_ticks + [5.0] * 10:
        board.node.tick()
    assert board.words()[-1] == (KNOWN | BIT if decision == "alarm" else KNOWN)


def test_a_power_cut_does_not_make_an_event_the_baseline():
    running_node(files := Files())
    board = MemoryNode(files, 5.0, boot=2)
    run([board], 10_000)
    assert board.words()[-1] == KNOWN | BIT


def exchange(head, board, ticks):
    """Tick both, and pass the node's statuses and reports to the head, and its receipts back."""
    for _ in range(ticks):
        seen = len(head.broker.log)
        run([board], 1000)
        while board.link.statuses:
            head.send("motefuse/main/node/tank/status", json.dumps(board.link.statuses.pop(0)).encode())
        while board.link.reports:
            head.send("motefuse/main/node/tank/report", board.link.reports.pop(0))
        (decision,) = head.tick()
        for _, _, payload in head.broker.log[seen:]:
            if payload.startswith(b'{"receipt"'):
                board.node.on_receipt(json.loads(payload)["receipt"])
    return decision


@pytest.mark.parametrize(
    ("cut_off_ticks", "powerless_ticks", "head_off_seconds", "decision"),
    [(0, 30, 0, "alarm"), (0, 3900, 0, "clear"), (0, 0, 864_000, "clear"), (4500, 30, 0, "alarm")],
    ids=["brief cut", "long cut", "head off too", "brief cut after a long time with no network"],
)
def test_the_head_times_a_power_cut(tmp_path, cut_off_ticks, powerless_ticks, head_off_seconds, decision):
    head, board = VirtualHead(NETWORK, tmp_path), running_node(files := Files())
    board.link.reports.clear()
    assert exchange(head, board, 20) == "clear"
    board.link.connected = False
    run([board], 1000 * cut_off_ticks)
    head.tick(cut_off_ticks + powerless_ticks)
    if head_off_seconds:
        head.close()
        head.clock.now += head_off_seconds
        head = VirtualHead(NETWORK, tmp_path, broker=head.broker)
    board = MemoryNode(files, 5.0, boot=2)
    board.node.on_connect()
    assert exchange(head, board, 20) == decision
    head.close()


def test_the_first_firmware_can_still_take_the_rule():
    (channel,) = node_rules(NETWORK.site, NETWORK.rules)["tank"].channels
    assert (len(channel.rule), channel.optional[-1]) == (21, FORGET)


@pytest.mark.parametrize(("period_seconds", "hours"), [(1, 1), (10, 6), (60, 6), (3600, 12), (86_400, 192)])
def test_the_trainer_sets_a_time_that_a_shortened_gap_still_reaches(period_seconds, hours):
    site = Site(period_seconds=period_seconds, channels={"ph": Channel(node="tank", resolution=0.1)})
    log = shifted_log(10_000)
    dataset = Dataset.of([dataclasses.replace(log, times=log.times * period_seconds)], site, Classes())
    forget_ticks = fit_checks(dataset)[0].forget_ticks
    assert forget_ticks * period_seconds == hours * 3600
    assert channel_words(dataset, 0, replace(RULE, forget_ticks=forget_ticks))[-1] == KNOWN
