"""Sleeping nodes for the tests and the benchmark, and their time awake."""

import json
import random
import statistics
from contextlib import contextmanager
from itertools import pairwise

from paho.mqtt import client as mqtt

from emulated.rig import ADC_PIN, DS18B20_PIN, SCL_PIN, SDA_PIN
from motefuse.head.detection.report import decode_report
from motefuse_deploy.local.mosquitto import HOST

NODE = "tank"
LIGHT_SECONDS, DEEP_SECONDS = 10, 300  # periods at which an ESP32 sleeps in each way
# In a quiet period with a DS18B20. Each is a quarter of what release 0.1.0 takes.
MOST_AWAKE_MS = {LIGHT_SECONDS: 1614, DEEP_SECONDS: 558}
DS18B20 = f'{{ driver = "ds18b20", pin = {DS18B20_PIN} }}'
SHT4X = f'{{ driver = "sht4x", sda = {SDA_PIN}, scl = {SCL_PIN}, quantity = "temperature" }}'
ADC = f'{{ driver = "adc", pin = {ADC_PIN}, calibration = [[0, 0], [3.3, 43]] }}'  # reads 21.5 too
_SETTLING_TICKS, _MEASURED_TICKS = 9, 5


def write_site(path, sensors):
    """A site with one sleeping node."""
    names, site = _names(len(sensors)), f"period_seconds = 60\n[nodes.{NODE}]\nsleep = true\n"
    for name, sensor in zip(names, sensors, strict=True):
        site += f'[channels.{name}]\nnode = "{NODE}"\nsensor = {sensor}\n'
    path.write_text(site)


def write_log(path, channels):
    """A log in which each channel reads about 21.5, and 30 in events."""
    names, noise = _names(channels), random.Random(0)
    lines = [",".join(["time", *names, "event"])]
    for tick in range(3000):
        event = tick % 300 >= 280
        readings = [f"{noise.gauss(30 if event else 21.5, 0.3):.2f}" for _ in names]
        lines.append(",".join([str(1_700_000_000 + tick * 60), *readings, str(int(event))]))
    path.write_text("\n".join(lines) + "\n")


def with_period(files, period_seconds):
    """A node's files with another period in its rules, which saves training again."""
    rules = json.loads(files["rules.json"]) | {"period_ms": period_seconds * 1000}
    return files | {"rules.json": json.dumps(rules, separators=(",", ":")).encode()}


@contextmanager
def confirming(broker):
    """Give a receipt for each report, as a head does. Yields the list of the reports so far."""
    reports = []

    def confirm(client, _, message):
        reports.append(report := decode_report(message.payload))
        if message.payload[0] != 1:  # the first release's format, which has no receipts
            receipt = {"rules": report.rule_id, "boot": report.boot, "tick": report.tick, "gap": False}
            client.publish(f"motefuse/main/node/{NODE}/rules", json.dumps({"receipt": receipt}))

    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.on_message = confirm
    client.connect(HOST, broker.port)
    client.subscribe(f"motefuse/main/node/{NODE}/report")
    client.loop_start()
    try:
        yield reports
    finally:
        client.disconnect()
        client.loop_stop()


def quiet_awake_ms(board, period_seconds):
    """The median time awake in a whole period in which a board that has just started sends nothing."""
    ticks = range(_SETTLING_TICKS, _SETTLING_TICKS + _MEASURED_TICKS + 1)
    marks = board.run_through([tick * period_seconds - 2 for tick in ticks])
    assert not board.seen("reset", cause="watchdog") and not board.seen("reset", cause="software")
    joins = [event["time"] for event in board.seen("join")]
    return 1000 * statistics.median(
        later["awake"] - earlier["awake"]
        for earlier, later in pairwise(marks)
        if not any(earlier["time"] <= join < later["time"] for join in joins)
    )


def _names(channels):
    return [f"temperature{place}" for place in range(channels)]
