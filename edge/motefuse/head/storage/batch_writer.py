"""Gathering what a head hears and decides into batches of recordings, so that the disk is seldom written."""

from collections.abc import Iterable
from math import nan

from motefuse.bundle import Bundle
from motefuse.head.clock import Clock
from motefuse.head.storage.recordings_db import RecordingsDb
from motefuse.recordings import Batch, Mark, Pause, Setting, Upload

BATCH_SECONDS = 300
BATCH_BYTES = 1 << 20
_ENTRY_BYTES = 32


class BatchWriter:
    """Clusters are given by name."""

    def __init__(self, recordings: RecordingsDb, clock: Clock) -> None:
        # The last reading of each channel and report of each node in this tick. A flood can write no more.
        self.readings: dict[tuple[str, str], float] = {}
        self.reports: dict[tuple[str, str], bytes] = {}
        self._kept: dict[
            tuple[str, str], float
        ] = {}  # the readings that this tick takes in place of the last
        self._recordings, self._clock = recordings, clock
        self._started = clock.time()
        self._batches: dict[str, Batch] = {}
        self._holding: set[tuple[str, str]] = set()  # the channels that have had a reading since the last gap
        self._bytes = 0
        self._flush_at = clock.monotonic() + BATCH_SECONDS

    def add_reading(self, cluster: str, channel: str, reading: float, kept: float | None) -> None:
        """`kept` is the reading, such as a door's opening, that the tick takes in place of any later one."""
        self.readings[cluster, channel] = reading
        if kept is None:
            self._kept.pop((cluster, channel), None)
        else:
            self._kept[cluster, channel] = kept

    def tick(self) -> None:
        """Record what the tick took. A last reading that it passed over belongs to the next tick."""
        passed_over = {
            key: self.readings[key] for key, kept in self._kept.items() if self.readings[key] != kept
        }
        self.readings |= self._kept
        if self._recordings.cap_bytes and (self.readings or self.reports):
            now = self._clock.time()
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
        self.readings, self._kept = passed_over, {}
        self.reports.clear()

    def flush_if_due(self) -> None:
        if self._clock.monotonic() >= self._flush_at:
            self.flush()

    def add_gap(self) -> None:
        """Record that messages may have been missed, so that no reading is taken to hold across the gap."""
        self.readings |= dict.fromkeys(self._holding, nan)
        self._holding.clear()

    def add_upload(self, cluster: str, upload: Upload) -> None:
        self._batch(cluster).uploads.append(upload)
        self._grow(len(upload.rows) + sum(map(len, upload.names)) + _ENTRY_BYTES)

    def add_decision(self, cluster: str, payload: bytes) -> None:
        self._batch(cluster).decisions.append(payload)
        self._grow(len(payload))

    def write_now(self, cluster: str, *entries: Mark | Pause) -> bool:
        """Write labels or pauses to the disk at once. Returns whether that worked."""
        return self._recordings.add_notes([(cluster, entry) for entry in entries])

    def write_sites(self, bundles: Iterable[tuple[str, Bundle]]) -> None:
        """Record the site that each of these clusters runs from now on."""
        self._recordings.add_notes(
            [(cluster, Setting(bundle.origin.site or bundle.network.site)) for cluster, bundle in bundles]
        )

    def flush_clusters(self, clusters: Iterable[str]) -> bool:
        """Write these clusters' batches now. Returns False if the disk failed."""
        batches = {cluster: self._batches[cluster] for cluster in clusters if cluster in self._batches}
        if written := self._write(batches):
            self._batches = {key: batch for key, batch in self._batches.items() if key not in batches}
        return written

    def flush(self) -> None:
        # A batch is written even if it is empty, to show that the last readings still held until now.
        for cluster, _ in self._holding:
            self._batch(cluster)
        self._write(self._batches)
        self._batches, self._bytes, self._flush_at = {}, 0, self._clock.monotonic() + BATCH_SECONDS

    def _write(self, batches: dict[str, Batch]) -> bool:
        for batch in batches.values():
            batch.until = self._clock.time()
        return not (batches and self._recordings.cap_bytes) or self._recordings.add_batches(
            list(batches.items())
        )

    def _batch(self, cluster: str) -> Batch:
        if cluster not in self._batches:
            self._batches[cluster] = Batch(self._started)
        return self._batches[cluster]

    def _grow(self, size: int) -> None:
        self._bytes += size
        if self._bytes >= BATCH_BYTES:
            self.flush()
