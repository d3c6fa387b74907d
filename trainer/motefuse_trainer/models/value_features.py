"""What the models that take values share: each channel's feature and scale, and their alarm policy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from motefuse.alarm_policy import ESSENTIAL, Policy
from motefuse.arrays import Flags, Floats, Ints
from motefuse.codes import CERTAIN
from motefuse.models.softmax import EXP_ONE
from motefuse.rules import Rule
from motefuse.site.schema import Site
from motefuse_node.rule.counts import FEATURE_LIMIT
from motefuse_trainer.dataset.dataset import Dataset
from motefuse_trainer.fitting.features import channel_words, feature, unseen_drift, with_baseline
from motefuse_trainer.models.evidence.features import find_stride
from motefuse_trainer.windows import trailing_min

STEP_SHARES = (0.6, 0.4, 0.25, 0.15, 0.08, 0.04, 0.02)  # the send steps to try, in units
_BASELINE_STEPS = 64  # a step is the evidence's stride, so the baseline suits the log's own pace
_LARGEST_SHIFT = 20  # that a rule may have
_LASTING_STEPS = 3  # a lone outlier says nothing about how far a channel usually goes
_RARE_QUANTILE = 0.9995
_MARGIN = 0.25  # how much better the non-default feature must separate the classes to be chosen
_NOISE_SHARE = 0.4  # the noise floor is capped at this share of a unit, as more may be signal
_CHANNELS_A_LOSS = 8  # the decision is unknown once about one channel in this many is missing


@dataclass(frozen=True, eq=False)
class ValueFeatures:
    rules: list[Rule]  # with a step of 0, so they send every change
    centres: Ints
    units: Floats  # each feature's scale in counts: a rare deviation, or the level's spread
    noises: Floats  # the most that a feature usually moves in a tick

    def stepped(self, share: float) -> tuple[Rule, ...]:
        """Return the rules with send steps of `share` units, raised above the noise unless `share` is 0."""
        least = np.minimum(self.noises, self.units * _NOISE_SHARE) if share > 0 else 0
        steps = np.clip(self.units * share, least, FEATURE_LIMIT - 1).astype(int).tolist()
        return tuple(replace(rule, step=step) for rule, step in zip(self.rules, steps, strict=True))


def fit_value_features(whole: Dataset, all_checks: Sequence[Rule], seed: int) -> ValueFeatures:
    """Choose each channel's feature: its level or, where events last, its distance from a baseline."""
    dataset = whole.thinned
    stride = find_stride(dataset)
    shift = min(_LARGEST_SHIFT, round(np.log2(_BASELINE_STEPS * stride)))
    rules, centres, units, noises = [], [], [], []
    names, levels = list(dataset.site.channels), dataset.site.level_channels()
    for channel, checks in enumerate(all_checks):
        level, known = feature(dataset, channel, checks)
        usual = level[known & dataset.normal] if (known & dataset.normal).any() else level
        # Events may be too rare to affect the quantiles. If the spread is then 0, the full range is used
        # below.
        spread = np.ptp(np.quantile(level[known], [0.02, 0.98])) / 2 if known.any() else 0
        rule, centre, unit = checks, int(np.median(usual)), spread or np.ptp(level) / 2
        if whole.persistent and names[channel] not in levels and (known & dataset.calm).any():
            random = np.random.default_rng([seed, channel])
            drifting = level + unseen_drift(level, dataset.normal & known, random)
            following = with_baseline(dataset, channel, checks, shift)
            distance, settled = feature(dataset, channel, following)
            lead = _separation(dataset, drifting, known) - _separation(dataset, distance, settled)
            if lead < (_MARGIN if whole.rare_events else -_MARGIN):
                lasting = trailing_min(np.abs(distance), _LASTING_STEPS * stride)[known & dataset.calm]
                rule, centre, unit = following, 0, np.quantile(lasting, _RARE_QUANTILE) + 0.5
        rules.append(replace(rule, sends_value=True))
        noises.append(
            np.quantile(np.abs(np.diff(usual, prepend=usual[0])), 0.99) if whole.persistent else 0.0
        )
        centres.append(centre)
        units.append(max(unit, 0.5))
    return ValueFeatures(rules, np.array(centres, np.int32), np.array(units), np.array(noises))


def _separation(dataset: Dataset, values: Ints, known: Flags) -> float:
    """The best interval's detection rate less its false-alarm rate, which is Kuiper's statistic."""
    normal, event = (
        dataset.weights * part / max(1, float(dataset.weights @ part))
        for part in (dataset.normal, dataset.event)
    )
    ranks = np.unique(values, return_inverse=True)[1]
    return float(np.ptp(np.bincount(ranks + 1, (event - normal) * known).cumsum()))


def all_words(dataset: Dataset, rules: Sequence[Rule]) -> Ints:
    """Return the words `[ticks, channels]` that a head would hold under these rules."""
    return np.stack([channel_words(dataset, channel, rule) for channel, rule in enumerate(rules)], axis=1)


def value_policy(site: Site, rules: Sequence[Rule]) -> Policy:
    share = -(-ESSENTIAL // max(1, len(rules) // _CHANNELS_A_LOSS))
    relied = [
        ESSENTIAL if channel.has_limits else (share if rule.can_fire else 0)
        for channel, rule in zip(site.channels.values(), rules, strict=True)
    ]
    return Policy(high=CERTAIN // 2, low=CERTAIN // 2 - 1, reliance=relied)


def exp_table(bits: int) -> Ints:
    """Return the table of exp(-x) for `softmax`, where x has this many fractional bits."""
    return np.round(EXP_ONE * np.exp(-np.arange(12 << bits) / (1 << bits))).astype(np.int32)
