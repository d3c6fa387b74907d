"""A relay to mosquitto that behaves as other brokers do: it lacks MQTT 5, or refuses a subscription."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from select import select

from motefuse_deploy.local.mosquitto import HOST, Broker
from motefuse_node.mqtt.packets import CONNACK, SUBACK, Reader, packet

REFUSE_VERSION = packet(CONNACK << 4, b"\0\x01")


def _refuse(filters, refused):
    """The places of the refused filters in the payload of a SUBSCRIBE."""
    found = []
    while filters:
        end = 2 + int.from_bytes(filters[:2])
        found.append(filters[2:end] in refused)
        filters = filters[end + 1 :]
    return found


@contextmanager
def relay(broker, answer_to_mqtt5=None, refused=()):
    """With `answer_to_mqtt5`, an MQTT 5 client is sent those bytes and cut off. `refused` needs MQTT 5."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            client, asked, answers, refusals = self.request, Reader(1 << 20), Reader(1 << 20), {}
            with suppress(OSError), socket.create_connection((HOST, broker.port)) as upstream:
                while content := (ready := select([client, upstream], [], [])[0][0]).recv(1 << 16):
                    if ready is client:
                        asked.feed(content)
                        for kind, body in iter(asked.take, None):
                            if kind == 1 and body[6] == 5 and answer_to_mqtt5 is not None:
                                client.sendall(answer_to_mqtt5)
                                return
                            if kind == 8 and refused:
                                refusals[body[:2]] = _refuse(body[3:], refused)
                        upstream.sendall(content)
                        continue
                    answers.feed(content)
                    for kind, body in iter(answers.take, None):
                        if kind == SUBACK and refused:
                            body = body[:3] + bytes(0x87 if no else 0 for no in refusals.pop(body[:2]))
                        client.sendall(packet(0x31 if kind == 16 else kind << 4, body))

    with socketserver.ThreadingTCPServer((HOST, 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield Broker(server.server_address[1], broker.pid)
        finally:
            server.shutdown()
