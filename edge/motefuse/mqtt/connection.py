"""Connections to a broker over sockets. They reconnect by themselves, and need no thread of their own."""

import hashlib
import logging
import secrets
import select
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress

from motefuse.errors import MotefuseError
from motefuse.mqtt import failures
from motefuse.mqtt.address import Address
from motefuse.mqtt.interface import ConnectionEvent, Disconnected, Will
from motefuse.mqtt.session import RefusedError, Session

MAX_MESSAGE_BYTES = 1 << 16
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 5.0
_CONNECT_SECONDS = 3.0
_GUEST_CONNECT_SECONDS, _GUEST_LONGEST_PAUSE_SECONDS = 15.0, 30.0
_READ_BYTES = 16_384  # a whole TLS record
# A broker drops messages for a subscriber that falls behind, so a burst is read whole, and shares one write
# to the disk. After this many reads, ticks and other connections get a turn.
_MOST_READS = 16
_NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)

_log = logging.getLogger(__name__)


class SocketConnection:
    """A `Connection`. It speaks MQTT 5 where the broker does, and otherwise MQTT 3.1.1."""

    def __init__(
        self,
        address: Address,
        identity: str,
        will: Will | None = None,
        max_message_bytes: int = MAX_MESSAGE_BYTES,
    ) -> None:
        self.socket: socket.socket | None = None
        self.failure = failures.NO_ANSWER
        self.has_mqtt5 = True
        self.oversized = 0
        self._address, self._will, self._max_message_bytes = address, will, max_message_bytes
        # With a lasting id, the broker ends a half-open connection now, and does not send its will later.
        self._client_id = "motefuse" + hashlib.sha256(identity.encode()).hexdigest()[:15]
        self._tls = address.tls_context()
        self._session: Session | None = None
        self._events: list[ConnectionEvent] = []
        self._was_up = self._is_gathering = False
        self._persists = False  # no failure is fatal any more, so each new one is logged
        self._retry_at = self._sent_at = self._heard_at = self._pinged_at = 0.0
        self._pause_seconds = _FIRST_PAUSE_SECONDS

    @property
    def up(self) -> bool:
        return self._session is not None and self._session.accepted

    @property
    def flushed(self) -> bool:
        return self._session is None or self._session.flushed

    @property
    def subscribed(self) -> bool:
        return self._session is not None and self._session.accepted and self._session.subscribed

    @property
    def busy(self) -> bool:
        return self._session is None or not self._session.accepted or self._session.has_backlog

    @property
    def wants_to_write(self) -> bool:
        return self._session is not None and bool(self._session.outgoing)

    def publish(self, topic: str, payload: bytes, retain: bool = True, expiry_seconds: int = 0) -> None:
        if self._session and self._session.accepted:
            self._session.publish(topic, payload, retain, expiry_seconds)
            if not self._is_gathering:
                self.write()

    @contextmanager
    def one_send(self) -> Iterator[None]:
        self._is_gathering = True
        try:
            yield
        finally:
            self._is_gathering = False
            self.write()

    def subscribe(self, filters: Sequence[str]) -> None:
        if self._session and self._session.accepted:
            self._session.subscribe(filters)

    def take_events(self) -> list[ConnectionEvent]:
        events, self._events = self._events, []
        return events

    def maintain(self) -> None:
        now = time.monotonic()
        if self._session is None:
            if now >= self._retry_at:
                self._connect()
        elif self._pinged_at > self._heard_at:
            # After a stall of this process, the answer may be waiting unread.
            if now - self._pinged_at > self._session.keepalive_seconds and not self._is_readable():
                self._lose(failures.NO_ANSWER)
        elif now - min(self._sent_at, self._heard_at) >= self._session.keepalive_seconds - 2:
            self._pinged_at = now
            self._session.ping()
            self.write()

    def explain_failure(self) -> str:
        advice = self._address.advice or self.failure.advice
        return f"Cannot connect to the broker at {self._address}: {self.failure.cause}. {advice}"

    def drop(self, reason: str) -> None:
        self._lose(failures.Failure(reason))

    def close(self) -> None:
        """If a message might not have reached the broker, this leaves the broker to send the will."""
        if self._session and self._session.accepted and self._session.flushed:
            self._session.disconnect()
            self.write()
        if self.socket:
            self.socket.close()
        self.socket = self._session = None

    def write(self) -> None:
        if self._session and self.socket and self._session.outgoing:
            try:
                del self._session.outgoing[: self.socket.send(self._session.outgoing)]
                self._sent_at = time.monotonic()
            except _NOT_READY:
                pass
            except OSError:
                # Messages may still be waiting. `read` takes them, and then finds the connection closed.
                self._session.outgoing.clear()

    def read(self) -> bool:
        """Returns whether more is likely to be waiting."""
        return all(self._read_once() for _ in range(_MOST_READS))

    def _read_once(self) -> bool:
        if (session := self._session) is None or self.socket is None:
            return False
        was_accepted, oversized = session.accepted, session.oversized
        try:
            if not (received := self.socket.recv(_READ_BYTES)):
                raise ConnectionResetError
            session.receive(received, self._events)
        except _NOT_READY:
            return False
        except RefusedError as error:
            self._take_refusal(error, session.accepted)
            return False
        except (OSError, ValueError):
            # Some older brokers answer an MQTT 5 client by closing the connection.
            if not (self._persists or session.accepted):
                self.has_mqtt5 = not self.has_mqtt5
            self._lose(failures.DROPPED if session.accepted else failures.CLOSED)
            return False
        self._heard_at = time.monotonic()
        if session.accepted and not was_accepted:
            if self._was_up:
                _log.info("Connected to %s again.", self._address)
            self._was_up = self._persists = True
            self._pause_seconds = _FIRST_PAUSE_SECONDS
        for _ in range(session.oversized - oversized):
            self._count_oversized()
        self.write()
        return len(received) == _READ_BYTES

    def _connect(self) -> None:
        self._start_session(lambda: _open_socket(self._address, self._tls, _CONNECT_SECONDS))

    def _start_session(self, opened: Callable[[], "socket.socket"]) -> None:
        address = self._address
        try:
            self.socket = opened()
        except OSError as error:
            self._lose(failures.of_error(error))
            return
        # A new session has nothing of the old one, so no old message can be retained in place of a newer one.
        login, will = (address.user, address.password), self._will() if self._will else None
        self._session = Session(self._client_id, login, will, self.has_mqtt5, self._max_message_bytes)
        self._pinged_at = time.monotonic()  # the CONNECT needs an answer, as a ping does
        self.write()

    def _take_refusal(self, error: RefusedError, accepted: bool) -> None:
        failure = failures.of_refusal(error, self._address)
        if error.code == failures.UNSUPPORTED_VERSION and self.has_mqtt5:
            self.has_mqtt5 = False
        elif not (self._persists or accepted):
            self._lose(failure)
            raise MotefuseError(self.explain_failure())
        self._lose(failure)

    def _is_readable(self) -> bool:
        return bool(self.socket and select.select([self.socket], [], [], 0)[0])

    def _count_oversized(self) -> None:
        self.oversized += 1
        if self.oversized.bit_count() == 1:
            _log.warning(
                "Ignored a message of over %d KB (%d so far).", self._max_message_bytes >> 10, self.oversized
            )

    def _lose(self, failure: failures.Failure) -> None:
        if self._persists and (self.up or failure != self.failure):
            _log.warning("No connection to %s (%s). Trying again.", self._address, failure.cause)
        if self.up:
            self._events.append(Disconnected())
        if self.socket:
            self.socket.close()
        self.socket, self._session, self.failure = None, None, failure
        self._retry_at = time.monotonic() + self._pause_seconds
        self._pause_seconds = min(2 * self._pause_seconds, _LONGEST_PAUSE_SECONDS)


