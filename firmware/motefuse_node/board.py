"""The entry point on a board. Its `main.py` joins the network, then calls `main` with its sensors."""

import json
import socket
import time

from motefuse_node.config import Config
from motefuse_node.loop import run
from motefuse_node.mqtt import Client
from motefuse_node.node import Node

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from motefuse_node.node import Sensors


def main(sensors: "Sensors", config_path: str = "node.json") -> None:
    """The file holds `host`, `node`, and optionally `port` and the other arguments of `Config`."""
    with open(config_path) as file:
        settings = json.load(file)
    host, port = settings.pop("host"), settings.pop("port", 1883)
    config = Config(broker=socket.getaddrinfo(host, port, socket.AF_INET, socket.SOCK_STREAM)[0], **settings)
    clock: Any = time  # the stubs give ticks a type of their own
    client = Client(config, clock)
    run(Node(config, client, sensors), client, clock)
