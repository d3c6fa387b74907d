"""Drives a modem with RAK's RUI3 AT commands, such as the RAK3172. See `modem.Modem`.

The conversation is one generator, `_converse`. It waits only in `_listen`, and `serve` resumes it with each
line from the modem, or with None at the deadline. After any trouble it starts again from the settings.

The modem keeps the session, so the board can sleep or restart without a new join. The modem also writes each
setting to its flash, even one that has not changed, so a setting is read first.
"""

import binascii

from motefuse_node.lorawan.rui3_lines import DOWNLINK, LineReader, parse_downlink, parse_wait_ms

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Generator
    from typing import Any, TypeVar

    from motefuse_node.loop import Clock
    from motefuse_node.lorawan.join_backoff import JoinBackoff
    from motefuse_node.lorawan.modem import Listener
    from motefuse_node.lorawan.rui3_lines import Uart

    Result = TypeVar("Result")
    Steps = Generator[None, bytes | None, Result]

BAUD_RATE = 115_200
_BANDS = {"IN865": "3", "EU868": "4", "US915": "5", "AU915": "6", "AS923": "8"}

_OK, _ERROR, _BUSY, _BAD_VALUE = b"OK", b"AT_ERROR", b"AT_BUSY_ERROR", b"AT_PARAM_ERROR"
_NOT_FOUND, _NOT_JOINED = b"AT_COMMAND_NOT_FOUND", b"AT_NO_NETWORK_JOINED"
_STATUSES = (_OK, _ERROR, _BUSY, _BAD_VALUE, _NOT_FOUND, _NOT_JOINED, b"AT_MODE_NO", b"AT_UNSUPPORTED_BAND")
_JOIN_ONCE = b"AT+JOIN=1:0:8:0"  # now, not at each start, and with no retries of the modem's own
_RESTRICTED, _BANNER = b"Restricted_Wait", b"Current Work Mode"
_JOIN_EVENT, _JOINED, _SENT = b"+EVT:JOIN", b"+EVT:JOINED", b"+EVT:TX_DONE"

_ANSWER_MS = 2000
_RESTART_MS = 4000
_JOIN_MS = 15_000  # its second receive window opens after 6 s
_UPLINK_MS = 25_000  # a network may put the second receive window as late as 16 s
_DOWNLINK_MS = 200  # the modem says that an uplink is done before it gives the downlink
_BUSY_MS = 1000
_BUSY_TRIES = 12
_MISHEARD_TRIES = 4  # the first character is sometimes misread by a modem that it wakes
_FIRST_PAUSE_MS = 5000
_LONGEST_PAUSE_MS = 300_000
_IDLE_MS = 86_400_000
_ANSWER_POLL_MS = 2
_EVENT_POLL_MS = 50

_SILENT = (
    "The modem does not answer. Check its power, and that the board's tx goes to its RX, and rx to its TX."
)
_GARBLED = "The modem's answers are garbled. It needs RUI3 firmware at 115200 baud, and a shared ground."
_RESTARTED = "The modem restarted by itself, as a weak power supply can cause."
_NO_JOIN = (
    "The modem answers, but no network has accepted its join. Either no gateway is in range, or the server "
    "has another AppKey, dev_eui, join_eui, region or sub_band."
)
_NO_RADIO = "The modem could not transmit its join. Check its power supply, and update its firmware."
_DUTY_CYCLE = "The modem has used up the airtime that the region allows, and is waiting."


class _ModemError(Exception):
    """Its text is a sentence for the node's owner. It never quotes the modem, which may echo the key."""


def _wanted_settings(settings: "dict[str, Any]") -> "list[tuple[str, str]]":
    """In the order to set them. A modem in another mode knows none of the rest, and a band resets some."""
    wanted = [("NWM", "1"), ("BAND", _BANDS[settings["region"]])]
    if settings["sub_band"]:
        wanted.append(("MASK", f"{1 << (settings['sub_band'] - 1):04X}"))
    return wanted + [
        ("NJM", "1"),  # join over the air
        ("DEVEUI", settings["dev_eui"].upper()),
        ("APPEUI", settings["join_eui"].upper()),
        ("APPKEY", settings["app_key"].upper()),
        ("CLASS", "A"),
        ("PNM", "1"),  # the sync word of public networks
        ("ADR", "0"),
        ("CFM", "0"),
        ("LINKCHECK", "0"),  # each check would cost a downlink
        ("DCS", "1"),  # keep to the duty cycle
        ("LPM", "1" if settings["low_power"] else "0"),
    ]


