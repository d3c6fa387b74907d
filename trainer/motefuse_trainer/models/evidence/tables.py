"""Fitting every channel's evidence: its bounds of normal data and, with labels, its threshold tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from motefuse.arrays import Flags, Floats, Longs
from motefuse.evidence_rule import Evidence
from motefuse.rules import Rule, board_bytes, node_rules
from motefuse.site.schema import Site
from motefuse_node.config import BOARD_BYTES, MAX_RULES_BYTES
from motefuse_node.rule.counts import clip
from motefuse_node.rule.evidence import (
    BOUND,
    EVIDENCE_LIMIT,
    FEATURE_COUNT,
    NAT,
    READING,
    SLOPES,
    VALUE_LIMIT,
)
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.fitting.features import wander
from motefuse_trainer.models.evidence import constants
from motefuse_trainer.models.evidence.features import (
    find_stride,
    fit_clips,
    quantum,
    run_features,
    sample,
    with_evidence,
)
from motefuse_trainer.models.evidence.novelty import fit_bounds, ordinary_ticks
from motefuse_trainer.models.evidence.pruning import prune
from motefuse_trainer.models.evidence.regression import BINS, Binned, Regression, bin_features
from motefuse_trainer.parallel import map_on_cores

_EVENT_ROWS, _NORMAL_ROWS = 1500, 6000
_FOLDS = 4
_MOST_THRESHOLDS = 48  # of one channel
# Generous shares of a node's rules. `make_bundle` checks the total.
_CHANNEL_BYTES, _THRESHOLD_BYTES = 420, 18
_LATER_BYTES = 60  # of a board's memory for each channel, for the fields that are fitted after its tables


@dataclass(frozen=True, eq=False)
class ChannelEvidence:
    """Rules whose feature is the channel's evidence, which is 0 on average in normal time."""

    rules: tuple[Rule, ...]  # they send every change
    ordinary: Flags  # the ticks that normal data's bounds come from
    bias: float = 0.0  # the log-odds of an event when every channel's evidence is 0, in nats
    threshold: float = 0.0  # the log-odds at which to alarm


def fit_evidence(dataset: Dataset, checks: Sequence[Rule], seed: int) -> ChannelEvidence:
    """With no events in the dataset, the evidence is novelty alone."""
    channels, stride = range(len(checks)), find_stride(dataset) if dataset.persistent else 1
    quanta = map_on_cores(lambda at: quantum(dataset, at), channels)
    settings = map_on_cores(lambda at: fit_clips(dataset, at, checks[at], stride, quanta[at]), channels)
    ordinary = dataset.normal
    if dataset.persistent:
        ordinary = ordinary_ticks(dataset, checks, settings, quanta)
        clips, weight = settings, round(constants.NOVELTY_NATS * NAT / BOUND)
        settings = map_on_cores(
            lambda at: replace(
                fit_bounds(dataset, at, checks[at], clips[at], ordinary, quanta[at]), novelty_weight=weight
            ),
            channels,
        )
    rules = tuple(map(with_evidence, checks, settings))
    if not dataset.event.any():
        return ChannelEvidence(rules, ordinary)
    return _fit_tables(dataset, rules, ordinary, seed)


def _fit_tables(dataset: Dataset, rules: Sequence[Rule], ordinary: Flags, seed: int) -> ChannelEvidence:
    rows = np.concatenate(
        [_spread(dataset, dataset.event, _EVENT_ROWS), _spread(dataset, dataset.normal, _NORMAL_ROWS)]
    )
    event = dataset.event[rows]
    odds = (dataset.weights @ dataset.event) / (dataset.weights @ dataset.normal)
    # Rows of one event are alike, so all events together weigh as much as there are events. Rare events are
    # weighted up, half way to balance on the scale of log-odds.
    events = len(dataset.events) if dataset.persistent else dataset.event.sum()
    weights = events * np.where(event, 1 / event.sum(), 1 / np.sqrt(odds) / (~event).sum())
    binned = map_on_cores(lambda at: _bin_channel(dataset, at, rules[at], rows, seed), range(len(rules)))
    regression = Regression(binned, event, weights)

    folds = _folds(dataset, rows)
    parts = [folds == fold for fold in np.unique(folds)]
    # A part is left out only if the rest still has both events and normal time.
    rests = [~part if len(np.unique(event[~part])) == 2 else np.ones_like(part) for part in parts]
    fits = map_on_cores(regression.fit, rests)
    held_out = np.concatenate(
        [
            regression.scores(tables, part & ~event) + bias
            for part, (tables, bias) in zip(parts, fits, strict=True)
        ]
    )
    tables = np.mean([tables for tables, _ in fits], axis=0).reshape(len(rules), -1, BINS)
    prior = np.log(odds) / 2
    bias = float(np.mean([bias for _, bias in fits])) + prior
    threshold = max(
        constants.THRESHOLD_SHARE * np.log(odds),
        np.quantile(held_out, 1 - constants.MOST_ALARMED) + prior + constants.HYSTERESIS_NATS,
    )

    balanced = np.where(event, 1 / event.sum(), 1 / (~event).sum())

    def pruned_rule(channel: int, most_thresholds: int) -> tuple[Rule, float]:
        own = binned[channel]
        masses = np.array([np.bincount(table.bins, balanced, BINS) for table in own], float)
        pruned = prune(tables[channel], masses, most_thresholds)
        evidence = np.sum(
            [levels.take(table.bins) for levels, table in zip(pruned, own, strict=True)], axis=0
        )
        usual = float(np.mean(evidence[~event]))
        return _with_tables(rules[channel], own, pruned, usual), usual

    fitted = []
    for rule, usual in _within_boards(dataset.site, pruned_rule):
        bias += usual
        fitted.append(rule)
    return ChannelEvidence(tuple(fitted), ordinary, float(bias), float(threshold))


