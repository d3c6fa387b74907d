"""Start a site's nodes in MicroPython processes, and control when they send their reports."""

import json
import shutil
import struct
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from motefuse.arrays import Flags, Ints
from motefuse.codes import OFF
from motefuse.errors import MotefuseError
from motefuse.network import Network
from motefuse.rules import node_rules
from motefuse_deploy.flashing.modem_settings import modem_settings
from motefuse_deploy.local import find_programs
from motefuse_deploy.local.mosquitto import HOST, Broker
from motefuse_deploy.local.processes import Child, running
from motefuse_deploy.rehearsal import fake_modem, node_process, radio_process

MOST_PROCESSES = 16  # further nodes share a process, each still with a connection of its own
_HEAP_KB, _HEAP_KB_A_CHANNEL = 512, 80
_SPARE_FILES = 256
_NOTICE = struct.Struct(node_process.NOTICE)
_APP_KEY = "0123456789abcdef" * 2  # the fake server accepts any
_RECEIVE_DELAYS_MS = {"chirpstack": 1000, "things_stack": 5000}


class NodeProcess:
    """A MicroPython process that runs some nodes, and stops before each tick in which they report.

    `tick` is the tick at which it is waiting, and `reports` is how many it will send then. Once it has
    nothing left to send, `tick` is the length of the log.
    """

    def __init__(self, child: Child) -> None:
        self.tick = self.reports = 0
        self._child = child

    def take_notice(self) -> None:
        """Wait for the process to announce its next reports."""
        self.tick, self.reports = _read_notice(self._child)

    def release(self) -> None:
        """Let the process send the reports that it announced."""
        self._child.send(b"\n")


class RadioProcess:
    """A MicroPython process that runs some LoRaWAN nodes, and stops at each packet that they send.

    `tick` is the tick of that `packet`. In the end, `tick` is the length of the log, and `packet` has what
    each node's modem has measured.
    """

    def __init__(self, child: Child) -> None:
        self.tick = 0
        self.packet: dict[str, Any] = {}
        self._child = child

    def take_notice(self) -> None:
        """Wait for the next packet."""
        self.tick, size = _read_notice(self._child)
        self.packet = json.loads(self._child.receive(size))

    def answer(self, downlink: Mapping[str, Any] | None) -> None:
        """Let the process go on."""
        self._child.send(json.dumps(downlink).encode() + b"\n")


def _read_notice(child: Child) -> tuple[int, int]:
    notice = child.receive(_NOTICE.size)
    is_text, tick, count = _NOTICE.unpack(notice)
    if is_text:
        raise child.failure(notice)
    return tick, count


def allow_connections(nodes: int) -> None:
    """Raise the limit on open files, which the broker inherits, to one for each node."""
    if sys.platform == "win32":
        return  # it has no such limit, and no `resource` module
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < (needed := nodes + _SPARE_FILES):
        if 0 <= hard < needed:
            raise MotefuseError(f"{nodes} nodes need {needed} open files. Raise the limit with `ulimit -n`.")
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))


@contextmanager
def running_nodes(
    network: Network, counts: Ints, wanted: Flags, broker: Broker, cluster: str, folder: Path
) -> Iterator[tuple[list[NodeProcess], list[RadioProcess]]]:
    """Run the nodes on Wi-Fi, and those on LoRaWAN, for the length of a `with` block.

    The head must already be running, so that each node gets its rules once, before its first tick.
    """
    site, environment = network.site, find_programs.copy_firmware(folder)
    scripts = folder.joinpath(*node_process.__name__.split(".")[:-1])
    scripts.mkdir(parents=True)
    wifi_script, radio_script, _ = (
        shutil.copy(str(module.__file__), scripts) for module in (node_process, radio_process, fake_modem)
    )
    channels = [(name, channel.resolution) for name, channel in site.channels.items()]
    by_node, radios = site.node_channels(), _radio_plans(network)

    def start(script: Path | str, nodes: list[str]) -> Iterator[Child]:
        for number in range(min(len(nodes), MOST_PROCESSES)):
            share = nodes[number::MOST_PROCESSES]
            positions = [position for node in share for position in by_node[node]]
            stem = folder / f"{Path(script).stem}-{number}"
            stem.with_suffix(".counts").write_bytes(np.vstack([counts[positions], wanted]).T.tobytes())
            plan = {
                "host": HOST,
                "port": broker.port,
                "cluster": cluster,
                "nodes": [(node, [channels[position] for position in by_node[node]]) for node in share],
                "radios": {node: radios[node] for node in share if node in radios},
                "counts": str(stem.with_suffix(".counts")),
                "ticks": counts.shape[1],
                "off": OFF,
            }
            stem.with_suffix(".json").write_bytes(json.dumps(plan, ensure_ascii=False).encode())
            heap = f"heapsize={_HEAP_KB + _HEAP_KB_A_CHANNEL * len(positions)}K"
            command = (find_programs.micropython(), "-X", heap, script, stem.with_suffix(".json"))
            yield stack.enter_context(
                running(f"The process of node {share[0]}", command, stem.with_suffix(".log"), environment)
            )

    with ExitStack() as stack:
        on_wifi = list(map(NodeProcess, start(wifi_script, [node for node in by_node if node not in radios])))
        on_radio = list(map(RadioProcess, start(radio_script, list(radios))))
        for process in on_wifi:
            process.take_notice()
        yield on_wifi, on_radio


def _radio_plans(network: Network) -> dict[str, dict[str, Any]]:
    """What `flash` would give each LoRaWAN node, and when its server opens the first receive window."""
    site = network.site
    if site.lorawan is None:
        return {}
    return {
        node: {
            "modem": modem_settings(site, node, _APP_KEY),
            "rules": msgspec.json.encode(rules).decode(),
            "period_ms": rules.period_ms,
            "link": rules.link,
            "receive_delay_ms": _RECEIVE_DELAYS_MS[site.lorawan.server],
        }
        for node, rules in node_rules(site, network.rules).items()
        if rules.link
    }
