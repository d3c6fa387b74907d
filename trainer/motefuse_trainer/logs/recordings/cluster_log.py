"""Converting one cluster's recorded entries to a log.

Readings are rounded to ticks, the operator's marks become labels, and paused spans become failed reads.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import msgspec
import numpy as np

from motefuse.arrays import Floats, Longs
from motefuse.recordings import Batch, Entry, Mark, Pause, Setting
from motefuse.site.schema import Channel, Site
from motefuse_trainer.logs.log import MICROSECONDS, UNLABELLED, Labels, Log, Series
from motefuse_trainer.logs.merging import merge
from motefuse_trainer.logs.options import LogOptions
from motefuse_trainer.logs.table import match_name
from motefuse_trainer.windows import joined

LABEL = "label"  # the name by which --label and --ignore refer to the operator's marks
_CODES = {"quiet": 0, "false": 0, "real": 1, "missed": 1, "unsure": UNLABELLED}
_FLOAT32_DIGITS = 7


class _Grid:
    """Rounds times to whole periods after the first reading, so that all channels share the same rows."""

    def __init__(self, first: float, period_seconds: float) -> None:
        self.period = period_seconds * MICROSECONDS
        self._first = round(round(first, 0 if period_seconds >= 10 else 3) * MICROSECONDS)

    def snap(self, seconds: Floats | list[float]) -> Longs:
        ticks = np.floor((np.asarray(seconds, float) * MICROSECONDS - self._first) / self.period + 0.5)
        return np.asarray(self._first + np.round(ticks * self.period), np.int64)


def cluster_log(name: str, entries: list[Entry], options: LogOptions) -> Log | None:
    """The log of one cluster's entries, or None if they hold no readings."""
    batches = [entry for entry in entries if isinstance(entry, Batch)]
    sites = [entry.site for entry in entries if isinstance(entry, Setting)]
    site = sites[-1] if sites else Site()
    channels = site.channels | {key: one for each in sites for key, one in each.channels.items()}
    raw, uploaded = _raw_readings(batches, site.period_seconds), _uploaded_readings(batches)
    found = {
        channel: tuple(
            map(np.concatenate, zip(*raw.get(channel, []), *uploaded.get(channel, []), strict=True))
        )
        for channel in channels
        if (channel in raw or channel in uploaded) and not match_name(channel, options.ignore)
    }
    if not found:
        return None
    grid = _Grid(min(times.min() for times, _ in found.values()), site.period_seconds)
    pauses = list(
        {(one.start, one.channel, one.accepted): one for one in entries if isinstance(one, Pause)}.values()
    )
    marks = [one for one in entries if isinstance(one, Mark)]
    parts = [
        _channel_log(channel, channels[channel], times, values, grid, pauses)
        for channel, (times, values) in found.items()
    ]
    edges = np.zeros(0, np.int64)
    if any(series.on_change for part in parts for series in part.channels.values()):
        # A channel that is logged on change needs rows at each mark's start and end, and at the very end.
        spans = [edge for mark in marks for edge in (mark.start, mark.end + site.period_seconds)]
        edges = grid.snap([*spans, batches[-1].until])
        edges = edges[(edges > min(part.times[0] for part in parts)) & (edges <= edges[-1])]
    log = replace(
        merge(name, parts, edges), zone=options.timezone or "UTC", site=_without_ignored(site, options)
    )
    paused = [one for one in pauses if not one.accepted]
    notes = [f"Left out {len(paused)} paused span(s)."] if paused else []
    if marks and not options.events and not match_name(LABEL, options.ignore):
        log = replace(log, labels=_labels(log.times, marks, pauses, grid))
        assert log.labels is not None
        if unreviewed := np.count_nonzero(log.labels.codes == UNLABELLED):
            notes.append(f"{unreviewed:,} row(s) are not reviewed, and count as neither normal nor events.")
    if outside := sum(mark.end * MICROSECONDS < log.times[0] for mark in marks):
        notes.append(f"{outside} mark(s) are from before the first reading. Check their dates.")
    upload_times = [log.own_rows(channel)[0] for channel in found if channel in uploaded]
    return replace(
        log,
        notes=tuple(notes),
        excerpts=_excerpts(log, upload_times, site, grid.snap([one.end for one in pauses])),
    )


def _raw_readings(batches: list[Batch], period_seconds: float) -> dict[str, list[tuple[Floats, Floats]]]:
    """For each channel, the times and values of the raw readings that the head received, batch by batch."""
    columns = defaultdict(list)
    heard: set[str] = set()
    for batch, following in zip(batches, [*batches[1:], None], strict=False):
        for channel, (times, values) in batch.readings.items():
            if len(times) == len(values) > 0:
                heard.add(channel)
                columns[channel].append((np.array(times), np.array(values)))
        if following and following.run != batch.run:
            # The head stopped, so end each channel's last reading with a failed read.
            for channel in heard:
                columns[channel].append((np.array([batch.until + period_seconds]), np.array([np.nan])))
            heard = set()
    return columns


