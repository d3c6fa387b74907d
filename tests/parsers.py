"""Each parser as a function of bytes, which returns unless the parser fails in a way that it must not.

The property tests and the fuzzer share them. `seeds` gives valid inputs to start from.
"""

import contextlib
import dataclasses
import io
import json
import random
import shutil
import tempfile
import zipfile
from functools import cache
from pathlib import Path

import msgspec
import numpy as np

import radio_parsers
from guide import Guide
from hand_network import hand_network, report
from modem.bench import Bench as ModemBench
from motefuse.bundle import Bundle
from motefuse.description import describe
from motefuse.errors import MotefuseError
from motefuse.head.backup import archive
from motefuse.head.backup.restore import restore
from motefuse.head.detection.cluster_group import ClusterGroup
from motefuse.head.storage.state_db import StateDb
from motefuse.limits_bundle import limits_bundle
from motefuse.mqtt.session import RefusedError, Session
from motefuse.rules import node_rules
from motefuse.site.schema import load_site
from motefuse.site.sources import Zigbee2Mqtt
from motefuse_deploy.feeding.parse_lines import read_lines
from motefuse_deploy.rehearsal.fake_modem import FakeModem
from motefuse_deploy.web import bodies
from motefuse_deploy.web.errors import RequestError
from motefuse_node.config import Config
from motefuse_node.mqtt.client import Client
from motefuse_node.mqtt.packets import packet
from motefuse_node.mqtt.transport import MqttTransport
from motefuse_node.node import Node
from motefuse_trainer.logs.options import LogOptions
from motefuse_trainer.logs.reading import read_logs
from simulation.head import VirtualHead
from simulation.updates.bench import Bench
from simulation.updates.workstation import sealer_of

STORED = Path(__file__).with_name("stored")
NETWORK = hand_network()
_TOPICS = [
    f"motefuse/main/{leaf}" for leaf in ("node/tank/report", "node/tank/upload", "reading/ph", "decision")
]
_TOPICS += ["zigbee2mqtt/den", "zigbee2mqtt/den/availability"]
_TOPICS += [
    f"motefuse/main/request/{verb}"
    for verb in ("pause", "resume", "label", "fetch", "push", "rollback", "collect", "pull", "backup")
]
_TOPICS += ["motefuse/main/node/tank/status"]


@contextlib.contextmanager
def _file(content):
    with tempfile.NamedTemporaryFile() as file, contextlib.suppress(MotefuseError):
        file.write(content)
        file.flush()
        yield Path(file.name)


def site(content):
    with _file(content) as path:
        limits_bundle(load_site(path))


def log(content):
    with _file(content) as path:
        read_logs([path], LogOptions())


def lines(content):
    with contextlib.suppress(MotefuseError):
        list(read_lines(io.BytesIO(content), None, ()))


def bundle(content):
    """Whatever loads must also run."""
    with contextlib.suppress(MotefuseError):
        loaded = Bundle.read(io.BytesIO(content), "it")
        loaded.check()
        describe(loaded)
        clusters = ClusterGroup({"main": loaded})
        for reading in (0, 1e9, -3, np.nan):
            for channel in loaded.network.site.channels:
                clusters.by_name["main"].take_reading(channel, reading)
            clusters.tick(True)
            clusters.by_name["main"].running.verdict()


def members(content):
    """A bundle's members, parted by zero bytes, as no fuzzer gets past a zip's checksums."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, member in zip(
            ("manifest", "tables", "check", "origin"), content.split(b"\0"), strict=False
        ):
            archive.writestr(f"{name}.json", member)
        archive.writestr("model.onnx", b"")
    bundle(packed.getvalue())


def backup(content):
    """Whatever is restored must open as a head's state, with nothing set aside."""
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(MotefuseError):
        restore(archive.Archive(io.BytesIO(content), "it"), Path(folder), 0)
        with contextlib.closing(StateDb(Path(folder))) as state:
            assert not state.failures


def backup_records(content):
    """A backup's manifest and its records of state, a line each, as no fuzzer gets past the digests."""
    first, *lines = content.split(b"\n")
    try:
        manifest = msgspec.json.decode(first, type=archive.Manifest)
        rows = [(table.decode(), name.decode(), state) for table, name, state in map(_fields, lines)]
    except (ValueError, RecursionError):
        return
    with zipfile.ZipFile(io.BytesIO(_stored_backup())) as whole:
        pieces = {name: [whole.read(name)] for name in whole.namelist()[:-1]}
    pieces[archive.STATE] = [archive.framed(archive.StateRow(*row)) for row in rows]
    backup(b"".join(archive.stream(manifest, pieces.items())))


def _fields(line):
    return line.split(b" ", 2)


