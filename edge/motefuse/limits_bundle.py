"""The bundle that a head runs before there is a trained one: a site's hard limits, and nothing else."""

import math

from msgspec.structs import replace

from motefuse.alarm_policy import ESSENTIAL, Policy
from motefuse.bundle import Bundle
from motefuse.codes import CERTAIN
from motefuse.errors import MotefuseError
from motefuse.network import Network
from motefuse.origin import Origin
from motefuse.rules import check_reach, given_checks
from motefuse.site.schema import Channel, Site, with_nodes
from motefuse_node.rule import COUNT_LIMIT

_HEADROOM = 4


def limits_bundle(site: Site) -> Bundle:
    if not site.channels or not site.period_seconds:
        raise MotefuseError(
            "To run with no bundle, the site file needs period_seconds and at least one channel."
        )
    channels = {}
    for name, channel in with_nodes(site).channels.items():
        channels[name] = replace(
            channel,
            resolution=channel.resolution or _resolution(channel),
            on_change=channel.is_on_change,
        )
        check_reach(name, channels[name])
    policy = Policy(high=CERTAIN, low=0, reliance=[ESSENTIAL * one.has_limits for one in channels.values()])
    rules = tuple(map(given_checks, channels.values()))
    return Bundle.of(Network(replace(site, channels=channels), rules, "limits", {}, policy)).with_origin(
        Origin(site=site)
    )


def _resolution(channel: Channel) -> float:
    """The finest power of ten that leaves room past the limits and the valid range."""
    bounds = (channel.alarm_below, channel.alarm_above, channel.valid_min, channel.valid_max)
    largest = max(abs(bound or 0) for bound in bounds) or 1.0
    return float(f"1e{max(-30, math.ceil(math.log10(largest * _HEADROOM / COUNT_LIMIT)))}")
