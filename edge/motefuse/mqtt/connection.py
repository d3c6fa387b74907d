"""Connections to the broker that mend themselves, served from the daemon's one thread."""

import hashlib
import logging
import select
import socket
import ssl
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, cast

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.properties import VariableByteIntegers
from paho.mqtt.reasoncodes import ReasonCode

from motefuse.errors import MotefuseError
from motefuse.mqtt.address import Address
from motefuse_node import mqtt_packets

MOST_MESSAGE_BYTES = 1 << 16
KEEPALIVE_SECONDS = 10  # the broker sends a frozen head's wills after 1.5 of these
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 5.0
_CONNECT_SECONDS = 3.0
_READ_BYTES = 16_384  # a whole TLS record; after each read, ticks and other links get a turn
_FILTERS_A_PACKET = 96
_MOST_IN_FLIGHT = 20  # what mosquitto takes
_NOT_AUTHORIZED = b"\x87"  # MQTT 5's reason in an acknowledgement
_NO_PROPERTIES, _ONLY_EXPIRY = b"\0", b"\5\2"  # their length, and then the kind of each
_NO_ANSWER = "it closed the connection or did not answer"
# By a word in a connection's fault.
_ADVICE = {
    "mismatch": "Its certificate is for other names. Use one of those, or provision again with this --host.",
    "certificate": (
        "Its certificate is not trusted. Give its authority with --ca, such as provision's ca.pem."
    ),
    "refused": "No broker is listening there. Start it, and check the port. mosquitto 2 listens on loopback "
    "only, unless its configuration has a `listener` line.",
    "closed": "What is there does not speak MQTT in this way. A TLS port needs mqtts://.",
    "": "No broker answers there. Check the host's name, any firewall, and mqtt:// against mqtts://.",
}

_log = logging.getLogger(__name__)


class _Client(mqtt.Client):
    """Connects, subscribes and pings. Messages go round it, in the firmware's packets.

    paho would hold one of any size, and takes longer over each than all the rest of the head does.
    """

    _handed = b""

    def take(self, packet: bytes) -> None:
        self._handed = packet
        self.loop_read()

    def new_packet_id(self) -> int:
        return self._mid_generate()

    def send(self, messages: bytes) -> None:
        self._packet_queue(mqtt.PUBLISH, messages, mid=0, qos=1)

    def _sock_recv(self, bufsize: int) -> bytes:
        taken, self._handed = self._handed[:bufsize], self._handed[bufsize:]
        if not taken:
            raise BlockingIOError
        return taken