class GuestConnection(SocketConnection):
    """A connection to a broker that its user can do without, such as a LoRaWAN network server's.

    Its socket is opened in another thread, and no refusal is fatal. It asks only for what The Things Stack
    offers, which is MQTT 3.1.1 at QoS 0.
    """

    def __init__(self, address: Address, max_message_bytes: int) -> None:
        # It has no will, so it needs no lasting id, which a head at another site might share.
        super().__init__(address, secrets.token_hex(), None, max_message_bytes)
        self.failure, self.has_mqtt5, self._persists = failures.NOT_YET, False, True
        self._opening: Future[socket.socket] | None = None
        self._rest_seconds = _FIRST_PAUSE_SECONDS

    def publish(self, topic: str, payload: bytes, retain: bool = False, expiry_seconds: int = 0) -> None:
        if self._session and self._session.accepted:
            self._session.publish_once(topic, payload)
            self.write()

    def close(self) -> None:
        super().close()
        if opening := self._opening:
            self._opening = None
            opening.add_done_callback(lambda done: None if done.exception() else done.result().close())

    def _connect(self) -> None:
        if self._opening is None:
            self._opening = Future()
            # A name lookup has no timeout, and must not hold up the end of the process.
            threading.Thread(target=self._open, args=[self._opening], daemon=True).start()
        elif self._opening.done():
            opening, self._opening = self._opening, None
            self._start_session(opening.result)

    def _open(self, opening: "Future[socket.socket]") -> None:
        try:
            opening.set_result(_open_socket(self._address, self._tls, _GUEST_CONNECT_SECONDS))
        except OSError as error:
            opening.set_exception(error)

    def _lose(self, failure: failures.Failure) -> None:
        """Being accepted does not end the growth of the pauses, as a broker may then refuse a topic."""
        if self.subscribed:
            self._rest_seconds = _FIRST_PAUSE_SECONDS
        elif failure == failures.DROPPED:
            failure = failures.DROPPED_ON_SUBSCRIBING
        self._pause_seconds = self._rest_seconds
        self._rest_seconds = min(2 * self._rest_seconds, _GUEST_LONGEST_PAUSE_SECONDS)
        super()._lose(failure)


