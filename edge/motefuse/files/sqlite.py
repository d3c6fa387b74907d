"""A head's SQLite file. A failing disk must not stop detection, so nothing raises once it is open."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from motefuse.errors import MotefuseError

Statement = tuple[str, Sequence[Sequence[object]]]  # SQL, and the rows to run it for

_DURABLE = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 4194304;"

_log = logging.getLogger(__name__)


def prepare(connection: sqlite3.Connection, path: object, schema: str, version: int) -> None:
    """Make the tables of a new file, and refuse one from a later release."""
    if (found := connection.execute("PRAGMA user_version").fetchone()[0]) > version:
        connection.close()
        raise MotefuseError(
            f"{path} has format {found}, and this release reads up to {version}. Upgrade motefuse."
        )
    if found < version:
        connection.executescript(f"BEGIN; {schema} PRAGMA user_version = {version}; COMMIT;")


class Database:
    def __init__(
        self, path: Path | None, schema: str, version: int, load: Callable[[sqlite3.Connection], None]
    ) -> None:
        """With no path, nothing outlasts the process. The file counts as damaged if `load` fails on it."""
        self.failures = 0
        self._lock = threading.Lock()
        self._waits_for_disk = True

        def connect(place: Path | None) -> None:
            self.path = place  # None while it is only in memory
            self._connection = sqlite3.connect(place or ":memory:", check_same_thread=False)
            prepare(self._connection, place, schema, version)
            self._connection.executescript(_DURABLE)
            load(self._connection)

        try:
            connect(path)
        except sqlite3.OperationalError as error:
            _log.error("Cannot use %s (%s). Running on, but it will keep nothing.", path, error)
            self.failures += 1
            connect(None)
        except (sqlite3.DatabaseError, msgspec.DecodeError, TypeError) as error:
            assert path is not None
            self._connection.close()
            suffix = f".damaged-{time.time_ns()}"
            for part in list(path.parent.glob(f"{path.name}*")):
                if ".damaged" not in part.name:
                    part.rename(part.with_name(part.name + suffix))
            _log.error("%s is damaged (%s), and is set aside with the ending %s.", path, error, suffix)
            self.failures += 1
            connect(path)
        self._name = path.name if path else "memory"

    def write(self, *statements: Statement, wait_for_disk: bool = True) -> bool:
        """Returns whether they are on the disk, which they are together or not at all.

        Without `wait_for_disk`, a power cut can undo them until the next write that does wait.
        """
        try:
            with self._lock, self._connection:
                if wait_for_disk != self._waits_for_disk:
                    self._connection.execute(f"PRAGMA synchronous = {'FULL' if wait_for_disk else 'NORMAL'}")
                    self._waits_for_disk = wait_for_disk
                for statement, rows in statements:
                    if rows:
                        self._connection.executemany(statement, rows)
        except sqlite3.Error as error:
            self._fail("save to", error)
            return False
        return True

    def read(self, query: str, *values: object) -> list[Any]:
        try:
            with self._lock:
                return self._connection.execute(query, values).fetchall()
        except sqlite3.Error as error:
            self._fail("read", error)
            return []

    def close(self) -> None:
        with self._lock:  # closing a connection in the middle of another thread's statement crashes Python
            self._connection.close()

    def _fail(self, verb: str, error: sqlite3.Error) -> None:
        self.failures += 1
        if self.failures.bit_count() == 1:
            _log.error(
                "Cannot %s %s (%s; %d so far). Detection goes on.", verb, self._name, error, self.failures
            )
