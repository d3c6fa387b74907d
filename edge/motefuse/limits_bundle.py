"""The bundle that a head runs before there is a trained one: a site's hard limits, and nothing else."""

import logging
import math

import msgspec
from msgspec.structs import replace

from motefuse.alarm_policy import ESSENTIAL, Policy
from motefuse.bundle import Bundle
from motefuse.codes import CERTAIN
from motefuse.errors import MotefuseError
from motefuse.network import Network, learned_channels
from motefuse.origin import Origin
from motefuse.rules import Rule, check_reach, given_checks
from motefuse.site.default_nodes import with_nodes
from motefuse.site.schema import Channel, DecisionRule, Site
from motefuse.site.sums import completed_sum, sum_terms
from motefuse_node.rule.counts import COUNT_LIMIT

_HEADROOM = 4

_log = logging.getLogger(__name__)


def limits_bundle(site: Site) -> Bundle:
    if not site.channels or not site.period_seconds:
        raise MotefuseError(
            "To run with no bundle, the site file needs period_seconds and at least one channel."
        )
    site = site.as_stored()
    channels = dict(completed_for_limits(site).channels)
    for name, channel in site.measured_channels().items():
        channels[name] = replace(channels[name], on_change=channel.is_on_change)
    wanted = site.policy or DecisionRule()
    if for_model := sorted(msgspec.to_builtins(wanted).keys() - {"clear_seconds"}):
        # The file is not refused, because the same one is used to train the model that these keys are for.
        _log.warning(
            "Hard limits do not use %s of [policy]; only a trained model does. To delay a limit's alarm, "
            "give its channel alarm_after_seconds.",
            ", ".join(for_model),
        )
    policy = Policy(
        high=CERTAIN,
        low=0,
        clear_ticks=max(1, site.ticks(wanted.clear_seconds)),
        reliance=[ESSENTIAL if one.has_limits else 0 for one in channels.values()],
    )
    rules = tuple(limits_rule(channel, site.period_seconds) for channel in channels.values())
    return Bundle.of(Network(replace(site, channels=channels), rules, "limits", {}, policy)).with_origin(
        Origin(site=site)
    )


def completed_for_limits(site: Site) -> Site:
    """The site with a node for each channel, and a resolution that suits its limits where it has none."""
    channels = dict(with_nodes(site).channels)
    for name, channel in site.measured_channels().items():
        channels[name] = replace(channels[name], resolution=channel.resolution or limits_resolution(channel))
    for name, channel in channels.items():
        if channel.sum:
            _check_inputs(name, site)
            channels[name] = completed_sum(channel, channels)
            sum_terms(name, channels, range(len(channel.sum)))
        check_reach(name, _as_level(channels[name]))
    return replace(site, channels=channels)


def limits_rule(channel: Channel, period_seconds: float) -> Rule:
    return given_checks(_as_level(channel), period_seconds)


def site_to_train(bundle: Bundle) -> Site:
    """A bundle's site, without the resolutions that were chosen from limits. A log gives better ones."""
    if bundle.origin.site:
        return bundle.origin.site
    site, learned = bundle.network.site, set(learned_channels(bundle.network))
    channels = dict(site.channels)
    for name in site.channels.keys() - learned:
        # Only the default object itself is left out when a site is stored; any other 0 would be refused.
        unset = replace(channel := channels[name], resolution=Channel().resolution)
        chosen = completed_sum(unset, site.channels).resolution if channel.sum else limits_resolution(unset)
        if channel.resolution == chosen and not any(name in one.sum for one in channels.values()):
            channels[name] = unset
    return replace(site, channels=channels)


def _check_inputs(name: str, site: Site) -> None:
    for one in site.channels[name].sum:
        if not site.channels[one].resolution:
            raise MotefuseError(f"With no log to show it, {one!r} needs a resolution, for the sum {name!r}.")


def _as_level(channel: Channel) -> Channel:
    """Limits apply to the reading itself, whatever its kind."""
    return replace(channel, kind=None, turn=0.0)


def limits_resolution(channel: Channel) -> float:
    """The finest power of ten that leaves room past the limits and the valid range."""
    bounds = (channel.alarm_below, channel.alarm_above, channel.valid_min, channel.valid_max)
    largest = max(abs(bound or 0) for bound in bounds) or 1.0
    return float(f"1e{max(-30, math.ceil(math.log10(largest * _HEADROOM / COUNT_LIMIT)))}")