@cache
def _stored_backup():
    with tempfile.TemporaryDirectory() as folder:
        state = shutil.copytree(STORED / "1" / "state", Path(folder, "state"))
        with contextlib.closing(VirtualHead(Bundle.load(STORED / "1" / "vote.mfb"), state)) as running:
            return running.backup()


def _stored_records():
    whole = archive.Archive(io.BytesIO(_stored_backup()), "it")
    rows = [f"{table} {name} ".encode() + msgspec.json.encode(one) for table, name, one in whole.state()]
    return b"\n".join([msgspec.json.encode(whole.manifest), *rows])


class _Broker:
    """A stream that holds some bytes, a poller that always finds it ready, and a clock that stands still."""

    def __init__(self, content):
        self.read = io.BytesIO(content).read

    write = staticmethod(len)
    poll = staticmethod(lambda timeout: [(None, 5)])
    modify = close = sleep_ms = staticmethod(lambda *_: None)
    ticks_ms = ticks_diff = staticmethod(lambda *_: 0)


def node(content):
    """All that a broker sends to a node."""
    broker, config = _Broker(content), Config("tank", raw_topics={"ph": "ph"})
    client = Client(config, broker, lambda failures: None, log=str)
    running = Node(MqttTransport(config, client), {"ph": lambda: 7.0}, boot=0, log=str)
    client._socket = client._stream = client._poller = broker
    client.unanswered = 1
    while client._socket:
        client.serve(0)
        running.tick()


def modem(content):
    """What a LoRaWAN modem says on top of its proper answers. The driver must be ready again afterwards."""
    bench = ModemBench(FakeModem)
    bench.become_ready()
    for part in content.split(b"\0")[:20]:
        if bench.modem.ready:
            bench.modem.send(2, b"a")
        bench.stray += part
        bench.run(1)
    bench.become_ready(7200)


def update(content):
    """Requests to a node's updater, parted by zero bytes. Each is sent as it is, and then properly sealed."""
    bench = Bench()
    before, sealer = dict(bench.flash.files), sealer_of("tank", False, random.Random(0))
    offer, _ = sealer.open(bytes(16), bench.send(sealer.seal(bytes(16), {}, bytes(16))))
    for request in content.split(b"\0"):
        assert bench.send(request) is None or not request
        line, _, body = request.partition(b"\n")
        with contextlib.suppress(ValueError, RecursionError):
            bench.send(sealer.seal(bytes.fromhex(offer["nonce"]), json.loads(line), body))
    bench.settle()
    assert bench.flash.holds(before)


def session(content):
    """All that a broker sends to a head. The first byte picks the version, and how the rest is cut up."""
    choice = sum(content[:1])
    running, step = Session("head", (None, None), None, choice % 2 == 1, 200), choice // 2 + 1
    with contextlib.suppress(RefusedError, ValueError):
        for start in range(1, len(content), step):
            running.receive(content[start : start + step], [])
            if running.accepted:
                running.subscribe(["a"])
                running.publish("a", b"", True, 0)


@cache
def _head():
    channels = NETWORK.site.channels | {
        "flow": msgspec.structs.replace(NETWORK.site.channels["flow"], source=Zigbee2Mqtt("den", "a.b"))
    }
    return VirtualHead(
        dataclasses.replace(NETWORK, site=msgspec.structs.replace(NETWORK.site, channels=channels))
    )


def head(content):
    """A message to the head. The first byte picks its topic."""
    _head().send(_TOPICS[sum(content[:1]) % len(_TOPICS)], content[1:])
    _head().tick()
    _head().broker.log.clear()


def web(content):
    """What a browser posts. The first byte picks a login or a verb. The head must answer a request."""
    verb = (*bodies.VERBS, "login")[sum(content[:1]) % (len(bodies.VERBS) + 1)]
    with contextlib.suppress(RequestError):
        if verb == "login":
            Session("web", msgspec.structs.astuple(bodies.parse_login(content[1:])), None, True, 200)
        else:
            request = bodies.parse_request(verb, content[1:])
            _head().send(f"motefuse/main/request/{verb}", msgspec.json.encode(request))
            assert _head().published("motefuse/main/answer")[-1]["id"] == request.id
            _head().tick()
            _head().broker.log.clear()


def _publish(topic, payload):
    return packet(0x30, len(topic).to_bytes(2) + topic + payload)


def seeds(parser):
    return _seeds().get(parser) or radio_parsers.seeds()[parser]


