"""Quick imports for a boot that ends a deep sleep.

An import searches the flash several times, even for a built-in module, and that would be most of such a boot.
So `flash` also gives a sleeping node all its modules in one archive, which is mounted as a folder.
"""

import sys

import machine

from motefuse_node import MODULE_ARCHIVE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOUNT_POINT = "/motefuse_modules"
_BUILT_IN = ("array", "binascii", "io", "json", "os", "struct", "time")
_FILE, _FOLDER = 0x8000, 0x4000  # the modes that `stat` gives


def woke_from_deep_sleep() -> bool:
    return machine.reset_cause() == getattr(machine, "DEEPSLEEP_RESET", None)


def speed_up_imports() -> None:
    # With an empty path, MicroPython goes straight to its own modules. It does not remember them by itself.
    path = sys.path[:]
    sys.path.clear()
    modules = {name: __import__(name) for name in _BUILT_IN}
    sys.path.extend(path)
    sys.modules.update(modules, machine=machine)
    try:
        archive = _Archive(open(MODULE_ARCHIVE, "rb"))  # noqa: SIM115 (it stays open until the next sleep)
    except OSError:
        return  # the separate files have the same modules
    import vfs

    vfs.mount(archive, _MOUNT_POINT)
    package: Any = sys.modules["motefuse_node"]
    package.__path__ = _MOUNT_POINT


class _Archive:
    """As much of a file system as an import needs.

    The archive starts with the length of an index, in two bytes. The index is JSON, with each file's start
    after the index and its size, or null for a folder.
    """

    def __init__(self, file: "Any") -> None:
        import json

        self._file, self._places = file, json.loads(file.read(int.from_bytes(file.read(2), "little")))
        self._start = file.tell()

    def mount(self, read_only: bool, make: bool) -> None:
        pass

    def stat(self, path: str) -> "tuple[int, ...]":
        if path not in self._places:
            raise OSError(path)
        return (_FILE if self._places[path] else _FOLDER, 0, 0, 0, 0, 0, 0, 0, 0, 0)

    def open(self, path: str, mode: str) -> "Any":
        import io

        start, size = self._places[path]
        self._file.seek(self._start + start)
        try:
            return io.BytesIO(self._file.read(size))
        except MemoryError:  # a heap with much free may have no piece this large
            return open("motefuse_node" + path, "rb")
