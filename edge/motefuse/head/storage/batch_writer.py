"""Gathering what a head hears and decides into batches, so that the disk is seldom written."""

import time
from collections.abc import Sequence
from math import nan

from motefuse.bundle import Bundle
from motefuse.head.storage.recordings_db import Archive
from motefuse.recordings import Batch, Mark, Pause, Setting, Upload

BATCH_SECONDS = 300
BATCH_BYTES = 1 << 20
_ENTRY_BYTES = 32


class Scribe:
    def __init__(self, archive: Archive, clusters: Sequence[str]) -> None:
        # The last of each in this tick, which is all that the engine sees, and bounds what a flood can write.
        self.readings: dict[tuple[int, str], float] = {}
        self.reports: dict[tuple[int, str], bytes] = {}
        self._archive, self._names = archive, clusters
        self._run = time.time()
        self._batches: dict[int, Batch] = {}
        self._holding: set[tuple[int, str]] = set()  # the channels that have had a reading since the last gap
        self._bytes = 0
        self._flush_at = time.monotonic() + BATCH_SECONDS

    def tick(self) -> None:
        if self._archive.cap_bytes and (self.readings or self.reports):
            now = time.time()
            for (cluster, name), reading in self.readings.items():
                times, values = self._batch(cluster).readings.setdefault(name, ([], []))
                times.append(now)
                values.append(reading)
            for (cluster, node), frame in self.reports.items():
                self._batch(cluster).reports.append((now, node, frame))
            self._holding.update(self.readings)
            self._grow(
                _ENTRY_BYTES * (len(self.readings) + len(self.reports)) + sum(map(len, self.reports.values()))
            )
        self.readings.clear()
        self.reports.clear()

    def tend(self) -> None:
        if time.monotonic() >= self._flush_at:
            self.flush()

    def note_gap(self) -> None:
        self.readings |= dict.fromkeys(self._holding, nan)
        self._holding.clear()

    def add_upload(self, cluster: int, upload: Upload) -> None:
        self._batch(cluster).uploads.append(upload)
        self._grow(len(upload.rows) + sum(map(len, upload.names)) + _ENTRY_BYTES)

    def add_decision(self, cluster: int, payload: bytes) -> None:
        self._batch(cluster).decisions.append(payload)
        self._grow(len(payload))

    def note(self, cluster: int, *entries: Mark | Pause) -> bool:
        """On the disk at once. Returns whether that worked."""
        return self._archive.note([(self._names[cluster], entry) for entry in entries])

    def note_bundles(self, bundles: dict[int, Bundle]) -> None:
        sites = {cluster: bundle.origin.site or bundle.network.site for cluster, bundle in bundles.items()}
        self._archive.note([(self._names[cluster], Setting(site)) for cluster, site in sites.items()])

    def flush(self) -> None:
        # A reading that holds in silence is known to have held for as long as there are batches.
        for cluster, _ in self._holding:
            self._batch(cluster)
        for batch in self._batches.values():
            batch.until = time.time()
        if self._batches and self._archive.cap_bytes:
            self._archive.add([(self._names[cluster], batch) for cluster, batch in self._batches.items()])
        self._batches, self._bytes, self._flush_at = {}, 0, time.monotonic() + BATCH_SECONDS

    def _batch(self, cluster: int) -> Batch:
        if cluster not in self._batches:
            self._batches[cluster] = Batch(self._run)
        return self._batches[cluster]

    def _grow(self, size: int) -> None:
        self._bytes += size
        if self._bytes >= BATCH_BYTES:
            self.flush()
