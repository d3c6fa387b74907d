"""Qualities, tags, ids and stations, laid out as historians and agencies export them."""

import pytest

from motefuse.errors import MotefuseError
from trainer.logs.written_logs import column, read, readings


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("Quality", "192", "24"),
        ("Quality", "0xC0", "0x40"),
        ("Quality", "262336", "262144"),
        ("Quality", "Good", "Device Failure"),
        ("Quality", "0", "16"),
        ("QualityCode", "128", "0"),
        ("StatusCode", "0", "2150694912"),
        ("StatusCode", "Good", "UncertainLastUsableValue"),
        ("dataintegrity", "192", "500"),
        ("Validity", "1", "0"),
        ("Questionable", "False", "True"),
        ("qc", "1", "4"),
        ("cd", "P:e", "P Eqp"),
    ],
)
def test_a_bad_quality_is_a_failed_read_in_long_and_in_wide_tables(tmp_path, name, good, bad):
    long = f"time,tag,value,{name}|0,a,5,{good}|1,a,7,{bad}|2,a,6,{good}"
    wide = f"time,a,a_{name},b|0,5,{good},4|1,7,{bad},2|2,6,{good},8"
    assert readings(read(tmp_path, long)) == {"a": [5, None, 6]}
    assert readings(read(tmp_path, wide)) == {"a": [5, None, 6], "b": [4, 2, 8]}


@pytest.mark.parametrize(("good", "bad"), [(0, 1), (1, 0), (100, 0)])
def test_unknown_codes_are_settled_by_the_values_or_refused(tmp_path, good, bad):
    text = f"time,tag,value,Quality|0,a,5,{good}|1,a,{{}},{bad}|2,a,6,{good}"
    assert readings(read(tmp_path, text.format(0))) == {"a": [5, None, 6]}
    with pytest.raises(MotefuseError, match=r"not known which of the codes.*--ignore 'Quality'"):
        read(tmp_path, text.format(7))
    assert readings(read(tmp_path, text.format(7), ignore=("Quality",))) == {"a": [5, 7, 6]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "VarName;TimeString;VarValue;Validity|Level;20.03.2026 08:00:00;62,5;1"
            "|$RT_DIS$;20.03.2026 08:00:30;0;2"
            "|Level;20.03.2026 08:01:00;0;0|$RT_OFF$;20.03.2026 08:02:00;0;2",
            {"Level": [62.5, None]},
        ),
        (
            "tagid,intvalue,floatvalue,stringvalue,datevalue,dataintegrity,t_stamp"
            "|7,NULL,2.5,NULL,NULL,192,1774000000000|8,3,NULL,NULL,NULL,192,1774000001000"
            "|9,NULL,NULL,auto,NULL,192,1774000002000|7,NULL,0,NULL,NULL,0,1774000060000"
            "|8,0,NULL,NULL,NULL,192,1774000061000",
            {"7.value": [2.5, None], "8.value": [3, 0]},
        ),
        (
            "time,tag_id,int_value,float_value|0,1,0,2.5|0,2,4,0|1,1,0,3.5|1,2,0,0",
            {"1.value": [2.5, 3.5], "2.value": [4, 0]},
        ),
        ("ts,key,long_v,dbl_v|0,a,2,|1,a,,2.5|2,a,0,", {"a": [2, 2.5, 0]}),
        (
            "time,TagIndex,Val,Status,Marker|0,0,5,,B|0,1,7,,B|1,0,0,E,|1,1,8,,",
            {"0.Val": [5, None], "1.Val": [7, 8]},
        ),
        ("time,Marker,a,Sts_00,b,Sts_01|0,B,5,,7,U|1,,0,E,8,", {"a": [5, None], "b": [None, 8]}),
        ("time,TagName,Value,Quality,OPCQuality|0,a,5,0,192|1,a,7,1,24", {"a": [5, None]}),
        (
            "time,node,a,Quality|0,x,5,Good|0,y,0,Bad|1,x,0,Bad|1,y,6,Good",
            {"x.a": [5, None], "y.a": [None, 6]},
        ),
        ("time,a.Value,a.Quality|0,5,Good|1,0,Bad", {"a.Value": [5, None]}),
        ("time,flow,flow_status|0,5,1|1,0,0", {"flow": [5, 0], "flow_status": [1, 0]}),
        ("time,a,good|0,5,1|1,9,0", {"a": [5, 9], "good": [1, 0]}),
        ("time,a,status|0,5,ok|1,9,error", {"a": [5, 9]}),
        ("time,a,quality|0,5,good|1,7,moderate|2,9,bad", {"a": [5, 7, 9]}),
    ],
)
def test_an_export_gives_each_tag_its_own_good_readings(tmp_path, text, expected):
    assert readings(read(tmp_path, text)) == expected


