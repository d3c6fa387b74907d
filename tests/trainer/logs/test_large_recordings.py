"""Recordings are decoded in bulk, and those at the default cap fit a workstation's memory."""

import subprocess
import sys
import threading
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from large_recordings import SHAPES, readings, write
from motefuse import recordings
from motefuse.readings.recorded import RecordedCluster
from motefuse.recordings import Batch, Setting, Upload
from motefuse.site.schema import Site
from motefuse_trainer import LogOptions, parallel
from motefuse_trainer.logs.reading import read_logs

# A child inherits its parent's peak memory, so a small process starts the one that is measured.
LAUNCHER = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def decoded(*entries, **limits):
    site = Setting(Site(period_seconds=1))
    return RecordedCluster((recordings.pack("main", one)[2] for one in (site, *entries)), **limits)


def pairs(recorded, channel):
    return [pair for piece in recorded.readings(channel) for pair in np.transpose(piece).tolist()]


@pytest.mark.parametrize(("name", "megabytes"), [("bare", 2), ("wide", 1), ("flight", 1), ("collect", 0.1)])
def test_reading_takes_little_more_memory_than_the_readings(name, megabytes, tmp_path):
    shape, path = SHAPES[name], tmp_path / "recordings.db"
    steps = write(path, shape, megabytes)
    tracemalloc.start()
    try:
        logs = read_logs([path], LogOptions())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * path.stat().st_size + 4e6  # the last is for the piece in hand
    assert len(logs) == shape.clusters
    for cluster, log in enumerate(logs):
        expected = np.hstack([readings(shape, step, cluster) for step in range(steps)])
        np.testing.assert_array_equal([series.readings for series in log.channels.values()], expected)
        assert len(log.excerpts) == (len(log.times) // shape.batch_ticks if shape.every_ticks else 1)


def test_only_the_readings_in_a_range_of_time_are_kept():
    upload = Upload(23, 1, ["a", "b"], np.arange(8, dtype="<f4").tobytes())
    batches = [
        Batch(0, 2, {"early": ([1.0], [5.0])}),
        Batch(0, 12, {"a": ([10.0, 11.0, 12.0], [1.5, 2.5, 3.5])}),
        Batch(0, 23, uploads=[upload]),
    ]
    recorded = decoded(*batches, since=11, until=21)
    assert recorded.channels == {"a", "b"}
    assert pairs(recorded, "a") == [[11, 2.5], [12, 3.5], [20, 0], [21, 2]]
    assert pairs(recorded, "b") == [[20, 1], [21, 3]]


def test_whole_numbers_a_repeated_batch_and_a_restart():
    first = Batch(0, 5, {"a": ([1, 2.0], [300, -1])})
    recorded = decoded(first, first, Batch(8, 9, {"a": ([9.0], [4.0])}))
    np.testing.assert_array_equal(pairs(recorded, "a"), [[1, 300], [2, -1], [6, np.nan], [9, 4]])


@pytest.mark.parametrize(
    "damaged",
    [
        Batch(0, 2, {"a": ([2.0], [7.0]), "b": ([2.0], ["eight ch"])}),
        Batch(0, 2, {"a": ([2.0], 7.0)}),
        Batch(0, 2, {"a": ([2.0], [7.0])}, [Upload(2, 1, ["a", "b"], bytes(12))]),
        Batch(0, 2, uploads=[Upload(2, 1, [], bytes(4))]),
    ],
)
def test_a_damaged_batch_is_counted_and_adds_nothing(damaged):
    recorded = decoded(Batch(0, 1, {"a": ([1.0], [6.0])}), damaged)
    assert (recorded.damaged, recorded.channels, pairs(recorded, "a")) == (1, {"a"}, [[1, 6]])


@pytest.mark.parametrize(("ticks", "threads"), [(100_000, 4), (30_000_000, 1)])
def test_the_channels_of_a_very_long_log_take_turns_on_any_number_of_cores(ticks, threads, monkeypatch):
    monkeypatch.setattr(parallel, "THREADS", 4)
    together = threading.Barrier(threads, timeout=60)

    def work(_):
        together.wait()
        time.sleep(0.01)  # so that a pool with more threads would use them
        return threading.get_ident()

    assert len(set(parallel.map_on_cores(work, range(8), ticks))) == threads


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's count of peak memory")
def test_recordings_at_the_default_cap_train_and_retrain_within_4_gb(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-c", LAUNCHER, Path(sys.executable).with_name("motefuse"), *arguments]
        status, kilobytes = map(int, subprocess.check_output(command, cwd=tmp_path).split())
        print(arguments[0], "peaked at", kilobytes * 1024, "bytes")
        assert kilobytes * 1024 < 4e9
        return status

    path = tmp_path / "recordings.db"
    write(path, SHAPES["bare"], 20)
    assert run("train", path, "-o", "early.mfb") == 0
    path.unlink()
    write(path, SHAPES["bare"], 400)
    assert run("train", path, "-o", "whole.mfb") == 0
    assert run("retrain", "early.mfb", path, "-o", "later.mfb") in (0, 3, 4)
