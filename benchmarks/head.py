"""Compare the CPU, latency and memory of the head and a hand-written daemon, on the same broker.

For "the same readings", 200 clusters play 300 ticks of a simulated log in real time. The daemon is sent every
reading, and the head is sent the reports that nodes make of them under the default model's rules. Each figure
is the CPU time of all threads of a new process, up to the last tick, and they differ in where they begin:

- From the start: the whole process, with its imports, loading and connecting. Kernels are already compiled.
- From the first reading: all 300 ticks, with the first, in which the head hears from every node.
- Once steady: the last 240 ticks.

Neither the broker's CPU nor the nodes' is counted.
"""

import dataclasses
import json
import os
import queue
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import psutil
from msgspec.structs import replace
from paho.mqtt import client as mqtt

import motefuse_trainer as trainer
from lstm import peer_sessions
from measuring import figure, show
from motefuse.codes import SILENT
from motefuse.mqtt import topics
from motefuse.network import Network
from motefuse.rules import NodeRules, node_rules
from motefuse_deploy.local.mosquitto import HOST, Broker, loopback_broker
from motefuse_deploy.local.processes import running
from motefuse_node.backlog import Backlog
from motefuse_node.channels import Channels
from motefuse_node.rule.fields import WORD
from motefuse_node.rule.word import KNOWN, LIMIT
from motefuse_node.ruleset import load_rules
from motefuse_trainer.api import read_recording
from motefuse_trainer.dataset.timeline import lay_out
from motefuse_trainer.replay.network import Nodes
from motefuse_trainer.research import simulate

BURST, ROUNDS, IDLE_SECONDS = 100_000, 300, 10
PACED_CLUSTERS, PACED_TICKS, PACE_SECONDS = 200, 300, 0.06
LEAD_IN_TICKS = 60  # a heartbeat


class Driver:
    def __init__(self, broker: Broker, topic: str) -> None:
        self.heard: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self.client.on_message = lambda _, __, message: self.heard.put(message.payload)
        self.client.connect(HOST, broker.port)
        self.client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client.subscribe(topic)
        self.client.loop_start()

    def exchange(self, topic: str, payload: bytes, answer: bytes) -> float:
        started = time.perf_counter()
        self.client.publish(topic, payload)
        self.last = b""
        while answer not in self.last:
            self.last = self.heard.get(timeout=60)
        return time.perf_counter() - started


class Used(NamedTuple):
    """CPU seconds up to the last tick."""

    from_start: float
    from_first_reading: float
    steady: float


def used_seconds(pid: int) -> float:
    """The CPU time of a process since it began, also in threads that have ended."""
    return sum(psutil.Process(pid).cpu_times()[:2])


def cpu_seconds(pid: int, work: Callable[[], object]) -> float:
    def used() -> float:
        return (
            sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
            / 1e9
        )

    before = used()
    work()
    return used() - before


@contextmanager
def hand_daemon(channels: int) -> Iterator[tuple[Driver, int]]:
    with loopback_broker() as broker, tempfile.TemporaryDirectory() as folder:
        peer_sessions(channels, 32, Path(folder))
        command = [
            sys.executable,
            Path(__file__).parent / "peers" / "hand_daemon.py",
            *map(str, (broker.port, f"{folder}/float", channels, 32)),
        ]
        with running("peer", command, Path(folder, "log")) as child:
            driver = Driver(broker, "answers")
            driver.heard.get(timeout=60)
            yield driver, child.process.pid
        driver.client.disconnect()


@contextmanager
def head(network: Network, period_seconds: float, clusters: int = 1) -> Iterator[tuple[Driver, int]]:
    """Each has a broker of its own, or it would find that another bundle had run before it."""
    network = dataclasses.replace(network, site=replace(network.site, period_seconds=period_seconds))
    with loopback_broker() as broker, tempfile.TemporaryDirectory() as folder:
        driver = Driver(broker, topics.decision("c0"))
        trainer.Bundle.of(network).save(Path(folder, "site.mfb"))
        command = [
            sys.executable,
            "-m",
            "motefuse_deploy",
            "run",
            f"{folder}/site.mfb",
            "--broker",
            broker.url,
            "--state-dir",
            folder,
        ]
        with running(
            "head", command + [f"--cluster=c{n}" for n in range(clusters)], Path(folder, "log")
        ) as child:
            while "is connected" not in child.log.read_text():
                time.sleep(0.05)
            yield driver, child.process.pid
        driver.client.disconnect()


