import numpy as np
from sklearn.metrics import f1_score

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


def test_f1_is_scikit_learns():
    event, alarm = np.random.default_rng(0).random((2, 1000)) < 0.3
    assert np.isclose(score(event, alarm).f1, f1_score(event, alarm))


def test_alarms_close_together_are_one_episode():
    assert score([0] * 14, marks("#.....#......#")).false_alarms == 2


def test_an_episode_that_meets_an_event_is_not_false_even_across_stretches():
    event, alarm = marks("....###.........##"), marks("##...####.........")
    for edges in (None, [0, 3, 18]):
        result = score(event, alarm, edges)
        assert (result.false_alarms, result.caught, result.events, result.mean_delay_seconds) == (0, 1, 2, 60)
