import math

import numpy as np
import pytest

from motefuse.rules import Rule, rule_table
from motefuse_node.rule.counts import COUNT_LIMIT, FAILED, to_counts
from motefuse_node.rule.fields import DISTANCE, STATE_SIZE, WORD
from motefuse_node.rule.step import step_channel, step_node
from motefuse_node.rule.word import BIT, FLAG_BITS, GUARD, KNOWN, LIMIT


def words(rule, readings):
    row, state = rule_table([rule])[0].tolist(), [0] * STATE_SIZE
    result = []
    for counts in readings:
        step_channel(row, state, counts)
        result.append(state[WORD])
    return np.array(result)


def flags(rule, readings, flag=BIT):
    return "".join("1" if word & flag else "0" for word in words(rule, readings))


@pytest.mark.parametrize(
    ("reading", "counts"),
    [
        (8.36, 836),
        (-0.014, -1),
        (1e300, COUNT_LIMIT),
        (-1e300, -COUNT_LIMIT),
        (math.nan, FAILED),
        (math.inf, FAILED),
    ],
)
def test_readings_round_and_saturate(reading, counts):
    assert to_counts(reading, 0.01) == counts


def test_a_bit_is_set_outside_its_interval_or_inside_it():
    readings = [-6, -5, 0, 10, 11]
    assert flags(Rule(low=-5, high=10), readings) == "10001"
    assert flags(Rule(low=-5, high=10, inside=True), readings) == "01110"


def test_hysteresis_delays_only_the_fall():
    assert flags(Rule(high=10, hysteresis=3), [9, 11, 9, 8, 7, 9]) == "011100"


def test_a_bit_waits_to_rise_and_is_held():
    assert flags(Rule(high=0, rise_ticks=2, hold_ticks=2), [1, 0, 1, 1, 0, 0, 0]) == "0001110"


def test_a_slow_ramp_gets_through_send_on_delta():
    sent = words(Rule(sends_value=True, step=3), range(-4, 6)) >> FLAG_BITS
    assert sent.tolist() == [-4, -4, -4, -4, 0, 0, 0, 0, 4, 4]


def test_a_baseline_starts_from_a_median_and_is_unknown_until_then():
    rule = Rule(feature=DISTANCE, low=-5, high=5)
    readings = [0, 500, 9999, 501, 500, 500, 510]
    assert flags(rule, readings, KNOWN) == "0000011"
    assert flags(rule, readings) == "0000001"


def test_a_baseline_follows_the_clipped_filter_in_floating_point():
    readings = np.random.default_rng(0).integers(-20, 20, 5000) + np.arange(5000) // 10
    readings[:5], readings[2000:2100] = 0, 100_000
    baseline, expected = 0.0, []
    for reading in readings[5:]:
        expected.append(reading - baseline)
        baseline += np.clip(reading - baseline, -50, 50) / 512
    rule = Rule(sends_value=True, feature=DISTANCE, baseline_shift=9, baseline_clip=50)
    assert np.abs((words(rule, readings.tolist())[5:] >> FLAG_BITS) - expected).max() < 0.55


def test_a_hard_limit_needs_no_warm_up_and_outlasts_a_failed_read():
    assert flags(Rule(feature=DISTANCE, limit_high=9), [10, FAILED, 0], LIMIT) == "110"


def test_a_reading_outside_the_valid_range_is_unknown_and_trips_nothing():
    assert words(Rule(valid_high=100, limit_high=50, high=10), [0, 850]).tolist() == [KNOWN, 0]


def test_a_flat_reading_is_unknown_until_it_moves():
    assert flags(Rule(flat_ticks=3), [7, 7, 7, 7, 7, 8], KNOWN) == "111001"


GUARDED = Rule(feature=DISTANCE, guard_width=100, guard_ticks=3, drift_counts=1, drift_ticks=50)


def test_the_guard_ignores_a_spike_and_holds_a_lasting_move_until_it_returns():
    tripped = flags(GUARDED, [0] * 5 + [500, 500, 0] + [500] * 100_000 + [90, 0], GUARD)
    assert tripped == "0" * 10 + "1" * 99_999 + "0"


def test_the_guard_catches_a_ramp_and_lets_slower_drift_pass():
    assert flags(GUARDED, [tick // 10 for tick in range(3000)], GUARD).endswith("1")
    assert "1" not in flags(GUARDED, [tick // 100 for tick in range(100_000)], GUARD)


def test_a_node_that_starts_during_an_event_is_not_alarmed_by_the_return_to_normal():
    assert "1" not in flags(GUARDED, [290] * 20 + [0] * 20, GUARD)


def test_a_level_that_is_wild_from_the_start_trips_the_guard_until_it_is_normal():
    assert flags(GUARDED, [5000] * 10 + [0] * 3, GUARD) == "0000000111000"


def test_a_sensor_that_is_wild_nine_times_in_ten_trips_the_guard_and_keeps_it_tripped():
    rule = Rule(guard_width=100, guard_ticks=15)
    assert set(flags(rule, [0] * 5 + ([5000] * 9 + [0]) * 20, GUARD)[40:]) == {"1"}


def test_a_node_reports_on_change_and_on_its_heartbeat():
    rules, states = rule_table([Rule(high=0)] * 2).tolist(), [[0] * STATE_SIZE for _ in range(2)]
    quiet, reported = 0, ""
    for counts in [0, 0, 1, 1, 1, 1, 1, 1, FAILED]:
        quiet = step_node(rules, states, [0, counts], quiet, 4)
        reported += "0" if quiet else "1"
    assert reported == "101000101"
