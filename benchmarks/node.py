"""A node's time for a tick and its bytes on the wire, beside a loop that publishes every reading.

A relay on loopback counts MQTT packets and bytes both ways. Each packet is charged 40 bytes of TCP and IP;
bare TCP acknowledgements are left out, which favours the side that sends more.
"""

import json
import os
import select
import socket
import subprocess
import tempfile
from pathlib import Path

import msgspec
from msgspec.structs import replace

import motefuse_trainer as trainer
from measuring import shared, show
from motefuse.network import Network
from motefuse.rules import node_rules
from motefuse_deploy.local import find_programs
from motefuse_deploy.local.mosquitto import HOST, loopback_broker
from motefuse_node.mqtt.packets import Reader
from motefuse_trainer.api import read_recording
from motefuse_trainer.logs.log import Log

DAYS = 14
HEADER_BYTES = 40


def play(plan: dict[str, object], broker_port: int) -> tuple[float, int]:
    """Run a node through the plan, and return its µs for a tick and its bytes on the wire."""
    with socket.create_server((HOST, 0)) as server, tempfile.NamedTemporaryFile("w") as file:
        json.dump(plan | {"port": server.getsockname()[1]}, file)
        file.flush()
        command = [
            find_programs.micropython(),
            "-X",
            "heapsize=64M",
            Path(__file__).with_name("node_loop.py"),
            file.name,
        ]
        environment = os.environ | {"MICROPYPATH": f"{find_programs.FIRMWARE.parent}:.frozen"}
        process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE)
        with server.accept()[0] as node, socket.create_connection((HOST, broker_port)) as broker:
            ways, total = {node: (broker, Reader(1 << 20)), broker: (node, Reader(1 << 20))}, 0
            for end in ways:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while content := (source := select.select(list(ways), [], [])[0][0]).recv(4096):
                other, reader = ways[source]
                other.sendall(content)
                reader.feed(content)
                total += len(content) + HEADER_BYTES * len(list(iter(reader.take, None)))
        return float(process.communicate()[0]), total


def compare(network: Network, log: Log, together: bool, keepalive: int, port: int) -> dict[str, object]:
    site = network.site
    if together:
        site = replace(
            site, nodes={}, channels={name: replace(one, node="node") for name, one in site.channels.items()}
        )
    ticks = site.ticks(DAYS * 86_400)
    results = []
    for rules in node_rules(site, network.rules).values():
        names = [channel.name for channel in rules.channels]
        columns = [log.series(name).readings[:ticks].tolist() for name in names]
        rows = [
            [reading if reading == reading else None for reading in row] for row in zip(*columns, strict=True)
        ]
        plan = {"names": names, "rows": rows, "keepalive": keepalive, "period_ms": rules.period_ms}
        results.append(
            [
                *play(plan | {"rules": msgspec.json.encode(rules).decode()}, port),
                *play(plan | {"rules": None}, port),
            ]
        )
    ours_us, ours, plain_us, plain = (sum(column) / len(results) for column in zip(*results, strict=True))
    return {
        "channels a node": len(names),
        "keepalive s": keepalive,
        "dead node noticed, min": min(1.5 * keepalive, site.dead_node_seconds()) / 60,
        "bytes a day": ours / DAYS,
        "plain": plain / DAYS,
        "times fewer": plain / ours,
        "µs a tick": ours_us,
        "plain µs": plain_us,
    }


def main() -> None:
    network = trainer.train(shared("data/water/train.csv.gz"), "event").bundle.network
    log = read_recording(shared("data/water/test.csv.gz"), trainer.LogOptions(), network.site.channels, print)
    with loopback_broker() as broker:
        show(
            [
                compare(network, log, together, keepalive, broker.port)
                for together in (False, True)
                for keepalive in (3660, 300, 60)
            ]
        )


if __name__ == "__main__":
    main()
