import numpy as np
import pytest

from motefuse.alarm_policy import ESSENTIAL, Policy
from motefuse.codes import LOST, SILENT
from motefuse.engine import Engine
from motefuse.network import Network
from motefuse.rules import Rule
from motefuse.site.schema import Channel, Site
from motefuse_node.rule.word import BIT, GUARD, KNOWN, LIMIT

WORDS = {"0": KNOWN, "1": KNOWN | BIT, "?": 0, ".": SILENT, "x": LOST, "L": KNOWN | LIMIT, "G": KNOWN | GUARD}


def engine(clusters=1, reliance=(0, 0, 0), **timing):
    """One bit is in the middle band, and two are an alarm at once."""
    channels = {name: Channel(node=name, resolution=1) for name in "abc"}
    site = Site(period_seconds=1, heartbeat_ticks=3, grace_ticks=1, channels=channels)
    tables = {
        "weights": np.int32([[0, 32], [0, 33], [0, 34]]),
        "bias": np.int32([0]),
        "sigmoid": np.int32([100, 5000, 9000]),
    }
    policy = Policy(high=7000, low=3000, reliance=list(reliance), **timing)
    return Engine(Network(site, (Rule(),) * 3, "logistic", tables, policy), clusters)


def decisions(head, ticks):
    reports = np.int32([[[WORDS[mark] for mark in tick]] for tick in ticks.split()])
    return "".join("?-A"[code] for code in head.advance(reports).decisions[:, 0])


def test_the_middle_band_needs_confirming_and_the_high_one_does_not():
    assert decisions(engine(confirm_ticks=3), "100 100 000 100 100 100 000 110") == "-----A-A"


def test_an_alarm_ends_only_after_a_calm_time():
    assert decisions(engine(confirm_ticks=9, clear_ticks=2), "110 000 100 000 000") == "AAAA-"


def test_silence_past_heartbeat_and_grace_is_unknown():
    assert decisions(engine(), "... 000 ... ... ... ... ... 000") == "?-----?-"


def test_losing_an_essential_channel_is_unknown_and_the_rest_can_still_alarm():
    head = engine(reliance=(ESSENTIAL, 0, 0))
    assert decisions(head, "000 00x x00 .11") == "--?A"
    assert head.missing(0) == ["a"]
    assert head.because(0) == ["c", "b"]


def test_most_channels_missing_is_never_clear():
    assert decisions(engine(), "00? 0??") == "-?"


@pytest.mark.parametrize("mark", "LG")
def test_a_limit_or_guard_overrides_the_model_and_outlasts_its_node(mark):
    head = engine(confirm_ticks=9)
    assert decisions(head, f"{mark}00 x00 .01") == "AAA"
    assert head.because(0) == ["a", "c"]
    assert decisions(head, "000") == "-"


def test_blocks_and_clusters_do_not_change_the_result():
    reports = np.random.default_rng(0).choice(np.int32(list(WORDS.values()) + [KNOWN] * 20), (500, 4, 3))
    whole = engine(4, confirm_ticks=2, clear_ticks=2).advance(reports).decisions
    assert len(np.unique(whole)) == 3
    for cluster in range(4):
        alone = engine(confirm_ticks=2, clear_ticks=2)
        ticks = [alone.advance(tick[None, None, cluster].copy()).decisions.item() for tick in reports]
        assert ticks == whole[:, cluster].tolist()


def test_the_grounds_of_several_clusters_are_those_of_each():
    head = engine(clusters=4)
    head.ignore(3, np.array([False, False, True]))
    head.advance(np.int32([[[WORDS[mark] for mark in own] for own in ("000", "1?1", "L11", "011")]]))
    assert head.grounds([3, 1, 2]) == [(["c"], ["b"]), (["b"], ["c", "a"]), ([], ["a", "c", "b"])]
    assert head.grounds([0, 1, 2, 3]) == [(head.missing(one), head.because(one)) for one in range(4)]
