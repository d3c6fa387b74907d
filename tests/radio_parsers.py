"""The parsers of reports and of LoRaWAN's messages, for `parsers`.

Each starts from a new head or node, so that an input fails by itself. Each returns that head or node.
"""

import struct
import zlib
from functools import cache

import msgspec

from hand_network import hand_network
from lorawan.link_bench import Bench, radio_network
from motefuse.bundle import Bundle
from motefuse.limits_bundle import limits_bundle
from motefuse.lorawan.packets import encode_downlink
from motefuse.lorawan.rules_transfer import encode_transfer
from motefuse.mqtt import topics
from motefuse.rules import node_rules
from motefuse.site.lorawan import Lorawan, Modem
from motefuse.site.schema import Channel, Node, Site
from motefuse.site.sources import LorawanSensor
from motefuse_deploy.rehearsal.fake_network_server import FakeNetworkServer
from motefuse_node import frame
from motefuse_node.flash_files import RULES
from motefuse_node.lorawan import rules_receiver
from motefuse_node.lorawan.packets import DOWNLINK_PORT
from motefuse_node.lorawan.rules_progress import LAST, checksum
from motefuse_node.lorawan.status import pack_status
from motefuse_node.rule.fields import pad_rule
from simulation.broker import VirtualClock
from simulation.head import VirtualHead

WIFI, RADIO = Bundle.of(hand_network()), Bundle.of(radio_network("evidence"))
RADIO_RULE_ID = node_rules(RADIO.network.site, RADIO.network.rules)["n"].id
NEW_RULES = node_rules(RADIO.network.site, radio_network("evidence", high=200).rules)["n"]
_MOST_PARTS, _MOST_PACKET_BYTES, _LAST_PORT = 12, 222, 223
_NODE_EUI, _SENSOR_EUI = "a" * 16, "b" * 16


def report(content):
    """A node's reports, each after its length. The head must go on deciding, and showing its values."""
    head = VirtualHead(WIFI)
    for part in _parts(content):
        head.send(topics.report("main", "tank"), part)
        head.tick()
    head.ask("status")
    head.close()
    return head


def uplink(content):
    """A LoRaWAN network server's message to the head. The first byte picks the server and the device."""
    bundle, topic, _ = _uplink_ways()[sum(content[:1]) % len(_uplink_ways())]
    head = VirtualHead(bundle)
    head.send(topic, content[1:])
    head.tick()
    head.close()
    return head


def packets(content):
    """A LoRaWAN node's reports, statuses and progress, each after its length and its port."""
    head, server = VirtualHead(RADIO), FakeNetworkServer(RADIO.network.site.lorawan)
    for part in filter(None, _parts(content)):
        port, payload = min(part[0], _LAST_PORT), part[1:][:_MOST_PACKET_BYTES]
        head.send(*server.uplink("0" * 16, port, payload, 7, head.clock.time())[:2])
        head.tick()
    head.ask("status")
    head.close()
    return head


def downlink(content):
    """Downlinks to a LoRaWAN node, each after its length. It must go on reporting an event."""
    bench = Bench(RADIO.network)
    for part in _parts(content):
        bench.node.on_downlink(DOWNLINK_PORT, part, -100)
        bench.run(1, a=20.0)
    return bench


def pieces(content):
    """What pieces of rules add up to, as no fuzzer gets past their checksums.

    The first byte says whether the rest is a whole transfer, its header and steps, or the rules themselves.
    """
    bench, rest = Bench(RADIO.network), content[1:]
    old = bench.files[RULES]
    if (kind := sum(content[:1]) % 3) == 1:
        rest = rest[:6] + zlib.compress(rest[6:], 1, -rules_receiver.WINDOW_BITS)
    elif kind == 2:
        rest = encode_transfer(b"", rest)
    for one in _downlinks_of(rest, old):
        bench.node.on_downlink(DOWNLINK_PORT, one, -100)
    bench.run(3, a=20.0)
    bench.sleep_deeply()
    bench.run(1)
    return bench


