"""The features that a rule can compute from a reading, as the head and the trainer need to know them.

`motefuse_node.rule` computes each feature. Everything else that depends on which one a rule has is here.
"""

from typing import Protocol

from motefuse.durations import duration
from motefuse.rules import Rule
from motefuse_node.rule.counts import FRACTION_BITS
from motefuse_node.rule.evidence import BASELINE_SHIFTS, DECISIVE, MEAN_SHIFTS
from motefuse_node.rule.fields import ANGLE, DISTANCE, EVIDENCE, LEVEL, PLAIN, TOTAL

_SIGNALS = {PLAIN: "the reading", TOTAL: "the increase per tick", ANGLE: "the turn from its recent direction"}


def signal_name(rule: Rule) -> str:
    """A phrase for what `motefuse_node.rule.kinds` makes of the channel's readings."""
    return _SIGNALS[rule.kind]


class Feature(Protocol):
    follows_drift: bool  # whether a slow change of the reading's level leaves the feature unchanged

    def describe(self, rule: Rule, period_seconds: float) -> str:
        """A phrase for `inspect`, which fits in "sends 1 when ... is above 3"."""

    def usual_value(self, rule: Rule) -> int:
        """The feature's value in normal times, in counts."""

    def slowest_ramp(self, rule: Rule) -> float:
        """The slowest steady rise that the rule reports, in counts a tick; 0 if it reports any."""


class Level:
    """The signal itself."""

    follows_drift = False

    def describe(self, rule: Rule, period_seconds: float) -> str:
        return signal_name(rule)

    def usual_value(self, rule: Rule) -> int:
        return rule.guard_home

    def slowest_ramp(self, rule: Rule) -> float:
        return 0.0


class Distance:
    """The signal minus its baseline, which is an exponential moving average."""

    follows_drift = True

    def describe(self, rule: Rule, period_seconds: float) -> str:
        return f"{signal_name(rule)} less its {duration(period_seconds * 2**rule.baseline_shift)} baseline"

    def usual_value(self, rule: Rule) -> int:
        return 0

    def slowest_ramp(self, rule: Rule) -> float:
        # A baseline lags a ramp by its speed times 2^shift, and falls behind once that passes its clip.
        lag = rule.step if rule.sends_value else min(abs(rule.low), abs(rule.high))
        return min(lag + 1, rule.baseline_clip) / (1 << rule.baseline_shift)


class WeighedEvidence:
    """The log-odds of an event, from tables of several features. Its unit is 1/NAT of a nat, not a count."""

    follows_drift = True

    def describe(self, rule: Rule, period_seconds: float) -> str:
        return "its evidence"

    def usual_value(self, rule: Rule) -> int:
        return 0

    def slowest_ramp(self, rule: Rule) -> float:
        if not rule.evidence:
            return 0.0
        # A ramp is a departure once the slow baseline lags it by enough more than the slow mean does.
        lag_steps = (1 << BASELINE_SHIFTS[2]) - (1 << MEAN_SHIFTS[2])
        by_lag = DECISIVE * rule.evidence.shift_bounds[1] / lag_steps
        by_clip = rule.evidence.baseline_clips[2] / (1 << BASELINE_SHIFTS[2])
        return min(by_lag, by_clip) / (rule.evidence.stride << FRACTION_BITS)


FEATURES: dict[int, Feature] = {LEVEL: Level(), DISTANCE: Distance(), EVIDENCE: WeighedEvidence()}


def feature_of(rule: Rule) -> Feature:
    return FEATURES[rule.feature]
