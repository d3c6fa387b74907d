import numpy as np

from motefuse.codes import OFF
from motefuse.site.schema import Channel, Site
from motefuse_node.rule.counts import FAILED
from motefuse_trainer.dataset.timeline import lay_out
from motefuse_trainer.logs.log import Log, Series


def counts(seconds, readings, **channel):
    log = Log("log", (np.array(seconds) * 1e6).astype(np.int64), {"a": Series(np.array(readings, float))})
    channels = {"a": Channel(node="a", resolution=1, **channel)}
    return (
        lay_out(log, Site(period_seconds=10, heartbeat_ticks=2, grace_ticks=1, channels=channels))
        .counts[0]
        .tolist()
    )


def test_rows_go_to_the_nearest_tick_where_the_last_wins():
    assert counts([0, 9, 21, 24, 26], [1, 2, 3, 4, np.nan]) == [1, 2, 4, FAILED]


def test_a_short_gap_holds_the_reading_and_a_long_one_is_an_outage():
    assert counts([0, 30, 70], [1, 2, 3]) == [1, 1, 1, 2, OFF, OFF, OFF, 3]


def test_a_channel_logged_on_change_holds_until_its_timeout():
    assert counts([0, 70], [1, 2], on_change=True, timeout_seconds=50) == [1] * 6 + [OFF, 2]


def test_an_outage_of_years_takes_few_ticks():
    assert len(counts([0, 1e8], [1, 2])) == 3 + 6 * 360 + 2  # a timeout, six hours, and the two readings
