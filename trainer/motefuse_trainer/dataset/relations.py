"""Finding channels that closely follow others, and adding what is left over as a sum.

A fault can break such a relation while each channel stays in its usual range.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np
from msgspec.structs import replace

from motefuse.arrays import Floats
from motefuse.errors import MotefuseError
from motefuse.site.default_nodes import with_nodes
from motefuse.site.schema import MAX_CHANNELS, Channel, Node, Site
from motefuse.site.sums import completed_sum, formula, sum_terms
from motefuse_node.rule.counts import FAILED
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.dataset.timeline import fill_sums
from motefuse_trainer.progress import OnMessage

_MOST_SUMS = 4
_MOST_PREDICTORS = 3
_MOST_NODE_CHANNELS = 32  # a board has room for few more rules than this
_LEAST_TICKS, _MOST_TICKS = 500, 20_000
_LEAST_VALID = 0.9  # of the normal ticks
_LEAST_SPREAD = 5  # counts; a switch or a near constant has no relation worth watching
_FITTED_SHARE = 0.6  # the rest of the log checks the fit
_MOST_LEFT = 0.15  # of the channel's spread
_MOST_GROWTH = 1.5  # of what is left, from the fitted part to the later one
_LEAST_GAIN = 2  # each further predictor must divide the variance that is left by this


def with_relations(dataset: Dataset, on_note: OnMessage, has_room: Callable[[str, int], bool]) -> Dataset:
    """`has_room` says whether a node's link can carry so many more channels."""
    site = dataset.site
    # Intervals describe classes by the channels that the user knows of.
    if not site.relations or any(one.intervals for one in site.classes.values()):
        return dataset
    room = min(_MOST_SUMS - len(site.sum_inputs()), MAX_CHANNELS - len(site.channels))
    found = sorted(
        (one for group in _groups(site) for one in _relations(dataset, group)), key=lambda one: one[0]
    )
    channels, used = dict(site.channels), set[str]()
    added = Counter[str]()
    for left, channel in found:
        name, node = formula(channel.sum), channels[next(iter(channel.sum))].node
        if (
            len(channels) - len(site.channels) < room
            and used.isdisjoint(channel.sum)
            and name not in channels
            and has_room(node, added[node] + 1)
        ):
            added[node] += 1
            channels[name] = channel
            used.update(channel.sum)
            on_note(
                f"Added the channel {name!r}, which in normal time varies only {left:.1%} as much as "
                f"{next(iter(channel.sum))}. To add none, set relations = false in a site file."
            )
    if not used:
        return dataset
    site = with_nodes(replace(site, channels=channels))
    counts = np.pad(dataset.counts, ((0, len(channels) - len(dataset.counts)), (0, 0)))
    fill_sums(site, counts)
    return dataclasses.replace(dataset, site=site, counts=counts)


def _groups(site: Site) -> list[list[int]]:
    """The positions of the levels that meet, on each node and at the head, and that no sum uses yet."""
    used = {name for channel in site.channels.values() for name in channel.sum}
    groups: dict[str, list[int]] = {}
    by_node = site.node_channels()
    for position, (name, channel) in enumerate(site.channels.items()):
        # A sleeping node has little memory for state.
        full = site.nodes.get(channel.node, Node()).sleep or len(by_node[channel.node]) > _MOST_NODE_CHANNELS
        if channel.is_level and not (channel.sum or name in used or (full and not channel.is_foreign)):
            groups.setdefault("" if channel.is_foreign else channel.node, []).append(position)
    return [group for group in groups.values() if len(group) > 1]


def _relations(dataset: Dataset, group: list[int]) -> Iterator[tuple[float, Channel]]:
    """Each sum that holds in the later part of the log, with the share of the spread that it leaves."""
    ticks = np.flatnonzero(dataset.calm)
    if len(ticks) < _LEAST_TICKS:
        return
    ticks = ticks[:: len(ticks) // _MOST_TICKS + 1].copy()
    counts = np.array([dataset.signal(channel)[ticks] for channel in group])
    counts = counts[:, (counts > FAILED).any(axis=0)]
    usable = (counts > FAILED).sum(axis=1) >= _LEAST_VALID * counts.shape[1]
    counts = counts[usable][:, (counts[usable] > FAILED).all(axis=0)]
    if len(counts) < 2 or counts.shape[1] < _LEAST_TICKS:
        return
    site = dataset.site
    names = np.array(list(site.channels), object)[group][usable].tolist()
    resolutions = np.array([site.channels[name].resolution for name in names])
    cut = int(_FITTED_SHARE * counts.shape[1])
    centred = counts - counts[:, :cut].mean(axis=1, keepdims=True)
    covariance = centred[:, :cut] @ centred[:, :cut].T / cut
    varied = np.flatnonzero(
        np.minimum(np.sqrt(covariance.diagonal()), counts[:, cut:].std(axis=1)) >= _LEAST_SPREAD
    )
    for target in varied.tolist():
        if not (predictors := _predictors(covariance, target, varied[varied != target].tolist())):
            continue
        slopes = np.linalg.solve(covariance[np.ix_(predictors, predictors)], covariance[predictors, target])
        inputs = [target, *predictors]
        scales = resolutions[target] / resolutions[inputs]
        weights = [float(f"{weight:.3g}") for weight in np.append(1, -slopes) * scales]
        rest = (weights / scales) @ centred[inputs]
        fitted, later = (np.sqrt(np.mean(part**2)) for part in (rest[:cut], rest[cut:]))
        left = later / counts[target, cut:].std()
        if left <= _MOST_LEFT and later <= _MOST_GROWTH * max(fitted, 1):
            size = np.abs(weights) @ (np.abs(counts[inputs]).mean(axis=1) * resolutions[inputs])
            channel = Channel(sum={names[at]: weight for at, weight in zip(inputs, weights, strict=True)})
            channel = completed_sum(channel, site.channels, size)
            if _fits_integers(channel, site):
                yield left, channel


def _predictors(covariance: Floats, target: int, others: list[int]) -> list[int]:
    """Forward selection: the few channels that explain the target, or none if they leave too much of it."""
    chosen: list[int] = []
    explained = np.zeros((0, len(covariance)))  # the rows of a Cholesky factor, one for each chosen channel
    left = [covariance[target, target]]
    for _ in range(min(_MOST_PREDICTORS, len(others))):
        variances = np.maximum(covariance.diagonal() - (explained**2).sum(axis=0), 1)  # a count of rounding
        gains = (covariance[target] - explained[:, target] @ explained) ** 2 / variances
        best = max((one for one in others if one not in chosen), key=gains.__getitem__)
        if variances[best] <= 1:
            break
        row = (covariance[best] - explained[:, best] @ explained) / np.sqrt(variances[best])
        explained = np.vstack([explained, row])
        chosen.append(best)
        left.append(max(left[-1] - gains[best], 1))
    while chosen and left[-2] < _LEAST_GAIN * left[-1]:
        del chosen[-1], left[-1]
    return chosen if left[-1] <= _MOST_LEFT**2 * left[0] else []


def _fits_integers(channel: Channel, site: Site) -> bool:
    try:
        sum_terms("", site.channels | {"": channel}, range(len(channel.sum)))
    except MotefuseError:
        return False
    return True