@cache
def _seeds():
    bundles = sorted(STORED.glob("*/*.mfb"))
    rules = msgspec.json.encode(node_rules(NETWORK.site, NETWORK.rules)["tank"])
    span = {"review": "missed", "start": "2026-01-01T00:00:00Z", "end": "2026-01-02T00:00:00Z"}
    messages = [
        report(NETWORK, "tank", 1, 1),
        b'["ph"]\nabcd',
        b"7.5",
        b'{"decision": "clear", "expires": "2026-01-01T00:00:00Z", "head": "a", "seq": 1}',
    ]
    messages += [
        b'{"a": {"b": 1}}',
        b'{"state": "online"}',
        b'{"channel": "ph", "seconds": 5}',
        b'{"id": "a"}',
        json.dumps(span).encode(),
    ]
    messages += [
        b'{"after": {"a": 1}, "offset": 3}',
        b'{"digest": "a", "size": 3, "offset": 0, "part": "YWJj"}',
        b'{"bundle": "a"}',
        b'{"seconds": 5}',
        b'{"offset": 3}',
        b'{"token": "a", "offset": 0}',
        b'{"state": "online", "rules": 1, "ran_until": [1, 5], "battery_volts": 3, "faults": {"ph": "EIO"}}',
    ]
    return {
        site: [
            b"period_seconds = 1\n" + Guide("home-assistant.md").blocks("toml")[0].encode(),
            *(Guide(page).blocks("toml")[0].encode() for page in ("site.md", "loop.md", "nodes.md")),
        ],
        log: [
            b"time,a,b\n2026-01-01 10:00:00,1.5,on\n2026-01-01 10:01:00,2,off\n",
            b'{"time": 0, "a": {"b": [1, 2.5]}, "c": true}\n{"time": 1, "a": {"b": [null, 3]}, "c": false}\n',
            b'{"tst":1767261600,"topic":"a","payload":"{\\"b\\":1}"}\n{"tst":1767261609,"topic":"c","payload":2}\n',
            b'time,"a\n(C)",note\n0,1,3" pipe\n1,2,"two\nlines"\n',
            b"Title\nt (s);a\n0;1,5\n1;2\n",
            b"entity_id,state,last_changed\nsensor.a,1,2026-01-01T10:00:00Z\nsensor.b,on,2026-01-01T10:00:09Z\n",
        ],
        lines: [b'{"a": 1}\n', b"a=1 b=2,5\n", b'time;"a"\n1;2\n'],
        bundle: [path.read_bytes() for path in bundles],
        members: [
            b"\0".join(
                zipfile.Path(path, f"{name}.json").read_bytes()
                for name in ("manifest", "tables", "check", "origin")
            )
            for path in bundles
        ],
        backup: [_stored_backup()],
        backup_records: [_stored_records()],
        node: [
            b"\x20\x02\0\0\x90\x03\0\x01\0"
            + _publish(
                b"motefuse/main/node/tank/rules",
                rules[:-1] + b',"fresh":{"ph":1},"recorder_ticks":4,"next":' + rules + b"}",
            )
            + _publish(b"motefuse/main/record", b"on")
            + b"\x40\x02\0\x01" * 200
        ],
        modem: [
            b"OK\r\n\0+EVT:TX_DONE\r\n+EVT:RX_1:-70:8:UNICAST:2:01ab\r\n\0Restricted_Wait_900_ms\r\n\0"
            b"AT_BUSY_ERROR\r\n\0Current Work Mode: LoRaWAN.\r\n\0AT+NJS=1\r\n\0+EVT:JOINED\r\n"
        ],
        update: [
            b'{"number": 1, "do": "list"}\0{"number": 2, "do": "settings", "start": 0}\0'
            b'{"number": 3, "do": "begin", "id": "a", "version": "9.0", "allow_older": false, "blocks": 1}\0'
            b'{"number": 4, "do": "remove", "name": "node.json"}\0'
            b'{"number": 5, "do": "write", "name": "a"}\nab\0{"number": 6, "do": "write", "sha256": "0"}\nc'
        ],
        session: [
            b"\x04\x20\x02\0\0\x90\x03\0\x01\x80\x40\x02\0\x02" + _publish(b"a", b"7"),
            b"\x05\x20\x09\0\0\x06\x21\0\x0a\x13\0\x1e\x90\x04\0\x01\0\x87\x40\x03\0\x02\x87"
            + _publish(b"a", b"\x05\x02\0\0\0\x097")
            + b"\xe0\x01\x8e",
        ],
        head: [bytes([place]) + message for place, message in enumerate(messages)],
        web: [
            bytes([(*bodies.VERBS, "login").index(verb)]) + json.dumps(body).encode()
            for verb, body in {
                "login": {"user": "reader", "password": "secret"},
                "history": {"start": span["start"], "end": span["end"], "channels": ["ph"], "points": 300},
                "label": span | {"alarms": [1]},
                "pause": {"channel": "ph", "seconds": 5},
                "accept": {"channel": "ph"},
                "alarms": {"last": 5},
                "rollback": {"bundle": "a", "force": True},
            }.items()
        ],
    }


PARSERS = (
    site,
    log,
    lines,
    bundle,
    members,
    backup,
    backup_records,
    node,
    modem,
    update,
    session,
    head,
    web,
    *radio_parsers.PARSERS,
)
