"""Real exports, as their tools wrote them."""

import pytest

import motefuse_trainer as trainer
from shared_data import shared

EXPORTS = {
    "ems_semicolon_decimal_comma.csv": (100, "2025-04-22 15:00:00", 3600, 2, {"1. Temperature [oC]": 23.62}),
    "hobo_title_row.csv": (51, "2021-04-08 21:00:00+00:00", 900, 2, {"Temp": 18.771}),
    "influxdb_annotated_esp32.csv": (89, "2025-05-08 12:17:00+00:00", 60, 6, {"co2_ppm.indoor": 2.185}),
    "home_assistant_history.csv": (199, "2023-01-01 12:01:04+00:00", 3600, 1, {"sensor.": 5051.02978515625}),
    "thingspeak_2017_utc.csv": (41, "2017-01-09 21:15:52+00:00", None, 5, {"field3": 83}),
    "toa5_station_daily.dat": (57, "2014-04-11 00:00:00", 86_400, 12, {"Batt_Min": 13.04}),
    "ysi_korexo.csv": (70, "2021-09-08 11:48:37", 900, 22, {"pH": 6.95}),
    "r_row_names.txt": (99, "2015-02-02 14:19:00", 60, 6, {"Temperature": 23.7}),
    "split_date_and_time.csv": (99, "2017-12-22 10:49:41", 30.6, 17, {"S1_Temp": 24.94}),
    "elapsed_time.csv": (99, 0, 1, 7, {"Detector": 0, "Humidity": 43.5}),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_is_read_as_it_was_meant(name):
    rows, start, period, channels, firsts = EXPORTS[name]
    summary = trainer.inspect(shared(f"loggers/{name}"))
    assert (summary.rows, summary.start, len(summary.channels)) == (rows, start, channels)
    assert period is None or summary.period_seconds == pytest.approx(period, rel=0.02)
    for prefix, first in firsts.items():
        assert next(one.first for name, one in summary.channels.items() if name.startswith(prefix)) == first
