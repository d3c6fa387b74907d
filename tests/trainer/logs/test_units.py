"""Scales and prefixed units, in logs and in live messages."""

from math import isnan

import pytest

from motefuse.errors import MotefuseError
from motefuse.limits_bundle import limits_bundle
from motefuse.readings.reading_text import TextReader
from motefuse.site.schema import Channel, Site
from motefuse_deploy.feeding.follow_log import _Follower
from motefuse_deploy.rehearsal.cell_texts import misread_ticks
from motefuse_trainer.dataset.infer_site import infer_site
from motefuse_trainer.dataset.timeline import lay_out
from motefuse_trainer.logs.options import LogOptions
from motefuse_trainer.logs.reading import read_logs
from trainer.logs.written_logs import column, read, readings, write


def live(cells, unit=""):
    return [None if isnan(reading) else reading for reading in map(TextReader(unit).read, cells)]


def site_in(unit):
    return Site(period_seconds=60, channels={"a": Channel(node="n", unit=unit, resolution=1)})


@pytest.mark.parametrize(
    ("cells", "expected", "unit"),
    [
        (["44", "2.01 K", "1.2 Mil", "-9999"], [44, 2010, 1_200_000, None], "units"),
        (["2.10 K", "0", "error"], [2100, 0, None], "units"),
        (["44,5", "45,5", "46,5", "2,10 K"], [44.5, 45.5, 46.5, 2100], "units"),
        (["3.4k", "12k"], [3400, 12_000], "units"),
        (["950 K", "1.2 Mil"], [950_000, 1_200_000], "units"),
        (["295.1 K", "295.4 K"], [295.1, 295.4], "K"),
        (["295.1 K", "295.4"], [295.1, 295.4], "K"),
        (["1.2 kW", "900 W", "0", "500 mW", "2 MW", "-9999 kW"], [1200, 900, 0, 0.5, 2e6, None], "W"),
        (["950 ms", "1.25 s", "1.5 min"], [0.95, 1.25, 90], "s"),
        (["1.5 MiB", "900 KiB"], [1536, 900], "KiB"),
        (["800 µS/cm", "1.2 mS/cm"], [800, 1200], "µS/cm"),
        (["800 req/s", "1.2K req/s"], [800, 1200], "req/s"),
        (["5 KWH", "900 Wh"], [5000, 900], "Wh"),
        (["21 °C", "22 °c"], [21, 22], "°C"),
    ],
)
def test_a_column_is_brought_to_one_unit_and_the_head_agrees(tmp_path, cells, expected, unit):
    log = read(tmp_path, column(cells))
    assert (readings(log), log.channels["a"].unit) == ({"a": expected}, unit)
    assert live(cells, unit) == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["21 °C", "70 °F"], "both °C and °F"),
        (["900 W", "1.2 mw"], "both W and mw"),
        (["900 Mb/s", "12 MB/s"], "both Mb/s and MB/s"),
        (["900", "1.2 kW"], "not clear"),
        (["900 W", "1.2 kW", "5"], "not clear"),
        (["4.2 K", "4.3"], "not clear"),
        (["295 K", "22"], "not clear"),
        (["500 m", "1.2 M", "3"], "is not a number|no column of readings"),
    ],
)
def test_units_that_could_be_read_in_two_ways_are_refused(tmp_path, cells, message):
    with pytest.raises(MotefuseError, match=message):
        read(tmp_path, column(cells))


@pytest.mark.parametrize(
    ("unit", "cells", "expected"),
    [
        ("", ["44", "2.10 K", "45"], [44, 2100, 45]),
        ("", ["4.2 K", "4.3 K"], [4.2, 4.3]),
        ("", ["0", "295 K"], [0, 295]),
        ("", ["900 W", "1.2 kW"], [900, 1200]),
        ("lx", ["2.10 K"], [2100]),
        ("°C", ["295 K"], [None]),
        ("mw", ["5 MW", "5 kW"], [5, None]),
        ("ms/cm", ["5 mS/cm"], [5]),
    ],
)
def test_a_message_is_read_by_the_unit_of_its_channel_or_by_earlier_values(unit, cells, expected):
    assert live(cells, unit) == expected


@pytest.mark.parametrize("bound", ["", "<"])
def test_a_long_table_may_change_its_prefix(tmp_path, bound):
    log = read(tmp_path, f"time,tag,value,unit|0,a,{bound}900,W|1,a,1.2,kW|2,a,-9999,kW")
    assert (readings(log), log.channels["a"].unit) == ({"a": [900, 1200, None]}, "W")


def test_files_in_different_units_are_converted(tmp_path):
    files = [
        write(tmp_path, "time,a|0,1.2 kW|60,1.5 kW", "one.csv"),
        write(tmp_path, "time,a|s,W|120,900|180,950", "other.csv"),
    ]
    logs = read_logs(files, LogOptions())
    site = infer_site(logs)
    assert (site.channels["a"].unit, site.channels["a"].resolution) == ("W", 1)
    assert [lay_out(log, site).counts[0].tolist() for log in logs] == [[1200, 1500], [900, 950]]
    (merged,) = read_logs(files, LogOptions(merge=True))
    assert (readings(merged), merged.channels["a"].unit) == ({"a": [1.2, 1.5, 0.9, 0.95]}, "kW")


@pytest.mark.parametrize(
    ("cells", "unit"),
    [(["1.2 kW", "1.5 kW"], "W"), (["1.2 kW", "1.5 kW"], "w"), (["1.2 K", "1.5 K"], "units")],
)
def test_a_log_is_converted_to_the_unit_of_a_bundle_as_the_head_converts_it(tmp_path, cells, unit):
    (log,) = read_logs([write(tmp_path, column(cells))], LogOptions(), keep_cells=True)
    bundle = limits_bundle(site_in(unit))
    timeline = lay_out(log, bundle.network.site)
    assert timeline.counts[0].tolist() == [1200, 1500]
    assert misread_ticks(bundle, log, timeline)[1] is None


def test_a_log_of_another_quantity_than_the_site_is_refused(tmp_path):
    with pytest.raises(MotefuseError, match=r"in °F, but .* in °C"):
        lay_out(read(tmp_path, column(["70 °F", "71 °F"])), site_in("°C"))


def test_a_followed_log_stays_in_its_first_unit(tmp_path):
    path = write(tmp_path, column(["1.2 kW", "1.5 kW"]))
    follower = _Follower(path, tmp_path / "excerpt.csv", LogOptions())
    with path.open("a") as file:
        file.write("120,900 W\n")
    assert list(follower.poll().values()) == [0.9]