class Link:
    """Publishes at QoS 1, and nothing while it is down: `on_up` says the present state again."""

    def __init__(
        self,
        address: Address,
        identity: str,
        *,
        on_up: Callable[[], None],
        on_down: Callable[[], None] = lambda: None,
        on_message: Callable[[str, bytes, bool], None] = lambda topic, payload, retained: None,
        will: Callable[[], tuple[str, bytes]] | None = None,
        mqtt5: bool = False,
        most_bytes: int = MOST_MESSAGE_BYTES,
    ) -> None:
        """MQTT 5 can make a message expire, and says when the broker forbids a topic."""
        self.on_forbidden: Callable[[str], None] = self._stop_for_forbidden
        self._topics: dict[int, str] = {}  # of the messages that await their acknowledgement
        self._backlog: deque[tuple[str, bytes, bool]] = deque()
        self._filters: dict[int, Sequence[str]] = {}  # of the subscriptions that do
        self.up = False
        self.oversized, self._most_bytes = 0, most_bytes
        self.fault = "it did not answer"
        self._address = address
        # A lasting id makes the broker end a half-open connection now, and not send its will later.
        self._client_id = "motefuse" + hashlib.sha256(identity.encode()).hexdigest()[:15]
        self._on_up, self._on_down, self._on_message, self._will = on_up, on_down, on_message, will
        self._trust = address.trust()
        self._protocol = mqtt.MQTTv5 if mqtt5 else mqtt.MQTTv311
        self._client: _Client | None = None
        self._reader = mqtt_packets.Reader(self._most_bytes)
        self._was_up = False
        self._retry_at = 0.0
        self._pause_seconds = _FIRST_PAUSE_SECONDS

    @property
    def flushed(self) -> bool:
        """Whether there is nothing left that the broker could still acknowledge."""
        return not (self._topics or self._backlog)

    @property
    def is_subscribed(self) -> bool:
        return self.up and not self._filters

    @property
    def is_pressed(self) -> bool:
        """Whether it is connecting, or has messages that wait for the acknowledgement of others."""
        return not self.up or bool(self._backlog)

    def publish(self, topic: str, payload: bytes, retain: bool = True, expiry_seconds: int = 0) -> None:
        if self._protocol == mqtt.MQTTv5:
            properties = _ONLY_EXPIRY + expiry_seconds.to_bytes(4) if expiry_seconds else _NO_PROPERTIES
            payload = properties + payload
        if self.up:
            self._backlog.append((topic, payload, retain))
            self._hand_over()

    def subscribe(self, filters: Sequence[str]) -> None:
        """At QoS 0: a clean session gets nothing again at QoS 1 either, and would pay to acknowledge."""
        if self._client:
            for start in range(0, len(filters), _FILTERS_A_PACKET):
                some = filters[start : start + _FILTERS_A_PACKET]
                self._filters[self._client.subscribe([(topic, 0) for topic in some])[1] or 0] = some

    def require_by(self, deadline: float) -> None:
        if not self.up and time.monotonic() > deadline:
            advice = next(advice for word, advice in _ADVICE.items() if word in self.fault.lower())
            raise MotefuseError(
                f"Cannot connect to the broker at {self._address}: {self.fault.rstrip('.')}. {advice}"
            )

    def tend(self) -> None:
        """Keep the connection alive, or try for a new one if it is time."""
        if self._client:
            self._client.loop_misc()
        elif time.monotonic() >= self._retry_at:
            self._connect()

    def close(self) -> None:
        """The broker still sends the will if what was published might not have reached it."""
        client, connection = self._client, self.connection()
        if client and connection:
            client.on_disconnect = None
            if self.up and self.flushed:
                client.disconnect()
            connection.close()
        self._client, self.up = None, False

    def drop(self, fault: str) -> None:
        if connection := self.connection():
            connection.close()
        self._lost(fault)

    def connection(self) -> socket.socket | None:
        return cast("socket.socket | None", self._client.socket()) if self._client else None

    def wants_to_write(self) -> bool:
        return self._client is not None and self._client.want_write()

    def write(self) -> None:
        if self._client:
            self._client.loop_write()

    def read(self, connection: socket.socket) -> bool:
        """Returns whether more is likely to be waiting."""
        try:
            if not (received := connection.recv(_READ_BYTES)):
                raise ConnectionResetError
            self._reader.feed(received)
            whole = list(iter(self._reader.take, None))
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            return False
        except (OSError, ValueError):
            self.drop(_NO_ANSWER)
            return False
        for kind, body in whole:
            if kind in (mqtt_packets.PUBLISH, mqtt_packets.RETAINED):
                topic, payload = mqtt_packets.message_of(body)
                if self._protocol == mqtt.MQTTv5:
                    payload = payload[sum(VariableByteIntegers.decode(payload)) :]  # type: ignore[no-untyped-call]
                self._on_message(topic.decode(errors="replace"), payload, kind == mqtt_packets.RETAINED)
            elif kind == mqtt_packets.PUBACK:
                acknowledged = self._topics.pop(int.from_bytes(body[:2]), "")
                if body[2:3] == _NOT_AUTHORIZED:
                    self.on_forbidden(f"publish to {acknowledged}")
            elif kind == mqtt_packets.OVERSIZED:
                self.oversized += 1
                if self.oversized.bit_count() == 1:
                    _log.warning(
                        "Ignored a message of over %d KB (%d so far).", self._most_bytes >> 10, self.oversized
                    )
            elif self._client:
                self._client.take(mqtt_packets.packet(kind << 4, body))
        self._hand_over()
        return len(received) == _READ_BYTES

    def _hand_over(self) -> None:
        messages = []
        while self._client and self._backlog and len(self._topics) < _MOST_IN_FLIGHT:
            topic, payload, retain = self._backlog.popleft()
            self._topics[packet_id := self._client.new_packet_id()] = topic
            messages.append(mqtt_packets.publish(packet_id, topic.encode(), payload, retain))
        if self._client and messages:
            self._client.send(b"".join(messages))

    def _connect(self) -> None:
        # Nothing that was unsent may follow onto the new connection, to be retained in place of newer news.
        client = _Client(
            CallbackAPIVersion.VERSION2, self._client_id, protocol=self._protocol, reconnect_on_failure=False
        )
        client.connect_timeout = _CONNECT_SECONDS
        client.on_socket_open = _send_at_once
        client.on_connect = self._connected
        client.on_disconnect = lambda *_: self._lost(_NO_ANSWER)
        client.on_subscribe = self._subscribed
        if self._address.user:
            client.username_pw_set(self._address.user, self._address.password)
        if self._trust:
            client.tls_set_context(self._trust)
        if self._will:
            client.will_set(*self._will(), qos=1, retain=True)
        self._client, self._reader = client, mqtt_packets.Reader(self._most_bytes)
        try:
            client.connect(self._address.host, self._address.port, KEEPALIVE_SECONDS)
        except OSError as error:
            self._lost(error.strerror or str(error))

    def _connected(
        self, client: mqtt.Client, _: Any, flags: Any, reason: ReasonCode, properties: Any
    ) -> None:
        if not reason.is_failure:
            if self._was_up:
                _log.info("Connected to %s again.", self._address)
            self.up = self._was_up = True
            self._pause_seconds = _FIRST_PAUSE_SECONDS
            self._on_up()
        elif not self._was_up:
            raise MotefuseError(self._address.refusal(str(reason)))
        else:
            self._lost(f"it refused this user: {reason}")

    def _subscribed(
        self, client: mqtt.Client, _: Any, mid: int, reasons: list[ReasonCode], properties: Any
    ) -> None:
        for topic, reason in zip(self._filters.pop(mid, ()), reasons, strict=False):
            if reason.is_failure:
                self.on_forbidden(f"read {topic}")

    def _stop_for_forbidden(self, action: str) -> None:
        raise MotefuseError(
            f"The broker at {self._address} forbids this user to {action}. Use another user, or allow that "
            "in the broker's access list."
        )

    def _lost(self, fault: str) -> None:
        if self._client is None:
            return
        if self._was_up and (self.up or fault != self.fault):
            _log.warning("No connection to %s (%s). Trying again.", self._address, fault)
        was_up, self.up, self.fault = self.up, False, fault
        self._client = None
        self._topics.clear()
        self._backlog.clear()
        self._filters.clear()
        self._retry_at = time.monotonic() + self._pause_seconds
        self._pause_seconds = min(2 * self._pause_seconds, _LONGEST_PAUSE_SECONDS)
        if was_up:
            self._on_down()


def exchange(links: Sequence[Link], seconds: float, wake: socket.socket | None = None) -> bool:
    """Read and write what the sockets allow, waiting at most this long, or until `wake` is readable.

    Returns whether more is likely to be waiting.
    """
    by_socket = {connection: link for link in links if (connection := link.connection())}
    writers = [connection for connection, link in by_socket.items() if link.wants_to_write()]
    readable, writable, _ = select.select(
        [wake, *by_socket] if wake else list(by_socket), writers, [], seconds
    )
    for connection in writable:
        by_socket[connection].write()
    more = False
    for connection in readable:
        if connection is wake:
            connection.recv(4096)
        elif connection is by_socket[connection].connection():
            more |= by_socket[connection].read(connection)
    return more


def _send_at_once(client: mqtt.Client, _: Any, connection: Any) -> None:
    """Otherwise an alarm could wait for the acknowledgement of the message before it."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
