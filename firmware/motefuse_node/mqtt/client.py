"""An MQTT 3.1.1 client that never blocks for longer than its caller allows.

There is one deadline: while the broker owes a reply of any kind, it must send one within
REPLY_TIMEOUT_MS. A missed deadline, a refusal, a socket error and a closed socket all end the same way:
what was unsent is forgotten, and the client connects again after a growing, jittered pause.
"""

import errno
import os
import select
import socket

from motefuse_node.config import OFFLINE, STATUS
from motefuse_node.mqtt import packets
from motefuse_node.mqtt.problems import NO_ANSWER, LinkError, describe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from motefuse_node.config import Config
    from motefuse_node.loop import Clock

REPLY_TIMEOUT_MS = 10_000
MAX_UNANSWERED = 32  # bounds the memory that a frozen broker can take up
FIRST_PAUSE_MS = 250
LONGEST_PAUSE_MS = 30_000
_ROUTE_PAUSE_MS = 20
_LEAVE_MS = 100  # the longest wait for the broker to hang up, before the radio may go off
_READ_BYTES = 512
_WRITE_BYTES = 1024  # within one TLS record, so that a write takes all of it or nothing
# On a Pico W, what a closed connection has not delivered stays in lwIP's 8 KB for up to this long. A write
# that finds no room there blocks, even on a non-blocking socket, for longer than the watchdog allows.
_LINGER_MS = 11_000
_MOST_LINGERING_BYTES = 2048
_LAST_PACKET_ID = 0xFFFF
_BAD_LOGIN = (b"\x04", b"\x05")  # in a CONNACK: a wrong user or password, and not authorised
_NOT_YET = (errno.EAGAIN, errno.EINPROGRESS)