@cache
def seeds():
    """Valid inputs, by parser."""
    old, new = Bench(RADIO.network).files[RULES], msgspec.json.encode(NEW_RULES)
    transfer = encode_transfer(old, new)
    receipt = encode_downlink([(RADIO_RULE_ID, 1, 1)], (0, 500, 9000), False)
    return {
        report: [_joined(_wifi_reports())],
        uplink: [bytes([place]) + way[2] for place, way in enumerate(_uplink_ways())],
        packets: [_joined(_radio_packets())],
        downlink: [_joined([receipt, *_downlinks_of(transfer, old)])],
        pieces: [
            b"\0" + transfer,
            b"\1" + transfer[:6] + zlib.decompress(transfer[6:], -rules_receiver.WINDOW_BITS),
            b"\2" + new,
        ],
    }


def _parts(content):
    parts = []
    while content and len(parts) < _MOST_PARTS:
        parts.append(content[1 : 1 + content[0]])
        content = content[1 + content[0] :]
    return parts


def _joined(parts):
    return b"".join(bytes([len(part)]) + part for part in parts)


def _wifi_reports():
    """A report with readings, one after a gap, one with an earlier change, and one of an earlier boot."""
    rules = node_rules(WIFI.network.site, WIFI.network.rules)["tank"]
    rule, whole = pad_rule(rules.channels[0].rule), frame.COMPLETE | frame.WANTS_RECEIPT
    readings = frame.encode_readings([(rule, 0.1, 7.5), (rule, 0.1, 1e9)], waited_seconds=1)
    return [
        frame.encode(0, (rules.id, 5, 0, 1), frame.COMPLETE, b"\x11", (), readings),
        frame.encode(0, (rules.id, 5, 3, 9), 0, b"\x11"),
        frame.encode(0, (rules.id, 5, 3, 10), whole, b"\x11", [(4, b"\x13"), (6, b"\x11")]),
        frame.encode(frame.LATE, (rules.id, 4, 8, 90), whole, b"\x11", [(80, b"\x19")]),
    ]


def _radio_packets():
    """What a real node sends around an event when no packet arrives, and then a status with every part."""
    bench = Bench(RADIO.network, loss=1.0)
    bench.run(7)
    bench.run(2, a=20.0)
    bench.run(2, a=0.0)
    status = {"rules": RADIO_RULE_ID, "firmware": "0.2.0", "ran_until": [0, 9], "battery_volts": 3.6}
    status |= {"signal_dbm": -99, "free_bytes": 9000, "refused": "no", "crash": "oh", "faults": {"b": "EIO"}}
    progress = bench.node.rules_progress()
    sent = [bytes([port]) + payload for _, port, payload in bench.packets]
    return [*sent[-8:], b"\2\3" + progress + pack_status(status, 100), b"\4" + progress + b"abcd"]


def _downlinks_of(transfer, old, size=100):
    tag = rules_receiver.tag_of(transfer, checksum(old))
    for start in range(0, min(len(transfer), rules_receiver.MOST_TRANSFER_BYTES), size):
        offset = start | LAST if start + size >= len(transfer) else start
        header = struct.pack(rules_receiver.PIECE_HEADER, tag, offset)
        yield encode_downlink([], None, True) + header + transfer[start : start + size]


@cache
def _uplink_ways():
    """A bundle, a topic and an uplink, for a node and for a sensor at each kind of network server."""
    channels = {
        "ph": Channel(node="tank", alarm_above=9),
        "air": Channel(source=LorawanSensor(_SENSOR_EUI, "a.b"), alarm_above=9),
    }
    nodes, ways = {"tank": Node(lorawan=Modem(dev_eui=_NODE_EUI, tx=0, rx=1))}, []
    for server in ("chirpstack", "things_stack"):
        network = Lorawan(server=server, application="app", region="EU868")
        bundle = limits_bundle(Site(period_seconds=60, channels=channels, nodes=nodes, lorawan=network))
        rule_id = node_rules(bundle.network.site, bundle.network.rules)["tank"].id
        past_limit = rule_id.to_bytes(3, "little") + b"\1\0\0\2\1\x09"
        for dev_eui in (_NODE_EUI, _SENSOR_EUI):
            heard = FakeNetworkServer(network).uplink(
                dev_eui, 64, past_limit, 9, VirtualClock().time(), {"a": {"b": 10}}
            )
            ways.append((bundle, heard.topic, heard.message))
    return ways


PARSERS = (report, uplink, packets, downlink, pieces)
