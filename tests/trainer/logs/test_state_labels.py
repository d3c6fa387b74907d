"""Labels that give a machine's state, and what a site file says even where that is the default."""

import pytest

import motefuse_trainer as trainer
from motefuse.errors import MotefuseError
from motefuse.limits_bundle import limits_bundle
from motefuse.network import Classes
from motefuse.site.schema import load_site
from motefuse_trainer.dataset.classes import find_classes, row_classes
from motefuse_trainer.dataset.infer_site import infer_site
from trainer.logs.written_logs import column, read, write


def labelled(folder, **rows):
    cells = [f'5","{word}' for word, count in rows.items() for _ in range(count)]
    return read(folder, column(cells, "a,state"), label="state")


def alarm_rows(log, *arguments):
    classes = find_classes([log], *arguments)
    return sum(one in classes.alarms for one in row_classes(log, classes))


@pytest.mark.parametrize(
    ("rows", "ordinary"),
    [
        ({"running": 7, "stopped": 2, "fault": 1}, "running"),
        ({"on": 2, "off": 7, "trip": 1}, "on"),
        ({"running": 7, "stopped": 3}, "running"),
        ({"open": 9, "closed": 1}, "open"),
        ({"idle": 6, "cutting": 3, "jam": 1}, "cutting"),
        ({"ok": 6, "Standby": 3, "fault": 1}, "standby"),
    ],
)
def test_an_ordinary_state_is_never_an_alarm_by_default(tmp_path, rows, ordinary):
    log, last = labelled(tmp_path, **rows), list(rows)[-1]
    with pytest.raises(MotefuseError, match=f"'{ordinary}' may be an ordinary state.*--alarm"):
        find_classes([log])
    assert alarm_rows(log, [last]) == rows[last]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [({"off": 4, "on": 6}, 6), ({"false": 1, "true": 9}, 9), ({"normal": 2, "fire": 7, "smoke": 1}, 8)],
)
def test_events_are_alarms_however_long_they_last(tmp_path, rows, expected):
    assert alarm_rows(labelled(tmp_path, **rows)) == expected


def test_an_accent_that_is_encoded_in_two_ways_makes_one_class(tmp_path):
    log = labelled(tmp_path, **{"ok": 3, "fum\u00e9e": 1, "fume\u0301e": 1})
    assert log.labels.names == ("fum\u00e9e", "ok")


def test_states_are_not_scored_as_events_by_a_bundle_that_never_saw_them(tmp_path):
    with pytest.raises(MotefuseError, match="'running' may be an ordinary state"):
        row_classes(labelled(tmp_path, running=7, stopped=2, fault=1), Classes())


def test_a_class_that_the_site_calls_no_alarm_is_none(tmp_path):
    site = load_site(write(tmp_path, "[classes.running]|alarm = false", "site.toml"))
    assert alarm_rows(labelled(tmp_path, running=7, stopped=2, fault=1), (), site) == 1


def test_a_heartbeat_of_sixty_in_a_site_file_is_kept_under_a_budget(tmp_path):
    log, site = (
        write(tmp_path, column(range(0, 900, 3))),
        write(tmp_path, "heartbeat_ticks = 60", "site.toml"),
    )
    with pytest.raises(MotefuseError, match="24 heartbeats a day"):
        trainer.train(log, site=site, messages="20/day")


SOURCE = 'period_seconds = 1|[classes.calm]|{}|[channels.a.source]|kind = "mqtt"|topic = "a"|{}'


def test_a_source_that_is_said_to_sleep_still_may_with_a_slow_log(tmp_path):
    log = read(tmp_path, column([1, 3, 2, 3]))
    sites = [
        load_site(write(tmp_path, SOURCE.format("", key), "site.toml")) for key in ("may_sleep = true", "")
    ]
    assert [infer_site([log], site).channels["a"].source.may_sleep for site in sites] == [True, False]


def test_stating_a_default_changes_no_bundle(tmp_path):
    stated, silent = (
        limits_bundle(load_site(write(tmp_path, SOURCE.format(*keys), "site.toml")))
        for keys in [("alarm = false", "may_sleep = true"), ("", "")]
    )
    assert stated.content() == silent.content()
