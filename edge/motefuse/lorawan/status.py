"""A LoRaWAN node's packed status, expanded to the JSON that a node on Wi-Fi publishes.

It has these parts, whose lists and flags are in `motefuse_node.lorawan.status`:
- Two bytes with the cause of the reset (4 bits), the chip (3), `safe_mode`, `stored`, and a bit for each
  optional part.
- The firmware's version (3 bytes).
- Each optional: the rule id (3), `ran_until` (6), the battery in mV (2), the signal in -dBm (1), and the free
  memory in units of 256 bytes (2).
- Each optional: the texts `refused` and `crash`. A text has its length in one byte, plus 128 if it was cut to
  fit. Earlier texts get the room first.
- For each of the `faults` that fits, the low half of the CRC-32 of the channel's name, and a text.
"""

import io
from collections.abc import Iterable
from typing import Any

import msgspec

from motefuse_node.config import ONLINE
from motefuse_node.lorawan import status as layout


def expand_status(packed: bytes, channels: Iterable[str]) -> bytes:
    """`channels` are the node's; a fault of any other is left out. Raises ValueError if it is malformed."""
    stream = io.BytesIO(packed)
    flags = _number(stream, 2)
    if (reset := flags & ((1 << layout.CHIP_SHIFT) - 1)) >= len(layout.RESETS):
        raise ValueError("the status has an unknown cause of reset")
    status: dict[str, Any] = {
        "state": ONLINE.decode(),
        "reset": layout.RESETS[reset],
        "chip": f"A board with {layout.CHIPS[(flags & (layout.SAFE_MODE - 1)) >> layout.CHIP_SHIFT]}",
        "safe_mode": bool(flags & layout.SAFE_MODE),
        "stored": bool(flags & layout.STORED),
        "update": None,
    }
    release = _read(stream, 3)
    status["firmware"] = ".".join(map(str, release)) if any(release) else None
    status["rules"] = _number(stream, 3) if flags & layout.RULES else None
    if flags & layout.RAN_UNTIL:
        status["ran_until"] = [_number(stream, 2), _number(stream, 4)]
    status["battery_volts"] = _number(stream, 2) / 1000 if flags & layout.BATTERY else None
    status["signal_dbm"] = -_number(stream, 1) if flags & layout.SIGNAL else None
    status["free_bytes"] = _number(stream, 2) * layout.FREE_UNIT_BYTES if flags & layout.FREE else None
    status["refused"] = _text(stream) if flags & layout.REFUSED else None
    status["crash"] = _text(stream) if flags & layout.CRASH else None
    reasons = {}
    while stream.tell() < len(packed):
        key = _read(stream, 2)
        reasons[key] = _text(stream)
    if faults := {name: reasons[key] for name in channels if (key := layout.channel_key(name)) in reasons}:
        status["faults"] = faults
    return msgspec.json.encode(status)


def _read(stream: io.BytesIO, length: int) -> bytes:
    if len(content := stream.read(length)) < length:
        raise ValueError("the status is cut short")
    return content


def _number(stream: io.BytesIO, length: int) -> int:
    return int.from_bytes(_read(stream, length), "little")


def _text(stream: io.BytesIO) -> str:
    length = _number(stream, 1)
    text = _read(stream, length & ~layout.CUT).decode(errors="ignore")  # a cut may split a character
    return f"{text}..." if length & layout.CUT else text
