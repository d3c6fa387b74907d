"""Making a state folder from a backup.

The old head may have run on after the backup. So what it may have sent since is not sent again, and `seq` and
the recordings' places go on from the time in milliseconds, which is above any that it could have reached.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from motefuse import recordings
from motefuse.errors import MotefuseError
from motefuse.files.sqlite import prepare
from motefuse.head.backup.archive import Archive, EntryRow, bundle_member
from motefuse.head.storage import state_db, state_folder, summary_table
from motefuse.head.storage.alarm import Alarm
from motefuse.head.storage.state_db import ClusterState, Deployment, Lookout, Pauses, Told, Warnings


def restore(backup: Archive, folder: Path, now: float, replace_state: bool = False) -> Path | None:
    """Check a backup, and write it to `folder`. Returns where any state that it replaced is kept."""
    backup.check()
    with state_folder.locked(folder, f"A head is running on {folder}. Stop it, and then restore."):
        if state_folder.has_state(folder) and not replace_state:
            raise MotefuseError(
                f"{folder} already has a head's state. Add --force to replace it; it is then kept aside."
            )
        now = max(now, backup.manifest.made)  # a new Pi's clock may not be set yet
        try:
            with state_folder.new_state(folder) as new:
                _write_state(backup, new, now)
                _write_recordings(backup, new / state_folder.RECORDINGS, now)
        except (sqlite3.Error, OverflowError) as error:
            raise MotefuseError(
                f"Cannot restore to {folder} ({error}). Nothing there has changed."
            ) from error
        return state_folder.finish_replacing(folder)


def _write_state(backup: Archive, folder: Path, now: float) -> None:
    states = dict.fromkeys(backup.manifest.clusters, ClusterState())
    states |= {name: one for _, name, one in backup.state() if isinstance(one, ClusterState)}
    ids = {bundles.detector for bundles in backup.manifest.clusters.values() if bundles.detector}
    untrained = {one for one in ids if not backup.bundle(one).network.is_trained}
    for name, bundles in backup.manifest.clusters.items():
        if bundles.detector in untrained:  # a trained one may have been pushed since
            states[name] = replace(states[name], lookout=Lookout())
    with closing(sqlite3.connect(folder / state_folder.STATE_FILE)) as file:
        prepare(file, folder, state_db.SCHEMA + state_db.LATER_TABLES, state_db.FORMAT)
        for name, state in states.items():
            content = msgspec.json.encode(replace(state, seq_ceiling=max(state.seq_ceiling, int(now * 1000))))
            file.execute("INSERT INTO clusters VALUES (?, ?)", (name, content))
        for table, name, record in backup.state():
            content = msgspec.json.encode(_settled(record, name in states and states[name].alarm, now))
            if isinstance(record, Alarm):
                file.execute("REPLACE INTO alarms VALUES (?, ?, ?)", (name, record.number, content))
            elif not isinstance(record, ClusterState):
                file.execute(f"REPLACE INTO {table} VALUES (?, ?)", (name, content))
        (folder / state_folder.BUNDLES).mkdir()
        for bundle_id in backup.bundle_ids:
            content = backup.bundle_content(bundle_id)
            file.execute("INSERT INTO bundles VALUES (?, ?)", (bundle_id, content))
            (folder / bundle_member(bundle_id)).write_bytes(content)
        file.commit()


def _settled(record: Struct, in_alarm: bool, now: float) -> Struct:
    """A record without the work that the old head had yet to do, as it may have done that since."""
    match record:
        case Alarm():
            return replace(record, notice_owed=False)
        case Told():
            return Told(alarm=record.alarm and in_alarm)
        case Warnings():
            return replace(record, known=[replace(one, told=True) for one in record.known])
        case Pauses():
            return Pauses({name: span for name, span in record.spans.items() if span.end > now}, record.fresh)
        case Deployment():
            return replace(record, restored=True)
    return record


def _write_recordings(backup: Archive, folder: Path, now: float) -> None:
    """They keep their identity and places, so `fetch` goes on from where it was."""
    folder.mkdir(mode=0o700)
    with closing(sqlite3.connect(folder / recordings.FILE_NAME)) as file:
        prepare(file, folder, recordings.SCHEMA + summary_table.SCHEMA, recordings.FORMAT)
        file.execute("UPDATE identity SET id = ?", (backup.manifest.identity,))
        for row in backup.recordings():
            if isinstance(row, EntryRow):
                file.execute("INSERT INTO entries VALUES (?, ?, ?, ?)", astuple(row))
            else:
                file.execute("REPLACE INTO summaries VALUES (?, ?, ?, ?, ?, ?)", astuple(row))
        file.execute("DELETE FROM sqlite_sequence")
        last_place = max(backup.manifest.last_place, int(now * 1000))
        file.execute("INSERT INTO sqlite_sequence VALUES ('entries', ?)", (last_place,))
        file.commit()
