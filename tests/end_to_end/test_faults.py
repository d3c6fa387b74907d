"""Random kills and freezes of the head, the broker and the node."""

import json
import os
import random
import re
import select
import signal
import socket
import sys
import threading
import time
from contextlib import ExitStack, suppress
from datetime import datetime

import pytest

from boards import Board
from hand_network import hand_network
from motefuse.bundle import Bundle
from motefuse_deploy.local.mosquitto import HOST, loopback_broker
from motefuse_deploy.local.processes import running
from motefuse_node.mqtt import packets
from ports import reserved_port
from subscriber import wait_until

NETWORK = hand_network({"ph": "tank"}, period_seconds=0.05, heartbeat_ticks=4, grace_ticks=4)
# The timeout, plus the longest for which a report can wait unnoticed in a frozen broker or head.
DOUBT_SECONDS = 0.4 + 1.5


class Witness(threading.Thread):
    """Relays the head's connections, and keeps each decision that the broker acknowledges."""

    def __init__(self, broker_port):
        super().__init__(daemon=True)
        self.taken, self.stopping, self._broker_port = {}, False, broker_port
        self.server, self._ways = socket.create_server((HOST, 0)), {}

    def run(self):
        while not self.stopping:
            for ready in select.select([self.server, *self._ways], [], [], 0.05)[0]:
                if ready is self.server:
                    self._accept()
                elif ready in self._ways:
                    self._relay(ready)
        for each in (self.server, *self._ways):
            each.close()

    def _accept(self):
        head, sent = self.server.accept()[0], {}
        try:
            broker = socket.create_connection((HOST, self._broker_port))
        except OSError:
            head.close()
            return
        self._ways |= {
            head: (broker, packets.Reader(1 << 20), sent, True),
            broker: (head, packets.Reader(1 << 20), sent, False),
        }

    def _relay(self, source):
        other, reader, sent, from_head = self._ways[source]
        with suppress(OSError):
            if content := source.recv(65_536):
                reader.feed(content)
                for kind, body in iter(reader.take, None):
                    if (
                        from_head
                        and kind in (packets.PUBLISH, packets.RETAINED)
                        and b"/decision" in body[:30]
                    ):
                        rest = packets.message_of(body)[1]  # the packet id, properties and payload
                        sent[rest[:2]] = json.loads(rest[3 + rest[2] :])
                    elif not from_head and kind == packets.PUBACK and body[:2] in sent:
                        decision = sent.pop(body[:2])
                        self.taken[decision["seq"]] = decision
                other.sendall(content)
                return
        for end in (source, other):
            del self._ways[end]
            end.close()


@pytest.mark.parametrize("faults", [12, pytest.param(200, marks=pytest.mark.slow)])
def test_no_change_of_decision_is_lost_and_a_dead_node_is_never_clear(tmp_path, faults):
    choices, port, logs, deaths = random.Random(1), reserved_port(), [], []
    Bundle.of(NETWORK).save(tmp_path / "site.mfb")
    board, witness = Board(tmp_path / "board", port, NETWORK), Witness(port)
    url = f"mqtt://{HOST}:{witness.server.getsockname()[1]}"
    stacks, pids = {part: ExitStack() for part in ("broker", "head", "node")}, {}

    def start(part):
        stacks[part].close()
        if part == "broker":
            pids[part] = stacks[part].enter_context(loopback_broker(port)).pid
        elif part == "node":
            pids[part] = (
                stacks[part]
                .enter_context(board.running("mqtt.FIRST_PAUSE_MS = mqtt.LONGEST_PAUSE_MS = 50"))
                .pid
            )
        else:
            logs.append(tmp_path / f"head-{len(logs)}.log")
            command = [sys.executable, "-m", "motefuse_deploy", "run", tmp_path / "site.mfb", "--broker", url]
            pids[part] = stacks[part].enter_context(running("head", command, logs[-1])).process.pid
            wait_until(lambda: "is connected" in logs[-1].read_text())

    def made():
        return {int(seq) for log in logs for seq in re.findall(r"\(seq (\d+)\)", log.read_text())}

    witness.start()
    try:
        for part in stacks:
            start(part)
        for fault in range(faults):
            part, kill = choices.choice(list(stacks)), choices.random() < 0.5
            # Now and then the node stays away long enough for a `clear` to be wrong.
            lasting = fault % 12 == 5
            board.set_reading(7 if lasting else choices.choice([7, 20]))
            time.sleep(choices.uniform(0, 0.3))
            if lasting:
                os.kill(pids["node"], signal.SIGSTOP)
                since = time.time()
            os.kill(pids[part], signal.SIGKILL if kill else signal.SIGSTOP)
            time.sleep(DOUBT_SECONDS + 0.5 if lasting and part != "broker" else choices.uniform(0, 0.4))
            if not (lasting and part == "node"):
                start(part) if kill else os.kill(pids[part], signal.SIGCONT)
            if lasting:
                time.sleep(max(0.5, since + DOUBT_SECONDS + 0.5 - time.time()))
                deaths.append((since + DOUBT_SECONDS, time.time()))
                start("node")
        wait_until(lambda: made() <= witness.taken.keys())
    finally:
        for stack in reversed(stacks.values()):
            stack.close()
        witness.stopping = True
        witness.join()
    assert len(made()) > faults // 3
    cleared = [
        datetime.fromisoformat(one["time"]).timestamp()
        for one in witness.taken.values()
        if one["decision"] == "clear"
    ]
    assert cleared
    assert [moment for moment in cleared for start_of, end in deaths if start_of < moment < end] == []
