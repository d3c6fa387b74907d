"""Gathering an update's files in a folder of their own, while the node runs on its old ones."""

import hashlib
import json
import os

from motefuse_node.flash_files import AUTHORITY, CONFIG, HOLD, LIMITS
from motefuse_node.update import switch
from motefuse_node.update.switch import FOLDER, MAIN, NEW_MAIN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

# The lines of main.py before this one put the outputs in their safe states, so a trial starts with them too.
MAIN_AFTER_PINS = "import os\n"
_START_TRIAL = (
    f'{MAIN_AFTER_PINS}if "{HOLD}" not in os.listdir():\n import {FOLDER}.switch\n {FOLDER}.switch.start()\n'
)
_PACKAGE = "motefuse_node"
_OWN_FILES = (_PACKAGE, MAIN, CONFIG, AUTHORITY, LIMITS)
_IS_FOLDER = 0x4000  # in the mode that `stat` gives
_SPARE_BLOCKS = 12  # for the switch's own files, the folder, and the state that the node saves meanwhile
_READ_BYTES = 512
_REMOVALS_A_STEP = 8


def installed_names() -> "Iterator[str]":
    """The files that `flash` or an update has written, apart from the rules."""
    waiting = [name for name in os.listdir() if name in _OWN_FILES or name.startswith("sensor_")]
    while waiting:
        if os.stat(name := waiting.pop())[0] & _IS_FOLDER:
            waiting += [f"{name}/{inner}" for inner in os.listdir(name)]
        else:
            yield name


def digest(name: str) -> str:
    found, buffer = hashlib.sha256(), bytearray(_READ_BYTES)
    with open(name, "rb") as file:
        while size := file.readinto(buffer):
            found.update(buffer if size == _READ_BYTES else buffer[:size])
    return bytes(found.digest()).hex()


def read_settings(start: int, size: int) -> bytes:
    with open(CONFIG, "rb") as file:
        file.seek(start)
        content: bytes = file.read(size)
        return content


def block_bytes() -> int:
    size: int = os.statvfs(".")[1]
    return size


def tidy() -> bool:
    """Remove a few of the files that an update has left, so that no tick waits. Returns whether any were."""
    try:
        for name in os.listdir(FOLDER)[:_REMOVALS_A_STEP]:
            os.remove(f"{FOLDER}/{name}")
        if not os.listdir(FOLDER):
            os.rmdir(FOLDER)
    except OSError:
        return False
    return True


class Staging:
    """Its methods raise ValueError or OSError if the update cannot go on."""

    def __init__(self, update_id: str, blocks: int) -> None:
        volume, needed = os.statvfs("."), blocks + _SPARE_BLOCKS
        if needed > volume[4]:
            kilobytes = [count * volume[1] // 1024 for count in (volume[4], needed)]
            raise ValueError(f"its flash has {kilobytes[0]} KB free, and the update needs {kilobytes[1]} KB")
        os.mkdir(FOLDER)
        self._id = update_id
        self._files: list[tuple[str, bool, bool]] = []  # as in the plan
        self._name = self._path = ""
        self._file: Any = None

    def open(self, name: str) -> None:
        self._check_closed()
        self._name, self._path = name, NEW_MAIN if name == MAIN else f"{FOLDER}/{len(self._files)}.new"
        self._file = open(self._path, "wb")  # noqa: SIM115 (littlefs would copy a block at each reopening)

    def write(self, piece: bytes) -> None:
        self._file.write(piece)

    def verify(self, expected: str) -> None:
        """End the open file, and check what the flash gives back."""
        self.close()
        if digest(self._path) != expected:
            raise ValueError(f"{self._name} was damaged in its flash")
        if self._name != MAIN:
            self._files.append((self._name, switch.exists(self._name), True))

    def remove(self, name: str) -> None:
        self._check_closed()
        if name != MAIN and switch.exists(name):
            self._files.append((name, True, False))

    def commit(self) -> None:
        """Make the next boot the trial. Only the last step changes anything outside the folder."""
        self._check_closed()
        main = switch.read(MAIN)
        if not switch.exists(NEW_MAIN):
            _write_checked(NEW_MAIN, main)
        _write_checked(switch.OLD_MAIN, main)
        _write_checked(switch.PLAN, json.dumps({"id": self._id, "files": self._files}).encode())
        _write_checked(f"{FOLDER}/switch.mpy", switch.read(f"{_PACKAGE}/update/switch.mpy"))
        _write_checked(f"{FOLDER}/main", main.partition(MAIN_AFTER_PINS.encode())[0] + _START_TRIAL.encode())
        os.rename(f"{FOLDER}/main", MAIN)

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()

    def _check_closed(self) -> None:
        if self._file:
            raise ValueError(f"{self._name} is not complete")


def _write_checked(name: str, content: bytes) -> None:
    switch.write(name, content)
    if not content or digest(name) != hashlib.sha256(content).digest().hex():
        raise ValueError(f"{name} was damaged in its flash")