def _uploaded_readings(batches: list[Batch]) -> dict[str, list[tuple[Floats, Floats]]]:
    """For each channel, the times and values that its node's flight recorder uploaded, upload by upload."""
    columns = defaultdict(list)
    for upload in (upload for batch in batches for upload in batch.uploads):
        for channel, values in zip(upload.names, upload.columns(), strict=True):
            if len(values):
                columns[channel].append(
                    (
                        upload.time - upload.period_seconds * np.arange(len(values))[::-1],
                        _round_to_float32_digits(values),
                    )
                )
    return columns


def _round_to_float32_digits(values: Floats) -> Floats:
    """Round to the seven digits that a 32-bit float holds, so that 7.0100002 becomes 7.01 again."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** (_FLOAT32_DIGITS - np.ceil(np.log10(np.abs(values))))
        return np.where(values == 0, 0, np.round(values * scale) / scale)


def _channel_log(
    name: str, channel: Channel, seconds: Floats, values: Floats, grid: _Grid, pauses: list[Pause]
) -> Log:
    on_change = channel.is_on_change
    times, values = _last_at_each_time(grid.snap(seconds), np.where(np.isfinite(values), values, np.nan))
    for pause in (one for one in pauses if one.channel in ("", name)):
        start, end = grid.snap([pause.start, pause.end + grid.period / MICROSECONDS])
        first, after = np.searchsorted(times, [start, end])
        held = values[after - 1]
        values[first:after] = np.nan
        if on_change and after:
            times, values = _last_at_each_time(
                np.concatenate([[start, end], times]), np.concatenate([[np.nan, held], values])
            )
    return Log(
        name, times, {name: Series(values, unit=channel.unit, on_change=on_change)}, dated=True, zone="UTC"
    )


def _last_at_each_time(times: Longs, values: Floats) -> tuple[Longs, Floats]:
    order = np.argsort(times, kind="stable")
    kept = order[np.diff(times[order], append=times.max() + 1) > 0]
    return times[kept], values[kept]


def _labels(times: Longs, marks: list[Mark], pauses: list[Pause], grid: _Grid) -> Labels:
    """Label the rows from the operator's marks. A `quiet` mark labels only rows that no other mark has."""
    codes = np.full(len(times), UNLABELLED, np.int32)

    def rows(span: Mark | Pause) -> slice:
        start, end = grid.snap([span.start, span.end])
        return slice(np.searchsorted(times, start), np.searchsorted(times, end, "right"))

    quiet = np.zeros(len(times), np.bool_)
    for mark in marks:
        if mark.review in ("quiet", "unsure"):
            quiet[rows(mark)] = mark.review == "quiet"
        if mark.review != "quiet":
            codes[rows(mark)] = _CODES[mark.review]
    codes[quiet & (codes == UNLABELLED)] = _CODES["quiet"]
    for pause in pauses:
        if not pause.channel:
            codes[rows(pause)] = UNLABELLED
    return Labels(("0", "1"), codes)


def _excerpts(
    log: Log, upload_times: list[Longs], site: Site, pause_ends: Longs
) -> tuple[tuple[int, int], ...]:
    """The stretches to replay separately, because a node's baseline does not carry over between them.

    A new stretch starts after a gap between uploads, during which the baseline changed unrecorded, and after
    a pause or an acceptance, across which the level may have changed.
    """
    covered = np.unique(np.concatenate(upload_times)) if upload_times else log.times[[0, -1]]
    longest_gap = (site.heartbeat_ticks + site.grace_ticks) * site.period_seconds * MICROSECONDS
    gaps = np.flatnonzero(np.diff(covered) > longest_gap) if upload_times else np.zeros(0, np.int64)
    excerpts = []
    for start, end in joined(np.stack([covered, covered + 1], axis=1), gaps):
        cuts = [start, *np.unique(pause_ends[(pause_ends > start) & (pause_ends < end)]), end]
        excerpts += [(int(first), int(last)) for first, last in pairwise(cuts)]
    return tuple(excerpts)


def _without_ignored(site: Site, options: LogOptions) -> Site:
    channels = {
        name: channel
        for name, channel in site.channels.items()
        if not any(match_name(one, options.ignore) for one in (name, *channel.sum))
    }
    used = {channel.node or name for name, channel in channels.items()}
    return msgspec.structs.replace(
        site, channels=channels, nodes={node: one for node, one in site.nodes.items() if node in used}
    )
