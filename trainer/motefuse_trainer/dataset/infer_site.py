"""Working out from logs whatever the site file leaves open."""

import math
import re
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from motefuse.arrays import Floats
from motefuse.errors import MotefuseError, suggest
from motefuse.limits_bundle import limits_resolution
from motefuse.readings.units import PLAIN, common_unit, unit_factor
from motefuse.rules import check_reach
from motefuse.site.default_nodes import node_name, with_nodes
from motefuse.site.schema import Channel, Site
from motefuse.site.sources import ENTITY_ID, Statestream
from motefuse.site.sums import completed_sum
from motefuse_node.rule.counts import COUNT_LIMIT
from motefuse_node.rule.kinds import TOTAL_FOLD
from motefuse_trainer.dataset.kinds import with_kind
from motefuse_trainer.dataset.outer_limits import with_outer_limits
from motefuse_trainer.logs.log import MICROSECONDS, Log, Series
from motefuse_trainer.logs.sampling_period import channel_period, is_on_change, shortest_period
from motefuse_trainer.logs.table import match_name
from motefuse_trainer.progress import OnMessage, discard

_HEADROOM = 16  # readings this many times the usual largest still fit in counts
_FINEST_STEPS = 4000  # the most counts in a channel's usual range; more would only resolve noise
_TOTAL_HEADROOM = 4
_BOARD_COUNTS, _HEAD_COUNTS = 1 << 24, 1 << 53  # the whole numbers that their floats hold exactly
_KINDS: dict[str | None, str] = {
    "total": "a running total, so its increase per tick is what counts",
    "angle": "an angle, so its turn from its recent direction is what counts",
}
_MOST_SAMPLES = 100_000
_MISSED_READINGS = 3
_LEAST_LEVELS = 5
_POINTS_PER_INTERVAL = 98  # this gives a prime number of steps, so the points do not look rounded