class Rui3Modem:
    def __init__(
        self, uart: "Uart", clock: "Clock", settings: "dict[str, Any]", joins: "JoinBackoff"
    ) -> None:
        self.ready = False
        self.problem: str | None = None
        self._uart, self._clock, self._settings, self._joins = uart, clock, settings, joins
        self._lines = LineReader(uart)
        self._callbacks: list[Callable[[], None]] = []  # deferred, as the listener may call `send`
        self._uplink: bytes | None = None  # as a command, from `send` until `on_sent`
        self._transmitted = self._must_join = self._session_is_new = self._is_resting = False
        self._pause_ms = _FIRST_PAUSE_MS  # after the next trouble
        self._since = self._wait_ms = 0
        self._last_line = b""  # that `_listen` passed over
        self._steps = self._converse()
        next(self._steps)

    @property
    def busy(self) -> bool:
        return not self._is_resting or not self._left_ms()

    def attach(self, listener: "Listener") -> None:
        self._listener = listener

    def send(self, port: int, payload: bytes) -> None:
        self._uplink = f"AT+SEND={port}:".encode() + binascii.hexlify(payload)
        self._stop_idling()

    def rejoin(self) -> None:
        self._must_join = True
        self._stop_idling()

    def serve(self, timeout_ms: int) -> None:
        """It returns early when it has told the listener something, or is no longer busy."""
        clock = self._clock
        began = clock.ticks_ms()
        while True:
            was_busy = self.busy
            self._step()
            callbacks, self._callbacks = self._callbacks, []
            for callback in callbacks:
                callback()
            left_ms = timeout_ms - clock.ticks_diff(clock.ticks_ms(), began)
            if left_ms <= 0 or callbacks or (was_busy and not self.busy):
                return
            poll_ms = _ANSWER_POLL_MS if self._wait_ms == _ANSWER_MS else _EVENT_POLL_MS
            clock.sleep_ms(min(left_ms, self._left_ms(), left_ms if self._is_resting else poll_ms))

    def _stop_idling(self) -> None:
        if self.ready:
            self.ready, self._wait_ms = False, 0

    def _left_ms(self) -> int:
        passed_ms = self._clock.ticks_diff(self._clock.ticks_ms(), self._since)
        return self._wait_ms - passed_ms if 0 <= passed_ms < self._wait_ms else 0

    def _step(self) -> None:
        for line in self._lines.read():
            self._hear(line)
        if not self._left_ms():
            self._steps.send(None)

    def _hear(self, line: bytes) -> None:
        # One may come at any time, as the modem sends an empty uplink by itself if the server has more.
        if downlink := parse_downlink(line):
            self._callbacks.append(lambda: self._listener.on_downlink(*downlink))
        self._steps.send(line)

    def _converse(self) -> "Steps[None]":
        yield from self._listen(0, _BANNER)  # what the modem said before now needs no answer
        self._joins.restore()
        while True:
            try:
                yield from self._set_up()
                yield from self._join()
                while self._uplink or not self._must_join:
                    if self._uplink:
                        yield from self._transmit(self._uplink)
                    else:
                        self.ready, self.problem = True, None
                        yield from self._listen(_IDLE_MS, is_resting=True)
                continue
            except _ModemError as error:
                self.ready, self.problem = False, str(error)
            self._end_uplink()
            pause_ms = self._pause_ms
            self._pause_ms = min(max(2 * pause_ms, _FIRST_PAUSE_MS), _LONGEST_PAUSE_MS)
            yield from self._listen(pause_ms, _BANNER, is_resting=True)

    def _set_up(self) -> "Steps[None]":
        changed = False
        for name, value in _wanted_settings(self._settings):
            if (yield from self._ensure(name, value)):
                changed = self._must_join = True  # a session outlasts a change of the keys
        # The modem gives the rate of its last packet in place of the stored one, and a join may use another.
        if changed:
            yield from self._write("DR", str(self._settings["data_rate"]))
        elif not self._joins.attempts:
            yield from self._ensure("DR", str(self._settings["data_rate"]))

    def _join(self) -> "Steps[None]":
        while self._must_join or (yield from self._read("NJS")) != b"1":
            self._session_is_new = True
            if wait_ms := self._joins.left_ms():
                self.problem = self.problem or _NO_JOIN
                yield from self._listen(wait_ms, _JOINED, is_resting=True)
                continue
            self._joins.count_attempt()
            status, _ = yield from self._ask(_JOIN_ONCE, may_repeat=False)
            if status.startswith(_RESTRICTED):
                self.problem = _DUTY_CYCLE
            elif status != _OK:
                raise _refusal("JOIN")
            elif (outcome := (yield from self._listen(_JOIN_MS, _JOIN_EVENT))) != _JOINED:
                self.problem = _NO_RADIO if b"TX_TIMEOUT" in outcome else _NO_JOIN
            self._must_join = False  # the old session ends with the attempt
        if self._joins.attempts:
            yield from self._ensure("DR", str(self._settings["data_rate"]))
        if self._session_is_new:
            self._session_is_new = False
            self._callbacks.append(self._listener.on_join)

    def _transmit(self, command: bytes) -> "Steps[None]":
        status, _ = yield from self._ask(command, may_repeat=False)
        if status == _OK:
            self._transmitted = True
            if not (yield from self._await_windows()):
                raise _ModemError(_SILENT)
            self._end_uplink()
            self._joins.forget()
            self._pause_ms = 0
        elif status.startswith(_RESTRICTED):
            self.problem = _DUTY_CYCLE
            self._end_uplink()
            wait_ms = min(parse_wait_ms(status) or _FIRST_PAUSE_MS, _LONGEST_PAUSE_MS)
            yield from self._listen(wait_ms, is_resting=True)
        elif status == _BAD_VALUE:
            # The modem sends an empty uplink in its place, to be rid of answers that it owes the server.
            yield from self._await_windows()
            raise _ModemError("The modem refused an uplink as too long for its data rate.")
        else:
            raise _ModemError(_RESTARTED) if status == _NOT_JOINED else _refusal("SEND")

    def _await_windows(self) -> "Steps[bool]":
        if is_over := bool((yield from self._listen(_UPLINK_MS, _SENT))):
            yield from self._listen(_DOWNLINK_MS, DOWNLINK)
        return is_over

    def _end_uplink(self) -> None:
        if self._uplink:
            transmitted, self._uplink, self._transmitted = self._transmitted, None, False
            self._callbacks.append(lambda: self._listener.on_sent(transmitted))

    def _ensure(self, name: str, value: str) -> "Steps[bool]":
        """Returns whether it wrote the setting. It reads twice first, as one reading may be noise."""
        for reading in range(3):
            found = yield from self._read(name)
            # Early versions of RUI3 have no LPM, and only use more current for it.
            if found == value.encode() or (found is None and name == "LPM"):
                return reading == 2
            if reading == 1:
                yield from self._write(name, value)
        raise _refusal(name)

    def _read(self, name: str) -> "Steps[bytes | None]":
        """None if the modem does not know the setting."""
        start = f"AT+{name}=".encode()
        for _ in range(_MISHEARD_TRIES):
            status, answer = yield from self._ask(start + b"?")
            if status == _NOT_FOUND:
                return None
            if status == _OK and answer.startswith(start):
                return answer[len(start) :]
        raise _ModemError(_GARBLED) if status == _OK else _refusal(name)

    def _write(self, name: str, value: str) -> "Steps[None]":
        command = f"AT+{name}={value}".encode()
        if name == "NWM":  # most versions restart at this, in the middle of their answer
            self._say(command)
            if not (yield from self._listen(_RESTART_MS, _BANNER)):
                yield from self._restart()
        elif (yield from self._ask(command))[0] != _OK:
            raise _refusal(name)

    def _restart(self) -> "Steps[None]":
        self._say(b"ATZ")
        yield from self._listen(_RESTART_MS, _BANNER)

    def _ask(self, command: bytes, may_repeat: bool = True) -> "Steps[tuple[bytes, bytes]]":
        """Give a command, and return its status and the line before that.

        A command that was not carried out is given again. One that got no answer may have been carried out,
        so it is given once more only if it `may_repeat`.
        """
        misheard = busy = 0
        while True:
            self._say(command)
            status = yield from self._listen(_ANSWER_MS, _RESTRICTED, *_STATUSES)
            answer = self._last_line
            if not status:
                if not may_repeat:
                    raise _ModemError(_GARBLED if self._lines.has_heard else _SILENT)
                may_repeat = False
            elif status == _NOT_FOUND and (misheard := misheard + 1) < _MISHEARD_TRIES:
                pass
            elif status in (_BUSY, _ERROR) and (busy := busy + 1) < _BUSY_TRIES:
                yield from self._listen(_BUSY_MS)  # some commands give a plain error while it is busy
            elif status == _BUSY:
                yield from self._restart()
                raise _ModemError("The modem stayed busy, so it was restarted.")
            else:
                return status, answer

    def _say(self, command: bytes) -> None:
        self._lines.start_afresh()
        self._uart.write(command + b"\r\n")

    def _listen(self, duration_ms: int, *starts: bytes, is_resting: bool = False) -> "Steps[bytes]":
        """The first line with one of these starts, or no bytes at the deadline."""
        self._since, self._wait_ms, self._is_resting = self._clock.ticks_ms(), duration_ms, is_resting
        self._last_line = b""
        while line := (yield):
            for start in starts:
                if line.startswith(start):
                    return line
            if line.startswith(_BANNER):
                raise _ModemError(_RESTARTED)
            self._last_line = line
        return b""


def _refusal(name: str) -> _ModemError:
    if name == "BAND":
        return _ModemError("The modem refused the region. It may be the model for 433 and 470 MHz.")
    return _ModemError(f"The modem refused AT+{name}. Update its firmware to RUI3 4.0 or later.")
