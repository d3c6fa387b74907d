"""What the head needs of a broker. `connection.py` provides it over sockets, and tests do so in memory."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from motefuse.mqtt.address import Address


class Message(NamedTuple):
    topic: str
    payload: bytes
    retained: bool


@dataclass(frozen=True)
class Connected:
    """The broker has accepted the connection. It has no subscriptions yet."""


@dataclass(frozen=True)
class Disconnected:
    """The connection is lost, together with everything that the broker had not acknowledged."""


@dataclass(frozen=True)
class Forbidden:
    """The broker refused a subscription or a message, most likely because of its access list."""

    action: Literal["read", "publish to"]
    topic: str

    def explain(self, broker: str) -> str:
        return (
            f"The broker at {broker} forbids this user to {self.action} {self.topic}. Use another user, or "
            "allow that in the broker's access list."
        )


ConnectionEvent = Message | Connected | Disconnected | Forbidden
# Gives the topic and payload of the last will, for each new connection.
Will = Callable[[], tuple[str, bytes]]


class Connection(Protocol):
    """A connection that reconnects by itself. It publishes at QoS 1, and nothing while it is down."""

    @property
    def up(self) -> bool: ...

    @property
    def flushed(self) -> bool:
        """Whether the broker has acknowledged every message."""

    @property
    def subscribed(self) -> bool:
        """Whether it is up, and the broker has answered every subscription."""

    @property
    def busy(self) -> bool:
        """Whether it is connecting, or has messages that wait for earlier ones to be acknowledged."""

    @property
    def has_mqtt5(self) -> bool:
        """Whether messages can expire, and the broker says what it forbids."""

    @property
    def oversized(self) -> int:
        """How many messages were skipped because they were too large."""

    def publish(self, topic: str, payload: bytes, retain: bool = True, expiry_seconds: int = 0) -> None: ...

    def one_send(self) -> AbstractContextManager[None]:
        """What is published inside this is sent together at its end, as a send costs more than a message."""

    def subscribe(self, filters: Sequence[str]) -> None: ...

    def take_events(self) -> list[ConnectionEvent]:
        """What has happened since the last call, in order."""

    def maintain(self) -> None:
        """Keep the connection alive, or try for a new one if it is time."""

    def explain_failure(self) -> str:
        """Why it is not up, and what the user can do about that."""

    def drop(self, reason: str) -> None:
        """Abandon the connection, so that the broker sends the will, and connect again later."""

    def close(self) -> None: ...


class Broker(Protocol):
    """Makes one thread's connections to a broker, and serves them together."""

    def connect(self, identity: str, will: Will | None = None) -> Connection:
        """A new connection with the same `identity` replaces the old one at the broker."""

    def connect_as_guest(self, address: Address) -> Connection:
        """A connection to someone else's broker. It never blocks or raises, and it publishes at QoS 0."""

    def exchange(self, seconds: float) -> bool:
        """Send and receive, waiting at most this long. Returns whether more is likely to be waiting."""

    def interrupt(self) -> None:
        """End the wait in `exchange` now. This is safe in a signal handler."""

    def close(self) -> None: ...
