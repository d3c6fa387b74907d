"""What a head keeps on disk: each cluster's state, and changes of decision that are not yet delivered.

A disk that fails costs durability and never detection, so nothing here raises once the store is open.
"""

import fcntl
import logging
import sqlite3
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import msgspec

from motefuse.errors import MotefuseError

FORMAT = 1
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS clusters (name TEXT PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS outbox (cluster TEXT, seq INTEGER, payload BLOB, PRIMARY KEY (cluster, seq));
PRAGMA user_version = {FORMAT};
"""

_log = logging.getLogger(__name__)


class ChannelState(msgspec.Struct, frozen=True, array_like=True):
    resolution: float
    tripped: int  # the limit and guard flags
    rule_state: list[int]  # where the head applies the rule itself; otherwise empty


class ClusterState(msgspec.Struct, frozen=True):
    seq_ceiling: int = 0  # no decision has been published with a higher `seq`
    alarm: bool = False
    channels: dict[str, ChannelState] = {}


class Change(msgspec.Struct, frozen=True):
    cluster: str
    seq: int
    payload: bytes


class Store:
    def __init__(self, folder: Path | None) -> None:
        """With no folder, nothing outlasts the process."""
        self.failures = 0
        self.new_cluster = ClusterState()
        self._resources, self._writing = ExitStack(), threading.Lock()
        if folder is None:
            self._open(":memory:")
            return
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = self._resources.enter_context((folder / "lock").open("a"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise MotefuseError(
                f"Another head is using {folder}. Stop it, or give this one its own --state-dir."
            ) from None
        path = folder / "state.db"
        try:
            self._open(path)
        except sqlite3.OperationalError as error:
            _log.error("Cannot use %s (%s). Running on, but nothing will outlast a restart.", path, error)
            self._start_afresh(":memory:")
        except (sqlite3.DatabaseError, msgspec.DecodeError, TypeError) as error:
            self._database.close()
            suffix = f".damaged-{time.time_ns()}"
            for part in list(folder.glob("state.db*")):
                if ".damaged" not in part.name:
                    part.rename(part.with_name(part.name + suffix))
            _log.error("%s is damaged (%s), and is set aside with the ending %s.", path, error, suffix)
            self._start_afresh(path)

    def save(self, clusters: Iterable[tuple[str, ClusterState]], changes: Iterable[Change] = ()) -> None:
        """On the disk, together, when this returns."""
        states = [(name, msgspec.json.encode(state)) for name, state in clusters]
        self._write(
            ("REPLACE INTO clusters VALUES (?, ?)", states),
            ("REPLACE INTO outbox VALUES (?, ?, ?)", list(map(msgspec.structs.astuple, changes))),
        )

    def forget(self, changes: Iterable[Change]) -> None:
        self._write(
            ("DELETE FROM outbox WHERE cluster = ? AND seq = ?", [(one.cluster, one.seq) for one in changes])
        )

    def close(self) -> None:
        self._resources.close()

    def _open(self, path: Path | str) -> None:
        self._database = sqlite3.connect(path, check_same_thread=False)
        self._resources.callback(self._database.close)
        if (found := self._database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            self.close()
            raise MotefuseError(
                f"{path} has state format {found}, and this release reads up to {FORMAT}. Upgrade motefuse."
            )
        self._database.executescript(_SCHEMA)
        rows = self._database.execute("SELECT name, state FROM clusters")
        self.clusters = {name: msgspec.json.decode(state, type=ClusterState) for name, state in rows}
        self.undelivered = [
            Change(*row) for row in self._database.execute("SELECT * FROM outbox ORDER BY seq")
        ]

    def _start_afresh(self, path: Path | str) -> None:
        self.failures += 1
        self._open(path)
        # The old count is lost, and the time in milliseconds is above any that it could have reached.
        self.new_cluster = ClusterState(seq_ceiling=time.time_ns() // 1_000_000)

    def _write(self, *statements: tuple[str, Sequence[Sequence[object]]]) -> None:
        try:
            with self._writing, self._database:
                for statement, rows in statements:
                    self._database.executemany(statement, rows)
        except sqlite3.Error as error:
            self.failures += 1
            if self.failures.bit_count() == 1:
                _log.error(
                    "Cannot save the head's state (%s; %d so far). Detection goes on.", error, self.failures
                )
