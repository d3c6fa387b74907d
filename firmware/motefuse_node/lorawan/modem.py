"""What a node needs of a LoRaWAN modem. `rui3.py` drives one.

These are protocols for the type checker, so a board never needs to import this file.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    class Listener(Protocol):
        """What a modem tells its transport."""

        def on_join(self) -> None:
            """The modem has joined the network. It is not called for a session from before a deep sleep."""

        def on_sent(self, transmitted: bool) -> None:
            """An uplink and its receive windows are over, or else the modem could not transmit it."""

        def on_downlink(self, port: int, payload: bytes, signal_dbm: int) -> None: ...

    class Modem(Protocol):
        """It sets itself up, joins and recovers by itself. Only `serve` waits, or calls the listener."""

        @property
        def ready(self) -> bool:
            """Whether it has joined, and can take an uplink now."""

        @property
        def busy(self) -> bool:
            """Whether it awaits an answer, which the board would miss if it slept."""

        @property
        def problem(self) -> str | None:
            """The last failure, as a sentence. It is None while all is well."""

        def attach(self, listener: Listener) -> None: ...

        def send(self, port: int, payload: bytes) -> None:
            """Start an unconfirmed uplink. It must be `ready`. `on_sent` always follows."""

        def rejoin(self) -> None:
            """Give up the session, which the network may have forgotten."""

        def serve(self, timeout_ms: int) -> None: ...
