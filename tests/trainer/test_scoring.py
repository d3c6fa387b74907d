import numpy as np
import pytest
from sklearn.metrics import f1_score, matthews_corrcoef

from motefuse.codes import ALARM, CLEAR
from motefuse_trainer.replay.metrics import Score, tally


def score(event, alarm, edges=None):
    event, everything = np.array(event, bool), np.ones(len(event), bool)
    decisions = np.where(alarm, ALARM, CLEAR).astype(np.int8)
    return Score.of(
        tally(decisions, event, everything, everything, np.array(edges or [0, len(event)])).sum(0), 60
    )


def marks(text):
    return [mark == "#" for mark in text]


def test_mcc_and_f1_are_scikit_learns():
    event, flipped = np.random.default_rng(0).random((2, 1000)) < 0.3
    result = score(event, event ^ flipped)
    assert np.isclose(result.mcc, matthews_corrcoef(event, event ^ flipped))
    assert np.isclose(result.f1, f1_score(event, event ^ flipped))


def test_an_alarm_that_is_always_on_or_never_has_an_mcc_of_zero():
    assert [score(marks("###."), [alarm] * 4).mcc for alarm in (True, False)] == [0, 0]


def test_alarms_close_together_are_one_episode():
    assert score([0] * 14, marks("#.....#......#")).false_alarms == 2


def test_an_episode_that_meets_an_event_is_not_false_even_across_stretches():
    event, alarm = marks("....###.........##"), marks("##...####.........")
    for edges in (None, [0, 3, 18]):
        result = score(event, alarm, edges)
        assert (result.false_alarms, result.caught, result.events, result.mean_delay_seconds) == (0, 1, 2, 60)


@pytest.mark.parametrize(
    ("alarm_from", "alarm_to", "caught", "false_alarms"),
    [
        (105, 130, 1, 0),
        (85, 130, 1, 0),  # a little early
        (60, 130, 0, 1),  # already on
        (105, 160, 1, 0),  # on for two more lengths of the event
        (105, 200, 1, 1),
        (105, 400, 1, 1),  # stuck through the second event
        (0, 400, 0, 1),
    ],
)
def test_only_an_alarm_that_begins_and_ends_near_an_event_is_right(
    alarm_from, alarm_to, caught, false_alarms
):
    ticks = np.arange(400)
    for edges in (None, [0, 90, 250, 400]):
        result = score(ticks % 200 // 20 == 5, (alarm_from <= ticks) & (ticks < alarm_to), edges)
        assert (result.events, result.caught, result.false_alarms) == (2, caught, false_alarms)


def test_an_alarm_that_is_always_on_catches_nothing_even_among_dense_events():
    result = score(np.arange(400) % 50 >= 10, [True] * 400)
    assert (result.caught, result.false_alarms, result.quiet_time_alarmed) == (0, 1, 1)


def test_one_alarm_catches_two_events_with_only_a_brief_pause_between():
    assert score(marks("....####..####...."), marks(".....##########...")).caught == 2
