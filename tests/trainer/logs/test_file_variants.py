"""One log, saved in many ways, gives the same predictions."""

import gzip
import io
from datetime import datetime, timedelta

import polars as pl
import pytest

import motefuse_trainer as trainer
from motefuse_trainer.scenarios.water import water
from trained import water_bundle

LOG = water(rows=1500, seed=9).with_columns(
    pl.col("time") + timedelta(days=12), pH=pl.when(pl.int_range(1500) != 450).then("pH")
)
CHANNELS = LOG.columns[1:-1]
SECONDS = pl.col("time").dt.epoch("s")


def csv(frame=LOG, time="%Y-%m-%d %H:%M:%S", **options):
    return frame.with_columns(pl.col(pl.Datetime, pl.Datetime("us", "*")).dt.to_string(time)).write_csv(
        **options
    )


def lines(change, text=None):
    return "\n".join(change((text or csv()).splitlines())) + "\n"


def binary(write):
    content = io.BytesIO()
    write(content)
    return content.getvalue()


def long_form(time, key, value):
    rows = LOG.drop("event").unpivot(index="time", variable_name=key, value_name=value)
    return rows.select(key, value, pl.col("time").alias(time))


def zoned(zone):
    return LOG.with_columns(pl.col("time").dt.replace_time_zone("UTC").dt.convert_time_zone(zone))


def timed(**columns):
    return LOG.select(**columns).hstack(LOG.drop("time"))


DATES = [
    "%Y-%m-%dT%H:%M:%S.000",
    "%Y/%m/%d %H:%M",
    "%d/%m/%Y %H:%M:%S",
    "%-m/%-d/%Y %-I:%M:%S %p",
    "%d.%m.%Y %H:%M",
    "%d.%m.%y %H:%M",
    "%d-%b-%Y %H:%M:%S",
    "%B %-d, %Y %-I:%M%P",
    "%a %b %e %H:%M:%S %Y",
    "%Y%m%d%H%M%S",
    "%Y%m%dT%H%M%SZ",
    "%Y%m%d %H:%M",
    "%Y-%m-%d %H:%M:%S UTC",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%Y-%m-%d %H:%M:%S,000",
    "%Y-%m-%d_%H:%M:%S",
    "%m/%d/%y %I:%M:%S %p",
    "%H:%M:%S %d/%m/%Y",
    "%Y-%m-%d %H.%M.%S",
    "%Y-%m-%d_%H-%M-%S",
]
WAYS = {spelling: lambda spelling=spelling: csv(time=spelling) for spelling in DATES} | {
    "tabs": lambda: csv(separator="\t"),
    "spaces": lambda: csv(separator=" ", time="%Y-%m-%dT%H:%M:%S", null_value="NA"),
    "decimal comma": lambda: csv(separator=";", decimal_comma=True),
    "quoted decimal comma": lambda: csv(decimal_comma=True),
    "gzip": lambda: gzip.compress(csv().encode()),
    "utf-16": lambda: csv(separator="\t", line_terminator="\r\n").encode("utf-16"),
    "parquet": lambda: binary(LOG.write_parquet),
    "excel": lambda: binary(LOG.write_excel),
    "excel below a title": lambda: binary(lambda file: LOG.write_excel(file, position="B4")),
    "upper case": lambda: csv().upper(),
    "padding": lambda: csv().replace(",", " , "),
    "title": lambda: "Plant 3, raw water\nExported 2025-02-01 10:00\n\n" + csv(),
    "units": lambda: lines(lambda rows: [rows[0], ",°C,mg/l,,mV,µS/cm,NTU,", *rows[1:]]).encode("cp1252"),
    "units in cells": lambda: csv(LOG.with_columns(pl.format("{} °C", "temperature"))),
    "empty rows": lambda: csv().replace("0\n", "0\n\n,,,,,,,\n"),
    "footer": lambda: csv() + "Average,1,2,3,4,5,6,0\nExported by user 12\n",
    "repeated header": lambda: lines(lambda rows: [*rows[:700], rows[0], *rows[700:]]),
    "commented header": lambda: "# " + csv(),
    "newest first": lambda: csv(LOG.reverse()),
    "shuffled": lambda: csv(LOG.sample(fraction=1, shuffle=True, seed=0)),
    "overlapping exports": lambda: csv(pl.concat([LOG.head(900), LOG.slice(600)])),
    "row numbers": lambda: csv(LOG.with_row_index("")),
    "missing words": lambda: csv(null_value="unavailable"),
    "historian's words": lambda: csv(null_value="I/O Timeout"),
    "missing code": lambda: csv(null_value="-9999"),
    "offset": lambda: csv(zoned("Asia/Kolkata"), "%Y-%m-%dT%H:%M:%S%:z"),
    "zone name": lambda: csv(zoned("Europe/Berlin"), "%Y-%m-%d %H:%M:%S %Z"),
    "epoch seconds": lambda: csv(timed(timestamp=SECONDS)),
    "epoch milliseconds": lambda: csv(timed(ts=SECONDS * 1000)),
    "spreadsheet days": lambda: csv(timed(Date=(SECONDS / 86_400 + 25_569).round(6))),
    "split": lambda: csv(timed(Date=pl.col("time").dt.date(), Time=pl.col("time").dt.time())),
    "split in excel": lambda: binary(
        timed(Date=pl.col("time").dt.date(), Time=pl.col("time").dt.time()).write_excel
    ),
    "parts": lambda: csv(
        timed(**{p: getattr(pl.col("time").dt, p)() for p in ("year", "month", "day", "hour", "minute")})
    ),
    "home assistant": lambda: csv(
        long_form("last_changed", "entity_id", "state"), "%FT%T.000Z", null_value="unknown"
    ),
    "historian": lambda: csv(
        long_form("DateTime", "TagName", "Value").sort("DateTime").with_columns(Quality=pl.lit("Good"))
    ),
}