def test_a_bundle_keeps_the_channels_that_it_was_trained_on(tmp_path):
    text = "time,VarName,VarValue,Validity|0,a,5,1|0,b,6,1|1,a,7,1"
    assert readings(read(tmp_path, text, ["a.VarValue"])) == {"a.VarValue": [5, 7]}
    text = "time,a,a_quality|0,5,192|1,0,0"
    assert readings(read(tmp_path, text, ["a", "a_quality"])) == {"a": [5, 0], "a_quality": [192, 0]}


def history(rows):
    return "entity_id,state,last_changed|" + "|".join(
        f"{entity},{state},2026-01-01T{time}Z" for entity, state, time in rows
    )


MEANS = [("sensor.a", 600 + 1 / (hour + 6.1), f"0{hour}:00:00.000") for hour in range(4)]


def test_hourly_means_are_left_out_and_hourly_readings_are_not(tmp_path):
    later = [("sensor.a", 590, "04:12:07.120"), ("sensor.a", 611, "05:00:00.000")]
    hourly = [("sensor.price", hour % 2 + 5, f"0{hour}:00:00.000") for hour in range(6)]
    log = read(tmp_path, history(MEANS + later + hourly))
    assert readings(log) == {"sensor.a": [590, 611], "sensor.price": [5, 6] * 3}
    assert any("4 hourly means" in note for note in log.notes)


def test_an_export_of_only_means_is_refused(tmp_path):
    with pytest.raises(MotefuseError, match="only Home Assistant's hourly means"):
        read(tmp_path, history(MEANS))


@pytest.mark.parametrize(
    ("name", "cells", "is_channel"),
    [
        ('"Temp (°C) S/N: 123, #123"', [21.5, 21.7, 21.6], True),
        ("Rain #2", [0, 0, 0], True),
        ("RH ID 77", [40, 42, 41], True),
        ("Serial temp", [21, 23, 22], True),
        ("Probe ID", [21.5, 21.7, 21.6], True),
        ("NO", [3, 3, 3], True),
        ("site_no", ["01234567"] * 3, False),
        ("STATION", [72503014732] * 3, False),
        ("S/N", [123] * 3, False),
        ("#", [1, 2, 4], False),
    ],
)
def test_an_id_is_judged_by_its_values(tmp_path, name, cells, is_channel):
    log = read(tmp_path, column([f'5","{cell}' for cell in cells], f"a,{name}"))
    assert list(readings(log).values())[1:] == ([cells] if is_channel else [])


@pytest.mark.parametrize("later", [0, 10_000])
def test_several_stations_are_split(tmp_path, later):
    rows = [
        f"USGS,{site},{start + 900 * n},{flow + n % 2},P"
        for site, start, flow in [(11234567, 0, 120), (17654321, later, 8)]
        for n in range(4)
    ]
    log = read(tmp_path, "agency_cd,site_no,time,flow,flow_cd|" + "|".join(rows))
    assert readings(log) == {"11234567.flow": [120, 121] * 2, "17654321.flow": [8, 9] * 2}