def _open_socket(address: Address, tls: ssl.SSLContext | None, seconds: float) -> socket.socket:
    opened = socket.create_connection((address.host, address.port), seconds)
    try:
        # Without this, an alarm could wait for the acknowledgement of the message before it.
        opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            opened = tls.wrap_socket(opened, server_hostname=address.host)
        opened.setblocking(False)
    except OSError:
        opened.close()
        raise
    return opened


class SocketBroker:
    """A `Broker` at an address."""

    def __init__(self, address: Address, max_message_bytes: int = MAX_MESSAGE_BYTES) -> None:
        self._address, self._max_message_bytes = address, max_message_bytes
        self._connections: list[SocketConnection] = []
        self._interruptions, self._interrupter = socket.socketpair()
        self._interrupter.setblocking(False)

    def __str__(self) -> str:
        return str(self._address)

    def connect(self, identity: str, will: Will | None = None) -> SocketConnection:
        self._connections.append(SocketConnection(self._address, identity, will, self._max_message_bytes))
        return self._connections[-1]

    def connect_as_guest(self, address: Address) -> SocketConnection:
        self._connections.append(GuestConnection(address, self._max_message_bytes))
        return self._connections[-1]

    def exchange(self, seconds: float) -> bool:
        by_socket = {one.socket: one for one in self._connections if one.socket}
        writers = [key for key, one in by_socket.items() if one.wants_to_write]
        readable, writable, _ = select.select([self._interruptions, *by_socket], writers, [], seconds)
        for key in writable:
            by_socket[key].write()
        more = False
        for key in readable:
            if key is self._interruptions:
                key.recv(4096)
            else:
                more |= by_socket[key].read()
        return more

    def interrupt(self) -> None:
        with suppress(OSError):
            self._interrupter.send(b"\0")

    def close(self) -> None:
        for connection in self._connections:
            connection.close()
        self._interruptions.close()
        self._interrupter.close()
