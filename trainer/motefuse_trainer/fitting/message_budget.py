"""Keeping each node within a number of messages a day."""

import dataclasses
import math

import numpy as np
from msgspec.structs import replace

from motefuse.arrays import Floats
from motefuse.codes import OFF
from motefuse.durations import duration
from motefuse.errors import MotefuseError
from motefuse.network import Network
from motefuse.rules import Rule
from motefuse.site.schema import MAX_TICKS, Site
from motefuse_node.rule.counts import FEATURE_LIMIT
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.fitting.airtime_budget import with_airtime_heartbeats
from motefuse_trainer.progress import OnMessage
from motefuse_trainer.replay.network import replay

_HEARTBEAT_SHARE = 0.6  # of the budget, at most
_MOST_ROUNDS = 30


def site_within_budget(site: Site, per_day: float | None, on_note: OnMessage) -> Site:
    """Settle the site's times. The default heartbeat is lengthened if it would use most of a budget."""
    is_default, site = not site.heartbeat_ticks, site.with_default_times()
    if per_day is None:
        return with_airtime_heartbeats(site, is_default, on_note)
    ticks_a_day = 86_400 / site.period_seconds
    needed = min(MAX_TICKS, math.ceil(ticks_a_day / (per_day * _HEARTBEAT_SHARE)))
    if is_too_short := is_default and site.heartbeat_ticks < needed:
        site = replace(site, heartbeat_ticks=needed)
    site = with_airtime_heartbeats(site, is_default, on_note)
    if is_too_short:
        on_note(
            f"To fit the budget the heartbeat is {needed} ticks, so a dead node can take "
            f"{duration(site.dead_node_seconds())} to notice."
        )
    for node in site.node_channels():
        if (heartbeats := ticks_a_day / site.node_heartbeat_ticks(node)) >= per_day:
            raise MotefuseError(
                f"Node {node} sends {heartbeats:,.0f} heartbeats a day, which uses up the budget of "
                f"{per_day:g}. Raise its heartbeat_ticks, or --messages."
            )
    return site


def within_budget(network: Network, dataset: Dataset, per_day: float | None) -> Network:
    """Widen the steps, or lengthen the hold times, of each node that sends too much on the dataset."""
    if per_day is None:
        return network
    rules, nodes = list(network.rules), network.site.node_channels()
    for _ in range(_MOST_ROUNDS):
        rates = _messages_a_day(dataclasses.replace(network, rules=tuple(rules)), dataset)
        if rates.max() <= per_day:
            return dataclasses.replace(network, rules=tuple(rules))
        for channels, rate in zip(nodes.values(), rates, strict=True):
            for channel in channels if rate > per_day else ():
                rules[channel] = _quieter(rules[channel])
    raise MotefuseError(
        f"Node {list(nodes)[rates.argmax()]} sends {rates.max():,.0f} messages a day for its heartbeat, "
        f"limits, uploads and failed reads alone, and the budget is {per_day:g}. Raise --messages."
    )


def _quieter(rule: Rule) -> Rule:
    if rule.sends_value:
        return replace(rule, step=min(FEATURE_LIMIT, rule.step * 3 // 2 + 1))
    return replace(rule, hold_ticks=min(MAX_TICKS, rule.hold_ticks * 3 // 2 + 2))


def _messages_a_day(network: Network, dataset: Dataset) -> Floats:
    site = network.site
    totals = dataset.recording_weights @ [
        replay(network, dataset.counts[:, part]).node_messages for part in dataset.recordings
    ]
    running_ticks = np.add.reduceat((dataset.counts > OFF).any(axis=0), dataset.starts)
    days = running_ticks @ dataset.recording_weights * site.period_seconds / 86_400
    return np.asarray(totals / days)
