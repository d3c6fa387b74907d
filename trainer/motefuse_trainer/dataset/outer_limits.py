"""Hard limits around a site's classes, so that a reading far outside them all is not given to the nearest.

They are limits and not guards, because a guard waits before it trips and accepts a level that it starts at.
"""

import numpy as np
from msgspec.structs import replace

from motefuse.arrays import Floats
from motefuse.site.schema import Channel, Site
from motefuse_node.rule.counts import COUNT_LIMIT

_LEAST_MARGIN = 0.1  # of the span of all the classes
_STRAY_SHARE = 0.001  # of a log's readings at each end, which may be error codes


def with_outer_limits(site: Site, name: str, channel: Channel, readings: Floats) -> Channel:
    """Give a channel that has intervals a limit on each side where the user gave none.

    The limit lies past the intervals and the log's `readings` by the width of the outermost interval.
    """
    intervals = [one.intervals[name] for one in site.classes.values() if name in one.intervals]
    if not intervals:
        return channel
    edges = [edge for interval in intervals for edge in interval]
    if readings.size:
        edges += np.quantile(readings, [_STRAY_SHARE, 1 - _STRAY_SHARE], method="nearest").tolist()
    room = 2 * (channel.hysteresis or 0)  # an alarm at the user's own limit must still be able to end
    if channel.alarm_below is not None:
        edges.append(channel.alarm_below + room)
    if channel.alarm_above is not None:
        edges.append(channel.alarm_above - room)
    least = max(_LEAST_MARGIN * (max(edges) - min(edges)), channel.resolution)
    lowest, highest = min(intervals), max(intervals, key=lambda interval: interval[1])
    below = _in_whole_counts(min(edges) - max(lowest[1] - lowest[0], least), channel)
    above = _in_whole_counts(max(edges) + max(highest[1] - highest[0], least), channel)
    # A limit that no valid reading could pass is left out.
    reach = COUNT_LIMIT * channel.resolution
    valid_min = -reach if channel.valid_min is None else max(-reach, channel.valid_min)
    valid_max = reach if channel.valid_max is None else min(reach, channel.valid_max)
    if channel.alarm_below is None and valid_min < below:
        channel = replace(channel, alarm_below=below)
    if channel.alarm_above is None and above < valid_max:
        channel = replace(channel, alarm_above=above)
    return channel


def _in_whole_counts(reading: float, channel: Channel) -> float:
    return float(f"{round(reading / channel.resolution) * channel.resolution:.10g}")
