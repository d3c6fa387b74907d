"""Fitting the three checks that run under every model: hard limits, the guard and validity."""

import math

import numpy as np
from msgspec.structs import replace

from motefuse.arrays import Flags, Ints
from motefuse.errors import MotefuseError
from motefuse.rules import Rule, given_checks
from motefuse.site.schema import MAX_TICKS, Channel, Site
from motefuse_node.rule.counts import FAILED, FEATURE_LIMIT
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.parallel import map_on_cores
from motefuse_trainer.quantiles import quantile
from motefuse_trainer.windows import runs, trailing_min

GUARD_TICKS = 15
_GUARD_FACTOR = 4  # times the largest lasting move in normal data
_ABSURD_FACTOR = 300  # a move this many times the 97th percentile is taken for an error code
_FLAT_FACTOR = 4  # times the longest flat stretch
_LEAST_FLAT_TICKS = 60  # a sensor that works can repeat a few readings by chance
_SETTLED_DAYS = 14  # a shorter log has not seen how far its channels wander
_DRIFT_DAYS = 30  # the anchor moves by at most the guard's width in this time
_DAY = 86_400


def fit_checks(dataset: Dataset) -> tuple[Rule, ...]:
    """Return a rule for each channel that has only the safety checks, and no detection threshold."""
    site, calm, channels = dataset.site, dataset.calm, list(dataset.site.channels.values())

    def fit(at: int) -> Rule:
        return _fit_channel(site, channels[at], dataset.counts[at], dataset.signal(at), calm)

    return tuple(map_on_cores(fit, range(len(channels)), dataset.ticks))


def _fit_channel(site: Site, channel: Channel, counts: Ints, signal: Ints, calm: Flags) -> Rule:
    given = given_checks(channel, site.period_seconds)
    valid = signal > FAILED
    may_rest = channel.on_change or channel.kind == "total" or channel.sum
    home, width = _fit_guard(site, signal[valid], calm[valid])
    counts_a_tick = width * site.period_seconds / (_DRIFT_DAYS * _DAY)
    drift_counts = min(FEATURE_LIMIT, math.ceil(counts_a_tick))
    return replace(
        given,
        flat_ticks=0 if may_rest else _flat_ticks(site, counts[valid]),
        forget_ticks=site.long_outage_ticks(channel),
        guard_home=home,
        guard_width=width,
        guard_ticks=GUARD_TICKS,
        drift_counts=drift_counts,
        drift_ticks=min(MAX_TICKS, math.ceil(drift_counts / counts_a_tick)),
    )


def require_readings(dataset: Dataset) -> None:
    """Refuse a channel with no valid normal reading. It would get no guard, and look safe at any level."""
    for at, name in enumerate(dataset.site.channels):
        if not ((dataset.signal(at) > FAILED) & dataset.normal).any():
            raise MotefuseError(
                f"Channel {name!r} has no valid reading in normal time. Check its valid range and any "
                "excluded spans, or leave it out with --ignore."
            )


def _fit_guard(site: Site, counts: Ints, calm: Flags) -> tuple[int, int]:
    if not calm.any():
        return 0, FEATURE_LIMIT
    home = int(quantile(counts[calm], 0.5))
    moves = np.abs(counts - home)
    lasting = trailing_min(moves, GUARD_TICKS)[calm]
    # Ignore absurdly large moves. They are error codes, and would make the guard too wide to ever trip.
    believable = _ABSURD_FACTOR * max(quantile(moves, 0.97), 2)
    move = max(lasting[lasting <= believable].max(initial=2), quantile(moves[calm], 0.9))
    # Levels wander like a random walk, by the square root of the time.
    unseen = math.sqrt(max(1.0, _SETTLED_DAYS * _DAY / (calm.sum() * site.period_seconds)))
    return home, min(FEATURE_LIMIT, math.ceil(_GUARD_FACTOR * unseen * move))


def _flat_ticks(site: Site, counts: Ints) -> int:
    flat = runs(counts[1:] == counts[:-1])
    longest = int((flat[:, 1] - flat[:, 0]).max(initial=0))
    if 10 * longest >= len(counts):
        # This channel is often constant, like a motion sensor in an empty room, and may stay so through a
        # long holiday.
        longest = max(longest, site.ticks(7 * _DAY))
    return min(MAX_TICKS, max(_FLAT_FACTOR * longest, _LEAST_FLAT_TICKS, site.ticks(3600)))
