"""A log laid out on ticks, as the counts that the nodes would have read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from motefuse.arrays import Flags, Floats, Ints, Longs
from motefuse.codes import ABSENT, OFF
from motefuse.errors import MotefuseError
from motefuse.jit import kernel
from motefuse.readings.tick_reading import CHOICE_SIZE, end_tick, offer
from motefuse.rules import given_checks, rule_table
from motefuse.site.schema import Site
from motefuse.site.sums import sum_terms
from motefuse_node.rule.kinds import channel_counts
from motefuse_node.rule.sums import weighted_sum
from motefuse_trainer.logs.log import MICROSECONDS, Log
from motefuse_trainer.logs.size_limits import MAX_CELLS


@dataclass(frozen=True, eq=False)
class Timeline:
    counts: Ints  # [channels, ticks]; FAILED for a failed read, OFF in an outage, or ABSENT
    row_ticks: Longs  # the tick of each of the log's rows

    @property
    def ticks(self) -> int:
        return int(self.counts.shape[1])

    def running(self) -> Flags:
        """Flag the ticks in which any channel's source is running."""
        return np.asarray(self.counts.max(axis=0) > OFF)


def row_ticks_of(log: Log, site: Site) -> Longs:
    """The tick of each of the log's rows, which is the nearest."""
    period = site.period_seconds * MICROSECONDS
    gaps = np.diff(np.floor((log.times - log.times[0]) / period + 0.5).astype(np.int64), prepend=0)
    # Long gaps are shortened to this. By then every input has timed out, any alarm has ended and every
    # baseline is forgotten, so the rest of the gap would change nothing.
    channels = site.channels.values()
    settling = max(max(site.long_outage_ticks(one), 2 * site.report_timeout_ticks(one)) for one in channels)
    longest_gap = max(map(site.reading_timeout_ticks, channels)) + settling + 1
    row_ticks = np.cumsum(np.minimum(gaps, longest_gap, out=gaps))
    ticks = int(row_ticks[-1]) + 1
    if ticks * len(channels) > MAX_CELLS:
        raise MotefuseError(
            f"{log.name} is {ticks:,} ticks of {site.period_seconds:g} s on {len(channels)} channels; the "
            f"limit is {MAX_CELLS:,} ticks times channels. Use a longer period, or split the log."
        )
    return row_ticks


def lay_out(log: Log, site: Site) -> Timeline:
    """Each row goes to the nearest tick. A short gap holds the reading, and a long one is an outage.

    Of several rows in one tick, `motefuse.readings.tick_reading` says which counts.
    """
    row_ticks = row_ticks_of(log, site)
    timeline = Timeline(np.empty((len(site.channels), row_ticks[-1] + 1), np.int32), row_ticks)
    _fill_timeline(timeline, log, site)
    return timeline


def lay_end_to_end(logs: Sequence[Log], site: Site) -> tuple[Ints, list[Timeline]]:
    """The counts of all the logs, and each log's timeline, whose counts are a view of those."""
    row_ticks = [row_ticks_of(log, site) for log in logs]
    ends = np.cumsum([own[-1] + 1 for own in row_ticks])
    counts = np.empty((len(site.channels), ends[-1]), np.int32)
    timelines = list(map(Timeline, np.split(counts, ends[:-1], axis=1), row_ticks))
    for timeline, log in zip(timelines, logs, strict=True):
        _fill_timeline(timeline, log, site)
    return counts, timelines


def _fill_timeline(timeline: Timeline, log: Log, site: Site) -> None:
    log = log.in_units(site.units())
    counts, row_ticks = timeline.counts, timeline.row_ticks
    for position, (name, channel) in enumerate(site.channels.items()):
        if channel.sum:
            continue
        if not log.has(name):
            counts[position] = ABSENT
            continue
        series = log.series(name)
        logged = np.ones(len(row_ticks), np.bool_) if series.logged is None else series.logged
        holding = (site.reading_timeout_ticks(channel), bool(channel.on_change))
        rule = rule_table([given_checks(channel, site.period_seconds)])[0]
        choice = np.zeros(CHOICE_SIZE, np.int32)
        _fill(
            row_ticks, series.readings, logged, rule, channel.resolution, *holding, choice, counts[position]
        )
        for span in series.absent:
            first, after = (
                row_ticks[row] if row < len(row_ticks) else timeline.ticks
                for row in np.searchsorted(log.times, span)
            )
            counts[position, first:after] = ABSENT
    fill_sums(site, counts)


def fill_sums(site: Site, counts: Ints) -> None:
    """Compute each sum's row of `counts` from its inputs' rows."""
    names, channels = list(site.channels), list(site.channels.values())
    for position, inputs in site.sum_inputs().items():
        terms = np.array(sum_terms(names[position], site.channels, range(len(inputs))), np.int32)
        rules = rule_table([given_checks(channels[at], site.period_seconds) for at in inputs])
        _fill_sum(terms, rules, np.ascontiguousarray(counts[inputs].T), counts[position])
        counts[position, (counts[inputs] == ABSENT).any(axis=0)] = ABSENT


@kernel
def _fill_sum(terms: Ints, rules: Ints, inputs: Ints, counts: Ints) -> None:
    for tick in range(len(counts)):
        if inputs[tick, 0] == OFF:  # a sum runs when the node of its first input does
            counts[tick] = OFF
        else:
            counts[tick] = weighted_sum(terms, rules, inputs[tick])  # type: ignore[arg-type]


@kernel
def _fill(
    row_ticks: Longs,
    readings: Floats,
    logged: Flags,
    rule: Ints,
    resolution: float,
    timeout_ticks: int,
    on_change: bool,
    choice: Ints,
    counts: Ints,
) -> None:
    last_tick, last_counts = -1, OFF
    for row in range(len(row_ticks) + 1):
        if row < len(row_ticks) and not logged[row]:
            continue
        tick = row_ticks[row] if row < len(row_ticks) else len(counts)
        if 0 <= last_tick < tick:
            counts[last_tick] = end_tick(choice, last_counts)  # type: ignore[arg-type]
        held_ticks = timeout_ticks if on_change or tick - last_tick <= timeout_ticks else 0
        for between in range(last_tick + 1, tick):
            counts[between] = last_counts if between - last_tick <= held_ticks else OFF
        if row < len(row_ticks):
            last_tick, last_counts = tick, channel_counts(rule, readings[row], resolution)  # type: ignore[arg-type]
            offer(rule, choice, last_counts)  # type: ignore[arg-type]