class PlayedNode:
    """Makes reports of given words with the firmware's code, so they ask for receipts when a node's would."""

    def __init__(self, cluster: str, node: str, rules: NodeRules) -> None:
        self._topic = topics.report(cluster, node)
        self._channels = Channels(load_rules(msgspec.json.encode(rules))[0])
        self._backlog = Backlog(rules.id, boot=1)
        self._readings = self._channels.readings({channel.name: 7.5 for channel in rules.channels}, 0)

    def report(self, word: int, tick: int) -> tuple[str, bytes]:
        """The next report, with this word in every channel. Any receipt is taken to come in time."""
        channels, backlog = self._channels, self._backlog
        for state in channels.states:
            state[WORD] = word
        backlog.next_report()
        if (words := channels.words()) != backlog.latest:
            backlog.add(tick, words, *channels.judge_change())
        content = backlog.report(0, tick, words, self._readings)
        backlog.take_receipt(tick, gap=False)
        backlog.complete = False
        return self._topic, content


def played_nodes(network: Network, period_seconds: float, cluster: str) -> list[PlayedNode]:
    by_node = node_rules(replace(network.site, period_seconds=period_seconds), network.rules)
    return [PlayedNode(cluster, node, rules) for node, rules in by_node.items()]


def reporter(network: Network, period_seconds: float) -> Callable[..., list[tuple[str, bytes]]]:
    """Return a function that gives the next report of each node, or of only the first few."""
    nodes, started = played_nodes(network, period_seconds, "c0"), time.monotonic()

    def reports(word: int, first: int | None = None) -> list[tuple[str, bytes]]:
        tick = int((time.monotonic() - started) / period_seconds)
        return [node.report(word, tick) for node in nodes[:first]]

    return reports


def burst(
    driver: Driver, pid: int, messages: list[tuple[str, bytes]], last: tuple[str, bytes], answer: bytes
) -> float:
    """Return the CPU time for each message of a burst, in µs.

    The daemon is suspended while the messages are sent. Otherwise the sender's speed would limit it.
    """

    def work() -> None:
        os.kill(pid, signal.SIGSTOP)
        for message in messages:
            sent = driver.client.publish(*message)
        sent.wait_for_publish()
        os.kill(pid, signal.SIGCONT)
        driver.exchange(*last, answer)

    return cpu_seconds(pid, work) * 1e6 / len(messages)


def paced(
    driver: Driver, pid: int, ticks: list[list[tuple[str, bytes]]], finish: Callable[[], object]
) -> Used:
    """Send these ticks' messages in real time to a new process. `finish` waits until it has them all."""
    starting, started = used_seconds(pid), time.monotonic()

    def send(first: int, stop: int) -> None:
        for number in range(first, stop):
            for message in ticks[number]:
                driver.client.publish(*message)
            time.sleep(max(0, started + (number + 1) * PACE_SECONDS - time.monotonic()))

    def send_rest() -> None:
        send(LEAD_IN_TICKS, len(ticks))
        finish()

    lead_in = cpu_seconds(pid, lambda: send(0, LEAD_IN_TICKS))
    steady = cpu_seconds(pid, send_rest)
    return Used(starting + lead_in + steady, lead_in + steady, steady)


def gated_ticks(network: Network) -> list[list[tuple[str, bytes]]]:
    """Return the reports that the nodes send in each tick.

    Each cluster plays its own stretch of a simulated log, and each node has one channel. Every node reports
    in the first tick, as it does when a head sends it its rules.
    """
    log = read_recording(simulate("water", rows=200_000, seed=1), trainer.LogOptions(), (), print)
    counts = lay_out(log, network.site).counts
    words = np.concatenate([block for _, block, _ in Nodes(network.site, network.rules).run(counts)])
    ticks: list[list[tuple[str, bytes]]] = [[] for _ in range(PACED_TICKS)]
    for cluster in range(PACED_CLUSTERS):
        nodes, start = played_nodes(network, PACE_SECONDS, f"c{cluster}"), 997 * cluster + 100
        own = words[start : start + PACED_TICKS].copy()
        own[0] = [column[column != SILENT][-1] for column in words[: start + 1].T]
        for tick, channel in np.argwhere(own != SILENT).tolist():
            ticks[tick].append(nodes[channel].report(int(own[tick, channel]), tick))
    return ticks


