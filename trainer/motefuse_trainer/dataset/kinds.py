"""Recognising running totals and angles in a log. Any channel that is in doubt stays a level."""

import math
import re
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from motefuse.arrays import Floats
from motefuse.site.schema import Channel

_LEAST_RISES = 50  # noise would have made a level fall in this many moves
_LEAST_NAMED_RISES = 5
_MOST_FALLS = 0.02  # of a total's rises, or ten times that if its name says what it is
_LEAST_HOURS = 24  # a temperature can rise for hours on end, but not through a day and a night
_TOTAL_WORDS = {"total", "cumulative", "counter", "count", "meter", "odometer", "uptime", "energy", "rain"}
_TOTAL_WORDS |= {"rainfall", "pulses", "wh", "kwh", "mwh", "m3"}
_ANGLE_WORDS = {
    "dir",
    "direction",
    "winddir",
    "wdir",
    "wd",
    "heading",
    "bearing",
    "azimuth",
    "yaw",
    "compass",
    "vane",
}
_TEMPERATURE_WORDS = {"temp", "temperature", "°c", "°f"}
_OTHER_QUANTITIES = {"vibration", "speed", "rate", "current", "std", "sd", "x", "y", "z"}
_ANGLE_UNITS = {"°", "deg", "degree", "degrees", "rad", "radian", "radians"}
_LEAST_CROSSINGS = 10
_LEAST_DIRECTIONS = 8


def with_kind(name: str, channel: Channel, recordings: Sequence[Floats], hours: float) -> Channel:
    """Fill in a channel's kind and turn from each recording's valid readings, which last `hours` in all."""
    if not any(map(len, recordings)) or channel.turn or channel.kind in ("level", "total"):
        return channel
    readings = _end_to_end(recordings)
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", f"{name} {channel.unit}")
    words = set(re.findall(r"m3|°[cf]|[a-z]+", spaced.casefold().replace("³", "3")))
    in_degrees = channel.unit.casefold().startswith(("°", "deg"))
    small = np.quantile(np.abs(readings), 0.999, overwrite_input=True) < 6.3 and (readings % 1).any()
    turn = 2 * math.pi if small and not in_degrees else 360.0
    if channel.kind == "angle" or _is_angle(readings, recordings, turn, words, channel.unit):
        return replace(channel, kind="angle", turn=turn)
    del readings
    before, after = (
        _end_to_end([one[:-1] for one in recordings]),
        _end_to_end([one[1:] for one in recordings]),
    )
    if not words & _TEMPERATURE_WORDS and _is_total(
        before, after, bool(words & _TOTAL_WORDS), hours / len(recordings)
    ):
        return replace(channel, kind="total")
    return channel


def _end_to_end(parts: Sequence[Floats]) -> Floats:
    """Join the parts, but make no copy of an only one."""
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


def _is_total(before: Floats, after: Floats, named: bool, hours: float) -> bool:
    """Whether it keeps rising, and falls only seldom and at once to near zero."""
    rises, falls = after > before, after < before
    if rises.sum() < (_LEAST_NAMED_RISES if named else _LEAST_RISES) or before.min() < 0:
        return False
    if 2 * falls.sum() > rises.sum():  # noise does this, and no resets could explain it
        return False
    usual_rise = np.quantile(after[rises] - before[rises], 0.9, overwrite_input=True)
    fell_from, fell_to = before[falls], after[falls]
    resets = ((fell_to <= 0.01 * fell_from) | (fell_to <= 2 * usual_rise)) & (fell_to <= fell_from / 2)
    # A meter's last digit may now and then step back.
    if (~resets).sum() > (rises.sum() // 1000 if named else 0):
        return False
    if named:
        return bool(resets.sum() <= 10 * _MOST_FALLS * rises.sum())
    # Something that warms up or fills slows down as it goes, where a meter keeps its pace.
    first, _, last = (part.sum() for part in np.array_split(np.where(rises, after - before, 0), 3))
    steady = first < 2 * last and last < 2 * first
    return bool(hours >= _LEAST_HOURS and steady and resets.sum() <= _MOST_FALLS * rises.sum())


def _is_angle(
    readings: Floats, recordings: Sequence[Floats], turn: float, words: set[str], unit: str
) -> bool:
    """Whether it fits in a circle, and is named as a direction or jumps across the circle's ends."""
    low, high = np.quantile(readings, [0.001, 0.999], method="nearest") / turn
    fits = (low >= 0 and high <= 1.003) or (low >= -0.503 and high <= 0.503)
    if not fits or len(np.unique(readings)) < _LEAST_DIRECTIONS:
        return False
    angular = unit.casefold() in _ANGLE_UNITS
    # A motor has a bearing too, and a name may go on to say what is measured there.
    other = words & (_TEMPERATURE_WORDS | _OTHER_QUANTITIES)
    if words & _ANGLE_WORDS and not other and (angular or not (unit or "bearing" in words)):
        # Small numbers with no unit may be the points of a compass, or a few degrees to either side.
        return bool(angular or (max(high, -low) > 0.05 if turn == 360 else low >= 0 or high - low > 0.5))
    steps = _end_to_end([np.diff(one) for one in recordings])
    ways = steps > 0, steps < 0
    sizes = np.abs(steps, out=steps)
    sizes /= turn
    # Noise that fills the range makes fewer long jumps than middling ones, and an angle makes more.
    ups, downs = (int(np.count_nonzero((sizes > 0.8) & way)) for way in ways)
    middling = int(np.count_nonzero((sizes > 0.35) & (sizes < 0.65)))
    least = 1 if angular else _LEAST_CROSSINGS
    crosses = ups + downs >= max(least, 2 * middling) and (angular or min(ups, downs) > 0)
    # A switch between off and full power also jumps, but it rests at its ends, and may not reach both.
    resting = max(np.mean(readings == end) for end in (readings.min(), readings.max()))
    return bool(crosses and high - low > 0.97 and (angular or resting < 0.1))
