"""One MQTT 5 or 3.1.1 session as bytes in and bytes out, with no I/O.

It frames packets with the firmware's code, and takes MQTT 5's properties and reason codes from paho. paho's
own client is not used, because it takes several times longer over a message than the rest of the head does.
"""

from collections import deque
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from paho.mqtt.client import convert_connack_rc_to_reason_code
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties, VariableByteIntegers
from paho.mqtt.reasoncodes import ReasonCode

from motefuse.mqtt.interface import Connected, ConnectionEvent, Forbidden, Message
from motefuse_node.mqtt import packets

KEEPALIVE_SECONDS = 10  # the broker sends a frozen client's will after 1.5 of these
_FILTERS_PER_PACKET = 8  # the most that AWS IoT takes; the packets are sent without waiting for answers
_MOST_IN_FLIGHT = 20  # unacknowledged messages; mosquitto takes this many, and MQTT 5 can ask for fewer
_FIRST_FAILURE_CODE = 0x80
NO_RETAIN, NO_QOS_1 = 0x9A, 0x9B  # reason codes
_NO_PROPERTIES = b"\0"
_CONNECT, _PUBLISH_AT_QOS_0, _SUBSCRIBE = 0x10, 0x30, 0x82  # first bytes
_CLEAN_SESSION, _RETAINED_WILL_AT_QOS_1, _HAS_PASSWORD, _HAS_USER = 0x02, 0x2C, 0x40, 0x80


class RefusedError(Exception):
    """The broker refused the connection, or ended it with a reason."""

    def __init__(self, reason: ReasonCode) -> None:
        super().__init__(str(reason))
        self.code: int = reason.value


