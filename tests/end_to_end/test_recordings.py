"""From what a head hears to a log on the workstation."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

import motefuse_trainer as trainer
from command import motefuse, refusal
from hand_network import hand_network
from motefuse.head.storage.recordings_db import RecordingsDb
from motefuse.recordings import Batch, Upload
from motefuse_trainer.logs.excerpts import split_excerpts
from motefuse_trainer.logs.reading import read_logs
from simulation.broker import VirtualClock
from simulation.head import VirtualHead

START = 1_800_000_000


def test_readings_marks_and_pauses_come_back_as_a_log(tmp_path):
    head = VirtualHead(hand_network({"ph": "tank", "flow": "pipe"}), tmp_path)
    for tick in range(300):
        head.clock.wall_offset = START + tick - head.clock.now
        head.send("motefuse/main/reading/ph", b"20" if 50 <= tick < 60 else b"7")
        if tick % 10 == 9 and not 200 <= tick < 250:
            head.send("motefuse/main/node/pipe/upload", b'["flow"]\n' + np.full(10, 3.01, "<f4").tobytes())
        if tick == 100:
            head.ask("pause", channel="ph", seconds=600)
        if tick == 119:
            head.ask("resume", channel="ph")
        head.daemon.tick()
    head.ask("label", review="real", alarms=[1])
    head.close()
    (log,) = read_logs([tmp_path / "recordings" / "recordings.db"], trainer.LogOptions())
    ph = log.series("ph").readings
    assert (log.times == (START + np.arange(300)) * 10**6).all()
    assert np.flatnonzero(np.isnan(ph)).tolist() == list(range(100, 120))
    assert np.flatnonzero(ph == 20).tolist() == list(range(50, 60))
    assert log.own_rows("flow")[1].tolist() == [3.01] * 250
    assert (
        np.flatnonzero(log.labels.codes == 1).tolist() == list(range(50, 61))
        and not (log.labels.codes == 0).any()
    )
    assert [len(part.times) for part in split_excerpts([log])] == [119, 81, 50]
    with pytest.raises(trainer.MotefuseError, match="label quiet"):
        trainer.train(tmp_path / "recordings" / "recordings.db", model="vote")


@pytest.mark.parametrize("payload", [b"", b"[]\n", b'["ph"]\nabc', b'["flow"]\nabcd', b"[" * 5000, b"\xff"])
def test_a_bad_upload_is_counted_and_not_recorded(payload, tmp_path):
    head = VirtualHead(hand_network(), tmp_path)
    head.send("motefuse/main/node/tank/upload", payload)
    head.close()
    assert head.parts.router.faults.total() == 1
    with pytest.raises(trainer.MotefuseError, match="has no readings"):
        trainer.inspect(tmp_path / "recordings" / "recordings.db")


def test_the_disk_stays_within_the_cap_and_the_days_budget(tmp_path):
    clock, random = VirtualClock(), np.random.default_rng(0)

    def add(archive):
        archive.add_batches([("main", Batch(0, uploads=[Upload(0, 1, ["ph"], random.bytes(20_000))]))])

    with closing(RecordingsDb(tmp_path, 1 << 20, clock)) as archive:
        for _ in range(20):
            add(archive)
        assert archive.dropped == 20 - (1 << 18) // 20_100
        for _ in range(200):
            clock.sleep(10_000)
            add(archive)
        assert archive.dropped == 7 and archive.page("main", 0, 0, 10)[0][0] > 150
    assert 900_000 < (tmp_path / "recordings.db").stat().st_size < 1.05 * (1 << 20)


def test_a_kill_while_writing_loses_at_most_the_batch_in_hand(tmp_path):
    source = f"""
import itertools, os, pathlib, time
from motefuse.head.storage.recordings_db import RecordingsDb
from motefuse.recordings import Batch
archive = RecordingsDb(pathlib.Path({str(tmp_path)!r}), 1 << 34, time)
for number in itertools.count(1):
    archive.add_batches([("main", Batch(0, decisions=[os.urandom(50_000)]))])
    print(flush=True)
"""
    written = 0
    for batches in (3, 17, 8):
        with subprocess.Popen([sys.executable, "-c", source], stdout=subprocess.PIPE) as writer:
            written += len(writer.stdout.read(batches))
            writer.kill()
            written += len(writer.stdout.read())
        with closing(sqlite3.connect(tmp_path / "recordings.db")) as file:
            assert file.execute("PRAGMA integrity_check").fetchone() == ("ok",)
            kept = file.execute("SELECT count(*) FROM entries").fetchone()[0]
        assert written <= kept <= written + 1
        written = kept


def test_fetch_adds_only_what_is_new_and_carries_large_entries_whole(
    tmp_path, monkeypatch, broker, head, subscribe
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MOTEFUSE_BROKER", broker.url)
    client, random = subscribe(broker, "none"), np.random.default_rng(0)
    names = [f"c{number}" for number in range(12)]
    head(broker, hand_network(dict.fromkeys(names, "tank"), period_seconds=1))
    for some in (names[:9], names[9:]):
        for name in some:
            client.publish(
                "motefuse/main/node/tank/upload",
                json.dumps([name]).encode() + b"\n" + random.random(4000, np.float32).tobytes(),
            )
        motefuse("fetch")
    assert motefuse("fetch").startswith("Added 0 ")
    motefuse("label", "missed", began := f"{datetime.now(UTC) - timedelta(minutes=30)}", "20m ago")
    motefuse("label", "quiet", began, "10m ago")
    motefuse("fetch", "-o", "again.db")
    labels = trainer.inspect(["again.db", "recordings.db"]).labels
    assert abs(labels["1"] - 600) < 100 and abs(labels["0"] - 600) < 100
    assert [
        one["readings"]
        for one in json.loads(motefuse("inspect", "recordings.db", "--json"))["channels"].values()
    ] == [4000] * 12
    Path("notes.txt").write_text("mine")
    assert (
        "not a file of recordings" in refusal("fetch", "-o", "notes.txt")
        and Path("notes.txt").read_text() == "mine"
    )
    assert "not in the future" in refusal(
        "label", "missed", "now", f"{datetime.now(UTC).year + 1}-06-01 10:00"
    )
    assert "is not a time" in refusal("label", "quiet", "01/02/2026", "now")
