"""Turning a site's sums into the whole numbers that `motefuse_node.rule.sums` works with."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

from msgspec.structs import replace

from motefuse.errors import MotefuseError
from motefuse.site.schema import Channel
from motefuse_node.rule.counts import COUNT_LIMIT
from motefuse_node.rule.sums import WEIGHT_LIMIT

_HEADROOM = 4
_MOST_ERROR = 0.001  # of a weight, once it is a ratio of whole numbers


def completed_sum(channel: Channel, channels: Mapping[str, Channel], usual_size: float = 0.0) -> Channel:
    """Give a sum its inputs' unit if they share one, and a resolution as fine as its coarsest term."""
    step = max(abs(weight) * channels[name].resolution for name, weight in channel.sum.items())
    largest = max(abs(size or 0) for size in (channel.alarm_below, channel.alarm_above, usual_size))
    exponent = math.floor(math.log10(step) + 1e-9) if step else 0
    if largest:
        exponent = max(exponent, math.ceil(math.log10(largest * _HEADROOM / COUNT_LIMIT)))
    units = {channels[name].unit for name in channel.sum}
    return replace(
        channel,
        resolution=channel.resolution or float(f"1e{min(30, max(-30, exponent))}"),
        unit=channel.unit or (units.pop() if len(units) == 1 else ""),
    )


def sum_terms(name: str, channels: Mapping[str, Channel], places: Sequence[int]) -> list[int]:
    """A sum's terms, for inputs that are at these places. They are exact where the weights' digits allow."""
    channel = channels[name]
    factors = [weight * channels[one].resolution / channel.resolution for one, weight in channel.sum.items()]
    exact = math.lcm(*(Fraction(factor).limit_denominator(WEIGHT_LIMIT).denominator for factor in factors))
    divisor = min(exact, int(WEIGHT_LIMIT / max(1, *map(abs, factors))))
    terms = [divisor]
    for place, factor in zip(places, factors, strict=True):
        weight = round(factor * divisor)
        if not (weight and math.isclose(weight, factor * divisor, rel_tol=_MOST_ERROR)):
            raise MotefuseError(
                f"The terms of the sum {name!r} differ too much in size for a node's integers. Choose "
                "resolutions so that one count of each input, times its weight, is near one count of the sum."
            )
        terms += [place, weight]
    return terms


def formula(weights: Mapping[str, float]) -> str:
    """A sum in words, such as `supply - 0.5 * return`."""
    terms = (
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):g} * '}{name}"
        for name, weight in weights.items()
    )
    return " ".join(terms).removeprefix("+ ")
