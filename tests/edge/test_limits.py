"""A hard limit's hysteresis and delay, on a node, at the head and in `predict`."""

import json
import logging

import msgspec
import numpy as np
import pytest

from memory_node import Files, MemoryNode, run
from motefuse.limits_bundle import limits_bundle
from motefuse.rules import node_rules, rule_table
from motefuse.site.schema import Channel, DecisionRule, Site
from motefuse_node.rule.counts import to_counts
from motefuse_node.rule.fields import STATE_SIZE, WORD
from motefuse_node.rule.limits import SETTLE_TICKS
from motefuse_node.rule.step import step_channel
from motefuse_node.rule.word import LIMIT
from motefuse_trainer.logs.log import Log, Series
from motefuse_trainer.prediction import predict_on_log
from simulation.head import VirtualHead

SCALES = [(8, 0.1), (0, 0.1), (101_325, 5), (-18, 0.3), (0.002, 0.0001)]


def bundle(policy=None, **keys):
    return limits_bundle(Site(period_seconds=1, channels={"ph": Channel(node="n", **keys)}, policy=policy))


def flags(readings, **keys):
    network = bundle(**keys).network
    row, state, found = rule_table(network.rules)[0].tolist(), [0] * STATE_SIZE, ""
    for reading in readings:
        step_channel(row, state, to_counts(reading, network.site.channels["ph"].resolution))
        found += "1" if state[WORD] & LIMIT else "0"
    return found


def alarms(found):
    return ("0" + found).count("01")


@pytest.mark.parametrize("side", ["alarm_above", "alarm_below"])
@pytest.mark.parametrize(("limit", "noise"), SCALES)
def test_a_reading_that_sits_at_a_limit_is_one_alarm_and_clears_when_well_inside(limit, noise, side):
    inward = -1 if side == "alarm_above" else 1
    counted = []
    for seed in range(50):
        readings = np.random.default_rng(seed).uniform(limit - noise, limit + noise, 121)
        readings[-1] = limit + inward * 10 * noise
        found = flags(readings, **{side: limit})
        assert found[-1] == "0"
        counted.append(alarms(found))
    assert counted == [1] * 50


def test_a_reading_that_settles_just_inside_clears_in_the_end():
    found = flags([7.9, 7.95, 8.05] + [7.999] * 40, alarm_above=8)
    assert found == "00" + "1" * SETTLE_TICKS + "0" * (41 - SETTLE_TICKS)


def test_a_coarse_sensor_that_steps_on_and_off_the_limit_is_one_alarm():
    assert alarms(flags([8.0, 8.0, 8.0, 8.1] * 30, alarm_above=8, resolution=0.1)) == 1


@pytest.mark.parametrize("resolution", [0.0, 1.0])
def test_a_door_clears_as_it_shuts(resolution):
    door = [1, 0, 1, 1, 0, 0, 1, 0]
    assert flags(door, alarm_above=0.5, resolution=resolution) == "10110010"
    assert flags(door, alarm_below=0.5, resolution=resolution) == "01001101"


def test_a_given_hysteresis_is_exact():
    assert flags([8, 8.01, 7.51, 7.5, 8], alarm_above=8, hysteresis=0.5) == "01100"
    assert flags([8.01, 8, 8.01, 8], alarm_above=8, hysteresis=0) == "1010"
    assert flags([9] + [7.9] * 99, alarm_above=8, hysteresis=0.5) == "1" * 100


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"hysteresis": 1}, "need alarm_below or alarm_above"),
        ({"alarm_below": 2, "alarm_above": 8, "hysteresis": 4}, "no valid reading could end"),
        ({"valid_min": 0, "alarm_above": 0.5, "hysteresis": 1}, "no valid reading could end"),
    ],
)
def test_keys_that_cannot_work_are_refused(keys, cause):
    with pytest.raises(ValueError, match=cause):
        Channel(**keys)


def test_a_node_the_head_and_predict_agree_on_a_delayed_limit():
    readings, expected = [4, 9, 9, 4, 9, 9, 9, 7.5, 6, 4], "0000001100"
    delayed = bundle(alarm_above=8, hysteresis=1, alarm_after_seconds=2)
    network, decisions = delayed.network, ["alarm" if flag == "1" else "clear" for flag in expected]
    log = Log("log", np.arange(10) * 1_000_000, {"ph": Series(np.array(readings, float))})
    assert predict_on_log(network, log)["decision"].to_list() == decisions

    head, live = VirtualHead(delayed), []
    for reading in readings:
        head.send("motefuse/main/reading/ph", str(reading).encode())
        live += head.tick()
    assert live == decisions
    assert [one["decision"] for one in head.decisions()].count("alarm") == 1

    rules = msgspec.json.encode(node_rules(network.site, network.rules)["n"])
    assert len(json.loads(rules)["channels"][0]["rule"]) == 21, "firmware 0.1.0 refuses a longer rule"
    node, found = MemoryNode(Files({"rules.json": rules}), 4), ""
    for node.reading in readings:
        run([node], 1000)
        found += "1" if node.node.channels.states[0][WORD] & LIMIT else "0"
    assert found == expected


def test_limits_alone_take_clear_seconds_and_name_the_policy_that_they_cannot_use(caplog):
    with caplog.at_level(logging.WARNING):
        head = VirtualHead(bundle(DecisionRule(clear_seconds=3, confirm_seconds=9), alarm_above=0.5))
    assert "do not use confirm_seconds of [policy]" in caplog.text
    head.send("motefuse/main/reading/ph", b"1")
    head.tick()
    head.send("motefuse/main/reading/ph", b"0")
    assert head.tick(3) == ["alarm", "alarm", "clear"]
