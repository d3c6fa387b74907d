"""The lines that a modem with RAK's RUI3 firmware writes on its UART."""

import binascii

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Protocol

    class Uart(Protocol):
        """None of these waits."""

        def any(self) -> int: ...
        def read(self, count: int) -> bytes | None: ...
        def write(self, content: bytes) -> int | None: ...


LONGEST_LINE = 540  # a downlink of 242 bytes is in hex, after about 35 characters
DOWNLINK = b"+EVT:RX_"
_EVENT = b"+EVT:"
_MOST_READ_BYTES = 1024


class LineReader:
    def __init__(self, uart: "Uart") -> None:
        self.has_heard = False  # anything at all, since `start_afresh`
        self._uart = uart
        self._partial: bytes | None = b""  # None in a line that is too long

    def start_afresh(self) -> None:
        """Drop a line whose end was lost, so that it does not spoil the next."""
        self._partial, self.has_heard = b"", False

    def read(self) -> "list[bytes]":
        """The lines that have ended since the last call."""
        waiting = min(self._uart.any(), _MOST_READ_BYTES)
        # A wire that is held low, as by a modem with no power, reads as zeros.
        if not waiting or not (content := (self._uart.read(waiting) or b"").replace(b"\0", b"")):
            return []
        self.has_heard = True
        lines = []
        for place, piece in enumerate(content.replace(b"\r", b"\n").split(b"\n")):
            if place:
                if line := self._partial:
                    lines.append(line[max(0, line.rfind(_EVENT)) :])  # an event may follow noise
                self._partial = b""
            if self._partial is not None:
                fits = len(self._partial) + len(piece) <= LONGEST_LINE
                self._partial = self._partial + piece if fits else None
        return lines


def parse_downlink(line: bytes) -> "tuple[int, bytes, int] | None":
    """The port, payload and signal of a line such as `+EVT:RX_1:-70:8:UNICAST:2:01ab`."""
    if not line.startswith(DOWNLINK):
        return None
    try:
        _, _, signal, _, addressing, port, payload = line.split(b":")
        downlink = int(port), binascii.unhexlify(payload), int(signal)
    except ValueError:
        return None
    is_sound = addressing == b"UNICAST" and payload and 0 < downlink[0] < 224 and -200 < downlink[2] < 50
    return downlink if is_sound else None


def parse_wait_ms(line: bytes) -> int:
    """The number in a line such as `Restricted_Wait_3343902_ms`, or 0 if it has none."""
    parts = line.split(b"_")
    return int(parts[2]) if len(parts) == 4 and parts[2].isdigit() else 0
