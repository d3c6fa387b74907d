"""The state that a head keeps on disk: alarms, undelivered decisions and notices, pauses and bundles."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from motefuse.bundle import Bundle
from motefuse.files.sqlite import Database, Statement
from motefuse.head.requests import Ending
from motefuse.head.storage import state_folder
from motefuse.head.storage.alarm import Alarm
from motefuse.head.storage.history_state import HistoryState
from motefuse.head.storage.radio_state import RadioState
from motefuse.recordings import Pause
from motefuse.rules import NodeRules, node_rules
from motefuse.site.schema import Site

FORMAT = 1
KEPT_ALARMS = 1000  # of each cluster
ROUTINE_SAVE_SECONDS = 3600  # between saves of baselines, when no decision changes
SCHEMA = """
CREATE TABLE clusters (name TEXT PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE outbox (cluster TEXT, seq INTEGER, payload BLOB, PRIMARY KEY (cluster, seq)) WITHOUT ROWID;
CREATE TABLE alarms (cluster TEXT, number INTEGER, state BLOB, PRIMARY KEY (cluster, number)) WITHOUT ROWID;
CREATE TABLE pauses (name TEXT PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE collections (name TEXT PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE deployments (name TEXT PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE bundles (id TEXT PRIMARY KEY, content BLOB NOT NULL);
CREATE TABLE notices (webhook TEXT, number INTEGER, payload BLOB, PRIMARY KEY (webhook, number));
"""
# A file from release 0.1.0 has the same format, but not these tables.
LATER_TABLES = """
CREATE TABLE IF NOT EXISTS told (name TEXT PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS warnings (name TEXT PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS radios (name TEXT PRIMARY KEY, state BLOB NOT NULL);
"""
_encode = msgspec.json.encode
State = TypeVar("State", bound=Struct)
BundleId = Annotated[str, Meta(pattern=r"^([0-9a-f]{12})?$")]


class ChannelState(Struct, frozen=True, array_like=True):
    resolution: float
    tripped: int  # the limit and guard flags
    rule_state: list[int]  # where the head applies the rule itself; otherwise empty


class Lookout(Struct):
    """A cluster's search for signs of a bundle that ran before its head had any state."""

    until_tick: int | None = None  # None until the broker's retained messages have been read
    unheard: dict[str, list[int]] = {}  # by node, the ids of the rules that this head has sent it


class BundleTrace(Struct, frozen=True, omit_defaults=True):
    """What is known of the bundle that a cluster last ran. The head keeps it retained at the broker."""

    trained: bool
    bundle: BundleId = ""  # empty if only its rules are known
    rules: dict[str, int] = {}  # their ids, by node
    rewired: bool = False  # it sent nodes other wiring than they were flashed with

    def is_lacking_from(self, bundle: Bundle) -> bool:
        """Whether it had a trained detector or sent wiring, and is another one than this."""
        if self.bundle or not self.trained:
            return (self.trained or self.rewired) and self.bundle != bundle.id
        by_node = node_rules(bundle.network.site, bundle.network.rules)
        return not self.rules.items() <= {node: one.id for node, one in by_node.items()}.items()


class ClusterState(Struct, frozen=True):
    seq_ceiling: int = 0  # no decision has been published with a higher `seq`
    alarm: bool = False
    channels: dict[str, ChannelState] = {}
    history: HistoryState = msgspec.field(default_factory=HistoryState)
    saved_at: float = 0.0  # seconds since 1970, or 0 if that is not known
    lookout: Lookout | None = None


class Change(Struct, frozen=True):
    """A change of decision that the broker has not acknowledged."""

    cluster: str
    seq: int
    payload: bytes


class Told(Struct, frozen=True):
    """What people have been told of a cluster, and have yet to hear the end of."""

    alarm: bool = False
    ending: Ending | None = None  # that they have been told of, while an all-clear may still follow
    unknown_since: float | None = None
    missing: list[str] = []


class StoredWarning(Struct):
    kind: str
    node: str
    text: str
    told: bool = False
    ended: float | None = None  # seconds since 1970


class Warnings(Struct):
    known: list[StoredWarning] = []  # those in force, and those that ended lately
    low_volts: dict[str, float] = {}  # by node, as worked out from its battery's highest voltage


class Acceptance(Struct, frozen=True):
    """An `accept` that a node has yet to carry out."""

    start: float
    end: float  # when the head stops asking
    channels: list[str]


class Pauses(Struct):
    spans: dict[str, Pause] = {}  # by channel
    fresh: dict[str, dict[str, int]] = {}  # by node and channel, the number of its last `accept`
    accepting: dict[str, Acceptance] = {}  # by node


class Collection(Struct, frozen=True):
    start: float
    end: float


class Deployment(Struct, frozen=True):
    """Which bundle a cluster runs, which it is changing to, and which it ran before."""

    given: str  # a digest of the file on the command line
    running: str
    staged: str = ""
    forced: bool = False
    returning: bool = False  # the staged bundle is a rollback
    earlier: tuple[str, ...] = ()  # the bundles to roll back to, latest first
    site: Site | None = None  # under `run --site`, the site file that these bundles go with
    suspended: str = ""  # a pushed bundle that cannot run, for which `running` stands in
    restored: bool = False  # from a backup, and no head has started on it since
    lost: BundleTrace | None = None  # of the suspended bundle, if it ran before the head had any state
    lost_rules: dict[str, NodeRules] = {}  # those of that bundle, which the nodes keep


class StateDb:
    def __init__(self, folder: Path | None) -> None:
        """With no folder, nothing outlasts the process."""
        self._writing = threading.RLock()
        self._gathered: list[Statement] | None = None
        with ExitStack() as resources:
            if folder:
                refusal = f"Another head is using {folder}. Stop it, or give this one its own --state-dir."
                resources.enter_context(state_folder.locked(folder, refusal))
            self._database = Database(folder and folder / state_folder.STATE_FILE, SCHEMA, FORMAT, self._load)
            resources.callback(self._database.close)
            self._resources = resources.pop_all()
        self.path = self._database.path
        self.was_lost = self.failures > 0  # the file was damaged, or could not be opened

    @property
    def failures(self) -> int:
        return self._database.failures

    @contextmanager
    def one_write(self) -> Iterator[None]:
        """Make one transaction, at the end, of all that this thread writes inside. Other writers wait."""
        with self._writing:
            if self._gathered is not None:
                yield
                return
            self._gathered = []
            try:
                yield
            finally:
                statements, self._gathered = self._gathered, None
                if statements:
                    self._database.write(*statements)

    def save(
        self,
        clusters: Iterable[tuple[str, ClusterState]] = (),
        changes: Iterable[Change] = (),
        alarms: Iterable[tuple[str, Alarm]] = (),
    ) -> bool:
        """Write these in one transaction. Returns whether they are on the disk."""
        rows = [(cluster, alarm.number, _encode(alarm)) for cluster, alarm in alarms]
        return self._write(
            ("REPLACE INTO clusters VALUES (?, ?)", [(name, _encode(state)) for name, state in clusters]),
            ("REPLACE INTO outbox VALUES (?, ?, ?)", list(map(msgspec.structs.astuple, changes))),
            ("REPLACE INTO alarms VALUES (?, ?, ?)", rows),
            (
                "DELETE FROM alarms WHERE cluster = ? AND number = ?",
                [(cluster, number - KEPT_ALARMS) for cluster, number, _ in rows if number > KEPT_ALARMS],
            ),
        )

    def forget(self, changes: Iterable[Change]) -> None:
        self._write(
            ("DELETE FROM outbox WHERE cluster = ? AND seq = ?", [(one.cluster, one.seq) for one in changes])
        )

    def alarms(self, cluster: str, last: int = KEPT_ALARMS) -> list[Alarm]:
        """A cluster's last stored alarms, oldest first."""
        query = "SELECT state FROM alarms WHERE cluster = ? ORDER BY number DESC LIMIT ?"
        rows = reversed(self._database.read(query, cluster, last))
        return [msgspec.json.decode(state, type=Alarm) for (state,) in rows]

    def save_pauses(self, cluster: str, pauses: Pauses) -> None:
        self._write(("REPLACE INTO pauses VALUES (?, ?)", [(cluster, _encode(pauses))]))

    def save_collection(self, cluster: str, collection: Collection) -> None:
        self._write(("REPLACE INTO collections VALUES (?, ?)", [(cluster, _encode(collection))]))

    def save_told(self, cluster: str, told: Told) -> None:
        self._write(("REPLACE INTO told VALUES (?, ?)", [(cluster, _encode(told))]))

    def save_warnings(self, cluster: str, warnings: Warnings) -> None:
        self._write(("REPLACE INTO warnings VALUES (?, ?)", [(cluster, _encode(warnings))]))

    def radio(self, cluster: str, node: str) -> RadioState:
        """A LoRaWAN node's record, which is the same object each time."""
        return self._radios.setdefault(f"{cluster}/{node}", RadioState())

    def save_radio(self, cluster: str, node: str) -> bool:
        row = f"{cluster}/{node}", _encode(self.radio(cluster, node))
        return self._write(("REPLACE INTO radios VALUES (?, ?)", [row]))

    def save_deployment(self, cluster: str, deployment: Deployment, bundles: dict[str, bytes]) -> bool:
        """A bundle is kept for as long as any cluster's deployment names it."""
        unused = (
            "DELETE FROM bundles WHERE NOT EXISTS (SELECT 1 FROM deployments WHERE instr(CAST(state AS "
            "TEXT), id))"
        )
        return self._write(
            ("REPLACE INTO deployments VALUES (?, ?)", [(cluster, _encode(deployment))]),
            ("REPLACE INTO bundles VALUES (?, ?)", list(bundles.items())),
            (unused, [()]),
        )

    def bundle(self, bundle_id: str) -> bytes:
        """A stored bundle's content, which is empty if there is no such bundle."""
        rows = self._database.read("SELECT content FROM bundles WHERE id = ?", bundle_id)
        return bytes(rows[0][0]) if rows else b""

    def has_bundle(self, bundle_id: str) -> bool:
        return bool(self._database.read("SELECT 1 FROM bundles WHERE id = ?", bundle_id))

    def notices(self, webhook: str) -> list[tuple[int, bytes]]:
        return self._database.read(
            "SELECT number, payload FROM notices WHERE webhook = ? ORDER BY number", webhook
        )

    def save_notice(self, webhook: str, number: int, payload: bytes) -> None:
        self._write(("REPLACE INTO notices VALUES (?, ?, ?)", [(webhook, number, payload)]))

    def forget_notices(self, webhook: str, numbers: Iterable[int]) -> None:
        rows = [(webhook, number) for number in numbers]
        self._write(("DELETE FROM notices WHERE webhook = ? AND number = ?", rows))

    def close(self) -> None:
        with self._writing:  # a notice that has just been delivered must be forgotten, or it would go again
            self._resources.close()

    def _write(self, *statements: Statement) -> bool:
        with self._writing:
            if self._gathered is None:
                return self._database.write(*statements)
            self._gathered += statements
            return True

    def _load(self, connection: sqlite3.Connection) -> None:
        def by_cluster(query: str, kind: type[State]) -> dict[str, State]:
            return {row[0]: msgspec.json.decode(row[1], type=kind) for row in connection.execute(query)}

        connection.executescript(LATER_TABLES)
        self.told = by_cluster("SELECT * FROM told", Told)
        self.warnings = by_cluster("SELECT * FROM warnings", Warnings)
        self._radios = by_cluster("SELECT * FROM radios", RadioState)
        self.clusters = by_cluster("SELECT * FROM clusters", ClusterState)
        self.latest_alarms = by_cluster("SELECT cluster, state FROM alarms ORDER BY cluster, number", Alarm)
        owed = (
            "SELECT cluster, state FROM alarms WHERE instr(CAST(state AS TEXT), ?) ORDER BY cluster, number"
        )
        self.owed_alarms = [
            (cluster, msgspec.json.decode(state, type=Alarm))
            for cluster, state in connection.execute(owed, ['"notice_owed":true'])
        ]
        self.pauses = by_cluster("SELECT * FROM pauses", Pauses)
        self.collections = by_cluster("SELECT * FROM collections", Collection)
        self.deployments = by_cluster("SELECT * FROM deployments", Deployment)
        self.undelivered = [Change(*row) for row in connection.execute("SELECT * FROM outbox ORDER BY seq")]
