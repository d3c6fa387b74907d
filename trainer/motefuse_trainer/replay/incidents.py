"""The list of a log's events and alarms, each with its times and its cause."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from motefuse.arrays import Flags, Longs
from motefuse.codes import ALARM
from motefuse_trainer.logs.log import MICROSECONDS, Log, time_text
from motefuse_trainer.replay.matching import alarm_episodes, match_alarms
from motefuse_trainer.replay.network import Replay

Kind = Literal["caught", "missed", "false alarm", "alarm"]


@dataclass(frozen=True)
class Incident:
    """An event or a false alarm. In a log with no labels, each is just an `alarm`."""

    kind: Kind
    log: str  # the log's name
    recording: int  # the log's position among those that were scored
    start: str | float  # a date in ISO 8601, or seconds in a log with no dates
    end: str | float  # the time of its last tick
    seconds: float
    delay_seconds: float | None  # from the start of a caught event to its alarm
    cause: tuple[str, ...]  # the channels that the head names as the alarm begins, strongest first
    already_on: bool  # whether the alarm was on before this began, and so told nobody anything new
    start_tick: int
    end_tick: int  # the tick after its last


def list_incidents(
    log: Log,
    recording: int,
    row_ticks: Longs,
    period_seconds: float,
    result: Replay,
    event: Flags,
    labelled: Flags,
) -> list[Incident]:
    """List one log's incidents in time order. `result` must come from a replay with `explain`."""
    alarm = result.decisions == ALARM
    found: list[tuple[int, int, Kind, int]]  # each ends with the tick in which it alarmed, or -1
    if log.labels is None:
        found = [(start, end, "alarm", start) for start, end in alarm_episodes(alarm).tolist()]
    else:
        matches = match_alarms(alarm, event, labelled)
        found = [
            (start, end, "caught" if tick >= 0 else "missed", tick)
            for (start, end), tick in zip(matches.events.tolist(), matches.caught_at.tolist(), strict=True)
        ]
        found += [(start, end, "false alarm", start) for start, end in matches.false_alarms.tolist()]
    found.sort()
    ticks = np.array([(start, end - 1) for start, end, *_ in found], np.int64).ravel()
    times = time_text(log.time_column(tick_times(log, row_ticks, period_seconds, ticks))).to_list()
    return [
        Incident(
            kind=kind,
            log=log.name.encode(errors="replace").decode(),  # a file's name need not be UTF-8, and JSON must
            recording=recording,
            start=times[2 * position],
            end=times[2 * position + 1],
            seconds=(end - start) * period_seconds,
            delay_seconds=(tick - start) * period_seconds if kind == "caught" else None,
            cause=result.causes.at(tick) if tick >= 0 else (),
            already_on=kind != "caught" and start > 0 and bool(alarm[start - 1] and alarm[start]),
            start_tick=start,
            end_tick=end,
        )
        for position, (start, end, kind, tick) in enumerate(found)
    ]


def tick_times(log: Log, row_ticks: Longs, period_seconds: float, ticks: Longs) -> Longs:
    """Each tick's time in microseconds. It counts from the latest row, as a timeline shortens long gaps."""
    rows = np.searchsorted(row_ticks, ticks, "right") - 1
    since_row = (ticks - row_ticks[rows]) * period_seconds * MICROSECONDS
    return np.asarray(log.times[rows] + since_row.astype(np.int64))
