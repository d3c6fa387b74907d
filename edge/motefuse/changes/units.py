"""Changing the unit of a trained channel. Its rule is in counts, so only the size of one count changes."""

import numpy as np
from msgspec.structs import replace

from motefuse.errors import MotefuseError
from motefuse.readings.units import converted as converted_numbers
from motefuse.readings.units import is_known, unit_factor
from motefuse.site.schema import Channel
from motefuse.site.sensors import Sensor

_SIZES = ("resolution", "valid_min", "valid_max", "alarm_below", "alarm_above", "hysteresis", "turn")
_MOST_CORRECTION = 1.5  # a scale may differ by this much from the units' factor, to correct the sensor too


def factor_between(old: Channel, new: Channel) -> float:
    """What turns a reading in one channel's unit into the other's; 1 if nothing is known to."""
    return (old.unit and new.unit and unit_factor(old.unit, new.unit)) or 1.0


def conversion_factor(name: str, old: Channel, new: Channel) -> float:
    """What turns a reading in the old unit into one in the new. It is 1 if the unit is only a new label.

    Raises MotefuseError unless it is certain in which of the two units the readings will come.
    """
    if not old.unit or not new.unit:
        return 1.0
    change = f"The unit of {name!r} changes from {old.unit} to {new.unit}"
    if (factor := unit_factor(old.unit, new.unit)) is None:
        is_rescaled = _scale(old) != _scale(new) or _calibration(old.sensor) != _calibration(new.sensor)
        if is_rescaled or (is_known(old.unit) and is_known(new.unit)):
            raise MotefuseError(
                f"{change}, and no factor turns one into the other, so its trained rule would misread it. "
                "Keep the unit, or make a bundle with `retrain --site` and push that."
            )
        return 1.0
    if factor == 1:
        return 1.0
    scale = scaled(_scale(old), factor)
    if new.source and new.source == old.source:
        raise MotefuseError(
            f"{change}, but its source is the same. Give the source scale = {scale:g} if it goes on sending "
            f"plain numbers in {old.unit}, or else scale = {_scale(old):g}."
        )
    is_same_driver = type(new.sensor) is type(old.sensor)
    is_same_sensor = is_same_driver and _calibration(new.sensor) == _calibration(old.sensor)
    if new.sensor and is_same_sensor and not 1 / _MOST_CORRECTION < _scale(new) / scale < _MOST_CORRECTION:
        raise MotefuseError(
            f"{change}, but its sensor would not read in {new.unit}. Give the sensor scale = {scale:g}."
        )
    return factor


def _scale(channel: Channel) -> float:
    wiring = channel.sensor or channel.source
    return (wiring and wiring.scale) or 1.0


def _calibration(sensor: Sensor | None) -> object:
    """What else, beside its scale, sets the size of a sensor's readings."""
    return [getattr(sensor, key, None) for key in ("calibration", "path", "quantity")] if sensor else None


def converted(channel: Channel, factor: float) -> Channel:
    if factor == 1:
        return channel
    sizes = {key: scaled(size, factor) for key in _SIZES if (size := getattr(channel, key))}
    if channel.kind == "angle":
        sizes["turn"] = scaled(channel.full_turn, factor)
    return replace(channel, **sizes)


def scaled(size: float, factor: float) -> float:
    return size if factor == 1 else float(converted_numbers(np.array(size), factor))
