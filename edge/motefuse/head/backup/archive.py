"""The file of a backup. It is a zip of plain records, so a restore never opens another's SQLite file."""

import hashlib
import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Annotated

import msgspec
from msgspec import Meta, Struct

from motefuse.bundle import MAX_MEMBER_BYTES, Bundle
from motefuse.errors import MotefuseError
from motefuse.head.requests import Count
from motefuse.head.storage import state_db
from motefuse.head.storage.alarm import Alarm
from motefuse.head.storage.radio_state import RadioState
from motefuse.site.channel import TOPIC_NAME

FORMAT = 1
STATE, RECORDINGS, _MANIFEST = "state", "recordings", "backup.json"
# The tables of `state.db` that have one kind of record for each cluster, or for each LoRaWAN node.
STATE_TABLES: dict[str, type[Struct]] = {
    "clusters": state_db.ClusterState,
    "alarms": Alarm,
    "pauses": state_db.Pauses,
    "collections": state_db.Collection,
    "deployments": state_db.Deployment,
    "told": state_db.Told,
    "warnings": state_db.Warnings,
    "radios": RadioState,
}
_BUNDLE = re.compile(r"bundles/([0-9a-f]{12})\.mfb")
_LENGTH_BYTES = 4
_MOST_RECORD_BYTES = 2 * MAX_MEMBER_BYTES  # also of a bundle, and of the manifest
_LAST_SECOND = 1 << 33  # in the year 2242


class StateRow(Struct, frozen=True, array_like=True):
    table: str
    cluster: str
    state: bytes  # JSON

    def decoded(self) -> Struct:
        if self.table not in STATE_TABLES:
            raise ValueError(f"it has the unknown table {self.table!r:.80}")
        return msgspec.json.decode(self.state, type=STATE_TABLES[self.table])


class EntryRow(Struct, frozen=True, array_like=True, tag="entry"):
    place: Count
    cluster: str
    kind: str
    content: bytes


class SummaryRow(Struct, frozen=True, array_like=True, tag="summary"):
    cluster: str
    level: Annotated[int, Meta(ge=1, lt=64)]
    first_place: Count
    last_place: Count
    total: Count
    content: bytes


class ClusterBundles(Struct, frozen=True):
    """The ids of the bundle on the head's command line, and of the one that the cluster is meant to run."""

    given: str
    detector: str  # empty if the head had lost it


class _Versioned(Struct, frozen=True):
    format: int


class Manifest(_Versioned, frozen=True):
    made: Annotated[float, Meta(ge=0, lt=_LAST_SECOND)]  # seconds since 1970
    head: str
    identity: str  # of the recordings, by which `fetch` knows them
    last_place: Count  # that the recordings had used
    clusters: Annotated[dict[str, ClusterBundles], Meta(min_length=1)]
    digests: dict[str, str] = {}  # each other member's SHA-256


def bundle_member(bundle_id: str) -> str:
    return f"bundles/{bundle_id}.mfb"


def framed(row: StateRow | EntryRow | SummaryRow) -> bytes:
    content = msgspec.msgpack.encode(row)
    return len(content).to_bytes(_LENGTH_BYTES) + content


class _Pipe(io.RawIOBase):
    """It cannot seek, so `zipfile` never goes back to what has been taken out."""

    def __init__(self) -> None:
        self._written = bytearray()

    def write(self, content: bytes) -> int:  # type: ignore[override]
        self._written += content
        return len(content)

    def take(self) -> bytes:
        taken, self._written = bytes(self._written), bytearray()
        return taken


def stream(manifest: Manifest, members: Iterable[tuple[str, Iterable[bytes]]]) -> Iterator[bytes]:
    """The bytes of a backup, made a piece at a time from each member's name and pieces."""
    pipe, digests = _Pipe(), {}
    with zipfile.ZipFile(pipe, "w") as archive:
        for name, pieces in members:
            digest = hashlib.sha256()
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=name == RECORDINGS) as member:
                for piece in pieces:
                    digest.update(piece)
                    member.write(piece)
                    yield pipe.take()
            digests[name] = digest.hexdigest()
        content = msgspec.json.encode(msgspec.structs.replace(manifest, digests=digests))
        archive.writestr(zipfile.ZipInfo(_MANIFEST), msgspec.json.format(content))
    yield pipe.take()


