import io
import os
import subprocess
import sys
from contextlib import contextmanager
from math import isnan

import pytest

from guide import Guide
from hand_network import hand_network
from motefuse.errors import MotefuseError
from motefuse.readings.reading_text import TextReader
from motefuse_deploy.feeding.parse_lines import read_lines
from motefuse_deploy.local.mosquitto import HOST
from ports import reserved_port
from subscriber import wait_until

METER = """
import sys
from pymodbus.server import StartTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice
registers = SimData(0, values=[int(sys.argv[2]), 35], datatype=DataType.REGISTERS)
StartTcpServer(SimDevice(1, simdata=[registers]), address=("127.0.0.1", int(sys.argv[1])))
"""


@contextmanager
def process(*arguments, **streams):
    with subprocess.Popen([sys.executable, *map(str, arguments)], **streams) as child:
        try:
            yield child
        finally:
            child.kill()


def rows(text, channel=None):
    found = read_lines(io.BytesIO(text.encode()), channel, ())
    numbers = ({name: reading.number for name, reading in row.items()} for row in found if row)
    return [{name: None if isnan(value) else value for name, value in row.items()} for row in numbers]


@pytest.mark.parametrize(
    ("text", "unit", "number"),
    [
        ("2.1 kW", "W", 2100),
        ("0.00002 kW", "W", 0.02),
        ("2.1 kW", "", 2.1),
        ("40 %", "%RH", 40),
        ("7", "W", 7),
    ],
)
def test_the_head_reads_a_fed_value_in_its_own_unit(text, unit, number):
    (row,) = filter(None, read_lines(io.BytesIO(text.encode()), "power", ()))
    assert TextReader(unit).read_bytes(row["power"].payload()) == number


@pytest.mark.parametrize(
    "text",
    [
        '{"time": "12:00", "ph": 7.5, "pump on": true, "flow": null}\n',
        "ph=7.5 pump on=ON flow=nan",
        "2026-01-01T12:00:00Z flow= ph=7.5 pump on=ON",
        "ph = 7,5; pump on = 1; flow = error\r\n",
        "\ufeffTimestamp;ph;pump on;flow\r\n\r\n2026-01-01 12:00;7,5;on;\r\n;;;\r\n",
        'ph, "pump on", flow\nph, "pump on", flow\n7.5, 1, "1,234"\n',
        "ph,pump on,flow\r7.5,1,\r",
        "ph\tpump on\tflow\n7.5\t1\t\n",
        "sep=;\nLine 2 export\ntime;ph;pump on;flow\n;pH;;l/s\n12:00;7,5;on;\nTotal;7,5;1;0\n",
    ],
)
def test_lines_are_read_as_people_write_them(text):
    assert rows(text) == [{"ph": 7.5, "pump on": 1, "flow": None}]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("7.5\n", "--channel"),
        ("ph 7.5\n", "header"),
        ("a,b\n1\n", "1 line"),
        ("a=1\ntimeout\na=2\n", "1 line"),
        ("a" * 2**21, "limit"),
    ],
    ids=range(5),
)
def test_what_cannot_be_read_is_named(text, cause):
    with pytest.raises(MotefuseError, match=cause):
        rows(text)


def test_a_named_channel_is_never_taken_for_the_time():
    assert rows("5\n", "time since rain") == [{"time since rain": 5}]


def test_a_probes_line_that_ends_in_a_bare_cr_is_read_without_waiting_for_the_next():
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb") as stream, os.fdopen(writer, "wb", buffering=0) as probe:
        found = read_lines(stream, "ph", ())
        probe.write(b"7.1\r7.")
        assert next(found) == {"ph": (7.1, "")}
        probe.write(b"25\r")
        assert next(found) == {"ph": (7.25, "")}


@pytest.mark.parametrize(
    ("encoding", "line_end", "old_rows"),
    [("utf-8", "\r\n", 3), ("utf-16", "\r\n", 20_000), ("utf-8", "\r", 3)],
)
def test_only_whole_new_rows_of_a_growing_file_are_published(
    encoding, line_end, old_rows, tmp_path, broker, start, subscribe
):
    path, client = tmp_path / "export.csv", subscribe(broker, "motefuse/main/reading/ph")
    header = "Export of line 2\nZeit;ph;flow\n"
    path.write_text(
        header
        + "".join(
            f"24.12.2025 {n // 3600:02}:{n // 60 % 60:02}:{n % 60:02};1,{n % 9};3,5\n"
            for n in range(old_rows)
        ),
        encoding,
        newline=line_end,
    )
    feed = start("feed", path, "--broker", broker.url)
    wait_until(lambda: "Following" in feed.log.read_text())
    for text, reading in (
        ("25.12.2025 08:00:00;7,25;3,5\n25.12.2025 08:00:01;2", b"7.25"),
        ("0,5;3,5\n", b"20.5"),
        ("25.12.2025 08:00:01;1;2;3;4\n26.12.2025 09:00:00;4,5;3,5\n", b"4.5"),
        ("25.12.2025 08:00:02;5,5;3,5\n", b"5.5"),
    ):
        with path.open("a", encoding=encoding, newline=line_end) as file:
            file.write(text)
        assert client.next().payload == reading
    path.rename(tmp_path / "old.csv")
    path.write_text(
        f"{header}25.12.2025 08:00:01;20,5;3,5\n25.12.2025 08:00:03;6,5;3,5\n", encoding, newline=line_end
    )
    assert client.next().payload == b"6.5"


def test_the_modbus_recipe_drives_a_head(tmp_path, broker, head, subscribe):
    (tmp_path / "poll.py").write_text(Guide("operating.md").blocks("python")[0])
    client, port = subscribe(broker, "motefuse/main/decision"), reserved_port()
    head(
        broker, hand_network({"ph": "meter", "flow": "meter"}, period_seconds=0.05, heartbeat_ticks=1_000_000)
    )
    with (
        process(tmp_path / "poll.py", HOST, port, stdout=subprocess.PIPE) as poller,
        process("-m", "motefuse_deploy", "feed", "--broker", broker.url, stdin=poller.stdout),
    ):
        with process("-c", METER, port, 712):
            client.next_decision("clear")
        client.next_decision("unknown")
        with process("-c", METER, port, 1250):
            assert client.next_decision("alarm")["because"] == ["ph"]
