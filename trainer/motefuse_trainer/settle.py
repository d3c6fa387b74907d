"""Working out from logs whatever the site file leaves open."""

import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from motefuse.arrays import Floats
from motefuse.errors import MotefuseError
from motefuse.site import Channel, Site
from motefuse_node.rule import COUNT_LIMIT
from motefuse_trainer.logs.log import MICROSECONDS, Log

_HEADROOM = 16  # readings this many times the usual largest still fit in counts
_FINEST_STEPS = 4000  # across a channel's usual range: finer counts would only follow noise
_MOST_SAMPLES = 100_000


def settle_site(logs: Sequence[Log], site: Site | None = None) -> Site:
    """A site that names channels limits the network to them. Otherwise every channel is used."""
    site = site or Site()
    given = site.channels or {name: Channel() for log in logs for name in log.channels}
    taken = {channel.node for channel in given.values()}
    channels = {}
    for name, channel in given.items():
        series = [log.series(name) for log in logs]
        node = channel.node or _node_name(name, taken)
        taken.add(node)
        channels[name] = replace(
            channel,
            node=node,
            unit=channel.unit or series[0].unit,
            resolution=channel.resolution or _resolution(channel, [one.readings for one in series]),
        )
        _check_range(name, channels[name], [one.readings for one in series])
    return replace(site, period_seconds=site.period_seconds or shortest_period(logs), channels=channels)


def shortest_period(logs: Sequence[Log]) -> float:
    periods = [period for log in logs if (period := infer_period(log))]
    if not periods:
        raise MotefuseError(f"{logs[0].name} has one row, which is too few to show its period.")
    return max(0.001, min(periods))


def infer_period(log: Log) -> float | None:
    """The usual time between rows, with the clock's jitter averaged out."""
    gaps = np.diff(log.times) / MICROSECONDS
    if not gaps.size:
        return None
    middle = np.quantile(gaps, 0.5, method="lower")
    mean = float(gaps[np.abs(gaps - middle) <= 0.4 * middle].mean())
    for unit in (3600, 60, 1):
        if mean >= 0.99 * unit and math.isclose(mean, round(mean / unit) * unit, rel_tol=0.003):
            return float(round(mean / unit) * unit)
    return float(f"{mean:.3g}")


def _node_name(channel: str, taken: set[str]) -> str:
    plain = unicodedata.normalize("NFKD", channel).encode("ascii", "ignore").decode()
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", plain).strip("_")[:56] or "node"
    name, number = stem, 1
    while name in taken:
        number += 1
        name = f"{stem}_{number}"
    return name


def _usual_readings(channel: Channel, columns: list[Floats]) -> Floats:
    readings = np.concatenate([column[np.isfinite(column)] for column in columns])
    readings = readings[:: len(readings) // _MOST_SAMPLES + 1]
    if channel.valid_min is not None:
        readings = readings[readings >= channel.valid_min]
    if channel.valid_max is not None:
        readings = readings[readings <= channel.valid_max]
    return readings


def _resolution(channel: Channel, columns: list[Floats]) -> float:
    """The power of ten that the log is written in, unless that is too fine to be useful or to fit."""
    readings = _usual_readings(channel, columns)
    if not readings.size:
        return 0.01
    low, high = np.quantile(readings, [0.005, 0.995], method="nearest")
    limits = [abs(limit) for limit in (channel.alarm_below, channel.alarm_above) if limit is not None]
    largest = max(abs(low), abs(high), *limits) or float(np.abs(readings).max()) or 1.0
    finest = math.ceil(math.log10(largest * _HEADROOM / COUNT_LIMIT))
    if high > low:
        finest = max(finest, math.floor(math.log10((high - low) / _FINEST_STEPS)))
    finest = min(30, max(-30, finest))
    # A limit such as 8.55 needs its own digits, even where the log has fewer.
    written = np.concatenate([readings, limits])
    for exponent in range(0, finest, -1):
        steps = written / 10.0**exponent
        if np.abs(steps - np.round(steps)).max() < 1e-3 and largest >= 10.0**exponent:
            return float(f"1e{exponent}")
    return float(f"1e{finest}")


def _check_range(name: str, channel: Channel, columns: list[Floats]) -> None:
    readings = _usual_readings(channel, columns)
    sizes = [abs(limit) for limit in (channel.alarm_below, channel.alarm_above) if limit is not None]
    if readings.size:
        sizes.append(float(np.median(np.abs(readings))))
    if max(sizes, default=0) >= (reach := COUNT_LIMIT * channel.resolution):
        raise MotefuseError(
            f"Channel {name!r} has readings or a limit near {max(sizes):g}, but at a resolution of "
            f"{channel.resolution:g} a node counts only to {reach:g}. Give it a coarser resolution."
        )