class Client:
    def __init__(
        self,
        config: "Config",
        clock: "Clock",
        route: "Callable[[int], tuple[Any, ...] | None]",
        secure: "Callable[[Any], Any] | None" = None,
        log: "Callable[[str], None]" = print,
    ) -> None:
        """`route` gives the broker's entry from `getaddrinfo`, or None for not yet. `secure` adds TLS."""
        self.on_connect: Callable[[], None] = lambda: None
        self.on_message: Callable[[bytes, bytes, bool], None] = lambda topic, payload, retained: None
        self.on_no_room: Callable[[], None] = lambda: None  # a message was skipped for lack of memory
        self.on_handshake: Callable[[bool], None] = lambda begins: None  # True as a TLS handshake begins
        self._route, self._secure = route, secure
        self._failures = 0
        self._shaking_hands = False
        self._stream: Any = None
        self.connected = False
        self.problem: str | None = None  # the last failure, until there is a connection again
        self.unanswered = 0
        self._config = config
        self._clock = clock
        self._log = log
        self._socket: socket.socket | None = None
        self._poller = select.poll()
        self._reader = packets.Reader(config.max_packet_bytes, in_pieces=True)
        self._unsent: list[memoryview] = []
        self._writing = b""  # TLS needs a write that was blocked to be tried again with the same bytes
        self._written_bytes = 0  # since the broker last owed no reply
        self._packet_id = self._optional_id = 0
        self._pause_ms = 0
        self._next_pause_ms = FIRST_PAUSE_MS
        self._waiting_since = self._last_sent = clock.ticks_ms()  # for a reply, or for a pause to end

    @property
    def idle(self) -> bool:
        """Whether the broker has acknowledged everything."""
        return self.connected and not self.unanswered

    def disconnect(self) -> None:
        """Leave without the last will. If the node never returns, the head notices its missing heartbeat."""
        try:
            if self.idle:
                self._stream.write(packets.DISCONNECT)
                self._poller.modify(self._stream, select.POLLIN)
                self._poller.poll(_LEAVE_MS)
        except OSError:
            pass  # the will is sent after all, and the next connection replaces it
        self._drop()
        self._pause_ms, self._next_pause_ms, self._failures = 0, FIRST_PAUSE_MS, 0

    def publish(self, topic: bytes, payload: bytes, retain: bool = False, tail: bytes = b"") -> bool:
        """Queue a message for `serve` to send at QoS 1. Returns False if it cannot be taken now.

        `tail` is the end of the payload. It is not copied, so it may be large, and must not change.
        """
        if not self.connected or self.unanswered >= MAX_UNANSWERED:
            return False
        self._request(packets.publish(self._new_packet_id(), topic, payload, retain, len(tail)))
        if tail:
            self._unsent.append(memoryview(tail))
        return True

    def subscribe(self, topic: bytes, is_optional: bool = False) -> None:
        """Call this from `on_connect`, as a subscription ends with its connection.

        One of them may be optional, and the connection goes on if the broker refuses that one.
        """
        self._request(packets.subscribe(self._new_packet_id(), topic))
        if is_optional:
            self._optional_id = self._packet_id

    def serve(self, timeout_ms: int) -> None:
        """Connect, send and receive, waiting at most this long. Call it at least once a second."""
        try:
            if self._socket is not None:
                self._exchange(timeout_ms)
            elif (left_ms := self._pause_ms - self._elapsed_ms(self._waiting_since)) > 0:
                self._clock.sleep_ms(min(timeout_ms, left_ms))
            elif broker := self._route(self._failures):
                self._open(broker)
            else:
                self._clock.sleep_ms(min(timeout_ms, _ROUTE_PAUSE_MS))
        except (LinkError, OSError, ValueError, MemoryError) as error:
            self._fail(error)

    def _open(self, broker: "tuple[Any, ...]") -> None:
        config = self._config
        self._set_shaking_hands(bool(self._secure))
        self._socket = plain = socket.socket(broker[0], socket.SOCK_STREAM)
        plain.setblocking(False)
        try:
            plain.connect(broker[-1])
        except OSError as error:
            if error.errno not in _NOT_YET:
                raise
        self._stream = self._secure(plain) if self._secure else plain.makefile("rwb", 0)
        self._poller.register(self._stream, select.POLLIN)
        # With the same id as before, the broker ends a half-open connection now. Otherwise it would
        # send that connection's will later, while the node is online.
        client_id = f"motefuse.{config.cluster}.{config.node}"
        will = (config.topic(STATUS), OFFLINE)
        self._request(
            packets.connect(client_id, config.keepalive_seconds, will, config.user, config.password)
        )

    def _set_shaking_hands(self, shaking: bool) -> None:
        if shaking != self._shaking_hands:
            self._shaking_hands = shaking
            self.on_handshake(shaking)

    def _fail(self, cause: Exception) -> None:
        was_connected, lingering = self.connected, self._written_bytes > _MOST_LINGERING_BYTES
        self._drop()
        self.problem = describe(cause, was_connected)
        self._log(self.problem)
        self._failures += 1
        # Jitter keeps a site's nodes from all returning at once.
        self._pause_ms = self._next_pause_ms * (256 + os.urandom(1)[0]) >> 9
        if lingering:
            self._pause_ms = max(self._pause_ms, _LINGER_MS)
        self._next_pause_ms = min(2 * self._next_pause_ms, LONGEST_PAUSE_MS)

    def _drop(self) -> None:
        # A TLS stream whose handshake failed no longer closes its socket.
        for closable in self._stream, self._socket:
            try:
                if closable:
                    closable.close()
            except OSError:
                pass  # an ESP32 can report the connection's failure once more
        self._socket = self._stream = None
        self._set_shaking_hands(False)
        self._poller = select.poll()
        self._reader = packets.Reader(self._config.max_packet_bytes, in_pieces=True)
        self._unsent, self._writing, self._written_bytes = [], b"", 0
        self.connected = False
        self.unanswered = 0
        self._waiting_since = self._clock.ticks_ms()

    def _exchange(self, timeout_ms: int) -> None:
        keepalive_ms = self._config.keepalive_seconds * 1000
        if not self.unanswered and 0 < keepalive_ms <= self._elapsed_ms(self._last_sent):
            self._request(packets.PING)
        self._writing = self._writing or self._take_unsent()
        self._poller.modify(self._stream, select.POLLIN | (select.POLLOUT if self._writing else 0))
        events = 0
        for ready in self._poller.poll(timeout_ms):
            events = ready[1]
        if events & select.POLLOUT and (sent := self._stream.write(self._writing)):
            self._writing, self._last_sent = self._writing[sent:], self._clock.ticks_ms()
            self._written_bytes += sent
        if events & ~select.POLLOUT:  # an error also shows itself when read
            self._receive()
        elif self.unanswered and self._elapsed_ms(self._waiting_since) > REPLY_TIMEOUT_MS:
            raise LinkError(NO_ANSWER)

    def _take_unsent(self) -> bytes:
        taken = b""
        while self._unsent and (room := _WRITE_BYTES - len(taken)):
            first = self._unsent.pop(0)
            taken += bytes(first[:room])
            if len(first) > room:
                self._unsent.insert(0, first[room:])
        return taken

    def _receive(self) -> None:
        if (received := self._stream.read(_READ_BYTES)) is None:
            return  # part of a TLS record, or of its handshake
        if not received:
            raise LinkError("The broker closed the connection.")
        self._reader.feed(received)
        while packet := self._reader.take():
            kind, body = packet
            if kind in (packets.PUBLISH, packets.RETAINED):
                topic, payload = packets.message_of(body)
                self.on_message(topic, payload, kind == packets.RETAINED)
            elif kind == packets.OVERSIZED:
                self._log(f"skipped a message of over {self._config.max_packet_bytes} bytes")
            elif kind == packets.NO_ROOM:
                self.on_no_room()
            else:
                self._take_reply(kind, body)

    def _take_reply(self, kind: int, body: bytes) -> None:
        is_reply = kind in (packets.CONNACK, packets.PUBACK, packets.SUBACK, packets.PINGRESP)
        if not (is_reply and self.unanswered):
            raise LinkError("The broker sent a packet that was not asked for.")
        self.unanswered -= 1
        if not self.unanswered:
            self._written_bytes = 0
        self._waiting_since = self._clock.ticks_ms()
        if kind == packets.CONNACK:
            if body[1:] in _BAD_LOGIN:
                raise LinkError("The broker refused the user or password.")
            if body[1:] != b"\x00":
                raise LinkError("The broker refused the connection.")
            self.connected, self.problem = True, None
            self._set_shaking_hands(False)
            self.on_connect()
        elif kind == packets.SUBACK:
            if body[2:] == b"\x80" and int.from_bytes(body[:2], "big") != self._optional_id:
                raise LinkError("The broker refused a subscription. Check its access list.")
            self._next_pause_ms, self._failures = FIRST_PAUSE_MS, 0

    def _request(self, packet: bytes) -> None:
        if not self.unanswered:
            self._waiting_since = self._clock.ticks_ms()
        self.unanswered += 1
        self._unsent.append(memoryview(packet))

    def _new_packet_id(self) -> int:
        self._packet_id = self._packet_id % _LAST_PACKET_ID + 1
        return self._packet_id

    def _elapsed_ms(self, since: int) -> int:
        return self._clock.ticks_diff(self._clock.ticks_ms(), since)