def assert_same_predictions(source, **options):
    rows = trainer.predict(water_bundle(), source, options=trainer.LogOptions(**options))
    clean = trainer.predict(water_bundle(), LOG)
    assert set(clean["decision"]) == {"alarm", "clear", "unknown"}
    assert rows.drop("time").equals(clean.drop("time"))
    assert rows["time"].cast(pl.Int64).equals(clean["time"].cast(pl.Int64))


@pytest.mark.parametrize("way", WAYS)
def test_a_log_saved_another_way_predicts_the_same(tmp_path, way):
    content = WAYS[way]()
    (tmp_path / "log").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert_same_predictions(tmp_path / "log")
    found = {name.casefold() for name in trainer.inspect(tmp_path / "log").channels}
    assert found - {"event"} == {name.casefold() for name in CHANNELS}


def test_a_file_for_each_node_is_merged_on_time(tmp_path):
    paths = [tmp_path / "tank.csv", tmp_path / "outlet.csv"]
    paths[0].write_text(csv(LOG.select("time", *CHANNELS[:2])))
    paths[1].write_text(csv(LOG.select("time", *CHANNELS[2:]), separator=";"))
    assert_same_predictions(paths)
    assert trainer.init(paths).node_channels() == {"tank": [0, 1], "outlet": [2, 3, 4, 5]}


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("minutes", [1, 30, 60])
def test_the_hour_that_daylight_saving_repeats_needs_a_zone(tmp_path, minutes, step):
    times = pl.datetime_range(
        datetime(2024, 10, 26), datetime(2024, 10, 28), f"{minutes}m", time_zone="UTC", eager=True
    )
    log = pl.DataFrame(
        {"time": times.dt.convert_time_zone("Europe/Berlin"), "level": range(0, 7 * len(times), 7)}
    )
    (tmp_path / "log").write_text(csv(log[::step]))
    with pytest.raises(trainer.MotefuseError, match="--timezone"):
        trainer.inspect(tmp_path / "log")
    summary = trainer.inspect(tmp_path / "log", options=trainer.LogOptions(timezone="Europe/Berlin"))
    assert summary == trainer.inspect(log)