def sync_seconds() -> float:
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        times = []
        for _ in range(ROUNDS):
            started = time.perf_counter()
            file.write(bytes(8192))
            os.fsync(file.fileno())
            times.append(time.perf_counter() - started)
    return float(np.quantile(times, 0.99))


def main() -> None:
    network = trainer.train(simulate("water"), "event", model="slstm").bundle.network
    channels = len(network.rules)
    network = dataclasses.replace(
        network, rules=tuple(replace(rule, limit_high=1 << 20) for rule in network.rules)
    )
    readings = [(f"sensors/{n}", json.dumps({"value": 0.25}).encode()) for n in range(channels)]
    with hand_daemon(channels) as (driver, pid):
        every_reading = [readings * PACED_CLUSTERS] * PACED_TICKS
        peer_paced = paced(driver, pid, every_reading, lambda: driver.exchange("sensors/ping", b"", b"ping"))
        peer_us = burst(driver, pid, readings * (BURST // channels), ("sensors/last", b""), b"last")
        echoes = []
        for _ in range(ROUNDS):
            time.sleep(0.01)
            echoes.append(driver.exchange("sensors/ping", b"", b"ping"))
    with head(network, 1) as (driver, pid):
        idle = 100 * cpu_seconds(pid, lambda: time.sleep(IDLE_SECONDS)) / IDLE_SECONDS
        reports = reporter(network, 1)
        calm = [message for _ in range(BURST // channels) for message in reports(KNOWN)]
        ours_us = burst(driver, pid, calm, reports(KNOWN | LIMIT, 1)[0], b'"alarm"')
    default = trainer.train(simulate("water"), "event").bundle.network
    with head(default, PACE_SECONDS):
        ticks = gated_ticks(default)  # meanwhile, this first head compiles any kernel that is not cached
    with head(default, PACE_SECONDS, PACED_CLUSTERS) as (driver, pid):
        ours_paced = paced(driver, pid, ticks, lambda: time.sleep(2 * PACE_SECONDS))
    with head(network, 0.01) as (driver, _):
        reports, alarms, ticked = reporter(network, 0.01), [], []
        for _ in range(ROUNDS):
            calm = reports(KNOWN)
            for message in calm[1:]:
                driver.client.publish(*message)
            driver.exchange(*calm[0], b'"clear"')
            # A decision's time is stamped during the tick, before the decision is stored.
            ticked.append(time.time() - datetime.fromisoformat(json.loads(driver.last)["time"]).timestamp())
            time.sleep(0.003)
            alarms.append(driver.exchange(*reports(KNOWN | LIMIT, 1)[0], b'"alarm"'))
    ten = trainer.train(simulate("gaussian", rows=2000), "event", model="slstm").bundle.network
    with head(ten, 1, clusters=1000) as (_, pid):
        time.sleep(3)
        megabytes = psutil.Process(pid).memory_info().rss / 2**20
    alarm_ms, tick_ms, echo_ms = (1000 * np.quantile(each, 0.99) for each in (alarms, ticked, echoes))
    sync_ms = 1000 * sync_seconds()
    show(
        [
            figure("idle, % of a core", idle, most=1),
            figure("MB for a head of 1,000 clusters of 10 nodes", megabytes, most=250, main=True),
            figure("µs a message in a burst", ours_us),
            figure("times the daemon's messages a CPU-second", peer_us / ours_us, least=2),
            figure(
                "times less CPU in the head for the same readings, from the start",
                peer_paced.from_start / ours_paced.from_start,
                least=20,
                beside=f"{ours_paced.from_start:.3g} s against {peer_paced.from_start:.3g} s for the daemon",
                main=True,
            ),
            figure(
                "the same from the first reading",
                peer_paced.from_first_reading / ours_paced.from_first_reading,
            ),
            figure("the same once steady", peer_paced.steady / ours_paced.steady),
            figure(
                "CPU seconds for the head to start", ours_paced.from_start - ours_paced.from_first_reading
            ),
            figure("ms for a bare paho echo, 99th percentile", echo_ms),
            figure("ms for one disk sync, likewise", sync_ms),
            figure(
                "ms from a hard limit to its alarm, likewise", alarm_ms, most=round(2 * echo_ms + sync_ms, 2)
            ),
            figure("ms from a tick to its decision, likewise", tick_ms, most=round(2 * echo_ms + sync_ms, 2)),
        ]
    )


if __name__ == "__main__":
    main()
