"""A whole head in virtual time, with no socket and no thread."""

import base64
import json
from concurrent.futures import Executor, Future

from motefuse.bundle import Bundle
from motefuse.codes import DECISION_NAMES
from motefuse.head.control.start_plan import plan_start
from motefuse.head.daemon import Daemon
from motefuse.head.parts import Parts, Resources
from motefuse.head.storage.recordings_db import RecordingsDb
from motefuse.head.storage.state_db import StateDb
from motefuse.head.tick_loop import TickLoop
from motefuse.mqtt import topics
from simulation.broker import VirtualBroker, VirtualClock
from simulation.head_network import VirtualNetwork


class AtOnce(Executor):
    def submit(self, function, /, *arguments):
        future = Future()
        try:
            future.set_result(function(*arguments))
        except Exception as error:  # noqa: BLE001 (the future raises it)
            future.set_exception(error)
        return future


class RecordingQueue:
    """Stands in for a receiver's queue of notices."""

    def __init__(self, is_for_people=True):
        self.waiting, self.refused, self.sent, self.is_for_people = [], [], [], is_for_people

    def send(self, notice):
        self.sent.append(json.loads(notice))

    def texts(self, repeat=False):
        return [one["text"] for one in self.sent if one["repeat"] == repeat and one["kind"] == "alarm"]


class VirtualHead:
    """`settings` are fields of `Resources`. Give it the `broker` of an earlier head to restart that one.

    `other_broker` stands for the one that a site's `[lorawan]` table names.
    """

    def __init__(
        self,
        network,
        folder=None,
        clusters=("main",),
        broker=None,
        cap_bytes=1 << 24,
        other_broker=None,
        **settings,
    ):
        bundle = network if isinstance(network, Bundle) else Bundle.of(network)
        self.broker = broker or VirtualBroker(VirtualClock())
        self.clock = self.broker.clock
        self.state = StateDb(folder)
        self.recordings = RecordingsDb(folder and folder / "recordings", cap_bytes, self.clock)
        resources = Resources("pi", self.clock, self.state, self.recordings, AtOnce(), **settings)
        self.parts = Parts(resources, {name: plan_start(name, bundle, self.state, {}) for name in clusters})
        self.cluster = self.parts.clusters.by_name[clusters[0]]
        self.daemon = Daemon(
            self.parts, VirtualNetwork(self.broker, other=other_broker and VirtualNetwork(other_broker))
        )
        self.daemon.start()
        self.loop = TickLoop(self.daemon)

    def send(self, topic, payload, retain=False):
        """Publish as another client, and let the head take the message and answer it."""
        self.broker.publish(topic, payload, retain)
        self.serve()

    def serve(self):
        self.daemon.listen(0)
        self.daemon.listen(0)

    def ask(self, verb, cluster="main", **fields):
        """The result of a request, which must succeed."""
        answer = self.attempt(verb, cluster, **fields)
        assert answer["error"] is None, answer["error"]
        return answer["result"]

    def attempt(self, verb, cluster="main", **fields):
        self.send(topics.request(cluster, verb), json.dumps(fields).encode())
        return self.published(topics.answer(cluster))[-1]

    def backup(self, content=b"", token="all"):
        """The bytes of a backup, of which `content` has come already."""
        while (answer := self.ask("backup", token=token, offset=len(content)))["progress"] == "part":
            content += base64.b64decode(answer["content"])
        assert answer["progress"] == "end"
        return content

    def tick(self, ticks=1):
        """Let some periods pass. Returns the first cluster's decision after each."""
        decisions = []
        for _ in range(ticks):
            self.clock.now = max(self.clock.now, self.loop.next_tick)
            self.loop.tick_if_due()
            self.serve()
            decisions.append(DECISION_NAMES[self.cluster.running.decision])
        return decisions

    def published(self, topic):
        return [json.loads(payload) for _, each, payload in self.broker.log if each == topic]

    def decisions(self, cluster="main"):
        return self.published(topics.decision(cluster))

    def close(self):
        self.daemon.close()
        self.state.close()
        self.recordings.close()
