"""A fake RAK3172 with RUI3 4, after RAK's manual and source. It runs on MicroPython and on CPython.

It does no I/O. The board's side is that of a `machine.UART`: `write`, `any` and `read`. The air's side is two
callbacks and `downlink`. Its tables and its airtime are its own, so that it can check those of the product.
"""

import binascii
import math

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from motefuse_node.loop import Clock

_OK, _ERROR, _BAD_VALUE, _BUSY = "OK", "AT_ERROR", "AT_PARAM_ERROR", "AT_BUSY_ERROR"
_BANNER = "RAKwireless RAK3172\r\n" + "-" * 54 + "\r\nVersion: RUI_4.2.0_RAK3172-E\r\nCurrent Work Mode: "
_BOOT_MS, _JOIN_DELAY_MS, _SECOND_WINDOW_MS, _EMPTY_WINDOW_MS = 300, 5000, 1000, 200
_JOIN_BYTES, _ACCEPT_BYTES, _HEADER_BYTES = 23, 33, 13
_HOUR_MS = 3_600_000
_MOST_CREDIT_MS = 1_800_000  # a packet spends its airtime divided by the duty cycle, and time earns it back
_LONGEST_COMMAND = 1024


class _Band:
    def __init__(
        self,
        region: str,
        rates: "dict[int, tuple[int, int, int]]",
        second_window_bytes: int,
        duty_divisor: int = 1,
        join_rate: "int | None" = None,
    ) -> None:
        """A data rate has its spreading factor, and the most bytes up and in the first receive window."""
        self.region, self.rates, self.second_window_bytes = region, rates, second_window_bytes
        self.duty_divisor, self.join_rate = duty_divisor, join_rate


_EUROPEAN = {rate: (12 - rate, size, size) for rate, size in enumerate((51, 51, 51, 115, 242, 242))}
_BANDS = {
    "3": _Band("IN865", _EUROPEAN, 51),
    "4": _Band("EU868", _EUROPEAN, 51, 100),
    "5": _Band("US915", {0: (10, 11, 242), 1: (9, 53, 242), 2: (8, 125, 242), 3: (7, 242, 242)}, 53, 1, 0),
    "6": _Band("AU915", {2: (10, 11, 242), 3: (9, 53, 242), 4: (8, 125, 242), 5: (7, 242, 242)}, 53, 1, 2),
    "8": _Band("AS923", {2: (10, 11, 11), 3: (9, 53, 53), 4: (8, 125, 125), 5: (7, 242, 242)}, 11, 100, 2),
}
_FACTORY_SETTINGS = {
    "NWM": "1",
    "BAND": "4",
    "MASK": "00FF",
    "NJM": "1",
    "DEVEUI": "AC1F09FFFE000000",
    "APPEUI": "AC1F09FFF8683172",
    "APPKEY": "AC1F09FFFE000000AC1F09FFF8683172",
    "CLASS": "A",
    "PNM": "1",
    "ADR": "1",
    "DR": "0",
    "CFM": "0",
    "LINKCHECK": "0",
    "DCS": "1",
    "LPM": "0",
}
_HEX_DIGITS = {"MASK": 4, "DEVEUI": 16, "APPEUI": 16, "APPKEY": 32}
_CHOICES = {"NWM": "012", "CLASS": "ABC", "LINKCHECK": "012"}
# The status of a write to each of these while a packet or its receive windows are under way.
_WHILE_BUSY = dict.fromkeys(("BAND", "MASK", "DEVEUI", "APPEUI", "APPKEY", "ADR"), _BUSY)
_WHILE_BUSY.update(DR=_ERROR, NJM=_ERROR, PNM=_ERROR)


def airtime_ms(packet_bytes: int, spreading_factor: int) -> float:
    """Of a whole packet at 125 kHz, from the SX126x's data sheet."""
    symbol_ms = 2.0**spreading_factor / 125
    slow_bits = 2 if symbol_ms > 16 else 0
    header_bits, crc_bits = 20, 16
    bits = max(0, 8 * packet_bytes + crc_bits - 4 * spreading_factor + 8 + header_bits)
    return symbol_ms * (8 + 4.25 + 8 + 5 * math.ceil(bits / (4 * (spreading_factor - slow_bits))))