def infer_site(
    logs: Sequence[Log], site: Site | None = None, on_note: OnMessage = discard, find_kinds: bool = True
) -> Site:
    """Complete a site from logs. If the site lists channels only those are used, and otherwise all."""
    site = site or Site()
    given = site.channels or _all_channels(logs)
    taken = {channel.node for channel in given.values()}
    nodes: dict[str, str] = {}
    channels, sizes = dict(given), {}
    hours = sum(int(log.times[-1] - log.times[0]) for log in logs) / (3600 * MICROSECONDS)
    for name, channel in given.items():
        if channel.sum:
            continue
        if not (having := [log for log in logs if log.has(name)]):
            resolution = channel.resolution or limits_resolution(channel)
            channels[name] = replace(channel, resolution=resolution, on_change=channel.is_on_change)
            check_reach(name, channels[name])
            sizes[name] = 0.0
            continue
        channel = replace(channel, unit=channel.unit or _logged_unit(having, name))
        series = [_in_unit(log, name, channel.unit, on_note) for log in having]
        if not channel.node and (source := series[0].node or name) not in nodes:
            nodes[source] = node_name(source, taken)
            taken.add(nodes[source])
        recordings = [_valid_readings(channel, one.readings) for one in series]
        if (find_kinds or channel.kind) and name not in site.level_channels():
            channel = with_kind(name, channel, recordings, hours)
        if channel.kind != given[name].kind:
            on_note(f"Taking {name} as {_KINDS[channel.kind]}. A site file can set its `kind`.")
        readings = np.concatenate(recordings)
        readings = readings[:: len(readings) // _MOST_SAMPLES + 1].copy()
        del recordings
        channels[name] = replace(
            channel,
            node=channel.node or nodes[source],
            resolution=channel.resolution or _resolution(channel, readings),
            on_change=channel.is_on_change
            or (channel.on_change is None and any(is_on_change(log, name) for log in having)),
        )
        _check_range(name, channels[name], readings, not channel.resolution)
        channels[name] = with_outer_limits(site, name, channels[name], readings)
        sizes[name] = float(np.median(np.abs(readings))) if readings.size else 0.0
    measured = {name: channels[name] for name in sizes}
    for name, channel in given.items():
        if channel.sum:
            size = sum(abs(weight) * sizes[one] for one, weight in channel.sum.items())
            channels[name] = with_outer_limits(
                site, name, completed_sum(channel, measured, size), np.zeros(0)
            )
            check_reach(name, channels[name])
    period_seconds = site.period_seconds or shortest_period(logs, measured)
    if period_seconds is None:
        raise MotefuseError(f"{logs[0].name} has too few rows to show its period. Give it with --period.")
    if strange := site.level_channels() - channels.keys():
        raise MotefuseError(
            f"The site names {min(strange)!r}, which is no channel. {suggest(min(strange), channels)}"
        )
    site = replace(site, period_seconds=period_seconds, channels=channels)
    channels |= {name: _with_timeout(logs, site, name) for name in measured}
    return with_nodes(replace(site, channels=channels))


def infer_site_without_logs(site: Site) -> Site:
    """Complete a site using points spread over its classes' intervals in place of readings."""
    if not site.period_seconds:
        raise MotefuseError(
            "With no log to show it, give the period: period_seconds in the site file, or --period."
        )
    edges: dict[str, list[float]] = {name: [] for name in site.channels}
    for one in site.classes.values():
        for name, interval in one.intervals.items():
            edges.setdefault(name, []).extend(np.linspace(*interval, _POINTS_PER_INTERVAL))
    rows = max(map(len, edges.values()), default=0)
    channels = {name: Series(np.resize(np.array(own, float), rows)) for name, own in edges.items()}
    times = np.arange(rows) * round(site.period_seconds * MICROSECONDS)
    return infer_site([Log("the site's intervals", times, channels)], site)


def _all_channels(logs: Sequence[Log]) -> dict[str, Channel]:
    names: dict[str, Channel] = dict.fromkeys(logs[0].channels, Channel())
    for log in logs[1:]:
        names |= {name: Channel() for name in log.channels if not match_name(name, names)}
    # An export of Home Assistant's history names the entities that its statestream publishes.
    return names | {
        name: Channel(source=Statestream(entity=name))
        for name, series in logs[0].channels.items()
        if series.on_change and not logs[0].site and re.match(ENTITY_ID, name)
    }


def _logged_unit(logs: Sequence[Log], name: str) -> str:
    units = [unit for log in logs if (unit := log.series(name).unit)]
    return common_unit(units) or next((unit for unit in units if unit != PLAIN), "")


def _in_unit(log: Log, name: str, unit: str, on_note: OnMessage) -> Series:
    written = log.series(name)
    series = written.in_unit(unit, name, log.name)
    if series.unit != written.unit:
        on_note(f"{log.name}: Converted {name!r} from {written.unit} to {unit}.")
    elif written.unit not in ("", PLAIN) and not unit_factor(written.unit, unit):
        on_note(f"{log.name}: Took {written.unit} in {name!r} to be the same unit as {unit}.")
    return series


def _with_timeout(logs: Sequence[Log], site: Site, name: str) -> Channel:
    """Lengthen the timeout of a slowly logged channel, so that it is not dead between its readings."""
    channel = site.channels[name]
    if channel.timeout_seconds or channel.on_change:
        return channel
    periods = (channel_period(log, name, False) or 0 for log in logs if log.has(name))
    needed = _MISSED_READINGS * max(periods, default=0)
    slow = needed > site.reading_timeout_ticks(channel) * site.period_seconds
    if not slow:
        return channel
    # A slow log does not show that the device sleeps, so its `offline` counts unless the site says so.
    source = channel.source
    if source and source.may_sleep is None:
        source = replace(source, may_sleep=False)
    return replace(channel, timeout_seconds=needed, source=source)


def _valid_readings(channel: Channel, column: Floats) -> Floats:
    readings = column[np.isfinite(column)]
    if channel.valid_min is not None:
        readings = readings[readings >= channel.valid_min]
    if channel.valid_max is not None:
        readings = readings[readings <= channel.valid_max]
    return readings


def _resolution(channel: Channel, readings: Floats) -> float:
    """The power of ten that the log is written in, unless that is too fine to be useful or to fit."""
    if not readings.size:
        return 0.01
    # Use quantiles, because the extremes may be error codes.
    lowest, low, high, highest = np.quantile(readings, [0.005, 0.03, 0.97, 0.995], method="nearest")
    limits = [abs(limit) for limit in (channel.alarm_below, channel.alarm_above) if limit is not None]
    largest = max(abs(lowest), abs(highest), *limits) or float(np.abs(readings).max()) or 1.0
    reach, spread = largest * _HEADROOM / COUNT_LIMIT, high - low
    if channel.kind == "angle":
        reach, spread = max(largest, channel.full_turn) * _HEADROOM / COUNT_LIMIT, channel.full_turn
    elif channel.kind == "total":
        # Its counts never run out, but a board's floats do, and its limits must lie below the fold.
        room = largest * _TOTAL_HEADROOM / (_HEAD_COUNTS if channel.is_foreign else _BOARD_COUNTS)
        reach = max(room, 2 * max([abs(channel.valid_min or 0), *limits]) / TOTAL_FOLD)
        rises = np.diff(readings)
        spread = np.median(rises[rises > 0]) if (rises > 0).any() else 0
    finest = math.ceil(math.log10(reach))
    if spread > 0:
        finest = max(finest, math.floor(math.log10(spread / _FINEST_STEPS)))
    finest = min(30, max(-30, finest))
    # A limit such as 8.55 needs its own digits, even where the log has fewer.
    written = np.concatenate([readings, limits])
    for exponent in range(0, finest, -1):
        steps = written / 10.0**exponent
        fits = np.abs(steps - np.round(steps)) < 1e-3
        # A few readings with more digits, such as filled-in ones, do not make the sensor finer.
        mostly = fits.mean() > 0.98 and fits[len(readings) :].all() and high - low >= 4 * 10.0**exponent
        if (fits.all() or mostly) and largest >= 10.0**exponent:
            return float(f"1e{exponent}")
    return float(f"1e{finest}")


def _check_range(name: str, channel: Channel, readings: Floats, inferred: bool) -> None:
    if inferred and len(np.unique(readings)) > _LEAST_LEVELS and np.ptp(readings) < channel.resolution:
        raise MotefuseError(
            f"Channel {name!r} varies by only {np.ptp(readings):.3g} around {np.median(readings):g}, which "
            "is finer than a node can count at that size. In the log and at the sensor, subtract the offset."
        )
    check_reach(name, channel, float(np.median(np.abs(readings))) if readings.size else 0.0)
