"""The rows that are added to a log, read just as `train` reads that log."""

import logging
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from motefuse.errors import MotefuseError
from motefuse_deploy.feeding.publishing import Row
from motefuse_trainer.logs.log import Log
from motefuse_trainer.logs.options import LogOptions
from motefuse_trainer.logs.reading import read_logs

POLL_SECONDS = 0.25
_CONTEXT_BYTES = 1 << 16  # of the start and of the rows before the new, which show how the file is written

_log = logging.getLogger(__name__)


def follow(path: Path, options: LogOptions) -> Iterator[Row]:
    """Rows that are there at the start are old. The file may be replaced or emptied at any time."""
    with tempfile.TemporaryDirectory() as folder:
        excerpt = Path(folder, path.name)

        def read(since_byte: int) -> Log | None:
            excerpt.write_bytes(content := _whole_lines(path, since_byte))
            try:
                return read_logs([excerpt], options)[0] if content.strip().count(b"\n") else None
            except MotefuseError as error:
                raise MotefuseError(str(error).replace(str(excerpt), str(path))) from error

        seen = _stamp(path)
        latest = dict.fromkeys(log.channels, -1) | _latest(log) if (log := read(seen[0])) else {}
        _log.info("Following %s.", path)
        failures, read_to = 0, seen[0]
        while True:
            time.sleep(POLL_SECONDS)
            try:
                if (stamp := _stamp(path)) == seen:
                    continue
                read_to = read_to if stamp[1] == seen[1] and stamp[0] >= read_to else 0
                seen, log = stamp, read(read_to)
            except (MotefuseError, OSError) as error:
                failures += 1
                if failures.bit_count() == 1:
                    _log.warning("%s Trying again when it changes.", error)
                continue
            if log:
                yield from _new_rows(log, latest)
                read_to, latest = seen[0], latest | _latest(log)


def _stamp(path: Path) -> tuple[int, int, int]:
    found = path.stat()
    return found.st_size, found.st_ino, found.st_mtime_ns


def _whole_lines(path: Path, since_byte: int) -> bytes:
    """The file's start and its end. A last line with no end may be half written."""
    with path.open("rb") as file:
        start = file.read(_CONTEXT_BYTES)
        # In UTF-16 a line's end has two bytes.
        end_of_line = b"\n\0" if start.startswith(b"\xff\xfe") else b"\n"
        if since_byte > 3 * _CONTEXT_BYTES:
            start = start[: start.rfind(end_of_line) + len(end_of_line)]
            file.seek(since_byte - _CONTEXT_BYTES)
            content = start + file.read().partition(end_of_line)[2]
        else:
            content = start + file.read()
    return b"".join(content.rpartition(end_of_line)[:2])


def _latest(log: Log) -> dict[str, int]:
    return {name: int(times[-1]) for name in log.channels if len(times := log.own_rows(name)[0])}


def _new_rows(log: Log, latest: dict[str, int]) -> Iterator[Row]:
    rows: dict[int, Row] = {}
    for name in log.channels:
        times, readings = log.own_rows(name)
        # A channel that shows up late has old rows too.
        first = np.searchsorted(times, latest.get(name, max(latest.values(), default=-1)), "right")
        for moment, reading in zip(times[first:].tolist(), readings[first:].tolist(), strict=True):
            rows.setdefault(moment, {})[name] = reading
    return (rows[moment] for moment in sorted(rows))
