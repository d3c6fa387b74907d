"""The head's connections to network servers' brokers.

Even a server on the head's own broker has a connection to itself. So uplinks reach only the LoRaWAN code,
nothing else does, and no other message costs any more for it.
"""

import logging
from dataclasses import dataclass, field

from motefuse.head.clock import Clock
from motefuse.head.events import Event
from motefuse.head.lorawan.devices import Devices
from motefuse.mqtt.interface import Broker, Connected, Connection, Disconnected, Forbidden, Message

_PATIENCE_SECONDS = 5.0  # for a connection to the head's own broker, once the others are up

_log = logging.getLogger(__name__)


@dataclass
class _Listener:
    connection: Connection
    up_at: float  # when it was last up, or had no chance to be
    filters: set[str] = field(default_factory=set)  # to which it has subscribed
    refusal: str = ""


class ServerConnections:
    def __init__(self, devices: Devices, broker: Broker, identity: str, clock: Clock) -> None:
        self._devices, self._broker, self._identity, self._clock = devices, broker, identity, clock
        self.listeners: dict[bool, _Listener] = {}  # by whether it is at another broker than the head's own

    def is_listening(self, is_elsewhere: bool) -> bool:
        """Whether the broker has taken the subscriptions that are wanted there, if there are any."""
        wanted, listener = self._devices.filters(is_elsewhere), self.listeners.get(is_elsewhere)
        return not wanted or bool(listener and listener.connection.subscribed and wanted <= listener.filters)

    def upkeep(self, own_broker_is_up: bool) -> None:
        """Call this about once a second."""
        now, address = self._clock.monotonic(), self._devices.address
        # A head does not tick until it has reached its own broker, so it could not place uplinks in time.
        if own_broker_is_up and address and True not in self.listeners and self._devices.filters(True):
            self.listeners[True] = _Listener(self._broker.connect_as_guest(address), now)
        if False not in self.listeners and self._devices.filters(False):
            self.listeners[False] = _Listener(self._broker.connect(self._identity), now)
        for is_elsewhere, listener in self.listeners.items():
            connection = listener.connection
            # Connecting to the head's own broker can block, so the other connections find out if it is there.
            if is_elsewhere or connection.up or own_broker_is_up:
                connection.maintain()
            if connection.up or not own_broker_is_up:
                listener.up_at = now
            if connection.subscribed:
                self._devices.note_connection(is_elsewhere, listener.refusal)
            elif not connection.up and (is_elsewhere or now - listener.up_at > _PATIENCE_SECONDS):
                problem = f"The LoRaWAN nodes and sensors are unknown. {connection.explain_failure()}"
                self._devices.note_connection(is_elsewhere, problem)
            self._subscribe(is_elsewhere)

    def take_events(self) -> list[Event]:
        events: list[Event] = []
        for is_elsewhere, listener in self.listeners.items():
            for event in listener.connection.take_events():
                if isinstance(event, Message):
                    events += self._devices.take(is_elsewhere, event)
                elif isinstance(event, Connected):
                    listener.filters, listener.refusal = set(), ""
                    self._subscribe(is_elsewhere)
                elif isinstance(event, Disconnected):
                    events += self._devices.lose(is_elsewhere)
                else:
                    self._take_refusal(is_elsewhere, event)
        return events

    def send_downlinks(self) -> None:
        """Call this once the events of `take_events` have been handed on."""
        for is_elsewhere, topic, command in self._devices.take_downlinks():
            self.listeners[is_elsewhere].connection.publish(topic, command, retain=False)

    def drop(self, reason: str) -> None:
        for listener in self.listeners.values():
            if listener.connection.up:
                listener.connection.drop(reason)

    def _subscribe(self, is_elsewhere: bool) -> None:
        listener = self.listeners[is_elsewhere]
        if listener.connection.up and (new := self._devices.filters(is_elsewhere) - listener.filters):
            listener.connection.subscribe(sorted(new))
            listener.filters |= new

    def _take_refusal(self, is_elsewhere: bool, refusal: Forbidden) -> None:
        broker = self._devices.address if is_elsewhere else self._broker
        sentences = (
            f"The broker at {broker} does not let the head {refusal.action} {refusal.topic}. Check "
            "`application` under [lorawan], and that user's rights."
        )
        if sentences != self.listeners[is_elsewhere].refusal:
            _log.error("%s", sentences)
            self.listeners[is_elsewhere].refusal = sentences