def _is_hex(text: str) -> bool:
    return all(character in "0123456789ABCDEF" for character in text)


class FakeModem:
    """`on_join(dev_eui, join_eui, app_key)` says whether a network accepts. They are in lower case.

    `on_uplink(port, payload, data_rate, airtime_ms)` is called as a packet begins. One that the modem sends
    by itself has no payload.

    `violations` counts what a board should never ask, by kind: not_joined, busy, size, duty_cycle and
    join_backoff. It has downlink_size for a downlink that does not fit its window.
    """

    def __init__(
        self,
        clock: "Clock",
        on_join: "Callable[[str, str, str], bool]" = lambda dev_eui, join_eui, app_key: True,
        on_uplink: "Callable[[int, bytes, int, float], object]" = lambda port, payload, rate, airtime: None,
        receive_delay_ms: int = 1000,  # ChirpStack's default; The Things Stack's is 5000
    ) -> None:
        self.on_join, self.on_uplink, self.receive_delay_ms = on_join, on_uplink, receive_delay_ms
        self.settings = dict(_FACTORY_SETTINGS)  # as its flash has them
        self.violations: dict[str, int] = {}
        self.joins = self.uplinks = self.flash_writes = 0
        self.airtime_ms = 0.0  # of all its joins and uplinks
        self.wired = True  # if not, nothing passes either way
        self.echo = False
        self.misreads_waking = 0  # how many of the next commands lose their first character in low-power mode
        self._clock, self._read_at, self._now_ms = clock, clock.ticks_ms(), 0
        self._output = b""
        self._start()

    def _start(self) -> None:
        self.joined = self.stuck = False  # a stuck modem is busy until it restarts
        self._is_booting = False
        self._command = ""
        self._timer: tuple[int, Callable[[], None]] | None = None
        self._window: int | None = None  # the next to open, 1 or 2
        self._downlink: tuple[int, bytes, int, bool] | None = None
        self._rate = int(self.settings["DR"])  # of the last packet, which is what a query gives
        self._started_ms, self._credit_ms = self._now_ms, float(_MOST_CREDIT_MS)
        self._join_period_end_ms, self._join_credit_ms = 0, 0.0

    @property
    def region(self) -> str:
        return _BANDS[self.settings["BAND"]].region

    def write(self, content: bytes) -> int:
        self._advance()
        for byte in content if self.wired else b"":
            if self._is_booting:
                break
            if byte not in (10, 13):
                self._take_character(byte)
            elif self._command:
                command, self._command = self._command, ""
                self._print("\n\r" if self.echo else "")
                if status := self._obey(command.upper()):
                    self._print(status + "\r\n")
        return len(content)

    def any(self) -> int:
        self._advance()
        return len(self._output)

    def read(self, count: int) -> "bytes | None":
        self._advance()
        content, self._output = self._output[:count], self._output[count:]
        return content or None

    def downlink(self, port: int, payload: bytes, signal_dbm: int = -90, more_pending: bool = False) -> bool:
        """Offer a downlink for the last uplink's next receive window. Returns whether there is one for it.

        Call it in `on_uplink`, or at any time until the clock reaches the second window. With `more_pending`,
        the modem then sends an empty uplink by itself.
        """
        self._advance()
        if self._window is None or self._downlink:
            return False
        band = _BANDS[self.settings["BAND"]]
        if len(payload) > (band.rates[self._rate][2] if self._window == 1 else band.second_window_bytes):
            self._violate("downlink_size")
            return False
        self._downlink = (port, payload, signal_dbm, more_pending)
        return True

    def next_event_ms(self) -> "int | None":
        """How long it is until the modem next does something by itself, if it will."""
        self._advance()
        return self._timer[0] - self._now_ms if self._timer else None

    def restart(self) -> None:
        """As after a dip in its power. It keeps its settings, and loses its session."""
        self._advance()
        self._reboot()

    def _reboot(self) -> None:
        self._start()
        self._is_booting = True
        self._after(_BOOT_MS, self._finish_boot)

    def _finish_boot(self) -> None:
        self._is_booting = False
        self._print(_BANNER + ("LoRaWAN." if self.settings["NWM"] == "1" else "LoRa P2P.") + "\r\n")

    def _advance(self) -> None:
        read_at, self._read_at = self._read_at, self._clock.ticks_ms()
        if not (passed_ms := self._clock.ticks_diff(self._read_at, read_at)):
            return
        end_ms = self._now_ms + passed_ms
        self._credit_ms = min(self._credit_ms + passed_ms, _MOST_CREDIT_MS)
        while self._timer and self._timer[0] <= end_ms:
            (self._now_ms, action), self._timer = self._timer, None
            action()
        self._now_ms = end_ms

    def _after(self, delay_ms: float, action: "Callable[[], None]") -> None:
        self._timer = (self._now_ms + math.ceil(delay_ms), action)

    def _print(self, text: str) -> None:
        if self.wired:
            self._output += text.encode()

    def _violate(self, kind: str) -> None:
        self.violations[kind] = self.violations.get(kind, 0) + 1

    def _take_character(self, byte: int) -> None:
        if not self._command and self.misreads_waking and self.settings["LPM"] == "1":
            self.misreads_waking -= 1
            byte |= 0x80
        if len(self._command) < _LONGEST_COMMAND:
            self._command += (character := chr(byte) if byte < 0x80 else "~")
            self._print(character if self.echo else "")

    def _obey(self, command: str) -> "str | None":
        """Returns the status, unless the modem restarts first."""
        if command == "ATZ":
            self._reboot()
            return None
        if command in ("AT", "ATE"):
            self.echo ^= command == "ATE"
            return _OK
        name, _, value = command[3:].partition("=")
        if not command.startswith("AT+") or not (name in self.settings or name in ("NJS", "JOIN", "SEND")):
            return "AT_COMMAND_NOT_FOUND"
        if self.settings["NWM"] != "1" and name not in ("NWM", "LPM"):
            return "AT_MODE_NO_SUPPORT"
        if name == "JOIN":
            return self._join(value)
        if name == "SEND":
            return self._send(value)
        if name == "MASK" and self.region not in ("US915", "AU915"):
            return _ERROR if value == "?" else _BAD_VALUE
        if value != "?":
            return self._set(name, value)
        found = {"NJS": int(self.joined), "DR": self._rate}.get(name, self.settings.get(name))
        self._print(f"AT+{name}={found}\r\n")
        return _OK

    def _set(self, name: str, value: str) -> "str | None":
        if not self._is_allowed(name, value):
            return _BAD_VALUE
        if (self._timer or self.stuck) and name in _WHILE_BUSY:
            return _WHILE_BUSY[name]
        if name == "BAND" and value != self.settings[name]:
            self.settings.update(DR=str(min(_BANDS[value].rates)), MASK=_FACTORY_SETTINGS["MASK"])
            self._start()
        self.settings[name] = value
        self.flash_writes += 1
        if name == "DR":
            self._rate = int(value)
        if name == "NWM":
            self._print(_OK)
            self._reboot()
            return None
        return _OK

    def _is_allowed(self, name: str, value: str) -> bool:
        if name in _HEX_DIGITS:
            return len(value) == _HEX_DIGITS[name] and _is_hex(value)
        if name == "BAND":
            return value in _BANDS
        if name == "DR":
            return value.isdigit() and int(value) in _BANDS[self.settings["BAND"]].rates
        return name != "NJS" and len(value) == 1 and value in _CHOICES.get(name, "01")

    def _join(self, value: str) -> str:
        """Its own retries, and its join at each start, are not modelled, so it refuses to turn them on."""
        parts = value.split(":") if value else []
        if len(parts) > 4 or not all(part.isdigit() for part in parts) or parts[:1] not in ([], ["1"]):
            return _BAD_VALUE
        if any(int(part) for part in parts[1::2]) or not all(7 <= int(part) <= 255 for part in parts[2:3]):
            return _BAD_VALUE
        if self._timer or self.stuck:
            self._violate("busy")
            return _ERROR if self._timer else _BUSY
        self.joined = False
        band = _BANDS[self.settings["BAND"]]
        self._rate = int(self.settings["DR"]) if band.join_rate is None else band.join_rate
        factor = band.rates[self._rate][0]
        if wait_ms := self._spend_on_join(airtime := airtime_ms(_JOIN_BYTES, factor)):
            return self._restrict("join_backoff", wait_ms)
        self.joins += 1
        self.airtime_ms += airtime
        if self.on_join(*[self.settings[name].lower() for name in ("DEVEUI", "APPEUI", "APPKEY")]):
            self._after(airtime + _JOIN_DELAY_MS + airtime_ms(_ACCEPT_BYTES, factor), self._accept)
        else:
            delay_ms = airtime + _JOIN_DELAY_MS + _SECOND_WINDOW_MS + _EMPTY_WINDOW_MS
            self._after(delay_ms, lambda: self._print("+EVT:JOIN_FAILED_RX_TIMEOUT\r\n"))
        return _OK

    def _spend_on_join(self, airtime: float) -> int:
        """Joins get 36 s in the first hour, 36 s in the next ten, and then 8.7 s a day. Returns any wait."""
        age_ms = self._now_ms - self._started_ms
        while age_ms >= self._join_period_end_ms:
            hours = {0: 1, _HOUR_MS: 10}.get(self._join_period_end_ms, 24)
            self._join_period_end_ms += hours * _HOUR_MS
            self._join_credit_ms = 8700 if hours == 24 else 36_000
        if airtime > self._join_credit_ms:
            return self._join_period_end_ms - age_ms
        self._join_credit_ms -= airtime
        return 0

    def _accept(self) -> None:
        self.joined, self._rate = True, int(self.settings["DR"])
        self._print("+EVT:JOINED\r\n")

    def _restrict(self, kind: str, wait_ms: int) -> str:
        self._violate(kind)
        self._print(f"Restricted_Wait_{wait_ms}_ms\r\n")
        return _BUSY

    def _send(self, value: str) -> str:
        port, _, digits = value.partition(":")
        if not (port.isdigit() and 1 <= int(port) <= 223):
            return _BAD_VALUE
        if not 0 < len(digits) <= 500 or len(digits) % 2 or not _is_hex(digits):
            return _BAD_VALUE
        if not self.joined:
            self._violate("not_joined")
            return "AT_NO_NETWORK_JOINED"
        if self._timer or self.stuck:
            self._violate("busy")
            return _BUSY
        if len(digits) // 2 <= _BANDS[self.settings["BAND"]].rates[int(self.settings["DR"])][1]:
            return self._transmit(int(port), binascii.unhexlify(digits))
        self._violate("size")
        status = self._transmit(0, b"")
        return _BAD_VALUE if status == _OK else status

    def _transmit(self, port: int, payload: bytes) -> str:
        band, self._rate = _BANDS[self.settings["BAND"]], int(self.settings["DR"])
        airtime = airtime_ms(_HEADER_BYTES + len(payload), band.rates[self._rate][0])
        if (lacking_ms := airtime * band.duty_divisor - self._credit_ms) > 0:
            if self.settings["DCS"] == "1":
                return self._restrict("duty_cycle", math.ceil(lacking_ms))
            self._violate("duty_cycle")
        self._credit_ms = max(0, -lacking_ms)
        self.uplinks += 1
        self.airtime_ms += airtime
        self._window = 1
        self._after(airtime + self.receive_delay_ms, self._open_window)
        self.on_uplink(port, payload, self._rate, airtime)
        return _OK

    def _open_window(self) -> None:
        window, self._window = self._window, None
        if self._downlink:
            factor = _BANDS[self.settings["BAND"]].rates[self._rate][0] if window == 1 else 12
            self._after(airtime_ms(_HEADER_BYTES + len(self._downlink[1]), factor), lambda: self._end(window))
        elif window == 1:
            self._window = 2
            self._after(_SECOND_WINDOW_MS, self._open_window)
        else:
            self._after(_EMPTY_WINDOW_MS, lambda: self._end(None))

    def _end(self, window: "int | None") -> None:
        downlink, self._downlink = self._downlink, None
        if self.settings["CFM"] == "0":
            self._print("+EVT:TX_DONE\r\n")
        else:
            self._print("+EVT:SEND_CONFIRMED_OK\r\n" if downlink else "+EVT:SEND_CONFIRMED_FAILED(4)\r\n")
        if downlink:
            port, payload, signal_dbm, more_pending = downlink
            digits = binascii.hexlify(payload).decode()
            self._print(f"+EVT:RX_{window}:{signal_dbm}:7:UNICAST:{port}:{digits}\r\n")
            if more_pending:
                self._transmit(1, b"")
