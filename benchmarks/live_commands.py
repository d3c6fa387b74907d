"""The part of `commands.py` that needs a broker, a head or a node. It works in the current folder."""

import os
import random
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np

from boards import SerialBoard
from measuring import MOTEFUSE, Cost, motefuse, process, python, wait_until_connected
from motefuse.head.clock import SYSTEM_CLOCK
from motefuse.head.storage.recordings_db import RecordingsDb
from motefuse.head.values.publisher import ROUTINE_GAP_SECONDS
from motefuse.recordings import Batch, Setting, Upload
from motefuse.site.schema import load_site
from motefuse_deploy.local.mosquitto import HOST, Broker, loopback_broker
from motefuse_deploy.local.processes import running
from simulated_plant import plant

# These two are multiplied by the scale.
CHANNELS, DRIVER_BYTES = 4, 3000
FED_ROWS, RECORDED_BATCHES = 250, 400  # of each channel, so the readings grow with the channels
BATCH_ROWS, PERIOD_SECONDS = 600, 0.1
WIFI_PASSWORD = "wifi secret"  # which the fake hardware accepts
PUBLISHER = """
import json, sys
from paho.mqtt import client as mqtt
client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
client.connect({host!r}, {port})
client.loop_start()
for line in open({path!r}):
    for name, reading in json.loads(line).items():
        sent = client.publish(f"readings/{{name}}", reading, qos=1)
    sent.wait_for_publish()
"""
TIMING = f"period_seconds = {PERIOD_SECONDS}\nheartbeat_ticks = 100_000\n"

Timing = tuple[str, Cost, Cost | None]  # the command, its cost, its peer's


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(200)
        self.end_headers()


@contextmanager
def head(broker: Broker) -> Iterator[None]:
    """Run a head on site.toml, and wait until it is connected."""
    os.environ |= {"MOTEFUSE_BROKER": broker.url, "MOTEFUSE_WIFI_PASSWORD": WIFI_PASSWORD}
    command = [*MOTEFUSE, "run", "--site", "site.toml", "--state-dir", "state"]
    with running("head", command, Path("head.log")) as child:
        wait_until_connected(child)
        yield


def write_recordings(names: list[str]) -> None:
    noise, seconds = np.random.default_rng(0), BATCH_ROWS * PERIOD_SECONDS
    start = time.time() - RECORDED_BATCHES * seconds
    Path("state").mkdir()
    with closing(RecordingsDb(Path("state/recordings"), 400 << 20, SYSTEM_CLOCK)) as recordings:
        recordings.add_notes([("main", Setting(load_site(Path("site.toml"))))])
        for number in range(1, RECORDED_BATCHES + 1):
            readings, end = noise.normal(40, 1, (BATCH_ROWS, len(names))).round(2), start + number * seconds
            upload = Upload(end, PERIOD_SECONDS, names, readings.astype("<f4").tobytes())
            recordings.add_batches([("main", Batch(start, end, uploads=[upload]))])


def on_a_head(scale: int) -> Iterator[Timing]:
    log = plant(1000, CHANNELS * scale, 0).with_columns(time=np.arange(1000) * PERIOD_SECONDS)
    names = log.drop("time", "event").columns
    site = TIMING + "".join(f'[channels.{name}]\nsensor = {{ driver = "adc", pin = 32 }}\n' for name in names)
    Path("site.toml").write_text(site)
    Path("changed.toml").write_text(site + "alarm_above = 1000\n")
    Path("line.json").write_text('{"a": 1}\n')
    log.select(names).head(FED_ROWS).write_ndjson("lines.json")
    log.write_csv("log.csv")
    motefuse("train", "log.csv", "--label", "event", "--site", "site.toml", "-o", "site.mfb", repeats=1)
    write_recordings(names)
    yield (
        "provision",
        motefuse("provision", "site.toml", "--host", "pi", "-o", "provisioned", repeats=1),
        None,
    )
    with loopback_broker() as broker, head(broker):
        one_message, every_line = (
            python(PUBLISHER.format(host=HOST, port=broker.port, path=path))
            for path in ("line.json", "lines.json")
        )
        yield "feed", process("sh", "-c", '"$@" < lines.json', "sh", *MOTEFUSE, "feed"), every_line
        yield "push", motefuse("push", "site.mfb", "--force", "--wait", "1m", repeats=1), None
        yield "apply", motefuse("apply", "changed.toml", "--force", "--wait", "1m", repeats=1), None
        for command in (
            "pause sensor1",
            "resume sensor1",
            "accept",
            "acknowledge",
            "collect",
            "label",
            "watch --once",
        ):
            yield command.split()[0], motefuse(*command.split()), one_message
        yield "doctor", process(*MOTEFUSE, "doctor", status=(0, 1)), None
        yield "fetch", motefuse("fetch", "-o", "recordings.db", repeats=1), None
        yield "backup", motefuse("backup", "-o", "head.backup", repeats=1), None
    yield "restore", motefuse("restore", "head.backup", "--state-dir", "restored", repeats=1), None
    yield "export RECORDINGS", motefuse("export", "recordings.db", "-o", "recordings.csv", repeats=1), None
    if scale == 1:
        with HTTPServer((HOST, 0), Receiver) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            Path("notify.toml").write_text(f'[[webhooks]]\nurl = "http://{HOST}:{server.server_port}/"')
            cost = motefuse("notify", "notify.toml")
            server.shutdown()
        yield "notify", cost, None


def write_driver(scale: int, seed: int) -> None:
    table = random.Random(seed).randbytes(DRIVER_BYTES * scale // 2).hex()
    Path("level.py").write_text(f"TABLE = {table!r}\ndef read():\n    return {seed}\n")


def on_a_node(scale: int) -> Iterator[Timing]:
    """The node is the firmware on MicroPython's unix port, behind a pseudo-terminal."""
    sensor = '{ driver = "file", path = "level.py" }'
    Path("site.toml").write_text(
        f'{TIMING}[channels.level]\nnode = "tank"\nalarm_above = 10\nsensor = {sensor}\n'
    )
    write_driver(scale, 0)
    with loopback_broker() as broker, head(broker), SerialBoard(Path("board").absolute()) as board:
        flash = ("flash", "tank", "--site", "site.toml", "--wifi", "home", "--broker", broker.url)
        yield "flash --output", motefuse(*flash, "--output", "files"), None
        yield "flash", motefuse(*flash, "--port", board.port, repeats=1), None
        write_driver(scale, 1)
        yield "update", motefuse("update", "--site", "site.toml", repeats=1), None
        if scale == 1:
            time.sleep(ROUTINE_GAP_SECONDS)  # so that the head asks the node
            yield "read", motefuse("read", repeats=1), None
