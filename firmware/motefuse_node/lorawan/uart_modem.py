"""Builds the modem that is wired to a board's UART."""

import os
import sys

import machine

from motefuse_node import flash_files
from motefuse_node.lorawan.join_backoff import JoinBackoff
from motefuse_node.lorawan.rui3 import BAUD_RATE, Rui3Modem

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from motefuse_node.loop import Clock
    from motefuse_node.lorawan.modem import Modem

# The longest command fits whole, so a write never waits. So does a downlink that comes during a tick.
_WRITE_BUFFER_BYTES = 512
_READ_BUFFER_BYTES = 768


def build_modem(settings: "dict[str, Any]", clock: "Clock", running_seconds: "Callable[[], int]") -> "Modem":
    """`settings` are those under `lorawan` in node.json. `JoinBackoff` describes `running_seconds`."""
    tx, rx = settings["tx"], settings["rx"]
    number = 1  # an ESP32 routes any UART to any pin, and its first is the console
    if sys.platform == "rp2":
        number = (tx + 4) // 8 % 2  # its pins go to the two UARTs in turn
        machine.Pin(rx, machine.Pin.IN, machine.Pin.PULL_UP)  # or a loose wire would read as noise
    uart: Any = machine.UART(
        number, BAUD_RATE, tx=tx, rx=rx, txbuf=_WRITE_BUFFER_BYTES, rxbuf=_READ_BUFFER_BYTES
    )
    joins = JoinBackoff(
        settings["join_airtime_ms"], clock, flash_files, running_seconds, lambda: os.urandom(1)[0]
    )
    return Rui3Modem(uart, clock, settings, joins)
