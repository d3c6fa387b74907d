"""An event between two ticks is seen alike in a log, at the head, and in what the head records."""

import msgspec
import numpy as np
import pytest

import motefuse_trainer as trainer
from motefuse.limits_bundle import limits_bundle
from motefuse.site.schema import Channel, Site
from motefuse_node.rule.counts import FAILED
from motefuse_trainer.dataset.timeline import lay_out
from motefuse_trainer.logs.log import Log, Series
from simulation.head import VirtualHead


def site(**keys):
    return Site(period_seconds=60, channels={"a": Channel(node="n", resolution=1, on_change=True, **keys)})


def laid_out(ticks, **keys):
    """The counts of a log that has these readings in each tick."""
    rows = [(60 * tick + at, one) for tick, own in enumerate(ticks) for at, one in enumerate(own)]
    seconds, readings = np.array(rows, float).T
    log = Log("log", (seconds * 1e6).astype(np.int64), {"a": Series(readings.copy())})
    return lay_out(log, site(**keys)).counts[0].tolist()


@pytest.mark.parametrize(
    ("ticks", "keys", "expected"),
    [
        ([[0], [1, 0], [], [0]], {}, [0, 1, 0, 0]),
        ([[0], [1, 0], [1, 0], [], [0]], {}, [0, 1, 1, 0, 0]),
        ([[255], [0, 255], [], [255]], {}, [255, 0, 255, 255]),
        ([[0], [1, 0, 1], [], [0]], {}, [0, 1, 1, 0]),
        ([[0], [1, np.nan], [], [0]], {}, [0, 1, FAILED, 0]),
        ([[0], [1], [0, 1], [0]], {"alarm_above": 0.5}, [0, 1, 1, 0]),
        ([[4], [5, 9, 6], [], [4]], {"alarm_above": 8}, [4, 9, 6, 4]),
        ([[4], [5, 9, 6], [4]], {"alarm_above": 8, "alarm_after_seconds": 60}, [4, 6, 4]),
        ([[4], [5, 99, 6], [4]], {"alarm_above": 8, "valid_max": 50}, [4, 6, 4]),
        ([[0], [3, -2, 0], [1, 0], [9, 1]], {}, [0, 0, 0, 1]),
    ],
)
def test_which_reading_of_a_tick_counts(ticks, keys, expected):
    assert laid_out(ticks, **keys) == expected


def test_the_head_decides_and_records_as_the_log_is_laid_out(tmp_path):
    """A model sees the door, with no limit to raise the alarm as a reading arrives."""
    classes = {
        "shut": {"intervals": {"a": [0, 0]}},
        "open": {"alarm": True, "intervals": {"a": [1, 1]}},
    }
    bundle = trainer.train(
        [], site=msgspec.convert(msgspec.to_builtins(site()) | {"classes": classes}, Site)
    ).bundle
    random = np.random.default_rng(0)
    ticks = [[0], *(random.integers(0, 2, random.integers(0, 4)).tolist() for _ in range(60)), [0]]
    expected = ["alarm" if counts else "clear" for counts in laid_out(ticks)]
    head, live = VirtualHead(bundle, tmp_path), []
    for readings in ticks:
        for reading in readings:
            head.send("motefuse/main/reading/a", b"on" if reading else b"off")
        live += head.tick()
    head.parts.writer.flush()
    head.close()
    assert live == expected
    rows = trainer.predict(bundle, tmp_path / "recordings" / "recordings.db")
    at = [round((time - rows["time"][0]).total_seconds() / 60) for time in rows["time"]]
    recorded = np.repeat(rows["decision"].to_list(), np.diff(at, append=at[-1] + 1))
    assert recorded[: len(expected)].tolist() == expected


def test_a_brief_pass_of_a_limit_lasts_one_tick_at_the_head():
    head = VirtualHead(limits_bundle(site(alarm_above=8, hysteresis=1)))
    for reading in (b"4", b"9", b"4"):
        head.send("motefuse/main/reading/a", reading)
    assert head.tick(2) == ["alarm", "clear"]
