"""A modem as the main loop and the sleep schedule see it. The node itself decides what each slot carries."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from motefuse_node.loop import Clock
    from motefuse_node.lorawan.modem import Modem


class ModemTransport:
    """See `transport.Transport`. The modem is built when it is first served, which most wakes never do."""

    def __init__(self, build_modem: "Callable[[], Modem]", clock: "Clock") -> None:
        self.modem: Modem | None = None
        self.is_sending = False
        self.last_signal_dbm: int | None = None
        self._build_modem, self._clock = build_modem, clock
        self._is_on, self._has_just_woken = True, False

    @property
    def ready(self) -> bool:
        """Whether the modem can take an uplink, and will be served until that is over."""
        return self._is_on and self.modem is not None and self.modem.ready

    @property
    def connected(self) -> bool:
        return self.is_sending or (self.modem is not None and self.modem.ready)

    @property
    def idle(self) -> bool:
        return self.modem is not None and not self.modem.busy

    @property
    def problem(self) -> "str | None":
        return self.modem.problem if self.modem else None

    def attach(self, receiver: "Any") -> None:
        """The receiver is the modem's listener."""
        self._listener = receiver

    def connect(self) -> None:
        self._has_just_woken, self._is_on = not self._is_on, True

    def disconnect(self) -> None:
        self._is_on = False

    def serve(self, timeout_ms: int) -> None:
        if not self._is_on:
            self._clock.sleep_ms(timeout_ms)
            return
        if self.modem is None:
            self.modem = self._build_modem()
            self.modem.attach(self._listener)
        if self._has_just_woken:  # a packet is waiting
            self._has_just_woken, timeout_ms = False, 0
        self.modem.serve(timeout_ms)

    def signal_dbm(self) -> "int | None":
        return self.last_signal_dbm

    def _refuse(self, *message: object) -> bool:
        """Nothing is queued here: a packet is made in its slot."""
        return False

    send_report = send_upload = send_status = send_reading = send_update_answer = _refuse
