"""Time the commands that have no benchmark of their own, on a small input and one ten times larger."""

import os
import tempfile
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np

from measuring import MODELS, MOTEFUSE, Cost, motefuse, process, python, show
from motefuse.mqtt.address import Address
from motefuse_deploy.local.mosquitto import HOST, Broker, loopback_broker
from motefuse_deploy.local.processes import running
from motefuse_deploy.operating.connection import Connection
from simulated_plant import plant, plant_files

SIZES = (10_000, 100_000)
CHANNELS = 4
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

Timing = tuple[str, Cost, Cost | None]  # the command, its cost, its peer's


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(200)
        self.end_headers()


def on_files(rows: int) -> Iterator[Timing]:
    earlier, later = plant_files(Path(), rows, CHANNELS)
    pandas = python(f"import pandas; pandas.read_csv({str(earlier)!r}, parse_dates=['time']).describe()")
    yield "inspect", motefuse("inspect", earlier), pandas
    yield "init", motefuse("init", earlier, "--label", "event", "--force", "-o", "site.toml"), pandas
    yield "simulate water", motefuse("simulate", "water", "--rows", rows, "-o", "water.csv"), None
    newer = plant(rows, CHANNELS, 2)
    newer.with_columns(newer["time"].dt.offset_by("1y")).write_csv("newer.csv")
    for model in MODELS:
        bundle = f"{model}.mfb"
        motefuse("train", earlier, "--label", "event", "--model", model, "-o", bundle, repeats=1)
        yield f"inspect, {model}", motefuse("inspect", bundle), None
        yield f"export, {model}", motefuse("export", bundle, "exported", repeats=1), None
        yield f"rehearse, {model}", motefuse("rehearse", bundle, later, repeats=1), None
        yield (
            f"retrain, {model}",
            process(*MOTEFUSE, "retrain", bundle, "newer.csv", "-o", "new.mfb", repeats=1, status=(0, 3, 4)),
            None,
        )


def on_a_head(rows: int, broker: Broker) -> Iterator[Timing]:
    """Time the commands that need a running head.

    The head is fed `rows` / 10 readings, and nodes upload `rows` * 10.
    """
    os.environ |= {"MOTEFUSE_BROKER": broker.url, "MOTEFUSE_WIFI_PASSWORD": "password"}
    wiring = "".join(
        f'[channels.sensor{n}]\nsensor = {{ driver = "adc", pin = {n} }}\n' for n in range(CHANNELS)
    )
    Path("site.toml").write_text(f"period_seconds = 0.05\nheartbeat_ticks = 100_000\n{wiring}")
    yield "provision", motefuse("provision", "site.toml", "--host", "pi", "-o", f"secure-{rows}"), None
    yield (
        "flash --output",
        motefuse(
            "flash",
            "sensor0",
            "--site",
            "site.toml",
            "--wifi",
            "home",
            "--broker",
            broker.url,
            "--output",
            "board",
        ),
        None,
    )
    log = plant(rows // 10 // CHANNELS, CHANNELS, 0)
    log.drop("time", "event").write_ndjson("lines.json")
    log.with_columns(time=np.arange(len(log)) * 0.05).write_csv("fast.csv")
    Path("line.json").write_text('{"a": 1}\n')
    one_message = python(PUBLISHER.format(host=HOST, port=broker.port, path="line.json"))
    with running(
        "head", [*MOTEFUSE, "run", "--site", "site.toml", "--state-dir", f"state-{rows}"], Path("head.log")
    ):
        motefuse("acknowledge", repeats=1)
        feed = process("sh", "-c", '"$@" < lines.json', "sh", *MOTEFUSE, "feed")
        yield "feed", feed, python(PUBLISHER.format(host=HOST, port=broker.port, path="lines.json"))
        with Connection(Address(HOST, broker.port)) as node:
            for _ in range(rows // 400):
                node.link.publish(
                    "motefuse/main/node/sensor0/upload",
                    b'["sensor0"]\n'
                    + np.random.default_rng(_).normal(40, 1, 4000).round(2).astype("<f4").tobytes(),
                    retain=False,
                )
                node.wait(lambda: node.link.flushed, 10)
        yield "fetch", motefuse("fetch", "-o", f"recordings-{rows}.db", repeats=1), None
        for command in (
            ["pause", "sensor1"],
            ["resume", "sensor0"],
            ["acknowledge"],
            ["collect"],
            ["label"],
            ["watch", "--once"],
        ):
            yield command[0], motefuse(*command), one_message
        yield "doctor", process(*MOTEFUSE, "doctor", status=(0, 1)), None
        for model in MODELS:
            motefuse(
                "train",
                "fast.csv",
                "--label",
                "event",
                "--site",
                "site.toml",
                "--model",
                model,
                "-o",
                "fast.mfb",
                repeats=1,
            )
            yield f"push, {model}", motefuse("push", "fast.mfb", "--force", "--wait", "1m", repeats=1), None
    with HTTPServer((HOST, 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        Path("notify.toml").write_text(f'[[webhooks]]\nurl = "http://{HOST}:{server.server_port}/"')
        yield "notify", motefuse("notify", "notify.toml"), None
        server.shutdown()
    yield "demo", motefuse("demo", repeats=1), None


def main() -> None:
    table: dict[str, dict[str, object]] = {}
    with tempfile.TemporaryDirectory() as folder, loopback_broker() as broker:
        os.chdir(folder)
        for size, rows in zip(("small", "large"), SIZES, strict=True):
            for command, cost, peer in (*on_files(rows), *on_a_head(rows, broker)):
                row = table.setdefault(command, {"command": command})
                row |= {
                    f"{size} s": cost.seconds,
                    f"{size} MB": cost.megabytes,
                    f"{size} peer s": peer.seconds if peer else "",
                }
    show(list(table.values()))


if __name__ == "__main__":
    main()
