"""The node's files. After a power cut, a file has either its old content or its new."""

import json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Protocol

    class FileStore(Protocol):
        """What a node needs of storage. This module is such a store."""

        def load(self, name: str) -> bytes | None: ...
        def save(self, name: str, content: bytes) -> bool: ...
        def save_json(self, name: str, document: object) -> bool: ...


CONFIG = "node.json"
AUTHORITY = "ca.der"
BROKER = "broker"  # its name, and the address at which it last answered
NETWORK = "network"  # of several Wi-Fi networks, the one on which the broker last answered
RULES = "rules.json"
LIMITS = "limits.json"  # rules with the site file's hard limits, for a node with outputs and no other rules
STATE = "state.json"
OUTPUTS = "outputs.json"
JOINS = "joins"  # how many LoRaWAN joins have been tried, and the wait before the next
CRASHES = "crashes"
CRASH_REASON = "crash_reason"
RESET_NOTE = "reset_note"  # who asked for the coming reset: flash, update, restart or crash
UPDATING, UPDATED = "updating", "updated"  # as in `update.switch`: its folder, and how the last one ended
HOLD = "flashing"  # while it exists, `main.py` starts nothing
_WRITE_BYTES = 512
# An open file takes over 1 KB in one piece, which a heap that is nearly full may not have. So that much is
# held between files, and let go just before one is opened.
_OPEN_FILE_BYTES = 1200
_room = [bytearray(_OPEN_FILE_BYTES)]


def _hold_room() -> None:
    try:
        _room.append(bytearray(_OPEN_FILE_BYTES))
    except MemoryError:
        pass  # it is tried again after the next file


def load(name: str) -> "bytes | None":
    _room.clear()
    try:
        with open(name, "rb") as file:
            content: bytes = file.read()
            return content
    except OSError:
        return None
    finally:
        file = None  # or the closed file would still have the room
        _hold_room()


def save(name: str, content: bytes) -> bool:
    """Returns whether it worked. It does not raise, as a full or worn flash must not stop the node."""

    def write(file: "Any") -> None:
        for start in range(0, len(content), _WRITE_BYTES):  # rules from the network may be in pieces
            file.write(content[start : start + _WRITE_BYTES])

    return _replace(name, "wb", write)


def save_json(name: str, document: object) -> bool:
    """Like `save`. The text is written as it is made, as a board may have no room for it in one piece."""
    return _replace(name, "w", lambda file: json.dump(document, file))


def _replace(name: str, mode: str, write: "Callable[[Any], object]") -> bool:
    _room.clear()
    try:
        with open(name + ".new", mode) as file:
            write(file)
        os.rename(name + ".new", name)
    except OSError:
        return False
    finally:
        file = None  # type: ignore[assignment]
        _hold_room()
    return True


def remove(name: str) -> None:
    try:
        os.remove(name)
    except OSError:
        pass  # it is not there
