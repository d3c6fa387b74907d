"""A node's status in a few bytes. `motefuse.lorawan.status` has the format, and expands it to JSON."""

import struct
from binascii import crc32

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

RESETS = ("other", "pwron", "flash", "update", "restart", "crash", "wdt", "deepsleep", "hard", "soft")
# Of a board's name, which is "BOARD with CHIP", only the chip is sent. The last of these that fits is taken.
CHIPS = ("another chip", "RP2040", "RP2350", "ESP32", "ESP32S2", "ESP32S3", "ESP32C3", "ESP32C6")
SAFE_MODE, STORED, RULES, RAN_UNTIL, BATTERY, SIGNAL, FREE, REFUSED, CRASH = (
    1 << bit for bit in range(7, 16)
)
CHIP_SHIFT = 4
FREE_UNIT_BYTES = 256
CUT = 0x80  # added to the length of a text that lacks its end
LEAST_ROOM = 21  # for every number, and the lengths of a refusal and a crash
_LONGEST_TEXT_BYTES = 80


def channel_key(name: str) -> bytes:
    """Two bytes that stand for a channel's name."""
    return struct.pack("<H", crc32(name.encode()) & 0xFFFF)


def pack_status(status: "dict[str, Any]", room: int) -> bytes:
    """At most `room` bytes, which is at least LEAST_ROOM.

    It first says that there is a refusal or a crash, and which channels fail. Their texts share what is left.
    """
    flags, numbers = _numbers(status)
    texts = []  # each with the bytes that go before its length
    for flag, key in (REFUSED, "refused"), (CRASH, "crash"):
        if status.get(key):
            flags |= flag
            texts.append((b"", status[key]))
    packed = struct.pack("<H", flags) + numbers
    spare = room - len(packed) - len(texts)
    for name, reason in sorted(status.get("faults", {}).items()):
        if spare > len(prefix := channel_key(name)):
            texts.append((prefix, reason))
            spare -= len(prefix) + 1
    for prefix, text in texts:
        whole = text.encode()
        kept = whole[: min(spare, _LONGEST_TEXT_BYTES)]
        packed += prefix + bytes([len(kept) if kept == whole else len(kept) | CUT]) + kept
        spare -= len(kept)
    return packed


def _numbers(status: "dict[str, Any]") -> "tuple[int, bytes]":
    reset, chip = status.get("reset"), status.get("chip") or ""
    flags = RESETS.index(reset) if reset in RESETS else 0
    flags |= max([0] + [code for code, name in enumerate(CHIPS) if "with " + name in chip]) << CHIP_SHIFT
    if status.get("safe_mode"):
        flags |= SAFE_MODE
    if status.get("stored", True):
        flags |= STORED
    numbers = bytes(_release_number(part) for part in (status.get("firmware", "") + "..").split(".")[:3])
    if (rules := status.get("rules")) is not None:
        flags |= RULES
        numbers += rules.to_bytes(3, "little")
    if ran_until := status.get("ran_until"):
        flags |= RAN_UNTIL
        numbers += struct.pack("<HI", *ran_until)
    if (volts := status.get("battery_volts")) is not None:
        flags |= BATTERY
        numbers += struct.pack("<H", _clipped(volts * 1000, 0xFFFF))
    if (dbm := status.get("signal_dbm")) is not None:
        flags |= SIGNAL
        numbers += bytes([_clipped(-dbm, 0xFF)])
    if (free_bytes := status.get("free_bytes")) is not None:
        flags |= FREE
        numbers += struct.pack("<H", _clipped(free_bytes // FREE_UNIT_BYTES, 0xFFFF))
    return flags, numbers


def _release_number(part: str) -> int:
    return min(int(part), 0xFF) if part.isdigit() else 0


def _clipped(number: float, most: int) -> int:
    return round(max(0, min(most, number)))
