"""Writing a simulated past into a new head's state folder, so that the page has charts and alarms to show.

No detector ran over this time. Each opening of the door is written down as an alarm.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from motefuse.bundle import Bundle
from motefuse.head.clock import SYSTEM_CLOCK
from motefuse.head.storage.alarm import Alarm
from motefuse.head.storage.recordings_db import RecordingsDb
from motefuse.head.storage.state_db import StateDb
from motefuse.recordings import Batch, Entry, Mark, Pause, Setting, Upload
from motefuse_deploy.local.offline_head import offline_head
from motefuse_deploy.web_demo import cold_room

WEEKS = 3
_HOUR, _DAY = 3600, 86_400
_ROW_SECONDS = 60
_CAP_BYTES = 400 << 20


def write_past(state_dir: Path, bundle: Bundle, clusters: Sequence[str]) -> None:
    end = SYSTEM_CLOCK.time()
    start = end - WEEKS * 7 * _DAY
    with (
        closing(StateDb(state_dir)) as state,
        closing(RecordingsDb(state_dir / "recordings", _CAP_BYTES, SYSTEM_CLOCK)) as recordings,
    ):
        for room, cluster in enumerate(clusters):
            alarms = _alarms(room, end)
            cleaning = end - (2 + room) * _DAY
            notes: list[Entry] = [Setting(bundle.origin.site or bundle.network.site)]
            notes += [Mark(one.start, one.end, one.review) for one in alarms if one.end and one.review]
            recordings.add_notes([(cluster, one) for one in (*notes, Pause(cleaning, cleaning + _HOUR, ""))])
            recordings.add_batches([(cluster, batch) for batch in _batches(room, start, end, alarms)])
            state.save(alarms=[(cluster, alarm) for alarm in alarms])
        _summarise(recordings, bundle, clusters)


def _summarise(recordings: RecordingsDb, bundle: Bundle, clusters: Sequence[str]) -> None:
    """A running head would take minutes over this, and its charts would have gaps meanwhile."""
    with offline_head("demo", bundle, clusters, recordings) as parts:
        while parts.charts.summariser.advance():
            pass


def _alarms(room: int, end: float) -> list[Alarm]:
    """One every few days, of which the last has yet to be labelled."""
    draws = random.Random(room)
    days_ago = range(room, WEEKS * 7, 3 + 2 * room)[::-1]
    alarms = []
    for number, days in enumerate(days_ago, 1):
        start = end - days * _DAY - draws.uniform(5, 15) * _HOUR
        alarms.append(
            Alarm(
                number,
                start,
                because=["air", "humidity"],
                unacknowledged=False,
                end=start + draws.uniform(0.3, 1) * _HOUR,
                review="real" if number < len(days_ago) else None,
                ending="recovered",
            )
        )
    return alarms


def _batches(room: int, start: float, end: float, alarms: Sequence[Alarm]) -> Iterator[Batch]:
    """An hour in each, as uploads of the nodes."""
    for until in np.arange(end, start, -_HOUR)[::-1].tolist():
        begun = [(one.start, one.end or end) for one in alarms if one.start < until]
        opened, shut = begun[-1] if begun else (0, 0)
        times = [until - before for before in range(0, _HOUR, _ROW_SECONDS)][::-1]
        uploads = []
        for channels in cold_room.NODES.values():
            rows = [
                [cold_room.reading(name, room, time, opened, shut) for name in channels] for time in times
            ]
            uploads.append(
                Upload(until, _ROW_SECONDS, list(channels), np.round(rows, 1).astype("<f4").tobytes())
            )
        yield Batch(start, until, uploads=uploads)