def _within_boards(
    site: Site, pruned_rule: Callable[[int, int], tuple[Rule, float]]
) -> list[tuple[Rule, float]]:
    """What `pruned_rule` gives for each channel, with as many thresholds as its node has room for."""
    channels = site.node_channels()
    most = {
        node: int(
            np.clip((MAX_RULES_BYTES // len(own) - _CHANNEL_BYTES) // _THRESHOLD_BYTES, 1, _MOST_THRESHOLDS)
        )
        for node, own in channels.items()
    }
    fitted: dict[int, tuple[Rule, float]] = {}
    unsettled = list(channels)
    while unsettled:
        fitted |= {at: pruned_rule(at, most[node]) for node in unsettled for at in channels[node]}
        by_node = node_rules(site, [fitted[at][0] for at in sorted(fitted)])
        unsettled = [
            node
            for node in site.own_nodes()
            if most[node] > 1
            and board_bytes(by_node[node], node in site.output_nodes()) + _LATER_BYTES * len(channels[node])
            > BOARD_BYTES
        ]
        for node in unsettled:
            most[node] = most[node] * 7 // 8
    return [fitted[at] for at in sorted(fitted)]


def _spread(dataset: Dataset, kind: Flags, most: int) -> Longs:
    """Evenly spaced ticks of one kind, in proportion to their weights."""
    ticks = np.flatnonzero(kind)
    total, count = dataset.weights[ticks].cumsum(), min(most, max(len(ticks), most // 4))
    return np.asarray(ticks[np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])])


def _bin_channel(dataset: Dataset, channel: int, rule: Rule, rows: Longs, seed: int) -> list[Binned]:
    wanted = range(FEATURE_COUNT if dataset.persistent else 1)
    features, known = run_features(dataset, dataset.counts[channel], rule, wanted)
    ticks = np.arange(dataset.ticks)
    dataset.fill_absence(channel, ticks)
    rows = ticks[rows]
    values = np.ascontiguousarray(features.T.take(rows, axis=0).T)
    if dataset.persistent:
        # A level will drift further than one log shows, so a threshold must not rest on where it is now.
        # The offsets depend on the channel's name, so that the order of the columns changes nothing.
        random = np.random.default_rng([seed, *list(dataset.site.channels)[channel].encode()])
        drift = constants.DRIFT * wander(sample(features[READING], known & dataset.normal))
        values[:SLOPES] += (
            random.normal(0, drift, len(rows)).round().clip(-VALUE_LIMIT, VALUE_LIMIT).astype(np.int32)
        )
    return bin_features(values, known[rows], dataset.event[rows])


def _folds(dataset: Dataset, ticks: Longs) -> Longs:
    """Each tick's fold. The folds are spans of time that share the events out evenly."""
    return np.searchsorted(dataset.cuts_between_events(_FOLDS), ticks, "right")


def _with_tables(rule: Rule, binned: Sequence[Binned], tables: Floats, usual: float) -> Rule:
    levels = np.round(tables * NAT).astype(int)
    steps = np.diff(levels).tolist()
    thresholds = tuple(
        (feature, clip(int(table.cuts[cut]), VALUE_LIMIT), clip(step, EVIDENCE_LIMIT))
        for feature, table in enumerate(binned)
        for cut, step in enumerate(steps[feature])
        if step
    )
    base = clip(int(levels[:, 0].sum()) - round(usual * NAT), EVIDENCE_LIMIT)
    return replace(rule, evidence=replace(rule.evidence or Evidence(), base=base, thresholds=thresholds))