class Archive:
    """An open backup. Its methods raise MotefuseError if it is damaged, or is from a later release."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        """This reads only the manifest. Errors call the file `name`."""
        self._name = name
        with self._reading():
            self._zip = zipfile.ZipFile(file)
            content = self._read(_MANIFEST)
            if (found := msgspec.json.decode(content, type=_Versioned).format) > FORMAT:
                raise MotefuseError(
                    f"{name} has backup format {found}, and this release reads up to {FORMAT}. Upgrade "
                    "motefuse."
                )
            self.manifest = msgspec.json.decode(content, type=Manifest)
            self.bundle_ids = [found[1] for found in map(_BUNDLE.fullmatch, self.manifest.digests) if found]
            self._check_members(file.seek(0, io.SEEK_END))

    def check(self) -> None:
        """Read all of it."""
        with self._reading():
            for name, expected in self.manifest.digests.items():
                with self._open(name) as member:
                    if hashlib.file_digest(member, "sha256").hexdigest() != expected:  # type: ignore[call-overload]
                        raise ValueError(f"its {name} has changed")
            tables: dict[str, set[str]] = {name: set() for name in self.manifest.clusters}
            for table, cluster, _ in self.state():
                tables.get(cluster, set()).add(table)
            for name, bundles in self.manifest.clusters.items():
                if not (TOPIC_NAME.fullmatch(name) and "deployments" in tables[name]):
                    raise ValueError(f"it has no record of the cluster {name!r:.80}")
                for bundle_id in filter(None, (bundles.given, bundles.detector)):
                    if self.bundle(bundle_id).id != bundle_id:
                        raise ValueError(f"its bundle {bundle_id} is another one")
            place = 0
            for row in self.recordings():
                if isinstance(row, EntryRow):
                    if not place < row.place <= self.manifest.last_place:
                        raise ValueError("its recordings are out of order")
                    place = row.place

    def bundle_content(self, bundle_id: str) -> bytes:
        with self._reading():
            return self._read(bundle_member(bundle_id))

    def bundle(self, bundle_id: str) -> Bundle:
        return Bundle.read(io.BytesIO(self.bundle_content(bundle_id)), f"A bundle in {self._name}")

    def state(self) -> Iterator[tuple[str, str, Struct]]:
        """Each record's table, cluster and content."""
        with self._reading():
            for content in self._records(STATE):
                row = msgspec.msgpack.decode(content, type=StateRow)
                yield row.table, row.cluster, row.decoded()

    def recordings(self) -> Iterator[EntryRow | SummaryRow]:
        with self._reading():
            yield from map(msgspec.msgpack.Decoder(EntryRow | SummaryRow).decode, self._records(RECORDINGS))

    def _check_members(self, file_bytes: int) -> None:
        known = {STATE, RECORDINGS, _MANIFEST, *map(bundle_member, self.bundle_ids)}
        names = self._zip.namelist()
        if strange := {*names, *self.manifest.digests} - known:
            raise ValueError(f"it has the strange member {min(strange)!r:.80}")
        if sorted(names) != sorted(known) or self.manifest.digests.keys() != known - {_MANIFEST}:
            raise ValueError("a member is missing, or is there twice")
        if sum(one.file_size for one in self._zip.infolist()) > file_bytes:
            raise ValueError("its members are larger than the file")

    def _open(self, name: str) -> IO[bytes]:
        if name not in self._zip.namelist():
            raise ValueError(f"it has no {name!r:.80}")
        if self._zip.getinfo(name).compress_type != zipfile.ZIP_STORED:
            raise ValueError(f"its {name} is compressed")
        return self._zip.open(name)

    def _read(self, name: str) -> bytes:
        with self._open(name) as member:
            if self._zip.getinfo(name).file_size > _MOST_RECORD_BYTES:
                raise ValueError(f"its {name} is over the limit of {_MOST_RECORD_BYTES >> 20} MB")
            return member.read(_MOST_RECORD_BYTES)

    def _records(self, name: str) -> Iterator[bytes]:
        with self._open(name) as member:
            while prefix := member.read(_LENGTH_BYTES):
                if (length := int.from_bytes(prefix)) > _MOST_RECORD_BYTES:
                    raise ValueError(f"a record is over the limit of {_MOST_RECORD_BYTES >> 20} MB")
                yield member.read(length)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (zipfile.BadZipFile, EOFError, OSError, OverflowError, RuntimeError, ValueError) as error:
            raise MotefuseError(f"{self._name} is damaged, or is not a backup ({error!s:.300}).") from error