class Session:
    """It publishes at QoS 1. It subscribes at QoS 0, because a clean session is sent nothing twice anyway."""

    def __init__(
        self,
        client_id: str,
        login: tuple[str | None, str | None],
        will: tuple[str, bytes] | None,
        mqtt5: bool,
        max_message_bytes: int,
    ) -> None:
        self.mqtt5 = mqtt5
        self.accepted = False
        self.keepalive_seconds = KEEPALIVE_SECONDS
        self.oversized = 0
        self._no_properties = _NO_PROPERTIES if mqtt5 else b""
        self.outgoing = bytearray(self._connect_packet(client_id, login, will, max_message_bytes))
        self._reader = packets.Reader(max_message_bytes)
        self._most_in_flight = _MOST_IN_FLIGHT
        self._packet_id = 0
        self._waiting: deque[tuple[str, bytes, bool]] = deque()
        self._in_flight: dict[int, str] = {}  # the topic of each unacknowledged message, by packet id
        self._subscribing: dict[int, Sequence[str]] = {}  # the filters of each unacknowledged subscription

    @property
    def flushed(self) -> bool:
        return not (self._in_flight or self._waiting)

    @property
    def has_backlog(self) -> bool:
        return bool(self._waiting)

    @property
    def subscribed(self) -> bool:
        return not self._subscribing

    def publish(self, topic: str, payload: bytes, retain: bool, expiry_seconds: int) -> None:
        self._waiting.append((topic, _expiry(expiry_seconds) + payload if self.mqtt5 else payload, retain))
        self._send_waiting()

    def publish_once(self, topic: str, payload: bytes) -> None:
        """Publish at QoS 0, and not retained."""
        self.outgoing += packets.packet(
            _PUBLISH_AT_QOS_0, _field(topic.encode()) + self._no_properties + payload
        )

    def subscribe(self, filters: Sequence[str]) -> None:
        for start in range(0, len(filters), _FILTERS_PER_PACKET):
            packet_id, some = self._new_packet_id(), filters[start : start + _FILTERS_PER_PACKET]
            self._subscribing[packet_id] = some
            at_qos_0 = b"".join(_field(topic.encode()) + b"\0" for topic in some)
            self.outgoing += packets.packet(
                _SUBSCRIBE, packet_id.to_bytes(2) + self._no_properties + at_qos_0
            )

    def ping(self) -> None:
        self.outgoing += packets.PING

    def disconnect(self) -> None:
        self.outgoing += packets.DISCONNECT

    def receive(self, content: bytes, events: list[ConnectionEvent]) -> None:
        """Add what these bytes say to `events`. Raises RefusedError, or ValueError if they are not MQTT."""
        self._reader.feed(content)
        for kind, body in iter(self._reader.take, None):
            if not self.accepted:
                self._take_connack(kind, body)
                events.append(Connected())
            elif kind in (packets.PUBLISH, packets.RETAINED):
                topic, payload = packets.message_of(body)
                if self.mqtt5:
                    payload = _after_properties(payload)
                events.append(Message(topic.decode(errors="replace"), payload, kind == packets.RETAINED))
            else:
                events += self._take_reply(kind, body)
        self._send_waiting()

    def _connect_packet(
        self,
        client_id: str,
        login: tuple[str | None, str | None],
        will: tuple[str, bytes] | None,
        max_message_bytes: int,
    ) -> bytes:
        flags, fields = _CLEAN_SESSION, _field(client_id.encode())
        if will:
            flags |= _RETAINED_WILL_AT_QOS_1
            fields += self._no_properties + _field(will[0].encode()) + _field(will[1])
        for flag, text in zip((_HAS_USER, _HAS_PASSWORD), login, strict=True):
            if text is not None:
                flags |= flag
                fields += _field(text.encode())
        header = _field(b"MQTT") + bytes([5 if self.mqtt5 else 4, flags]) + KEEPALIVE_SECONDS.to_bytes(2)
        if self.mqtt5:
            header += _properties(PacketTypes.CONNECT, MaximumPacketSize=max_message_bytes)
        return packets.packet(_CONNECT, header + fields)

    def _take_connack(self, kind: int, body: bytes) -> None:
        if kind != packets.CONNACK or len(body) < 2:
            raise ValueError("the first packet is not a CONNACK")
        if body[1] >= _FIRST_FAILURE_CODE:
            raise RefusedError(_reason(PacketTypes.CONNACK, body[1]))
        if body[1]:
            raise RefusedError(convert_connack_rc_to_reason_code(body[1]))  # type: ignore[arg-type]
        if self.mqtt5:
            granted = _read_properties(PacketTypes.CONNACK, body[2:])
            if getattr(granted, "RetainAvailable", 1) == 0:
                raise RefusedError(_reason(PacketTypes.CONNACK, NO_RETAIN))
            if getattr(granted, "MaximumQoS", 1) == 0:
                raise RefusedError(_reason(PacketTypes.CONNACK, NO_QOS_1))
            self._most_in_flight = min(_MOST_IN_FLIGHT, getattr(granted, "ReceiveMaximum", _MOST_IN_FLIGHT))
            self.keepalive_seconds = getattr(granted, "ServerKeepAlive", 0) or KEEPALIVE_SECONDS
        self.accepted = True

    def _take_reply(self, kind: int, body: bytes) -> list[Forbidden]:
        packet_id = int.from_bytes(body[:2])
        if kind == packets.PUBACK:
            topic = self._in_flight.pop(packet_id, "")
            refused = topic and len(body) > 2 and body[2] >= _FIRST_FAILURE_CODE
            return [Forbidden("publish to", topic)] if refused else []
        if kind == packets.SUBACK:
            filters = self._subscribing.pop(packet_id, ())
            codes = _after_properties(body[2:]) if self.mqtt5 else body[2:]
            answers = zip(filters, codes, strict=False)
            return [Forbidden("read", topic) for topic, code in answers if code >= _FIRST_FAILURE_CODE]
        if kind == PacketTypes.DISCONNECT:
            raise RefusedError(_reason(PacketTypes.DISCONNECT, body[0] if body else 0))
        if kind == packets.OVERSIZED:
            self.oversized += 1
        return []

    def _send_waiting(self) -> None:
        while self._waiting and len(self._in_flight) < self._most_in_flight:
            topic, payload, retain = self._waiting.popleft()
            packet_id = self._new_packet_id()
            self._in_flight[packet_id] = topic
            self.outgoing += packets.publish(packet_id, topic.encode(), payload, retain)

    def _new_packet_id(self) -> int:
        while True:
            self._packet_id = self._packet_id % 0xFFFF + 1
            if self._packet_id not in self._in_flight and self._packet_id not in self._subscribing:
                return self._packet_id


def _field(content: bytes) -> bytes:
    return len(content).to_bytes(2) + content


def _properties(packet_type: int, **values: int) -> bytes:
    properties: Any = Properties(packet_type)  # type: ignore[no-untyped-call]
    for name, value in values.items():
        setattr(properties, name, value)
    return bytes(properties.pack())


@lru_cache(64)
def _expiry(seconds: int) -> bytes:
    return _properties(PacketTypes.PUBLISH, MessageExpiryInterval=seconds) if seconds else _NO_PROPERTIES


def _read_properties(packet_type: int, content: bytes) -> Any:
    properties: Any = Properties(packet_type)  # type: ignore[no-untyped-call]
    try:
        properties.unpack(content)
    except Exception as error:  # paho's errors for a malformed packet share no base
        raise ValueError("a packet's properties are malformed") from error
    return properties


def _after_properties(content: bytes) -> bytes:
    if content[:1] == _NO_PROPERTIES:
        return content[1:]
    try:
        return content[sum(VariableByteIntegers.decode(content)) :]  # type: ignore[no-untyped-call]
    except Exception as error:  # the error for this differs between versions of paho
        raise ValueError("a packet has no properties") from error


def _reason(packet_type: int, code: int) -> ReasonCode:
    try:
        return ReasonCode(packet_type, identifier=code)
    except (KeyError, ValueError):
        return ReasonCode(packet_type, "Unspecified error")
